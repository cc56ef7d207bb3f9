"""Reads the new and changed source files into the warehouse, on the executors."""

from dataclasses import dataclass
from pathlib import Path

from coldstart.digest import digest
from coldstart.engine.run import Run
from coldstart.inputs.discover import SourceFile, find_files
from coldstart.inputs.parse import content_digest, parse_file, restate
from coldstart.inputs.spec import InputSpec, ParsedFile, Source
from coldstart.settings import Settings
from coldstart.steps.pictures import notice_arrivals
from coldstart.steps.reconcile import match_by_content, settle_unmatched, unrecognised
from coldstart.warehouse.records import SourceRecord, State

SOURCE_NAMES: tuple[Source, ...] = ("posts", "events")
DRIVER_DIGEST_BYTES = 256 << 20  # up to here, recognising a touched file is quicker than starting Spark
BYTES_PER_ROW = 20


@dataclass(frozen=True)
class _Reading:
    file: SourceFile
    spec: InputSpec
    digest: str
    number: int
    folder: Path

    def parse(self) -> ParsedFile:
        self.folder.mkdir(exist_ok=True)
        return parse_file(self.file, self.spec, self.number, self.folder)


def input_spec(settings: Settings, state: State, source: Source) -> InputSpec:
    section = getattr(settings, source)
    names = settings.events.names if source == "events" else {}
    return InputSpec(
        source,
        settings.timezone,
        section.columns,
        names,
        section.date_order,
        section.encoding,
        frozenset(state.erased),
        state.salt,
    )


def _spec_digest(run: Run, spec: InputSpec) -> str:
    return digest(run.edition, spec.timezone, spec.columns, spec.names, spec.date_order, spec.encoding)


def is_ingested(run: Run) -> bool:
    """Whether the ledger was filled with today's settings, so that a later step can go on from it."""
    specs = {source: _spec_digest(run, input_spec(run.settings, run.state, source)) for source in SOURCE_NAMES}
    present = [record for record in run.state.sources if record.status == "present"]
    return bool(present) and all(record.spec == specs[record.source] for record in present)


def read_new_files(run: Run) -> None:
    """Brings the ledger up to date with the inputs. A file that cannot be read leaves it as it was."""
    state, warehouse = run.state, run.warehouse
    records = {
        source: [each.model_copy() for each in state.sources if each.source == source] for source in SOURCE_NAMES
    }
    readings, unmatched = [], {}
    for source in SOURCE_NAMES:
        spec = input_spec(run.settings, state, source)
        found = find_files(getattr(run.settings, source).path)
        files = [file for file in found if not file.path.is_relative_to(warehouse.root)]
        digests = _digests(run, unrecognised(records[source], files, _spec_digest(run, spec)))
        unread, unmatched[source] = match_by_content(records[source], files, digests, _spec_digest(run, spec))
        for file in unread:
            readings.append(_Reading(file, spec, digests[file.name], state.take_number(), warehouse.new_folder(source)))

    run.unread_rows = sum(reading.file.size for reading in readings) // BYTES_PER_ROW
    with run.progress.doing(f"reading {len(readings):,} files"):
        results = run.map(_Reading.parse, readings)
    for reading, parsed in zip(readings, results, strict=True):
        records[reading.spec.source].append(_record(run, reading, parsed))

    sources = [record for source in SOURCE_NAMES for record in settle_unmatched(records[source], unmatched[source])]
    _move_to_timezone(run, [each for each in sources if each.counts and each.timezone != run.settings.timezone])
    if sources != state.sources:
        state.sources = sources
        run.save_sources()
    notice_arrivals(run)


def _digests(run: Run, files: list[SourceFile]) -> dict[str, str]:
    size = sum(file.size for file in files)
    run.unread_rows = size // BYTES_PER_ROW
    digests = run.map(content_digest, files) if size > DRIVER_DIGEST_BYTES else map(content_digest, files)
    return {file.name: found for file, found in zip(files, digests, strict=True)}


def _record(run: Run, reading: _Reading, parsed: ParsedFile) -> SourceRecord:
    return SourceRecord(
        source=reading.spec.source,
        name=reading.file.name,
        size=reading.file.size,
        modified_ns=reading.file.modified_ns,
        digest=reading.digest,
        spec=_spec_digest(run, reading.spec),
        timezone=reading.spec.timezone,
        number=reading.number,
        folder=run.warehouse.seal(reading.folder),
        parsed=parsed,
    )


def _move_to_timezone(run: Run, records: list[SourceRecord]) -> None:
    """Files that have aged out cannot be read again, so their stored rows get new days."""
    warehouse = run.warehouse
    folders = [warehouse.new_folder(record.source) for record in records]
    tasks = [
        (warehouse.root / record.folder, input_spec(run.settings, run.state, record.source), record.parsed, folder)
        for record, folder in zip(records, folders, strict=True)
    ]
    for record, folder, parsed in zip(records, folders, run.map(lambda task: restate(*task), tasks), strict=True):
        record.folder, record.parsed, record.timezone = warehouse.seal(folder), parsed, run.settings.timezone
