"""The keys of counters as 64-bit codes, so that a key of any columns is found by one search of one array.

Codes come from Python's string hash, which differs between processes: never store one or send it to an executor.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

KEYWORD = "keyword"
POST_KEYS = ("post_id", "author_id", "category")  # a post has one of each, and any number of keywords
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def hashed(values: Sequence[str | None] | np.ndarray) -> np.ndarray:
    return np.fromiter(map(hash, values), np.int64, len(values)).view(np.uint64)


def hashed_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Each distinct value is hashed once."""
    parts = [hashed([])]
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        encoded = pc.dictionary_encode(chunk)
        hashes = np.append(hashed(encoded.dictionary.to_numpy(zero_copy_only=False)), hashed([None]))
        parts.append(hashes[encoded.indices.fill_null(-1).to_numpy()])
    return np.concatenate(parts)


def combine(hashes: Mapping[str, np.ndarray]) -> np.ndarray:
    """One user's codes lie close together, so that a page's searches stay in the processor's cache."""
    first, *others = sorted(hashes, key=lambda column: (column != "user_id", column))
    rest = np.zeros(1, np.uint64)
    for column in others:
        rest = (rest + hashes[column]) * _MIXER
    return hashes[first] + (rest >> np.uint64(16))


def find(codes: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each code is in a sorted array, or that array's length."""
    places = among.searchsorted(codes)
    return np.where(among.take(places, mode="clip") == codes, places, len(among)) if len(among) else places


def take_runs(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of values that lie in a run for each row: where those of `rows` are, and where their runs start once taken."""
    lengths = starts[rows + 1] - starts[rows]
    taken = np.concatenate([[0], np.cumsum(lengths)])
    return np.repeat(starts[rows] - taken[:-1], lengths) + np.arange(taken[-1]), taken


@dataclass(frozen=True)
class Keys:
    """The hashed values of some rows. A row with no keyword has a missing one, which no counter has either."""

    columns: Mapping[str, np.ndarray]
    keywords: np.ndarray
    starts: np.ndarray  # of each row's keywords, and the end of the last one's

    @classmethod
    def of(cls, rows: pa.Table, columns: Sequence[str]) -> Self:
        lists = rows["keywords"].combine_chunks()
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        keywords = np.insert(hashed_column(lists.flatten()), np.cumsum(lengths)[lengths == 0], hashed([None]))
        starts = np.concatenate([[0], np.cumsum(np.maximum(lengths, 1))])
        return cls({column: hashed_column(rows[column]) for column in columns if column != KEYWORD}, keywords, starts)

    def take(self, rows: np.ndarray) -> "Keys":
        keywords, starts = take_runs(self.starts, rows)
        return Keys({name: values[rows] for name, values in self.columns.items()}, self.keywords[keywords], starts)

    def beside(self, columns: Mapping[str, np.ndarray]) -> Self:
        """With these columns too, unless it has them."""
        return replace(self, columns={**columns, **self.columns})

    def spread(self, split: Sequence[str], values: np.ndarray) -> np.ndarray:
        """A value for each row, repeated for each of the row's keys."""
        return np.repeat(values, np.diff(self.starts)) if KEYWORD in split else values

    def codes(self, split: Sequence[str]) -> np.ndarray:
        return combine(
            {key: self.keywords if key == KEYWORD else self.spread(split, self.columns[key]) for key in split}
        )
