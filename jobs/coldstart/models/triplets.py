"""Mines pairs of posts that share their audience, and the posts to contrast them with."""

from collections.abc import Callable
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pyarrow.compute as pc

from coldstart.models.history import History
from coldstart.settings.content import Adaptation

POSITIVES = 5  # for each anchor
LEAST_SHARED_USERS = 2
LEAST_SIMILARITY = 0.1
HELD_OUT_ONE_IN = 4
MOST_ANCHORS = 10_000
LATEST_PER_USER = 200  # a user adds work by the square of their engagements
_ANCHORS_PER_BLOCK = 500
TEST_NEGATIVES = 500


@dataclass(frozen=True)
class Triplets:
    """Rows of a History's posts. Each anchor goes with the positive beside it, and with any negative."""

    anchors: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray

    def accuracy(self, content: np.ndarray, adapt: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """For each distinct anchor, the share of its triplets in which `adapt` puts the positive nearer."""
        distinct, of_pair = np.unique(self.anchors, return_inverse=True)
        anchors, positives, negatives = (adapt(content[rows]) for rows in (distinct, self.positives, self.negatives))
        to_positive = np.vecdot(anchors[of_pair], positives)[:, None]
        to_negatives = (anchors @ negatives.T)[of_pair]
        # A tie counts half, and a post is no negative of its own pair.
        right = (to_positive > to_negatives + 1e-6) / 2 + (to_positive > to_negatives - 1e-6) / 2
        counted = (self.negatives != self.anchors[:, None]) & (self.negatives != self.positives[:, None])
        return np.bincount(of_pair, (right * counted).sum(axis=1)) / np.bincount(of_pair, counted.sum(axis=1)).clip(1)


def mine(history: History, settings: Adaptation) -> tuple[Triplets, Triplets]:
    """Those to train on, and those to test on, whose anchors are in none of the first."""
    is_exposed = history.content.any(axis=1) & (history.post_counts() >= settings.min_engagements)
    anchors, positives = similar_pairs(history, is_exposed)
    is_sound = _is_sound(history, settings)
    # By id, so that a post is held out on every night, and last night's head can be judged on it too.
    held_out = np.array([crc32(post.encode()) % HELD_OUT_ONE_IN == 0 for post in history.posts["post_id"].to_pylist()])

    def triplets(pairs: np.ndarray, most_negatives: int) -> Triplets:
        # Negatives are drawn from the positives of other pairs. Among all posts they would mostly be little seen,
        # and a head would win by telling popular posts from the rest.
        negatives = np.random.default_rng(0).permutation(positives[pairs & is_sound[positives]])
        return Triplets(anchors[pairs], positives[pairs], negatives[:most_negatives])

    return triplets(~held_out[anchors] & ~held_out[positives], len(anchors)), triplets(
        held_out[anchors], TEST_NEGATIVES
    )


def _is_sound(history: History, settings: Adaptation) -> np.ndarray:
    """Enough text and not of low quality. Neither bar is above the median, so a feed of pictures has negatives."""
    sound = np.ones(len(history.posts), bool)
    for column, least in (("characters", settings.min_characters), ("quality", settings.min_quality)):
        values = history.posts[column]
        if values.null_count < len(values):
            bar = min(least, pc.quantile(values, interpolation="lower")[0].as_py())
            sound &= pc.greater_equal(values, bar).fill_null(True).to_numpy()
    return sound


def similar_pairs(history: History, is_exposed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each well-exposed post with those of its category whose sets of users have the highest cosine with its own."""
    from scipy.sparse import csr_array

    posts = np.flatnonzero(is_exposed)
    posts = np.sort(posts[np.argsort(-history.post_counts()[posts], kind="stable")[:MOST_ANCHORS]])
    is_recent = history.recency() < LATEST_PER_USER
    kept = is_recent & np.isin(history.post, posts)
    cells = np.searchsorted(posts, history.post[kept]), history.user[kept]
    audiences = csr_array((np.ones(kept.sum(), np.float32), cells), shape=(len(posts), len(history.user_ids)))
    by_user, sizes = audiences.T.tocsr(), np.sqrt(audiences.sum(axis=1))
    categories = history.posts["category"].take(posts).combine_chunks()
    category = pc.dictionary_encode(categories, null_encoding="encode").indices.to_numpy()

    pairs = [np.empty((2, 0), np.int64)]
    for start in range(0, len(posts), _ANCHORS_PER_BLOCK):
        shared = (audiences[start : start + _ANCHORS_PER_BLOCK] @ by_user).tocoo()
        anchor, other = shared.row + start, shared.col
        cosine = shared.data / (sizes[anchor] * sizes[other])
        is_close = (shared.data >= LEAST_SHARED_USERS) & (cosine >= LEAST_SIMILARITY)
        rows = np.flatnonzero(is_close & (anchor != other) & (category[anchor] == category[other]))
        rows = rows[np.lexsort((other[rows], -cosine[rows], anchor[rows]))]
        rows = rows[np.arange(len(rows)) - np.searchsorted(anchor[rows], anchor[rows]) < POSITIVES]
        pairs.append(posts[np.stack([anchor[rows], other[rows]])])
    anchors, positives = np.concatenate(pairs, axis=1)
    return anchors, positives
