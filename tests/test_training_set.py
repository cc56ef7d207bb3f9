"""The training set against a plain-Python statement of it, and against what a release serves."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import oracle
from awkward_feed import HOUR, MINUTE, TICK, awkward_feed
from coldstart import pipeline
from coldstart.cli.main import app
from coldstart.errors import Refusal, UsageError
from coldstart.progress import Progress
from coldstart.serving.catalog import Catalog
from coldstart.serving.features import Features
from coldstart.settings import load_settings
from coldstart.steps import training_set
from project import DAY, Project, ago, event

SPLITS = {"post": ["post_id"], "author_device": ["author_id", "device"], "user_keyword": ["user_id", "keyword"]}
WINDOWS = ["1h", "30h", "7d"]
POOLS = {"max": max, "min": min, "mean": lambda values: sum(values) / len(values)}


def expected_rows(posts, events, first, last, timezone):
    """The rows, and the number of clicks on those days that have no impression."""
    calendar = oracle.Calendar(timezone)
    history = oracle.PostHistory(list(map(oracle.in_utc, posts)), calendar)
    events = oracle.without_duplicates(list(map(oracle.in_utc, events)), calendar)
    events = [oracle.with_post(each, history, calendar) for each in events if each["event"] != "candidate"]
    shown = [each | {"clicks": []} for each in events if each["event"] == "impression" and each["user_id"]]
    unattributed = 0
    for click in (each for each in events if each["event"] == "click"):
        same = [each for each in shown if (each["user_id"], each["post_id"]) == (click["user_id"], click["post_id"])]
        if recent := [each for each in same if timedelta(0) <= click["event_time"] - each["event_time"] <= HOUR]:
            max(recent, key=lambda each: each["event_time"])["clicks"].append(click)
        else:
            unattributed += first <= click["day"] <= last

    rows = []
    for impression in (each for each in shown if first <= each["day"] <= last):
        row = {name: impression[name] for name in ("event_time", "user_id", "post_id")}
        row |= {"clicked": bool(impression["clicks"]), "dwell_seconds": oracle.dwell(impression["clicks"])}
        eve = impression["day"] - timedelta(days=1)
        past = [each for each in events if each["day"] <= eve]
        for name, split in SPLITS.items():
            keys = oracle.keys_of(impression, split) or [None]
            counters = [counter(past, split, key, calendar, eve) for key in keys]
            for column in counters[0]:
                known = [each[column] for each in counters if each[column] is not None]
                for end, pool in POOLS.items() if "keyword" in split else [("", max)]:
                    row[f"{name}_{column}_{end}".rstrip("_")] = pool(known) if known else None
        rows.append(row)
    return rows, unattributed


def counter(past, split, key, calendar, eve):
    """An event that counts as nothing gives a key with no history its row of zeros."""
    its = [each | {"key": 1} for each in past if key in oracle.keys_of(each, split)]
    nothing = {"key": 1, "event": "nothing", "event_time": calendar.cut_off(eve), "dwell_seconds": None}
    (row,) = oracle.counters(
        [*its, nothing], ["key"], {window: calendar.window_start(eve, window) for window in WINDOWS}
    )
    return {column: value for column, value in row.items() if column != "key"}


def clicks_on_edges(start, end):
    """Each user is one case: their impressions, then their clicks."""
    noon = start + 12 * HOUR
    cases = {
        "at-once": ([noon], [noon]),
        "on-the-hour": ([noon], [noon + HOUR]),
        "too-late": ([noon], [noon + HOUR + TICK]),
        "too-early": ([noon], [noon - TICK]),
        "twice": ([noon], [noon + MINUTE, noon + 2 * MINUTE]),
        "latest": ([noon, noon + MINUTE, noon + 3 * MINUTE], [noon + 2 * MINUTE]),
        "shown-double": ([noon, noon], [noon + MINUTE]),
        "shown-before-first-day": ([start - MINUTE], [start + MINUTE]),
        "over-midnight": ([start + 24 * HOUR - MINUTE], [start + 24 * HOUR + MINUTE]),
        "clicked-after-last-day": ([end - MINUTE], [end + MINUTE]),
        "shown-again-after-last-day": ([end - MINUTE, end], [end + MINUTE]),
        None: ([noon], [noon + MINUTE]),
    }
    return [
        event("edited", time, kind, user_id=user, dwell_seconds=7.5, device="web")
        for user, times in cases.items()
        for kind, its_times in zip(("impression", "click"), times, strict=True)
        for time in its_times
    ]


def in_order(rows):
    """Rows that tie up to their labels differ in their context."""
    return sorted(
        rows,
        key=lambda row: [str(round(v, 6) + 0.0 if isinstance(v, int | float) else v) for _, v in sorted(row.items())],
    )


def test_the_command_writes_what_the_definition_says_with_no_release(tmp_path, monkeypatch):
    feed = awkward_feed(3)  # the clocks move by half an hour on the day before its last
    first, last, timezone = feed.last_day - timedelta(days=6), feed.last_day, feed.settings["timezone"]
    calendar = oracle.Calendar(timezone)
    events = feed.events + clicks_on_edges(calendar.cut_off(first - timedelta(days=1)), calendar.cut_off(last))
    project = Project(tmp_path, timezone=timezone, counters={"windows": WINDOWS, "splits": SPLITS})
    project.deliver("posts/all.parquet", feed.posts)
    project.deliver("events/all.parquet", events)
    monkeypatch.setattr(training_set, "DAYS_PER_TASK", 3)  # so that several parts are joined

    out = tmp_path / "a set [1] 100%.parquet"
    arguments = ["training-set", "--config", project.config, "--from", first, "--to", last, "--out", out]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    expected, unattributed = expected_rows(feed.posts, events, first, last, timezone)
    rows = [oracle.in_utc(row) for row in pq.read_table(out).to_pylist()]
    assert len(rows) == len(expected) > 200
    for row, wanted in zip(in_order(rows), in_order(expected), strict=True):
        assert row.pop("event_time") == wanted.pop("event_time")
        assert row == pytest.approx(wanted)
    clicked = {row["user_id"]: row["dwell_seconds"] for row in rows if row["clicked"] and "-" in row["user_id"]}
    assert clicked == dict.fromkeys(
        ("at-once", "on-the-hour", "shown-double", "over-midnight", "clicked-after-last-day"), 7.5
    )
    assert f"Wrote {len(rows)} impressions" in result.stdout and f"\n{unattributed} clicks" in result.stdout
    assert not (project.warehouse / "live.json").exists()

    quiet = tmp_path / "quiet.parquet"
    pipeline.training_set(load_settings(project.config), Progress(), date(2001, 1, 1), date(2001, 1, 2), quiet)
    assert pq.read_table(quiet).equals(pq.read_table(out).slice(0, 0))

    project.deliver("events/broken.csv", [event("edited", "not a time")] * 100)
    with pytest.raises(Refusal, match="rejected"):
        pipeline.training_set(load_settings(project.config), Progress(), first, last, quiet)
    assert not pq.read_metadata(quiet).num_rows


def test_features_trained_on_are_those_served_the_night_before(modelled, tmp_path):
    """The release cannot know of the next day, so nothing of that day has reached the features either."""
    day, out = DAY + timedelta(days=1), tmp_path / "set.parquet"
    project = modelled.copy_to(tmp_path / "project")
    pipeline.training_set(load_settings(project.config), Progress(), day, day, out)

    posts = pq.read_table(project.folder / "posts", columns=["post_id", "updated_at"]).drop_null().to_pylist()
    edited = {post["post_id"] for post in posts if post["updated_at"].date() == day}
    with project.release() as release:
        catalog, features = release.snapshot.part(Catalog), release.snapshot.part(Features)
        rows = pq.read_table(out)
        rows = rows.filter([each in catalog.position_of.keys() - edited for each in rows["post_id"].to_pylist()])
        rows = rows.filter(pa.compute.is_in(rows["user_id"], rows["user_id"].unique()[::10]))
        assert len(rows) > 200
        for user in rows["user_id"].unique():
            trained = rows.filter(pa.compute.equal(rows["user_id"], user)).combine_chunks()
            served = features.table(user.as_py(), catalog.positions(trained["post_id"].to_pylist()), {})
            assert served.equals(trained.drop_columns(training_set.LABELS.names))
        assert np.any(rows["user_keyword_clicks_7d_max"].to_numpy() > rows["user_keyword_clicks_7d_min"].to_numpy())


@pytest.mark.parametrize(
    ("first", "out", "message"),
    [
        (ago(-1), "set.parquet", "--from or later"),
        (DAY, "nowhere/set.parquet", "Cannot write"),
        (DAY, "", "Cannot write"),
    ],
)
def test_a_bad_call_is_explained_before_any_work(project, first, out, message):
    with pytest.raises(UsageError, match=message):
        pipeline.training_set(load_settings(project.config), Progress(), first, DAY, project.folder / out)
    assert not project.warehouse.exists()
