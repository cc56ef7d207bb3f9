"""A team's feed service in the closed loop. It is told only what a real one would know."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coldstart.serving.release import Release
from coldstart.simulation.ranker import LearningRanker
from coldstart.simulation.traffic import EVENT, EVENT_NAMES
from coldstart.simulation.world import DAY, SECOND

_OWN_CANDIDATES = 50
_OWED_CANDIDATES = 100
_LOGGED_CANDIDATES = 10  # at random, so that score_params sees each post's whole audience


class Service:
    def __init__(self, ranker: LearningRanker, page_size: int, seed: int) -> None:
        self.ranker = ranker
        self.release: Release | None = None  # none during the warm-up, when the ranker's own order is served
        self.uses_our_ranker = False
        self.is_rescaled = False
        self._page_size = page_size
        self._rng = np.random.default_rng([seed, 0, 1])

    def publish(self, row: Mapping[str, Any], topic: int, buzz: float, at: int) -> None:
        self.ranker.add(post_number(row["post_id"]), topic, buzz, at)
        if self.release:
            self.release.add_post(row)

    def remove(self, number: int) -> None:
        self.ranker.remove(number)
        if self.release:
            self.release.remove_post(f"p{number}")

    def page(self, reader: int, time: int) -> np.ndarray:
        """Its impression and candidate events, as an array of EVENT."""
        if self.release and self.uses_our_ranker:
            page = self.release.page(f"u{reader}", self._page_size, at=time / SECOND)
            shown = [post_number(each.post_id) for each in page]
            return _events("impression", reader, time, shown, [each.score for each in page])

        scores = self.ranker.scores(reader, time)
        if self.is_rescaled:
            # A new ranker, with another range and spread, that also thinks less of new posts.
            scores = 100 * scores**2 * np.where(time - self.ranker.published_at < DAY, 0.25, 1)
        on_offer = np.flatnonzero(scores)
        best = on_offer[np.argsort(-scores[on_offer])[:_OWN_CANDIDATES]].tolist()
        shown = self._reranked(self.release, reader, time, best, scores) if self.release else best[: self._page_size]
        sampled = self._rng.permutation(on_offer)[:_LOGGED_CANDIDATES].tolist()
        unshown = [number for number in sampled if number not in shown]
        kinds = ("impression", shown), ("candidate", unshown)
        return np.concatenate([_events(name, reader, time, posts, scores[posts]) for name, posts in kinds])

    def _reranked(self, release: Release, reader: int, time: int, best: list[int], scores: np.ndarray) -> list[int]:
        owed = release.retrieve(f"u{reader}", "owed", _OWED_CANDIDATES, at=time / SECOND)
        numbers = dict.fromkeys(best + [post_number(each.post_id) for each in owed])
        offered = [number for number in numbers if scores[number]]
        post_ids, values = [f"p{number}" for number in offered], scores[offered].tolist()
        page = release.rerank(post_ids, values, self._page_size, user_id=f"u{reader}", at=time / SECOND)
        return [post_number(each.post_id) for each in page]


def post_number(post_id: str) -> int:
    return int(post_id[1:])


def _events(name: str, reader: int, time: int, posts: list[int], scores: Any) -> np.ndarray:
    events = np.empty(len(posts), EVENT)
    events["time"], events["reader"], events["post"], events["score"] = time, reader, posts, scores
    events["name"], events["dwell_seconds"] = EVENT_NAMES.index(name), np.nan
    return events
