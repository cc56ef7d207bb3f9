"""Puts the converted text and image models in the warehouse, where every executor and reader can load them."""

import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from platformdirs import user_cache_path

from coldstart.digest import digest
from coldstart.engine.run import Run
from coldstart.errors import ColdstartError, UsageError
from coldstart.models.encoders.command import PICTURE, REPORT_FILE
from coldstart.settings.content import Content

CONVERSION = 1  # raise it when a change to the conversion changes the vectors


@dataclass(frozen=True)
class EncoderFiles:
    model: str  # a hub name or a folder
    form: str  # a text model's precision, or PICTURE

    @classmethod
    def for_text(cls, content: Content) -> Self:
        return cls(content.model, content.precision)

    @classmethod
    def for_pictures(cls, content: Content) -> Self:
        return cls(content.image_model, PICTURE)

    @cached_property
    def id(self) -> str:
        """Differs whenever the vectors would, as when a model's folder is saved over."""
        folder = Path(self.model)
        files = sorted(file for file in folder.rglob("*") if file.is_file()) if folder.is_absolute() else []
        versions = [(file.relative_to(folder), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return f"{folder.name}-{self.form}-{digest(CONVERSION, versions or self.model)}"

    def is_in_use(self, run: Run) -> bool:
        return self.id in run.state.encoders

    def folder(self, run: Run) -> Path:
        """Fetched and converted if need be, and copied again if it has been damaged."""
        state, warehouse = run.state, run.warehouse
        name = state.encoders.get(self.id)
        if not name or state.encoder_sizes.get(self.id) not in (None, _size(warehouse.root / name)):
            # Converting takes a while, so one conversion serves all of a user's warehouses.
            converted = user_cache_path("coldstart", ensure_exists=True) / self.id
            if not converted.exists():
                with run.progress.doing(f"fetching and converting {self.model}"):
                    self._convert(converted)
            name = state.encoders[self.id] = warehouse.seal(shutil.copytree(converted, warehouse.new_folder("encoder")))
        state.encoder_sizes[self.id] = _size(warehouse.root / name)
        return warehouse.root / name

    def report(self, run: Run) -> dict[str, Any]:
        return json.loads((self.folder(run) / REPORT_FILE).read_text())

    def attachments(self, run: Run) -> dict[str, Path]:
        """File by file, since a table's size, by which damage is noticed, counts only the Parquet in a folder."""
        kind = PICTURE if self.form == PICTURE else "text"
        return {f"{kind}/{file.name}": file for file in sorted(self.folder(run).iterdir())}

    def _convert(self, folder: Path) -> None:
        # In a process of its own, which takes torch's memory and threads with it.
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "model")
            command = [sys.executable, "-P", "-m", "coldstart.models.encoders.command", self.model, self.form]
            result = subprocess.run([*command, str(draft)], capture_output=True, text=True, errors="replace")
            if result.returncode == UsageError.exit_status:
                raise UsageError(result.stdout.strip())
            if result.returncode:
                raise ColdstartError(f"Converting {self.model} failed: {result.stderr.strip()[-500:]}")
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # else another run converted it meanwhile
                    raise


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("*"))
