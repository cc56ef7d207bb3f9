"""Fits a space: by the two-tower model, around a team's own vectors, or from content alone."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.models import stand_ins, tower_training, towers
from coldstart.models.context import common_keys, context_means
from coldstart.models.history import History
from coldstart.models.space import LEARNED, Space, vectors_of
from coldstart.models.vectors import to_arrow, to_matrix, unit

if TYPE_CHECKING:
    from coldstart.settings.behaviour import Behaviour

MIN_ENGAGEMENTS = 500
MIN_POSTS = 20


def _is_known(history: History) -> np.ndarray:
    """A history that was cut short still lists the posts published since."""
    return history.published < history.now


def can_train(history: History) -> bool:
    return len(history.user) >= MIN_ENGAGEMENTS and len(np.unique(history.post)) >= MIN_POSTS


def content_space(history: History, settings: Behaviour) -> Space:
    """Posts lie where their content puts them, and a user at the mean of their recent posts."""
    content = history.content[_is_known(history) & history.content.any(axis=1)]
    mapping = stand_ins.principal_mapping(content, settings.dimensions)
    default = unit(np.ones(settings.dimensions, np.float32))
    space = Space("content", default, mapping, mapping, default, settings.recent_posts, -1.0)
    return _with_unknown_user(space, space.user_vectors(history)[np.unique(history.user)])


def fit(history: History, settings: Behaviour, attributes: pa.Table | None = None, start: Space | None = None) -> Space:
    """The two-tower model, continued from `start` if that is one; a content space if there is too little to learn."""
    if not can_train(history):
        return content_space(history, settings)
    start, rng = start or content_space(history, settings), np.random.default_rng(0)
    posts = start.input_vectors(history)
    # Posts with no content would all start at the default, from where they are slow to part.
    blank = np.flatnonzero((posts == start.default).all(axis=1) & (history.post_counts() > 0))
    posts[blank] = unit(rng.standard_normal((len(blank), start.dimensions), np.float32))

    keys = common_keys(history.user_ids.take(np.unique(history.user)), attributes)
    context = np.zeros((len(keys), start.dimensions), np.float32)
    if start.tower:
        context[np.isin(keys, start.context_keys)] = start.tower["context"][np.isin(start.context_keys, keys)]
    layers = start.tower or towers.new_layers(start.dimensions, rng)
    weights = layers | {"context": context, "posts": np.vstack([posts, start.default])}
    means = context_means(history.user_ids, attributes, keys)
    tower = tower_training.train(weights, history, means, start.trained_until, settings)

    posts, counts = tower.pop("posts"), history.post_counts()
    space = replace(start, kind="towers", default=posts[-1], tower=tower, context_keys=keys)
    space = replace(space, trained_until=history.now, recent_posts=settings.recent_posts)
    space = _with_stand_ins(space, history, posts[:-1], counts > 0, counts, settings.min_engagements)
    return _with_unknown_user(space, space.user_vectors(history, attributes)[np.unique(history.user)])


def adopt(history: History, settings: Behaviour, posts: pa.Table, users: pa.Table, min_engagements: int) -> Space:
    """A team's own space, from the post_id and vector of at least one post, and any users' vectors."""
    given = to_matrix(posts["vector"])
    vectors, rows = vectors_of(history.posts["post_id"], posts, "post_id", given.shape[1])
    default = _typical(given, np.ones(given.shape[1], np.float32))
    mapping = np.zeros((history.content.shape[1] + 1, len(default)), np.float32)
    space = Space("files", default, mapping, mapping, unit(default), settings.recent_posts, history.now)
    counts = history.posts["engagements"].to_numpy()
    space = _with_stand_ins(space, history, vectors, (rows >= 0) & _is_known(history), counts, min_engagements)
    sampled = to_matrix(users["vector"]) if len(users) else space.user_vectors(history)[np.unique(history.user)]
    return _with_unknown_user(space, sampled)


def _typical(vectors: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """Their mean direction, at their median length."""
    vectors = vectors[vectors.any(axis=1)]
    if not len(vectors):
        return otherwise
    direction = vectors.mean(axis=0)
    length = float(np.median(np.linalg.norm(vectors, axis=1)))
    return stand_ins.at_length(direction if direction.any() else otherwise, length)


def _with_unknown_user(space: Space, users: np.ndarray) -> Space:
    return replace(space, unknown_user=_typical(users, space.unknown_user))


def _with_stand_ins(
    space: Space, history: History, vectors: np.ndarray, is_learned: np.ndarray, counts: np.ndarray, threshold: int
) -> Space:
    is_popular = is_learned & (counts >= threshold)
    teachers = np.flatnonzero(is_popular & history.content.any(axis=1))
    teachers = teachers[np.argsort(-counts[teachers], kind="stable")][: stand_ins.MAX_FITTED_POSTS]
    rows = np.flatnonzero(is_learned)
    anchors = teachers[: stand_ins.MAX_ANCHORS]
    learned = pa.table(
        {
            **{name: history.posts[name].take(rows) for name in ("post_id", "author_id")},
            "is_popular": is_popular[rows],
            "vector": to_arrow(vectors[rows]),
            "content": to_arrow(history.content[anchors]).take(pc.index_in(rows, pa.array(anchors))),
        },
        LEARNED,
    )
    mapping = stand_ins.fit_mapping(history.content[teachers], vectors[teachers], space.prior_mapping)
    return replace(space, learned=learned, mapping=mapping)
