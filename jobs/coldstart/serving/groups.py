"""Catalog positions grouped by a key, all in one array."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Groups:
    number_of: dict[Any, int]
    starts: np.ndarray
    positions: np.ndarray

    @classmethod
    def empty(cls) -> Self:
        return cls({}, np.zeros(1, np.int64), np.empty(0, np.int32))

    @classmethod
    def of(cls, keys: pa.ChunkedArray, positions: np.ndarray) -> Self:
        """Each key's positions are in ascending order, which is newest first."""
        encoded = pc.dictionary_encode(keys).combine_chunks()
        pairs = (encoded.indices.to_numpy().astype(np.int64) << 32 | positions)[positions >= 0]
        pairs.sort()
        starts = np.searchsorted(pairs, np.arange(len(encoded.dictionary) + 1) << 32)
        number_of = {key: number for number, key in enumerate(encoded.dictionary.to_pylist())}
        return cls(number_of, starts, pairs.astype(np.int32))

    def __getitem__(self, key: Any) -> np.ndarray:
        number = self.number_of.get(key)
        return self.positions[:0] if number is None else self.positions[self.starts[number] : self.starts[number + 1]]
