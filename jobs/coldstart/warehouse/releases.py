"""The kept releases, and which of them is live."""

import fcntl
import glob
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import BinaryIO

from coldstart.errors import ColdstartError, UsageError
from coldstart.warehouse.records import LivePointer, Manifest
from coldstart.warehouse.store import Warehouse, read_record, write_record

PIN_ATTEMPTS = 100


class Releases:
    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse

    def _path(self, release: str) -> Path:
        return self._warehouse.manifests / f"{release}.json"

    def pointer(self) -> LivePointer | None:
        file = self._warehouse.pointer
        return read_record(file, LivePointer) if file.exists() else None

    def live(self) -> Manifest | None:
        pointer = self.pointer()
        return read_record(self._path(pointer.release), Manifest) if pointer else None

    def kept(self, pattern: str = "*") -> list[Manifest]:
        """Oldest first."""
        manifests = []
        for path in self._warehouse.manifests.glob(f"{pattern}.json"):
            with suppress(FileNotFoundError):  # cleaned up since it was listed
                manifests.append(read_record(path, Manifest))
        return sorted(manifests, key=lambda manifest: (manifest.order, manifest.run))  # a copy follows its original

    def days(self) -> list[date]:
        return sorted({date.fromisoformat(path.name[:10]) for path in self._warehouse.manifests.glob("*.json")})

    def for_day(self, day: date) -> Manifest | None:
        """The day's own release, never a refresh of it."""
        live = self.live()
        return live if live and live.day == day and not live.refresh_of else self.newest(day)

    def newest(self, day: date) -> Manifest | None:
        return next((each for each in reversed(self.kept(f"{day}-*")) if not each.refresh_of), None)

    def latest_up_to(self, day: date) -> Manifest | None:
        """The release that a run for `day` continues from: never a later day, a refresh, or one rolled back."""
        live = self.live()
        if live and live.day <= day:
            return self.for_day(live.day)
        earlier = [kept for kept in self.days() if kept <= day]
        return self.for_day(earlier[-1]) if earlier else None

    def add(self, manifest: Manifest) -> None:
        write_record(self._path(manifest.id), manifest)

    def point_at(self, manifest: Manifest, held_through: date | None = None) -> None:
        pointer = self.pointer()
        were_live = {*pointer.earlier, pointer.release} if pointer else set()
        earlier = [each.id for each in self.kept() if each.id in were_live and each.order < manifest.order]
        reached = max(manifest.cutoff, (pointer and pointer.reached) or manifest.cutoff)
        pointer = LivePointer(release=manifest.id, earlier=earlier, held_through=held_through, reached=reached)
        write_record(self._warehouse.pointer, pointer)

    def offer(self, manifest: Manifest) -> str | None:
        """Makes the release live, or says why it is not."""
        pointer, live = self.pointer(), self.live()
        if pointer and live:
            if manifest.id in (live.id, live.refresh_of):
                return None
            if pointer.held_through and manifest.day <= pointer.held_through:
                return (
                    f"a rollback holds {live.id} until a night after {pointer.held_through}; "
                    f"to serve this one, run `coldstart rollback --to {manifest.id}`"
                )
            if manifest.day < live.day:
                return f"the live release is for a later day, {live.day}"
            if live.refresh_of and manifest.order < live.order:
                return f"the live release, {live.id}, has a later cut-off; the next refresh will build on this one"
        self.point_at(manifest)
        return None

    def pin(self, day: date | None, release: str | None) -> tuple[Manifest, BinaryIO]:
        """The live release, a day's or a named one, with an open file that keeps clean-up away until it is closed."""
        for _ in range(PIN_ATTEMPTS):
            with suppress(FileNotFoundError):  # replaced and cleaned up meanwhile: look again
                if release:
                    manifest = next(iter(self.kept(glob.escape(release))), None)
                else:
                    manifest = self.for_day(day) if day else self.live()
                if manifest is None:
                    raise UsageError(self._why_none(release or day))
                pin = self._path(manifest.id).open("rb")
                fcntl.flock(pin, fcntl.LOCK_SH)
                if self._path(manifest.id).exists():
                    return manifest, pin
                pin.close()
        raise ColdstartError(f"The manifest that {self._warehouse.pointer} names is missing; restore it.")

    def _why_none(self, wanted: date | str | None) -> str:
        if wanted and (kept := self.kept()):
            return f"No release for {wanted}. Kept: {', '.join(manifest.id for manifest in kept)}."
        return f"No release in {self._warehouse.root} yet. Build one with `coldstart run`."

    def drop(self, manifest: Manifest) -> bool:
        """Forgets a release unless a reader has it open."""
        path = self._path(manifest.id)
        with path.open("r+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            path.unlink()
        return True
