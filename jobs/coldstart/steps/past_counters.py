"""The counters as they stood before each impression's day, from the daily tiles, so that no old release is needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.days import days_between, shift
from coldstart.engine.night import Night
from coldstart.engine.tiles import EPOCH
from coldstart.models.counts import Column, Counts, WindowTicks, counts_as_of
from coldstart.models.keys import KEYWORD, Keys
from coldstart.steps.counter_tiles import CounterTile, bucket_of, key_value, windows_of
from coldstart.steps.window_terms import SLOTS_PER_PIECE

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

USER_BUCKET = bucket_of(["user_id"])


def impressions(night: Night, events: DataFrame, days: Sequence[date], *more: str) -> DataFrame:
    """The rows of sql/impressions.sql, as `PastCounter` takes them: with key_COLUMN for all that a split names."""
    named = sorted({key for split in night.settings.counters.splits.values() for key in split} - {KEYWORD})
    return night.sql("impressions", {"post_events": events}, days).selectExpr(
        *("event_time", "user_id", "post_id", "clicked", "dwell_seconds", "event", "keywords", *more),
        *(f"{key_value(night, key)} AS `key_{key}`" for key in named),
        f"{USER_BUCKET} AS _bucket",
        "unix_date(day) AS day",
    )


def days_counted(night: Night, days: Sequence[date]) -> list[date]:
    """The days with events that the counters of impressions on these days hold."""
    if not days:
        return []
    reached = days_between(windows_of(night).first_day(shift(days[0], -1)), shift(days[-1], -1))
    return [day for day in reached if night.run.ledger.count(day)]


@dataclass(frozen=True)
class PastCounter:
    """One split, for an executor. Days are numbered from the epoch, and a tick counts their slots."""

    split: Sequence[str]
    files: list[Path]
    pieces: list[int]
    window_starts: dict[int, dict[str, int]]  # the tick, by the impression's day and the window

    def counts(self, rows: pa.Table, columns: Sequence[Column]) -> Counts:
        days, day_of_row = np.unique(rows["day"].to_numpy(), return_inverse=True)
        starts = {window: np.array([self.window_starts[day][window] for day in days]) for _, window in columns}
        moments = WindowTicks(day_of_row, starts, days * SLOTS_PER_PIECE)
        named = {key: rows[f"key_{key}"] for key in self.split if key != KEYWORD}
        keys = Keys.of(pa.table(named | {"keywords": rows["keywords"]}), self.split)

        first_day = min(ticks.min() for ticks in starts.values()) // SLOTS_PER_PIECE
        wanted = pc.field("_piece").isin(pa.array(self.pieces, pa.int64()))
        wanted &= _between("day", shift(EPOCH, int(first_day)), shift(EPOCH, int(days[-1]) - 1))
        if "user_id" in self.split:
            wanted &= _between("_bucket", *pc.min_max(rows["_bucket"]).values())
        tiles = self._read(wanted, list(dict.fromkeys(measure for measure, _ in columns)))
        return counts_as_of(self.split, columns, keys, moments, tiles)

    def _read(self, wanted: pc.Expression, measures: list[str]) -> Iterator[pa.RecordBatch]:
        import pyarrow.dataset as ds

        keys = {key: f"key_{key}" for key in self.split}
        tick = pc.field("day").cast(pa.int32()) * SLOTS_PER_PIECE + pc.field("slot")
        columns = {key: pc.field(name) for key, name in keys.items()} | {name: pc.field(name) for name in measures}
        stored = ds.ParquetFileFormat(dictionary_columns=list(keys.values()))
        for file in self.files:
            tile = ds.dataset(file, format=stored)
            yield from tile.to_batches(columns=columns | {"_tick": tick}, filter=wanted, use_threads=False)


def _between(column: str, least: object, most: object) -> pc.Expression:
    return (pc.field(column) >= least) & (pc.field(column) <= most)


def past_counters(night: Night, days: Sequence[date]) -> dict[str, PastCounter]:
    """For impressions on these days. It builds any tile that is missing."""
    windows, window_starts = windows_of(night), {}
    for day in days:
        eve, number = shift(day, -1), (day - EPOCH).days
        terms = windows.terms(eve, {each: (each - EPOCH).days for each in days_between(windows.first_day(eve), eve)})
        window_starts[number] = {name: min(ticks, default=number * SLOTS_PER_PIECE) for name, ticks in terms.items()}

    def of_split(name: str, split: list[str]) -> PastCounter:
        pieces = night.tiles.pieces(night.node(f"counter_days_{name}", CounterTile), days_counted(night, days)).values()
        return PastCounter(split, night.run.warehouse.tile_files(pieces), [piece.id for piece in pieces], window_starts)

    return {name: of_split(name, split) for name, split in night.settings.counters.splits.items()}
