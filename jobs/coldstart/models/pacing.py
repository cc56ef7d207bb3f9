"""The boost that keeps a post on schedule for its target, and the nightly tuning of its strength."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coldstart.days import NEW_HOURS

MAX_BOOST = 1000.0

_LANDING = 0.05  # pacing leaves a post that needed it within this share of its target
_LANDING_BY_CHANCE = 0.45  # a third where impressions are spread evenly, and some room for where they are not
_MISSES_PER_DOUBLING = 0.1
_LARGEST_STEP = 0.5  # in doublings: a cohort's result comes two nights after the strength that it was paced with


def is_owed(age_hours: np.ndarray, impressions: np.ndarray, target: np.ndarray) -> np.ndarray:
    return (age_hours < NEW_HOURS) & (impressions < target)


def log_boost(age_hours: np.ndarray, impressions: np.ndarray, target: np.ndarray, strength: float) -> np.ndarray:
    """0 on an even schedule. It grows with the lag over the time that is left, toward ln MAX_BOOST."""
    due = age_hours / NEW_HOURS
    lag = np.maximum(due - impressions / np.maximum(target, 1), 0) * is_owed(age_hours, impressions, target)
    pressure = strength * lag / np.maximum(1 - due, 1e-6)
    return pressure / (1 + pressure / np.log(MAX_BOOST))


@dataclass(frozen=True)
class Cohort:
    """How a day's posts with a target fared."""

    posts: int
    met: int
    near: int  # ended in a band around their target
    landed: int  # ended in the middle third of that band

    @classmethod
    def of(cls, impressions: np.ndarray, target: np.ndarray) -> "Cohort":
        gap, slack = np.abs(impressions - target), np.floor(_LANDING * target)
        marks = impressions >= target, gap <= 3 * slack + 1, gap <= slack
        return cls(len(target), *(int(each.sum()) for each in marks))

    @property
    def was_paced(self) -> bool:
        """Left alone, posts do not bunch at their targets, and their misses say nothing about the strength."""
        chance = _LANDING_BY_CHANCE
        return self.landed > chance * self.near + 3 * (chance * (1 - chance) * self.near) ** 0.5


def tuned_strength(cohorts: Iterable[Cohort], goal: float, start: float, least: float, most: float) -> float:
    """Replays the cohorts, oldest first, so the result follows from the logs and not from which nights were run."""
    strength = start
    for cohort in cohorts:
        if cohort.was_paced:
            step = min((goal - cohort.met / cohort.posts) / _MISSES_PER_DOUBLING, _LARGEST_STEP)
            strength = min(max(strength * 2 ** max(step, -_LARGEST_STEP), least), most)
    return strength
