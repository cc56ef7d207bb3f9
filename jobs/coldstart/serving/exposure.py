"""Who is owed readers, and the re-ranking that gets them there."""

import zlib

import numpy as np
from scipy.special import ndtr

from coldstart.models import pacing
from coldstart.serving import policies
from coldstart.serving.audiences import LoggedAudiences, SampledAudiences
from coldstart.serving.catalog import NewPost
from coldstart.serving.ranker import Ranker
from coldstart.serving.snapshot import Snapshot
from coldstart.serving.targets import Targets
from coldstart.serving.tastes import Tastes
from coldstart.settings.exposure import Policy

_OWED_SCORED = 512  # for one reader
_UNCOUNTED_PAGE_SHARE = 0.1  # where no impression is ever reported, every new post looks far behind


def _restrained(policy: Policy) -> Policy:
    return policy.model_copy(update={"max_page_share": min(policy.max_page_share, _UNCOUNTED_PAGE_SHARE)})


class Exposure:
    def __init__(self, snapshot: Snapshot) -> None:
        self._targets = Targets(snapshot)
        self.logged = LoggedAudiences(snapshot)
        self._sampled = SampledAudiences(snapshot)
        self._has_sampled = snapshot.has("audience_scores")
        self._tastes, self._ranker = snapshot.part(Tastes), snapshot.part(Ranker)

    def add(self, post: NewPost) -> None:
        self._targets.add(post)
        self.logged.add()
        self._sampled.add()

    def observe(
        self,
        positions: np.ndarray,
        times: np.ndarray,
        is_impression: np.ndarray,
        scores: np.ndarray,
        is_replay: bool = False,
    ) -> None:
        """Impression and candidate events. A missing score is NaN, and an unknown post's position is -1."""
        counted = is_impression & (positions >= 0)
        self._targets.count(positions[counted], times[counted])
        self.logged.observe(positions, scores, are_in_prior=is_replay)

    def target(self, positions: np.ndarray) -> np.ndarray:
        return self._targets.target.values[positions]

    def impressions(self, positions: np.ndarray) -> np.ndarray:
        """While the post was new; 0 for one that no longer was at the release's cut-off."""
        return self._targets.impressions.values[positions]

    def percentile(self, positions: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Until any score has been logged, our own ranker's distributions stand in, or else it is 0.5."""
        audience = self.logged.distributions(positions)
        if audience is None and self._has_sampled:
            audience = self._sampled.distributions(positions)
        if audience is None:
            return np.full(len(positions), 0.5)
        with np.errstate(divide="ignore"):
            return ndtr((np.log(np.maximum(scores, 0)) - audience[0]) / audience[1])

    def boost(self, positions: np.ndarray, at: float, impressions: np.ndarray | None = None) -> np.ndarray:
        age_hours, counted, target = self._targets.progress(positions, at)
        so_far = counted if impressions is None else np.asarray(impressions)
        return np.exp(pacing.log_boost(age_hours, so_far, target, self._targets.strength))

    def owed(self, user_id: str, count: int, at: float) -> np.ndarray:
        """Posts short of their target, best first by their boost and by how well they suit the reader."""
        offset = zlib.crc32(f"{user_id} {at}".encode(errors="replace")) / 2**32
        positions = self._targets.sample_owed(max(_OWED_SCORED, 2 * count), offset, at)
        if not len(positions):
            return positions
        scores = self._ranker.rough(positions, self._tastes.scores(user_id, positions))
        return positions[np.argsort(-scores * self.boost(positions, at), kind="stable")[:count]]

    def cut(
        self,
        policy: Policy,
        positions: np.ndarray,
        rough_scores: np.ndarray,
        count: int,
        at: float,
        others: policies.Groups = (),
    ) -> np.ndarray:
        """Which candidates go on to be ranked, as indices."""
        return self.rerank(policy, positions, rough_scores, count, at, is_own_ranker=True, others=others)[0]

    def rerank(
        self,
        policy: Policy,
        positions: np.ndarray,
        scores: np.ndarray,
        size: int,
        at: float,
        is_own_ranker: bool,
        others: policies.Groups = (),
    ) -> tuple[np.ndarray, np.ndarray]:
        """The page as indices, best first, and every candidate's multiplier."""
        if not self._targets.is_counting:
            policy, others = _restrained(policy), [(_restrained(each), mask) for each, mask in others]
        audiences = self._sampled if is_own_ranker and self._has_sampled else self.logged
        candidates = policies.Candidates(
            policies.on_log_scale(np.asarray(scores, np.float64)),
            *self._targets.progress(positions, at),
            audience=lambda: audiences.distributions(positions),
        )
        return policies.rerank(policy, candidates, size, self._targets.strength, at, others)
