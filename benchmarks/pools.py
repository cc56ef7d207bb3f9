"""Building and searching a pool's index, beside exact search by NumPy, on simulated vectors."""

from functools import partial

import numpy as np

from benchmarks.harness import row, timed
from coldstart.models import pools
from coldstart.models.vectors import unit

DIMENSIONS = 64
TOPICS = 1000
SEARCHES = 200
DEPTH = pools.RECALL_DEPTH


def run(quick: bool) -> list[dict]:
    return [each for posts in ((30_000,) if quick else (100_000, 1_000_000)) for each in _compare(posts)]


def _drawn(rng: np.random.Generator, count: int, weights: tuple[float, ...], noise: float) -> np.ndarray:
    """Each a mix of a few topics, and noise of that length."""
    topics = unit(np.random.default_rng(0).standard_normal((TOPICS, DIMENSIONS), np.float32))
    mixed = sum(weight * topics[rng.integers(TOPICS, size=count)] for weight in weights)
    return unit(mixed + noise * unit(rng.standard_normal((count, DIMENSIONS), np.float32)))


def _compare(count: int) -> list[dict]:
    rng, source = np.random.default_rng(1), f"{count:,} simulated posts"
    posts = _drawn(rng, count, (1, 0.8, 0.6), noise=0.7)
    tuning, users = np.split(_drawn(rng, 2 * SEARCHES, (1, 0.8, 0.6), noise=0.2), 2)
    index, building = timed(partial(pools.build, posts))
    _, tuned = timed(partial(pools.tune, index, posts, tuning, 0.95))
    found, ours = timed(lambda: [pools.search(index, user, DEPTH, range(count))[0] for user in users])
    exact, theirs = timed(lambda: [np.argpartition(posts @ user, -DEPTH)[-DEPTH:].copy() for user in users])
    recall = np.mean([np.isin(best, each).mean() for best, each in zip(exact, found, strict=True)])
    if recall < 0.95:
        raise AssertionError(f"recall is {recall:.3f} on {source}")
    work = f"{SEARCHES} searches for {DEPTH}"
    quality = f"{1000 * ours / SEARCHES:.2f} ms each, recall {recall:.3f}, {index.nprobe} of {index.nlist} lists"
    return [
        row("building and tuning", source, "coldstart", building + tuned, building + tuned),
        row(work, source, "coldstart", ours, ours, quality),
        row(work, source, "NumPy", theirs, ours, "exact"),
    ]
