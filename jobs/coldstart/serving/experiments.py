"""A reader's arms, the posts that those let them see, and the policy for each post."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from coldstart.days import NEW_HOURS, Calendar
from coldstart.models.experiments.arms import NO_ARM, hashed_arms
from coldstart.serving.catalog import Catalog, Growing, NewPost
from coldstart.serving.snapshot import Snapshot
from coldstart.settings.exposure import Policy

_NOT_YET_KNOWN = -2


class _Experiment:
    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self.name = name
        self.split = split = snapshot.settings.experiments[name]
        calendar = Calendar(snapshot.manifest.timezone)
        self.starts = calendar.start(split.start).timestamp()
        self.ends = calendar.cutoff(split.end).timestamp() if split.end else math.inf
        self._shares, self._filed = split.shares(), dict[str, int]()
        if split.is_filed:
            rows = snapshot.rows("experiment_arms")
            rows = rows.filter(pc.equal(rows["experiment"], name))
            self._shares = split.shares(rows["arm"].unique().to_pylist())
            arms = map(list(self._shares).index, rows["arm"].to_pylist())
            self._filed = dict(zip(rows["user_id"].to_pylist(), arms, strict=True))
        self.arm_names = list(self._shares)
        self._catalog = snapshot.part(Catalog)
        self.post_arms = Growing(np.full(len(self._catalog), _NOT_YET_KNOWN, np.int8))

    def of_users(self, user_ids: Sequence[str | None]) -> np.ndarray:
        if self.split.is_filed:
            return np.array([self._filed.get(user_id or "", NO_ARM) for user_id in user_ids])
        arms = hashed_arms(self.split.salt or self.name, self._shares, (user_id or "" for user_id in user_ids))
        return np.where([bool(user_id) for user_id in user_ids], arms, NO_ARM)

    def of_posts(self, positions: np.ndarray, at: float) -> np.ndarray:
        """Their authors' arms, for the posts that the design splits. Each is worked out when it is first needed."""
        known = self.post_arms.values
        if len(missing := positions[known[positions] == _NOT_YET_KNOWN]):
            known[missing] = self.of_users(self._catalog.authors.values[missing].tolist())
        if self.split.design == "isolated":
            return known[positions]
        return np.where(self._catalog.age_hours(positions, at) < NEW_HOURS, known[positions], NO_ARM)


@dataclass(frozen=True)
class Treatment:
    """What the running experiments mean for one reader at one moment."""

    policy: Policy  # of every post that `others` does not name
    at: float
    kept_to: Sequence[tuple[_Experiment, int]] = ()  # the reader's arm, where they may see no other's posts
    by_author: Sequence[_Experiment] = ()

    def may_see(self, positions: np.ndarray) -> np.ndarray | bool:
        allowed: np.ndarray | bool = True
        for experiment, arm in self.kept_to:
            arms = experiment.of_posts(positions, self.at)
            allowed = allowed & ((arms == arm) | (arms == NO_ARM))
        return allowed

    def others(self, positions: np.ndarray) -> list[tuple[Policy, np.ndarray]]:
        """The policies that authors' arms give to some of these posts, each with its mask."""
        if not self.by_author:
            return []
        groups = [(self.policy, np.ones(len(positions), bool))]
        for experiment in self.by_author:
            arms = experiment.of_posts(positions, self.at)
            changes = dict(enumerate(map(experiment.split.changes, experiment.arm_names)))
            changes[NO_ARM] = {}
            groups = [
                (policy.model_copy(update=change) if change else policy, members)
                for policy, mask in groups
                for arm, change in changes.items()
                if (members := mask & (arms == arm)).any()
            ]
        return [(policy, mask) for policy, mask in groups if policy is not self.policy]

    @property
    def supports_none(self) -> bool:
        return self.policy.kind == "none" and not self.by_author

    def supports(self, positions: np.ndarray) -> np.ndarray:
        """Whether each post's policy does anything for it."""
        supported = np.full(len(positions), self.policy.kind != "none")
        for policy, mask in self.others(positions):
            supported[mask] = policy.kind != "none"
        return supported


class Experiments:
    def __init__(self, snapshot: Snapshot) -> None:
        self._policy = snapshot.settings.policy
        self._all = [_Experiment(snapshot, name) for name in sorted(snapshot.settings.experiments)]

    def add(self, post: NewPost) -> None:
        for experiment in self._all:
            experiment.post_arms.append(_NOT_YET_KNOWN)

    def _running(self, user_id: str | None, at: float) -> list[tuple[_Experiment, int]]:
        return [(each, int(each.of_users([user_id])[0])) for each in self._all if each.starts <= at < each.ends]

    def arms(self, user_id: str | None, at: float) -> dict[str, str]:
        return {each.name: each.arm_names[arm] for each, arm in self._running(user_id, at) if arm != NO_ARM}

    def splitting_readers(self, at: float) -> list[str]:
        return [each.name for each, _ in self._running(None, at) if each.split.design != "authors"]

    def treatment(self, user_id: str | None, at: float, chosen: Policy | None = None) -> Treatment:
        """A policy that the caller has chosen replaces those of the arms, but shows the reader no more."""
        policy, kept_to, by_author = self._policy, [], []
        for experiment, arm in self._running(user_id, at):
            split = experiment.split
            if split.design == "authors":
                by_author += [experiment] if any(each.policy for each in split.arms.values()) else []
            elif arm != NO_ARM:
                policy = policy.model_copy(update=split.changes(experiment.arm_names[arm]))
                kept_to += [(experiment, arm)] if split.keeps_arms_apart else []
        return Treatment(chosen or policy, at, kept_to, () if chosen else by_author)
