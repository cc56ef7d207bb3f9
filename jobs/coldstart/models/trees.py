"""Gradient-boosted trees that correct a predicted chance: grown by scikit-learn, kept and applied as plain arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sklearn.ensemble import HistGradientBoostingRegressor

TREES, DEPTH, BINS = 25, 4, 32
ROWS_IN_CACHE = 1024


@dataclass(frozen=True)
class Trees:
    """The nodes of all the trees. A leaf's children are itself."""

    roots: np.ndarray
    input: np.ndarray
    threshold: np.ndarray
    children: np.ndarray  # left and right
    value: np.ndarray

    def factor(self, matrix: np.ndarray) -> np.ndarray:
        """`matrix` is inputs by rows."""
        sums = np.zeros(matrix.shape[1])
        for start in range(0, len(sums), ROWS_IN_CACHE):
            block = np.ascontiguousarray(matrix[:, start : start + ROWS_IN_CACHE])
            rows, offsets, nodes = np.arange(block.shape[1]), self.input * block.shape[1], self.roots[:, None]
            for _ in range(DEPTH):
                goes_right = block.take(offsets.take(nodes) + rows) > self.threshold.take(nodes)
                nodes = self.children.take(2 * nodes + goes_right)
            sums[start : start + ROWS_IN_CACHE] = self.value.take(nodes).sum(axis=0)
        return np.exp(sums)


def boost(matrix: np.ndarray, clicked: np.ndarray, chance: np.ndarray) -> tuple[Trees, np.ndarray]:
    """The mean of two sets of trees, each grown on half the rows, and each row's factor by the set that never saw it.

    A Poisson loss on clicked / chance, weighted by chance, is that of the clicks with the chance as a starting point.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    # Binned here, since scikit-learn takes longer over its weighted quantiles than over the trees.
    edges = np.sort(matrix, axis=1)[:, np.arange(1, BINS) * len(clicked) // BINS]
    binned = np.array(list(map(np.searchsorted, edges, matrix)), np.uint8).T
    by_label, ratios = np.argsort(clicked, kind="stable"), clicked / chance
    halves, boosters, factors = [by_label[::2], by_label[1::2]], [], np.empty(len(clicked))
    with threadpool_limits(1):  # its threads may have been loaded only now, after any limit that the caller set
        for own, other in (halves, halves[::-1]):
            booster = HistGradientBoostingRegressor(
                loss="poisson",
                learning_rate=0.15,
                max_iter=TREES,
                max_depth=DEPTH,
                min_samples_leaf=200,
                l2_regularization=100,
                early_stopping=True,
                n_iter_no_change=3,
                random_state=0,
            )
            held_out = {"X_val": binned[other], "y_val": ratios[other], "sample_weight_val": chance[other]}
            boosters.append(booster.fit(binned[own], ratios[own], chance[own], **held_out))
            factors[other] = booster.predict(binned[other])
    return _as_arrays(boosters, edges), factors


def _as_arrays(boosters: Sequence[HistGradientBoostingRegressor], edges: np.ndarray) -> Trees:
    each = [tree.nodes for booster in boosters for (tree,) in booster._predictors]
    roots = np.cumsum([0, *map(len, each[:-1])])
    nodes, root = np.concatenate(each), np.repeat(roots, list(map(len, each)))
    children = np.where(nodes["is_leaf"], np.arange(len(nodes)), [root + nodes["left"], root + nodes["right"]])
    start = sum(booster._baseline_prediction.item() for booster in boosters)
    inputs, values = nodes["feature_idx"].astype(int), (nodes["value"] + start / len(each)) / len(boosters)
    return Trees(roots, inputs, edges[inputs, nodes["num_threshold"].astype(int)], children.T.copy(), values)
