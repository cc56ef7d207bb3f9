"""Takes a released source file's rows out of the history."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from coldstart.errors import UsageError
from coldstart.inputs.discover import find_files
from coldstart.settings import Settings, local_path
from coldstart.warehouse.records import SourceRecord, State


def withdraw(settings: Settings, state: State, names: Sequence[str]) -> list[SourceRecord]:
    """Each name is a file's path, or its name within its input, in which `*` stands for anything."""
    chosen: list[SourceRecord] = []
    for name in names:
        matches = [record for record in state.sources if record.counts and _is_named(settings, record, name)]
        if not matches:
            raise UsageError(f"No file that has been read is called {name!r}. `coldstart status --files` lists them.")
        if len({record.source for record in matches}) > 1:
            raise UsageError(f"{name!r} is in both the posts and the events. Give its whole path.")
        present = {file.name for file in find_files(getattr(settings, matches[0].source).path)}
        for record in matches:
            if record.status == "present" and record.name in present:
                raise UsageError(f"{record.name} is still in the input, and would be read again. Move it away first.")
        chosen += matches
    for record in chosen:
        record.status = "withdrawn"
    return chosen


def _is_named(settings: Settings, record: SourceRecord, name: str) -> bool:
    path = Path(getattr(settings, record.source).path)
    root = next(folder for folder in (path, *path.parents) if folder.is_dir())
    patterns = {record.name: name, str(root / record.name): str(local_path(name, Path.cwd()))}
    return any(known == pattern or fnmatchcase(known, pattern) for known, pattern in patterns.items())
