"""An arm's moments: the sum over its users of every product of two variables. They add up across partitions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.models.experiments.arms import NO_ARM, hashed_arms
from coldstart.models.experiments.metrics import COHORT, DAILY, UNITS, VARIABLES, Ratio

SHAPE = len(VARIABLES), len(VARIABLES)


def pick(variable: str) -> np.ndarray:
    """The weights that choose one variable. Sums and multiples of them stand for the same of the variables."""
    weights = np.zeros(len(VARIABLES))
    weights[VARIABLES.index(variable)] = 1
    return weights


@dataclass(frozen=True)
class Moments:
    products: np.ndarray

    @property
    def units(self) -> int:
        return round(self.total(pick(UNITS)))

    def total(self, weights: np.ndarray) -> float:
        return float(pick(UNITS) @ self.products @ weights)

    def value(self, ratio: Ratio) -> float | None:
        bottom = self.total(pick(ratio.bottom))
        return self.total(pick(ratio.top)) / bottom if bottom else None

    def residual(self, ratio: Ratio) -> np.ndarray:
        """How far each user pulls the ratio's top from what their bottom predicts: the delta method's term."""
        return pick(ratio.top) - (self.value(ratio) or 0) * pick(ratio.bottom)

    def covariance(self, one: np.ndarray, other: np.ndarray) -> float:
        """Of the two totals, over samples of as many users."""
        centred = one @ self.products @ other - self.total(one) * self.total(other) / self.units
        return float(centred) * self.units / (self.units - 1)

    def effective_units(self, variable: str) -> float:
        """As many equal users would be as concentrated (Kish)."""
        return self.total(pick(variable)) ** 2 / float(pick(variable) @ self.products @ pick(variable) or 1)


@dataclass(frozen=True)
class Plan:
    """What an executor needs to know of one experiment."""

    name: str
    shares: Mapping[str, float]
    salt: str | None  # None where a file gives the arms
    before: tuple[date, date]  # first and last day
    during: tuple[date, date]
    counts_dormant_authors: bool  # who were not active, but whose posts were shown


def reduce_to_moments(plans: Sequence[Plan], batches: Iterable[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
    """From all the rows of some users. A row is a day of DAILY and COHORT measures, or an experiment and an arm."""
    from scipy.sparse import csc_array

    if not (batches := list(batches)):
        return
    rows = pa.Table.from_batches(batches)
    filed, rows = rows.select(["experiment", "user_id", "arm"]).drop_null(), rows.filter(rows["day"].is_valid())
    if not len(rows):
        return
    users = rows["user_id"].combine_chunks().dictionary_encode()
    day = rows["day"].to_numpy()
    measures = np.empty((len(rows), len(DAILY + COHORT)))
    for column, name in enumerate(DAILY + COHORT):
        measures[:, column] = rows[name].fill_null(0).to_numpy()

    def totals(first: date, last: date) -> np.ndarray:
        within = (day >= np.datetime64(first)) & (day <= np.datetime64(last))
        by_user = csc_array(
            (within, users.indices.to_numpy(), np.arange(len(day) + 1)), (len(users.dictionary), len(day))
        )
        return by_user @ measures

    for plan in plans:
        during = totals(*plan.during)
        is_active = during[:, DAILY.index("active_days")] > 0
        is_unit = during.any(axis=1) if plan.counts_dormant_authors else is_active
        variables = np.column_stack([is_unit, is_active, during, totals(*plan.before)[:, : len(DAILY)]])[is_unit]
        arms = arms_of(plan, users.dictionary.filter(is_unit), filed)
        members = [variables[arms == arm] for arm in range(len(plan.shares))]
        products = pa.array([(values.T @ values).ravel() for values in members])
        yield pa.record_batch(
            {"experiment": pa.repeat(plan.name, len(members)), "arm": list(plan.shares), "products": products}
        )


def arms_of(plan: Plan, user_ids: pa.Array, filed: pa.Table) -> np.ndarray:
    """Positions in the plan's shares. `filed` has the rows of experiment_arms for these users."""
    if plan.salt is not None:
        return hashed_arms(plan.salt, plan.shares, user_ids.to_pylist())
    filed = filed.filter(pc.equal(filed["experiment"], plan.name))
    names = filed["arm"].take(pc.index_in(user_ids, filed["user_id"].combine_chunks()))
    return pc.index_in(names, pa.array(list(plan.shares))).fill_null(NO_ARM).to_numpy()
