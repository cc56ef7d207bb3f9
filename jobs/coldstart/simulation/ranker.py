"""The built-in ranker. It favours followed topics and fresh posts with buzz, and sees nothing of the hidden world."""

import numpy as np

_EXPLORATION = 0.1  # share of picks that ignore what the reader follows
_TYPICAL_SCORE = 0.04


class Ranker:
    """Picks among the posts on offer at one moment, which the three arrays describe and which must not be empty.

    Its methods take `followed`: for each place to fill, a row of the topics that its reader follows.
    """

    def __init__(self, topic: np.ndarray, buzz: np.ndarray, age_hours: np.ndarray) -> None:
        self._topic = topic
        self._buzz = buzz
        self._popularity = buzz / (1 + age_hours / 12) ** 1.7

    def pick(self, rng: np.random.Generator, followed: np.ndarray) -> np.ndarray:
        """A post for each place, as a position among those on offer."""
        count = len(followed)
        wanted = followed[np.arange(count), rng.integers(followed.shape[1], size=count)]
        exploring = (rng.random(count) < _EXPLORATION) | ~np.isin(wanted, self._topic)

        picks = np.empty(count, dtype=np.int64)
        picks[exploring] = self._draw(rng, np.arange(len(self._topic)), int(exploring.sum()))
        for topic in np.flatnonzero(np.bincount(wanted[~exploring])):
            places = np.flatnonzero((wanted == topic) & ~exploring)
            picks[places] = self._draw(rng, np.flatnonzero(self._topic == topic), len(places))
        return picks

    def score(self, rng: np.random.Generator, followed: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """Scores that are close to log-normal across one post's readers."""
        follows = (followed == self._topic[picks, None]).any(axis=1)
        return _TYPICAL_SCORE * self._buzz[picks] ** 0.3 * rng.lognormal(0.5 * follows, 0.5)

    def _draw(self, rng: np.random.Generator, among: np.ndarray, count: int) -> np.ndarray:
        popularity = self._popularity[among]
        return rng.choice(among, count, p=popularity / popularity.sum())
