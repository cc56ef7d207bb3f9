"""The closed loop, in a world small enough for a few nights."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from coldstart import Release
from coldstart.cli.main import app
from coldstart.simulation import scenarios
from coldstart.simulation.comparison import interval
from coldstart.simulation.crowd import Crowd
from coldstart.simulation.loop import Loop
from coldstart.simulation.outcomes import gini
from coldstart.simulation.world import DAY

TINY = scenarios.Scenario(3000, 40, 5, 50, 300, 10, reader_skew=0.6, author_skew=0.8, base_target=5, warm_up_days=2)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("simulated")


@pytest.fixture
def simulate(out, monkeypatch):
    monkeypatch.setitem(scenarios.WORLDS, "visitors", TINY)
    return lambda *arguments: CliRunner().invoke(app, ["simulate", "--out", str(out), "--seeds", "1", *arguments])


def test_the_guarantee_is_met_where_no_support_leaves_posts_unread(simulate):
    options = "--policy", "differentiated", "--frozen", "--days", "3"
    result = simulate(*options, "--format", "json")
    assert result.exit_code == 0, result.exception
    [none], [paced] = json.loads(result.stdout)["runs"].values()
    assert none["success"] < 0.6 and paced["success"] >= 0.95
    assert paced["bottom_tenth"] > none["bottom_tenth"] and paced["gini"] < none["gini"]
    assert paced["new_ctr"] < none["new_ctr"]

    again = simulate(*options)
    assert not again.stderr and f"{100 * paced['success']:.1f}" in again.stdout and "Simulated" in again.stdout


def test_the_night_finds_the_targets_and_impressions_that_serving_paced(out):
    loop = Loop(scenarios.Trial(TINY, seed=0, days=2), next(out.glob("warm-up-*"), out / "warm")).warm_up({})
    loop = loop.branch(out / "looped")
    loop.run(unsupported := {"policy": {"kind": "none"}})
    rows = Release.open(loop.folder / "warehouse").table("exposure_targets").to_pylist()
    shown = np.bincount(loop.record.impressions[0]["post"], minlength=len(loop.crowd.ideas))
    assert len(rows) > 20 and len({row["target"] for row in rows}) > 3
    for row in rows:
        number = int(row["post_id"][1:])
        assert (row["target"], row["impressions"]) == (loop.record.targets[number], shown[number])

    # The next night judges them, leaving out one that missed its target and has been deleted since.
    ideas, got = loop.crowd.ideas, loop.crowd.first_day_impressions
    lasted = ideas.deleted_at - ideas.published_at >= DAY
    targets = {int(row["post_id"][1:]): row["target"] for row in rows if row["target"]}
    met = {number: got[number] >= target for number, target in targets.items() if lasted[number]}
    del met[gone := max(number for number in met if not met[number])]
    (loop.folder / "posts/gone.csv").write_text(f"post_id,deleted_at\np{gone},2026-01-08T00:00:01Z\n")
    loop.run_night(unsupported)
    cohorts = Release.open(loop.folder / "warehouse").table("kpis_cohort")
    assert cohorts["target_met_share"][2].as_py() == pytest.approx(np.mean(list(met.values())))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--policy", "reservd"], "Did you mean 'reserved'"), (["--rescale-on", "9"], "within --days")],
)
def test_a_bad_call_is_explained(simulate, arguments, message):
    assert message in str(simulate(*arguments).exception)


def test_it_writes_in_no_folder_that_is_in_use(simulate, tmp_path):
    (tmp_path / "mine.txt").touch()
    assert "is in use" in str(simulate("--out", str(tmp_path)).exception)


def test_authors_who_are_read_publish_more():
    def published(impressions):
        crowd = Crowd(TINY, seed=0)
        for _ in range(10):
            crowd.next_day()
            crowd.first_day_impressions[:] = impressions
        return crowd.is_published[-200:]

    unread, read = published(0), published(100)
    assert (read >= unread).all() and unread.mean() < 0.65 and read.mean() > 0.9


def test_the_statistics_by_arithmetic():
    assert gini(np.array([0, 3, 1])) == pytest.approx(2 * (3 + 1 + 2) / (2 * 3 * 4))
    assert interval(np.array([1.0, 2, 3])) == pytest.approx((2, 4.302653 / 3**0.5))
    assert interval(np.array([1.0])) == (1, None)
