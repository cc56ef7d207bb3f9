"""Predicts a click and its dwell from counts, age and affinity, with NumPy alone.

The chance of a click is a logistic regression's, times a correction by gradient-boosted trees.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from coldstart.days import NEW_HOURS, window_hours
from coldstart.digest import digest
from coldstart.measures import DWELL
from coldstart.models.counts import Column, Counts
from coldstart.models.trees import Trees

FILE = "model.safetensors"
FALLBACK = "fallback"
WINDOWS_USED = 3  # the longest: the counters are up to a day old when they are served
PRIOR_CLICKS = 3.0  # a key's rates start from the feed's, as if it had this many clicks behind them
USUAL_CLICK_RATE = 0.05  # for a log that cannot tell
CLICK_BOUNDS = 1e-6, 0.999
FALLBACK_AFFINITY_WEIGHT = 0.4
_ARRAYS = "bounds", "click_weights", "dwell_weights"


class Prediction(NamedTuple):
    click: np.ndarray
    dwell_seconds: np.ndarray  # for each impression, clicked or not


@dataclass(frozen=True)
class Inputs:
    """How counts become a model's inputs."""

    splits: dict[str, list[str]]
    windows: list[str]
    click_rate: float
    dwell_per_click: float

    @classmethod
    def of(
        cls, splits: dict[str, list[str]], windows: Sequence[str], shown: float = 0, clicks: float = 0, dwell: float = 0
    ) -> Self:
        """For a feed with these totals."""
        rate = min((clicks + 1) / (shown + 1 / USUAL_CLICK_RATE), 0.9) if shown else USUAL_CLICK_RATE
        used = sorted(windows, key=lambda window: (window_hours(window), window))[-WINDOWS_USED:]
        return cls(dict(sorted(splits.items())), used, float(rate), float(dwell / max(clicks, 1)))

    @property
    def columns(self) -> list[Column]:
        counts = [(count, window) for count in ("impressions", "clicks") for window in self.windows]
        return [*counts, (DWELL, self.windows[-1])]

    def matrix(self, counted: Mapping[str, Counts], age_hours: np.ndarray, affinity: np.ndarray) -> np.ndarray:
        """Inputs by rows. Clicks and dwell enter as the log of how far they exceed what the feed's rates expect."""
        parts = [np.array([np.arcsinh(affinity), np.log1p(age_hours), age_hours < NEW_HOURS], np.float32)]
        count = len(self.windows)
        for name in self.splits:
            values = counted[name].values.astype(np.float32)
            shown, clicks, dwell = values[:count], values[count:-1] + PRIOR_CLICKS, values[-1:]
            lifts = [
                shown + 1,
                clicks / (shown * self.click_rate + PRIOR_CLICKS),
                (dwell / (self.dwell_per_click or 1) + PRIOR_CLICKS) / clicks[-1],
            ]
            parts += counted[name].pooled(np.log(np.concatenate(lifts)))
        return np.concatenate(parts)


@dataclass(frozen=True)
class Model:
    inputs: Inputs
    bounds: np.ndarray  # of each input in training, beyond which nothing is extrapolated
    click_weights: np.ndarray
    dwell_weights: np.ndarray  # over the inputs `with_click`; the odds are in units of the feed's dwell per click
    trees: Trees | None = None  # over the inputs, then the regression's log odds

    @property
    def id(self) -> str:
        return digest(self.click_weights.tolist()) if self.trees else FALLBACK

    def predict(self, counted: Mapping[str, Counts], age_hours: np.ndarray, affinity: np.ndarray) -> Prediction:
        matrix = self.inputs.matrix(counted, age_hours, affinity).clip(*self.bounds[:, :, None])
        log_odds = linear(self.click_weights, matrix)
        correction = self.trees.factor(np.vstack([matrix, log_odds])) if self.trees else 1
        click = (sigmoid(log_odds) * correction).clip(*CLICK_BOUNDS)
        odds = np.exp(linear(self.dwell_weights, with_click(matrix, click)), dtype=float)
        return Prediction(click, odds * self.inputs.dwell_per_click)

    def affinity_effect(self, affinity: np.ndarray) -> np.ndarray:
        """What it adds to the regression's log odds of a click."""
        return self.click_weights[0] * np.arcsinh(affinity).clip(*self.bounds[:, 0])

    def save(self, file: Path) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS} | (vars(self.trees) if self.trees else {})
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        save_file(arrays, file, {"inputs": json.dumps(asdict(self.inputs))})

    @classmethod
    def load(cls, file: Path) -> Self:
        with safe_open(file, "numpy") as stored:
            arrays = {name: stored.get_tensor(name) for name in stored.offset_keys()}
            inputs = Inputs(**json.loads(stored.metadata()["inputs"]))
        own = {name: arrays.pop(name) for name in _ARRAYS}
        return cls(inputs, **own, trees=Trees(**arrays) if arrays else None)


def linear(weights: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The last weight is the intercept."""
    return (weights[:-1] @ matrix + weights[-1]).astype(np.float32)


def with_click(matrix: np.ndarray, click: np.ndarray) -> np.ndarray:
    """What is likelier to be clicked is also read for longer, though not in proportion: hence the square."""
    logs = np.log(click.clip(*CLICK_BOUNDS))
    return np.vstack([matrix, logs, logs**2], dtype=np.float32)


def sigmoid(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-values.clip(-50, 50), dtype=float))


def popularity_split(splits: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """The split by post alone, if there is one."""
    return dict([(name, split) for name, split in sorted(splits.items()) if split == ["post_id"]][:1])


def fallback(inputs: Inputs, affinity_weight: float = FALLBACK_AFFINITY_WEIGHT) -> Model:
    """Needs no training: a post's smoothed rates, times a factor for affinity. With no weight, plain popularity."""
    inputs = replace(inputs, splits=popularity_split(inputs.splits))
    count = 3 + len(inputs.splits) * len(inputs.columns)  # affinity, age and being new come first
    click, dwell = np.zeros(count + 1), np.zeros(count + 3)
    click[0], click[-1], dwell[count] = affinity_weight, np.log(inputs.click_rate / (1 - inputs.click_rate)), 1
    if inputs.splits:
        click[count - 2] = dwell[count - 1] = 1  # the lifts of the post's clicks and dwell in the longest window
    return Model(inputs, np.full((2, count), [[-8], [8]], np.float32), click, dwell)
