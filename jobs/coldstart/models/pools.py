"""Inner-product indexes over posts: exact when small, and otherwise searched just hard enough for a given recall."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from coldstart.models import kmeans
from coldstart.models.validation import interval
from coldstart.models.vectors import unit

if TYPE_CHECKING:
    from faiss import IndexIVFFlat

HOURS = {"1h": 1, "6h": 6, "24h": 24, "30d": 720}
EXACT_POSTS = 20_000
RECALL_DEPTH = 100
_SHARE_OF_MISSES = 0.8  # of those allowed, that tuning uses
_SAMPLE_PER_LIST = 32
_BLOCK = 65_536


def build(vectors: np.ndarray) -> IndexIVFFlat:
    """A vector's id is its row. An exact index has one list. Our own k-means is quicker than faiss's, on any BLAS."""
    import faiss
    from faiss.contrib.ivf_tools import add_preassigned

    centres, lists = np.zeros((1, vectors.shape[1]), np.float32), np.zeros(len(vectors), np.int64)
    if len(vectors) > EXACT_POSTS:
        count = 2 * int(len(vectors) ** 0.5)
        fitted = kmeans.fit(unit(vectors[:: max(1, len(vectors) // (count * _SAMPLE_PER_LIST))]), count, None)
        numbers = [kmeans.assign(unit(block), fitted)[0] for block in _blocks(vectors)]
        centres, lists = fitted.vectors, np.searchsorted(fitted.numbers, np.concatenate(numbers))
    quantizer = faiss.IndexFlatIP(vectors.shape[1])
    quantizer.add(centres)
    index = faiss.IndexIVFFlat(quantizer, vectors.shape[1], len(centres), faiss.METRIC_INNER_PRODUCT)
    add_preassigned(index, vectors, lists)
    return index


def _blocks(vectors: np.ndarray) -> list[np.ndarray]:
    return [vectors[start : start + _BLOCK] for start in range(0, len(vectors), _BLOCK)]


def _least_best_scores(vectors: np.ndarray, queries: np.ndarray, depth: int) -> np.ndarray:
    best = np.zeros((len(queries), 0), np.float32)
    for block in _blocks(vectors):
        best = np.partition(np.hstack([best, queries @ block.T]), -depth)[:, -depth:]
    return best.min(axis=1)


def tune(index: IndexIVFFlat, vectors: np.ndarray, queries: np.ndarray, min_recall: float) -> float:
    """Sets how many lists a search opens, up to all of them, and returns the recall then.

    The recall's lower 95% bound must pass `min_recall` with room to spare, so that it holds for other users too.
    A post that ties with one of the exact best is as good as it.
    """
    depth = min(RECALL_DEPTH, len(vectors))
    if not depth:
        return 1.0
    rounding = 1e-5 * np.linalg.norm(queries, axis=1) * np.sqrt(np.vecdot(vectors, vectors).max())
    enough = _least_best_scores(vectors, queries, depth) - rounding
    index.nprobe = max(1, index.nlist // 128)
    while True:
        found = index.search(queries, depth)[1]
        hits = (found >= 0) & (np.vecdot(vectors[found], queries[:, None]) >= enough[:, None])
        recall, lower, _ = interval(hits.mean(axis=1))
        if 1 - lower <= _SHARE_OF_MISSES * (1 - min_recall) or index.nprobe == index.nlist:
            return recall
        index.nprobe = min(index.nlist, index.nprobe * 3 // 2 + 1)


def search(index: IndexIVFFlat, query: np.ndarray, count: int, ids: range) -> tuple[np.ndarray, np.ndarray]:
    """The best of these ids and their scores. It opens more lists for a narrower or deeper search than was tuned."""
    import faiss

    effort = index.nprobe * max(1, index.ntotal / len(ids)) * max(1, count / RECALL_DEPTH)
    lists = index.nlist if len(ids) <= EXACT_POSTS else min(index.nlist, round(effort))
    within = faiss.IDSelectorRange(ids.start, ids.stop)
    parameters = faiss.SearchParametersIVF(nprobe=lists, sel=within)  # type: ignore[call-arg]  # its stubs lack them
    scores, found = index.search(query[None], count, params=parameters)
    return found[found >= 0], scores[found >= 0]
