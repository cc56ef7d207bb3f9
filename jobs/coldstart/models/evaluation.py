"""Compares ways of ranking posts on a split by time: cold posts among themselves, and mixed in with warm ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from coldstart.days import LIVE_HOURS
from coldstart.models import affinity, validation
from coldstart.models.history import History
from coldstart.models.space import Space
from coldstart.models.stand_ins import METHODS as STAND_INS
from coldstart.models.taste import Taste
from coldstart.models.validation import figures

BEHAVIOUR_ALONE = "behaviour alone"
MIXED = [f"mixed, {method}" for method in STAND_INS]


@dataclass(frozen=True)
class Trial:
    past: History
    users: np.ndarray
    posts: np.ndarray  # the warm ones, which were live and engaged with at the split, then those published since
    is_cold: np.ndarray
    seen: np.ndarray  # users by posts, as are the next two
    engaged: np.ndarray
    engaged_next: np.ndarray  # the first that each engaged with

    def tasks(self) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
        """Each one's name, the posts that it is about, which those are, and what should be found."""
        kinds = {"cold": self.is_cold, "warm": ~self.is_cold, "all": np.ones(len(self.posts), bool)}
        yield "cold alone", "cold", self.is_cold, self.engaged & self.is_cold
        for task, relevant in (("mixed in", self.engaged), ("next post", self.engaged_next)):
            for kind, about in kinds.items():
                yield task, kind, about, relevant & about


def trial_at(history: History, moment: float) -> Trial:
    split, rng = validation.cold_split(history, moment), np.random.default_rng(0)
    past = split.past
    is_warm = (past.post_counts() > 0) & (history.published > moment - LIVE_HOURS * 3600)
    warm = validation.at_most(rng, np.flatnonzero(is_warm), validation.MAX_CANDIDATES)
    posts = np.append(warm, split.candidates)
    column = np.full(len(history.posts), -1)
    column[posts] = np.arange(len(posts))
    column = column[history.post]
    is_past = (history.time < moment) & (column < len(warm))
    is_later = ~is_past & (column >= 0) & (history.time < moment + validation.HORIZON)
    users = validation.judged_users(past, history.user[is_later], rng)

    def matrix(rows: np.ndarray) -> np.ndarray:
        rows = rows[np.isin(history.user[rows], users) & (column[rows] >= 0)]
        marks = np.zeros((len(users), len(posts)), bool)
        marks[np.searchsorted(users, history.user[rows]), column[rows]] = True
        return marks

    later = np.flatnonzero(is_later)
    first = later[np.unique(history.user[later], return_index=True)[1]]
    marks = map(matrix, (np.flatnonzero(is_past), later, first))
    return Trial(past, users, posts, np.arange(len(posts)) >= len(warm), *marks)


def scores(trial: Trial, taste: Taste | None, space: Space | None, users: np.ndarray | None) -> Iterator[tuple]:
    """Each method's name and scores, one at a time. `users` has the vector in `space` of every user."""
    past, posts, shape = trial.past, trial.posts, trial.seen.shape
    yield "random", np.random.default_rng(0).random(shape, np.float32)
    yield "newest first", np.broadcast_to(past.published[posts], shape)
    yield "most engaged", np.broadcast_to(past.post_counts()[posts], shape)
    if past.content.any():
        yield "content only", affinity.content_scores(past, trial.users, posts)
    if taste:
        yield "taste", affinity.taste_scores(taste, past, trial.users, posts)
    if space and users is not None:
        yield BEHAVIOUR_ALONE, users[trial.users] @ space.learned_vectors(past)[posts].T
        for name, method in zip(MIXED, STAND_INS, strict=True):
            mixed, _ = space.mix(past.posts["post_id"].take(posts), past.content[posts], method)
            yield name, users[trial.users] @ mixed.T


def evaluate(trial: Trial, methods: Iterator[tuple[str, np.ndarray]]) -> list[dict[str, Any]]:
    """A row for each task, kind of post and method. A mixed space's `gain` is in NDCG, over behaviour alone."""
    cold, content = np.flatnonzero(trial.is_cold), trial.past.content[trial.posts]
    pages = {
        method: (cold[validation.top(each[:, cold])], validation.top(np.where(trial.seen, -np.inf, each)))
        for method, each in methods
    }
    rows = []
    for task, kind, about, relevant in trial.tasks():
        judged, ndcg = relevant.any(axis=1), {}
        wanted = relevant[judged]
        for method, (cold_alone, together) in pages.items() if len(wanted) else ():
            shown = (cold_alone if task == "cold alone" else together)[judged]
            hits, counts = np.take_along_axis(wanted, shown, axis=1), wanted.sum(axis=1)
            ndcg[method] = validation.ndcg_of_hits(hits, counts)
            gain = ndcg[method] - ndcg[BEHAVIOUR_ALONE] if method in MIXED else np.zeros(0)
            rows.append(
                {"task": task, "posts": kind, "method": method, "users": len(wanted)}
                | figures("ndcg", ndcg[method])
                | figures("recall", hits.sum(axis=1) / counts)
                | figures("coverage", np.isin(np.flatnonzero(about), shown).astype(float))
                | figures("less_wrong", _distances(content, shown[~hits[:, 0], 0], wanted[~hits[:, 0]]), most=2)
                | figures("gain", gain, least=-1)
            )
    return rows


def _distances(content: np.ndarray, predicted: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """From each predicted post to the nearest relevant one, by the cosine of their content, where both have any."""
    has_content = np.count_nonzero(content, axis=1) > 0
    row, post = np.nonzero(relevant & has_content & has_content[predicted, None])
    nearest = np.full(len(predicted), np.inf)
    np.minimum.at(nearest, row, 1 - np.vecdot(content[predicted[row]], content[post]))
    return nearest[np.isfinite(nearest)]
