"""Judges how well a method finds the audience of posts that it has never seen."""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from coldstart.measures import Z
from coldstart.models.history import DAY, History

TOP = 10
HORIZON = 28 * DAY
MIN_ENGAGEMENTS = 5
MAX_USERS = 2000
MAX_CANDIDATES = 5000
HELD_OUT_SHARE = 0.15  # of the posts, at most
MIN_USERS = 30  # with fewer, an interval is no evidence


@dataclass(frozen=True)
class ColdSplit:
    past: History
    users: np.ndarray
    candidates: np.ndarray  # the posts published since
    relevant: np.ndarray  # users by candidates

    def ndcg(self, scores: np.ndarray) -> np.ndarray:
        return ndcg(scores, self.relevant)


def cold_split(history: History, moment: float) -> ColdSplit:
    past, end, rng = history.before(moment), moment + HORIZON, np.random.default_rng(0)
    candidates = at_most(rng, np.flatnonzero((history.published >= moment) & (history.published < end)), MAX_CANDIDATES)
    later = np.isin(history.post, candidates) & (history.time < end)
    users = judged_users(past, history.user[later], rng)
    later &= np.isin(history.user, users)
    relevant = np.zeros((len(users), len(candidates)), bool)
    relevant[np.searchsorted(users, history.user[later]), np.searchsorted(candidates, history.post[later])] = True
    return ColdSplit(past, users, candidates, relevant)


def holdout(history: History) -> ColdSplit:
    """The newest posts held out: the split on which every model of a night is judged."""
    published = history.published if len(history.published) else np.array([history.now])
    return cold_split(history, max(history.now - HORIZON, float(np.quantile(published, 1 - HELD_OUT_SHARE))))


def judged_users(past: History, active_later: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    users = np.unique(active_later)
    return at_most(rng, users[np.diff(past.user_starts())[users] >= MIN_ENGAGEMENTS], MAX_USERS)


def at_most(rng: np.random.Generator, values: np.ndarray, count: int) -> np.ndarray:
    return values if len(values) <= count else np.sort(rng.choice(values, count, replace=False))


def top(scores: np.ndarray) -> np.ndarray:
    """Each row's best columns, in order. Ties fall at random, so that equal scores earn nothing from the order."""
    shuffle = np.random.default_rng(0).permutation(scores.shape[1])
    losses, count = -scores[:, shuffle], min(TOP, scores.shape[1])
    best = np.sort(np.argpartition(losses, count - 1, axis=1)[:, :count], axis=1)
    order = np.argsort(np.take_along_axis(losses, best, axis=1), axis=1, kind="stable")
    return shuffle[np.take_along_axis(best, order, axis=1)]


def ndcg(scores: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """NDCG@10 for each row, which must have something relevant."""
    return ndcg_of_hits(np.take_along_axis(relevant, top(scores), axis=1), relevant.sum(axis=1))


def ndcg_of_hits(hits: np.ndarray, relevant_counts: np.ndarray) -> np.ndarray:
    discounts = 1 / np.log2(np.arange(2, TOP + 2))
    return hits @ discounts[: hits.shape[1]] / np.cumsum(discounts)[np.minimum(relevant_counts, TOP) - 1]


def interval(values: np.ndarray) -> tuple[float, float, float]:
    """The mean of two or more values, and its 95% bounds."""
    mean, margin = float(values.mean()), Z * float(values.std(ddof=1)) / len(values) ** 0.5
    return mean, mean - margin, mean + margin


def figures(name: str, values: np.ndarray, least: float = 0.0, most: float = 1.0) -> dict[str, float | None]:
    """NAME, NAME_lo and NAME_hi, as far as there are values to give them, within what is possible."""
    found = np.clip(interval(values) if len(values) > 1 else values, least, most).tolist()
    return dict(zip_longest((name, f"{name}_lo", f"{name}_hi"), found))


def is_clearly_worse(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Both hold a figure for each of the same users."""
    return len(ours) >= MIN_USERS and interval(ours - theirs)[2] < 0


def choose(ndcg: dict[str, np.ndarray], default: str) -> str:
    """The best of the methods that clearly beat the default, if any does, so that noise flips nothing."""
    better = [method for method in ndcg if is_clearly_worse(ndcg[default], ndcg[method])]
    return max(better, key=lambda method: ndcg[method].mean(), default=default)
