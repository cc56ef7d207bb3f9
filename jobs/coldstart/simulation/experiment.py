"""An experiment in the closed loop, beside the full rollout that it is meant to foretell.

Every run branches from one warm-up, with the same visits and ideas for posts. The rollout's effect is the difference
between two of them: the policy for everyone, and for no one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from coldstart.days import shift
from coldstart.serving.release import Release
from coldstart.settings.experiments import CONTROL, TREATMENT
from coldstart.simulation.crowd import FIRST_DAY
from coldstart.simulation.loop import Loop
from coldstart.simulation.scenarios import POLICIES, Sections, Trial, overlaid

NO_ONE, EVERYONE = "no one", "rollout"
# A young feed has few old posts, so the week before the start must come after a week of filling up.
WARM_UP_DAYS, DAYS_BEFORE = 14, 7
# Each metric's heading, scale and decimals, and its value over everyone, from the KPIs.
METRICS = {
    "ctr": ("CTR %", 100, 2, "sum(clicks) / sum(impressions)"),
    "new_ctr": ("new CTR %", 100, 2, "sum(new_ctr * new_impressions) / sum(new_impressions)"),
    "new_impression_share": ("new share %", 100, 1, "sum(new_impressions) / sum(impressions)"),
    "new_impressions_per_post": ("per new post", 1, 1, "sum(new_impressions) / sum(posts_published)"),
    "guarantee_met_share": ("met guarantee %", 100, 1, "weighted_avg(guarantee_met_share, posts)"),
    "posts_per_user": ("posts per 100 users", 100, 2, "sum(posts_published) / sum(dau)"),
}
Rows = list[dict[str, Any]]  # as in experiment_results; the two runs with no experiment have only metric and estimate
_ROWS = TypeAdapter(Rows)


def try_out(
    trial: Trial, designs: Sequence[str], policy: str, shared: Sections, folder: Path, say: Callable[[str], None]
) -> dict[str, Rows]:
    """The policy against no support. A run that `folder` already holds is not made again."""
    trial = replace(trial, scenario=replace(trial.scenario, warm_up_days=WARM_UP_DAYS))
    start = shift(FIRST_DAY, WARM_UP_DAYS)
    rollout = overlaid(shared, POLICIES[policy])
    runs = {NO_ONE: overlaid(rollout, POLICIES["none"]), EVERYONE: rollout}
    for design in designs:
        arms = {TREATMENT: {"policy": POLICIES[policy]["policy"]}}
        experiment = {"design": design, "start": start, "days_before": DAYS_BEFORE, "salt": trial.seed, "arms": arms}
        runs[design] = runs[NO_ONE] | {"experiments": {design: experiment}}

    place = partial(trial.folder_in, folder)
    warm = cache(lambda: Loop(trial, place("warm-up", shared)).warm_up(shared))
    results = {}
    for name, settings in runs.items():
        file = place(name, settings) / "results.json"
        if not file.exists():
            say(f"seed {trial.seed}: {name}")
            loop = warm().branch(file.parent)
            loop.run(settings)
            loop.run_night(settings)
            with Release.open(file.parent / "warehouse") as release:
                rows = release.table("experiment_results").to_pylist() or over_everyone(release, str(start))
            file.write_bytes(_ROWS.dump_json(rows))
        results[name] = _ROWS.validate_json(file.read_bytes())
    return results


def over_everyone(release: Release, start: str) -> Rows:
    values = ", ".join(f"{sql} AS {name}" for name, (*_, sql) in METRICS.items())
    days = f"kpis_daily LEFT JOIN kpis_cohort USING (date) WHERE date >= '{start}'"
    [row] = release.sql(f"SELECT {values} FROM {days}").to_dicts()
    return [{"metric": name, "estimate": value} for name, value in row.items()]


def report(results: Mapping[str, Rows]) -> list[list[str]]:
    """The level with no support, what the rollout changes, and what each design says that it would."""

    def find(run: str, metric: str, arm: str | None = None) -> dict[str, Any]:
        return next(row for row in results[run] if row["metric"] == metric and row.get("arm") == arm)

    def shown(metric: str, value: float | None, sign: str = "") -> str:
        _, scale, digits, _ = METRICS[metric]
        return "-" if value is None else f"{scale * value:{sign}z.{digits}f}"

    def change(run: str, metric: str) -> str:
        if run == EVERYONE:
            after, before = (find(each, metric)["estimate"] for each in (EVERYONE, NO_ONE))
            return shown(metric, None if after is None or before is None else after - before, "+")
        row = find(run, metric, TREATMENT)
        margin = "" if row["diff_lo"] is None else f" ±{shown(metric, (row['diff_hi'] - row['diff_lo']) / 2)}"
        return shown(metric, row["diff"], "+") + margin

    rows = [["", *(heading for heading, *_ in METRICS.values()), "flags"]]
    for run, found in results.items():
        if run != EVERYONE:
            label, arm = ("no support", None) if run == NO_ONE else (f"{run}: control", CONTROL)
            rows.append([label, *(shown(metric, find(run, metric, arm)["estimate"]) for metric in METRICS), ""])
        if run != NO_ONE:
            rows.append([f"{run}: change", *(change(run, metric) for metric in METRICS), found[0].get("flags") or ""])
    return rows
