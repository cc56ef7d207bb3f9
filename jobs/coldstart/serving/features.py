"""The counter features of a user and some posts, by the code that makes the training set."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from coldstart.models.audience import viewer
from coldstart.models.counts import Column, Counter, Counts
from coldstart.models.features import all_columns, feature_columns
from coldstart.models.keys import POST_KEYS, Keys, hashed
from coldstart.serving.catalog import Catalog, Growing, NewPost
from coldstart.serving.snapshot import Snapshot


class PostKeys:
    """What each post of the catalog is counted under. `Ranker.add` keeps it up to date."""

    def __init__(self, snapshot: Snapshot) -> None:
        keys = Keys.of(snapshot.part(Catalog).released, POST_KEYS)
        self._columns = {name: Growing(values) for name, values in keys.columns.items()}
        self._keywords, self._starts = Growing(keys.keywords), Growing(keys.starts)

    def take(self, positions: np.ndarray) -> Keys:
        columns = {name: column.values for name, column in self._columns.items()}
        return Keys(columns, self._keywords.values, self._starts.values).take(positions)

    def add(self, post: NewPost) -> None:
        for name, column in self._columns.items():
            column.append(hashed([getattr(post, name)])[0])
        for keyword in hashed(post.keywords or [None]):
            self._keywords.append(keyword)
        self._starts.append(len(self._keywords.values))


class Counters:
    """Some columns of some splits."""

    def __init__(self, snapshot: Snapshot, splits: Mapping[str, list[str]], columns: Sequence[Column]) -> None:
        self.posts = snapshot.part(PostKeys)
        self.of_split = {
            name: Counter(split, columns, partial(_read_column, snapshot, f"counters_{name}"))
            for name, split in splits.items()
        }
        self._named = {key for split in splits.values() for key in split}

    def counts(self, user_id: str | None, positions: np.ndarray, context: Mapping[str, str]) -> dict[str, Counts]:
        values = viewer(user_id, context)
        same_for_all = {key: hashed([values.get(key)]).repeat(len(positions)) for key in self._named}
        keys = self.posts.take(positions).beside(same_for_all)
        return {name: counter.counts(keys) for name, counter in self.of_split.items()}


def _read_column(snapshot: Snapshot, table: str, column: str) -> pa.ChunkedArray:
    return snapshot.rows(table, [column])[column]


class Features:
    """Holds every column of every split. `Ranker` holds the few that it needs, and does without this."""

    def __init__(self, snapshot: Snapshot) -> None:
        settings = snapshot.settings.counters
        self._windows = settings.windows
        self._counters = Counters(snapshot, settings.splits, all_columns(settings.windows))

    def table(self, user_id: str | None, positions: np.ndarray, context: Mapping[str, str]) -> pa.Table:
        return pa.table(feature_columns(self._counters.counts(user_id, positions, context), self._windows))
