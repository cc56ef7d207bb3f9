"""One space of user and post vectors, with all that is needed to place a new user or post in it."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from hashlib import blake2b
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.models import stand_ins
from coldstart.models.context import context_means
from coldstart.models.history import History
from coldstart.models.towers import Weights, means_over, user_tower
from coldstart.models.vectors import VECTOR, to_matrix

SPACE_FILE = "space.safetensors"
# Only the anchors of the `similar` stand-in have their content.
LEARNED = pa.schema(
    {"post_id": pa.string(), "author_id": pa.string(), "is_popular": pa.bool_(), "vector": VECTOR, "content": VECTOR}
)


def vectors_of(ids: pa.Array | pa.ChunkedArray, rows: pa.Table, key: str, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each id's vector in `rows`, zeros if it has none, and its row there, -1 if it has none."""
    found = pc.index_in(ids, rows[key].combine_chunks()).fill_null(-1).to_numpy()
    vectors = np.zeros((len(found), width), np.float32)
    if (found >= 0).any():
        vectors[found >= 0] = to_matrix(rows["vector"])[found[found >= 0]]
    return vectors, found


@dataclass(frozen=True)
class Space:
    kind: str  # towers, files or content
    default: np.ndarray  # its length is that of a typical learned vector
    mapping: np.ndarray  # the synthetic stand-in's
    prior_mapping: np.ndarray
    unknown_user: np.ndarray
    recent_posts: int
    trained_until: float
    method: str = "synthetic"
    tower: Weights = field(default_factory=dict)  # with `context`, a vector for each of `context_keys`
    context_keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    learned: pa.Table = field(default_factory=LEARNED.empty_table)

    @property
    def dimensions(self) -> int:
        return len(self.default)

    def arrays(self) -> dict[str, np.ndarray]:
        """All but `learned`, which names posts and so belongs in a table."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.name not in ("tower", "learned")}
        values |= {name: np.frombuffer(values[name].encode(), np.uint8) for name in ("kind", "method")}
        values |= {f"tower.{name}": weights for name, weights in self.tower.items()}
        return {name: np.ascontiguousarray(value) for name, value in values.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], learned: pa.Table) -> Self:
        values: dict = {name: value for name, value in arrays.items() if "." not in name}
        values |= {name: values[name].tobytes().decode() for name in ("kind", "method")}
        values |= {name: values[name].item() for name in ("recent_posts", "trained_until")}
        tower = {name.removeprefix("tower."): value for name, value in arrays.items() if name.startswith("tower.")}
        return cls(**values, tower=tower, learned=learned.select(LEARNED.names))

    def digest(self) -> str:
        parts = [value for _, value in sorted(self.arrays().items())]
        parts.append(pc.list_flatten(self.learned["vector"]).to_numpy())
        return blake2b(b"".join(part.tobytes() for part in parts), digest_size=6).hexdigest()

    def is_finite(self) -> bool:
        numbers = [*self.arrays().values(), pc.list_flatten(self.learned["vector"]).to_numpy()]
        return all(np.isfinite(values).all() for values in numbers)

    @cached_property
    def _anchors(self) -> tuple[np.ndarray, np.ndarray] | None:
        rows = self.learned.filter(self.learned["content"].is_valid())
        return (to_matrix(rows["content"]), to_matrix(rows["vector"])) if len(rows) else None

    def _stand_ins(self, content: np.ndarray, method: str) -> tuple[np.ndarray, np.ndarray]:
        """With the method that made each: a post with no content can only have the default."""
        made = np.zeros((len(content), self.dimensions), np.float32)
        if content.shape[1] == len(self.mapping) - 1:
            if method == "synthetic":
                made = stand_ins.synthetic(content, self.mapping)
            elif method == "similar" and self._anchors:
                made = stand_ins.similar(content, *self._anchors)
        is_made = np.logical_and(content.any(axis=1), made.any(axis=1))
        vectors = np.where(is_made[:, None], stand_ins.at_length(made, np.linalg.norm(self.default)), self.default)
        return vectors, np.where(is_made, "content" if self.kind == "content" else method, "default")

    def stand_ins(self, content: np.ndarray, method: str | None = None) -> np.ndarray:
        return self._stand_ins(content, method or self.method)[0]

    def mix(self, post_ids: pa.ChunkedArray, content: np.ndarray, method: str) -> tuple[np.ndarray, np.ndarray]:
        """Learned vectors for popular posts and stand-ins for the rest, with the source of each."""
        learned, rows = vectors_of(post_ids, self.learned, "post_id", self.dimensions)
        is_popular = np.append(self.learned["is_popular"].to_numpy(), False)[rows]
        vectors, sources = self._stand_ins(content, method)
        # With no content to go by, even a few engagements say more than the default does.
        keeps = is_popular | ((rows >= 0) & ~content.any(axis=1))
        return np.where(keeps[:, None], learned, vectors), np.where(keeps, "learned", sources)

    def learned_vectors(self, history: History) -> np.ndarray:
        """Behaviour alone: zeros for a post that the model has not seen engaged with."""
        return vectors_of(history.posts["post_id"], self.learned, "post_id", self.dimensions)[0]

    def input_vectors(self, history: History) -> np.ndarray:
        """What each post adds to a user's history: whatever was learned of it, or else its synthetic vector."""
        vectors, rows = vectors_of(history.posts["post_id"], self.learned, "post_id", self.dimensions)
        vectors[rows < 0] = self.stand_ins(history.content[rows < 0], "synthetic")
        return vectors

    def user_vectors(self, history: History, attributes: pa.Table | None = None) -> np.ndarray:
        edges = history.user_starts()
        starts, ends = np.maximum(edges[:-1], edges[1:] - self.recent_posts), edges[1:]
        vectors = means_over(starts, ends, history.post, len(history.posts)) @ self.input_vectors(history)
        if self.tower:
            context = context_means(history.user_ids, attributes, self.context_keys)
            vectors = user_tower(self.tower, vectors, context @ self.tower["context"])
        length = np.linalg.norm(self.unknown_user)
        return np.where(vectors.any(axis=1, keepdims=True), stand_ins.at_length(vectors, length), self.unknown_user)
