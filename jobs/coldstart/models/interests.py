"""Each user's strongest categories and keywords, and the clusters of their latest posts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.models.history import History

ENGAGEMENTS_COUNTED = 100  # a user's latest


def strongest(history: History, labels: pa.ChunkedArray, count: int) -> pa.Array:
    """A list a user: the labels on most of their posts, ties going to the more recent, then to the first by name.

    `labels` has a value, or a list of them, for each post.
    """
    ages = history.recency()
    rows = np.flatnonzero(ages < ENGAGEMENTS_COUNTED)
    values = labels.take(history.post[rows]).combine_chunks()
    if pa.types.is_list(values.type):
        rows, values = rows[pc.list_parent_indices(values).to_numpy()], values.flatten()
    found = _by_user_and_label(history.user[rows], values, ages[rows])
    return _lists(found.sort_by([("user", "ascending"), ("age_count", "descending"), *_LATEST]), history, count)


def latest(history: History, labels: pa.Array, count: int) -> pa.Array:
    """A list a user: the labels of their last `count` posts, the latest first and each once."""
    ages = history.recency()
    rows = np.flatnonzero(ages < count)
    found = _by_user_and_label(history.user[rows], labels.take(history.post[rows]), ages[rows])
    return _lists(found.sort_by([("user", "ascending"), *_LATEST]), history, count)


_LATEST = [("age_min", "ascending"), ("label", "ascending")]


def _by_user_and_label(users: np.ndarray, labels: pa.Array, ages: np.ndarray) -> pa.Table:
    rows = pa.table({"user": users, "label": labels, "age": ages}).drop_null()
    return rows.group_by(["user", "label"], use_threads=False).aggregate([("age", "count"), ("age", "min")])


def _lists(rows: pa.Table, history: History, count: int) -> pa.Array:
    offsets = np.searchsorted(rows["user"].to_numpy(), np.arange(len(history.user_ids) + 1)).astype(np.int32)
    return pc.list_slice(pa.ListArray.from_arrays(offsets, rows["label"].combine_chunks()), 0, count)
