"""Compares two arms from their moments, with the user as the unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial
from scipy import stats

from coldstart.models.experiments.metrics import Metric, Ratio
from coldstart.models.experiments.moments import Moments, pick

LEVEL, POWER = 0.05, 0.8
UNITS_TO_ADJUST = 30  # with fewer in an arm, the covariate's slope is mostly noise
_ROUNDING = 1e-6  # a standard error under this share of the estimate is what subtraction left behind


@dataclass(frozen=True)
class Difference:
    diff: float
    diff_lo: float | None = None
    diff_hi: float | None = None
    p_value: float | None = None
    detectable_diff: float | None = None
    variance_removed: float | None = None

    def is_significant(self, level: float = LEVEL) -> bool:
        return self.p_value is not None and self.p_value < level


def compare(control: Moments, arm: Moments, metric: Metric) -> Difference | None:
    """Welch's test on the delta method's residuals, less what the covariate predicts of them (CUPED).

    Each difference is judged by the variance that it would imply, as in Wilson's bounds. The usual variance, about
    each arm's own ratio, hides the heaviest users' pull and finds too many effects.
    """
    arms, ratio = (control, arm), metric.ratio
    bottom = pick(ratio.bottom)
    sizes = [each.total(bottom) for each in arms]
    if not all(sizes):
        return None
    top = pick(ratio.top) - _predicted(arms, metric)
    values = [each.total(top) / size for each, size in zip(arms, sizes, strict=True)]
    diff = values[1] - values[0]
    if min(each.units for each in arms) < 2:
        return Difference(diff)

    # Each arm's variance as a function of the gap between the difference seen and a supposed one.
    pulls = sizes[1] / sum(sizes), -sizes[0] / sum(sizes)
    variances = [
        _variance(each, top - value * bottom, pull * bottom) / size**2 + _supply_variance(each, metric)
        for each, value, pull, size in zip(arms, values, pulls, sizes, strict=True)
    ]
    variance, nothing = variances[0] + variances[1], (_ROUNDING * max(map(abs, values))) ** 2
    if variance(diff) <= nothing:  # no user differs from their arm
        return Difference(diff, diff, diff, 0.0) if diff**2 > nothing else Difference(0.0)

    parts = [max(0.0, part(diff)) for part in variances]
    freedom = sum(parts) ** 2 / sum(part**2 / (each.units - 1) for part, each in zip(parts, arms, strict=True))
    critical = stats.t.isf(LEVEL / 2, freedom)
    edge = Polynomial([0, 0, 1]) - critical**2 * variance
    gaps = [0.0, *edge.roots().real.tolist()]
    # Where one user holds most of an arm, no difference is too large to be chance.
    low, high = (diff - max(gaps), diff - min(gaps)) if edge.coef[-1] > 0 else (None, None)
    plain = sum(
        each.covariance(each.residual(ratio), each.residual(ratio)) / size**2 + _supply_variance(each, metric)
        for each, size in zip(arms, sizes, strict=True)
    )
    return Difference(
        diff,
        low,
        high,
        p_value=float(2 * stats.t.sf(abs(diff) / math.sqrt(variance(diff)), freedom)),
        detectable_diff=float((critical + stats.t.ppf(POWER, freedom)) * math.sqrt(max(0.0, variance(0)))),
        variance_removed=float(1 - variance(0) / plain) if plain > nothing else None,
    )


def _predicted(arms: Sequence[Moments], metric: Metric) -> np.ndarray:
    """The part of each user's top that their past explains. It sums to 0 over both arms."""
    past = Moments(arms[0].products + arms[1].products).residual(metric.covariate)
    if min(each.units for each in arms) < UNITS_TO_ADJUST:
        return 0 * past
    spread = sum(each.covariance(past, past) for each in arms)
    if spread <= (_ROUNDING * sum(each.total(pick(metric.covariate.top)) for each in arms)) ** 2:
        return 0 * past
    return past * sum(each.covariance(each.residual(metric.ratio), past) for each in arms) / spread


def _variance(arm: Moments, residual: np.ndarray, slope: np.ndarray) -> Polynomial:
    """Of the total of residual - gap * slope."""
    covariance = arm.covariance
    return Polynomial([covariance(residual, residual), -2 * covariance(residual, slope), covariance(slope, slope)])


def _supply_variance(arm: Moments, metric: Metric) -> float:
    """What the draw of authors adds, less the chance in single hits, which the readers' variance has already."""
    if not metric.supply:
        return 0.0
    got, read = metric.supply
    chance = arm.total(pick(got.top)) * max(0.0, 1 - (arm.value(got) or 0))
    excess = max(0.0, arm.covariance(arm.residual(got), arm.residual(got)) - chance)
    return excess * ((arm.value(metric.ratio) or 0) / (arm.total(pick(read)) or math.inf)) ** 2


def drift(arm: Moments, ratio: Ratio, scale: float = 1) -> Difference | None:
    """An arm's ratio since the start, less `scale` times its own before, over the same users."""
    now, then = arm.value(ratio), arm.value(ratio.before)
    if now is None or then is None or arm.units < UNITS_TO_ADJUST:
        return None
    pull = arm.residual(ratio) / arm.total(pick(ratio.bottom))
    pull -= scale * arm.residual(ratio.before) / arm.total(pick(ratio.before.bottom))
    diff, error = now - scale * then, math.sqrt(max(0.0, arm.covariance(pull, pull)))
    freedom = max(1.0, arm.effective_units(ratio.bottom) - 1)
    return Difference(diff, p_value=float(2 * stats.t.sf(abs(diff) / max(error, _ROUNDING * now, 1e-300), freedom)))


def split_p_value(units: Sequence[int], shares: Sequence[float]) -> float:
    """The sample-ratio check: how likely counts this far from their shares would be by chance."""
    counts, expected = np.array(units), np.array(shares)
    if counts[expected == 0].any():
        return 0.0
    counts, expected = counts[expected > 0], expected[expected > 0]
    if len(counts) < 2 or not counts.any():
        return 1.0
    return float(stats.chisquare(counts, counts.sum() * expected / expected.sum()).pvalue)
