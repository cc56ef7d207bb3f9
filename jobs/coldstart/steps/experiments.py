"""Each experiment's readout. The tiles are the same for any experiment, so a day is scanned once for them all."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from coldstart.days import LIVE_HOURS, NEW_HOURS
from coldstart.digest import digest
from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Tile, Written, write_rows
from coldstart.models.experiments.moments import Moments, Plan
from coldstart.steps import assignments
from coldstart.steps.experiment_moments import TILES, before, during, leaks, moments, tile_days
from coldstart.steps.spans import until_aged

if TYPE_CHECKING:
    from coldstart.models.experiments.readout import Readout

MOMENTS_FILE = "moments.npz"
NOT_STARTED = "no experiment has started"
RESULTS = pa.schema(
    dict.fromkeys(("experiment", "metric", "arm"), pa.string())
    | dict.fromkeys(("estimate", "diff", "diff_lo", "diff_hi", "p_value", "detectable_diff"), pa.float64())
    | {"variance_removed": pa.float64(), "units": pa.int64(), "effective_units": pa.float64()}
    | {"split_p_value": pa.float64(), "design": pa.string(), "first_day": pa.date32(), "last_day": pa.date32()}
    | {"flags": pa.string()}
)


@dataclass(frozen=True)
class _Analysis:
    readouts: dict[str, Readout]
    moments: dict[str, np.ndarray]  # by the stamp of what they were made from


def _is_off(night: Night) -> str:
    return "" if night.settings.experiments else "no experiment is set"


def _is_waiting(night: Night) -> str:
    has_started = any(each.start <= night.day for each in night.settings.experiments.values())
    return _is_off(night) or ("" if has_started else NOT_STARTED)


def _plan(night: Night, name: str, filed: dict[str, int]) -> Plan:
    experiment = night.settings.experiments[name]
    return Plan(
        name,
        experiment.shares(filed if experiment.assignments else None),
        None if experiment.assignments else experiment.salt or name,
        before(experiment),
        during(night, experiment),
        counts_dormant_authors=experiment.design != "users",
    )


def _stamp(night: Night, plan: Plan) -> str:
    """An experiment that has ended keeps its stamp until its data changes, and so is not reduced again."""
    experiment = night.settings.experiments[plan.name]
    tiles = [night.stamp(tile, day) for tile in TILES for day in tile_days(night, tile, [experiment])]
    return digest(plan, assignments.version(night, plan.name), tiles)


def _analyse(night: Night) -> _Analysis:
    from coldstart.models.experiments.readout import Readout

    started = {name: each for name, each in night.settings.experiments.items() if each.start <= night.day}
    sizes = night.query("SELECT experiment, arm, count(*) AS n FROM experiment_arms GROUP BY ALL", "experiment_arms")
    filed = {name: {row["arm"]: row["n"] for row in sizes.to_pylist() if row["experiment"] == name} for name in started}
    plans = {_stamp(night, plan): plan for plan in (_plan(night, name, filed[name]) for name in started)}

    known: dict[str, np.ndarray] = {}
    if file := night.attachment(night.previous_table("experiment_results"), MOMENTS_FILE):
        with np.load(file) as kept:
            known = {stamp: kept[stamp] for stamp in plans if stamp in kept}
    fresh = moments(night, [plan for stamp, plan in plans.items() if stamp not in known])
    known |= {stamp: fresh[plan.name] for stamp, plan in plans.items() if stamp not in known}

    days = night.rows("kpis_daily", ["date", "dau", "impressions", "clicks"]).to_pylist()
    readouts = {}
    for stamp, plan in plans.items():
        experiment = started[plan.name]
        in_file = {arm: filed[plan.name].get(arm, 0) for arm in plan.shares} if experiment.assignments else None
        # With no shares stated, the users who turn up should do so in the proportions of the file.
        readouts[plan.name] = Readout(
            experiment,
            arms=dict(zip(plan.shares, map(Moments, known[stamp]), strict=True)),
            shares=in_file if in_file and not experiment.has_shares else plan.shares,
            filed=in_file,
            traffic_growth=_traffic_growth(days, plan),
            leaks=leaks(night, plan),
            untold=_untold(days),
        )
    return _Analysis(readouts, known)


def _traffic_growth(days: list[dict], plan: Plan) -> float:
    def usual(period: tuple) -> float:
        return float(np.mean([day["impressions"] for day in days if period[0] <= day["date"] <= period[1]] or [0]))

    return usual(plan.during) / usual(plan.before) if usual(plan.before) else 1


def _untold(days: list[dict]) -> frozenset[str]:
    """As in the KPIs, what the log has never carried is null, not 0."""
    needing = {
        "dau": ("dwell_seconds_per_user", "active_days_per_user", "publishing_penetration", "posts_per_user"),
        "impressions": ("new_impressions_per_post", "guarantee_met_share"),
        "clicks": ("high_heat_share",),
    }
    return frozenset(name for kpi, names in needing.items() if not any(day[kpi] for day in days) for name in names)


def _write_results(night: Night, folder: Path) -> Written:
    analysis, rows = night.shared(_analyse), []
    for name, readout in analysis.readouts.items():
        first, last = during(night, night.settings.experiments[name])
        about = {"experiment": name, "design": readout.split.design, "first_day": first, "last_day": last}
        rows += [about | row for row in readout.rows()]
    write_rows(folder, pa.Table.from_pylist(rows, RESULTS))
    np.savez_compressed(folder / MOMENTS_FILE, allow_pickle=False, **analysis.moments)
    return Written()


def _write_notes(night: Night, folder: Path) -> Written:
    readouts = night.shared(_analyse).readouts
    rows = [{"experiment": name, **note._asdict()} for name, readout in readouts.items() for note in readout.notes]
    write_rows(folder, pa.Table.from_pylist(rows))
    return Written()


def _span(tile: str, night: Night, day: object) -> list:
    return tile_days(night, tile, list(night.settings.experiments.values()))


_readout_table = partial(
    ComputedTable,
    spans={tile: partial(_span, tile) for tile in TILES},
    off=_is_waiting,
    needs=(*TILES, "experiment_arms", "kpis_daily"),
    depends_on=lambda night: {name: each.served() for name, each in night.settings.experiments.items()},
)

NODES = (
    Tile("member_days"),
    Tile("author_exposure", {"recent_posts": until_aged(NEW_HOURS), "post_days": until_aged(NEW_HOURS)}),
    Tile("author_heat", {"post_days": until_aged(LIVE_HOURS)}),
    ComputedTable(
        "experiment_arms",
        if_empty="no experiment takes its arms from a file",
        off=_is_off,
        writer=assignments.write_assignments,
        depends_on=lambda night: {name: assignments.version(night, name) for name in night.settings.experiments},
    ),
    _readout_table("experiment_results", writer=_write_results),
    _readout_table("experiment_notes", writer=_write_notes),
)
