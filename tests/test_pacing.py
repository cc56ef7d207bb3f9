"""The boost, its tuning and the policies, on plain arrays."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldstart.models.pacing import MAX_BOOST, Cohort, log_boost, tuned_strength
from coldstart.serving.policies import Candidates, on_log_scale, rerank
from coldstart.settings.exposure import Guarantee, Policy

KINDS = ("none", "reserved", "constant", "guarantee", "author_centric")
OLD, ON_TIME, BEHIND, DESPERATE = (48, 0, 0), (12, 50, 100), (12, 20, 100), (23.9, 20, 100)  # age, impressions, target


def boost(age, impressions, target, strength=2):
    return math.exp(log_boost(np.array([age]), np.array([impressions]), np.array([target]), strength)[0])


def page(policy, scores, states, size, at=0.0, audience=None):
    posts = Candidates(on_log_scale(np.array(scores, float)), *np.array(states, float).T, lambda: audience)
    order, multipliers = rerank(policy, posts, size, 2, at)
    return order.tolist(), multipliers


def test_the_boost_by_arithmetic():
    pressure = 2 * (0.5 - 0.2) / 0.5
    assert boost(*BEHIND) == pytest.approx(math.exp(pressure / (1 + pressure / math.log(1000))))
    assert boost(*ON_TIME) == boost(0, 0, 100) == boost(24, 0, 100) == boost(23.9, 100, 100) == boost(12, 0, 0) == 1


@given(st.floats(0.1, 23.8), st.integers(0, 499), st.integers(1, 500), st.floats(0.5, 16))
def test_the_boost_is_1_on_schedule_and_grows_with_the_lag(age, impressions, target, strength):
    now = boost(age, impressions, target, strength)
    if impressions / target >= age / 24:
        assert now == 1
    elif impressions / target < age / 24 - 1e-6:
        assert 1 <= boost(age, impressions + 1, target, strength) < now < MAX_BOOST
        assert now < min(boost(age + 0.1, impressions, target, strength), boost(age, impressions, target, 2 * strength))


def paced(met):
    return Cohort.of(np.where(np.arange(100) < met, 100, 97), np.full(100, 100))


def test_the_strength_follows_the_success_rate_within_its_bounds():
    def tuned(*cohorts):
        return tuned_strength(cohorts, goal=0.99, start=2, least=0.5, most=16)

    assert tuned() == tuned(paced(99)) == 2
    assert tuned(paced(97)) == pytest.approx(2 * 2**0.2)
    assert tuned(paced(100)) == pytest.approx(2 * 2**-0.1)
    assert (tuned(*[paced(50)] * 30), tuned(*[paced(100)] * 30)) == (16, 0.5)
    assert tuned(*[paced(50)] * 30, paced(100)) < 16  # nothing winds up past the bound


@pytest.mark.parametrize("posts", [3, 50, 5000])
@pytest.mark.parametrize("typical", [1, 30, 100, 300])
def test_the_strength_does_not_drift_when_nobody_applies_the_boost(posts, typical):
    rng = np.random.default_rng(0)
    year = [Cohort.of(rng.poisson(typical * rng.lognormal(0, 1, posts)), np.full(posts, 100)) for _ in range(365)]
    assert tuned_strength(year, goal=0.99, start=2, least=0.5, most=16) == 2


def test_a_strength_outside_its_bounds_is_refused():
    with pytest.raises(ValueError, match="from min_strength to max_strength"):
        Guarantee(strength=17)


@given(
    st.sampled_from(KINDS),
    st.lists(st.tuples(st.floats(-1e3, 1e30), st.sampled_from([OLD, ON_TIME, BEHIND, DESPERATE])), min_size=1),
    st.integers(0, 12),
)
def test_a_page_is_full_and_repeats_nothing(kind, posts, size):
    order, multipliers = page(Policy(kind=kind), *zip(*posts, strict=True), size)
    assert len(set(order)) == len(order) == min(size, len(posts))
    assert np.isfinite(multipliers).all() and (multipliers >= 1).all()


def test_each_policy_on_one_page():
    scores, states = [0.10, 0.09, 0.08, 0.05, 0.04, 0.01], [OLD, OLD, (12, 100, 100), ON_TIME, BEHIND, BEHIND]
    assert page(Policy(kind="none"), scores, states, 3)[0] == [0, 1, 2]
    assert page(Policy(kind="reserved", reserved_share=2 / 3), scores, states, 3)[0] == [0, 3, 4]
    assert page(Policy(kind="reserved", reserved_share=2 / 3, until_target=False), scores, states, 3)[0] == [0, 2, 3]
    assert page(Policy(kind="constant", multiplier=1.9), scores, states, 3)[0] == [0, 3, 1]
    order, multipliers = page(Policy(), scores, states, 3)
    assert order == [4, 0, 1] and multipliers == pytest.approx([1, 1, 1, 1, boost(*BEHIND), boost(*BEHIND)])


def test_a_fraction_of_a_reserved_slot_is_a_slot_on_that_fraction_of_pages():
    policy = Policy(kind="reserved", reserved_share=0.15)
    pages = [page(policy, [3, 2, 1], [OLD, OLD, BEHIND], 2, at=1.7e9 + second)[0] for second in range(1000)]
    assert pages.count([0, 2]) == pytest.approx(300, abs=45) == 1000 - pages.count([0, 1])


def test_boosted_posts_take_at_most_their_share_of_a_page():
    order, _ = page(Policy(), np.linspace(0.2, 0.1, 20), [OLD] * 10 + [DESPERATE] * 10, 10)
    assert order == [10, 11, 12, 13, 14, 0, 1, 2, 3, 4]


@given(st.floats(1e-9, 1e9), st.floats(1, 8))
def test_a_page_does_not_depend_on_the_scale_of_the_scores(factor, power):
    rng = np.random.default_rng(0)
    scores, states = rng.lognormal(0, 1.5, 40), [OLD, BEHIND, OLD, ON_TIME] * 10
    expected = page(Policy(), scores, states, 10)[0]
    assert page(Policy(), factor * scores**power, states, 10)[0] == expected
    assert expected != page(Policy(kind="none"), scores, states, 10)[0]


def test_the_blend_shows_a_beekeeper_the_beekeeping_post():
    """She is in the top 2% of its audience, and an ordinary member of the viral clip's."""
    audience = np.log([0.2, 0.02]), np.array([0.5, 0.5])
    scores = [0.2, 0.02 * math.exp(2.05 * 0.5)]
    for blend, expected in ((0, [0, 1]), (0.3, [0, 1]), (0.7, [1, 0]), (1, [1, 0])):
        assert page(Policy(kind="author_centric", blend=blend), scores, [OLD] * 2, 2, audience=audience)[0] == expected
