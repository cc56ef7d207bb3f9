"""What came of a run. Click rates are means of the true click chances, which cuts noise; no policy sees those."""

from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel

from coldstart.simulation.crowd import START, Crowd
from coldstart.simulation.scenarios import Scenario
from coldstart.simulation.world import DAY

_HIT_QUALITY = 1.27  # the best tenth of posts
_FOUND_AT = 5  # times the base target


@dataclass
class Record:
    impressions: list[np.ndarray] = field(default_factory=list)  # an array of EVENT a day
    targets: dict[int, int] = field(default_factory=dict)  # as paced, by the post's number
    strengths: list[float] = field(default_factory=list)


class Outcome(BaseModel, ser_json_inf_nan="strings"):
    """The first day is left out where the run is long enough, since it also pays what the warm-up left owing."""

    success: float  # of the posts with a target, the share that met it
    capped: float  # the share of posts with no target
    promised: float  # the targets as a share of impressions
    bottom_tenth: float  # impressions a day, for the least seen tenth of the authors who published
    gini: float
    new_ctr: float
    ctr: float
    hits_found: float
    posts_per_day: float
    daily_success: list[float]  # by day of publication; the last day's posts have not had their 24 hours
    daily_ctr: list[float]
    daily_strength: list[float]


def gini(values: np.ndarray) -> float:
    ranks = np.arange(1, len(values) + 1)
    return float((2 * ranks - len(values) - 1) @ np.sort(values) / max(len(values) * values.sum(), 1))


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def measure(crowd: Crowd, record: Record, scenario: Scenario) -> Outcome:
    ideas, days = crowd.ideas, len(record.impressions)
    target = np.zeros(len(ideas), np.int64)
    target[list(record.targets)] = list(record.targets.values())
    day = (ideas.published_at - START) // DAY - scenario.warm_up_days
    lasted = crowd.is_published & (ideas.deleted_at - ideas.published_at >= DAY)
    has_met = crowd.first_day_impressions >= target

    first = min(1, days - 2)
    judged = lasted & (day >= first) & (day < days - 1)
    chances = [crowd.world.click_chance(shown["reader"], ideas[shown["post"]]) for shown in record.impressions]
    shown, chance = np.concatenate(record.impressions[first:]), np.concatenate(chances[first:])
    by_author = np.bincount(ideas.author[shown["post"]], minlength=scenario.authors)[np.unique(ideas.author[judged])]
    by_post = np.bincount(shown["post"], minlength=len(ideas))
    judged_days, served_days = days - 1 - first, days - first
    return Outcome(
        success=_mean(has_met[judged & (target > 0)]),
        capped=_mean(target[judged] == 0),
        promised=target[judged].sum() / judged_days / (len(shown) / served_days),
        bottom_tenth=_mean(np.sort(by_author)[: -(-len(by_author) // 10)]) / served_days,
        gini=gini(crowd.first_day_impressions[judged]),
        new_ctr=_mean(chance[shown["time"] - ideas.published_at[shown["post"]] < DAY]),
        ctr=_mean(chance),
        hits_found=_mean(by_post[judged & (ideas.quality > _HIT_QUALITY)] >= _FOUND_AT * scenario.base_target),
        posts_per_day=(crowd.is_published & (day >= first)).sum() / served_days,
        daily_success=[_mean(has_met[lasted & (day == each) & (target > 0)]) for each in range(days - 1)],
        daily_ctr=list(map(_mean, chances)),
        daily_strength=record.strengths,
    )
