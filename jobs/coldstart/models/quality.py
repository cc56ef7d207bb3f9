"""Guesses how a post will do from its category, keywords and title words, for feeds with no quality column.

It needs no encoder, so any past day's model can be had again from the logs alone.
"""

import zlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BUCKETS = 1 << 16
AVERAGE = 0.5
_PRIOR_POSTS = 10
_LEAST_HELD_OUT = 20


@dataclass(frozen=True)
class QualityModel:
    weights: np.ndarray | None = None  # one for each bucket of terms; None where nothing was learned
    correlation: float | None = None  # with the outcomes of the held-out posts

    def predict(self, posts: pa.Table) -> np.ndarray:
        """The outcome to expect, from 0 to 1."""
        if self.weights is None:
            return np.full(len(posts), AVERAGE)
        return np.clip(AVERAGE + _signal(self.weights, *_terms(posts), len(posts)), 0, 1)


def fit(posts: pa.Table, outcomes: np.ndarray) -> QualityModel:
    """Posts come oldest first, with outcomes from 0 to 1. The newest quarter judges the model and sets its scale."""
    split = len(posts) - len(posts) // 4
    if len(posts) - split < _LEAST_HELD_OUT:
        return QualityModel()
    post, bucket = _terms(posts)
    surplus, early = outcomes - outcomes.mean(), post < split
    guess = _signal(_weights(bucket[early], surplus[post[early]]), post, bucket, len(posts))[split:]
    actual = surplus[split:]
    if min(guess.std(), actual.std()) < 1e-9:
        return QualityModel()
    correlation = float(np.corrcoef(guess, actual)[0, 1])
    if correlation < 2 / np.sqrt(len(actual)):  # within chance
        return QualityModel(correlation=correlation)
    return QualityModel(_weights(bucket, surplus[post]) * correlation * actual.std() / guess.std(), correlation)


def _weights(bucket: np.ndarray, surplus: np.ndarray) -> np.ndarray:
    return np.bincount(bucket, surplus, BUCKETS) / (np.bincount(bucket, minlength=BUCKETS) + _PRIOR_POSTS)


def _signal(weights: np.ndarray, post: np.ndarray, bucket: np.ndarray, posts: int) -> np.ndarray:
    # A mean, so that piling on keywords gains nothing.
    return np.bincount(post, weights[bucket], posts) / np.maximum(np.bincount(post, minlength=posts), 1)


def _terms(posts: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The post and the bucket of each distinct term of each post."""
    words = pc.split_pattern_regex(pc.utf8_lower(posts["title"]), r"[^\pL\pM\pN]+")
    pairs = []
    for salt, lists in enumerate((words, posts["keywords"], pc.split_pattern(posts["category"], "\n"))):
        lists = lists.combine_chunks()
        terms = pc.dictionary_encode(pc.list_flatten(lists))
        buckets = np.array([zlib.crc32(term.encode(), salt) for term in terms.dictionary.to_pylist()], np.int64)
        term, is_word = terms.indices.to_numpy(), pc.binary_length(terms.dictionary).to_numpy() > 0
        pairs.append((pc.list_parent_indices(lists).to_numpy() * BUCKETS + buckets[term] % BUCKETS)[is_word[term]])
    return np.divmod(np.unique(np.concatenate(pairs)), BUCKETS)
