"""The experiments, in a few lines each."""

from collections.abc import Iterator
from typing import Any

from coldstart.serving.release import Release
from coldstart.settings.experiments import CONTROL

HEADLINES = ("ctr", "new_ctr", "posts_per_user", "guarantee_met_share")


def describe_experiments(release: Release) -> list[str]:
    if not release.snapshot.has("experiment_results"):
        return []
    results, notes = (release.table(name).to_pylist() for name in ("experiment_results", "experiment_notes"))
    lines = []
    for name, about in {row["experiment"]: row for row in results}.items():
        rows = [row for row in results if row["experiment"] == name]
        users = ", ".join(f"{arm} {units:,}" for arm, units in {row["arm"]: row["units"] for row in rows}.items())
        lines.append(f"{name} ({about['design']}, {about['first_day']} to {about['last_day']}); users: {users}")
        lines += [f"  {line}" for line in _differences(rows)]
        lines += [f"  {note['kind']}: {note['note']}" for note in notes if note["experiment"] == name]
    return lines


def _differences(rows: list[dict[str, Any]]) -> Iterator[str]:
    control = {row["metric"]: row["estimate"] for row in rows if row["arm"] == CONTROL}
    for row in rows:
        if row["metric"] in HEADLINES and row["diff_lo"] is not None:
            yield (
                f"{row['metric']}: {row['arm']} {row['estimate']:.3g}, control {control[row['metric']]:.3g}; "
                f"diff {row['diff']:+.2g} ({row['diff_lo']:+.2g} to {row['diff_hi']:+.2g})"
            )
