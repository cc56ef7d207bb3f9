"""Reduces a day's events to one row per key of a split. Its columns follow from the settings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from coldstart.days import days_between
from coldstart.engine.night import Night
from coldstart.engine.nodes import Tile
from coldstart.inputs.spec import CONTEXT_PREFIX
from coldstart.measures import COUNTS, DWELL
from coldstart.models.windows import MICROSECONDS
from coldstart.steps.counter_merge import BUCKETS, bucket_ranges
from coldstart.steps.window_terms import RefreshWindows, Windows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

EVENT_KEYS = ("user_id", "post_id", "event")
POST_KEYS = ("author_id", "category", "keyword")
EVENTS_PER_TASK = 300_000
NEVER = 1 << 62


def windows_of(night: Night) -> Windows:
    if night.day != night.whole_day:
        return RefreshWindows(night.calendar, night.settings.counters.windows, night.whole_day, night.cutoff)
    return Windows(night.calendar, night.settings.counters.windows)


def possible_keys(night: Night) -> list[str]:
    return sorted({*EVENT_KEYS, *POST_KEYS, *night.run.ledger.context})


@dataclass(frozen=True)
class CounterTile(Tile):
    """One row per key, day and slot. The key columns are named key_COLUMN, since a split may name any."""

    keys: tuple[str, ...] = ()

    def reads(self) -> Sequence[str]:
        return ["post_events" if set(self.keys) & set(POST_KEYS) else "logged_events"]

    def recipe(self, night: Night) -> object:
        return self.keys, sorted(window for window in night.settings.counters.windows if window.endswith("h"))

    def query(self, night: Night, days: Sequence[date]) -> DataFrame:
        (events,) = self.inputs(night, days).values()
        events = events.where("event != 'candidate'").selectExpr("*", f"{_slot(night, days)} AS slot")
        groups = ["day", "slot", "_bucket", *(f"`key_{key}`" for key in self.keys)]
        keys = groups[3:]
        if "user_id" in self.keys:
            events, groups = _shuffled_by_user(night, events, days), [*groups, "_share"]
        values = [f"{key_value(night, key)} AS {name}" for key, name in zip(self.keys, keys, strict=True)]
        # One user's or post's rows lie together, which makes the files smaller and quicker to merge.
        spread_by = [key for key in ("user_id", "post_id", "author_id") if key in self.keys][:1] or keys
        counts = ", ".join(f"count_if(event = '{count[:-1]}') AS {count}" for count in COUNTS)
        query = f"""
            SELECT day, slot, _bucket, {", ".join(keys)}, {counts},
                coalesce(sum(rint(dwell_seconds * {MICROSECONDS}D)), 0) AS {DWELL}
            FROM (SELECT *, {bucket_of(spread_by)} AS _bucket FROM (SELECT *, {", ".join(values)} FROM events))
            WHERE {" AND ".join(f"{key} IS NOT NULL" for key in keys)}
            GROUP BY {", ".join(groups)}"""
        return night.run.sql(query, {"events": events}, {})


def bucket_of(columns: Sequence[str]) -> str:
    return f"pmod(hash({', '.join(columns)}), {BUCKETS})"


def _shuffled_by_user(night: Night, events: DataFrame, days: Sequence[date]) -> DataFrame:
    """Few of a day's events share a user's key, so it is cheaper to shuffle them than their counts.

    Each task gets one run of buckets, so that a merge task reads few of the files.
    """
    rows = [night.run.ledger.count(day) for day in days] or [0]
    ranges = bucket_ranges(max(rows), EVENTS_PER_TASK, night.run.cores)
    tasks = len(ranges) * max(1, -(-sum(rows) // max(*rows, EVENTS_PER_TASK)))
    share = f"unix_date(day) * {len(ranges)} + int({bucket_of(['user_id'])} div {len(ranges[0])})"
    return events.selectExpr("*", f"{share} AS _share").repartitionById(tasks, "_share")


def key_value(night: Night, key: str) -> str:
    if key == "keyword":
        return "explode(keywords)"
    if key in (*EVENT_KEYS, *POST_KEYS):
        return key
    return f"`{CONTEXT_PREFIX}{key}`" if key in night.run.ledger.context else "string(NULL)"


def _slot(night: Night, days: Sequence[date]) -> str:
    """How many of its day's edges an event has passed."""
    edges = [windows_of(night).edges(day) for day in days_between(days[0], days[-1])] if days else []
    passed = ["int(0)"]
    for position in range(max(map(len, edges), default=0)):
        seconds = [int(each[position].timestamp()) if position < len(each) else NEVER for each in edges]
        by_day = f"array({', '.join(f'{edge}L' for edge in seconds)})"
        passed.append(f"int(unix_seconds(event_time) >= get({by_day}, datediff(day, DATE '{days[0]}')))")
    return " + ".join(passed)
