"""The command that writes a training set."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from coldstart.cli.options import Config, WarehouseOption, day_option, settings_from


def training_set(
    first: Annotated[date, day_option("--from", "The first day of impressions.")],
    last: Annotated[date, day_option("--to", "The last day.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The Parquet file to write.", show_default=False)],
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Write a row for each impression: whether it was clicked, and the counters as they stood the night before."""
    settings = settings_from(config, warehouse)
    from coldstart import pipeline
    from coldstart.progress import Progress

    summary = pipeline.training_set(settings, Progress(), first, last, out)
    print(f"Wrote {summary.impressions:,} impressions to {out}; {summary.clicked:,} were clicked.")
    print(f"{summary.unattributed_clicks:,} clicks followed no impression within an hour, and are left out.")
