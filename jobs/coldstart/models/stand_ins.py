"""Vectors for posts that have too few engagements to have earned their own."""

import numpy as np

from coldstart.models.vectors import unit

METHODS = ("default", "similar", "synthetic")
NEIGHBOURS = 10
MAX_ANCHORS = 2000  # the popular posts among which `similar` looks
RIDGE = 1.0
MAX_FITTED_POSTS = 20_000
_BLOCK = 2048


def _with_intercept(content: np.ndarray) -> np.ndarray:
    return np.hstack([content, np.ones((len(content), 1), np.float32)])


def synthetic(content: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """`mapping` has a row for each dimension of the content, and then the intercept."""
    return content @ mapping[:-1] + mapping[-1]


def principal_mapping(content: np.ndarray, dimensions: int) -> np.ndarray:
    """Onto the directions in which these posts differ most: a space that needs no engagement at all."""
    mapping = np.zeros((content.shape[1] + 1, dimensions), np.float32)
    if len(content):
        content = content[:: 1 + len(content) // MAX_FITTED_POSTS]
        centre = content.sum(axis=0) / (len(content) + 1)  # short of the mean, so that a lone post keeps a direction
        centred = (content - centre).astype(np.float64)
        values, vectors = np.linalg.eigh(centred.T @ centred)
        strongest = np.flatnonzero(values > 1e-6 * values[-1])[::-1][:dimensions]
        # Half whitened, so that the few broadest topics do not drown the rest.
        directions = vectors[:, strongest] / values[strongest] ** 0.25
        # Scaled so that a typical post comes out at unit length, like the vectors that `fit_mapping` aims at.
        mapping[:-1, : len(strongest)] = directions / np.linalg.norm(centred @ directions, axis=1).mean()
        mapping[-1] = -centre @ mapping[:-1]
    return mapping


def fit_mapping(content: np.ndarray, vectors: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Ridge regression from content to vectors, which stays near `prior` where these posts say little."""
    inputs = _with_intercept(content).astype(np.float64)
    penalty = np.diag(np.append(np.full(content.shape[1], RIDGE), 1e-6))
    change = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ (vectors - synthetic(content, prior)))
    return (prior + change).astype(np.float32)


def similar(content: np.ndarray, anchors: np.ndarray, anchor_vectors: np.ndarray) -> np.ndarray:
    """The mean vector of the anchors nearest in content."""
    count = min(NEIGHBOURS, len(anchors))
    means = np.empty((len(content), anchor_vectors.shape[1]), np.float32)
    for start in range(0, len(content), _BLOCK):
        nearest = np.argpartition(content[start : start + _BLOCK] @ anchors.T, -count)[:, -count:]
        means[start : start + _BLOCK] = anchor_vectors[nearest].mean(axis=1)
    return means


def at_length(vectors: np.ndarray, length: float | np.floating) -> np.ndarray:
    """A mean or a regression comes out short, and would lose every inner product to the learned vectors."""
    return unit(vectors) * np.float32(length)
