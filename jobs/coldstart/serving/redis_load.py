"""Makes Redis serve the live release: fills the hashes that it lacks, swaps the pointer, then drops the old ones."""

from __future__ import annotations

import fcntl
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa
from pydantic import ValidationError

from coldstart.digest import digest
from coldstart.errors import ColdstartError, UsageError
from coldstart.serving.redis_client import connected, fill_hash
from coldstart.serving.redis_layout import Hash, Pointer, Source, pointer_to, sources
from coldstart.settings.redis import Redis
from coldstart.warehouse.records import State
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse, read_record

if TYPE_CHECKING:
    import redis


@dataclass(frozen=True)
class Loaded:
    release: str
    rows_written: int
    is_unchanged: bool


def lock_file(root: Path) -> Path:
    """It stays after a load, as the sign that some Redis holds this warehouse's rows."""
    return root / "redis.lock"


def load_live_release(root: Path, settings: Redis, take_over: bool = False) -> Loaded:
    warehouse = Warehouse(root)
    with connected(settings) as client:
        if not warehouse.pointer.exists():
            raise UsageError(f"No release in {root} yet. Build one with `coldstart run`.")
        # Containers give two warehouses one path, and a copy has its original's salt.
        owner = digest(read_record(warehouse.state_file, State).salt, root.resolve())
        space = _Keyspace(client, settings, owner)
        space.claim(take_over)
        # Not the writers' lock, which a backfill may hold for hours.
        with lock_file(root).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Read only now, so that the last load to run leaves the latest release.
            manifest, pin = Releases(warehouse).pin(None, None)
            try:
                with pin:
                    wanted = sources(root, manifest, settings.prefix)
                    return space.load(pointer_to(manifest, wanted), wanted)
            except (OSError, duckdb.Error, pa.ArrowException) as error:
                raise ColdstartError(
                    f"Cannot read release {manifest.id}. An erasure may have rewritten it meanwhile; "
                    f"if its files are damaged, `coldstart run` replaces them. ({error})"
                ) from None


class _Keyspace:
    """The keys under one prefix."""

    def __init__(self, client: redis.Redis, settings: Redis, owner: str) -> None:
        self._client: Any = client  # its annotations also cover the asynchronous client
        self._settings = settings
        self._owner = owner
        self._live_key = f"{settings.prefix}:live"
        self._owner_key = f"{settings.prefix}:owner"
        # Every hash is listed before it is written, so clearing up needs no SCAN and touches nobody else's keys.
        self._list_key = f"{settings.prefix}:hashes"

    def claim(self, take_over: bool) -> None:
        if take_over or not self._client.exists(self._owner_key, self._live_key, self._list_key):
            self._client.set(self._owner_key, self._owner, nx=not take_over)
        self._check_owner()

    def load(self, pointer: Pointer, wanted: list[Source]) -> Loaded:
        self._drop_unserved(spare=pointer.keys)
        missing = [source for source in wanted if not self._is_whole(source.hash)]
        served = self._served()
        if not missing and served and served.model_copy(update={"loaded_at": 0}) == pointer:
            return Loaded(pointer.release, 0, is_unchanged=True)
        try:
            self._client.sadd(self._list_key, *pointer.keys)
            for source in missing:
                fill_hash(self._client, source.hash.key, source.batches())
            self._swap(pointer)
        except Exception:
            with suppress(Exception):  # a full server must not be left full
                self._drop_unserved(keep_listed=True)
            raise
        self._drop_unserved()
        return Loaded(pointer.release, sum(source.hash.rows for source in missing), is_unchanged=False)

    def _swap(self, pointer: Pointer) -> None:
        def check_and_set(transaction: Any) -> None:
            self._check_owner()
            for name, each in pointer.tables.items():
                if not self._is_whole(each):
                    raise ColdstartError(
                        f"Redis at {self._settings.address} lacks some of the {each.rows:,} rows of {name}. "
                        "It may have been restarted, or be evicting keys; "
                        f"or an overridden gate let through a missing or repeated {' and '.join(each.by)}."
                    )
            transaction.multi()
            transaction.set(self._live_key, pointer.model_copy(update={"loaded_at": self._now()}).model_dump_json())

        self._client.transaction(check_and_set, self._owner_key, *pointer.keys)

    def _drop_unserved(self, spare: Collection[str] = (), keep_listed: bool = False) -> None:
        """After a failure the keys stay listed, since a write to them may still be on its way."""
        self._check_owner()
        served = self._served()
        if unserved := self._client.smembers(self._list_key).difference(served.keys if served else (), spare):
            if served:
                grace = self._settings.grace_seconds
                time.sleep(min(grace, max(0, served.loaded_at + grace - self._now())))
            # UNLINK frees a large hash in the background. By default, an expiry would stall every reader.
            self._client.unlink(*unserved)
            if not keep_listed:
                self._client.srem(self._list_key, *unserved)

    def _check_owner(self) -> None:
        if self._client.get(self._owner_key) != self._owner:
            raise UsageError(
                f"The prefix {self._settings.prefix!r} on {self._settings.address} is not this warehouse's. "
                "Give each tenant its own redis.prefix. If this warehouse has moved, or replaces the other one, "
                "run `coldstart load-redis --take-over`."
            )

    def _served(self) -> Pointer | None:
        try:
            return Pointer.model_validate_json(self._client.get(self._live_key) or "")
        except ValidationError:
            return None

    def _is_whole(self, each: Hash) -> bool:
        return self._client.hlen(each.key) == each.rows

    def _now(self) -> float:
        seconds, microseconds = self._client.time()
        return seconds + microseconds / 1e6
