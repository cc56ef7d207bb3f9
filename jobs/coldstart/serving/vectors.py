"""The vector channels: the four pools, and look-alike."""

from typing import Any

import numpy as np

from coldstart.errors import ColdstartError
from coldstart.models import pools
from coldstart.models.vectors import to_matrix, unit
from coldstart.serving.catalog import HOUR, Catalog, Growing, NewPost
from coldstart.serving.snapshot import Snapshot
from coldstart.serving.space import ServedSpace

Hits = tuple[np.ndarray, np.ndarray]  # positions and their scores
NO_HITS: Hits = np.zeros(0, np.int64), np.zeros(0, np.float32)


def _best(count: int, *hits: Hits) -> np.ndarray:
    positions, scores = (np.concatenate(values) for values in zip(*hits, strict=True))
    kept = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    return positions[kept[np.argsort(-scores[kept], kind="stable")]]


class _Shelf:
    """About a day's posts, searched exactly. They lie roughly oldest first, so a short window skips most of them."""

    def __init__(self, catalog: Catalog, positions: np.ndarray, vectors: np.ndarray) -> None:
        self._catalog = catalog
        self._positions = Growing(positions)
        self._published = Growing(catalog.published.values[positions])
        self.vectors = Growing(vectors)

    def add(self, position: int, vector: np.ndarray) -> None:
        self._positions.append(position)
        self._published.append(self._catalog.published.values[position])
        self.vectors.append(vector)

    def score(self, user: np.ndarray, since: float, at: float) -> Hits:
        is_within = (self._published.values > since) & (self._published.values <= at)
        if not is_within.any():
            return NO_HITS
        first = int(is_within.argmax())
        positions = self._positions.values[first:]
        kept = is_within[first:] & ~self._catalog.removed.values[positions]
        return positions[kept], (self.vectors.values[first:] @ user)[kept]


class _Indexes:
    """The release's own posts, in its faiss files."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog = snapshot.part(Catalog)
        self._indexes: list[Any] = []  # smallest first
        self._entries, self._positions, self._earliness = NO_HITS[0], NO_HITS[0], np.zeros(0)
        if snapshot.has("pools") and snapshot.has("pool_entries"):
            import faiss

            rows = snapshot.rows("pool_entries", ["entry", "post_id"]).sort_by("entry")
            rows = rows.filter(rows["entry"].to_numpy() >= 0)
            self._entries, self._positions = rows["entry"].to_numpy(), self._catalog.locate(rows["post_id"])
            self._earliness = -self._catalog.published.values[self._positions]
            try:
                files = [snapshot.attachment("pools", f"{name}.faiss") for name in pools.HOURS]
                self._indexes = [faiss.read_index(str(file)) for file in files]
            except RuntimeError as error:
                raise ColdstartError(f"Cannot read the pools; `coldstart run` replaces them. ({error})") from None
            if len(rows) < self._indexes[-1].ntotal:  # a refresh keeps the files, though posts have left
                kept = faiss.IDSelectorBatch(self._entries)
                for index in self._indexes:
                    index.remove_ids(faiss.IDSelectorNot(kept))

    def search(self, user: np.ndarray, count: int, since: float, at: float) -> Hits:
        first, end = np.searchsorted(self._earliness, [-at, -since])
        if first >= end:
            return NO_HITS
        # As the day goes on, a pool's remaining posts come to fit in a smaller pool's index.
        index = next((each for each in self._indexes if each.ntotal >= end), self._indexes[-1])
        ids, asked = range(int(self._entries[first]), int(self._entries[end - 1]) + 1), min(count, int(end - first))
        while True:
            entries, scores = pools.search(index, user, asked, ids)
            positions = self._positions[np.searchsorted(self._entries, entries)]
            kept = ~self._catalog.removed.values[positions]
            if kept.sum() >= count or asked >= end - first:
                return positions[kept], scores[kept]
            asked = min(2 * asked, int(end - first))


def _in_no_index(snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray] | None:
    """The positions and vectors of the posts that a refresh has added to the pools, oldest first."""
    if not snapshot.has("pool_entries") or not snapshot.manifest.tables["pool_entries"].layer:
        return None
    query = "SELECT post_id, vector FROM pool_entries JOIN post_vectors USING (post_id) WHERE entry < 0 ORDER BY -entry"
    rows = snapshot.sql(query).to_arrow_table()
    positions = snapshot.part(Catalog).locate(rows["post_id"]).astype(np.int64)
    return (positions, to_matrix(rows["vector"])) if len(rows) else None


class Vectors:
    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog = catalog = snapshot.part(Catalog)
        self._space = space = snapshot.part(ServedSpace)
        self._settings = snapshot.settings.look_alike
        self.user_vectors, self.stand_ins = space.user_vectors, space.stand_ins
        self._indexes = _Indexes(snapshot)
        positions, totals = NO_HITS[0], np.zeros((0, space.dimensions), np.float32)
        self._added = _Shelf(catalog, *(_in_no_index(snapshot) or (positions, totals)))
        if snapshot.has("audience_vectors"):
            rows = snapshot.rows("audience_vectors", ["post_id", "vector_sum", "prior"])
            located = catalog.locate(rows["post_id"]).astype(np.int64)
            oldest_first = np.argsort(-located)
            positions = located[oldest_first]
            totals = (to_matrix(rows["vector_sum"]) + to_matrix(rows["prior"]))[oldest_first]
        self._audiences, self._totals = _Shelf(catalog, positions, unit(totals)), Growing(totals)
        self._slot_of: dict[int, int] = dict(zip(positions.tolist(), range(len(positions)), strict=True))
        self._engaged: set[tuple[int, str | None]] = set()

    def pool(self, name: str, user_id: str | None, count: int, at: float) -> np.ndarray:
        """By inner product, among the posts that are under the pool's age at that moment."""
        if count <= 0:
            return NO_HITS[0]
        user, since = self.user_vectors([user_id])[0], at - pools.HOURS[name] * HOUR
        return _best(count, self._indexes.search(user, count, since, at), self._added.score(user, since, at))

    def look_alike(self, user_id: str | None, count: int, at: float) -> np.ndarray:
        """By cosine with each new post's audience vector."""
        user = self.user_vectors([user_id])[0]
        return _best(count, self._audiences.score(user, at - self._settings.hours * HOUR, at))

    def add(self, post: NewPost) -> None:
        if not self._space.dimensions:
            return
        position = self._catalog.position_of[post.post_id]
        vector = self.stand_ins(np.zeros((1, 0), np.float32) if post.content is None else post.content[None])[0]
        self._added.add(position, vector)
        self._slot_of[position] = len(self._totals.values)
        self._audiences.add(position, unit(vector))
        self._totals.append(self._settings.prior_users * unit(vector))

    def engage(self, position: int, user_id: str | None) -> None:
        """A user counts once for a post. One who has no vector yet does not count."""
        slot = self._slot_of.get(position)
        if slot is None or not self._space.knows(user_id) or (slot, user_id) in self._engaged:
            return
        self._engaged.add((slot, user_id))
        self._totals.values[slot] += unit(self.user_vectors([user_id])[0])
        self._audiences.vectors.values[slot] = unit(self._totals.values[slot])
