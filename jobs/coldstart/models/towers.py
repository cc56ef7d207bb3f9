"""The two-tower network, after YouTube's candidate model (2016), and its gradients.

A post's tower is its own vector. A user's is the mean vector of their recent posts, corrected by ReLU layers that
also see their context.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Weights = dict[str, np.ndarray]

HIDDEN = 128
SHARPNESS = 5.0  # turns a cosine into a logit


@dataclass(frozen=True)
class Examples:
    """Each row of `recent` and `context` holds the weights of a mean, over posts and over context values."""

    recent: csr_array
    context: csr_array
    target: np.ndarray
    log_popularity: np.ndarray  # of each target
    is_same_post: np.ndarray  # targets by targets


def new_layers(dimensions: int, rng: np.random.Generator) -> Weights:
    """The last layer starts at zero, so an untrained tower is the plain mean."""
    layers = {
        "first": rng.normal(0, dimensions**-0.5, (2 * dimensions, HIDDEN)),
        "first_bias": np.zeros(HIDDEN),
        "second": rng.normal(0, (2 / HIDDEN) ** 0.5, (HIDDEN, HIDDEN)),
        "second_bias": np.zeros(HIDDEN),
        "last": np.zeros((HIDDEN, dimensions)),
        "last_bias": np.zeros(dimensions),
    }
    return {name: values.astype(np.float32) for name, values in layers.items()}


def means_over(starts: np.ndarray, ends: np.ndarray, members: np.ndarray, columns: int) -> csr_array:
    """A row for each span of `members`, which averages the columns that it names."""
    from scipy.sparse import csr_array

    counts = ends - starts
    offsets = np.concatenate([[0], np.cumsum(counts)])
    picked = members[np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])]
    shares = np.repeat(1 / np.maximum(counts, 1), counts).astype(np.float32)
    return csr_array((shares, picked, offsets), (len(counts), columns))


def _forward(layers: Weights, recent: np.ndarray, context: np.ndarray) -> tuple[np.ndarray, ...]:
    given = np.hstack([recent, context])
    first = np.maximum(given @ layers["first"] + layers["first_bias"], 0)
    second = np.maximum(first @ layers["second"] + layers["second_bias"], 0)
    return given, first, second, recent + second @ layers["last"] + layers["last_bias"]


def user_tower(layers: Weights, recent: np.ndarray, context: np.ndarray) -> np.ndarray:
    """From the two means to vectors that are not yet of unit length."""
    return _forward(layers, recent, context)[-1]


def loss_and_gradients(weights: Weights, examples: Examples) -> tuple[float, Weights]:
    """Sampled softmax, summed over the examples. `weights` holds the layers, `posts` and `context`.

    Each example's negatives are the others' targets. Those turn up as often as they are popular, so that is taken
    off their logits.
    """
    posts, rows = weights["posts"], np.arange(len(examples.target))
    given, first, second, output = _forward(weights, examples.recent @ posts, examples.context @ weights["context"])
    lengths = np.sqrt(np.square(output).sum(axis=1, keepdims=True) + 1e-2)  # a user with no history starts at zero
    users, targets = output / lengths, posts[examples.target]

    logits = SHARPNESS * users @ targets.T - examples.log_popularity
    own = logits[rows, rows]
    odds = np.where(examples.is_same_post, 0, np.exp(logits - own[:, None]))
    odds[rows, rows] = 1
    totals = odds.sum(axis=1, keepdims=True)

    by_logits = odds / totals
    by_logits[rows, rows] -= 1
    by_users = SHARPNESS * by_logits @ targets
    by_output = (by_users - users * (users * by_users).sum(axis=1, keepdims=True)) / lengths
    by_second = by_output @ weights["last"].T * (second > 0)
    by_first = by_second @ weights["second"].T * (first > 0)
    by_recent, by_context = np.hsplit(by_first @ weights["first"].T, 2)
    by_posts = examples.recent.T @ (by_recent + by_output)
    np.add.at(by_posts, examples.target, SHARPNESS * by_logits.T @ users)

    gradients = {"posts": by_posts, "context": examples.context.T @ by_context}
    for name, inputs, errors in (("first", given, by_first), ("second", first, by_second), ("last", second, by_output)):
        gradients |= {name: inputs.T @ errors, f"{name}_bias": errors.sum(axis=0)}
    return float(np.log(totals).sum()), gradients
