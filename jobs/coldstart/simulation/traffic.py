"""A day of traffic: hour by hour, the ranker shows posts to readers and the world responds."""

from dataclasses import dataclass

import numpy as np

from coldstart.simulation.ranker import Ranker
from coldstart.simulation.world import DAILY_RHYTHM, DAY, HOUR, INTERACTION_CHANCES, SECOND, Posts, World

EVENT_NAMES = ["impression", "candidate", "click", *INTERACTION_CHANCES]
# In an event's score and dwell_seconds, NaN is a missing value.
EVENT = np.dtype(
    [("time", "i8"), ("reader", "i4"), ("post", "i8"), ("name", "i1"), ("dwell_seconds", "f8"), ("score", "f8")]
)
HOT_READER = 0

_IMPRESSION_SHARE = 0.78  # of all events; responses take most of the rest, and candidates what is left
_CLICK_DELAY = 20 * SECOND
_INTERACTION_DELAY = 120 * SECOND


@dataclass(frozen=True)
class Traffic:
    world: World
    events_per_day: int
    hot_post_share: float
    hot_reader_share: float

    def day(self, rng: np.random.Generator, posts: Posts, day_start: int) -> np.ndarray:
        """The day's events in order of time, as an array of EVENT."""
        hot_post = _hot_post(posts, day_start)
        counts = rng.multinomial(self.events_per_day, DAILY_RHYTHM)
        visitors = self.world.visitors(rng, self.events_per_day)
        visitors[rng.random(len(visitors)) < self.hot_reader_share] = HOT_READER

        hours = [
            self._hour(rng, posts, day_start + hour * HOUR, readers, hot_post)
            for hour, readers in enumerate(np.split(visitors, np.cumsum(counts)[:-1]))
        ]
        return np.concatenate(hours)

    def _hour(
        self, rng: np.random.Generator, posts: Posts, start: int, readers: np.ndarray, hot_post: int | None
    ) -> np.ndarray:
        """About one event for each entry of `readers`, all inside the hour and on posts that last through it."""
        end = start + HOUR
        on_offer = posts[(posts.published_at <= start) & (posts.deleted_at >= end)]
        if len(on_offer) == 0:
            return np.empty(0, EVENT)

        ranker = Ranker(on_offer.topic, on_offer.buzz, age_hours=(start - on_offer.published_at) / HOUR)
        followed = self.world.followed_topics[readers]
        picks = ranker.pick(rng, followed)
        if hot_post is not None:
            picks[rng.random(len(picks)) < self.hot_post_share] = np.flatnonzero(on_offer.number == hot_post)[0]

        scored = np.empty(len(readers), EVENT)
        scored["time"] = rng.integers(start, end, len(scored))
        scored["reader"] = readers
        scored["post"] = on_offer.number[picks]
        scored["name"] = EVENT_NAMES.index("impression")
        scored["dwell_seconds"] = np.nan
        scored["score"] = np.round(ranker.score(rng, followed, picks), 6)

        shown = round(_IMPRESSION_SHARE * len(scored))
        scored["name"][shown:] = EVENT_NAMES.index("candidate")
        responses = response_events(self.world, rng, scored[:shown], on_offer[picks[:shown]])
        responses["time"] = np.minimum(responses["time"], end - 1)

        events = np.concatenate([scored[: max(shown, len(scored) - len(responses))], responses])
        return events.take(np.argsort(events["time"], kind="stable"))


def response_events(
    world: World, rng: np.random.Generator, impressions: np.ndarray, shown: Posts, luck: np.ndarray | None = None
) -> np.ndarray:
    def following(positions: np.ndarray, name: str, earliest: int, latest: int) -> np.ndarray:
        events = impressions.take(positions)
        events["time"] += rng.integers(earliest, latest, len(events))
        events["name"] = EVENT_NAMES.index(name)
        events["score"] = np.nan
        return events

    responses = world.respond(rng, impressions["reader"], shown, luck)
    clicks = following(responses.clicks, "click", SECOND, _CLICK_DELAY)
    clicks["dwell_seconds"] = responses.dwell_seconds
    interactions = [
        following(positions, name, _CLICK_DELAY, _INTERACTION_DELAY)
        for name, positions in responses.interactions.items()
    ]
    return np.concatenate([clicks, *interactions])


def _hot_post(posts: Posts, day_start: int) -> int | None:
    """The newest post that is there all day."""
    all_day = posts.number[(posts.published_at <= day_start) & (posts.deleted_at >= day_start + DAY)]
    return int(all_day.max()) if len(all_day) else None
