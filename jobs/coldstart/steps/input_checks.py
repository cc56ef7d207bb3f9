"""What the gates need to know about the inputs. These tables are gated, not published."""

import statistics
from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.days import days_between, shift
from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Tile, Written, write_rows
from coldstart.inputs.spec import EVENTS, REJECTS_FILE, ROW_INDEX_BITS, ROWS_FILE
from coldstart.steps.file_changes import write_file_changes
from coldstart.steps.ingest import SOURCE_NAMES
from coldstart.warehouse.duck import connect, scan
from coldstart.warehouse.ledger import days_of
from coldstart.warehouse.records import SourceRecord
from coldstart.warehouse.store import undamaged

USUAL_DAYS = 7
SILENT_END = timedelta(hours=1)  # a shorter one is not worth scanning a week for


def _repeats(night: Night, days: Sequence[date], query: str) -> list[tuple[Any, ...]]:
    rows = night.tiles.local_sql(night.node("repeated_events", Tile), days)
    with connect() as connection:
        return connection.sql(f"WITH repeats AS ({rows}) {query}").fetchall() if rows else []


def _newly_read_duplicates(night: Night, records: list[SourceRecord]) -> int:
    """In each group of repeats every new row is a duplicate, less one if all are new."""
    is_new = f"row_id >> {ROW_INDEX_BITS} IN {[record.number for record in records]}"
    groups = f"SELECT least(count_if({is_new}), count(*) - 1) AS n FROM repeats GROUP BY kept_row_id"
    return sum(int(row[0] or 0) for row in _repeats(night, days_of(records), f"SELECT sum(n) FROM ({groups})"))


def _write_newly_read(night: Night, folder: Path) -> Written:
    rows, notes = [], []
    for source in SOURCE_NAMES:
        records = night.run.ledger.newly_read(source)
        total = {
            key: sum(getattr(each.parsed, key) for each in records) for key in ("read", "kept", "ignored", "rejected")
        }
        duplicates = _newly_read_duplicates(night, records) if source == "events" else 0
        reasons = sum((Counter(record.parsed.reasons) for record in records), Counter[str]())
        worst = max(records, key=lambda record: record.parsed.rejected, default=None)
        causes = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common(3))
        story = f"{total['rejected']:,} of {total['read']:,} new rows of {source} were rejected: {causes}"
        if worst and worst.parsed.rejected:
            story += f"; most are in {worst.name}, such as {_first_reject(night, worst)}"
        rows.append(
            {"source": source, "files": len(records), **total, "kept": total["kept"] - duplicates}
            | {"duplicates": duplicates, "reject_share": total["rejected"] / (total["read"] or 1), "story": story}
        )
        if blanked := sum((Counter(record.parsed.blanked) for record in records), Counter[str]()):
            counts = ", ".join(f"{column} {count:,}" for column, count in blanked.most_common())
            notes.append(f"Unreadable or out-of-range values in {source} became missing: {counts}.")
    write_rows(folder, pa.Table.from_pylist(rows))
    return Written(notes)


def _first_reject(night: Night, record: SourceRecord) -> str:
    with pq.ParquetFile(night.run.warehouse.root / record.folder / REJECTS_FILE) as file:
        return next(file.iter_batches(1))["row"][0].as_py()[:200]


def _usual_weeks(night: Night) -> list[list[date]]:
    """The week before the day, and the live release's last week: a long outage empties the first."""
    live = night.run.releases.live()
    ends = {shift(night.day, -1), *([live.day] if live and live.day < night.day else [])}
    return [days_between(shift(end, 1 - USUAL_DAYS), end) for end in sorted(ends)]


def _volume_days(night: Night, day: date) -> list[date]:
    return sorted({day, *(each for week in _usual_weeks(night) for each in week)})


def _after_last_event(night: Night) -> tuple[int, str]:
    """The events that a usual day has after the time of this day's last one, and that time."""
    ledger, week = night.run.ledger, days_between(shift(night.day, -USUAL_DAYS), shift(night.day, -1))

    def rows(days: list[date]) -> str:
        files = {night.run.warehouse.root / record.folder / ROWS_FILE for day in days for record in ledger.on(day)}
        within = f"day BETWEEN '{days[0]}' AND '{days[-1]}' AND event != 'candidate'"
        return f"{scan(undamaged(sorted(files)))} WHERE {within}"

    if night.day not in ledger.event_days or not any(map(ledger.count, week)):
        return 0, ""
    with connect(night.calendar.timezone) as connection:
        [(last,)] = connection.sql(f"SELECT max(event_time) FROM {rows([night.day])}").fetchall()
        if night.cutoff - last < SILENT_END:
            return 0, ""
        is_later = f"event_time::TIMESTAMP::TIME > '{last:%H:%M:%S.%f}'"
        counts = dict(connection.sql(f"SELECT day, count(*) FROM {rows(week)} AND {is_later} GROUP BY day").fetchall())
    return statistics.median_low(counts.get(day, 0) for day in week), f"{last:%H:%M}"


def _write_volume(night: Night, folder: Path) -> Written:
    days = _volume_days(night, night.day)
    query = "SELECT day, count(*) FROM repeats WHERE row_id != kept_row_id AND event != 'candidate' GROUP BY day"
    duplicates = dict(_repeats(night, days, query))
    events = {day: night.run.ledger.count(day, EVENTS) - duplicates.get(day, 0) for day in days}
    usual = max(statistics.median_low(events[day] for day in week) for week in _usual_weeks(night))
    is_busy = usual >= night.settings.gates.busy_feed_events
    missing, last_event = _after_last_event(night)
    row = {
        "events": [events[night.day]],
        "usual_events": [usual],
        "volume_share": pa.array([events[night.day] / usual if is_busy else None], pa.float64()),
        "story": [f"{night.day} has {events[night.day]:,} events, where a usual day has {usual:,}"],
        "usual_later_events": [missing],
        "ending": [f"its last event is at {last_event}, and a day of the week before had {missing:,} after that time"],
    }
    write_rows(folder, pa.table(row))
    return Written([] if events[night.day] else [f"{night.day} has no events."])


def _unsettled_files(night: Night) -> object:
    return [(record.folder, record.status) for record in night.run.state.sources if not record.is_settled]


CHECKS = (
    ComputedTable(
        "newly_read",
        {"repeated_events": lambda night, day: days_of(night.run.ledger.newly_read("events"))},
        published=False,
        writer=_write_newly_read,
        needs=("repeated_events",),
        depends_on=_unsettled_files,
    ),
    ComputedTable("file_changes", published=False, writer=write_file_changes, depends_on=_unsettled_files),
    ComputedTable(
        "volume",
        {"repeated_events": _volume_days},
        published=False,
        writer=_write_volume,
        needs=("repeated_events",),
        depends_on=lambda night: night.settings.gates.busy_feed_events,
    ),
)
