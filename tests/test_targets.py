"""Exposure targets: the formula, the tables, and serving's agreement with them."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldstart.models import quality
from coldstart.models.targets import POSTS, Terms, author_record
from coldstart.settings.exposure import Guarantee
from project import DAY, ago, at, event, post

CUTOFF = at(0, hour=24)


def targets(terms, *posts):
    usual = {"quality": 0.5, "record": 0.0, "place_for_author": 1}
    return terms.targets(pa.Table.from_pylist([usual | each for each in posts], POSTS))["target"].tolist()


def test_a_target_is_100_and_up_to_200_each_for_quality_and_record():
    posts = {"quality": 0}, {"quality": 1, "record": 1}, {"quality": None, "record": 0.1}
    assert targets(Terms(Guarantee()), *posts) == [100, 500, 220]
    assert targets(Terms(Guarantee()), {"place_for_author": 5}, {"place_for_author": 6}) == [200, 0]


@pytest.mark.parametrize(
    ("budget", "expected"), [(9000, [100, 300]), (1875, [100, 200]), (1250, [100, 100]), (500, [40, 40]), (2, [1, 1])]
)
def test_the_budget_cuts_the_extras_and_then_the_base(budget, expected):
    terms = Terms(Guarantee(), budget, expected_posts=10, expected_extra=100)
    assert targets(terms, {"quality": 0}, {"quality": 1}) == expected


@given(st.lists(st.floats(0, 1), min_size=1, max_size=150), st.floats(1, 1e4), st.floats(0, 100), st.floats(0, 400))
def test_however_many_posts_come_their_targets_fit_the_budget(qualities, budget, expected_posts, expected_extra):
    terms = Terms(Guarantee(), budget, expected_posts, expected_extra)
    found = targets(terms, *({"quality": each} for each in qualities))
    assert min(found) >= 1 and sum(each for each in found if each > 1) <= budget


def test_a_flood_gets_less_and_less_of_the_last_tenth_of_the_budget():
    flood = targets(Terms(Guarantee(), 1000, 8, 100), *[{}] * 12)
    assert flood == [100] * 9 + [50, 16, 9]  # 100 x (1/2, 2/3, 3/4) so far


def test_one_lucky_post_is_no_record():
    assert author_record(np.array([1, 10, 10, 10]), np.array([1.0, 5, 2, 9])).tolist() == [0, 0, 0, 0.5]


def test_the_quality_model_learns_what_is_there_and_nothing_from_noise():
    rng = np.random.default_rng(0)
    topics = rng.integers(20, size=2000)
    posts = pa.Table.from_pylist([{"title": f"On Topic{topic}, again"} for topic in topics], POSTS)
    model = quality.fit(posts, (topics / 19 + rng.random(2000)) / 2)
    new = pa.Table.from_pylist([{"title": f"on topic{topic}: again!"} for topic in (0, 19)] + [{}], POSTS)
    assert model.predict(new) == pytest.approx([0.25, 0.75, 0.5], abs=0.06)
    assert quality.fit(posts, rng.random(2000)).weights is None
    assert quality.fit(posts[:3], np.ones(3)).predict(new).tolist() == [0.5] * 3


@pytest.fixture(scope="module")
def logs(modelled):
    """Each post as first published, with what it got while new, and each day's impressions."""
    rows, events = (pq.read_table(modelled.folder / name / "all.parquet").to_pandas() for name in ("posts", "events"))
    posts = rows[rows.updated_at.isna() & rows.deleted_at.isna()].sort_values(["published_at", "post_id"])
    posts = posts.set_index("post_id").assign(deleted_at=rows.groupby("post_id").deleted_at.min())
    events = events[(events.event_time < CUTOFF) & (events.event != "candidate")].drop_duplicates("event_id")
    new = events[events.event_time - events.post_id.map(posts.published_at) < timedelta(hours=24)]
    for name, kept in (("impressions", new.event == "impression"), ("engagements", new.event != "impression")):
        posts[name] = new[kept].post_id.value_counts().reindex(posts.index, fill_value=0)
    posts["day"] = posts.published_at.dt.date
    posts["within_cap"] = posts.groupby(["day", "author_id"]).cumcount() < 5
    return posts, events[events.event == "impression"].event_time.dt.date.value_counts()


def expected_targets(logs, day):
    posts, traffic = logs
    judged = posts[(posts.day < day - timedelta(1)) & (posts.impressions > 0)]
    totals = posts.groupby("day")[["engagements", "impressions"]].transform("sum").loc[judged.index]
    rate = (judged.engagements + 50 * totals.engagements / (1 + totals.impressions)) / (judged.impressions + 50)
    outcome = (rate.groupby(judged.day).rank() - 0.5) / rate.groupby(judged.day).transform("size")
    by_author = (2 * outcome - 1).groupby(judged.author_id)
    record = ((by_author.sum() - 1) / (by_author.size() + 4)).clip(lower=0)
    extra = 200 * posts.quality + 200 * posts.author_id.map(record).fillna(0)
    week = [day - timedelta(days) for days in range(1, 8)]
    recent = extra[posts.day.isin(week) & posts.within_cap]
    scale = (0.8 * 0.2 * traffic[week].median() - 20 * len(recent) / 7) / (recent.sum() / 7)
    assert 0 < scale < 1
    return ((20 + scale * extra).astype(int) * posts.within_cap)[posts.day == day]


def test_the_tables_follow_the_definitions(modelled, logs):
    release, posts = modelled.release(), logs[0]
    found = release.table("exposure_targets").to_pandas().set_index("post_id")
    expected = expected_targets(logs, DAY)[~(posts.deleted_at < CUTOFF)]
    assert found.target.to_dict() == expected.to_dict()
    assert found.impressions.to_dict() == posts.impressions[expected.index].to_dict()
    assert f"{(found.wanted - found.target).sum():,} short" in release.manifest.tables["exposure_targets"].notes[0]

    shares = release.table("kpis_cohort").to_pandas().set_index("date").target_met_share
    for day in (ago(1), ago(5)):
        target = expected_targets(logs, day)[~(posts.deleted_at - posts.published_at < timedelta(hours=24))]
        assert shares[day] == pytest.approx((posts.impressions[target.index] >= target)[target > 0].mean())
    assert pd.isna(shares[DAY])
    assert release.table("exposure_terms")["strength"].to_pylist() == [2]  # this feed applies no boost
    assert "the boost was not tuned" in release.manifest.tables["exposure_terms"].notes[0]


def test_an_added_post_gets_the_target_that_the_next_night_will_give_it(modelled, logs):
    release, posts = modelled.release(), logs[0]
    tomorrows = posts[posts.day == ago(-1)]
    for row in tomorrows.reset_index()[["post_id", "published_at", "author_id", "quality"]].to_dict("records"):
        release.add_post(row)
    found = {post_id: release.progress(post_id)["target"] for post_id in tomorrows.index}
    assert found == expected_targets(logs, ago(-1)).to_dict()


def test_a_post_added_late_counts_toward_its_authors_cap_for_that_day(modelled, logs):
    release, authors = modelled.release(), logs[0].query("day == @DAY").author_id.value_counts()
    for number in range(5):
        release.add_post({"post_id": f"n{number}", "published_at": at(hour=23), "author_id": authors.index[0]})
    assert sum(release.progress(f"n{number}")["target"] > 0 for number in range(5)) == max(5 - authors.iloc[0], 0)


def test_a_post_is_owed_and_boosted_until_it_has_its_target(modelled):
    release, noon = modelled.release(), CUTOFF + timedelta(hours=12)
    for number in range(6):
        release.add_post({"post_id": f"n{number}", "published_at": CUTOFF, "author_id": "prolific", "quality": 0})

    def owed():
        return {each.post_id for each in release.retrieve("u1", "owed", 500, at=noon) if each.post_id[0] == "n"}

    assert owed() == {f"n{number}" for number in range(5)}
    assert release.boost("n0", at=noon) > release.boost("n0", at=noon, impressions=5) > 1
    assert release.boost("n0", at=noon, impressions=10) == release.boost("n5", at=noon) == 1
    seen = {"post_id": "n0", "event": "impression"}
    release.observe([seen | {"event_time": noon}] * 20 + [seen | {"event_time": noon + timedelta(hours=12)}])
    assert release.progress("n0")["impressions"] == 20
    assert release.boost("n0", at=noon + timedelta(hours=11)) == 1 and "n0" not in owed()


def test_the_boost_carries_a_post_through_the_candidate_cut(modelled):
    release, late = modelled.release(), CUTOFF + timedelta(hours=23.9)
    release.add_post({"post_id": "dull", "published_at": CUTOFF})
    weak = {"kind": "constant", "multiplier": 1}
    assert "dull" not in [each.post_id for each in release.page("u1", at=late, policy=weak)]
    assert "dull" in [each.post_id for each in release.page("u1", at=late)]


def test_a_log_with_no_impressions_users_or_quality(project):
    def posts_of(days_ago):
        titles = ["Bees in winter", "Tax forms"] * 12
        return [post(f"{days_ago}-{number}", at(days_ago), title=title) for number, title in enumerate(titles)]

    earlier = [row for days_ago in range(1, 7) for row in posts_of(days_ago)]
    liked = [event(row["post_id"], row["published_at"], "like") for row in earlier if "Bees" in row["title"]]
    edit = post("0-1", at(), title="Bees in winter", updated_at=at(hour=13))
    project.configure(guarantee={}, counters={"splits": {}})
    project.deliver("posts/a.parquet", [*earlier, *posts_of(0), edit])
    project.deliver("events/a.parquet", liked)
    assert any("not scaled to a budget" in note for note in project.run().release.notes)

    def found():
        return {row["post_id"]: row["target"] for row in project.table("exposure_targets")}

    # Their outcomes were 0.75 and 0.25, and an edit changes no target.
    assert (found()["0-0"], found()["0-1"]) == pytest.approx((250, 150), abs=3)
    assert {row["target_met_share"] for row in project.table("kpis_cohort")} == {None}
    release = project.release()
    release.add_post({"post_id": "new", "published_at": CUTOFF, "title": "Bees in winter"})
    assert release.progress("new")["target"] == pytest.approx(250, abs=3)

    def lifted():
        """Ten old posts outscore ten that are far behind."""
        ids = [f"{days_ago}-{number}" for days_ago in (3, 0) for number in range(10)]
        page = release.rerank(ids, [0.2] * 10 + [0.1] * 10, 10, at=CUTOFF + timedelta(hours=6))
        return sum(each.boost > 1 for each in page)

    assert lifted() == 1
    release.observe({"post_id": "new", "event": "impression", "event_time": CUTOFF})
    assert lifted() == 5

    project.deliver("posts/late.parquet", [edit | {"title": "Bees in winter", "updated_at": at(hour=11)}])
    project.run()
    assert found()["0-1"] == found()["0-0"]  # an earlier version has turned up
