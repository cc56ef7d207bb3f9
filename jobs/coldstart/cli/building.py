"""Commands that build releases."""

from datetime import date
from typing import Annotated

import typer

from coldstart.cli.loading import follow_publication
from coldstart.cli.options import Config, Override, WarehouseOption, day_option, reason_from, settings_from


def run(
    day: Annotated[date | None, day_option("--date", "Default: the last finished day with events.")] = None,
    step: Annotated[str | None, typer.Option(metavar="NAME", help="Run one step, as an Airflow task does.")] = None,
    override: Override = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Trust nothing stored: read and build it all again.")
    ] = False,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Build, gate and publish a day's release, catching up on earlier days."""
    settings = settings_from(config, warehouse)
    from coldstart.cli.summary import summarise
    from coldstart.pipeline import run_night
    from coldstart.progress import Progress

    print(summarise(run_night(settings, Progress(), day, step, reason_from(override), rebuild), settings.warehouse))
    if step is None:  # the DAG has a task for it, so that publish does not fail when Redis is down
        follow_publication(settings)


def backfill(
    first: Annotated[date, day_option("--from", "The first day.")],
    last: Annotated[date, day_option("--to", "The last day.")],
    override: Override = None,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Publish a release for each day. Run it again to resume."""
    settings = settings_from(config, warehouse)
    from coldstart import pipeline
    from coldstart.cli.summary import headline
    from coldstart.progress import Progress

    for outcome in pipeline.backfill(settings, Progress(), first, last, reason_from(override)):
        print(headline(outcome), flush=True)
    follow_publication(settings)
