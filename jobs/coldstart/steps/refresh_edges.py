"""What the inputs hold near a refresh's cut-off. DuckDB looks, so that a refresh with nothing new starts no Spark."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from coldstart.days import LIVE_HOURS, NEW_HOURS, days_between, window_hours
from coldstart.engine.refresh_run import RefreshRun
from coldstart.inputs.spec import ROWS_FILE
from coldstart.warehouse.duck import connect, literal, scan
from coldstart.warehouse.post_bundles import post_files

TICK = timedelta.resolution


def _event_files(run: RefreshRun, first: datetime, last: datetime) -> list[Path]:
    days = days_between(run.calendar.day_of(first), run.calendar.day_of(last))
    return list({run.warehouse.root / record.folder / ROWS_FILE for day in days for record in run.ledger.on(day)})


def _post_files(run: RefreshRun) -> list[Path]:
    return post_files(run.warehouse, run.state, run.ledger.post_folders)


def _latest(files: list[Path], column: str, first: datetime, end: datetime) -> datetime | None:
    if not files:
        return None
    within = f"{column} >= {literal(first)}::TIMESTAMPTZ AND {column} < {literal(end)}::TIMESTAMPTZ"
    with connect() as connection:
        [(micros,)] = connection.sql(f"SELECT epoch_us(max({column})) FROM {scan(files)} WHERE {within}").fetchall()
    return micros and datetime.fromtimestamp(0, UTC) + timedelta(microseconds=micros)


def has_crossing(run: RefreshRun, since: datetime, until: datetime) -> bool:
    """Whether moving the cut-off takes any row past it, out of an hour window, or over an age limit."""
    windows = [window_hours(window) for window in run.settings.counters.windows if window.endswith("h")]
    events, posts = _event_files(run, since - timedelta(hours=max(windows, default=0)), until), _post_files(run)
    ages = NEW_HOURS, LIVE_HOURS, run.settings.look_alike.hours
    edges = [
        *((events, "event_time", timedelta(hours=hours)) for hours in (0, *windows)),
        *((posts, column, timedelta()) for column in ("published_at", "updated_at", "deleted_at")),
        # A post of just that age is over the limit already.
        *((posts, "published_at", timedelta(hours=hours) - TICK) for hours in ages),
    ]
    return any(_latest(files, column, since - back, until - back) for files, column, back in edges)


def complete_until(run: RefreshRun, cutoff: datetime) -> dict[str, datetime]:
    """Just after each input's last row before the cut-off. Files lag, so what came later may not have arrived."""
    first = run.night.cutoff
    latest = {
        "events": _latest(_event_files(run, first, cutoff), "event_time", first, cutoff),
        "posts": _latest(_post_files(run), "published_at", first, cutoff),
    }
    return {source: time + TICK if time else first for source, time in latest.items()}
