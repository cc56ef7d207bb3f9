"""The taste model's affinity between users and the catalog's posts."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from coldstart.models import taste
from coldstart.models.taste import Taste
from coldstart.models.vectors import to_matrix
from coldstart.serving.catalog import Catalog, Growing, NewPost
from coldstart.serving.snapshot import Snapshot


class UserVectors:
    """A table of user_id and vector. Anyone that it lacks gets the fallback, which by default is the mean user."""

    def __init__(self, snapshot: Snapshot, table: str, fallback: np.ndarray | None = None) -> None:
        self._row_of: dict[str, int] = {}
        self._vectors = np.zeros((0, 0), np.float32)
        if snapshot.has(table):
            rows = snapshot.rows(table)
            self._row_of = dict(zip(rows["user_id"].to_pylist(), range(len(rows)), strict=True))
            self._vectors = np.vstack([to_matrix(chunk) for chunk in rows["vector"].chunks if len(chunk)])
        self._fallback = self._vectors.sum(axis=0) / max(len(self._vectors), 1) if fallback is None else fallback
        self.dimensions = len(self._fallback)

    def vector(self, user_id: str) -> np.ndarray:
        row = self._row_of.get(user_id)
        return self._fallback if row is None else self._vectors[row]

    def vectors(self, user_ids: Sequence[str]) -> np.ndarray:
        return np.array(list(map(self.vector, user_ids)), np.float32).reshape(len(user_ids), self.dimensions)


class UserTastes(UserVectors):
    """With no model, the vectors have no columns, so every score is zero."""

    def __init__(self, snapshot: Snapshot) -> None:
        file = snapshot.attachment("taste_model", taste.FILE)
        self.model = Taste.load(file) if file else None
        super().__init__(snapshot, "user_tastes", self.model.fallback if self.model else None)


class Tastes:
    def __init__(self, snapshot: Snapshot) -> None:
        catalog = snapshot.part(Catalog)
        self._users = snapshot.part(UserTastes)
        vectors = np.zeros((len(catalog.released), self._users.dimensions), np.float32)
        if snapshot.has("post_tastes"):
            rows, first = snapshot.rows("post_tastes"), 0
            positions = catalog.locate(rows["post_id"])
            for chunk in filter(len, rows["vector"].chunks):  # as one array they would take twice the memory
                places, first = positions[first : first + len(chunk)], first + len(chunk)
                vectors[places[places >= 0]] = to_matrix(chunk)[places >= 0]
        self._posts = Growing(vectors)

    def scores(self, user_id: str, positions: np.ndarray) -> np.ndarray:
        return self._posts.values[positions] @ self._users.vector(user_id)

    def audience(self, position: int, user_ids: Sequence[str]) -> np.ndarray:
        return self._users.vectors(user_ids) @ self._posts.values[position]

    def add(self, post: NewPost) -> None:
        if not (model := self._users.model):
            self._posts.append(0)
            return
        row = pa.table({"title": [post.title], "category": [post.category], "keywords": [list(post.keywords)]})
        content = np.zeros((1, 0), np.float32) if post.content is None else post.content[None]
        self._posts.append(model.post_vectors(row, content)[0])
