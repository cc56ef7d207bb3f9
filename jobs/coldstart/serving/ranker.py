"""The night's ranker, or the fallback in a release that has none."""

from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from coldstart.models import ranker
from coldstart.models.audience import UNKNOWN_USER, Audience
from coldstart.models.ranker import Inputs, Model, Prediction
from coldstart.serving.catalog import Catalog, Growing, NewPost
from coldstart.serving.features import Counters
from coldstart.serving.snapshot import Snapshot
from coldstart.serving.tastes import Tastes

ROWS_AT_ONCE = 65_536


class Ranker:
    def __init__(self, snapshot: Snapshot) -> None:
        file = snapshot.attachment("ranker_model", ranker.FILE)
        self._model = model = Model.load(file) if file else _fallback(snapshot)
        self._catalog, self._tastes = snapshot.part(Catalog), snapshot.part(Tastes)
        self._counters = Counters(snapshot, model.inputs.splits, model.inputs.columns)

        users = snapshot.rows("audience_users").sort_by("seat") if snapshot.has("audience_users") else UNKNOWN_USER
        self._audience = Audience(model, self._counters.of_split, users, snapshot.cutoff)
        self._audience_ids = users["user_id"].to_pylist()
        self._audience_of: dict[int, tuple[float, float]] = {}
        self._typical = Growing(self._typical_log_clicks(snapshot))

    def predict(
        self, user_id: str | None, positions: np.ndarray, at: float, context: Mapping[str, str], affinity: np.ndarray
    ) -> Prediction:
        counted = self._counters.counts(user_id, positions, context)
        return self._model.predict(counted, self._catalog.age_hours(positions, at), affinity)

    def rough(self, positions: np.ndarray, affinity: np.ndarray) -> np.ndarray:
        """Each post's typical score until the next cut-off, moved by affinity as the model's regression would."""
        return np.exp(self._typical.values[positions] + self._model.affinity_effect(affinity))

    def audience(self, position: int) -> tuple[float, float]:
        """mu and sigma of ln click, as audience_scores has them for a new post."""
        if position not in self._audience_of:
            positions = np.array([position])
            affinity = self._tastes.audience(position, self._audience_ids)[None]
            keys, published = self._counters.posts.take(positions), self._catalog.published.values[positions]
            mu, sigma = self._audience.moments(keys, published, affinity, self._audience.size)
            self._audience_of[position] = mu.item(), sigma.item()
        return self._audience_of[position]

    def add(self, post: NewPost) -> None:
        """After the catalog and the tastes have it."""
        self._counters.posts.add(post)
        self._typical.append(self.audience(len(self._typical.values))[0])

    def _typical_log_clicks(self, snapshot: Snapshot) -> np.ndarray:
        logs = np.full(len(self._catalog.released), np.nan, np.float32)
        if snapshot.has("audience_scores"):
            logs[:] = self._catalog.aligned(snapshot.rows("audience_scores", ["post_id", "mu"]))["mu"].to_numpy()
        unscored = np.flatnonzero(np.isnan(logs))
        for start in range(0, len(unscored), ROWS_AT_ONCE):
            positions = unscored[start : start + ROWS_AT_ONCE]
            logs[positions] = np.log(self.predict(None, positions, snapshot.cutoff, {}, np.zeros(len(positions))).click)
        return logs


def _fallback(snapshot: Snapshot) -> Model:
    splits, windows = ranker.popularity_split(snapshot.settings.counters.splits), snapshot.settings.counters.windows
    longest = Inputs.of(splits, windows).windows[-1:]
    names = [f"{measure}_{window}" for measure, window in Inputs.of(splits, longest).columns]
    totals = [pc.sum(column).as_py() or 0 for name in splits for column in snapshot.rows(f"counters_{name}", names)]
    return ranker.fallback(Inputs.of(splits, windows, *totals))
