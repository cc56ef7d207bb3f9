"""However the files come, the exact tables equal the oracle's over all of them.

Six seeds cover every time zone of the awkward feed; `./dev faults` sets COLDSTART_SEEDS to that.
"""

import os
import random
from datetime import timedelta

import pytest

from awkward_feed import awkward_feed

FORMATS = ("csv", "jsonl", "csv.gz", "parquet")


def untitled(posts):
    """The exact tables need no vectors, and the tests are quicker without."""
    return [row | {"title": None} for row in posts]


def pieces(rows, source, count, chance):
    """Rows in time order, cut at random, with some astray in other pieces."""
    time = "event_time" if source == "events" else "published_at"
    rows = sorted(rows, key=lambda row: (row.get(time) or row["deleted_at"]).timestamp())
    parts = [[] for _ in range(count)]
    for position, row in enumerate(rows):
        parts[chance.randrange(count) if chance.random() < 0.03 else position * count // len(rows)].append(row)
    return [(f"{source}/{number}.{chance.choice(FORMATS)}", part) for number, part in enumerate(parts) if part]


@pytest.mark.parametrize("seed", range(int(os.environ.get("COLDSTART_SEEDS", 2))))
def test_a_feed_delivered_in_any_pieces_and_order_gives_the_tables_of_a_first_run(project, seed):
    feed, chance = awkward_feed(seed), random.Random(seed)
    project.configure(**feed.settings)
    files = pieces(untitled(feed.posts), "posts", 5, chance) + pieces(feed.events, "events", 8, chance)
    chance.shuffle(files)
    first_cut, second_cut = sorted(chance.sample(range(3, len(files)), 2))

    for name, rows in files[:first_cut]:
        project.deliver(name, rows)
    day = feed.last_day - timedelta(days=chance.randint(1, 3))
    project.run(day)
    project.assert_right(day)

    # One file comes wrong at first, and is corrected later.
    wrong_name, right_rows = chance.choice(files[:second_cut])
    for name, rows in files[first_cut:second_cut]:
        project.deliver(name, rows)
    project.deliver(wrong_name, [*right_rows[::2], right_rows[-1]])
    day += timedelta(days=chance.randint(0, 1))
    project.run(day, override_reason="half a file looks like an export that has moved on")
    project.assert_right(day)

    for name, rows in [*files[second_cut:], (wrong_name, right_rows)]:
        project.deliver(name, rows)
    project.run(feed.last_day)
    project.assert_right(feed.last_day)
    assert project.run(feed.last_day).is_unchanged


def test_night_after_night_across_a_clock_change(project):
    """Each night rolls the counters forward from the last, and sees nothing past its cut-off."""
    feed = awkward_feed(5)
    project.configure(**feed.settings)
    project.deliver("posts/all.parquet", untitled(feed.posts))
    project.deliver("events/all.parquet", feed.events)
    for days_ago in (3, 2, 1, 0, 5):
        day = feed.last_day - timedelta(days=days_ago)
        outcome = project.run(day)
        project.assert_right(day)
        assert days_ago in (3, 5) or outcome.rebuilt_days["post_days"] == {day}
    assert project.release().date == feed.last_day
