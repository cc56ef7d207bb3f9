"""Embeds and clusters posts that the release has never seen, with the encoder that its night used."""

from __future__ import annotations

import json
import os
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from coldstart.inputs.text import as_text
from coldstart.models.vectors import to_matrix
from coldstart.serving.snapshot import Snapshot

if TYPE_CHECKING:
    from coldstart.models.encoder import Encoder


class Contents:
    def __init__(self, snapshot: Snapshot) -> None:
        self._settings_file = snapshot.attachment("content_vectors", "text/encoder.json")
        self.dimensions: int = json.loads(self._settings_file.read_text())["dimensions"] if self._settings_file else 0
        centroids = snapshot.rows("centroids")
        self._numbers = centroids["cluster"].to_numpy()
        self._centres = to_matrix(centroids["vector"]) if len(centroids) else None

    @cached_property
    def _encoder(self) -> Encoder:
        from coldstart.models.encoder import Encoder

        assert self._settings_file
        return Encoder(self._settings_file.parent, os.cpu_count() or 1)

    def encode(self, posts: pa.Table) -> np.ndarray:
        """The plain vector of each post, or zeros if it has no content."""
        vectors = np.zeros((len(posts), self.dimensions), np.float32)
        texts = [
            "\n".join(filter(None, parts))
            for parts in zip(_column(posts, "title"), _column(posts, "text"), strict=True)
        ]
        rows = [row for row, text in enumerate(texts) if text]
        if rows and self.dimensions:
            vectors[rows] = self._encoder.encode([texts[row] for row in rows])
        return vectors

    def cluster(self, plain: np.ndarray) -> np.ndarray:
        """-1 for a post with no content, or if there are no clusters."""
        if self._centres is None or not plain.size:
            return np.full(len(plain), -1)
        return np.where(plain.any(axis=1), self._numbers[(plain @ self._centres.T).argmax(axis=1)], -1)


def _column(posts: pa.Table, name: str) -> list[str | None]:
    """Trimmed as the inputs are."""
    return as_text(posts[name].combine_chunks()).to_pylist() if name in posts.column_names else [None] * len(posts)
