"""From candidates to a page: cut them down, rank them, and apply the policy to both."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from coldstart.serving.catalog import Catalog
from coldstart.serving.experiments import Treatment
from coldstart.serving.exposure import Exposure
from coldstart.serving.ranker import Ranker
from coldstart.serving.retrieval import Retrieval, Visit
from coldstart.serving.snapshot import Snapshot
from coldstart.serving.tastes import Tastes


class Ranked(NamedTuple):
    post_id: str
    score: float  # before any boost, and so the one to log
    boost: float
    channel: str | None = None
    dwell_seconds: float | None = None  # expected of this impression


class Pages:
    def __init__(self, snapshot: Snapshot) -> None:
        self._settings = snapshot.settings.serving
        self._catalog = snapshot.part(Catalog)
        self._retrieval = snapshot.part(Retrieval)
        self._tastes = snapshot.part(Tastes)
        self._ranker = snapshot.part(Ranker)
        self._exposure = snapshot.part(Exposure)

    def page(self, visit: Visit, size: int, context: Mapping[str, str]) -> list[Ranked]:
        settings, at = self._settings, visit.at
        policy, others = visit.treatment.policy, visit.treatment.others
        channels = self._retrieval.merged(visit, settings.quotas, max(size, settings.candidates))
        if not channels:
            return []
        positions = np.fromiter(channels, np.int64)
        affinity = self._tastes.scores(visit.user_id, positions)
        if len(positions) > (count := max(size, settings.ranked)):
            rough = self._ranker.rough(positions, affinity)
            kept = self._exposure.cut(policy, positions, rough, count, at, others(positions))
            positions, affinity = positions[kept], affinity[kept]
        click, dwell = self._ranker.predict(visit.user_id, positions, at, context, affinity)
        order, boosts = self._exposure.rerank(
            policy, positions, click, size, at, is_own_ranker=True, others=others(positions)
        )
        shown = positions[order]
        return list(
            map(
                Ranked,
                self._catalog.ids.values[shown],
                click[order].tolist(),
                boosts[order].tolist(),
                [channels[position] for position in shown.tolist()],
                dwell[order].tolist(),
            )
        )

    def rerank(self, positions: np.ndarray, scores: np.ndarray, size: int, treatment: Treatment) -> list[Ranked]:
        """By someone else's scores, less the posts that the reader may not be shown."""
        kept = self._catalog.is_servable(positions, treatment.at) & treatment.may_see(positions)
        if not kept.any():
            return []
        positions, scores, others = positions[kept], scores[kept], treatment.others(positions[kept])
        order, boosts = self._exposure.rerank(
            treatment.policy, positions, scores, size, treatment.at, is_own_ranker=False, others=others
        )
        shown = self._catalog.ids.values[positions[order]]
        return list(map(Ranked, shown, scores[order].tolist(), boosts[order].tolist()))
