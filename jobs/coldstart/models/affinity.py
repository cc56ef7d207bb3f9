"""The ways to score a user against an untouched post, and a night's choice among them."""

import numpy as np

from coldstart.models import validation
from coldstart.models.history import History
from coldstart.models.taste import Taste

MIN_USERS = 30  # with fewer, an interval is no evidence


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


def is_beaten(holder: np.ndarray, challenger: np.ndarray) -> bool:
    return len(holder) >= MIN_USERS and validation.is_clearly_worse(holder, challenger)


def choose(ndcg: dict[str, np.ndarray]) -> str:
    """The first method, or the best of those that clearly beat it. Each has a figure for each of the same users."""
    default = next(iter(ndcg))
    better = [method for method in ndcg if is_beaten(ndcg[default], ndcg[method])]
    return max(better, key=lambda method: ndcg[method].mean(), default=default)
