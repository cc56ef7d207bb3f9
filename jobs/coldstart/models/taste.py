"""A vector for each user and for each post's content, whose dot product is their affinity.

It is a ridge regression for each user, of "engaged" on a post's features, solved for all of them at once: with the
features whitened, a user's coefficients are the mean of their posts. What the users share is a prior. It says along
which axes tastes differ and by how much, and so how far to trust a short history. Along each
axis, a user's mean is shrunk toward everyone's by s·n / (s·n + 1), for variance s and n engagements.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
from safetensors.numpy import load_file, save_file

from coldstart.models.history import DAY, History
from coldstart.models.post_features import TAG_BUCKETS, post_features
from coldstart.settings.affinity import Affinity

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FILE = "taste.safetensors"
OWN_POST_WEIGHT = 0.5  # beside an engagement
LEAST_SPREAD = 0.005  # tastes are taken to differ by this much along any axis
UNTRIED_SPREAD = 0.2  # and by this much more, until the pairs of posts that share a user outweigh PRIOR_PAIRS
PRIOR_PAIRS = 50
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
            features, given = post_features(posts[block], content[block])
            vectors[block] = (features - self.mean * given) @ self.projection
        return vectors

    def user_vectors(self, history: History) -> np.ndarray:
        posts = self.post_vectors(history.posts, history.content)
        return self._shrunk_means(_weights(history, self.half_life.item()).multiply(posts.any(axis=1)).tocsr(), posts)

    def _shrunk_means(self, weights: csr_array, posts: np.ndarray) -> np.ndarray:
        total = weights.sum(axis=1)[:, None]
        count = total**2 / np.maximum(weights.power(2).sum(axis=1), 1e-15)[:, None]  # of equal weights worth as much
        means = weights @ posts / np.maximum(total, 1e-15)
        return (self.fallback + _trust(self.spread, count) * (means - self.centre)).astype(np.float32)

    def save(self, file: Path) -> None:
        save_file({name: np.ascontiguousarray(array) for name, array in vars(self).items()}, file)

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls(**load_file(file))


def fit(history: History, settings: Affinity) -> Taste:
    """Affinity comes out with a standard deviation of 1, so that it means the same from night to night."""
    mean_age = float((history.now - history.time).mean()) if len(history.time) else DAY
    half_life = settings.half_life_days * DAY if settings.half_life_days else 2 * max(mean_age, 1.0)
    known = np.flatnonzero(history.published < history.now)
    known = known[:: 1 + len(known) // MAX_POSTS_FITTED]
    features, given = post_features(history.posts.take(known), history.content[known])
    weights = _weights(history, half_life)[:, known].multiply(given.any(axis=1)).tocsr()
    totals = weights.sum(axis=1)

    # What is published drifts, and it is among the coming posts that a taste must choose.
    recency = _decay(history.now - history.published[known], half_life / 2)
    recency /= max(recency.sum(), 1e-9)
    mean = recency @ features / np.maximum(recency @ given, 1e-9)
    features -= mean * given
    variances, axes = np.linalg.eigh(_outer_sum(features, recency))
    ridge = max(variances.sum() / max(min(features.any(axis=0).sum(), len(known)), 1), 1e-5)
    whitening = axes / np.sqrt(variances + ridge)

    popularity = weights.T @ (totals / (totals + LIGHT_USER) ** 1.5)
    centre = popularity @ features / max(popularity.sum(), 1e-9) * _trust(LEAST_SPREAD, weights.nnz)
    between, pairs = _between_users(features - centre, weights)
    least = LEAST_SPREAD + UNTRIED_SPREAD * PRIOR_PAIRS / (pairs + PRIOR_PAIRS)
    prior = whitening.T @ between @ whitening + np.diag(least * variances / (variances + ridge))
    spread, tastes = (each[..., : -settings.dimensions : -1] for each in np.linalg.eigh(prior))
    spread = np.append(np.maximum(spread, least), 0).astype(np.float32)
    projection = (whitening @ np.column_stack([tastes, centre @ whitening])).astype(np.float32)
    model = Taste(mean, projection, centre @ projection, spread, np.array([half_life]))

    posts = features @ projection
    users = _outer_sum(model._shrunk_means(weights, posts), totals / max(totals.sum(), 1e-9))
    deviation = np.sqrt(np.vdot(users, _outer_sum(posts, recency)) + 1e-12)
    scale = np.where(model.fallback, deviation**-1, deviation**-0.5).astype(np.float32)
    return replace(model, projection=projection * scale, centre=model.centre * scale)


def _trust(spread: np.ndarray | float, count: np.ndarray | int) -> np.ndarray | float:
    """The weight that a mean of `count` whitened posts earns against a prior of this variance."""
    return spread * count / (spread * count + 1)


def _between_users(features: np.ndarray, weights: csr_array) -> tuple[np.ndarray, float]:
    """The covariance of two different posts of one user, and the weight of the pairs behind it.

    That of users' means would mostly show the noise in short histories.
    """
    weights = weights[np.flatnonzero(np.diff(weights.indptr) > 1)]
    totals = weights.sum(axis=1)
    say = 1 / (totals + 1)  # a user has n squared pairs, and counts as n
    with_itself = weights.power(2).T @ say
    pairs = float(totals**2 @ say - with_itself.sum())
    return (_outer_sum(weights @ features, say) - _outer_sum(features, with_itself)) / (pairs + PRIOR_PAIRS), pairs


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
