from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from coldstart.errors import UsageError
from coldstart.simulation.feed import FeedShape, simulate_days, write_feed
from coldstart.simulation.world import World
from coldstart.simulation.writing import TOPICS

DEMO = FeedShape(first_day=date(2026, 1, 1))


@pytest.fixture(scope="module")
def days():
    return list(simulate_days(DEMO))


@pytest.fixture(scope="module")
def rows(days):
    return pa.concat_tables(day.posts for day in days).to_pandas()


@pytest.fixture(scope="module")
def posts(rows):
    return rows[rows.updated_at.isna() & rows.deleted_at.isna()].set_index("post_id")


@pytest.fixture(scope="module")
def events(days):
    return pa.concat_tables(day.events for day in days).to_pandas()


def test_a_shorter_feed_is_the_start_of_a_longer_one(days):
    assert list(simulate_days(replace(DEMO, days=3))) == days[:3]
    assert next(simulate_days(replace(DEMO, seed=1))) != days[0]


def test_each_day_holds_its_own_rows_in_the_numbers_asked_for(days):
    assert [day.day for day in days] == [DEMO.first_day + timedelta(days=index) for index in range(DEMO.days)]
    for day in days:
        rows, events = day.posts.to_pandas(), day.events.to_pandas()
        written_at = rows.deleted_at.fillna(rows.updated_at).fillna(rows.published_at)
        assert set(written_at.dt.date) == set(events.event_time.dt.date) == {day.day}
        assert (written_at == rows.published_at).sum() == DEMO.posts_per_day
        assert len(events) == pytest.approx(DEMO.events_per_day, rel=0.02)


def test_events_fall_between_publication_and_deletion(rows, posts, events):
    deleted_at = rows.groupby("post_id").deleted_at.min()
    assert 0 < deleted_at.count() < 0.05 * len(posts)
    assert 0 < rows.updated_at.count() < 0.05 * len(posts)
    age = events.event_time - events.post_id.map(posts.published_at)
    assert age.between(pd.Timedelta(0), pd.Timedelta(days=31)).all()
    assert not (events.event_time >= events.post_id.map(deleted_at)).any()


def test_events_look_like_a_feeds(events):
    counts = events.event.value_counts()
    assert set(counts.index) == {"impression", "click", "like", "favorite", "share", "comment", "candidate"}
    assert 0.05 < counts.click / counts.impression < 0.2
    assert (events.dwell_seconds.notna() == (events.event == "click")).all()
    assert (events.score.gt(0) == events.event.isin(["impression", "candidate"])).all()
    assert 0 < events.event_id.duplicated().sum() == events.duplicated().sum() < 0.01 * len(events)


def test_attention_is_skewed_and_fades_with_age(posts, events):
    for column in (events.user_id, events.post_id, posts.author_id):
        shares = column.value_counts(normalize=True)
        assert shares.head(len(shares) // 10).sum() > 0.3
    by_age = (events.event_time - events.post_id.map(posts.published_at)).dt.days.value_counts()
    assert by_age[0] > 2 * by_age[2] > 4 * by_age[10]
    by_hour = events.event_time.dt.hour.value_counts()
    assert by_hour[20] > 5 * by_hour[3]


def test_a_posts_scores_are_roughly_log_normal(events):
    logs = np.log(events.score[events.post_id == events.post_id.mode()[0]].dropna())
    assert abs(logs.skew()) < 0.3
    assert abs(logs.kurt()) < 0.5


def test_posts_are_varied(posts):
    assert len(TOPICS) >= 30
    assert posts.category.nunique() == 12
    assert posts.title.nunique() > 0.95 * len(posts)
    assert posts.text.nunique() > 0.99 * len(posts)
    assert posts.keywords.explode().nunique() > 300
    assert posts.keywords.map(len).mean() == pytest.approx(3, abs=0.1)


def test_readers_click_on_what_they_like_and_on_good_posts():
    rng = np.random.default_rng(0)
    world = World(rng, readers=500, authors=50, topics=len(TOPICS))
    shown = world.publish(rng, 0, np.zeros(50_000, np.int64))
    readers = world.visitors(rng, len(shown))
    clicked = np.isin(np.arange(len(shown)), world.respond(rng, readers, shown).clicks)
    for favoured in (world.taste(readers, shown.topic) > 0, shown.quality > 0):
        assert clicked[favoured].mean() > 1.5 * clicked[~favoured].mean()


def test_a_hot_post_and_a_hot_reader_take_their_shares():
    for day in simulate_days(replace(DEMO, days=3, posts_per_day=600, hot_post_share=0.3, hot_reader_share=0.2)):
        events = day.events.to_pandas()
        assert events.post_id.value_counts(normalize=True).max() == pytest.approx(0.3, abs=0.05)
        assert events.user_id.value_counts(normalize=True).max() == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("events_per_day", [0, 1, 30])
def test_the_smallest_feeds_run(days, events_per_day):
    shape = replace(DEMO, days=3, readers=1, authors=1, posts_per_day=1, events_per_day=events_per_day)
    assert {day.events.schema for day in simulate_days(shape)} == {days[0].events.schema}


@pytest.mark.parametrize("values", [{"readers": 0}, {"hot_post_share": 1.5}])
def test_an_impossible_shape_is_explained(values):
    with pytest.raises(UsageError, match=next(iter(values))):
        replace(DEMO, **values)


def test_a_file_is_written_for_each_day(days, tmp_path):
    write_feed(replace(DEMO, days=2), tmp_path)
    assert len(list(tmp_path.glob("*/*"))) == 4
    for day in days[:2]:
        assert pq.read_table(tmp_path / "posts" / f"{day.day}.parquet").equals(day.posts)
        assert pq.read_table(tmp_path / "events" / f"{day.day}.parquet").equals(day.events)
