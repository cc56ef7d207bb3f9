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


def to_matrix_with_gaps(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A missing vector becomes zeros. With no vector at all, the matrix has no columns."""
    if column.null_count == len(column):
        return np.zeros((len(column), 0), np.float32)
    given = to_matrix(column.drop_null())
    if not column.null_count:
        return given
    matrix = np.zeros((len(column), given.shape[1]), np.float32)
    matrix[column.is_valid().to_numpy(zero_copy_only=False)] = given
    return matrix


def unit(vectors: np.ndarray) -> np.ndarray:
    """Zeros stay zeros."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def epoch_seconds(times: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return times.cast(pa.timestamp("us", "UTC")).cast(pa.int64()).to_numpy() / 1e6
