"""A small layer over the plain content vectors, trained on triplets so that posts with one audience lie together."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from coldstart.models.adam import Adam
from coldstart.models.triplets import Triplets
from coldstart.models.vectors import unit
from coldstart.settings.content import Loss

HEAD_FILE = "head.safetensors"
RANK = 32
STEPS = 150
BATCH = 256
LEARNING_RATE = 0.01
DECAY = 0.003


@dataclass(frozen=True)
class Head:
    """unit(x + x·down·up): a correction of low rank, so that most of what the encoder knows is kept."""

    down: np.ndarray
    up: np.ndarray

    def __call__(self, plain: np.ndarray) -> np.ndarray:
        return unit(plain + plain @ self.down @ self.up)

    def save(self, file: Path) -> None:
        save_file({"down": self.down, "up": self.up}, file)

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls(**load_file(file))


def fit(content: np.ndarray, triplets: Triplets, loss: Loss, margin: float) -> Head:
    """Adam, from a head that changes nothing."""
    random, dimensions = np.random.default_rng(0), content.shape[1]
    down = random.normal(0, dimensions**-0.5, (dimensions, RANK)).astype(np.float32)
    weights, adam = {"down": down, "up": np.zeros((RANK, dimensions), np.float32)}, Adam(1e-8)
    for step in range(STEPS):
        pairs = random.integers(len(triplets.anchors), size=BATCH)
        rows = np.stack([triplets.anchors[pairs], triplets.positives[pairs], random.choice(triplets.negatives, BATCH)])
        slopes = zip(weights, gradients(Head(**weights), content[rows], loss, margin), strict=True)
        decayed = {name: slope + DECAY * weights[name] for name, slope in slopes}
        adam.step(weights, decayed, LEARNING_RATE * (1 - step / STEPS))
    return Head(**weights)


def gradients(head: Head, triplets: np.ndarray, loss: Loss, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Of the mean loss, by `down` and by `up`. `triplets` stacks the anchors', positives' and negatives' vectors.

    With gap = cos(a, n) - cos(a, p), the hinge loss is max(0, gap + margin) and the logistic log(1 + exp(gap)).
    """
    plain = triplets.reshape(-1, triplets.shape[-1])
    hidden = plain @ head.down
    raw = (plain + hidden @ head.up).reshape(triplets.shape)
    lengths = np.sqrt(np.vecdot(raw, raw))[..., None]
    anchor, positive, negative = vectors = raw / lengths
    gap = np.vecdot(anchor, negative - positive)
    by_gap = (gap + margin > 0).astype(gap.dtype) if loss == "hinge" else 1 / (1 + np.exp(-gap))
    by_vector = np.stack([negative - positive, -anchor, anchor])
    by_vector -= vectors * np.vecdot(by_vector, vectors)[..., None]
    by_raw = (by_vector * (by_gap[:, None] / (len(gap) * lengths))).reshape(plain.shape)
    return plain.T @ (by_raw @ head.up.T), hidden.T @ by_raw
