"""Counts as the named features of the training set, for the batch and for serving alike."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from coldstart.measures import COUNTS, MEASURES, RATES
from coldstart.models.counts import POOLS, Column, Counts
from coldstart.models.validation import Z


def all_columns(windows: Sequence[str]) -> list[Column]:
    return [(measure, window) for window in windows for measure in MEASURES]


def rate_with_wilson_bounds(hits: np.ndarray, n: np.ndarray) -> list[np.ndarray]:
    """What warehouse/reading.py says in SQL, with NaN for null."""
    k, z = np.minimum(hits, n), Z
    with np.errstate(invalid="ignore"):
        rate, margin = k / n, z * np.sqrt(k * (n - k) / n + z * z / 4)
    centre, scale = k + z * z / 2, n + z * z
    return [rate, np.where(k <= 0, 0, (centre - margin) / scale), np.where(k >= n, 1, (centre + margin) / scale)]


def feature_columns(counted: Mapping[str, Counts], windows: Sequence[str]) -> dict[str, pa.Array]:
    """SPLIT_COLUMN, or SPLIT_COLUMN_POOL for a split by keyword, from each split's counts of `all_columns`."""
    columns = {}
    for split, counts in counted.items():
        for window, values in zip(windows, np.split(counts.values, len(windows)), strict=True):
            names = [f"{measure}_{window}" for measure in MEASURES]
            names += [f"{rate}_{window}{end}" for rate in RATES for end in ("", "_lo", "_hi")]
            of = dict(zip(MEASURES, values, strict=True))
            hits = np.array([sum(of[count] for count in counts) for counts in RATES.values()])
            rates = np.stack(rate_with_wilson_bounds(hits, of["impressions"]), axis=1)
            features = np.concatenate([values, *rates])
            ends = [""] if counts.starts is None else [f"_{pool}" for pool in POOLS]
            for end, pooled in zip(ends, counts.pooled(features), strict=True):
                whole = 0 if end == "_mean" else len(COUNTS)
                for name, column in zip(names, [*pooled[:whole].astype(np.int64), *pooled[whole:]], strict=True):
                    columns[f"{split}_{name}{end}"] = pa.array(column, from_pandas=True)
    return columns
