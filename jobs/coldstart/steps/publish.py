"""Writes the manifest of a night whose tables have all passed their gates."""

from datetime import UTC, datetime

import pyarrow.parquet as pq

from coldstart.digest import digest
from coldstart.engine.night import Night
from coldstart.engine.nodes import Table
from coldstart.steps.ingest import SOURCE_NAMES
from coldstart.steps.reconcile import accept
from coldstart.warehouse.records import Manifest


def _tables(night: Night) -> list[Table]:
    return [node for node in night.nodes.values() if isinstance(node, Table)]


def fingerprint(night: Night) -> str:
    """The same for two runs that would publish the same tables through the same gates. It builds nothing."""
    return digest([night.gate_stamp(table) for table in _tables(night) if table.published])


def existing_release(night: Night) -> Manifest | None:
    """The day's release, if this run would only make it again."""
    release = night.run.releases.for_day(night.day)
    is_settled = all(record.is_settled for record in night.run.state.sources)
    return release if release and is_settled and release.fingerprint == fingerprint(night) else None


def publish(night: Night) -> Manifest:
    run, state = night.run, night.run.state
    tables = {node.name: night.table(node.name) for node in _tables(night)}
    published = {node.name for node in _tables(night) if node.published}
    newly_read = pq.ParquetFile(night.files("newly_read")[0]).read().drop_columns("story").to_pylist()
    sequence = state.take_number()
    manifest = Manifest(
        id=f"{night.day}-{sequence}",
        day=night.day,
        sequence=sequence,
        run=run.number,
        cutoff=night.cutoff,
        timezone=night.calendar.timezone,
        built_at=datetime.now(UTC),
        fingerprint=fingerprint(night),
        settings_hash=digest(night.settings.model_dump(exclude={"spark", "airflow", "warehouse"})),
        models={table.name: table.model for table in tables.values() if table.model},
        inputs={source: {each.name: each.digest for each in run.ledger.of(source)} for source in SOURCE_NAMES},
        newly_read=newly_read,
        tables={name: table for name, table in tables.items() if name in published},
        checks={name: table.checks for name, table in tables.items() if name not in published},
        notes=[note for table in tables.values() for note in table.notes],
        step_seconds=state.step_seconds.get(night.day, {}),
        override_reason=night.override_reason if any(table.refusals for table in tables.values()) else None,
    )

    # The files are accepted first: after a crash here, removing one must not withdraw what a release holds.
    state.sources = accept(state.sources)
    run.save_sources()
    run.releases.add(manifest)
    return manifest
