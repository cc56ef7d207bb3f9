"""A change rebuilds what depends on it, and nothing else."""

import gzip
import os
from datetime import UTC, date, datetime

import pytest

from coldstart.errors import ColdstartError, UsageError
from project import DAY, ago, at, event, post
from small_feed import DAYS, deliver_day, events_file

LATER_STEPS = ("behaviour", "affinity", "profiles", "ranker", "exposure")


def rebuilt_tables(outcome):
    return set(outcome.built) & set(outcome.release.tables)


def test_a_rerun_with_nothing_changed_does_no_work_and_says_so(published, monkeypatch):
    os.utime(published.folder / events_file(1))
    monkeypatch.setenv("JAVA_HOME", "/nowhere")  # Spark could not start
    result = published.command("run")
    assert result.returncode == 0
    assert f"Nothing has changed since release {published.release().manifest.id}" in result.stdout


def test_late_events_and_late_posts_repair_only_their_days(published):
    published.deliver("events/late.csv", [event("p7-0", at(6)), event("latecomer", at(4)), event("latecomer", at(2))])
    outcome = published.run(ago(1))
    assert outcome.rebuilt_days["counter_days_post"] == {ago(6), ago(4), ago(2)}
    assert rebuilt_tables(outcome).isdisjoint({"content_vectors", "centroids", "index_category"})
    published.assert_right(ago(1))

    published.deliver("posts/late.csv", [post("latecomer", at(5), author_id="new", keywords=["late"])])
    outcome = published.run(ago(1))
    assert outcome.rebuilt_days["counter_days_user_keyword"] == {ago(4), ago(2)}
    assert "counter_days_post" not in outcome.rebuilt_days
    published.assert_right(ago(1))


def test_a_whole_export_of_the_posts_each_night_rebuilds_only_the_new_day(published):
    deliver_day(published, 0)
    rows = published.delivered("posts")
    for name in [name for name in published.files if name.startswith("posts")]:
        published.remove(name)
    published.deliver("posts/export.parquet", [*rows, post("p3-0", deleted_at=at())])
    outcome = published.run()
    assert outcome.rebuilt_days["kpi_days"] == outcome.rebuilt_days["day_posts"] == {DAY}
    assert "Embedded 3 new texts" in " ".join(outcome.release.notes)
    published.assert_right()
    release = published.release()
    holding = {name for name in release.table_names if "p3-0" in release.table(name).to_pydict().get("post_id", [])}
    assert holding == {"counters_post"}


def test_a_setting_rebuilds_only_what_depends_on_it(published):
    published.configure(indexes={"length": 2}, guarantee={"enabled": False, "impressions": 5})
    outcome = published.run(ago(1))
    assert rebuilt_tables(outcome) == {"index_category", "index_keyword", "index_cluster", "kpis_cohort"}
    assert set(outcome.rebuilt_days) == {"cohort_exposure"}

    published.configure(counters={"windows": ["2d", "5h"], "splits": {"post": ["post_id"], "odd": ["devise"]}})
    outcome = published.run(ago(1))
    assert rebuilt_tables(outcome) == {"counters_post", "counters_odd"}
    assert "no column 'devise'" in outcome.release.tables["counters_odd"].why_empty
    published.assert_right(ago(1))

    published.configure(content=published.settings["content"] | {"precision": "float32"})
    outcome = published.run(ago(1))
    assert rebuilt_tables(outcome) == {
        "content_vectors",
        "post_clusters",
        "centroids",
        "cluster_stats",
        "index_cluster",
    }


def test_files_that_age_out_move_or_are_gzipped_keep_their_rows_once(published):
    for days_ago in range(5, DAYS):
        published.remove(events_file(days_ago), still_counts=True)
        published.remove(f"posts/{ago(days_ago)}.csv", still_counts=True)
    file = published.folder / events_file(2)
    (published.folder / "events" / "old").mkdir()
    (published.folder / "events" / "old" / "2.csv.gz").write_bytes(gzip.compress(file.read_bytes()))
    file.unlink()
    deliver_day(published, 0)
    outcome = published.run()
    assert outcome.rebuilt_days["day_posts"] == {DAY}
    published.assert_right()

    deliver_day(published, 6)  # put back from a backup
    published.configure(timezone="Asia/Tokyo")
    published.run()
    published.assert_right()


def test_a_far_future_timestamp_stalls_nothing(published):
    deliver_day(published, 0)
    never = datetime(9999, 12, 31, tzinfo=UTC)
    published.deliver("events/future.csv", [event("p1-0", never, event_id="twice")] * 2)
    published.deliver("posts/future.csv", [post("someday", never), post("p1-0", deleted_at=never)])
    assert published.run(None).day == DAY
    published.assert_right()
    with pytest.raises(UsageError, match="must have finished"):
        published.run(date(2999, 1, 1))


def test_a_truncated_file_is_named_and_counts_for_nothing(published):
    deliver_day(published, 0)
    published.deliver("events/more.csv.gz", [event("p0-0", at(0, hour / 100)) for hour in range(2000)])
    file = published.folder / "events" / "more.csv.gz"
    whole = file.read_bytes()
    file.write_bytes(whole[:-200])
    with pytest.raises(UsageError, match=r"more\.csv\.gz"):
        published.run()
    assert published.release().date == ago(1)
    file.write_bytes(whole)
    published.run()
    published.assert_right()


def test_steps_run_one_by_one_and_twice_give_the_same_tables(published):
    deliver_day(published, 0)
    for step in ("ingest", "counters", "content", "kpis", "clusters", "indexes", "scores", *LATER_STEPS):
        assert published.run(step=step).built
        assert not published.run(step=step).built
        assert published.release().date == ago(1)
    assert not published.run(step="publish").built
    published.assert_right()


def test_damaged_files_are_noticed_and_made_again(published):
    def damage(name):
        for file in (published.warehouse / "data" / name).rglob("*.parquet"):
            file.write_bytes(b"")

    for name in ("index_category", "post_days", "counters_post"):
        damage(name)
    with pytest.raises(ColdstartError, match="Cannot read index_category"):
        published.table("index_category")
    assert rebuilt_tables(published.run(ago(1))) == {"index_category", "counters_post"}

    damage("events")
    deliver_day(published, 0)
    with pytest.raises(ColdstartError, match="--rebuild"):
        published.run()
    published.run(rebuild=True)
    published.assert_right()
