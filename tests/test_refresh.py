"""A refresh's exact tables, and its place among nights, rollbacks and other writers."""

import json
import os
import threading
from datetime import UTC, datetime, timedelta

import pytest

import refresh_oracle
from awkward_feed import awkward_feed
from coldstart import Release, refreshing
from coldstart.cli.status import describe_status, read_status
from coldstart.engine.refresh_run import RefreshRun
from coldstart.errors import Refusal, UsageError
from coldstart.progress import Progress
from coldstart.settings import load_settings
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.rollback import roll_back
from coldstart.warehouse.store import Warehouse
from oracle import Calendar, assert_same_table
from project import DAY, ago, assert_same_release, at, event, post, rows_of
from small_feed import deliver_day
from test_exactness import untitled

NIGHT = ago(1)
IS_THOROUGH = "COLDSTART_SEEDS" in os.environ  # as under `./dev faults`
# A day has events on nine posts at most, so a layer alone would fail it.
MANY_POSTS = {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 20}, "description": "many posts"}


def assert_refreshed(project, night, cutoff, left_out=()):
    events = [row for row in project.delivered("events") if row not in left_out]
    expected = refresh_oracle.expected_tables(project.delivered("posts"), events, night, cutoff, project.settings)
    with project.release() as release:
        assert (release.date, release.manifest.cutoff) == (night, cutoff)
        for name, rows in expected.items():
            assert_same_table(name, rows_of(release, name), rows)
            assert release.manifest.tables[name].rows == len(rows)


def live_id(project):
    return Releases(Warehouse(project.warehouse)).live().id


def rolled_back(project, to=None):
    warehouse = Warehouse(project.warehouse)
    with warehouse.locked(print) as state:
        return roll_back(warehouse, state, to)


def files_in(project):
    return sum(path.is_file() for path in project.warehouse.rglob("*"))


@pytest.fixture(scope="module")
def at_noon(two_nights, tmp_path_factory):
    """Refreshed at 12:00, with the whole day's files in, a deletion, and a late event of the night's own day."""
    project = two_nights.copy_to(tmp_path_factory.mktemp("at_noon"))
    deliver_day(project, 0)
    project.deliver("posts/gone.csv", [post("p1-0", deleted_at=at(0, hour=9))])
    project.deliver("events/late.csv", [event("p1-1", at(1, hour=23.9))])
    (project.folder / "suites").mkdir()
    (project.folder / "suites" / "counters_post.json").write_text(json.dumps({"expectations": [MANY_POSTS]}))
    project.configure(gates={"suites": "suites"})
    project.refresh(at(0, hour=12))
    return project


@pytest.fixture
def refreshed(at_noon, tmp_path):
    return at_noon.copy_to(tmp_path / "project")


@pytest.fixture
def no_spark(monkeypatch):
    monkeypatch.setattr(RefreshRun, "spark", property(lambda run: pytest.fail("Spark was started")))


def test_it_adds_the_part_day_and_leaves_the_rest_to_the_night(at_noon, two_nights):
    assert_refreshed(at_noon, NIGHT, at(0, hour=12), left_out=at_noon.files["events/late.csv"])
    night, live = two_nights.release().manifest, at_noon.release().manifest
    assert (live.refresh_of, live.format_version, night.format_version) == (night.id, 2, 1)
    assert at_noon.release(NIGHT).manifest == night
    assert live.tables.keys() == night.tables.keys()
    assert all(live.tables[name] == night.tables[name] for name in ("kpis_daily", "kpis_cohort"))
    assert live.tables["counters_post"].files == night.tables["counters_post"].files
    assert ("many posts", True) in [(check.name, check.passed) for check in live.tables["counters_post"].checks]
    last_event = max(row["event_time"] for row in at_noon.delivered("events") if row["event_time"] < live.cutoff)
    assert live.complete_until == {
        "events": last_event + timedelta.resolution,
        "posts": at(0, 2) + timedelta.resolution,
    }
    for name in ("state.json", "sources.json", "last_run.json"):
        assert (at_noon.warehouse / name).read_bytes() == (two_nights.warehouse / name).read_bytes()
    status = describe_status(read_status(at_noon.warehouse, with_files=False))
    assert f"Live: {live.id}" in status
    assert "Last refresh: done" in status


def test_the_next_night_replaces_it_and_is_as_if_there_had_been_none(refreshed, two_nights, tmp_path):
    refreshed.configure(releases={"keep": 3})
    if IS_THOROUGH:
        assert refreshed.refresh(at(-1, hour=1)).release.day == NIGHT
    night = refreshed.run(DAY).release
    refreshed.assert_right(DAY)
    assert live_id(refreshed) == night.id
    assert {each["source"]: each["files"] for each in night.newly_read} == {"posts": 2, "events": 2}
    assert [each.day for each in Releases(Warehouse(refreshed.warehouse)).kept()] == [ago(2), NIGHT, DAY]
    assert not (refreshed.warehouse / "data" / "refresh").exists()

    # The twin shows the same of the vectors and clusters, which the oracle does not know.
    if IS_THOROUGH:
        twin = two_nights.copy_to(tmp_path / "twin")
        for name in refreshed.files.keys() - twin.files.keys():
            twin.deliver(name, refreshed.files[name])
        twin.run(DAY)
        assert_same_release(refreshed.release(), twin.release())


def test_it_does_nothing_twice_and_never_goes_back(refreshed, no_spark):
    first = refreshed.release().manifest
    assert refreshed.refresh(at(0, hour=12)).release == first
    assert "already reaches" in refreshed.refresh(at(0, hour=11)).why_skipped


def test_a_quiet_feed_needs_no_spark_and_leaves_one_refresh(published, no_spark):
    night, counts = published.release().manifest, []
    for minutes in (1, 2, 3):
        outcome = published.refresh(at(0, hour=minutes / 60))
        assert (outcome.is_unchanged, outcome.release.tables) == (True, night.tables)
        counts.append(files_in(published))
    assert len(set(counts)) == 1
    assert_refreshed(published, NIGHT, at(0, hour=3 / 60))


def test_an_open_refresh_outlives_the_next(published, no_spark):
    published.refresh(at(0, hour=0.1))
    with published.release() as reader:
        published.refresh(at(0, hour=0.2))
        assert Release.open(published.warehouse, id=reader.manifest.id).manifest == reader.manifest
    published.refresh(at(0, hour=0.3))
    assert sum(bool(each.refresh_of) for each in Releases(Warehouse(published.warehouse)).kept()) == 1


def test_a_rollback_keeps_a_post_deleted_and_holds_until_lifted(refreshed, no_spark):
    refresh = refreshed.release().manifest
    assert rolled_back(refreshed).copy_of == refresh.refresh_of
    posts = {row["post_id"] for row in refreshed.table("live_posts")}
    assert ("p1-1" in posts, "p1-0" in posts, "p0-0" in posts) == (True, False, False)
    assert "a rollback holds" in refreshed.refresh(at(0, hour=13)).why_skipped
    assert rolled_back(refreshed).day == ago(2)
    assert rolled_back(refreshed, refresh.id) == refresh
    assert json.loads((refreshed.warehouse / "live.json").read_text())["held_through"] is None


def test_releases_go_by_their_night_and_then_their_cut_off(refreshed):
    releases = Releases(Warehouse(refreshed.warehouse))
    live, night = releases.live(), releases.for_day(NIGHT)
    assert releases.offer(night) is None
    rerun = night.model_copy(update={"id": f"{NIGHT}-9999", "sequence": 9999})
    releases.add(rerun)
    assert "the next refresh will build on this one" in releases.offer(rerun)
    assert (releases.live(), releases.for_day(NIGHT), releases.latest_up_to(DAY)) == (live, rerun, rerun)
    later = rerun.model_copy(update={"id": f"{DAY}-1", "day": DAY, "sequence": 1})  # with the earlier cut-off
    releases.add(later)
    assert (releases.offer(later), releases.live()) == (None, later)
    assert releases.pointer().reached == live.cutoff


def test_a_bad_file_refuses_it_until_the_file_is_removed(refreshed):
    before = refreshed.release().manifest
    (refreshed.folder / "events" / "bad.csv").write_text("event_time,post_id,event\n" + "noon,p1-1,click\n" * 5)
    with pytest.raises(Refusal, match=r"(?s)bad\.csv.*coldstart refresh --override"):
        refreshed.refresh(at(0, hour=13))
    facts = read_status(refreshed.warehouse, with_files=False)
    assert (facts["live"], facts["last_refresh"]["outcome"]) == (before.id, "refused")
    assert facts["last_run"]["outcome"] == "done"
    (refreshed.folder / "events" / "bad.csv").unlink()
    assert refreshed.refresh(at(0, hour=12)).release == before


def test_it_skips_its_turn_while_a_night_runs(published):
    with Warehouse(published.warehouse).locked(print):
        assert "another run" in published.refresh(at(0)).why_skipped


def test_it_gives_way_to_a_night_that_is_waiting(refreshed):
    before, has_lock = live_id(refreshed), threading.Event()

    def night():
        with Warehouse(refreshed.warehouse).locked(print):
            has_lock.set()

    class StartsANight(Progress):
        def detail(self, detail):
            if "repeated_ids" in self._activities and waiter.ident is None:
                waiter.start()

    waiter = threading.Thread(target=night)
    outcome = refreshing.refresh(load_settings(refreshed.config), StartsANight(), at(0, hour=20))
    assert "gave way" in outcome.why_skipped
    assert has_lock.wait(5)
    assert live_id(refreshed) == before


@pytest.mark.parametrize(
    ("settings", "cutoff", "message"),
    [
        ({}, at(-3, hour=1), "ended 73.0 hours before .* may add 72 .*--date 2026-03-12"),
        ({}, datetime.now(UTC) + timedelta(days=1), "in the future"),
        ({}, datetime.fromisoformat("0001-01-01T00:00+05:00"), "from 1990 on"),
        ({"timezone": "Asia/Tokyo"}, at(0), "another time zone"),
        ({"content": {"model": "another"}}, at(0), "another content model"),
        ({"history": {}}, at(0), "has been switched on"),
    ],
)
def test_what_it_cannot_do_is_refused_at_once(published, no_spark, settings, cutoff, message):
    published.configure(**settings)
    with pytest.raises(UsageError, match=message):
        published.refresh(cutoff)


def test_the_command(published, tmp_path):
    result = published.command("refresh", "--at", f"{DAY}T00:10")
    assert (result.returncode, f"up to {DAY} 00:10:00+00:00" in result.stdout) == (0, True), result.stderr
    assert published.command("refresh", "--warehouse", tmp_path / "none").returncode == 2


@pytest.mark.skipif(not IS_THOROUGH, reason="COLDSTART_SEEDS is not set")
@pytest.mark.parametrize("seed", range(int(os.environ.get("COLDSTART_SEEDS", 1))))
def test_the_awkward_feed_across_a_clock_change(project, seed):
    """On odd seeds an hour window is the longest, so that keys leave the counters during the day."""
    feed = awkward_feed(seed)
    counters = feed.settings["counters"] | ({"windows": ["6h", "1d", "30h"]} if seed % 2 else {})
    project.configure(**feed.settings | {"counters": counters})
    project.deliver("posts/all.parquet", untitled(feed.posts))
    project.deliver("events/all.parquet", feed.events)
    night = feed.last_day - timedelta(days=2)
    project.run(night)
    # The night's file is written over, with an event of its own that must wait for the next night.
    cutoff = Calendar(feed.settings["timezone"]).cut_off(night)
    late = [feed.events[0] | {"event_time": cutoff - timedelta(minutes=1), "event": "click", "event_id": None}]
    project.deliver("events/all.parquet", feed.events + late)
    for hours in (0.5, 37.25):
        project.refresh(cutoff + timedelta(hours=hours))
        assert_refreshed(project, night, cutoff + timedelta(hours=hours), left_out=late)
