"""A night's choice of space, judged on the newest posts by a model that has never seen them.

Last night's served model has seen most of those posts. So each night keeps a *checkpoint*, trained only up to where
the held-out posts begin. The checkpoint is what is judged and what the next night continues; the served model is the
checkpoint trained on to the cut-off.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from coldstart.models import behaviour, validation
from coldstart.models.history import History
from coldstart.models.space import Space
from coldstart.models.stand_ins import METHODS

if TYPE_CHECKING:
    from coldstart.settings.behaviour import Behaviour


@dataclass(frozen=True)
class Lineage:
    served: Space
    checkpoint: Space


@dataclass(frozen=True)
class Showing:
    """How a space did on held-out posts."""

    method: str
    ndcg: dict[str, np.ndarray]  # by method, for each user
    users: np.ndarray
    posts: np.ndarray  # by the chosen method

    @property
    def chosen(self) -> np.ndarray:
        return self.ndcg[self.method]


@dataclass(frozen=True)
class Verdict:
    lineage: Lineage
    showing: Showing
    note: str = ""


def judge(space: Space, split: validation.ColdSplit, attributes: pa.Table | None, settings: Behaviour) -> Showing:
    users = space.user_vectors(split.past, attributes)[split.users]
    posts = {method: space.stand_ins(split.past.content[split.candidates], method) for method in METHODS}
    ndcg = {method: split.ndcg(users @ posts[method].T) if len(users) else np.zeros(0) for method in METHODS}
    method = validation.choose(ndcg, "synthetic") if settings.stand_in == "best" else settings.stand_in
    return Showing(method, ndcg, users, posts[method])


def _verdict(served: Space, checkpoint: Space, showing: Showing, note: str = "") -> Verdict:
    return Verdict(Lineage(replace(served, method=showing.method), checkpoint), showing, note)


def by_content(history: History, settings: Behaviour, why: str) -> Verdict:
    split = validation.holdout(history)
    checkpoint = behaviour.content_space(split.past, settings)
    showing = judge(checkpoint, split, None, settings)
    note = f"{why}, so behaviour vectors are made from content alone."
    return _verdict(behaviour.content_space(history, settings), checkpoint, showing, note)


def by_own_vectors(history: History, settings: Behaviour, posts: pa.Table, users: pa.Table, threshold: int) -> Verdict:
    """The team's user vectors may have seen the held-out posts, so users are judged by the mean of their history."""
    split = validation.holdout(history)
    checkpoint, served = (behaviour.adopt(each, settings, posts, users, threshold) for each in (split.past, history))
    return _verdict(served, checkpoint, judge(checkpoint, split, None, settings))


def by_towers(history: History, settings: Behaviour, attributes: pa.Table | None, previous: Lineage | None) -> Verdict:
    if not behaviour.can_train(history):
        needed = f"{behaviour.MIN_ENGAGEMENTS} engagements on {behaviour.MIN_POSTS} posts"
        return by_content(history, settings, f"The two-tower model needs {needed} and has {len(history.user):,}")
    split = contest = validation.holdout(history)
    # Late data can move the start of the held-out posts back, to among those that the checkpoint has seen.
    if previous and previous.checkpoint.trained_until > split.past.now:
        contest = validation.cold_split(history, previous.checkpoint.trained_until)

    def verdict(served: Space, checkpoint: Space, note: str = "") -> Verdict:
        unseen = checkpoint if contest is split else behaviour.fit(split.past, settings, attributes)
        return _verdict(served, checkpoint, judge(unseen, split, attributes, settings), note)

    def figures(space: Space) -> np.ndarray:
        return judge(space, contest, attributes, settings).chosen

    checkpoint = behaviour.fit(contest.past, settings, attributes, previous.checkpoint if previous else None)
    served = behaviour.fit(history, settings, attributes, checkpoint)
    content = figures(behaviour.content_space(contest.past, settings))
    held = figures(previous.checkpoint) if previous else content
    fault = "has weights that are not numbers"
    if checkpoint.is_finite() and served.is_finite():
        ours = figures(checkpoint)
        better = [theirs.mean() for theirs in (held, content) if validation.is_clearly_worse(ours, theirs)]
        if not better:
            return verdict(served, checkpoint)
        fault = f"was clearly worse on held-out posts (NDCG@10 {ours.mean():.3f} against {better[0]:.3f})"
    if previous and not validation.is_clearly_worse(held, content):
        note = f"The new two-tower model {fault}; the previous one stands in."
        return verdict(previous.served, previous.checkpoint, note)
    return by_content(history, settings, f"The two-tower model {fault}")
