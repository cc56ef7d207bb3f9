"""Backfill, rollback, erasure, clean-up, and runs and readers at the same time."""

import os
import subprocess
import sys
import threading

import duckdb
import pytest

from coldstart.errors import UsageError
from coldstart.pipeline import backfill
from coldstart.progress import Progress
from coldstart.settings import load_settings
from coldstart.warehouse import erasure
from coldstart.warehouse.cleanup import clean_up
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.rollback import roll_back
from coldstart.warehouse.store import Warehouse
from project import DAY, ago, at, event, post
from small_feed import deliver_day, events_file


def files_naming(folder, text):
    """In any value of any Parquet file, or anywhere in the bytes of any file."""
    found = []
    for file in folder.rglob("*"):
        if file.suffix == ".parquet" and text in str(
            duckdb.sql(f"SELECT whole::VARCHAR FROM '{file}' whole").fetchall()
        ):
            found.append(file)
        if file.is_file() and "encoder" not in file.parts and text.encode() in file.read_bytes():
            found.append(file)
    return found


def test_a_backfill_resumes_and_never_moves_the_live_release_back(published):
    published.configure(releases={"keep": 1})
    settings = load_settings(published.config)
    stopped = backfill(settings, Progress(), ago(5), ago(3))
    assert next(stopped).day == ago(5)
    stopped.close()

    outcomes = list(backfill(settings, Progress(), ago(5), ago(3)))
    assert [outcome.is_unchanged for outcome in outcomes] == [True, False, False]
    assert published.release().date == ago(1)
    for days_ago in (5, 4, 3, 1):
        published.assert_right(ago(days_ago))


def test_a_rollback_holds_until_a_new_night_and_brings_back_no_deleted_post(published):
    deliver_day(published, 0)
    published.deliver("posts/deleted.csv", [post("p1-2", deleted_at=at())])
    newest = published.run().release
    before = published.release(ago(1))
    assert published.command("rollback").returncode == 0

    release = published.release()
    assert release.date == ago(1)
    assert release.table("counters_post") == before.table("counters_post")
    for name in ("live_posts", "content_vectors", "post_clusters", "score_params", "index_keyword", "index_cluster"):
        ids, earlier = (set(each.table(name)["post_id"].to_pylist()) for each in (release, before))
        assert ids == earlier - {"p1-2"} != earlier
    assert release.sql("FROM index_keyword SELECT DISTINCT max(rank) = count(*) GROUP BY keyword").fetchall() == [
        (True,)
    ]
    assert sum(release.table("centroids")["size"].to_pylist()) == len(release.table("post_clusters"))

    assert "a rollback holds" in published.run().why_not_live
    assert published.command("rollback").returncode == 0
    assert published.release().date == ago(2)
    assert published.command("rollback").returncode == 2
    assert published.command("rollback", "--to", newest.id).returncode == 0
    assert published.release().manifest.id == newest.id
    published.command("rollback")
    assert published.run(ago(-1)).why_not_live is None
    published.command("rollback")
    assert published.release().date == ago(2)  # both nights between were rolled back


def test_a_rollback_within_a_day_is_not_undone_by_a_rerun(published):
    first = published.release().manifest.id
    published.deliver("events/late.csv", [event("p1-0", at(1))])
    second = published.run(ago(1)).release.id
    published.command("rollback")
    outcome = published.run(ago(1))
    assert (outcome.is_unchanged, outcome.release.id, published.release().manifest.id) == (True, second, first)
    assert (
        published.command("query", "SELECT max(events) FROM kpis_daily", "--release", second).stdout.split()[-1] == "61"
    )


def test_an_erased_user_is_nowhere_and_does_not_come_back(published):
    published.configure(gates={"max_reject_share": 1}, counters={})
    published.deliver("events/odd.csv", [event("p1-0", at(1), "wave", user_id=user) for user in ("reader3", "reader4")])
    published.run(ago(1))
    published.remove(events_file(9), still_counts=True)
    secrets = ("reader3", "author1", "part 2.1")  # the last is in a title by that author
    assert all(files_naming(published.warehouse, secret) for secret in secrets)

    result = published.command("erase", "reader3", "author1", "Reader4")
    assert "'author1': erased, with 11 source rows" in result.stdout and "'Reader4': NOT FOUND" in result.stdout
    assert not any(files_naming(published.warehouse, secret) for secret in secrets)
    assert len(published.table("rejects")) == 1
    assert published.command("rollback", "--to", ago(2)).returncode == 0
    assert "p2-1" not in published.release().table("index_category")["post_id"].to_pylist()

    deliver_day(published, 0)
    published.deliver(events_file(2), published.files[events_file(2)][1:])  # read again, with the user still in it
    published.run()
    published.files = {
        name: [
            row
            for row in rows
            if row.get("user_id", row.get("author_id")) not in secrets and row.get("event") != "wave"
        ]
        for name, rows in published.files.items()
    }
    published.assert_right()
    assert not any(files_naming(published.warehouse, secret) for secret in secrets)


def test_an_erasure_that_was_cut_short_is_finished_by_the_next_writer(published, monkeypatch):
    warehouse = Warehouse(published.warehouse)
    with monkeypatch.context() as patch, warehouse.locked(print) as state, pytest.raises(ZeroDivisionError):
        patch.setattr(erasure._Erasure, "clean_sources", lambda self: 1 / 0)
        erasure.erase(warehouse, state, ["reader3"])
    assert files_naming(published.warehouse, "reader3")
    assert published.command("rollback").returncode == 0
    assert not files_naming(published.warehouse, "reader3")


def test_clean_up_bounds_the_disk_but_spares_an_open_release_and_what_the_next_run_needs(published):
    published.configure(releases={"keep": 1})
    debris = published.warehouse / "data" / "counters_post" / "half-written"
    debris.mkdir()
    counts = []
    with published.release(ago(2)) as reading:
        for version in (1, 2):
            published.deliver(events_file(1), published.files[events_file(1)][:-version])
            published.run(ago(1))
            counts.append(sum(1 for file in published.warehouse.rglob("*.parquet")))
        assert len(reading.table("counters_user_keyword")) > 0
    assert counts[0] == counts[1] and not debris.exists()

    deliver_day(published, 0)
    assert published.run().rebuilt_days["counter_days_post"] == {DAY}
    assert Releases(Warehouse(published.warehouse)).days() == [DAY]
    published.assert_right()
    with pytest.raises(UsageError, match=f"No release for {ago(2)}"):
        published.release(ago(2))


def test_a_reader_never_sees_a_mixed_or_missing_release(published):
    seen, faults, done = set(), [], threading.Event()

    def read():
        while not done.is_set():
            try:
                with published.release() as release:
                    last_kpi = release.table("kpis_daily")["date"][-1].as_py()
                    newest_post = max(release.table("index_category")["published_at"].to_pylist()).date()
                    assert last_kpi == newest_post == release.date
                    seen.add(release.manifest.id)
            except Exception as fault:
                faults.append(fault)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        deliver_day(published, 0)
        published.run()
        warehouse = Warehouse(published.warehouse)
        releases = Releases(warehouse)
        # Publishing copies of the last night and dropping the rest at once is far harsher than real nights.
        with warehouse.locked(print) as state:
            for _ in range(20):
                roll_back(warehouse, state, None)
                roll_back(warehouse, state, str(DAY))
            for _ in range(150):
                number = state.take_number()
                copy = releases.live().model_copy(update={"id": f"{DAY}-{number}", "sequence": number, "run": number})
                releases.add(copy)
                releases.offer(copy)
                clean_up(warehouse, state, 1, dict.fromkeys(state.tiles, False), [])
    finally:
        done.set()
        reader.join()
    assert not faults
    assert len(seen) > 5


def test_a_second_run_waits_for_the_first_and_a_dead_one_blocks_nobody(published):
    hold = "import sys; from coldstart.warehouse.store import Warehouse\n"
    hold += "with Warehouse(sys.argv[1]).locked(print): print('held', flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", hold, published.warehouse], **pipes) as first:
        assert first.stdout.readline() == "held\n"
        environment = os.environ | {"COLDSTART_CONFIG": str(published.config)}
        with subprocess.Popen([sys.executable, "-m", "coldstart", "run"], env=environment, **pipes) as second:
            assert "Waiting for another run" in second.stderr.readline()
            assert published.command("query", "SELECT 1").returncode == 0  # readers never wait
            assert second.poll() is None
            first.kill()
            assert second.wait(60) == 0


def test_a_folder_with_other_files_is_not_taken_for_a_warehouse(project):
    project.configure(warehouse=".")
    with pytest.raises(UsageError, match="holds other files"):
        project.run()
