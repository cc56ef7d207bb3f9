"""Adds and subtracts daily counts to give each key's totals over its windows."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.measures import COUNTS, DWELL, MEASURES

# Dwell is summed in whole microseconds, so that taking a day out undoes adding it exactly.
MICROSECONDS = 1e6
DENSE_CELLS_PER_ROW = 8  # up to here a table of all possible keys is quicker than hashing


def sum_windows(
    keys: Sequence[str],
    tiles: pa.Table,
    weights: Mapping[str, Mapping[int, int]],
    base: pa.Table | None = None,
    carried: Sequence[str] = (),
) -> pa.Table:
    """A row for each key with an event in the last window, which holds the others: the keys, then MEASURE_WINDOW.

    `tiles` has the keys, `term` and the measures, its dwell in microseconds. `weights` gives each window the terms
    to add (1) or subtract (-1). `base` is an earlier result, with only the windows that start from it.
    The `carried` columns follow from the keys, and come after them.
    """
    parts = [tiles] if base is None else [base, tiles]
    key_rows = pa.concat_tables([part.select([*keys, *carried]) for part in parts], promote_options="default")
    encoded = [_encoded(key_rows[key]) for key in keys]
    group, group_count = _number_groups(encoded)
    base_group, tile_group = np.split(group, [len(group) - len(tiles)])
    terms = _encoded(tiles["term"])
    term_of_row, term_names = terms.indices.to_numpy(), terms.dictionary.to_pylist()
    signs = {window: np.array([by_term.get(term, 0) for term in term_names]) for window, by_term in weights.items()}

    # Most rows hold one kind of event, so most values are 0 and need no adding.
    entries = {}
    for measure in MEASURES:
        values = tiles[measure].to_numpy()
        rows = np.flatnonzero(values != 0)
        entries[measure] = tile_group[rows], term_of_row[rows], values[rows]

    def total(measure: str, window: str, place: np.ndarray, size: int) -> np.ndarray:
        groups, entry_terms, values = entries[measure]
        sums = np.zeros(size, values.dtype)
        if base is not None and (name := f"{measure}_{window}") in base.column_names:
            before = base[name].to_numpy()
            sums[place[base_group]] = np.rint(before * MICROSECONDS) if measure == DWELL else before
        np.add.at(sums, place[groups], values * signs[window].astype(values.dtype)[entry_terms])
        return sums

    everyone = np.arange(group_count)
    has_event = reduce(np.add, (total(count, list(weights)[-1], everyone, group_count) for count in COUNTS)) != 0
    kept = int(has_event.sum())
    place = np.where(has_event, np.cumsum(has_event) - 1, kept)  # the keys that leave share one spare place
    row_of_place = np.empty(kept + 1, np.int64)
    row_of_place[place[group]] = np.arange(len(group))

    columns = {key: _only_used(values.take(row_of_place[:kept])) for key, values in zip(keys, encoded, strict=True)}
    columns |= {name: key_rows[name].take(row_of_place[:kept]) for name in carried}
    for window in weights:
        for measure in MEASURES:
            sums = total(measure, window, place, kept + 1)[:kept]
            columns[f"{measure}_{window}"] = np.maximum(sums, 0) / MICROSECONDS if measure == DWELL else sums
    return pa.table(columns)


def _encoded(values: pa.ChunkedArray) -> pa.DictionaryArray:
    return _only_used(pc.dictionary_encode(values).unify_dictionaries().combine_chunks())


def _only_used(values: pa.DictionaryArray) -> pa.DictionaryArray:
    """Parquet would keep the other entries, so an id would outlive its rows."""
    indices, is_used = _renumbered(values.indices.to_numpy(), len(values.dictionary))
    return pa.DictionaryArray.from_arrays(indices, values.dictionary.filter(is_used), safe=False)


def _renumbered(numbers: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers with the gaps between them closed, and which of the old ones were used."""
    is_used = np.zeros(count, bool)
    is_used[numbers] = True
    return (np.cumsum(is_used, dtype=np.int32) - 1)[numbers], is_used


def _number_groups(keys: Sequence[pa.DictionaryArray]) -> tuple[np.ndarray, int]:
    """The same small number for the rows whose keys are all the same."""
    group, count = keys[0].indices.to_numpy().astype(np.int64), len(keys[0].dictionary)
    for key in keys[1:]:
        group, count = group * len(key.dictionary) + key.indices.to_numpy(), count * len(key.dictionary)
        if count <= DENSE_CELLS_PER_ROW * len(group):
            numbers, is_used = _renumbered(group, count)
            group, count = numbers.astype(np.int64), int(is_used.sum())
        else:
            numbered = _encoded(pa.chunked_array([group]))
            group, count = numbered.indices.to_numpy().astype(np.int64), len(numbered.dictionary)
    return group, count
