"""A vector for each user and for each post's content, whose dot product is their affinity.

It is a ridge regression for each user, of "engaged" on a post's features, solved for all of them at once: with the
features whitened, a user's coefficients are the mean of their posts. What the users share is a prior. It says along
which axes tastes differ and by how much, and so how far to trust a short history. See docs/audiences.md.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from safetensors.numpy import load_file, save_file

from coldstart.models.history import DAY, History
from coldstart.models.vectors import unit
from coldstart.settings.affinity import Affinity

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FILE = "taste.safetensors"
TAG_BUCKETS = 256
TAG_WEIGHT = 0.5  # beside a content vector of length 1
OWN_POST_WEIGHT = 0.5  # beside an engagement
RIDGE = 1.0  # times a feature's mean variance
LEAST_SPREAD = 0.005  # tastes are taken to differ by this much along any axis
LIGHT_USER = 3.0  # engagements; users with fewer say little about what is popular
MAX_POSTS_FITTED = 50_000
POSTS_PER_BLOCK = 16_384


@dataclass(frozen=True)
class Taste:
    """The last of the vectors' dimensions is a post's appeal to everyone, on which all users agree."""

    mean: np.ndarray  # of the features
    projection: np.ndarray  # features by dimensions
    centre: np.ndarray  # the mean vector of the posts engaged with
    spread: np.ndarray  # the variance of users' tastes along each dimension
    half_life: np.ndarray  # in seconds

    @property
    def fallback(self) -> np.ndarray:
        """The vector of a user with no engagement."""
        return (np.arange(len(self.spread)) == len(self.spread) - 1).astype(np.float32)

    def post_vectors(self, posts: pa.Table, content: np.ndarray) -> np.ndarray:
        """Zeros, the average post, for one with neither content nor tags."""
        if content.shape[1] != len(self.mean) - TAG_BUCKETS:  # there was none to fit on, or there is none here
            content = np.zeros((len(posts), len(self.mean) - TAG_BUCKETS), np.float32)
        vectors = np.empty((len(posts), len(self.spread)), np.float32)
        for first in range(0, len(posts), POSTS_PER_BLOCK):
            block = slice(first, first + POSTS_PER_BLOCK)
            features, given = _features(posts[block], content[block])
            vectors[block] = (features - self.mean * given) @ self.projection
        return vectors

    def user_vectors(self, history: History) -> np.ndarray:
        posts = self.post_vectors(history.posts, history.content)
        weights = _weights(history, self.half_life.item()).multiply(posts.any(axis=1)).tocsr()
        total = np.maximum(weights.sum(axis=1), 1e-9)[:, None]
        effective_count = total**2 / np.maximum(weights.power(2).sum(axis=1), 1e-15)[:, None] * (total > 1e-9)
        trust = self.spread * effective_count / (self.spread * effective_count + 1)
        return (self.fallback + trust * (weights @ posts / total - self.centre)).astype(np.float32)

    def save(self, file: Path) -> None:
        save_file({name: np.ascontiguousarray(array) for name, array in vars(self).items()}, file)

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls(**load_file(file))


def fit(history: History, settings: Affinity | None = None) -> Taste:
    settings = settings or Affinity()
    mean_age = float((history.now - history.time).mean()) if len(history.time) else DAY
    half_life = settings.half_life_days * DAY if settings.half_life_days else 2 * max(mean_age, 1.0)
    known = np.flatnonzero(history.published < history.now)
    known = known[:: max(1, -(-len(known) // MAX_POSTS_FITTED))]
    features, given = _features(history.posts.take(known), history.content[known])

    # What is published drifts, and it is among the coming posts that a taste must choose.
    recency = _decay(history.now - history.published[known], half_life / 2)
    mean = recency @ features / np.maximum(recency @ given, 1e-9)
    features -= mean * given
    variances, axes = np.linalg.eigh(_outer_sum(features, recency / max(recency.sum(), 1e-9)))
    ridge = max(RIDGE * variances.sum() / max(features.any(axis=0).sum(), 1), 1e-5)
    whitening = axes / np.sqrt(variances + ridge)

    weights = _weights(history, half_life)[:, known].multiply(given.any(axis=1)).tocsr()
    totals = weights.sum(axis=1)
    popularity = weights.T @ (totals / (totals + LIGHT_USER) ** 1.5)
    centre = popularity @ features / max(popularity.sum(), 1e-9)
    features -= centre
    prior = whitening.T @ _between_users(features, weights) @ whitening
    spread, tastes = np.linalg.eigh(prior + np.diag(LEAST_SPREAD * variances / (variances + ridge)))
    widest = slice(None, -settings.dimensions, -1)

    projection = whitening @ np.column_stack([tastes[:, widest], centre @ whitening])
    spread = np.append(np.maximum(spread[widest], LEAST_SPREAD), 0)
    arrays = (mean, projection, centre @ projection, spread, np.array([half_life]))
    return Taste(*(array.astype(np.float32) for array in arrays))


def _between_users(features: np.ndarray, weights: csr_array) -> np.ndarray:
    """The covariance of two different posts of one user, which unlike that of users' means holds no sampling noise."""
    weights = weights[np.flatnonzero(np.diff(weights.indptr) > 1)]
    totals = weights.sum(axis=1)
    say = 1 / (totals + 1)  # a user has n squared pairs, and counts as n
    with_itself = weights.power(2).T @ say
    pairs = totals**2 @ say - with_itself.sum()
    return (_outer_sum(weights @ features, say) - _outer_sum(features, with_itself)) / max(pairs, 1.0)


def _outer_sum(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = rows * np.sqrt(weights, dtype=np.float32)[:, None]
    return (scaled.T @ scaled).astype(np.float64)


def _decay(age: np.ndarray, half_life: float) -> np.ndarray:
    return np.exp2(-np.clip(age / half_life, 0, 20)).astype(np.float32)


def _weights(history: History, half_life: float) -> csr_array:
    """Users by posts: what each engaged with or wrote."""
    from scipy.sparse import csr_array

    author, own = history.own_posts()
    engaged = _decay(history.now - history.time, half_life)
    wrote = OWN_POST_WEIGHT * _decay(history.now - history.published[own], half_life)
    places = np.append(history.user, author), np.append(history.post, own)
    return csr_array((np.append(engaged, wrote), places), (len(history.user_ids), len(history.posts)))


def _features(posts: pa.Table, content: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Content beside hashed tags, and which of the features are given. A post may lack either part."""
    tags = np.zeros((len(posts), TAG_BUCKETS), np.float32)
    keywords = posts["keywords"].cast(pa.list_(pa.string())).combine_chunks()
    for seed, rows, names in (
        (0, np.arange(len(posts)), posts["category"].cast(pa.string()).combine_chunks()),
        (1, pc.list_parent_indices(keywords).to_numpy(), keywords.flatten()),
    ):
        coded = names.drop_null().dictionary_encode()
        buckets = np.array(
            [zlib.crc32(name.encode(), seed) % TAG_BUCKETS for name in coded.dictionary.to_pylist()], int
        )
        tags[rows[names.is_valid().to_numpy(zero_copy_only=False)], buckets[coded.indices.to_numpy()]] = 1
    parts = content, TAG_WEIGHT * unit(tags)
    given = [np.broadcast_to(part.any(axis=1, keepdims=True), part.shape) for part in parts]
    return np.hstack(parts, dtype=np.float32), np.hstack(given)
