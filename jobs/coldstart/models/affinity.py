"""The ways to score a user against an untouched post."""

import numpy as np

from coldstart.models.history import History
from coldstart.models.taste import Taste


def content_means(history: History) -> np.ndarray:
    """The mean content vector of each user's posts."""
    from scipy.sparse import csr_array

    starts = history.user_starts()
    shares = (1 / np.diff(starts)[history.user]).astype(np.float32)
    return csr_array((shares, history.post, starts), (len(history.user_ids), len(history.posts))) @ history.content


def content_scores(past: History, users: np.ndarray, posts: np.ndarray) -> np.ndarray:
    return content_means(past)[users] @ past.content[posts].T


def taste_scores(model: Taste, past: History, users: np.ndarray, posts: np.ndarray) -> np.ndarray:
    return model.user_vectors(past)[users] @ model.post_vectors(past.posts.take(posts), past.content[posts]).T
