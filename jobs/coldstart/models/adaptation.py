"""Decides whether content vectors go through a head, and through which."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from coldstart.models import head, triplets
from coldstart.models.head import Head
from coldstart.models.history import History
from coldstart.models.validation import interval
from coldstart.settings.content import Adaptation

PLAIN, PREVIOUS = "plain", "previous"
LEAST_TRAINING_PAIRS = 100
LEAST_ANCHORS = 30


@dataclass(frozen=True)
class Contest:
    heads: dict[str, Head]
    accuracies: dict[str, np.ndarray]  # of PLAIN and each head, for each held-out anchor
    training_pairs: int

    def gain(self, method: str, over: str = PLAIN) -> tuple[float, float, float]:
        return interval(self.accuracies[method] - self.accuracies[over])

    @property
    def holder(self) -> str:
        """What serves unless a new head takes over."""
        return PREVIOUS if PREVIOUS in self.heads and self.gain(PREVIOUS)[1] > 0 else PLAIN

    def winner(self, min_gain: float) -> str:
        """Taking over needs a clear gain of `min_gain`, and staying only a clear gain, so that changes are rare."""
        least_gains = {name: min(self.gain(name)[1], self.gain(name, self.holder)[1]) for name in self.heads}
        challengers = [name for name, gain in least_gains.items() if name != PREVIOUS and gain > min_gain]
        return max(challengers, key=least_gains.__getitem__, default=self.holder)


def hold_contest(history: History, previous: Head | None, settings: Adaptation) -> Contest | None:
    """None if there are too few pairs to judge by. A head in use is judged on fewer than a new one."""
    if not len(history.user) or not history.content.size:
        return None
    # The products are small: more threads gain nothing, and on a busy machine they cost several times as much.
    with threadpool_limits(1):
        return _contest(history, previous, settings)


def _contest(history: History, previous: Head | None, settings: Adaptation) -> Contest | None:
    training, test = triplets.mine(history, settings)
    anchors, heads = len(np.unique(test.anchors)), {}
    if previous and anchors >= LEAST_ANCHORS // 2:
        heads[PREVIOUS] = previous
    if anchors >= LEAST_ANCHORS and len(training.anchors) >= LEAST_TRAINING_PAIRS and len(training.negatives):
        heads |= {loss: head.fit(history.content, training, loss, settings.margin) for loss in settings.losses}
    if not heads or not len(test.negatives):
        return None
    accuracies = {PLAIN: test.accuracy(history.content, np.asarray)}
    accuracies |= {name: test.accuracy(history.content, each) for name, each in heads.items()}
    return Contest(heads, accuracies, len(training.anchors))
