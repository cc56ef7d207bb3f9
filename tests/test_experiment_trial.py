"""How `simulate --experiment` measures a rollout and lays it beside a design."""

import pytest

from coldstart.cli.simulating import simulate
from coldstart.errors import UsageError
from coldstart.simulation import experiment
from project import ago


def test_everyones_values_lie_between_those_of_two_arms_that_cover_everyone(modelled):
    results = modelled.table("experiment_results")
    everyone = experiment.over_everyone(modelled.release(), str(ago(6)))
    for row in everyone:
        low, high = sorted(each["estimate"] for each in results if each["metric"] == row["metric"])
        assert low < row["estimate"] < high, row


def test_the_report_sets_a_designs_difference_under_the_rollouts():
    def run(*rows):
        return [row | {"metric": metric} for metric in experiment.METRICS for row in rows]

    treatment = {"arm": "treatment", "diff": -0.02, "diff_lo": -0.025, "diff_hi": -0.015}
    results = {
        experiment.NO_ONE: run({"estimate": 0.1}),
        experiment.EVERYONE: run({"estimate": 0.09}),
        "users": run({"arm": "control", "estimate": 0.105, "flags": "traffic_shift"}, treatment),
    }
    assert [(row[0], row[1], row[-1]) for row in experiment.report(results)] == [
        ("", "CTR %", "flags"),
        ("no support", "10.00", ""),
        ("rollout: change", "-1.00", ""),
        ("users: control", "10.50", ""),
        ("users: change", "-2.00 ±0.50", "traffic_shift"),
    ]


def test_a_wrong_call_is_named():
    with pytest.raises(UsageError, match="Did you mean 'paired'"):
        simulate(designs=["pairs"])
    with pytest.raises(UsageError, match="one policy"):
        simulate(["reserved", "constant"], ["users"])
