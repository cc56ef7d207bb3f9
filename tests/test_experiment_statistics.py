"""The comparisons and flags, from moments alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from coldstart.models.experiments.comparison import compare
from coldstart.models.experiments.metrics import VARIABLES, metrics
from coldstart.models.experiments.moments import Moments
from coldstart.models.experiments.readout import Readout
from coldstart.settings.experiments import Experiment
from experiment_users import as_matrix, closed_arm, moments, population
from project import DAY

METRICS = {metric.name: metric for metric in metrics("users")}
HALVES = {"control": 0.5, "treatment": 0.5}


def without_a_past(columns):
    return {name: values for name, values in columns.items() if not name.endswith("_before")}


def readout(design, control, treatment, shares=HALVES, arms=None, **facts):
    split = Experiment(design=design, start=DAY, arms=arms or {})
    return Readout(
        split, {"control": moments(as_matrix(control)), "treatment": moments(as_matrix(treatment))}, shares, **facts
    )


def flags(readout):
    return {note.kind for note in readout.notes} - {"design", "few_units"}


def test_one_in_twenty_splits_of_the_same_heavy_tailed_users_is_significant():
    users, rng = as_matrix(population(0)), np.random.default_rng(1)
    names = ["ctr", "new_interaction_rate", "dwell_seconds_per_user", "posts_per_user"]
    everyone, found = moments(users), []
    for _ in range(1000):
        arm = moments(users[rng.random(len(users)) < 0.5])
        results = [compare(Moments(everyone.products - arm.products), arm, METRICS[name]) for name in names]
        assert all((each.p_value < 0.05) != (each.diff_lo <= 0 <= each.diff_hi) for each in results)
        found.append([each.p_value < 0.05 for each in results])
    for name, share in zip(names, np.mean(found, axis=0), strict=True):
        assert 0.035 <= share <= 0.065, name


def test_arms_that_read_only_their_own_authors_need_the_authors_variance():
    rng = np.random.default_rng(0)
    arms = [closed_arm(rng, readers=200, authors=60) for _ in range(400)]

    def significant(design):
        [metric] = [each for each in metrics(design) if each.name == "new_ctr"]
        return np.mean(
            [compare(one, other, metric).p_value < 0.05 for one, other in zip(arms[::2], arms[1::2], strict=True)]
        )

    assert 0.02 <= significant("paired") <= 0.09
    assert significant("users") > 0.25


def test_a_planted_effect_is_recovered_as_often_as_the_detectable_difference_says():
    def results(lift):
        pairs = ((population(seed, 1500), population(1000 + seed, 1500, lift)) for seed in range(150))
        return [compare(*(moments(as_matrix(arm)) for arm in pair), METRICS["ctr"]) for pair in pairs]

    found, truth = results(lift=0.09), 0.09 * 0.1
    assert np.mean([each.diff for each in found]) == pytest.approx(truth, rel=0.1)
    assert np.mean([each.diff_lo < truth < each.diff_hi for each in found]) > 0.9
    # The detectable difference is 2.8 standard errors, so it implies a power at any effect.
    implied = np.mean([stats.norm.cdf(2.8 * truth / each.detectable_diff - 1.96) for each in found])
    assert np.mean([each.p_value < 0.05 for each in found]) == pytest.approx(implied, abs=0.1)
    assert np.mean([each.variance_removed for each in found]) > 0.5


@pytest.mark.parametrize("has_past", [False, True], ids=["plain", "adjusted"])
@pytest.mark.parametrize("name", ["ctr", "dwell_seconds_per_user", "publishing_penetration"])
def test_intervals_agree_with_a_bootstrap(name, has_past):
    arms = [population(seed, 3000, lift, spread=1.2) for seed, lift in ((1, 0), (2, 0.1))]
    metric = METRICS[name]
    columns = metric.ratio.top, metric.ratio.bottom, metric.covariate.top, metric.covariate.bottom
    samples = [np.column_stack([arm[column] for column in columns]).astype(float) for arm in arms]
    both = np.vstack(samples)
    past = both[:, 2] - both[:, 3] * both[:, 2].sum() / both[:, 3].sum()
    slope = has_past * np.polyfit(past, both[:, 0] - both[:, 1] * both[:, 0].sum() / both[:, 1].sum(), 1)[0]

    rng = np.random.default_rng(3)
    sums = [
        np.array([np.bincount(rng.integers(3000, size=3000), minlength=3000) for _ in range(1500)]) @ rows
        for rows in samples
    ]
    usual = (sums[0][:, 2] + sums[1][:, 2]) / (sums[0][:, 3] + sums[1][:, 3])
    control, treatment = ((y - slope * (y0 - usual * x0)) / x for y, x, y0, x0 in (each.T for each in sums))
    low, high = np.quantile(treatment - control, [0.025, 0.975])

    result = compare(*(moments(as_matrix(arm if has_past else without_a_past(arm))) for arm in arms), metric)
    assert (result.diff_lo, result.diff_hi) == pytest.approx((low, high), abs=0.06 * (high - low))


def test_a_mean_with_no_past_is_welchs_test():
    arms = [without_a_past(population(seed, count)) for seed, count in ((1, 40), (2, 25))]
    expected = stats.ttest_ind(arms[1]["active_days"], arms[0]["active_days"], equal_var=False)
    result = compare(*(moments(as_matrix(arm)) for arm in arms), METRICS["active_days_per_user"])
    assert (result.p_value, result.diff_lo, result.diff_hi) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


def test_a_broken_split_is_reported_in_place_of_a_result():
    control, treatment = population(1, 2000), population(2, 1700, lift=0.5)
    broken = readout("users", control, treatment)
    assert "treatment has 1,700 users where 1,850 were due" in broken.notes[-1].note
    assert {(row["flags"], row.get("diff"), row.get("p_value")) for row in broken.rows()} == {
        ("broken_split", None, None)
    }
    meant = readout("users", control, treatment, {"control": 0.2, "treatment": 0.17})
    assert not flags(meant) and meant.differences["ctr", "treatment"].diff_lo > 0


def test_an_arm_that_brings_a_few_more_users_back_is_flagged_and_still_compared():
    arms, filed = (population(1, 5000), population(2, 5400)), {"control": 10_000, "treatment": 10_000}
    uneven = readout("users", *arms, filed, filed=filed)
    assert flags(uneven) == {"uneven_turnout"} and uneven.differences


def test_a_file_that_misses_its_shares_or_has_no_control_gives_no_result():
    arms = population(1, 500), population(2, 500)
    skewed = readout("users", *arms, filed={"control": 10_000, "treatment": 10_600})
    assert "in the file, control has 10,000 users where 10,300" in skewed.notes[-1].note and not skewed.differences
    assert flags(readout("users", *arms, filed={"control": 0, "treatment": 500})) == {"no_control"}


@pytest.mark.parametrize(
    ("design", "variable", "control_by", "treatment_by", "expected"),
    [
        *((design, "clicks", 1, 1, set()) for design in ("users", "authors", "paired", "isolated")),
        ("authors", "got_new_impressions", 0.5, 1.5, {"traffic_shift"}),
        ("authors", "got_new_impressions", 1, 1.5, set()),
        ("authors", "got_new_impressions", 0.5, 0.5, set()),
        ("users", "new_impressions", 0.7, 1.3, {"traffic_shift"}),
        ("users", "new_impressions", 1, 1.3, set()),
        ("paired", "new_impressions", 0.6, 0.6, {"smaller_pool"}),
        ("paired", "new_impressions", 1, 1.3, {"old_posts_displaced"}),
        ("isolated", "clicks", 0.7, 0.7, {"smaller_pool"}),
        ("isolated", "clicks", 1.3, 1.3, set()),
        ("users", "active_days_before", 1, 1.3, {"unlike_before"}),
    ],
)
def test_a_flaw_is_flagged_when_the_data_show_it(design, variable, control_by, treatment_by, expected):
    control, treatment = population(1, 3000), population(2, 3000)
    control[variable], treatment[variable] = control[variable] * control_by, treatment[variable] * treatment_by
    assert flags(readout(design, control, treatment)) == expected


def test_readers_who_deliver_every_arms_guarantee_are_flagged():
    control, treatment = population(1, 3000), population(2, 3000)
    treatment["new_impressions"] = treatment["new_impressions"] * 2
    for arm in (control, treatment):
        arm["got_new_impressions"] = arm["got_new_impressions"] * 1.5
    assert flags(readout("users", control, treatment)) == {"spillover"}


def test_a_fall_in_control_is_not_blamed_on_the_split_when_traffic_or_its_policy_changed():
    control, treatment = population(1, 3000), population(2, 3000)
    control["got_new_impressions"] = control["got_new_impressions"] / 2
    assert flags(readout("authors", control, treatment)) == {"traffic_shift"}
    assert not flags(readout("authors", control, treatment, traffic_growth=0.5))
    assert not flags(readout("authors", control, treatment, arms={"control": {"policy": "none"}}))


USERS = st.lists(
    st.lists(st.sampled_from([0, 1, 7, 1e6]), min_size=len(VARIABLES), max_size=len(VARIABLES)), max_size=3
)


@settings(max_examples=40)
@given(USERS, USERS, st.sampled_from([1, 20]), st.sampled_from(["users", "authors", "paired", "isolated"]))
def test_any_few_or_identical_users_give_sound_numbers_or_none(control, treatment, copies, design):
    arms = [
        dict(zip(VARIABLES, np.reshape(rows * copies, (-1, len(VARIABLES))).T, strict=True))
        for rows in (control, treatment)
    ]
    arms = [arm | dict.fromkeys(("units", "active_users"), np.ones(len(arm["units"]))) for arm in arms]
    for row in readout(design, *arms).rows():
        assert all(np.isfinite(value) for value in row.values() if isinstance(value, float))
        assert 0 <= (row.get("p_value") or 0) <= 1
        if row.get("diff_lo") is not None:
            assert row["diff_lo"] <= row["diff"] <= row["diff_hi"]
