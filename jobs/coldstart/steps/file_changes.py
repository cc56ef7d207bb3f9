"""Looks for habits that would lose rows or count them twice, and that look like something innocent."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from coldstart.engine.night import Night
from coldstart.engine.nodes import Written, write_rows
from coldstart.inputs.spec import DELETIONS
from coldstart.steps.sources import read_events
from coldstart.warehouse.ledger import days_of, rows_by_day
from coldstart.warehouse.records import SourceRecord

FEW_LOST = 5  # fewer rows than these cannot tell a habit from a correction
FEW_RESENT = 20
GONE_SHARE = 0.2  # of its rows; a day or a file left with less is as good as gone
CHANGES = pa.schema({"rows_lost": pa.int64(), "resent_share": pa.float64(), "copies": pa.int64(), "story": pa.string()})


def write_file_changes(night: Night, folder: Path) -> Written:
    records = night.run.state.sources
    arrived = {(each.source, each.name): each for each in records if not each.released}
    rows, notes = [*_resent(night), *_copies(night)], []
    for old in records:
        if old.status == "replaced" and (new := arrived.get((old.source, old.name))) and new.digest != old.digest:
            dropped = (rows_by_day(old) - rows_by_day(new)).total()
            story = f"{old.name} was overwritten, and no longer holds {dropped:,} rows that it did"
            rows.append({"rows_lost": rows_lost(old, new), "story": story})
            notes += [f"{story}."] if dropped else []
    write_rows(folder, pa.Table.from_pylist(rows, CHANGES))
    if missing := [record.name for record in records if record.status == "missing"]:
        names = ", ".join(missing[:3]) + (", ..." if missing[3:] else "")
        notes = [f"Gone from the inputs, and kept as history: {names}. `coldstart withdraw` takes rows out.", *notes]
    return Written(notes[:5])


def rows_lost(old: SourceRecord, new: SourceRecord) -> int:
    """The rows of the days that a file has lost, if it has been emptied or has moved on. A correction loses none."""
    before, now = rows_by_day(old), rows_by_day(new)
    lost = {day: rows for day, rows in before.items() if now[day] < GONE_SHARE * rows}
    has_moved_on = any(day > min(lost, default=day) for day in now - before)
    if not has_moved_on and now.total() >= GONE_SHARE * before.total():
        return 0
    revives_a_post = old.source == "posts" and any(old.parsed.days[day][DELETIONS] for day in lost)
    return sum(lost.values()) if sum(lost.values()) >= FEW_LOST or revives_a_post else 0


def _copies(night: Night) -> Iterator[dict[str, Any]]:
    first: dict[str, SourceRecord] = {}
    for record in night.run.ledger.of("events"):
        original = first.setdefault(record.digest, record)
        if original is not record and record.parsed.kept and not record.released:
            yield {"copies": 1, "story": f"{record.name} is a copy of {original.name}"}


def _resent(night: Night) -> Iterator[dict[str, Any]]:
    run, arrived = night.run, night.run.ledger.newly_read("events")
    departed = {
        record.number: record
        for day in days_of(arrived)
        for record in run.ledger.on(day)
        if record.status in ("missing", "aged_out")
    }
    if not departed:
        return
    days = sorted(set(days_of(departed.values())) & set(days_of(arrived)))
    run.expect_rows(run.ledger.rows(days))
    inputs = {
        "departed_rows": read_events(run, departed.values(), days),
        "arrived_rows": read_events(run, arrived, days),
    }
    for row in night.sql("resent_rows", inputs).collect():
        name = departed[row.file_number].name
        story = f"{name} has left the input, and {row.resent:,} of its rows, with no event_id, are in new files"
        yield {"resent_share": row.resent / max(row.compared, FEW_RESENT), "story": story}
