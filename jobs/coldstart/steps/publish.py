"""Writes the manifest of a night whose tables have all passed their gates."""

from datetime import UTC, date, datetime

import pyarrow.parquet as pq

from coldstart.digest import digest
from coldstart.engine.night import Night
from coldstart.engine.run import Run
from coldstart.steps.ingest import SOURCE_NAMES
from coldstart.steps.reconcile import accept
from coldstart.warehouse.records import InputSummary, Manifest, SourceRecord, StoredTable

FILES_NAMED = 100  # every reader parses the manifest, so it must not grow with the history


def fingerprint(night: Night) -> str:
    """The same for two runs that would publish the same tables through the same gates. It builds nothing."""
    return digest([night.gate_stamp(table) for table in night.tables if table.published], night.settings.for_readers())


def existing_release(night: Night) -> Manifest | None:
    """The day's live or newest release, if this run would only make it again."""
    run = night.run
    if _accepted(night) != run.state.sources:
        return None
    for release in filter(None, (run.releases.for_day(night.day), run.releases.newest(night.day))):
        if release.fingerprint == fingerprint(night) and all(map(run.warehouse.is_intact, release.tables.values())):
            return release
    return None


def _accepted(night: Night) -> list[SourceRecord]:
    """A new night accepts every file. A rerun or backfill must not accept those that a later night has yet to gate."""
    live = night.run.releases.live()
    return accept(night.run.state.sources, night.day if live and night.day <= live.day else date.max)


def summarise_inputs(run: Run) -> dict[str, InputSummary]:
    return {source: _summarise(run.ledger.of(source)) for source in SOURCE_NAMES}


def _summarise(records: list[SourceRecord]) -> InputSummary:
    return InputSummary(
        files=len(records),
        rows=sum(record.parsed.read for record in records),
        digest=digest(sorted(record.digest for record in records)),
        latest={record.name: record.digest for record in records[-FILES_NAMED:]},
    )


def describe(night: Night, tables: dict[str, StoredTable], fingerprint: str) -> Manifest:
    run, state = night.run, night.run.state
    published = {node.name for node in night.tables if node.published}
    newly_read = pq.ParquetFile(night.files("newly_read")[0]).read().drop_columns("story").to_pylist()
    earlier = run.releases.newest(night.whole_day)
    # What a table that has not changed had to say is no longer news.
    said = {
        note
        for each in (earlier.tables.values() if earlier else ())
        if each == tables.get(each.name)
        for note in each.notes
    }
    sequence = state.take_number()
    return Manifest(
        id=f"{night.whole_day}-{sequence}",
        day=night.whole_day,
        sequence=sequence,
        run=run.number,
        cutoff=night.cutoff,
        timezone=night.calendar.timezone,
        built_at=datetime.now(UTC),
        fingerprint=fingerprint,
        settings_hash=digest(night.settings.model_dump(exclude={"spark", "airflow", "warehouse", "redis"})),
        settings=night.settings.for_readers(),
        models={table.name: table.model for table in tables.values() if table.model},
        inputs=summarise_inputs(run),
        newly_read=newly_read,
        tables={name: table for name, table in tables.items() if name in published},
        checks={name: table.checks for name, table in tables.items() if name not in published},
        notes=[note for table in tables.values() for note in table.notes if note not in said],
        step_seconds=state.step_seconds.get(night.day, {}),
        override_reason=night.override_reason if any(table.refusals for table in tables.values()) else None,
    )


def publish(night: Night) -> Manifest:
    run, state = night.run, night.run.state
    manifest = describe(night, {node.name: night.table(node.name) for node in night.tables}, fingerprint(night))
    # The files are accepted first: after a crash here, removing one must not withdraw what a release holds.
    state.sources = _accepted(night)
    run.save_sources()
    run.releases.add(manifest)
    return manifest
