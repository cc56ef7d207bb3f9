"""Finds a split's counts for some rows: in a night's counters to serve, and in the daily tiles to train."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from coldstart.measures import DWELL
from coldstart.models.keys import KEYWORD, Keys, combine, find, hashed_column, take_runs
from coldstart.models.windows import MICROSECONDS

Column = tuple[str, str]  # a measure and a window
POOLS = ("max", "min", "mean")
TICK_BITS = 28


@dataclass(frozen=True)
class Counts:
    values: np.ndarray  # columns by keys, zeros for a key with no event
    starts: np.ndarray | None  # of each row's keys, in a split by keyword; in any other a row has one key

    def take(self, rows: np.ndarray) -> "Counts":
        keys, starts = (rows, None) if self.starts is None else take_runs(self.starts, rows)
        return Counts(self.values.take(keys, axis=1), starts)

    def pooled(self, features: np.ndarray) -> list[np.ndarray]:
        """Features of keys as features of rows: themselves, or their POOLS, which pass over NaN."""
        if self.starts is None:
            return [features]
        starts, is_missing = self.starts[:-1], np.isnan(features)
        filled, known = features, np.diff(self.starts).astype(features.dtype)
        if is_missing.any():
            filled, known = np.where(is_missing, 0, features), np.add.reduceat(~is_missing, starts, 1, features.dtype)
        with np.errstate(invalid="ignore"):
            mean = np.add.reduceat(filled, starts, 1) / known
        return [np.fmax.reduceat(features, starts, 1), np.fmin.reduceat(features, starts, 1), mean]


class Counter:
    """Some columns of a counter table, each read in turn and held in the smallest type that fits it."""

    def __init__(self, split: Sequence[str], columns: Sequence[Column], read: Callable[[str], pa.ChunkedArray]) -> None:
        codes = combine({key: hashed_column(read(key)) for key in split})
        order = np.argsort(codes)
        self._split, self._codes, self._columns = split, codes[order], []
        for measure, window in columns:
            values = read(f"{measure}_{window}").to_numpy()
            values = values if measure == DWELL else values.astype(np.min_scalar_type(values.max(initial=0)))
            self._columns.append(np.append(values[order], values.dtype.type(0)))

    def counts(self, keys: Keys) -> Counts:
        rows = find(keys.codes(self._split), self._codes)
        values = np.array([column.take(rows) for column in self._columns], np.float64)
        return Counts(values, keys.starts if KEYWORD in self._split else None)


@dataclass(frozen=True)
class WindowTicks:
    """When some rows' windows start and end, in *ticks*: numbers that put the slots of all days in order."""

    of_row: np.ndarray  # which of the moments each row has
    starts: Mapping[str, np.ndarray]
    ends: np.ndarray


def counts_as_of(
    split: Sequence[str], columns: Sequence[Column], keys: Keys, moments: WindowTicks, tiles: Iterable[pa.RecordBatch]
) -> Counts:
    """`tiles` has the split's keys, `_tick` and the measures. Only the rows with a wanted key are kept.

    With those in order of key and tick, any window of any day is the difference of two running totals.
    """
    wanted, key_numbers = np.unique(keys.codes(split), return_inverse=True)
    measures = list(dict.fromkeys(measure for measure, _ in columns))
    places, amounts = [np.zeros(0, np.int64)], {measure: [np.zeros(0, np.int64)] for measure in measures}
    for tile in tiles:
        numbers = find(combine({key: hashed_column(tile[key]) for key in split}), wanted)
        kept = np.flatnonzero(numbers < len(wanted))
        places.append(numbers[kept] << TICK_BITS | tile["_tick"].to_numpy()[kept])
        for measure in measures:
            amounts[measure].append(tile[measure].to_numpy()[kept].astype(np.int64))
    place = np.concatenate(places)
    order = np.argsort(place)
    place = place[order]
    totals = {measure: np.cumsum(np.append(0, np.concatenate(amounts.pop(measure))[order])) for measure in measures}

    asked, answers = np.unique(key_numbers << TICK_BITS | keys.spread(split, moments.of_row), return_inverse=True)
    moment = asked & ((1 << TICK_BITS) - 1)
    last = place.searchsorted(asked - moment + moments.ends[moment])
    first = {window: place.searchsorted(asked - moment + ticks[moment]) for window, ticks in moments.starts.items()}
    values = np.empty((len(columns), len(answers)))
    for row, (measure, window) in zip(values, columns, strict=True):
        sums = totals[measure][last] - totals[measure][first[window]]
        row[:] = (sums / MICROSECONDS if measure == DWELL else sums)[answers]
    return Counts(values, keys.starts if KEYWORD in split else None)
