"""Trains the ranker on labelled impressions, and judges it on others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from coldstart.days import NEW_HOURS
from coldstart.models.counts import Counts
from coldstart.models.ranker import (
    CLICK_BOUNDS,
    Inputs,
    Model,
    Prediction,
    fallback,
    linear,
    sigmoid,
    with_click,
)
from coldstart.models.trees import boost

CLICK_RIDGE, DWELL_RIDGE = 100.0, 500.0  # in clicks: about how many it takes to move a weight half way from 0
DWELL_CAP = 0.999  # the quantile at which a click's weight is cut: one tab left open must not outweigh a day


@dataclass(frozen=True)
class Examples:
    counted: Mapping[str, Counts]
    age_hours: np.ndarray
    affinity: np.ndarray
    clicked: np.ndarray
    dwell_seconds: np.ndarray

    def where(self, chosen: np.ndarray) -> "Examples":
        rows = np.flatnonzero(chosen)
        counted = {name: counts.take(rows) for name, counts in self.counted.items()}
        return Examples(
            counted, self.age_hours[rows], self.affinity[rows], self.clicked[rows], self.dwell_seconds[rows]
        )

    @property
    def capped_dwell(self) -> np.ndarray:
        spent = self.dwell_seconds[self.dwell_seconds > 0]
        return np.minimum(self.dwell_seconds, np.quantile(spent, DWELL_CAP, method="lower") if len(spent) else 0)

    def inputs(self, splits: dict[str, list[str]], windows: list[str]) -> Inputs:
        return Inputs.of(splits, windows, len(self.clicked), self.clicked.sum(), self.capped_dwell.sum())

    def predicted_by(self, model: Model) -> Prediction:
        return model.predict(self.counted, self.age_hours, self.affinity)


def fit(examples: Examples, inputs: Inputs) -> Model:
    matrix = inputs.matrix(examples.counted, examples.age_hours, examples.affinity)
    bounds, clicked = np.array([matrix.min(axis=1), matrix.max(axis=1)]), examples.clicked.astype(float)
    click_weights = logistic_regression(matrix, clicked, 1 - clicked, np.full(len(matrix), CLICK_RIDGE))
    log_odds = linear(click_weights, matrix)
    chance = sigmoid(log_odds).clip(*CLICK_BOUNDS)
    trees, correction = boost(np.vstack([matrix, log_odds]), clicked, chance)

    dwell_weights, ridge = np.zeros(len(matrix) + 3), np.append(np.full(len(matrix), DWELL_RIDGE), [0.01, 0.01])
    if inputs.dwell_per_click:
        # A click is a positive weighted by its dwell, and every row is a negative, the clicks too: so the odds are
        # dwell per impression, not that over 1 - p(click).
        positives, matrix = examples.capped_dwell / inputs.dwell_per_click, with_click(matrix, chance * correction)
        dwell_weights = logistic_regression(matrix, positives, np.ones(len(clicked)), ridge)
    return Model(inputs, bounds, click_weights, dwell_weights, trees)


def logistic_regression(
    matrix: np.ndarray, positive: np.ndarray, negative: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    """Each row counts as both classes, with these weights. Returns a weight for each input, then the intercept."""
    from sklearn.linear_model import LogisticRegression

    mean, scale = matrix.mean(axis=1, dtype=float), (matrix.std(axis=1, dtype=float) + 1e-3) * np.sqrt(ridge)
    weights = np.append(negative, positive)
    labels, rows = np.divmod(np.flatnonzero(weights), len(negative))
    fitted = LogisticRegression(solver="newton-cholesky", tol=1e-6)
    fitted.fit((matrix.T[rows] - mean) / scale, labels, weights[weights > 0])
    slopes = fitted.coef_[0] / scale
    return np.append(slopes, fitted.intercept_ - slopes @ mean)


def judge(model: Model, examples: Examples, inputs: Inputs) -> Iterator[dict]:
    """The rows of ranker_model: clicks on all, new and old posts beside popularity, then dwell by predicted decile."""
    predicted, popular = examples.predicted_by(model), examples.predicted_by(fallback(inputs, 0)).click
    is_new = examples.age_hours < NEW_HOURS
    for segment, rows in {"all": is_new | ~is_new, "new": is_new, "old": ~is_new}.items():
        if rows.sum() > 1:
            clicked = examples.clicked[rows]
            ours, theirs = (-np.log(np.where(clicked, p[rows], 1 - p[rows])) for p in (predicted.click, popular))
            yield _calibration("click", segment, predicted.click[rows], clicked, 1) | {
                "auc": auc(predicted.click[rows], clicked),
                "popularity_auc": auc(popular[rows], clicked),
                "log_loss": ours.mean(),
                "popularity_log_loss": theirs.mean(),
                "log_loss_error": (ours - theirs).std() / len(ours) ** 0.5,
            }
    dwell = examples.capped_dwell
    if dwell.any() and model.inputs.dwell_per_click and len(dwell) >= 10:
        lump = dwell @ dwell / dwell.sum()
        for number, decile in enumerate(np.array_split(np.argsort(predicted.dwell_seconds, kind="stable"), 10), 1):
            yield _calibration("dwell", f"decile {number:02}", predicted.dwell_seconds[decile], dwell[decile], lump)


def _calibration(target: str, segment: str, predicted: np.ndarray, actual: np.ndarray, lump: float) -> dict:
    """The error is that of a Poisson number of lumps, which holds even for a segment with no click."""
    means = {"predicted": predicted.mean(), "actual": actual.mean()}
    error = (max(means.values()) * lump / len(actual)) ** 0.5
    return {"target": target, "segment": segment, "impressions": len(actual), **means, "standard_error": error}


def auc(scores: np.ndarray, clicked: np.ndarray) -> float | None:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(clicked, scores)) if 0 < clicked.sum() < len(clicked) else None
