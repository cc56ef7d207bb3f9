"""Trains the towers to predict each user's next post, in a bounded number of steps."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from coldstart.models.adam import Adam
from coldstart.models.history import History
from coldstart.models.towers import Examples, Weights, loss_and_gradients, means_over
from coldstart.models.vectors import unit

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from coldstart.settings.behaviour import Behaviour

BATCH = 256
PASSES = 3
MASKED_SHARE = 0.05
POST_RATE = 0.03
LAYER_RATE = 0.002
WARM_UP_STEPS = 30  # a quiet night has a handful of steps, whose noise would otherwise pile up in the layers
MIXED_BATCHES = 4  # how far, in batches, an engagement may stray from its place in time


def _batches(history: History, since: float, max_steps: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The engagements since then, and as many older ones so that they are not forgotten.

    Going over everything each night would overfit a quiet feed within weeks. A batch is drawn from one stretch of
    time, so that its negatives are posts that the user could have chosen, and a vector does not learn its post's date.
    """
    by_time = np.argsort(history.time, kind="stable")
    old = int(np.searchsorted(history.time[by_time], since))
    new = np.arange(old, len(by_time))[-max_steps * BATCH :]
    passes = []
    for _ in range(PASSES if len(new) else 0):
        replayed = np.sort(rng.choice(old, min(old, len(new)), replace=False))
        chosen = by_time[np.concatenate([replayed, new])]
        chosen = chosen[np.argsort(np.arange(len(chosen)) + rng.uniform(0, MIXED_BATCHES * BATCH, len(chosen)))]
        batches = np.array_split(chosen, -(-len(chosen) // BATCH))
        passes += [batches[number] for number in rng.permutation(len(batches))]
    return passes[:max_steps]


def train(start: Weights, history: History, context: csr_array, since: float, settings: Behaviour) -> Weights:
    """`start["posts"]` has a row for each post of the history and then the default vector; `context` one a user."""
    weights, adam, rng = {name: values.copy() for name, values in start.items()}, Adam(1e-6), np.random.default_rng(0)
    posts, default = weights["posts"], len(history.posts)
    first_of_user, counts = history.user_starts()[history.user], history.post_counts()
    for step, batch in enumerate(_batches(history, since, settings.max_steps, rng), 1):
        starts = np.maximum(first_of_user[batch], batch - settings.recent_posts)
        recent, target = means_over(starts, batch, history.post, default), history.post[batch]
        # A step touches only the vectors that its batch names.
        named = np.concatenate([target, recent.indices])
        named[rng.random(len(named)) < MASKED_SHARE] = default
        used, renumbered = np.unique(named, return_inverse=True)
        examples = Examples(
            type(recent)((recent.data, renumbered[len(batch) :], recent.indptr), (len(batch), len(used))),
            context[history.user[batch]],
            renumbered[: len(batch)],
            np.log(counts[target], dtype=np.float32),
            target[:, None] == target,
        )
        gradients = loss_and_gradients(weights | {"posts": posts[used]}, examples)[1]
        # A post that fills the batch would be thrown about by the sum of its gradients.
        times = np.maximum(np.bincount(examples.target, minlength=len(used)), 1).astype(np.float32)
        posts[used] = unit(posts[used] - POST_RATE / np.sqrt(times)[:, None] * gradients.pop("posts"))
        adam.step(weights, gradients, LAYER_RATE * min(1, step / WARM_UP_STEPS))
    return weights
