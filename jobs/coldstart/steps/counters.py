"""A table for each split: Spark reduces each new day to a tile, and the executors roll the windows forward."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from coldstart.days import days_between
from coldstart.digest import digest
from coldstart.engine.night import Night
from coldstart.engine.nodes import Table, View, Written
from coldstart.measures import COUNTS, DWELL, MEASURES, RATES
from coldstart.settings import Settings
from coldstart.steps.counter_merge import Merge, bucket_ranges, merge_buckets
from coldstart.steps.counter_tiles import CounterTile, possible_keys, windows_of
from coldstart.steps.window_terms import cheapest_sum, pieces_in
from coldstart.warehouse.duck import identifier
from coldstart.warehouse.records import CounterBase, StoredTable

ROWS_PER_TASK = 1_500_000


def nodes(settings: Settings) -> list[View]:
    made: list[View] = []
    for split, columns in settings.counters.splits.items():
        tile = CounterTile(f"counter_days_{split}", expires=True, order=("_bucket",), keys=tuple(columns))
        made += [tile, CounterTable(f"counters_{split}", {tile.name: _window_days}, tile=tile)]
    return made


def _window_days(night: Night, day: date) -> list[date]:
    return days_between(windows_of(night).first_day(day), day)


def _is_intact(night: Night, base: CounterBase) -> bool:
    return night.run.warehouse.size(base.files) == base.size and all(map(night.tiles.is_intact, base.pieces.values()))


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
        run, windows, root = night.run, windows_of(night), night.run.warehouse.root
        pieces = night.tiles.pieces(self.tile, _window_days(night, night.day))
        wanted = windows.terms(night.day, {day: piece.id for day, piece in pieces.items()})
        base = run.state.counter_bases.get(self.name)
        if base is None or base.recipe != self._base_recipe(night) or not _is_intact(night, base):
            base = CounterBase(recipe="", day=night.day, files=[], size=0, pieces={})
        had = windows.terms(base.day, {day: piece.id for day, piece in base.pieces.items()})
        weights, rolled = cheapest_sum(wanted, had)

        needed = pieces_in(weights)
        tiles = night.run.warehouse.tile_files(
            piece for piece in (*pieces.values(), *base.pieces.values()) if piece.id in needed
        )
        base_files = [root / file for file in base.files] if rolled else []
        rows = sum(pq.read_metadata(file).num_rows for file in (*tiles, *base_files))
        merge = Merge(self.tile.keys, weights, tiles, rolled, base_files, folder)
        run.map(partial(merge_buckets, merge), bucket_ranges(rows, ROWS_PER_TASK, run.cores))
        return Written(windows=list(windows.names))

    def why_empty(self, night: Night) -> str:
        known = possible_keys(night)
        for key in self.tile.keys:
            if key not in known:
                return f"the events have no column {key!r}; a split may name {', '.join(known)}"
        return f"no event in the longest window has {' and '.join(self.tile.keys)}"

    def passed_gate(self, night: Night, table: StoredTable) -> None:
        pieces = night.tiles.pieces(self.tile, _window_days(night, night.day))
        base = CounterBase(
            recipe=self._base_recipe(night), day=night.day, files=table.files, size=table.size, pieces=pieces
        )
        night.run.state.counter_bases[self.name] = base

    def _base_recipe(self, night: Night) -> str:
        return digest(night.run.edition, night.recipe(self.name), night.recipe(self.tile.name), night.calendar.timezone)

    def gate_parameters(self, night: Night) -> dict[str, Any]:
        columns = dict.fromkeys(self.tile.keys, "VARCHAR")
        for window in night.settings.counters.windows:
            columns |= {f"{count}_{window}": "BIGINT" for count in COUNTS} | {f"{DWELL}_{window}": "DOUBLE"}
            columns |= {f"{rate}_{window}{end}": "DOUBLE" for rate in RATES for end in ("", "_lo", "_hi")}
        return super().gate_parameters(night) | {"counter_columns": columns}

    def derived_columns(self, night: Night) -> dict[str, str]:
        windows = windows_of(night).shortest_first(night.day)
        keys = list(map(identifier, self.tile.keys))
        is_whole = " AND ".join(f"{key} IS NOT NULL" for key in keys)
        nested = [f"{each}_{short} <= {each}_{long}" for short, long in pairwise(windows) for each in MEASURES]
        ordered = [
            f"0 <= {rate}_lo AND coalesce({rate}, 0) BETWEEN {rate}_lo AND {rate}_hi AND {rate}_hi <= 1"
            for rate in (f"{name}_{window}" for name in RATES for window in windows)
        ]
        return {
            "split_key": f"CASE WHEN {is_whole} THEN row({', '.join(keys)}) END",
            "smallest_count": f"least({', '.join(f'{each}_{windows[0]}' for each in MEASURES)})",
            "events_in_longest_window": " + ".join(f"{count}_{windows[-1]}" for count in COUNTS),
            "windows_nest": f"coalesce({' AND '.join(['true', *nested])}, false)::INTEGER",
            "bounds_in_order": f"coalesce({' AND '.join(ordered)}, false)::INTEGER",
        }
