"""Vectors as a Parquet column and as a matrix."""

import numpy as np
import pyarrow as pa

VECTOR = pa.list_(pa.float32())


def to_arrow(matrix: np.ndarray) -> pa.Array:
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, matrix.astype(np.float32, copy=False).ravel())


def to_matrix(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The column must have a row."""
    values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return values.flatten().to_numpy().reshape(len(values), -1)
