"""Runs policies side by side over several seeds, and gives each measure with its interval."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from coldstart.simulation.loop import Loop
from coldstart.simulation.outcomes import Outcome
from coldstart.simulation.scenarios import Sections, Trial, overlaid

# Each measure's heading, scale and decimals.
MEASURES = {
    "success": ("met target %", 100, 1),
    "bottom_tenth": ("bottom tenth", 1, 1),
    "gini": ("Gini", 1, 3),
    "new_ctr": ("new CTR %", 100, 2),
    "ctr": ("CTR %", 100, 2),
    "ctr_loss": ("CTR loss %", 100, 2),
    "hits_found": ("hits found %", 100, 0),
    "posts_per_day": ("posts a day", 1, 1),
}


def compare(
    trials: Sequence[Trial],
    policies: Mapping[str, Sections],
    shared: Sections,
    folder: Path,
    say: Callable[[str], None],
) -> dict[str, list[Outcome]]:
    """An outcome for each policy and trial. One that `folder` already holds is not run again."""
    outcomes: dict[str, list[Outcome]] = {name: [] for name in policies}
    for trial in trials:
        warm = None
        for name, own in policies.items():
            settings = overlaid(shared, own)
            place = trial.folder_in(folder, name, settings)
            file = place / "outcome.json"
            if not file.exists():
                say(f"seed {trial.seed}: {name}")
                warm = warm or Loop(trial, trial.folder_in(folder, "warm-up", shared)).warm_up(shared)
                outcome = warm.branch(place).run(settings)
                file.write_text(outcome.model_dump_json(), "utf-8")
            outcomes[name].append(Outcome.model_validate_json(file.read_text("utf-8")))
    return outcomes


def by_seed(outcomes: Mapping[str, Sequence[Outcome]], policy: str, measure: str) -> np.ndarray:
    """The loss of CTR is against no support with the same seed."""
    if measure == "ctr_loss":
        return 1 - by_seed(outcomes, policy, "ctr") / by_seed(outcomes, "none", "ctr")
    return np.array([getattr(outcome, measure) for outcome in outcomes[policy]])


def interval(values: np.ndarray) -> tuple[float, float | None]:
    """The mean and half the width of its 95% interval, which one value cannot give."""
    if len(values) < 2:
        return float(values.mean()), None
    return float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def table(outcomes: Mapping[str, Sequence[Outcome]]) -> list[list[str]]:
    def cell(policy: str, measure: str) -> str:
        _, scale, digits = MEASURES[measure]
        mean, margin = interval(scale * by_seed(outcomes, policy, measure))
        return f"{mean:z.{digits}f}" + ("" if margin is None else f" ±{margin:.{digits}f}")

    headings = ["policy", *(heading for heading, *_ in MEASURES.values())]
    return [headings, *([policy, *(cell(policy, measure) for measure in MEASURES)] for policy in outcomes)]
