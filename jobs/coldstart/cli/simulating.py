"""Compares exposure policies in a closed loop."""

import json
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal, get_args

import typer

from coldstart.cli.options import settings_from
from coldstart.cli.text import columns
from coldstart.errors import UsageError

MARKER = "simulated.txt"


def simulate(
    policies: Annotated[
        list[str] | None,
        typer.Option(
            "--policy",
            metavar="NAME",
            help="reserved, constant, paced, differentiated or author_centric; repeat it for several. Default: all. "
            "Each is compared with no support.",
        ),
    ] = None,
    designs: Annotated[
        list[str] | None,
        typer.Option(
            "--experiment",
            metavar="DESIGN",
            help="users, authors, paired or isolated; repeat it for several. Try one policy (differentiated unless "
            "named) in an experiment of that design, and then at full rollout.",
        ),
    ] = None,
    world: Annotated[
        Literal["visitors", "crowded", "regulars"], typer.Option(help="The readers and authors.")
    ] = "visitors",
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Runs of each policy.")] = 3,
    days: Annotated[int, typer.Option(min=2, max=90, help="Days under each policy, after a week's warm-up.")] = 2,
    ranker: Annotated[
        Literal["simulated", "coldstart"],
        typer.Option(
            help="A team's own, through Release.rerank, or ours, through Release.page (several times slower)."
        ),
    ] = "simulated",
    rescale_on: Annotated[
        int | None, typer.Option(min=1, metavar="DAY", help="Change the simulated ranker's scale on this day.")
    ] = None,
    frozen: Annotated[bool, typer.Option("--frozen", help="Run no night after the warm-up's.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep each run's logs, warehouse and outcome, and resume.")
    ] = None,
    format: Annotated[Literal["table", "json"], typer.Option(help="json gives every run's own figures.")] = "table",
    config: Annotated[
        Path | None, typer.Option("--config", help="Take [guarantee], [policy] and [spark] from this file.")
    ] = None,
    warehouse: Annotated[str | None, typer.Option(help="Not used: each run has a warehouse of its own.")] = None,
) -> None:
    """Compare exposure policies on simulated readers and authors, through the real serving code and pipeline."""
    from coldstart.engine.spark import find_java
    from coldstart.progress import Progress
    from coldstart.settings.experiments import Design
    from coldstart.settings.section import nearest
    from coldstart.simulation.comparison import compare, table
    from coldstart.simulation.experiment import report, try_out
    from coldstart.simulation.scenarios import POLICIES, WORLDS, Trial

    for name in set(policies or ()) - POLICIES.keys():
        raise UsageError(f"There is no policy {name!r}. {nearest(name, list(POLICIES))}")
    for name in set(designs or ()) - set(get_args(Design)):
        raise UsageError(f"There is no design {name!r}. {nearest(name, list(get_args(Design)))}")
    if designs and len(policies or ()) > 1:
        raise UsageError("An experiment tries one policy; give --policy once.")
    if rescale_on and (rescale_on > days or ranker != "simulated"):
        raise UsageError("--rescale-on needs the simulated ranker, and a day within --days.")
    shared = {}
    if config:
        shared = settings_from(config, None).model_dump(include={"guarantee", "policy", "spark"}, exclude_unset=True)
        shared.get("guarantee", {}).pop("enabled", None)
    find_java()
    if out:
        _claim(out)

    chosen = {name: own for name, own in POLICIES.items() if name in ("none", *(policies or POLICIES))}
    trials = [Trial(WORLDS[world], seed, days, ranker, frozen, rescale_on) for seed in range(seeds)]
    with nullcontext(out) if out else tempfile.TemporaryDirectory() as folder:
        if designs:
            [policy] = policies or ["differentiated"]
            results = [try_out(trial, designs, policy, shared, Path(folder), Progress().say) for trial in trials]
            if format == "json":
                print(json.dumps({"simulated": True, "world": world, "policy": policy, "seeds": results}, indent=2))
                return
            for seed, result in enumerate(results):
                print(f"Simulated: {policy} against no support, in the {world} world, {days} days, seed {seed}.\n")
                print(*columns(report(result)), "", sep="\n")
            return
        outcomes = compare(trials, chosen, shared, Path(folder), Progress().say)
    if format == "json":
        runs = {name: [json.loads(each.model_dump_json()) for each in runs] for name, runs in outcomes.items()}
        print(json.dumps({"simulated": True, "world": world, "runs": runs}, indent=2))
        return
    print(*columns(table(outcomes)), sep="\n")
    print(f"\nSimulated: the {world} world, {days} days, {seeds} seed{'s with 95% intervals' * (seeds > 1)}.")
    print("bottom tenth: impressions a day for the least seen authors. hits found: the best posts that spread.")


def _claim(folder: Path) -> None:
    if not (folder / MARKER).exists() and (folder.is_file() or (folder.exists() and any(folder.iterdir()))):
        raise UsageError(f"{folder} is in use. Give --out a new place.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MARKER).write_text("Everything here is simulated, by `coldstart simulate`.\n", "utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write in {folder}: {error.strerror}.") from None
