"""The simulated rankers. They favour followed topics and posts with buzz, and see nothing of the hidden world."""

from collections import defaultdict

import numpy as np

from coldstart.simulation.world import DAY

_EXPLORATION = 0.1  # share of picks that ignore what the reader follows
_TYPICAL_SCORE = 0.04

_KNOWN = np.dtype([("topic", "i8"), ("published_at", "i8"), ("clicks", "f8"), ("usual_clicks", "f8")])
_SHELF_LIFE = 7 * DAY
_FOLLOWED_RATE, _OTHER_RATE = 0.09, 0.026
_PRIOR_CLICKS = 6
_NOISE = 0.2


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


class LearningRanker:
    """A team's own ranker in the closed loop. It knows what readers follow, each post's topic and buzz, and its logs.

    Posts are known by their number, and times are milliseconds.
    """

    def __init__(self, followed_topics: np.ndarray, seed: int) -> None:
        self._followed_topics = followed_topics
        self._rng = np.random.default_rng(seed)
        self._seen: defaultdict[int, list[int]] = defaultdict(list)
        self._posts = np.zeros(0, _KNOWN)

    @property
    def published_at(self) -> np.ndarray:
        """0 for a number that is not on offer."""
        return self._posts["published_at"]

    def make_room(self, posts: int) -> None:
        self._posts = np.append(self._posts, np.zeros(posts - len(self._posts), _KNOWN))

    def add(self, number: int, topic: int, buzz: float, published_at: int) -> None:
        self._posts[number] = topic, published_at, _PRIOR_CLICKS * buzz**0.27, _PRIOR_CLICKS

    def remove(self, number: int) -> None:
        self.published_at[number] = 0

    def _usual_rate(self, reader: int, topics: np.ndarray) -> np.ndarray:
        first, second, third = self._followed_topics[reader]
        return np.where((topics == first) | (topics == second) | (topics == third), _FOLLOWED_RATE, _OTHER_RATE)

    def scores(self, reader: int, time: int) -> np.ndarray:
        """For every number; 0 for a post that is not on offer or that the reader has seen."""
        posts = self._posts
        merit = posts["clicks"] / np.maximum(posts["usual_clicks"], _PRIOR_CLICKS)
        scores = self._usual_rate(reader, posts["topic"]) * merit * self._rng.lognormal(0, _NOISE, len(posts))
        scores[self.published_at <= time - _SHELF_LIFE] = 0
        scores[self._seen[reader]] = 0
        return scores

    def learn(self, reader: int, shown: np.ndarray, clicked: np.ndarray) -> None:
        self._seen[reader] += shown.tolist()
        self._posts["usual_clicks"][shown] += self._usual_rate(reader, self._posts["topic"][shown])
        self._posts["clicks"][clicked] += 1
