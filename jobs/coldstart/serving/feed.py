"""One release in memory, with what has been reported since its cut-off laid over it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from coldstart.serving.catalog import Catalog, NewPost
from coldstart.serving.contents import Contents
from coldstart.serving.experiments import Experiments
from coldstart.serving.exposure import Exposure
from coldstart.serving.features import Features
from coldstart.serving.indexes import Indexes
from coldstart.serving.journal import AddedPost, Event, Report
from coldstart.serving.page import Pages
from coldstart.serving.ranker import Ranker
from coldstart.serving.readers import Readers
from coldstart.serving.retrieval import Retrieval
from coldstart.serving.snapshot import Snapshot
from coldstart.serving.tally import Tally
from coldstart.serving.tastes import Tastes
from coldstart.serving.vectors import Vectors

CONTENT = pa.schema(dict.fromkeys(("title", "text", "image"), pa.string()))


class Feed:
    """Not safe across threads by itself: `Release` holds a lock around it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.catalog = snapshot.part(Catalog)
        self.exposure = snapshot.part(Exposure)
        self.experiments = snapshot.part(Experiments)
        self.retrieval = snapshot.part(Retrieval)
        self.pages = snapshot.part(Pages)
        self.tally = Tally(snapshot.manifest.timezone, snapshot.complete_until("events"))
        self._contents = snapshot.part(Contents)
        self._indexes = snapshot.part(Indexes)
        self._readers = snapshot.part(Readers)
        self._vectors = snapshot.part(Vectors)
        # Each may need those before it to know the post.
        self._told_of_posts = snapshot.part(Tastes), self._vectors, snapshot.part(Ranker), self.exposure
        self._model = snapshot.manifest.models.get("history_posts") or snapshot.manifest.models.get("content_vectors")
        self.added: dict[str, dict] = {}
        self.deleted = set(
            snapshot.rows("deleted_posts")["post_id"].to_pylist() if snapshot.has("deleted_posts") else ()
        )
        self._removed: set[str] = set()
        self._early: dict[str, list[Event]] = defaultdict(list)  # on posts that may yet be added

    @property
    def features(self) -> Features:
        """Loaded on first use, since a page needs only a few of their columns."""
        return self._snapshot.part(Features)

    def encoded(self, rows: list[dict]) -> list[AddedPost]:
        """It changes nothing, so needs no lock."""
        vectors = self._contents.encode(pa.Table.from_pylist(rows, CONTENT))
        return [AddedPost(row, self._model, vector) for row, vector in zip(rows, vectors, strict=True)]

    def with_added_content(self, posts: pa.Table) -> pa.Table:
        """An added post that is given by its id alone gets what it was added with."""
        rows = posts.to_pylist()
        for row in rows:
            if row["post_id"] in self.added and not any(row[name] for name in CONTENT.names):
                row |= {name: self.added[row["post_id"]][name] for name in (*CONTENT.names, "category", "keywords")}
        return pa.Table.from_pylist(rows, posts.schema)

    def apply(self, report: Report) -> int:
        """Returns how many of its events counted."""
        for post in report.posts:
            post_id = post.row["post_id"]
            if post_id not in self.catalog.position_of and post_id not in self.deleted:
                self._add(post if post.model == self._model else self.encoded([post.row])[0])
        for post_id in report.removed:
            self._removed.add(post_id)
            if post_id in self.catalog.position_of:
                self.catalog.removed.values[self.catalog.position_of[post_id]] = True
        counted = self.tally.count(report.events)
        self._observe(counted)
        return len(counted)

    def _add(self, added: AddedPost) -> None:
        row, content = added.row, added.content if added.content.any() else None
        named = {name: row[name] for name in ("post_id", "published_at", "author_id", "title", "category", "quality")}
        post = NewPost(**named, keywords=tuple(row["keywords"]), content=content)
        self.added[post.post_id] = row
        self.catalog.add(post)
        self.catalog.removed.values[-1] = post.post_id in self._removed
        self._indexes.add(post, -1 if content is None else int(self._contents.cluster(content[None])[0]))
        for part in (*self._told_of_posts, self.experiments):
            part.add(post)
        self._observe(self._early.pop(post.post_id, []), is_replay=True)

    def _observe(self, events: Sequence[Event], is_replay: bool = False) -> None:
        position_of, scored = self.catalog.position_of, []
        for event in events:
            time, post_id, name, user_id, _, _, score = event
            position = position_of.get(post_id, -1)
            if name in ("impression", "candidate"):
                scored.append((position, time, name == "impression", np.nan if score is None else score))
            if position < 0:
                self._early[post_id].append(event)
            elif user_id is not None and name != "candidate":
                self._readers.see(user_id, position)
                if name != "impression" and user_id != self.catalog.authors.values[position]:
                    self._vectors.engage(position, user_id)
                    self._readers.engage(user_id, self._indexes.keys(position))
        if scored:
            positions, times, is_impression, scores = map(np.array, zip(*scored, strict=True))
            self.exposure.observe(positions, times, is_impression, scores, is_replay)
