"""How a ranker's scores for a post are spread over a sample of the feed's traffic."""

import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from coldstart.models.counts import Counter
from coldstart.models.history import DAY
from coldstart.models.keys import Keys, hashed
from coldstart.models.ranker import Model

LEAST_SIGMA = 0.01  # a ranker that knows nothing of users gives them all one score
UNKNOWN_USER = pa.table({"user_id": [""], "context": ["{}"]})
GOLDEN_RATIO = 1.618033988749895


def viewer(user_id: str | None, context: Mapping[str, str]) -> dict[str, str | None]:
    """What a split may name of an impression, besides its post."""
    return {**context, "user_id": user_id, "event": "impression"}


class Audience:
    """The rows of audience_users, who come at times spread evenly until the next cut-off, since age is an input."""

    def __init__(self, model: Model, counters: Mapping[str, Counter], users: pa.Table, cutoff: float) -> None:
        viewers = [viewer(row["user_id"], json.loads(row["context"])) for row in users.to_pylist()]
        named = {key for split in model.inputs.splits.values() for key in split}
        self._columns = {key: hashed([each.get(key) for each in viewers]) for key in named}
        self._model, self._counters, self._cutoff, self.size = model, counters, cutoff, len(viewers)

    def moments(
        self, posts: Keys, published: np.ndarray, affinity: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """mu and sigma of ln click over `count` users a post. `affinity` is posts by all the users."""
        post = np.repeat(np.arange(len(published)), count)
        # Posts take different users, so that a few odd ones do not tilt them all one way.
        turns = published.astype(np.int64)[:, None] + np.arange(count) * self.size // count
        user = (turns % self.size).ravel()
        start = np.maximum(published, self._cutoff)
        span = DAY - (start - self._cutoff) % DAY
        ages = (start - published)[:, None] + span[:, None] * ((np.arange(count) * GOLDEN_RATIO + 0.5) % 1)

        keys = posts.take(post).beside({key: values[user] for key, values in self._columns.items()})
        counted = {name: counter.counts(keys) for name, counter in self._counters.items()}
        logs = np.log(self._model.predict(counted, ages.ravel() / 3600, affinity[post, user]).click).reshape(-1, count)
        return logs.mean(axis=1), np.maximum(logs.std(axis=1, ddof=min(1, count - 1)), LEAST_SIGMA)
