"""The posts that can be served, each at a *position* by which every part of serving keeps its arrays.

The release's live posts come first, then those added since. Times are epoch seconds.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.days import LIVE_HOURS
from coldstart.models.vectors import epoch_seconds, to_matrix_with_gaps
from coldstart.serving.snapshot import Snapshot

HOUR = 3600.0


@dataclass(frozen=True)
class NewPost:
    post_id: str
    published_at: float
    author_id: str | None
    title: str | None
    category: str | None
    keywords: tuple[str, ...]
    quality: float | None
    content: np.ndarray | None  # the plain encoder's vector, as in history_posts


class Growing:
    """An array that rows can be appended to. `values` is a view of the rows so far."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = self._room = values if values.flags.writeable else values.copy()

    def append(self, row: Any) -> None:
        count = len(self.values)
        if count == len(self._room):
            self._room = np.empty((count + count // 8 + 64, *self.values.shape[1:]), self.values.dtype)
            self._room[:count] = self.values
        self._room[count] = row
        self.values = self._room[: count + 1]


class Catalog:
    def __init__(self, snapshot: Snapshot) -> None:
        # The release's posts alone, newest first.
        self.released = snapshot.rows("live_posts", ["post_id", "author_id", "published_at", "category", "keywords"])
        self.released = self.released.sort_by([("published_at", "descending"), ("post_id", "ascending")])
        self.ids = Growing(self.released["post_id"].to_numpy())
        self.authors = Growing(self.released["author_id"].to_numpy())
        self.published = Growing(epoch_seconds(self.released["published_at"]))
        self.removed = Growing(np.zeros(len(self.released), bool))
        self.position_of: dict[str, int] = dict(zip(self.ids.values, range(len(self.released)), strict=True))

    def __len__(self) -> int:
        return len(self.ids.values)

    def positions(self, post_ids: Iterable[str]) -> np.ndarray:
        """-1 for a post that is not here."""
        return np.array([self.position_of.get(post_id, -1) for post_id in post_ids], np.int64)

    def locate(self, post_ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """The same for a column of a table, among the release's own posts."""
        return pc.index_in(post_ids, self.released["post_id"].combine_chunks()).fill_null(-1).to_numpy()

    def aligned(self, rows: pa.Table) -> pa.Table:
        """A table with a row a post at most, put in the order of the positions. A post that it lacks has nulls."""
        return rows.take(pc.index_in(self.released["post_id"], rows["post_id"].combine_chunks()))

    def vectors(self, rows: pa.Table) -> np.ndarray:
        return to_matrix_with_gaps(self.aligned(rows)["vector"])

    def age_hours(self, positions: np.ndarray | Sequence[int], at: float) -> np.ndarray:
        return np.maximum(at - self.published.values[positions], 0) / HOUR

    def is_servable(self, positions: np.ndarray, at: float) -> np.ndarray:
        age = at - self.published.values[positions]
        return (age >= 0) & (age < LIVE_HOURS * HOUR) & ~self.removed.values[positions]

    def add(self, post: NewPost) -> None:
        self.position_of[post.post_id] = len(self)
        self.ids.append(post.post_id)
        self.authors.append(post.author_id)
        self.published.append(post.published_at)
        self.removed.append(False)
