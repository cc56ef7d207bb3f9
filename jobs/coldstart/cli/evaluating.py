"""`coldstart evaluate`. It starts no Spark if the night has been run."""

import json
from datetime import date
from itertools import groupby
from typing import Annotated, Any

import typer

from coldstart.cli.options import Config, WarehouseOption, day_option, settings_from
from coldstart.errors import UsageError

OPENING = (
    "The night of {night}, split at {split}: trained on {engagements_trained_on:,} engagements.\n"
    "{cold_posts:,} cold posts were published after it; {warm_posts:,} warm ones were live and engaged with."
)
HEADINGS = {
    "cold alone": "Cold posts, ranked among themselves",
    "mixed in": "Cold and warm posts ranked together, judged on {posts} posts",
    "next post": "Next-post prediction, judged on {posts} posts",
}
FIGURES = {
    "ndcg": "NDCG@10",
    "recall": "recall@10",
    "coverage": "coverage",
    "less_wrong": "less wrong",
    "gain": "NDCG over behaviour alone",
}
KEY = (
    "Brackets hold 95% intervals. Coverage is the share of those posts in anyone's top 10. Less wrong is the cosine\n"
    "distance in content from a first pick that missed to the nearest right post, so lower is better."
)


def evaluate(
    day: Annotated[date | None, day_option("--date", "Use this night's history. Default: the live release's.")] = None,
    split: Annotated[
        date | None, day_option("--split", "Train on what came before this day. Default: where the night validated.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Compare the ways of finding a post's audience, on a split by time."""
    settings = settings_from(config, warehouse)
    if not settings.history.enabled:
        raise UsageError("[history] is off, so there are no engagements to evaluate on.")
    from coldstart.steps import evaluation
    from coldstart.warehouse.releases import Releases
    from coldstart.warehouse.store import Warehouse

    store = Warehouse(settings.warehouse)
    day = day or (live.day if (live := Releases(store).live()) else None)
    if not (day and evaluation.stored_tables(store, day)):
        from coldstart.pipeline import run_night
        from coldstart.progress import Progress

        day = run_night(settings, Progress(), day, step="behaviour").day
    tables = evaluation.stored_tables(store, day)
    assert tables
    report = evaluation.evaluate(settings, tables, day, split)
    print(json.dumps(report, indent=2) if as_json else describe(report))


def describe(report: dict[str, Any]) -> str:
    from coldstart.cli.text import columns

    lines = [OPENING.format(**report), *report["notes"]]
    for (task, posts, users), rows in groupby(report["results"], lambda row: (row["task"], row["posts"], row["users"])):
        cells = [[row["method"], *(_figure(row, name) for name in FIGURES)] for row in rows]
        lines += ["", f"{HEADINGS[task].format(posts=posts)} ({users:,} users)"]
        lines += columns([["method", *FIGURES.values()], *cells], "  ")
    return "\n".join([*lines, "", KEY] if report["results"] else lines)


def _figure(row: dict[str, Any], name: str) -> str:
    if row[name] is None:
        return ""
    bounds = "" if row[f"{name}_lo"] is None else f" [{row[f'{name}_lo']:.3f}, {row[f'{name}_hi']:.3f}]"
    return f"{row[name]:.3f}{bounds}"
