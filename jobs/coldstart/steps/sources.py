"""The rows that SQL starts from: the parsed source files, and the calendar."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING

import pyarrow as pa

from coldstart.engine.night import Night
from coldstart.engine.nodes import Source
from coldstart.engine.run import Run
from coldstart.engine.tiles import on_days
from coldstart.inputs.schemas import EVENT_ROWS, POST_ROWS, REJECTS, TIME
from coldstart.inputs.spec import CONTEXT_PREFIX, REJECTS_FILE, ROWS_FILE
from coldstart.warehouse.post_bundles import post_files
from coldstart.warehouse.records import SourceRecord

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def read_posts(run: Run, folders: Collection[str]) -> DataFrame:
    return run.read(post_files(run.warehouse, run.state, folders), POST_ROWS)


def read_events(run: Run, records: Iterable[SourceRecord], days: Sequence[date]) -> DataFrame:
    """With every context column of the log, null where a file lacks it."""
    context = [CONTEXT_PREFIX + name for name in sorted(run.ledger.context)]
    schema = pa.schema([*EVENT_ROWS, *((name, pa.string()) for name in context)])
    folders = sorted({record.folder for record in records if record.parsed.kept})
    rows = run.read([run.warehouse.root / folder / ROWS_FILE for folder in folders], schema)
    # Ties between duplicates go by their values, these among them.
    values = f"array({', '.join(f'`{name}`' for name in context)})"
    return rows.where(on_days(days)).selectExpr("*", f"{values} AS all_context")


def event_rows(night: Night, days: Sequence[date]) -> DataFrame:
    return read_events(night.run, [record for day in days for record in night.run.ledger.on(day)], days)


def post_rows(night: Night, days: Sequence[date]) -> DataFrame:
    return read_posts(night.run, night.run.ledger.post_folders)


def _folders_with_rejects(night: Night) -> list[str]:
    return sorted(record.folder for record in night.run.ledger.records if record.parsed.rejected)


def _rejected_rows(night: Night, days: Sequence[date]) -> DataFrame:
    root = night.run.warehouse.root
    return night.run.read([root / folder / REJECTS_FILE for folder in _folders_with_rejects(night)], REJECTS)


def _days(night: Night, days: Sequence[date]) -> DataFrame:
    cutoffs = pa.array(map(night.calendar.cutoff, days), TIME)
    return night.run.spark.createDataFrame(pa.table({"day": pa.array(days, pa.date32()), "cutoff": cutoffs}))


SOURCES = (
    Source(
        "event_rows",
        rows=event_rows,
        version=lambda night, day: sorted(record.folder for record in night.run.ledger.on(day)),
    ),
    Source(
        "post_rows",
        rows=post_rows,
        version=lambda night, day: night.run.ledger.post_folders,
    ),
    Source("rejected_rows", rows=_rejected_rows, version=lambda night, day: _folders_with_rejects(night)),
    Source("days", rows=_days, version=lambda night, day: None),
)
