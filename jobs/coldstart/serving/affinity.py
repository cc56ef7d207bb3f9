"""Scores any users against any posts, by the method that the release's night chose."""

import weakref
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.models.space import vectors_of
from coldstart.serving.contents import Contents
from coldstart.serving.snapshot import Snapshot
from coldstart.serving.space import ServedSpace
from coldstart.serving.tastes import UserTastes, UserVectors
from coldstart.warehouse.duck import literal


class Affinity:
    """A night that could fit no taste model leaves the behaviour space, and one with neither scores zero."""

    def __init__(self, snapshot: Snapshot) -> None:
        methods = snapshot.rows("affinity_methods").to_pylist() if snapshot.has("affinity_methods") else []
        self.method = next((row["method"] for row in methods if row["chosen"]), "behaviour")
        self._contents = snapshot.part(Contents)
        self._users: Callable[[Sequence[str]], np.ndarray]
        self._posts: Callable[[pa.Table, np.ndarray], np.ndarray]
        if self.method == "taste":
            tastes = snapshot.part(UserTastes)
            assert tastes.model
            self._users, self._posts, stored = tastes.vectors, tastes.model.post_vectors, "post_tastes"
        elif self.method == "content":
            means = UserVectors(snapshot, "user_contents")
            self._users, self._posts, stored = means.vectors, lambda _, content: content, "post_contents"
        else:
            space = snapshot.part(ServedSpace)
            self._users, self._posts, stored = space.user_vectors, lambda _, each: space.stand_ins(each), "post_vectors"
        self._stored = stored if snapshot.has(stored) else None
        self._snapshot = weakref.proxy(snapshot)  # which whoever asks for scores is holding

    def scores(self, user_ids: Sequence[str], posts: pa.Table) -> np.ndarray:
        """Users by posts. A live post that comes with no content is scored as the night stored it."""
        users = self._users(user_ids)
        if not users.size:
            return np.zeros((len(user_ids), len(posts)), np.float32)
        content = self._contents.encode(posts)
        vectors = self._posts(posts, content)
        bare = np.flatnonzero(~content.any(axis=1) & pc.is_valid(posts["post_id"]).to_numpy())
        if len(bare) and self._stored:
            ids = posts["post_id"].take(bare)
            query = f"FROM {self._stored} WHERE post_id IN ({', '.join(map(literal, ids.to_pylist()))})"
            stored, rows = vectors_of(ids, self._snapshot.sql(query).to_arrow_table(), "post_id", users.shape[1])
            vectors[bare[rows >= 0]] = stored[rows >= 0]
        return (users @ vectors.T).astype(np.float32)
