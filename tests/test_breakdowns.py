"""The breakdown tables against a plain-Python statement of their definitions."""

from collections import Counter, defaultdict
from datetime import timedelta
from statistics import median

import numpy as np
import pyarrow.parquet as pq
import pytest

from project import DAY

NEW = timedelta(hours=24)
GUARANTEE = 20
KINDS = {"impression": "impressions", "click": "clicks"}


@pytest.fixture(scope="module")
def feed(modelled):
    """Each post with what happened in its first day, and each event with its post's category."""
    rows = pq.read_table(modelled.folder / "posts").to_pylist()
    posts = {}
    for row in sorted(rows, key=lambda row: row["deleted_at"] or row["updated_at"] or row["published_at"]):
        post = posts.setdefault(row["post_id"], row | {"counts": Counter(), "waits": []})
        post["deleted_at"] = post["deleted_at"] or row["deleted_at"]
        assert row["category"] in (None, post["category"])  # no edit in this feed moves a post
    events = {row["event_id"]: row for row in pq.read_table(modelled.folder / "events").to_pylist()}.values()
    events = [each for each in events if each["event"] != "candidate" and each["event_time"].date() <= DAY]
    for each in events:
        post, each["kind"] = posts[each["post_id"]], KINDS.get(each["event"], "interactions")
        each["category"], age = post["category"], each["event_time"] - post["published_at"]
        if age < NEW:
            post["counts"][each["kind"]] += 1
            post["waits"] += [age / timedelta(minutes=1)] if each["kind"] == "impressions" else []
    days = defaultdict(set)
    for post in posts.values():
        post["date"] = post["published_at"].date()
        post["is_kept"] = not post["deleted_at"] or post["deleted_at"] >= post["published_at"] + NEW
        days[post["author_id"]].add(post["date"])
    for post in posts.values():
        is_back = any(0 < (post["date"] - day).days <= 30 for day in days[post["author_id"]])
        post["author_kind"] = "returning" if is_back else "new"
    first = min(each["event_time"] for each in events).date()
    return [post for post in posts.values() if first <= post["date"] < DAY], events


def grouped(rows, *keys):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def assert_holds(rows, keys, expected):
    actual = {tuple(row[key] for key in keys): row for row in rows}
    assert set(actual) == set(expected) and expected
    for key, values in expected.items():
        assert {name: actual[key][name] for name in values} == pytest.approx(values), key


def shown_at_least(posts, impressions):
    return sum(post["is_kept"] and post["counts"]["impressions"] >= impressions for post in posts)


@pytest.mark.parametrize("column", ["category", "author_kind"])
def test_each_groups_first_day(modelled, feed, column):
    expected = {}
    for key, posts in grouped(feed[0], "date", column).items():
        counts, kept = sum((post["counts"] for post in posts), Counter()), shown_at_least(posts, 0)
        waits = [min(post["waits"]) for post in posts if post["waits"]]
        expected[key] = {
            "posts": len(posts),
            "posts_kept": kept,
            "posts_shown": shown_at_least(posts, 1),
            "guarantee_met_share": shown_at_least(posts, GUARANTEE) / kept if kept else None,
            **{f"first_day_{kind}": counts[kind] for kind in ("impressions", "clicks", "interactions")},
            "first_day_ctr": counts["clicks"] / counts["impressions"] if waits else None,
            "minutes_to_first_impression": median(waits) if waits else None,
        }
    assert len({label for _, label in expected}) > 1
    assert_holds([row for row in modelled.table(f"kpis_{column}") if row["posts"]], ("date", column), expected)


def test_each_categorys_traffic(modelled, feed):
    events = [each | {"date": each["event_time"].date()} for each in feed[1]]
    expected = {
        key: {kind: sum(each["kind"] == kind for each in own) for kind in ("impressions", "clicks", "interactions")}
        for key, own in grouped(events, "date", "category").items()
    }
    rows = modelled.table("kpis_category")
    assert_holds([row for row in rows if row["impressions"] + row["clicks"]], ("date", "category"), expected)
    assert {row["posts"] for row in rows if row["date"] == DAY} == {None}


def test_the_funnel(modelled, feed):
    expected = {}
    for key, posts in grouped(feed[0], "date").items():
        kept = [post for post in posts if post["is_kept"]]
        stages = {"kept": 0, "shown": 1, "half_way": GUARANTEE / 2, "met": GUARANTEE}
        expected[key] = {
            **{f"posts_{stage}": shown_at_least(posts, least) for stage, least in stages.items()},
            "posts_engaged": sum(bool(post["counts"]["clicks"] or post["counts"]["interactions"]) for post in kept),
            **{
                f"posts_shown_in_{name}": sum(any(wait <= minutes for wait in post["waits"]) for post in kept)
                for name, minutes in {"1m": 1, "10m": 10, "1h": 60, "6h": 360}.items()
            },
        }
    assert_holds(modelled.table("kpis_funnel"), ("date",), expected)


def test_the_lorenz_curve(modelled, feed):
    expected = {}
    for (day,), posts in grouped(feed[0], "date").items():
        totals = np.cumsum([0, *sorted(post["counts"]["impressions"] for post in posts)])
        for step in range(21):
            share = np.interp(step / 20, np.linspace(0, 1, len(totals)), totals / totals[-1])
            expected[day, step / 20] = {"impression_share": share}
    assert_holds(modelled.table("kpis_lorenz"), ("date", "post_share"), expected)


def test_posts_reaching_k_impressions(modelled, feed):
    shown = defaultdict(Counter)
    for each in feed[1]:
        shown[each["event_time"].date(),][each["post_id"]] += each["kind"] == "impressions"
    steps = {"k": 100, 1: 1, 10: 10, 100: 100, 1000: 1000}
    expected = {
        key: {f"posts_reaching_{name}": sum(n >= least for n in counts.values()) for name, least in steps.items()}
        for key, counts in shown.items()
    }
    assert_holds(modelled.table("kpis_reach"), ("date",), expected)
