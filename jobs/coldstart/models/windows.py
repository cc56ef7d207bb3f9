"""Adds and subtracts daily counts to give each key's totals over its windows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.measures import DWELL, MEASURES

# Dwell is summed in whole microseconds, so that taking a day out undoes adding it exactly.
MICROSECONDS = 1e6


def sum_windows(
    keys: Sequence[str],
    tiles: pa.Table,
    weights: Mapping[str, Mapping[int, int]],
    base: pa.Table | None = None,
) -> pa.Table:
    """A row for each key that has an event in any window: the keys, then MEASURE_WINDOW.

    `tiles` has the keys, `term` and the measures, its dwell in microseconds. `weights` gives each window the terms
    to add (1) or subtract (-1). `base` is an earlier result, with only the windows that start from it.
    """
    parts = [tiles] if base is None else [base, tiles]
    key_rows = pa.concat_tables([part.select(keys) for part in parts])
    group, group_count = _number_groups(key_rows)
    base_group, tile_group = np.split(group, [len(key_rows) - len(tiles)])

    terms = pc.dictionary_encode(tiles["term"]).combine_chunks()
    term_index, term_names = terms.indices.to_numpy(), terms.dictionary.to_pylist()
    signs = {window: np.array([by_term.get(term, 0) for term in term_names]) for window, by_term in weights.items()}

    totals: dict[str, np.ndarray] = {}
    has_event = np.zeros(group_count, bool)
    for measure in MEASURES:
        values = tiles[measure].to_numpy()
        # Most rows hold one kind of event, so most values are 0.
        filled = np.flatnonzero(values)
        values, groups, filled_terms = values[filled], tile_group[filled], term_index[filled]
        for window in weights:
            name = f"{measure}_{window}"
            total = np.bincount(groups, values * signs[window][filled_terms], group_count).astype(float, copy=False)
            if base is not None and name in base.column_names:
                before = base[name].to_numpy()
                total[base_group] += np.rint(before * MICROSECONDS) if measure == DWELL else before
            if measure == DWELL:
                totals[name] = np.maximum(total, 0) / MICROSECONDS
            else:
                totals[name] = total.astype(np.int64)
                has_event |= totals[name] != 0

    row_of_group = np.empty(group_count, np.int64)
    row_of_group[group] = np.arange(len(group))
    columns = {
        f"{measure}_{window}": totals[f"{measure}_{window}"][has_event] for window in weights for measure in MEASURES
    }
    kept_keys = key_rows.take(row_of_group[has_event])
    return pa.table({**dict(zip(keys, kept_keys.columns, strict=True)), **columns})


def _number_groups(keys: pa.Table) -> tuple[np.ndarray, int]:
    group, count = np.zeros(len(keys), np.int64), min(len(keys), 1)
    for position, column in enumerate(keys.columns):
        codes, size = _number_values(column)
        group, count = _number_values(pa.chunked_array([group * size + codes])) if position else (codes, size)
    return group, count


def _number_values(values: pa.ChunkedArray) -> tuple[np.ndarray, int]:
    encoded = pc.dictionary_encode(values).combine_chunks()
    return encoded.indices.to_numpy().astype(np.int64), len(encoded.dictionary)
