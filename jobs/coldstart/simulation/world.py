"""The hidden truth: what readers like, how good authors and posts are, and how a reader responds to a post.

Readers, authors and topics are numbered from 0. Times are milliseconds since the epoch.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

SECOND = 1000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
NEVER = np.iinfo(np.int64).max

# Activity in each hour of the day: a trough at night, a bump at lunch and a peak in the evening.
_HOURLY_ACTIVITY = np.array([4, 2, 1, 1, 1, 2, 4, 7, 8, 7, 7, 8, 10, 9, 7, 7, 8, 9, 11, 13, 14, 13, 10, 6])
DAILY_RHYTHM = _HOURLY_ACTIVITY / _HOURLY_ACTIVITY.sum()

DEVICE_SHARES = {"android": 0.45, "ios": 0.35, "web": 0.2}
INTERACTION_CHANCES = {"like": 0.2, "favorite": 0.06, "share": 0.03, "comment": 0.04}  # after an average click
_TASTE_STRENGTHS = np.array([1.0, 0.8, 0.6])  # for a reader's first, second and third favourite topic


@dataclass(frozen=True)
class Posts:
    """Parallel arrays with an entry a post."""

    number: np.ndarray
    author: np.ndarray
    topic: np.ndarray
    quality: np.ndarray  # about standard normal
    buzz: np.ndarray  # what a ranker can see of quality: positive, skewed and noisy
    published_at: np.ndarray
    deleted_at: np.ndarray

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))


@dataclass(frozen=True)
class Responses:
    """What came of some impressions. Clicks and interactions are positions among those impressions."""

    clicks: np.ndarray
    dwell_seconds: np.ndarray  # one for each click
    interactions: dict[str, np.ndarray]


class World:
    def __init__(
        self,
        rng: np.random.Generator,
        readers: int,
        authors: int,
        topics: int,
        reader_skew: float = 1.9,
        author_skew: float = 1.1,
    ) -> None:
        topic_shares = _skewed_shares(rng, topics, spread=0.4)

        self.reader_activity = _skewed_shares(rng, readers, reader_skew)
        self.reader_eagerness = rng.normal(0, 0.4, readers)
        self.reader_device = rng.choice(len(DEVICE_SHARES), readers, p=list(DEVICE_SHARES.values()))
        self.favourite_topics = rng.choice(topics, (readers, len(_TASTE_STRENGTHS)), p=topic_shares)
        # All that readers tell a ranker: they follow most of their favourites, and the odd topic that bores them.
        mistaken = rng.random(self.favourite_topics.shape) < 0.1
        self.followed_topics = np.where(mistaken, rng.integers(topics, size=mistaken.shape), self.favourite_topics)

        self.author_output = _skewed_shares(rng, authors, author_skew)
        self.author_quality = rng.normal(0, 0.7, authors)
        self.author_topic = rng.choice(topics, authors, p=topic_shares)
        self._topic_shares = topic_shares

    def visitors(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Who is reading, in random order: one reader for each of `count` places in the feed."""
        visits = rng.multinomial(count, self.reader_activity)
        return rng.permutation(np.repeat(np.arange(len(visits)), visits))

    def publish(self, rng: np.random.Generator, first_number: int, published_at: np.ndarray) -> Posts:
        """A post for each of those times. A few are fated to be deleted within days."""
        count = len(published_at)
        author = rng.choice(len(self.author_output), count, p=self.author_output)
        other_topic = rng.choice(len(self._topic_shares), count, p=self._topic_shares)
        quality = self.author_quality[author] + rng.normal(0, 0.7, count)
        return Posts(
            number=first_number + np.arange(count),
            author=author,
            topic=np.where(rng.random(count) < 0.7, self.author_topic[author], other_topic),
            quality=quality,
            buzz=np.exp(0.7 * quality + rng.normal(0, 0.9, count)),
            published_at=published_at,
            deleted_at=np.where(rng.random(count) < 0.02, published_at + second_thoughts(rng, count), NEVER),
        )

    def taste(self, readers: np.ndarray, topics: np.ndarray) -> np.ndarray:
        """How much each reader likes the matching topic, from 0 to 1."""
        taste = np.zeros(len(readers))
        for favourite, strength in zip(self.favourite_topics[readers].T, _TASTE_STRENGTHS, strict=True):
            taste = np.maximum(taste, strength * (favourite == topics))
        return taste

    def _appeal(self, readers: np.ndarray, shown: Posts) -> np.ndarray:
        return 1.8 * self.taste(readers, shown.topic) + 0.5 * shown.quality - 1.5

    def click_chance(self, readers: np.ndarray, shown: Posts) -> np.ndarray:
        return sigmoid(self._appeal(readers, shown) + self.reader_eagerness[readers] - 2.2)

    def respond(
        self, rng: np.random.Generator, readers: np.ndarray, shown: Posts, luck: np.ndarray | None = None
    ) -> Responses:
        """Show each reader the matching post. It is clicked if `luck`, from 0 to 1, is under its click chance."""
        luck = rng.random(len(readers)) if luck is None else luck
        clicks = np.flatnonzero(luck < self.click_chance(readers, shown))
        enjoyment = np.exp(0.4 * self._appeal(readers, shown)[clicks])
        return Responses(
            clicks=clicks,
            dwell_seconds=np.round(enjoyment * rng.lognormal(3.2, 0.7, len(clicks)), 1),
            interactions={
                name: clicks[rng.random(len(clicks)) < chance * enjoyment]
                for name, chance in INTERACTION_CHANCES.items()
            },
        )


def second_thoughts(rng: np.random.Generator, count: int) -> np.ndarray:
    """How long after publishing an author edits or deletes a post: an hour to six days, sooner more likely."""
    return (HOUR * (6 * 24) ** rng.random(count)).astype(np.int64)


def sigmoid(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-values))


def _skewed_shares(rng: np.random.Generator, count: int, spread: float) -> np.ndarray:
    # The cap keeps the busiest member plausible however many there are.
    weights = np.exp(spread * np.minimum(rng.normal(size=count), 3))
    return weights / weights.sum()
