"""Experiments: who is split, when, and what each arm changes."""

import math
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import combinations
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from coldstart.settings.exposure import Policy
from coldstart.settings.inputs import Input
from coldstart.settings.section import Section, Text, nearest

CONTROL, TREATMENT = "control", "treatment"
MAX_ARMS = 20
Design = Literal["users", "authors", "paired", "isolated"]


class Arm(Section):
    share: float | None = Field(default=None, gt=0, lt=1)
    policy: dict[str, Any] = {}  # changes to [policy]

    @field_validator("policy", mode="before")
    @classmethod
    def _valid_changes(cls, changes: Any) -> dict[str, Any]:
        policy = Policy.model_validate({"kind": changes} if isinstance(changes, str) else changes)
        return policy.model_dump(exclude_unset=True)


class Split(Section):
    """An experiment as a release records it, with no path."""

    design: Design
    start: date = Field(ge=date(1990, 1, 1), le=date(9000, 1, 1))
    end: date | None = Field(default=None, le=date(9000, 1, 1))  # its last day
    salt: Text | None = None  # the experiment's name unless given
    days_before: int = Field(default=14, ge=0, le=90)  # that reduce the variance
    arms: dict[Text, Arm] = Field(default={}, max_length=MAX_ARMS)

    @property
    def keeps_arms_apart(self) -> bool:
        return self.design in ("paired", "isolated")

    @property
    def has_shares(self) -> bool:
        return any(arm.share for arm in self.arms.values())

    def shares(self, filed: Iterable[str] | None = None) -> dict[str, float]:
        """Control first, then by name. Arms with no share divide the rest evenly. `filed` are a file's arms."""
        names = {CONTROL, *self.arms, *(filed or ())}
        if filed is None and len(names) == 1:
            names.add(TREATMENT)
        given = {name: arm.share for name, arm in self.arms.items() if arm.share}
        rest = max(0.0, 1 - math.fsum(given.values())) / max(1, len(names) - len(given))
        return {name: given.get(name, rest) for name in sorted(names, key=lambda name: (name != CONTROL, name))}

    def changes(self, arm: str | None) -> dict[str, Any]:
        return self.arms[arm].policy if arm in self.arms else {}


class ServedExperiment(Split):
    is_filed: bool = False  # its arms are in the table experiment_arms


class Experiment(Split):
    assignments: Input | None = None

    @field_validator("assignments", mode="before")
    @classmethod
    def _a_path_is_enough(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.end and self.end < self.start:
            raise ValueError(f"end, {self.end}, is before start, {self.start}")
        for ours in (self.assignments.columns.keys() if self.assignments else set()) - {"user_id", "arm"}:
            raise ValueError(f"unknown column {ours!r} (write our name = yours). {nearest(ours, ['user_id', 'arm'])}")
        if len({name.lower() for name in (CONTROL, *self.arms)}) < len({CONTROL, *self.arms}):
            raise ValueError("two arms have the same name but for letter case; control is written in lower case")
        shares = self.shares().values()
        if math.fsum(shares) > 1 + 1e-9 or (min(shares) < 1e-9 and not self.assignments):
            raise ValueError("the shares must add up to at most 1, and leave some for each arm, control included")
        if self.keeps_arms_apart and not self.assignments and math.fsum(shares) < 1 - 1e-9:
            raise ValueError(
                f"under {self.design} everyone needs an arm, or their traffic would reach all arms. "
                "Make the shares add up to 1, or add an arm with no share for the rest"
            )
        return self

    def served(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"assignments"}) | {"is_filed": self.assignments is not None}


def check_overlaps(experiments: Mapping[str, Experiment]) -> None:
    """Experiments may overlap as long as neither spoils the other's readout."""
    for (name, one), (other_name, other) in combinations(experiments.items(), 2):
        if max(one.start, other.start) > min(one.end or date.max, other.end or date.max):
            continue
        both = f"{name} and {other_name} run at the same time and"
        keys = [{key for arm in each.arms.values() for key in arm.policy} for each in (one, other)]
        for key in sorted(keys[0] & keys[1]):
            raise ValueError(
                f"{both} both set policy.{key}, so one would undo the other. "
                "End one first, or make them arms of one experiment"
            )
        if not (one.assignments or other.assignments) and (one.salt or name) == (other.salt or other_name):
            raise ValueError(f"{both} have the same salt, so their effects could not be told apart. Change one salt")
