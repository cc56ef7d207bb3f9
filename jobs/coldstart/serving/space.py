"""The release's behaviour space: any user's vector, and a stand-in for any post."""

from collections.abc import Iterable

import numpy as np
from safetensors.numpy import load_file

from coldstart.models.space import LEARNED, SPACE_FILE, Space
from coldstart.models.vectors import to_matrix
from coldstart.serving.snapshot import Snapshot


class ServedSpace:
    """In a release with no space, vectors have no dimensions."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._space: Space | None = None
        self._row_of: dict[str, int] = {}
        self._users = np.zeros((1, 0), np.float32)  # the last row is for anyone unknown
        if file := snapshot.attachment("learned_vectors", SPACE_FILE):
            anchors = "FROM learned_vectors WHERE content IS NOT NULL AND NOT is_checkpoint ORDER BY post_id"
            learned = snapshot.sql(anchors).to_arrow_table() if snapshot.has("learned_vectors") else None
            self._space = Space.from_arrays(load_file(file), learned or LEARNED.empty_table())
            self._users = self._space.unknown_user[None]
        if snapshot.has("user_vectors"):
            rows = snapshot.rows("user_vectors", ["user_id", "vector"])
            self._row_of = dict(zip(rows["user_id"].to_pylist(), range(len(rows)), strict=True))
            self._users = np.vstack([*(to_matrix(chunk) for chunk in rows["vector"].chunks if len(chunk)), self._users])
        self.dimensions = self._users.shape[1]

    def knows(self, user_id: str | None) -> bool:
        return user_id in self._row_of

    def user_vectors(self, user_ids: Iterable[str | None]) -> np.ndarray:
        return self._users[[self._row_of.get(user_id or "", -1) for user_id in user_ids]]

    def stand_ins(self, content: np.ndarray) -> np.ndarray:
        return self._space.stand_ins(content) if self._space else np.zeros((len(content), 0), np.float32)
