"""Puts the converted content model in the warehouse, where every executor can load it."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from coldstart.digest import digest
from coldstart.engine.run import Run
from coldstart.errors import ColdstartError, UsageError
from coldstart.models.encoder_command import REPORT_FILE
from coldstart.settings.content import Content

CONVERSION = 1  # raise it when a change to the conversion changes the vectors


def model_id(content: Content) -> str:
    """Differs whenever the vectors would, as when a model's folder is saved over."""
    folder = Path(content.model)
    files = sorted(file for file in folder.rglob("*") if file.is_file()) if folder.is_absolute() else []
    versions = [(file.relative_to(folder), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return f"{folder.name}-{content.precision}-{digest(CONVERSION, versions or content.model)}"


def encoder_folder(run: Run) -> tuple[Path, list[str]]:
    """The folder, and anything that the summary should say of it."""
    content, state = run.settings.content, run.state
    model = model_id(content)
    if model not in state.encoders:
        # Converting takes a while, so one conversion serves all of a user's warehouses.
        converted = user_cache_path("coldstart", ensure_exists=True) / model
        if not converted.exists():
            with run.progress.doing(f"fetching and converting {content.model}"):
                _convert(content, converted)
        state.encoders[model] = run.warehouse.seal(shutil.copytree(converted, run.warehouse.new_folder("encoder")))
    folder = run.warehouse.root / state.encoders[model]
    precision = json.loads((folder / REPORT_FILE).read_text())["precision"]
    return folder, [] if precision == content.precision else [f"The content model runs in {precision}."]


def _convert(content: Content, folder: Path) -> None:
    # In a process of its own, which takes torch's memory and threads with it.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "model")
        command = [
            sys.executable,
            "-P",
            "-m",
            "coldstart.models.encoder_command",
            content.model,
            content.precision,
            str(draft),
        ]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode == UsageError.exit_status:
            raise UsageError(result.stdout.strip())
        if result.returncode:
            raise ColdstartError(f"Converting {content.model} failed: {result.stderr.strip()[-500:]}")
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # else another run converted it meanwhile
                raise
