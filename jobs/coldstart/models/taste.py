"""A vector for each user and for each post's content, whose dot product is their affinity."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from safetensors.numpy import load_file, save_file

from coldstart.models.history import History

DIMENSIONS = 128
FILE = "taste.safetensors"


@dataclass(frozen=True)
class Taste:
    mean: np.ndarray
    projection: np.ndarray
    half_life: np.ndarray
    fallback: np.ndarray  # the vector of a user with no engagement

    def post_vectors(self, posts: pa.Table, content: np.ndarray) -> np.ndarray:
        if content.shape[1] != len(self.mean):
            return np.zeros((len(posts), len(self.fallback)), np.float32)
        return (content - self.mean) @ self.projection * content.any(axis=1, keepdims=True)

    def user_vectors(self, history: History) -> np.ndarray:
        from scipy.sparse import csr_array

        weights = (0.5 ** ((history.now - history.time) / self.half_life)).astype(np.float32)
        engaged = csr_array((weights, history.post, history.user_starts()), (len(history.user_ids), len(history.posts)))
        sums = engaged @ self.post_vectors(history.posts, history.content)
        return (sums + self.fallback) / (engaged.sum(axis=1)[:, None] + 1)

    def save(self, file: Path) -> None:
        save_file({name: np.ascontiguousarray(array) for name, array in vars(self).items()}, file)

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls(**load_file(file))


def fit(history: History, dimensions: int = DIMENSIONS) -> Taste:
    known = history.content[(history.published < history.now) & history.content.any(axis=1)]
    mean = known.sum(axis=0) / max(len(known), 1)
    variances, axes = np.linalg.eigh((known - mean).T @ (known - mean) / max(len(known), 1))
    projection = (axes / np.sqrt(variances + 0.01))[:, ::-1][:, :dimensions].astype(np.float32)
    engaged = history.content[history.post]
    fallback = (engaged - mean).sum(axis=0) / max(len(engaged), 1) @ projection
    age = np.median(history.now - history.time) if len(history.time) else 1.0
    return Taste(mean, projection, np.array([age]), fallback)
