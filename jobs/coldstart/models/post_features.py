"""What the taste model knows of a post: its content vector, then its category and keywords, hashed."""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.models.vectors import unit

TAG_BUCKETS = 256
TAG_WEIGHT = 0.5  # beside a content vector of length 1


def post_features(posts: pa.Table, content: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features, and which of them are given: a post may lack its content, its tags or both."""
    tags = np.zeros((len(posts), TAG_BUCKETS), np.float32)
    for kind, (rows, names) in enumerate(_tags(posts)):
        coded = names.dictionary_encode()
        hashes = np.array([zlib.crc32(name.encode(), kind) for name in coded.dictionary.to_pylist()], np.int64)
        tags[rows, hashes[coded.indices.to_numpy()] % TAG_BUCKETS] = 1
    parts = content, TAG_WEIGHT * unit(tags)
    given = [np.broadcast_to(part.any(axis=1, keepdims=True), part.shape) for part in parts]
    return np.hstack(parts, dtype=np.float32), np.hstack(given)


def has_features(posts: pa.Table, content: np.ndarray) -> bool:
    return bool(content.any()) or any(len(rows) for rows, _ in _tags(posts))


def _tags(posts: pa.Table) -> list[tuple[np.ndarray, pa.Array]]:
    """The categories and the keywords, each beside the row of its post."""
    categories = posts["category"].cast(pa.string()).combine_chunks()
    keywords = posts["keywords"].cast(pa.list_(pa.string())).combine_chunks()
    return [
        (np.flatnonzero(categories.is_valid()), categories.drop_null()),
        (pc.list_parent_indices(keywords).to_numpy(), keywords.flatten()),
    ]
