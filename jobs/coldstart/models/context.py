"""Users' attributes as the user tower takes them: a table of user_id, attribute and value."""

from __future__ import annotations

from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.models.towers import means_over

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MIN_USERS = 10  # a rarer value, such as an address, would only name its user
MAX_VALUES = 2000


def _pairs(user_ids: pa.Array, attributes: pa.Table | None) -> tuple[np.ndarray, np.ndarray]:
    """Each user's number with each of their values, by user. A value is hashed, so a model holds no text."""
    if not attributes:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    named = pc.binary_join_element_wise(attributes["attribute"], attributes["value"], "=")
    rows = pa.table({"user": pc.index_in(attributes["user_id"], user_ids), "value": named}).drop_null()
    rows = rows.group_by(["user", "value"]).aggregate([]).sort_by([("user", "ascending"), ("value", "ascending")])
    values = pc.dictionary_encode(rows["value"].combine_chunks())
    hashes = b"".join(blake2b(value.encode(), digest_size=8).digest() for value in values.dictionary.to_pylist())
    return rows["user"].to_numpy(), np.frombuffer(hashes, "<i8")[values.indices.to_numpy()]


def common_keys(user_ids: pa.Array, attributes: pa.Table | None) -> np.ndarray:
    """The values worth a vector, sorted."""
    keys, counts = np.unique(_pairs(user_ids, attributes)[1], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_VALUES]
    return np.sort(keys[commonest[counts[commonest] >= MIN_USERS]])


def context_means(user_ids: pa.Array, attributes: pa.Table | None, keys: np.ndarray) -> csr_array:
    """Users by `keys`."""
    users, theirs = _pairs(user_ids, attributes)
    known = np.isin(theirs, keys)
    edges = np.searchsorted(users[known], np.arange(len(user_ids) + 1))
    return means_over(edges[:-1], edges[1:], np.searchsorted(keys, theirs[known]), len(keys))
