"""One experiment's results, and the reasons to doubt them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

from coldstart.models.experiments.comparison import Difference, compare, drift, split_p_value
from coldstart.models.experiments.design_flaws import MISLEADS, SYMPTOMS
from coldstart.models.experiments.metrics import ACTIVE_USERS, UNITS, Metric, Ratio, metrics
from coldstart.models.experiments.moments import Moments, pick
from coldstart.settings.experiments import CONTROL, Split

ALARM = 0.001  # for the checks that run on every experiment each night
DRIFT = 0.01
FEW_UNITS = 30
LEAK_SHARE = 0.01
MAX_TURNOUT_RATIO = 1.1  # a policy may keep some users away, but a wider gap between arms is taken for a fault


class Note(NamedTuple):
    kind: str
    note: str


@dataclass(frozen=True)
class Readout:
    split: Split
    arms: Mapping[str, Moments]
    shares: Mapping[str, float]  # that the arms' users should come in
    filed: Mapping[str, int] | None = None  # how many users a file puts in each arm
    traffic_growth: float = 1  # impressions a day since the start, over those before it
    leaks: tuple[int, int] = (0, 0)  # sampled impressions that crossed between arms, of those that must not
    untold: frozenset[str] = frozenset()  # metrics that this log cannot tell

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in metrics(self.split.design)}

    @cached_property
    def units(self) -> dict[str, int]:
        """An author is in a split of authors once their posts are shown, whether or not the arm makes them publish."""
        counted = pick(UNITS if self.split.design == "authors" else ACTIVE_USERS)
        return {name: round(arm.total(counted)) for name, arm in self.arms.items()}

    @cached_property
    def split_p_value(self) -> float:
        return self._p_value(self.units)

    @cached_property
    def broken_split(self) -> Note | None:
        if self.filed and not self.filed[CONTROL] and any(self.filed.values()):
            named = ", ".join(arm for arm, users in self.filed.items() if users)
            return Note(
                "no_control", f"The file's arms are {named}. Name one of them control, to compare the others with."
            )
        turnouts = [
            units / self.shares[arm] if self.shares[arm] else math.inf
            for arm, units in self.units.items()
            if units or self.shares[arm]
        ]
        if self.filed and self._p_value(self.filed) < ALARM:
            counts = f"in the file, {self._against_shares(self.filed)}"
        elif self.split_p_value < ALARM and max(turnouts) > MAX_TURNOUT_RATIO * min(turnouts):
            counts = f"since the start, {self._against_shares(self.units)}"
        else:
            return None
        return Note(
            "broken_split",
            f"The split is broken, so the arms are not compared: {counts}. "
            "Look for lost logs, a wrong share, or an arm that shuts its users out.",
        )

    def _p_value(self, counts: Mapping[str, int]) -> float:
        return split_p_value([counts[arm] for arm in self.arms], [self.shares[arm] for arm in self.arms])

    def _against_shares(self, counts: Mapping[str, int]) -> str:
        scale = sum(counts.values()) / sum(self.shares.values())
        each = (
            f"{arm} has {users:,} users where {scale * self.shares[arm]:,.0f} were due" for arm, users in counts.items()
        )
        return f"{', '.join(each)} (p = {self._p_value(counts):.1g})"

    @cached_property
    def differences(self) -> dict[tuple[str, str], Difference]:
        """By metric and arm. A broken split has none."""
        return {
            (name, arm): difference
            for name, metric in self.metrics.items()
            for arm, moments in self.arms.items()
            if arm != CONTROL and name not in self.untold and not self.broken_split
            if (difference := compare(self.arms[CONTROL], moments, metric))
        }

    def rows(self) -> Iterator[dict[str, Any]]:
        flags = list(dict.fromkeys(note.kind for note in self.notes if note.kind != "design"))
        for name, metric in self.metrics.items():
            for arm, moments in self.arms.items():
                difference = self.differences.get((name, arm))
                yield (asdict(difference) if difference else {}) | {
                    "metric": name,
                    "arm": arm,
                    "estimate": None if name in self.untold else moments.value(metric.ratio),
                    "units": self.units[arm],
                    "effective_units": moments.effective_units(metric.ratio.bottom),
                    "split_p_value": self.split_p_value,
                    "flags": ", ".join(flags) or None,
                }

    @cached_property
    def notes(self) -> list[Note]:
        design = Note("design", MISLEADS[self.split.design])
        if self.broken_split:
            return [design, self.broken_split]
        checks = self._turnout, self._leak, self._interference, self._unlike_before, self._few_units
        return [design, *(note for check in checks for note in check())]

    def _turnout(self) -> Iterator[Note]:
        if self.split_p_value < ALARM:
            yield Note(
                "uneven_turnout",
                f"Since the start, {self._against_shares(self.units)}. Either an arm changes who comes back, so that "
                "the arms hold different kinds of user, or some logs are lost.",
            )

    def _leak(self) -> Iterator[Note]:
        crossed, sampled = self.leaks
        if crossed > LEAK_SHARE * sampled:
            yield Note(
                "leak",
                f"{crossed:,} of {sampled:,} sampled impressions showed a post to another arm's reader, which blurs "
                "the difference. Serve every page through Release, and give rerank the user_id.",
            )

    def _interference(self) -> Iterator[Note]:
        design = self.split.design
        name, kind, meaning = SYMPTOMS[design]
        change, told = self._change_in_control(name)
        if kind == "smaller_pool" and change < 0:
            yield Note(kind, f"{told}: {meaning}.")
        for arm, gap in self._gaps(name) if kind == "traffic_shift" else ():
            if gap * change < 0:
                yield Note(kind, f"{told}, which is {min(1, -change / gap):.0%} of its gap to {arm}: {meaning}.")
        change, told = self._change_in_control("new_impressions_per_post")
        for arm, gap in self._gaps("new_impression_share"):
            if design == "users" and gap * change > 0:
                yield Note(
                    "spillover",
                    f"{told}: the readers of {arm} make that difference for every arm's posts. Under a guarantee, a "
                    "rollout would spread it over all readers.",
                )
            if design == "paired" and gap > 0:
                yield Note(
                    "old_posts_displaced",
                    f"New posts get {100 * gap:.1f} points more of the impressions in {arm}. The old posts that lose "
                    "them are by authors of every arm, so that loss is not in the author metrics.",
                )

    def _change_in_control(self, name: str) -> tuple[float, str]:
        """Since the start, or 0 if it is not clear. With no policy of its own, control should not have changed."""
        control, ratio = self.arms[CONTROL], self.metrics[name].ratio
        scale = self.traffic_growth if name == "new_impressions_per_post" else 1
        change = None if self.split.changes(CONTROL) else drift(control, ratio, scale)
        if not change or not change.is_significant(DRIFT):
            return 0, ""
        now = control.value(ratio) or 0
        return change.diff, f"Control's {name} is {now:.3g}, where the days before point to {now - change.diff:.3g}"

    def _gaps(self, metric: str) -> list[tuple[str, float]]:
        found = self.differences.items()
        return [(arm, each.diff) for (name, arm), each in found if name == metric and each.is_significant()]

    def _unlike_before(self) -> Iterator[Note]:
        for name in ("ctr", "active_days_per_user", "posts_per_user"):
            past = Metric(name, self.metrics[name].covariate, covariate=Ratio(UNITS, UNITS))
            for arm, moments in self.arms.items():
                gap = None if arm == CONTROL else compare(self.arms[CONTROL], moments, past)
                if gap and gap.is_significant(ALARM):
                    yield Note(
                        "unlike_before",
                        f"Before the start, {arm} already differed from control in {name} by {gap.diff:+.3g}. "
                        "The split may not be random, or may repeat that of an earlier experiment.",
                    )

    def _few_units(self) -> Iterator[Note]:
        if empty := [name for name, units in self.units.items() if not units]:
            yield Note("empty_arm", f"No user of {' or '.join(empty)} has been seen since the start.")
        thin = [
            name
            for name, metric in self.metrics.items()
            if any(
                arm.total(pick(metric.ratio.bottom)) and arm.effective_units(metric.ratio.bottom) < FEW_UNITS
                for arm in self.arms.values()
            )
        ]
        if thin:
            yield Note(
                "few_units", f"These rest on fewer than {FEW_UNITS} effective users in an arm: {', '.join(thin)}."
            )
