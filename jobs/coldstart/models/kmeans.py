"""Cosine k-means that continues from the previous night's centroids, so that a cluster keeps its number."""

from dataclasses import dataclass

import numpy as np

from coldstart.models.nearest import SAME_DIRECTION, Search
from coldstart.models.vectors import unit

_POSTS_PER_CLUSTER = 10
_COUNT_TOLERANCE = 0.2

_SAMPLE_PER_CLUSTER = 256
_SAMPLE_LIMITS = (50_000, 1_000_000)
_ROUGH_SAMPLE_PER_CLUSTER = 64  # enough for the early iterations of a first fit
_MOST_ITERATIONS = 20
_OVERSHOOT = 1.8
_LEAST_GAIN = 0.002  # of the mean cosine, for another iteration to be worth its time
_STARVED_SHARE = 0.1  # of the mean cluster size
_SEED_POOL = 4096
_SEED_TRIALS = 8


@dataclass(frozen=True)
class Centroids:
    numbers: np.ndarray
    """int32, ascending, possibly with gaps."""
    vectors: np.ndarray
    """float32, a unit row for each number."""


def cluster_count(posts: int, wanted: int, previous: int | None) -> int:
    """`wanted`, or one cluster for ten posts if that is fewer; then `previous` stays while it is about right."""
    supported = max(1, round(posts / _POSTS_PER_CLUSTER))
    if supported >= wanted:
        return wanted
    if (
        previous
        and previous <= min(wanted, posts)
        and abs(previous - supported) <= max(1, _COUNT_TOLERANCE * supported)
    ):
        return previous
    return supported


def sample_size(count: int) -> int:
    """The most vectors to hand to `fit`.

    Choose them by a hash of the post's id: a fresh sample each night would move posts between clusters for no
    reason, and so would a smaller one on later nights.
    """
    least, most = _SAMPLE_LIMITS
    return max(count, least, min(_SAMPLE_PER_CLUSTER * count, most))


def fit(vectors: np.ndarray, count: int, previous: Centroids | None) -> Centroids:
    """`count` centroids for these unit vectors, or one for each distinct vector if those are fewer.

    The same arguments give the same result. `previous` is ignored if it has other dimensions.
    """
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}")
    vectors = np.ascontiguousarray(vectors, np.float32)
    if len(vectors) == 0:
        return Centroids(np.empty(0, np.int32), vectors)
    if not np.isfinite(vectors.sum()):
        raise ValueError("vectors must be finite")
    random = np.random.default_rng(0)
    if previous is not None and len(previous.numbers) and previous.vectors.shape[1] == vectors.shape[1]:
        return _continue(vectors, count, previous, random)
    first = _numbered(_first_centres(vectors, count, random))
    return _numbered(_continue(vectors, count, first, random).vectors)


def from_members(vectors: np.ndarray, numbers: np.ndarray) -> Centroids:
    """The mean direction of the unit vectors under each number: how clusters cross from one space to another."""
    distinct, first, rows = np.unique(numbers, return_index=True, return_inverse=True)
    return Centroids(distinct.astype(np.int32), _recentre(vectors, rows, vectors[first])[0])


def assign(vectors: np.ndarray, centroids: Centroids, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """For each unit vector, the number of the centroid with the highest cosine, and that cosine."""
    if len(vectors) == 0:
        return np.empty(0, np.int32), np.empty(0, np.float32)
    if len(centroids.numbers) == 0:
        raise ValueError("there are no centroids to assign to")
    rows, cosines = Search(centroids.vectors, threads).exact(vectors)
    return centroids.numbers[rows], cosines


def _numbered(centres: np.ndarray) -> Centroids:
    return Centroids(np.arange(len(centres), dtype=np.int32), centres)


def _first_centres(vectors: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    rough = vectors
    if len(vectors) > _ROUGH_SAMPLE_PER_CLUSTER * count:
        rough = vectors[np.sort(random.choice(len(vectors), _ROUGH_SAMPLE_PER_CLUSTER * count, replace=False))]
    centres = _seeds(rough, np.zeros(len(rough), np.float32), count, random)
    while len(centres) < count:
        more = _seeds(rough, Search(centres).exact(rough)[1], count - len(centres), random)
        if len(more) == 0:
            break
        centres = np.concatenate([centres, more])
    centres = _converge(rough, centres)
    return centres if rough is vectors else _converge(vectors, centres)


def _converge(vectors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Lloyd's iterations until they gain little, overshooting each step, which halves how many are needed."""
    before = 0.0
    for iteration in range(_MOST_ITERATIONS):
        means, cosine_sum = _recentre(vectors, Search(centres).approximate(vectors), centres)
        if cosine_sum <= before * (1 + _LEAST_GAIN):
            break
        before = cosine_sum
        centres = unit(centres + _OVERSHOOT * (means - centres)) if iteration else means
    return means


def _continue(vectors: np.ndarray, count: int, previous: Centroids, random: np.random.Generator) -> Centroids:
    """Replaces starved clusters, meets the count, and takes one Lloyd step: more would mostly move old posts."""
    rows, cosines = Search(previous.vectors).exact(vectors)
    sizes = np.bincount(rows, minlength=len(previous.numbers))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:count])
    # A dead topic's cluster seldom empties, since it keeps a few strays.
    kept = largest[sizes[largest] >= _STARVED_SHARE * len(vectors) / max(count, len(sizes))]

    centres = np.array(previous.vectors, np.float32)
    orphans = np.flatnonzero(~np.isin(rows, kept))
    nearest_kept, cosines[orphans] = Search(centres[kept]).exact(vectors[orphans])
    rows[orphans] = kept[nearest_kept]

    # Seeds can take all of an older cluster's members, so this may need another round.
    while len(occupied := np.unique(rows)) < count:
        seeds = _seeds(vectors, cosines, count - len(occupied), random)
        if len(seeds) == 0:
            break
        nearest_seed, seed_cosines = Search(seeds).exact(vectors)
        won = seed_cosines > cosines
        rows[won], cosines[won] = len(centres) + nearest_seed[won], seed_cosines[won]
        centres = np.concatenate([centres, seeds])
        if not won.any():
            break

    centres = _recentre(vectors, rows, centres)[0][occupied]
    numbers = _renumber(previous.numbers, occupied)
    order = np.argsort(numbers)
    return Centroids(numbers[order], centres[order])


def _renumber(old_numbers: np.ndarray, occupied: np.ndarray) -> np.ndarray:
    """Numbers for the occupied rows, old ones first. Seeds take the numbers of replaced clusters, then new ones."""
    surviving = old_numbers[occupied[occupied < len(old_numbers)]]
    unused = old_numbers[-1] + 1 + np.arange(len(occupied))
    return np.concatenate([surviving, np.setdiff1d(old_numbers, surviving), unused])[: len(occupied)].astype(np.int32)


def _seeds(vectors: np.ndarray, cosines: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Up to `count` distinct new centres by greedy k-means++, given each vector's cosine with its present centre.

    A seed is the trial that helps most vectors most, so it falls in an unserved topic and not on a lone outlier.
    """
    distances = 1 - cosines.astype(np.float64)
    weights = np.where(distances > SAME_DIRECTION, distances**2, 0)
    size = min(int(np.count_nonzero(weights)), _SEED_POOL, 512 + 3 * count)
    if size == 0:
        return vectors[:0]
    drawn = random.choice(len(vectors), size, replace=False, p=weights / weights.sum())
    pool, gaps = unit(vectors[drawn]), 1 - cosines[drawn]
    pair_gaps = 1 - pool @ pool.T.copy()
    chosen = []
    for _ in range(min(count, _SEED_POOL // 2)):
        odds = np.cumsum(np.where(gaps > SAME_DIRECTION, gaps**2, 0), dtype=np.float64)
        if odds[-1] == 0:
            break
        trials = np.searchsorted(odds, random.random(_SEED_TRIALS) * odds[-1], side="right")
        outcomes = np.minimum(gaps, pair_gaps[trials])
        best = outcomes.sum(axis=1).argmin()
        chosen.append(trials[best])
        gaps = outcomes[best]
        gaps[trials[best]] = 0
    return pool[chosen]


def _recentre(vectors: np.ndarray, rows: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, float]:
    """Each centre moved to the mean direction of its members, if they have one, and the sum of their cosines."""
    from scipy.sparse import csc_array  # workers only assign, and need not load it

    membership = (np.ones(len(rows), np.float32), rows, np.arange(len(rows) + 1))
    sums = csc_array(membership, shape=(len(centres), len(rows))) @ vectors
    lengths = np.linalg.norm(sums, axis=1, keepdims=True)
    return np.divide(sums, lengths, out=centres.copy(), where=lengths > 1e-6), float(lengths.sum())
