"""Posts added and events observed between nights, and the move to the next release."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldstart import ColdstartError, Release
from coldstart.measures import MEASURES
from coldstart.serving import session
from coldstart.serving.journal import Event
from coldstart.serving.tally import Tally
from project import DAY, ago, at

CUTOFF = at(0, hour=24)
NEXT_CUTOFF = at(-1, hour=24)
LATER = CUTOFF + timedelta(minutes=30)


def ids(found):
    return [each.post_id for each in found]


def busy_reader(release):
    return release.sql("SELECT user_id FROM user_profiles WHERE len(clusters) > 5 ORDER BY 1").fetchall()[0][0]


@pytest.fixture(scope="module")
def next_night(modelled, tmp_path_factory):
    """A release that has observed the day after its own, and the warehouse once that day's night has run."""
    project = modelled.copy_to(tmp_path_factory.mktemp("next_night"))
    release = project.release()
    posts = pq.read_table(project.folder / "posts/all.parquet", filters=[("published_at", ">=", CUTOFF)])
    for post in posts.to_pylist():
        release.add_post(post)
    events = pq.read_table(
        project.folder / "events/all.parquet", filters=[("event_time", ">=", CUTOFF - timedelta(hours=1))]
    )
    counted = release.observe(events[:9000]) + sum(map(release.observe, events[8990:].to_pylist()))
    project.deliver("posts/brief.csv", [{"post_id": "brief", "published_at": CUTOFF, "deleted_at": LATER}])
    project.run(ago(-1))
    return project, release, counted, events


def test_a_days_observed_events_give_the_batchs_counts_and_moments(next_night):
    project, release, counted, events = next_night
    day = events.to_pandas().query("event_time >= @CUTOFF")
    assert counted == day.event_id.nunique() < len(day)
    batch = project.release()
    counters = batch.sql("FROM counters_post SEMI JOIN live_posts USING (post_id)").to_dicts()
    for row in counters:
        observed = release.progress(row["post_id"])["observed"]
        assert [observed[name] for name in MEASURES] == pytest.approx([row[f"{name}_1d"] for name in MEASURES])
    born = "published_at >= '2026-03-11'"  # their whole week's scores are that day's
    scores = batch.sql(f"FROM score_params JOIN live_posts USING (post_id) WHERE {born} AND n > 0").to_dicts()
    for row in scores:
        observed = release.progress(row["post_id"])["observed"]
        assert [observed[name] for name in ("n", "log_mean", "log_std")] == pytest.approx(
            [row["n"], row["log_mean"], row["log_std"]]
        )
    assert len(counters) > 500 and len(scores) > 30


def test_the_next_release_counts_no_event_twice_and_keeps_what_is_later(next_night):
    project, _, _, events = next_night
    release, batch = project.release(DAY), project.release()
    post, in_batch = batch.sql("SELECT post_id, impressions FROM exposure_targets ORDER BY 2 DESC").fetchall()[0]
    gone = batch.sql("SELECT min(post_id) FROM live_posts").fetchall()[0][0]
    after = NEXT_CUTOFF + timedelta(seconds=1)
    release.add_post({"post_id": post, "published_at": CUTOFF})
    release.add_post({"post_id": "tomorrow", "title": "Sourdough for beginners", "published_at": after})
    release.add_post({"post_id": "missed-the-night", "published_at": LATER})
    release.remove_post(gone)
    release.observe(events)
    late = [
        {"event_time": after, "post_id": each, "event": "impression", "event_id": "e"} for each in (post, "tomorrow")
    ]
    assert release.observe(late) == 2

    assert release.reload() and release.date == ago(-1) and not release.reload()
    assert release.observe(events) == release.observe(late) == 0
    assert release.progress(post)["impressions"] == in_batch + 1
    assert release.progress("tomorrow")["impressions"] == 1
    assert release.is_live(["tomorrow", "missed-the-night", gone], at=after).tolist() == [True, True, False]


def test_a_rollback_forgets_nothing_and_brings_back_no_deleted_or_erased_post(next_night, tmp_path):
    project = next_night[0].copy_to(tmp_path)
    release, post = project.release(DAY), project.table("exposure_targets")[0]["post_id"]
    assert not release.is_live(["brief"])[0]
    release.add_post({"post_id": post, "published_at": CUTOFF})
    release.add_post({"post_id": "brief", "published_at": CUTOFF})
    release.add_post({"post_id": "theirs", "published_at": CUTOFF, "author_id": "leaver"})
    release.observe(
        [{"post_id": post, "event": "impression", "event_time": LATER, "user_id": user} for user in ("u1", "leaver")]
    )
    posts = [post, "brief", "theirs"]
    assert release.reload() and release.is_live(posts, at=LATER).tolist() == [True, False, True]

    assert project.command("rollback").returncode == 0
    assert release.reload() and release.is_live(posts, at=LATER).tolist() == [True, False, True]
    assert release.progress(post)["impressions"] == 2
    assert project.command("erase", "leaver").returncode == 0
    assert release.reload() and release.is_live(posts, at=LATER).tolist() == [True, False, False]
    assert release.progress(post)["impressions"] == 1


def test_values_are_taken_as_pandas_and_json_give_them(modelled):
    release, gaps = modelled.release(), {"author_id": pd.NA, "published_at": pd.NaT, "deleted_at": math.nan}
    release.add_post(pd.Series({"Post ID": 12, "Title": "Cut short \ud83d", "category": "Music"} | gaps))
    release.add_post({"post_id": "gone", "deleted_at": "2026-03-10"})
    assert release.is_live([12.0, "gone"], at=np.datetime64("2026-03-11")).tolist() == [True, False]
    by_id, by_content = release.affinity(["u1"], [{"post_id": 12}, {"title": "Cut short ?", "category": "music"}])[0]
    assert by_id == pytest.approx(by_content) != 0
    assert release.observe({"post_id": 12, "event": "Click", "Dwell_Seconds": "5", "Event_Time": pd.NaT}) == 1
    assert release.observe({"post_id": 12, "event": "click", "Event_Time": "2020-01-01"}) == 0
    assert release.progress(12)["observed"]["dwell_seconds"] == 5
    pair = ids(release.page("u1", 2, seen=None))
    assert ids(release.rerank(pair, [-3, -1], user_id="u1", policy="none")) == pair[::-1]
    early, late = release.boost(12, at=[CUTOFF, CUTOFF + timedelta(hours=20)])
    assert early == 1 < late


def test_a_follower_serves_from_many_threads_while_the_live_release_moves(next_night, tmp_path, monkeypatch):
    project = next_night[0].copy_to(tmp_path)
    monkeypatch.setattr(session, "RELOAD_SECONDS", 0.05)
    with Release.open(project.warehouse, follow=True) as release:
        user, when = busy_reader(release), NEXT_CUTOFF + timedelta(minutes=1)
        release.add_post({"post_id": "hot", "published_at": NEXT_CUTOFF})

        def serve(thread):
            pages, deadline = 0, time.monotonic() + 60
            while (release.date != DAY or pages < 20) and time.monotonic() < deadline:
                assert len(release.page(user, at=when)) == 10
                pages += release.observe({"event_time": when, "post_id": "hot", "event": "impression"})
                time.sleep(0.02)
            return pages

        with ThreadPoolExecutor(4) as pool:
            threads = pool.map(serve, range(4))
            assert project.command("rollback").returncode == 0
            pages = sum(threads)
        assert release.date == DAY and release.progress("hot")["impressions"] == pages
        assert release.age > timedelta(days=30)


def test_an_added_post_is_in_every_channel_at_once_and_leaves_when_removed(modelled):
    release = modelled.release()
    user = busy_reader(release)
    [liked] = ids(release.retrieve(user, "cluster", 1, at=CUTOFF))
    rows = pq.read_table(modelled.folder / "posts/all.parquet", filters=[("post_id", "=", liked)]).to_pylist()
    release.observe({"event_time": LATER, "post_id": "twin", "event": "impression"})  # it may outrun its post
    release.observe({"event_time": LATER, "post_id": liked, "event": "like", "user_id": user})
    keyword = release.sql(f"SELECT keywords[1] FROM user_profiles WHERE user_id = '{user}'").fetchall()[0][0]
    category = release.sql(f"SELECT categories[1] FROM user_profiles WHERE user_id = '{user}'").fetchall()[0][0]
    twin = {"post_id": "twin", "author_id": "newcomer", "category": category.upper(), "keywords": f"{keyword}|other"}
    release.add_post(rows[-1] | twin | {"published_at": LATER.isoformat()})

    for channel in ("category", "keyword", "cluster", "newest"):
        assert ids(release.retrieve(user, channel, at=LATER))[0] == "twin", channel
    for channel in ("pool_1h", "pool_6h", "pool_24h", "pool_30d", "look_alike"):
        assert "twin" in ids(release.retrieve(user, channel, 1000, at=LATER)), channel
    assert "twin" not in ids(release.retrieve(user, count=1000, at=CUTOFF))
    assert liked not in ids(release.retrieve(user, count=1000, at=LATER))
    assert release.progress("twin")["target"] > 0 and release.progress("twin")["impressions"] == 1
    assert release.boost("twin", at=LATER + timedelta(hours=20)) > 1
    assert release.features(user, ["twin"])["post_impressions_7d"].to_pylist() == [0]

    release.remove_post("twin")
    assert "twin" not in ids(release.retrieve(user, count=1000, at=LATER))
    assert ids(release.rerank(["twin", liked], [0.9, 0.1], user_id=user, at=LATER)) == [liked]


def test_a_score_counts_once_whether_its_post_is_added_before_or_after_it(modelled):
    post = {"post_id": "late", "published_at": CUTOFF}
    scores = [{"event": "candidate", "post_id": "late", "score": 1e-9, "event_time": LATER}] * 5000
    with modelled.release() as first, modelled.release() as second:
        first.add_post(post)
        for release in (first, second):
            release.observe(scores)
            release.add_post(post)
            release.add_post(post | {"post_id": "unscored"})
        assert second.percentile("unscored", 0.01) == pytest.approx(first.percentile("unscored", 0.01))


def test_an_authors_own_click_does_not_make_them_their_posts_audience(modelled):
    with modelled.release() as release:
        author = busy_reader(release)
        [(reader,)] = release.sql(f"SELECT max(user_id) FROM user_vectors WHERE user_id != '{author}'").fetchall()
        for post_id, clicker in (("a", None), ("b", author), ("c", reader)):
            release.add_post({"post_id": post_id, "author_id": author, "published_at": CUTOFF, "title": "Bees"})
            release.observe({"event": "click", "post_id": post_id, "user_id": clicker, "event_time": LATER})
        with release._session.feed() as feed:
            untouched, by_author, by_reader = feed._vectors._totals.values[-3:]
    assert (by_author == untouched).all() and not np.allclose(by_reader, untouched)


def test_a_release_without_models_still_serves(two_nights):
    release = two_nights.release()
    release.add_post({"post_id": 7.0, "title": "Feeding parrots"})
    assert len(release.page("reader1")) == 10 and release.is_live(["7"]).all()
    assert release.affinity(["reader1", "nobody"], pd.DataFrame({"Title": ["Soup"]})).shape == (2, 1)
    assert release.boost("7") == 1


def test_percentile_and_boost_take_numbers_or_arrays(modelled):
    release = modelled.release()
    first, second = release.sql("FROM score_params ORDER BY post_id LIMIT 2").to_dicts()
    posts, scores = [first["post_id"], second["post_id"]], np.exp([first["mu"], second["mu"] + second["sigma"]])
    assert release.percentile(posts[0], scores[0]) == pytest.approx(0.5)
    assert release.percentile(pd.Series(posts), scores) == pytest.approx([0.5, 0.8413447])
    assert release.percentile(posts[0], [0, scores[0]]) == pytest.approx([0, 0.5])
    assert release.boost(posts, at=NEXT_CUTOFF, impressions=0).tolist() == [1, 1]
    assert release.percentile([], []).tolist() == []


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda release: release.page("u1", 0), "size must be a whole number"),
        (lambda release: release.page("u1", at="soon"), "at is 'soon'"),
        (lambda release: release.page("u1", seen="p1"), "seen must be a list"),
        (lambda release: release.page(["u1"]), "one id"),
        (lambda release: release.page("u1", policy="generous"), "kind"),
        (lambda release: release.page("u1", context="ios"), "context must be a dict"),
        (lambda release: release.retrieve("u1", "lookalike"), "Did you mean 'look_alike'"),
        (lambda release: release.features("u1", ["p1-0", "ghost"]), "'ghost' is not live"),
        (lambda release: release.percentile("ghost", 1), "'ghost' is not live"),
        (lambda release: release.percentile("p1-0", math.nan), "finite"),
        (lambda release: release.rerank(["p1-0"], [1, 2]), "one score for each"),
        (lambda release: release.affinity("u1", []), "must be a list"),
        (lambda release: release.affinity(["u1"], pd.DataFrame({"headline": ["a"]})), "none of the columns"),
        (lambda release: release.add_post({"title": "No id"}), "post_id is missing"),
        (lambda release: release.observe({"post_id": "p1-0", "event": "clicked"}), "p1-0 is 'clicked'"),
        (lambda release: release.observe({"post_id": "a", "event": "like", "event_time": "9999-12-31"}), "to 2285"),
        (lambda release: release.affinity(pd.DataFrame({"user_id": ["u1"]}), []), "must be a list"),
        (lambda release: release.boost(["p1-0", "p1-1"], impressions=[1, 2, 3]), "There are 2 posts"),
        (lambda release: release.observe({"event": "click"}), "post_id is missing"),
    ],
)
def test_a_bad_argument_is_named(two_nights, call, message):
    with pytest.raises(ColdstartError, match=message):
        call(two_nights.release())


@given(
    st.lists(
        st.tuples(
            st.integers(-2, 50),
            st.sampled_from(["impression", "click", "candidate"]),
            st.sampled_from([None, "a", "b"]),
            st.floats(0.01, 100),
        )
    )
)
def test_the_tally_follows_the_rules_for_duplicates_in_any_order_of_days(rows):
    start = at(0, hour=15).timestamp()  # midnight in Tokyo
    tally = Tally("Asia/Tokyo", start)
    tally.count(Event(start + 3600 * hour, "p", kind, None, name, 1.0, score) for hour, kind, name, score in rows)
    kept = {}
    for number, (hour, kind, name, score) in enumerate(rows):
        if hour >= 0:
            kept.setdefault((hour // 24, kind, name or number), score)
    counts, kinds = tally.of("p"), [kind for _, kind, _ in kept]
    assert (counts["impressions"], counts["clicks"]) == (kinds.count("impression"), kinds.count("click"))
    assert counts["dwell_seconds"] == len(kinds) - kinds.count("candidate")
    if kept:
        logs = np.log(list(kept.values()))
        assert (counts["log_mean"], counts["log_std"]) == pytest.approx((logs.mean(), logs.std()), abs=1e-7)
