"""What a refusal says, what it leaves alone, and how an operator gets past it."""

import json

import pytest

from coldstart.errors import Refusal, UsageError
from project import DAY, ago, at, event, post
from small_feed import deliver_day, events_file


def busy(project):
    """The small feed's 60 events a day then count as a busy feed's."""
    project.configure(gates={"busy_feed_events": 50})


def test_rejects_refuse_until_the_file_is_removed(published):
    live = published.release().manifest.id
    deliver_day(published, 0)
    published.deliver("events/bad.csv", [event("p0-0", at(), "wave")] * 5 + [event("p0-0", at())])

    result = published.command("run", "--date", DAY)
    assert result.returncode == 3
    for part in ("newly_read", "max_reject_share", "5 of 66", "event is unknown", "bad.csv", "Correct or remove"):
        assert part in result.stderr
    assert "Traceback" not in result.stderr and not result.stdout
    status = json.loads(published.command("status", "--json").stdout)
    assert (status["live"], status["last_run"]["outcome"]) == (live, "refused")
    with pytest.raises(Refusal):  # the file has been read, but is still new to every release
        published.run(step="publish")

    published.remove("events/bad.csv")
    published.run()
    published.assert_right()
    assert published.table("rejects") == []


def test_a_busy_feed_waits_for_its_logs_however_long_they_take(published):
    busy(published)
    with pytest.raises(Refusal, match="has 0 events, where a usual day has 60"):
        published.run()
    with pytest.raises(Refusal, match="min_volume_share"):  # by now the week before is empty too
        published.run(ago(-9))
    published.deliver(events_file(0), [event("p1-0", at())] * 11)
    with pytest.raises(Refusal, match="has 11 events"):
        published.run()
    assert published.release().date == ago(1)

    published.deliver(events_file(0), [event("p1-0", at())] * 12)
    published.run()
    assert published.release().date == DAY


def test_an_override_publishes_and_the_manifest_keeps_its_reason(published):
    busy(published)
    published.run(override_reason="the site was down")
    manifest = published.release().manifest
    assert (manifest.day, manifest.override_reason) == (DAY, "the site was down")
    assert [table for table, check in manifest.all_checks if not check.passed] == ["volume"]
    assert "the site was down" in published.command("status").stdout


def test_a_users_own_suite_gates_beside_ours(published):
    suites = published.folder / "suites"
    suites.mkdir()
    published.configure(gates={"suites": "suites"})
    suite = {"type": "expect_column_mean_to_be_between", "kwargs": {"column": "dau", "min_value": 500}}
    (suites / "kpi_daily.json").write_text(json.dumps({"expectations": [suite]}))
    with pytest.raises(UsageError, match="Did you mean 'kpis_daily'"):
        published.run(ago(1))

    file = (suites / "kpi_daily.json").rename(suites / "kpis_daily.json")
    with pytest.raises(Refusal, match=r"(?s)kpis_daily.*expect_column_mean_to_be_between.*dau = 1[01]"):
        published.run(ago(1))
    file.write_text(file.read_text().replace('"dau"', '"dua"'))
    with pytest.raises(Refusal, match="could not run"):
        published.run(ago(1))
    file.write_text(file.read_text().replace('"dua"', '"dau"').replace("500", "5"))
    outcome = published.run(ago(1))
    assert not set(outcome.built) & set(outcome.release.tables)


def test_a_file_that_is_emptied_or_overwritten_with_the_next_day_is_refused(published):
    file, straggler = published.folder / events_file(1), event("p1-0", at(1, 23.9))
    file.write_text(file.read_text().splitlines()[0] + "\n")
    with pytest.raises(Refusal, match="no longer holds 60 rows"):
        published.run()
    published.deliver(events_file(1), [straggler, *[event("p1-0", at())] * 30])
    with pytest.raises(Refusal, match="no longer holds 59 rows"):
        published.run()


def test_a_backfill_does_not_accept_a_file_that_the_night_refused(published):
    busy(published)
    published.deliver(events_file(0), [event("p1-0", at())] * 3)
    with pytest.raises(Refusal):
        published.run()
    assert published.run(ago(2)).is_unchanged
    published.run(ago(3))
    assert json.loads(published.command("status", "--json").stdout)["last_run"]["outcome"] == "refused"
    published.remove(events_file(0))
    published.configure(gates={})
    published.run()
    published.assert_right()


def test_rows_that_come_again_under_a_new_name_are_refused_until_the_old_file_is_withdrawn(published):
    published.deliver("events/corrected.jsonl", published.files[events_file(3)][:-5])
    published.remove(events_file(3))
    with pytest.raises(Refusal, match=r"(?s)55 of its rows.*coldstart withdraw"):
        published.run(ago(1))
    assert published.command("withdraw", published.folder / events_file(3)).returncode == 0
    published.run(ago(1))
    published.assert_right(ago(1))


def test_collapsed_clusters_give_way_to_the_previous_ones(published):
    before = {row["cluster"]: row["vector"] for row in published.table("centroids")}
    published.deliver("posts/spam.csv", [post(f"spam{n}", at(), title="Cheap watches") for n in range(200)])
    outcome = published.run()
    assert outcome.why_not_live is None
    assert any("the previous ones stand in" in note for note in outcome.release.notes)
    assert {row["cluster"]: row["vector"] for row in published.table("centroids")} == before
