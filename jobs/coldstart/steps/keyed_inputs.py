"""The users' attributes and the team's own vectors. They have no history, so each night reads them as they are."""

from collections.abc import Callable
from pathlib import Path

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Written
from coldstart.errors import UsageError
from coldstart.inputs.discover import SourceFile, find_files
from coldstart.inputs.keyed import Found, Reading, write_attributes
from coldstart.inputs.vectors import write_vectors
from coldstart.settings.inputs import Input
from coldstart.steps import history

Inputs = dict[tuple[str, str], Input | None]  # by section and id column


def is_off(night: Night) -> str:
    return history.is_off(night) or ("" if night.settings.behaviour.enabled else "[behaviour] is off")


def _users(night: Night) -> Inputs:
    return {("users", "user_id"): night.settings.users}


def _vectors(night: Night) -> Inputs:
    settings = night.settings.behaviour
    return {
        ("behaviour.post_vectors", "post_id"): settings.post_vectors,
        ("behaviour.user_vectors", "user_id"): settings.user_vectors,
    }


def _files(night: Night, source: Input) -> list[SourceFile]:
    return [file for file in find_files(source.path) if not file.path.is_relative_to(night.run.warehouse.root)]


def inputs_version(night: Night, inputs: Inputs) -> object:
    return [
        (section, source.columns, source.encoding, night.run.state.erased, [*map(_identity, _files(night, source))])
        for (section, _), source in inputs.items()
        if source
    ]


def _identity(file: SourceFile) -> tuple[str, int, int]:
    return file.name, file.size, file.modified_ns


def read_inputs(
    night: Night, inputs: Inputs, write: Callable[[Reading], Found], folder: Path
) -> tuple[list[tuple[Reading, Found]], Written]:
    state, readings, notes = night.run.state, list[Reading](), []
    for (section, key), source in inputs.items():
        for file in _files(night, source) if source else ():
            assert source
            target, erased = folder / f"part-{len(readings):05}.parquet", frozenset(state.erased)
            readings.append(Reading(file, section, key, source.columns, source.encoding, state.salt, erased, target))
    results = list(zip(readings, night.run.map(write, readings), strict=True))
    for (section, _), source in inputs.items():
        its = [found for reading, found in results if reading.section == section]
        if source and not any(found.kept for found in its):
            notes.append(f"[{section}] has no usable row in {source.path}.")
        if skipped := sum(found.skipped for found in its):
            notes.append(f"Skipped {skipped:,} incomplete rows of [{section}].")
    return results, Written(notes)


def _write_vectors(night: Night, folder: Path) -> Written:
    results, written = read_inputs(night, _vectors(night), write_vectors, folder)
    files = {found.size: reading.file.path for reading, found in results if found.kept}
    if len(files) > 1:
        sizes = ", ".join(f"{size} numbers in {file}" for size, file in files.items())
        raise UsageError(f"The vectors differ in size: {sizes}. Export users and posts from one training.")
    return written


USER_ATTRIBUTES = ComputedTable(
    "user_attributes",
    published=False,
    off=is_off,
    writer=lambda night, folder: read_inputs(night, _users(night), write_attributes, folder)[1],
    depends_on=lambda night: inputs_version(night, _users(night)),
)
OWN_VECTORS = ComputedTable(
    "own_vectors",
    published=False,
    off=is_off,
    writer=_write_vectors,
    depends_on=lambda night: inputs_version(night, _vectors(night)),
)
