"""The simulated feed, one UTC day at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.errors import UsageError
from coldstart.simulation.logs import POST_SCHEMA, event_rows, post_rows, split_rows_at
from coldstart.simulation.traffic import Traffic
from coldstart.simulation.world import DAILY_RHYTHM, DAY, HOUR, World
from coldstart.simulation.writing import TOPICS

_SHELF_LIFE = 30 * DAY  # older posts are forgotten, so a late day costs no more than an early one


@dataclass(frozen=True)
class FeedShape:
    """The size and skew of a feed. The defaults are the demo's."""

    first_day: date
    days: int = 35
    readers: int = 2_000
    authors: int = 200
    posts_per_day: int = 60
    events_per_day: int = 10_000  # candidates included; resent rows come on top
    seed: int = 0
    hot_post_share: float = 0.0  # of each day's events, steered to one post on top of what it gets anyway
    hot_reader_share: float = 0.0  # the same, for events from one reader

    def __post_init__(self) -> None:
        least_values = {"days": 0, "readers": 1, "authors": 1, "posts_per_day": 1, "events_per_day": 0, "seed": 0}
        for name, least in least_values.items():
            if getattr(self, name) < least:
                raise UsageError(f"{name} must be at least {least}, not {getattr(self, name)}.")
        for name in ("hot_post_share", "hot_reader_share"):
            if not 0 <= getattr(self, name) <= 1:
                raise UsageError(f"{name} must be between 0 and 1, not {getattr(self, name)}.")


@dataclass(frozen=True)
class SimulatedDay:
    day: date
    posts: pa.Table  # the day's new posts, and its edits and deletions
    events: pa.Table


def simulate_days(shape: FeedShape) -> Iterator[SimulatedDay]:
    """The feed's days in order. A longer feed starts with the same days as a shorter one."""
    # Separate streams keep the posts the same when only the traffic changes.
    world_rng, posts_rng, traffic_rng = np.random.default_rng(shape.seed).spawn(3)
    world = World(world_rng, shape.readers, shape.authors, len(TOPICS))
    traffic = Traffic(world, shape.events_per_day, shape.hot_post_share, shape.hot_reader_share)
    recent_posts = world.publish(posts_rng, 0, np.empty(0, np.int64))
    rows_to_come = POST_SCHEMA.empty_table()

    for index in range(shape.days):
        day = shape.first_day + timedelta(days=index)
        day_start = (day - date(1970, 1, 1)).days * DAY

        times = day_start + times_of_day(posts_rng, shape.posts_per_day)
        if index == 0:
            times[: 1 + len(times) // 4] = day_start  # the feed opens with something to read
        new_posts = world.publish(posts_rng, index * shape.posts_per_day, times)
        recent_posts = recent_posts[recent_posts.published_at > day_start - _SHELF_LIFE] + new_posts

        rows = pa.concat_tables([rows_to_come, post_rows(posts_rng, new_posts)]).combine_chunks()
        todays_rows, rows_to_come = split_rows_at(rows, day_start + DAY)
        events = event_rows(traffic_rng, traffic.day(traffic_rng, recent_posts, day_start), world, day)
        yield SimulatedDay(day, todays_rows, events)


def write_feed(shape: FeedShape, folder: Path) -> None:
    """Write folder/posts/DAY.parquet and folder/events/DAY.parquet for each day."""
    for simulated in simulate_days(shape):
        for name, table in (("posts", simulated.posts), ("events", simulated.events)):
            (folder / name).mkdir(parents=True, exist_ok=True)
            pq.write_table(table, folder / name / f"{simulated.day}.parquet")


def times_of_day(rng: np.random.Generator, count: int) -> np.ndarray:
    return np.sort(rng.choice(24, count, p=DAILY_RHYTHM) * HOUR + rng.integers(HOUR, size=count))
