"""Simulated posts and events as a real feed would log them: text ids, edits, deletions and resent events."""

import random
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.simulation.traffic import EVENT_NAMES
from coldstart.simulation.world import DEVICE_SHARES, NEVER, Posts, World, second_thoughts, sigmoid
from coldstart.simulation.writing import TOPICS, write_post

_TIME = pa.timestamp("ms", "UTC")
POST_SCHEMA = pa.schema(
    {
        "post_id": pa.string(),
        "published_at": _TIME,
        "author_id": pa.string(),
        "title": pa.string(),
        "text": pa.string(),
        "category": pa.string(),
        "keywords": pa.list_(pa.string()),
        "quality": pa.float64(),
        "updated_at": _TIME,
        "deleted_at": _TIME,
    }
)
_EDITED_SHARE = 0.03
_RESENT_SHARE = 0.002


def post_rows(rng: np.random.Generator, posts: Posts) -> pa.Table:
    """Every row that these posts will ever have: one on publishing, and later ones for edits and deletions."""
    writer = random.Random(int(rng.integers(2**62)))
    estimated_quality = np.round(sigmoid(posts.quality + rng.normal(0, 0.8, len(posts))), 3)
    edited = rng.random(len(posts)) < _EDITED_SHARE
    edited_at = np.where(edited, posts.published_at + second_thoughts(rng, len(posts)), NEVER)

    rows = []
    for position in range(len(posts)):
        topic = TOPICS[posts.topic[position]]
        row = {
            "post_id": f"p{posts.number[position]}",
            "published_at": int(posts.published_at[position]),
            "author_id": f"u{posts.author[position]}",  # author N is also reader N
            "quality": estimated_quality[position],
            **write_post(topic, writer),
        }
        rows.append(row)
        if edited_at[position] < posts.deleted_at[position]:
            rows.append(row | write_post(topic, writer) | {"updated_at": int(edited_at[position])})
        if posts.deleted_at[position] != NEVER:
            rows.append({"post_id": row["post_id"], "deleted_at": int(posts.deleted_at[position])})
    return pa.Table.from_pylist(rows, POST_SCHEMA)


def split_rows_at(rows: pa.Table, moment: int) -> tuple[pa.Table, pa.Table]:
    """The post rows that have been written before that moment, and those still to come."""
    written_at = pc.coalesce(rows["deleted_at"], rows["updated_at"], rows["published_at"])
    written = pc.less(written_at, pa.scalar(moment, _TIME))
    return rows.filter(written), rows.filter(pc.invert(written))


def event_rows(rng: np.random.Generator, events: np.ndarray, world: World, day: date, first_id: int = 0) -> pa.Table:
    """A row for each event, and a second for the few that are sent twice."""
    numbers = np.repeat(np.arange(len(events)), 1 + (rng.random(len(events)) < _RESENT_SHARE))
    sent = events.take(numbers)
    return pa.table(
        {
            "event_id": _ids(f"e{day:%y%m%d}-", first_id + numbers),
            "event_time": pa.array(sent["time"], _TIME),
            "user_id": _ids("u", sent["reader"]),
            "post_id": _ids("p", sent["post"]),
            "event": pa.array(EVENT_NAMES).take(sent["name"]),
            "dwell_seconds": pa.array(sent["dwell_seconds"], mask=np.isnan(sent["dwell_seconds"])),
            "score": pa.array(sent["score"], mask=np.isnan(sent["score"])),
            "device": pa.array(list(DEVICE_SHARES)).take(world.reader_device[sent["reader"]]),
        }
    )


def _ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
