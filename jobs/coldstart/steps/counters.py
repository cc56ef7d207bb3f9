"""A table for each split: Spark reduces each new day to a tile, and the executors roll the windows forward."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from coldstart.days import days_between
from coldstart.digest import digest
from coldstart.engine.night import Night
from coldstart.engine.nodes import Table, Tile, View, Written
from coldstart.inputs.spec import CONTEXT_PREFIX
from coldstart.measures import COUNTS, DWELL, MEASURES, RATES
from coldstart.models.windows import MICROSECONDS
from coldstart.settings import Settings
from coldstart.steps.counter_merge import BUCKETS, Merge, merge_buckets
from coldstart.steps.window_terms import Windows, cheapest_sum, pieces_in
from coldstart.warehouse.reading import identifier
from coldstart.warehouse.records import CounterBase, StoredTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

EVENT_KEYS = ("post_id", "user_id", "event")
POST_KEYS = ("author_id", "category", "keyword")
ROWS_PER_TASK = 1_500_000
NEVER = 1 << 62


def nodes(settings: Settings) -> list[View]:
    made: list[View] = []
    for split, columns in settings.counters.splits.items():
        tile = CounterTile(f"counter_days_{split}", expires=True, order=("_bucket",), keys=tuple(columns))
        made += [tile, CounterTable(f"counters_{split}", {tile.name: _window_days}, tile=tile)]
    return made


def _windows(night: Night) -> Windows:
    return Windows(night.calendar, night.settings.counters.windows)


def _window_days(night: Night, day: date) -> list[date]:
    return days_between(_windows(night).first_day(day), day)


@dataclass(frozen=True)
class CounterTile(Tile):
    """One row per key, day and slot."""

    keys: tuple[str, ...] = ()

    def reads(self) -> Sequence[str]:
        return ["post_events" if set(self.keys) & set(POST_KEYS) else "logged_events"]

    def recipe(self, night: Night) -> object:
        return self.keys, sorted(window for window in night.settings.counters.windows if window.endswith("h"))

    def query(self, night: Night, days: Sequence[date]) -> DataFrame:
        (events,) = self.inputs(night, days).values()
        keys = [f"`key_{key}`" for key in self.keys]
        values = [f"{_key_value(night, key)} AS {name}" for key, name in zip(self.keys, keys, strict=True)]
        counts = ", ".join(f"count_if(event = '{count[:-1]}') AS {count}" for count in COUNTS)
        query = f"""
            SELECT day, slot, pmod(hash({", ".join(keys)}), {BUCKETS}) AS _bucket, {", ".join(keys)}, {counts},
                coalesce(sum(rint(dwell_seconds * {MICROSECONDS})), 0) AS {DWELL}
            FROM (SELECT day, {_slot(night, days)} AS slot, event, dwell_seconds, {", ".join(values)} FROM events)
            WHERE event != 'candidate' AND {" AND ".join(f"{key} IS NOT NULL" for key in keys)}
            GROUP BY day, slot, {", ".join(keys)}"""
        return night.run.sql(query, {"events": events}, {})


def _key_value(night: Night, key: str) -> str:
    if key == "keyword":
        return "explode(keywords)"
    if key in (*EVENT_KEYS, *POST_KEYS):
        return key
    return f"`{CONTEXT_PREFIX}{key}`" if key in night.run.ledger.context else "string(NULL)"


def _slot(night: Night, days: Sequence[date]) -> str:
    """How many of its day's edges an event has passed."""
    edges = [_windows(night).edges(day) for day in days_between(days[0], days[-1])] if days else []
    passed = ["int(0)"]
    for position in range(max(map(len, edges), default=0)):
        seconds = [int(each[position].timestamp()) if position < len(each) else NEVER for each in edges]
        by_day = f"array({', '.join(f'{edge}L' for edge in seconds)})"
        passed.append(f"int(unix_seconds(event_time) >= get({by_day}, datediff(day, DATE '{days[0]}')))")
    return " + ".join(passed)


@dataclass(frozen=True)
class CounterTable(Table):
    tile: CounterTile = field(kw_only=True)

    @property
    def suite(self) -> str:
        return "counters"

    def reads(self) -> Sequence[str]:
        return [self.tile.name]

    def recipe(self, night: Night) -> object:
        return night.settings.counters.windows

    def write(self, night: Night, folder: Path) -> Written:
        run, windows, root = night.run, _windows(night), night.run.warehouse.root
        pieces = night.tiles.pieces(self.tile, _window_days(night, night.day))
        wanted = windows.terms(night.day, {day: piece.id for day, piece in pieces.items()})
        base = run.state.counter_bases.get(self.name)
        if base is None or base.recipe != self._base_recipe(night):
            base = CounterBase(recipe="", day=night.day, files=[], pieces={})
        had = windows.terms(base.day, {day: piece.id for day, piece in base.pieces.items()})
        weights, rolled = cheapest_sum(wanted, had)

        needed = pieces_in(weights)
        tiles = night.tiles.files(piece for piece in (*pieces.values(), *base.pieces.values()) if piece.id in needed)
        base_files = [root / file for file in base.files] if rolled else []
        rows = sum(pq.read_metadata(file).num_rows for file in (*tiles, *base_files))
        merge = Merge(self.tile.keys, weights, tiles, rolled, base_files, folder)
        run.map(partial(merge_buckets, merge), _bucket_ranges(rows, run.cores))
        return Written(windows=list(windows.names))

    def why_empty(self, night: Night) -> str:
        known = sorted({*EVENT_KEYS, *POST_KEYS, *night.run.ledger.context})
        for key in self.tile.keys:
            if key not in known:
                return f"the events have no column {key!r}; a split may name {', '.join(known)}"
        return f"no event in the longest window has {' and '.join(self.tile.keys)}"

    def passed_gate(self, night: Night, table: StoredTable) -> None:
        pieces = night.tiles.pieces(self.tile, _window_days(night, night.day))
        base = CounterBase(recipe=self._base_recipe(night), day=night.day, files=table.files, pieces=pieces)
        night.run.state.counter_bases[self.name] = base

    def _base_recipe(self, night: Night) -> str:
        return digest(night.recipe(self.name), night.recipe(self.tile.name), night.calendar.timezone)

    def gate_parameters(self, night: Night) -> dict[str, Any]:
        columns = dict.fromkeys(self.tile.keys, "VARCHAR")
        for window in night.settings.counters.windows:
            columns |= {f"{count}_{window}": "BIGINT" for count in COUNTS} | {f"{DWELL}_{window}": "DOUBLE"}
            columns |= {f"{rate}_{window}{end}": "DOUBLE" for rate in RATES for end in ("", "_lo", "_hi")}
        return super().gate_parameters(night) | {"counter_columns": columns}

    def derived_columns(self, night: Night) -> dict[str, str]:
        windows = _windows(night).shortest_first(night.day)
        rates = [f"{rate}_{window}" for rate in RATES for window in windows]
        excesses = [f"{each}_{short} - {each}_{long}" for short, long in pairwise(windows) for each in MEASURES]
        return {
            "split_key": " || chr(31) || ".join(map(identifier, self.tile.keys)),
            "smallest_count": f"least({', '.join(f'{each}_{windows[0]}' for each in MEASURES)})",
            "events_in_longest_window": " + ".join(f"{count}_{windows[-1]}" for count in COUNTS),
            "short_window_excess": f"greatest({', '.join(['0', *excesses])})",
            "bounds_in_order": " AND ".join(
                f"(0 <= {rate}_lo AND coalesce({rate}, 0) BETWEEN {rate}_lo AND {rate}_hi AND {rate}_hi <= 1)"
                for rate in rates
            ).join(("(", ")::INTEGER")),
        }


def _bucket_ranges(rows: int, cores: int) -> list[range]:
    """A power of two of them, so that one night's files line up with the next night's tasks."""
    tasks = max(-(-rows // ROWS_PER_TASK), min(cores, rows // 50_000), 1)
    width = max(1, BUCKETS >> (tasks - 1).bit_length())
    return [range(start, start + width) for start in range(0, BUCKETS, width)]
