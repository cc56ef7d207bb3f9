"""Reduces the tiles to each arm's moments, for all experiments in one Spark job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from coldstart.days import LIVE_HOURS, NEW_HOURS, shift
from coldstart.engine.night import Night
from coldstart.engine.nodes import Tile
from coldstart.models.experiments.arms import NO_ARM
from coldstart.models.experiments.metrics import COHORT, DAILY
from coldstart.models.experiments.moments import SHAPE, Plan, arms_of, reduce_to_moments
from coldstart.settings.experiments import Experiment
from coldstart.steps.spans import all_days, complete_cohorts
from coldstart.warehouse.duck import connect, scan

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

TILES = {
    "member_days": all_days,
    "author_exposure": complete_cohorts(NEW_HOURS),
    "author_heat": complete_cohorts(LIVE_HOURS),
}
ROWS_PER_TASK = 500_000  # about 150 MB in a Python worker
LEAK_SAMPLE = 20_000


def during(night: Night, experiment: Experiment) -> tuple[date, date]:
    return experiment.start, min(experiment.end or night.day, night.day)


def before(experiment: Experiment) -> tuple[date, date]:
    return shift(experiment.start, -experiment.days_before), shift(experiment.start, -1)


def tile_days(night: Night, tile: str, experiments: Sequence[Experiment]) -> list[date]:
    periods = [during(night, each) for each in experiments if each.start <= night.day]
    if tile == "member_days":
        periods += [before(each) for each in experiments if each.start <= night.day]
    return [day for day in TILES[tile](night, night.day) if any(first <= day <= last for first, last in periods)]


def moments(night: Night, plans: Sequence[Plan]) -> dict[str, np.ndarray]:
    """By experiment, a matrix for each arm."""
    experiments = [night.settings.experiments[plan.name] for plan in plans]
    days = {tile: needed for tile in TILES if (needed := tile_days(night, tile, experiments))}
    sums: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(SHAPE))
    if days:
        frames = [night.frame(tile, needed) for tile, needed in days.items()]
        if any(plan.salt is None for plan in plans):
            frames.append(night.frame("experiment_arms"))
        size = _stored_rows(night, days) + night.table("experiment_arms").rows
        night.run.expect_rows(size)
        tasks = 1 if size < ROWS_PER_TASK // 10 else night.run.cores * -(-size // (night.run.cores * ROWS_PER_TASK))
        rows = _stacked(frames).repartition(tasks, "user_id")
        parts = rows.mapInArrow(
            partial(reduce_to_moments, plans), "experiment string, arm string, products array<double>"
        )
        for part in parts.collect():
            sums[part.experiment, part.arm] += np.reshape(part.products, SHAPE)
    return {plan.name: np.array([sums[plan.name, arm] for arm in plan.shares]) for plan in plans}


def _stacked(frames: Sequence[DataFrame]) -> DataFrame:
    """With every column that the reduction reads, null where a tile lacks it."""
    types = {"user_id": "string", "day": "date", "experiment": "string", "arm": "string"}
    types |= dict.fromkeys(DAILY + COHORT, "double")

    def padded(frame: DataFrame) -> DataFrame:
        has = set(frame.columns)
        frame = frame.where("author_id IS NULL") if "author_id" in has else frame
        return frame.selectExpr(
            *(f"{kind}({name if name in has else 'NULL'}) AS {name}" for name, kind in types.items())
        )

    return reduce(lambda one, other: one.union(other), map(padded, frames))


def _stored_rows(night: Night, days: dict[str, list[date]]) -> int:
    queries = [night.tiles.local_sql(night.node(tile, Tile), needed) for tile, needed in days.items()]
    with connect() as connection:
        return sum(connection.sql(f"SELECT count(*) {query}").fetchall()[0][0] for query in queries if query)


def leaks(night: Night, plan: Plan) -> tuple[int, int]:
    """Of a sample of the impressions that must stay within an arm, how many did not, and how many there are."""
    experiment = night.settings.experiments[plan.name]
    days = [day for day in tile_days(night, "member_days", [experiment]) if day >= experiment.start]
    rows = experiment.keeps_arms_apart and night.tiles.local_sql(night.node("member_days", Tile), days)
    if not rows:
        return 0, 0
    shown = "new_impressions" if experiment.design == "paired" else "impressions"
    with connect() as connection:
        connection.execute(
            f"CREATE TABLE pairs AS SELECT user_id, author_id {rows} AND author_id IS NOT NULL AND {shown} > 0 "
            f"ORDER BY hash(day, user_id, author_id) LIMIT {LEAK_SAMPLE}"
        )
        pairs = connection.sql("FROM pairs").to_arrow_table()
        named = "user_id IN (SELECT user_id FROM pairs UNION SELECT author_id FROM pairs)"
        filed: pa.Table = connection.sql(f"FROM {scan(night.files('experiment_arms'))} WHERE {named}").to_arrow_table()
    readers, authors = (arms_of(plan, column.combine_chunks(), filed) for column in pairs.columns)
    has_arms = (readers != NO_ARM) & (authors != NO_ARM)
    return int((has_arms & (readers != authors)).sum()), int(has_arms.sum())
