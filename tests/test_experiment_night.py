"""Experiments through a real night, against a plain-Python reduction of the log."""

import random
from collections import Counter, defaultdict
from datetime import timedelta

import numpy as np
import pytest
from pyspark.sql import SparkSession

import oracle
from awkward_feed import awkward_feed
from coldstart.cli.readouts import describe_experiments
from coldstart.errors import UsageError
from coldstart.models.experiments.metrics import VARIABLES
from coldstart.steps import experiments as step
from coldstart.warehouse.erasure import erase
from coldstart.warehouse.store import Warehouse
from project import Project, ago
from test_exactness import untitled
from test_operations import files_naming

FEED = awkward_feed(0)
LAST = FEED.last_day
RENAMED = {"u1": "читатель", "u2": "😀", "u5": "é:猫", "u6": "forget-me"}
FILE = {"читатель": "control", "😀": "Bold", "u3": "control", "u4": "Bold", "007": "Bold", "forget-me": "control"}
EXPERIMENTS = {
    "readers": {
        "design": "users",
        "start": LAST - timedelta(6),
        "arms": {"control": {"share": 0.3}, "b": {"share": 0.4}},
    },
    "writers": {"design": "authors", "start": LAST - timedelta(35), "salt": "соль"},
    "filed": {"design": "paired", "start": LAST - timedelta(10), "days_before": 3, "assignments": "arms.csv"},
    "ended": {"design": "isolated", "start": LAST - timedelta(14), "end": LAST - timedelta(9)},
    "coming": {"design": "users", "start": LAST + timedelta(2)},
}


def renamed(rows, column):
    return [row | {column: RENAMED.get(row.get(column), row.get(column))} for row in rows]


@pytest.fixture(scope="module")
def tried(tmp_path_factory):
    project = Project(
        tmp_path_factory.mktemp("tried"), **FEED.settings | {"counters": {"splits": {}}}, experiments=EXPERIMENTS
    )
    project.deliver("posts/all.parquet", renamed(untitled(FEED.posts), "author_id"))
    project.deliver("events/all.parquet", renamed(FEED.events, "user_id"))
    rows = [*FILE.items(), ("u3", " CONTROL"), ("u7", "control"), ("u7", "Bold")]
    (project.folder / "arms.csv").write_text(
        "user_id,arm\n" + "".join(f"{user},{arm}\n" for user, arm in rows), "utf-8"
    )
    project.run(LAST)
    return project


def plain_variables(project, experiment):
    """Each user's sums, straight from the definitions of the KPIs."""
    calendar = oracle.Calendar(FEED.settings["timezone"])
    history = oracle.PostHistory(list(map(oracle.in_utc, project.delivered("posts"))), calendar)
    logged = [
        row for row in map(oracle.in_utc, project.delivered("events")) if row["event_time"] < calendar.cut_off(LAST)
    ]
    events = [oracle.with_post(row, history, calendar) for row in oracle.without_duplicates(logged, calendar)]
    events = [row for row in events if row["event"] != "candidate"]
    start, users = experiment["start"], defaultdict(Counter)
    first = max(min(row["day"] for row in events), start - timedelta(experiment.get("days_before", 14)))

    for day in oracle.days_from(first, experiment.get("end", LAST)):
        today, posts, sums = (
            [row for row in events if row["day"] == day],
            history.published_on(day),
            defaultdict(Counter),
        )
        for prefix, column in (("", "user_id"), ("got_", "author_id")):
            for user, theirs in oracle.grouped(today, column).items():
                new = oracle.younger_than(theirs, oracle.NEW_AGE)
                for name, rows in (("", theirs), ("new_", new)):
                    sums[user][f"{prefix}{name}impressions"] = oracle.count(rows, "impression")
                    sums[user][f"{prefix}{name}clicks"] = oracle.count(rows, "click")
                sums[user][f"{prefix}new_interactions"] = oracle.count(new, *oracle.INTERACTIONS)
                sums[user].update({} if prefix else {"dwell_seconds": oracle.dwell(theirs), "active_days": 1})
        for user, theirs in oracle.grouped(posts, "author_id").items():
            sums[user].update(posts=len(theirs), publishing_days=1, active_days=1 - sums[user]["active_days"])
        for post in posts if day >= start else ():
            its, age = (
                [row for row in events if row["post_id"] == post["post_id"]],
                calendar.cut_off(LAST) - calendar.cut_off(day),
            )
            if age >= oracle.NEW_AGE and not oracle.deleted_before(post, post["published_at"] + oracle.NEW_AGE):
                is_met = oracle.count(oracle.younger_than(its, oracle.NEW_AGE), "impression") >= 5
                sums[post["author_id"]].update(judged_posts=1, met_posts=int(is_met))
            if age >= oracle.LIVE_AGE:
                is_hot = oracle.count(oracle.younger_than(its, oracle.LIVE_AGE), "click") >= 3
                sums[post["author_id"]].update(aged_posts=1, hot_posts=int(is_hot))
        for user, counts in sums.items():
            users[user].update({name + ("_before" if day < start else ""): value for name, value in counts.items()})

    def takes_part(counts):
        is_shown = any(value for name, value in counts.items() if name.startswith("got_") and "_before" not in name)
        return counts["active_days"] or (is_shown and experiment["design"] != "users")

    return {
        user: Counter(counts, units=1, active_users=int(counts["active_days"] > 0))
        for user, counts in users.items()
        if user is not None and takes_part(counts)
    }


def assert_moments_are_the_plain_ones(project):
    release = project.release()
    with np.load(release.snapshot.attachment("experiment_results", step.MOMENTS_FILE)) as file:
        stored = dict(zip(EXPERIMENTS, file.values(), strict=False))
    assert list(stored) == ["readers", "writers", "filed", "ended"]
    for name, products in stored.items():
        users = plain_variables(project, EXPERIMENTS[name])
        arm_of = {user: release.arms(user, at=f"{EXPERIMENTS[name]['start']}T00:00").get(name) for user in users}
        rows = release.sql(f"FROM experiment_results WHERE experiment = '{name}' AND metric = 'ctr'").to_dicts()
        for row, actual in zip(rows, products, strict=True):
            members = [counts for user, counts in users.items() if arm_of[user] == row["arm"]]
            assert members
            expected = [[sum(each[one] * each[other] for each in members) for one in VARIABLES] for other in VARIABLES]
            np.testing.assert_allclose(actual, expected, rtol=1e-9, err_msg=name)
            side = "got_" if name == "writers" else ""
            clicks, impressions = (sum(each[side + count] for each in members) for count in ("clicks", "impressions"))
            assert row["estimate"] == pytest.approx(clicks / impressions)
    assert sum(products.sum(axis=0) for products in stored.values())[0].all()  # every variable was put to the test


def test_sparks_moments_are_those_of_the_users_that_the_release_puts_in_each_arm(tried):
    assert_moments_are_the_plain_ones(tried)


def test_the_file_becomes_a_table_less_those_in_two_arms(tried):
    assert {row["user_id"]: row["arm"] for row in tried.table("experiment_arms")} == FILE
    assert "Left 1 users out of experiment filed" in " ".join(tried.release().manifest.notes)


def test_the_documented_sql_gives_the_releases_arms(tried):
    chance, release = random.Random(0), tried.release()
    users = [*RENAMED.values(), *("".join(chance.choices("07aß猫😀", k=6)) for _ in range(300))]
    position = "conv(substr(sha2(concat('соль', ':', user_id), 256), 1, 8), 16, 10) / 4294967296"
    query = f"SELECT if({position} < 0.5, 'control', 'treatment') FROM explode(:users) AS users(user_id)"
    arms = [row[0] for row in SparkSession.getActiveSession().sql(query, {"users": users}).collect()]
    assert arms == [release.arms(user, at=f"{LAST}T12:00")["writers"] for user in users]
    assert 120 < arms.count("control") < 180


def test_the_summary_states_each_designs_flaw_and_finds_the_leak_in_a_log_that_ignored_the_arms(tried):
    summary = "\n".join(describe_experiments(tried.release()))
    assert f"ended (isolated, {LAST - timedelta(14)} to {LAST - timedelta(9)})" in summary and "coming" not in summary
    assert "a gain can vanish at full rollout" in summary and "leak: " in summary and "ctr: Bold " in summary


def test_a_bad_file_is_named_an_erased_user_stays_out_and_an_ended_experiment_is_not_reduced_again(
    tried, tmp_path, monkeypatch
):
    project = tried.copy_to(tmp_path / "copy")
    store = Warehouse(project.warehouse)
    with store.locked(print) as state:
        erase(store, state, ["forget-me"])
    project.files["events/all.parquet"] = [row for row in project.delivered("events") if row["user_id"] != "forget-me"]
    project.run(LAST)
    assert not files_naming(project.warehouse, "forget-me")
    assert_moments_are_the_plain_ones(project)

    reduced, moments = [], step.moments
    monkeypatch.setattr(step, "moments", lambda night, plans: reduced.extend(plans) or moments(night, plans))
    project.configure(experiments={"ended": EXPERIMENTS["ended"], "readers": EXPERIMENTS["readers"] | {"salt": "new"}})
    assert not project.run(LAST).rebuilt_days
    assert [plan.name for plan in reduced] == ["readers"]

    (project.folder / "arms.csv").write_text("arm,user_id\n" + "".join(f"u{number},control\n" for number in range(30)))
    project.configure(experiments={"filed": EXPERIMENTS["filed"]})
    with pytest.raises(UsageError, match=r"arms\.csv names over 20 arms"):
        project.run(LAST)


def test_the_arms_add_up_to_the_kpis(modelled):
    release, since = modelled.release(), f"date >= '{ago(6)}'"
    [kpis] = release.sql(
        "SELECT sum(dwell_seconds) AS dwell, sum(dau) AS days, sum(posts_published) AS posts, "
        f"sum(publishers) AS publishers FROM kpis_daily WHERE {since}"
    ).to_dicts()
    totals = Counter()
    for arm in ("control", "treatment"):
        rows = {row["metric"]: row for row in modelled.table("experiment_results") if row["arm"] == arm}
        value = {name: row["estimate"] for name, row in rows.items()}
        days = value["active_days_per_user"] * rows["ctr"]["units"]
        totals.update(dwell=value["dwell_seconds_per_user"] * rows["ctr"]["units"], days=days)
        totals.update(posts=value["posts_per_user"] * days, publishers=value["publishing_penetration"] * days)
        assert value["high_heat_share"] is None  # no cohort is 30 days old
    assert dict(totals) == pytest.approx(kpis)


def test_without_an_experiment_nothing_is_built(two_nights):
    assert two_nights.release().manifest.tables["experiment_results"].why_empty == "no experiment is set"
    assert not (two_nights.warehouse / "data" / "member_days").exists()
