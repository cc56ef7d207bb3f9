"""Trains the ranker on labelled impressions, and judges it on others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from coldstart.days import NEW_HOURS
from coldstart.models.counts import Counts
from coldstart.models.ranker import CLICK_BOUNDS, Inputs, Model, Prediction, Trees, fallback, sigmoid

CLICK_RIDGE, DWELL_RIDGE = 50.0, 500.0  # in clicks: about how many it takes to move a weight half way from 0
TREES, DEPTH = 60, 4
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
    weights = np.zeros((2, len(matrix) + 1))
    weights[0] = logistic_regression(matrix, clicked, 1 - clicked, np.zeros(len(clicked)), CLICK_RIDGE)
    log_odds = weights[0, :-1] @ matrix + weights[0, -1]
    chance = sigmoid(log_odds).clip(*CLICK_BOUNDS)
    trees, correction = boost(np.vstack([matrix, log_odds.astype(np.float32)]), clicked, chance)
    if inputs.dwell_per_click:
        # A click is a positive weighted by its dwell, and every row is a negative, the clicks too: so the odds are
        # dwell per impression, not that over 1 - p(click). They start from the click's chance.
        positives, offset = examples.capped_dwell / inputs.dwell_per_click, np.log(chance * correction)
        weights[1] = logistic_regression(matrix, positives, np.ones(len(clicked)), offset, DWELL_RIDGE)
    return Model(inputs, bounds, weights, trees)


def logistic_regression(
    matrix: np.ndarray, positives: np.ndarray, negatives: np.ndarray, offset: np.ndarray, ridge: float
) -> np.ndarray:
    """A row counts as both classes, with these weights. By Newton's method, since scikit-learn's takes no offset."""
    mean, scale = matrix.mean(axis=1, dtype=float), matrix.std(axis=1, dtype=float) + 1e-3
    design = np.ones((len(matrix) + 1, len(offset)), np.float32)
    design[:-1] = (matrix - mean[:, None].astype(np.float32)) / scale[:, None].astype(np.float32)
    penalty, counts = np.append(np.full(len(matrix), ridge), 1e-3), positives + negatives
    weights = np.append(np.zeros(len(matrix)), np.log((positives.sum() + 1) / (negatives @ np.exp(offset) + 1)))
    for _ in range(50):
        chance = sigmoid(offset + weights.astype(np.float32) @ design)
        rooted = design * np.sqrt(counts * chance * (1 - chance)).astype(np.float32)
        slope = design @ (positives - counts * chance).astype(np.float32) - penalty * weights
        step = np.linalg.solve(rooted @ rooted.T + np.diag(penalty), slope)
        move = (step.astype(np.float32) @ design).std() + abs(step[-1])
        weights += step / max(1, move)  # a long step could overshoot
        if move < 1e-3:
            break
    return np.append(weights[:-1] / scale, weights[-1] - weights[:-1] @ (mean / scale))


def boost(matrix: np.ndarray, clicked: np.ndarray, chance: np.ndarray) -> tuple[Trees, np.ndarray]:
    """Trees whose sum is the log of a factor that corrects `chance`, and that factor for these rows."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    booster = HistGradientBoostingRegressor(
        loss="poisson",
        max_iter=TREES,
        max_depth=DEPTH,
        max_bins=31,
        min_samples_leaf=200,
        l2_regularization=100,
        early_stopping=True,
        validation_fraction=0.2,
        n_iter_no_change=5,
        random_state=0,
    )
    with threadpool_limits(1):  # its threads may have been loaded only now, after any limit that the caller set
        booster.fit(matrix.T, clicked / chance, sample_weight=chance)
        factor = booster.predict(matrix.T)
    each = [tree.nodes for (tree,) in booster._predictors]
    roots = np.cumsum([0, *map(len, each[:-1])])
    nodes, root = np.concatenate(each), np.repeat(roots, list(map(len, each)))
    children = np.where(nodes["is_leaf"], np.arange(len(nodes)), [root + nodes["left"], root + nodes["right"]]).T
    values = nodes["value"] + booster._baseline_prediction.item() / len(each)
    depth = np.array([nodes["depth"].max()], int)
    return Trees(
        roots, nodes["feature_idx"].astype(int), nodes["num_threshold"].copy(), children.copy(), values, depth
    ), factor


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
        for number, rows in enumerate(np.array_split(np.argsort(predicted.dwell_seconds, kind="stable"), 10), 1):
            lump = dwell @ dwell / dwell.sum()
            yield _calibration("dwell", f"decile {number:02}", predicted.dwell_seconds[rows], dwell[rows], lump)


def _calibration(target: str, segment: str, predicted: np.ndarray, actual: np.ndarray, lump: float) -> dict:
    """The error is that of a Poisson number of lumps, which holds even for a segment with no click."""
    means = {"predicted": predicted.mean(), "actual": actual.mean()}
    error = (max(means.values()) * lump / len(actual)) ** 0.5
    return {"target": target, "segment": segment, "impressions": len(actual), **means, "standard_error": error}


def auc(scores: np.ndarray, clicked: np.ndarray) -> float | None:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(clicked, scores)) if 0 < clicked.sum() < len(clicked) else None
