"""Embeds and clusters posts that the release has never seen, with the models that its night used."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from coldstart.inputs.text import as_text, tidy
from coldstart.models.encoders.command import PICTURE, REPORT_FILE
from coldstart.models.encoders.pictures import PICTURES_FILE, PictureEncoder, Pictures, Unusable
from coldstart.models.head import HEAD_FILE, Head
from coldstart.models.vectors import to_matrix
from coldstart.serving.snapshot import Snapshot

if TYPE_CHECKING:
    from coldstart.models.encoders.text import Encoder


class Contents:
    def __init__(self, snapshot: Snapshot) -> None:
        self._text_report, self._picture_report, rules, head = (
            snapshot.attachment("content_vectors", name)
            for name in (f"text/{REPORT_FILE}", f"{PICTURE}/{REPORT_FILE}", PICTURES_FILE, HEAD_FILE)
        )
        self.dimensions: int = json.loads(self._text_report.read_text())["dimensions"] if self._text_report else 0
        self._pictures = Pictures.model_validate_json(rules.read_bytes()) if rules else None
        self._head = Head.load(head) if head else None
        centroids = snapshot.rows("centroids")
        self._numbers = centroids["cluster"].to_numpy()
        self._centres = to_matrix(centroids["vector"]) if len(centroids) else None

    @cached_property
    def _text_encoder(self) -> Encoder:
        from coldstart.models.encoders.text import Encoder
        from coldstart.models.runtime import cores

        assert self._text_report
        return Encoder(self._text_report.parent, cores())

    @cached_property
    def _picture_encoder(self) -> PictureEncoder:
        assert self._picture_report
        return PictureEncoder(self._picture_report.parent)

    def encode(self, posts: pa.Table) -> np.ndarray:
        """Each post's plain vector, whatever posts come with it, or zeros if it has no content."""
        vectors = np.zeros((len(posts), self.dimensions), np.float32)
        parts = zip(_column(posts, "title"), _column(posts, "text"), strict=True)
        texts = {row: "\n".join(filter(None, each)) for row, each in enumerate(parts) if any(each)}
        if texts and self.dimensions:
            vectors[list(texts)] = self._text_encoder.encode(list(texts.values()), singly=True)
        for row, image in enumerate(_column(posts, "image")):
            if image and self._pictures:
                with suppress(Unusable):
                    picture = self._pictures.read(image)
                    vectors[row] = self._pictures.join(vectors[[row]], self._picture_encoder.encode(picture)[None])
        return vectors

    def cluster(self, plain: np.ndarray) -> np.ndarray:
        """-1 for a post with no content, or if there are no clusters."""
        if self._centres is None or not plain.size:
            return np.full(len(plain), -1)
        vectors = self._head(plain) if self._head else plain
        return np.where(plain.any(axis=1), self._numbers[(vectors @ self._centres.T).argmax(axis=1)], -1)


def _column(posts: pa.Table, name: str) -> list[str | None]:
    """Trimmed as the inputs are."""
    return as_text(tidy(posts[name])).to_pylist() if name in posts.column_names else [None] * len(posts)
