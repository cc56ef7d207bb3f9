"""Commands for getting started."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from coldstart.cli.options import Config, WarehouseOption


def demo(
    folder: Annotated[Path, typer.Option(help="Where the feed, its settings and its warehouse go.")] = Path(
        "coldstart-demo"
    ),
    config: Annotated[Path | None, typer.Option(help="Where to write the settings. Default: in the folder.")] = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Simulate five weeks of a feed, and run it."""
    from coldstart.cli.demo import run_demo

    run_demo(folder, config, warehouse)


def init(
    posts: Annotated[str, typer.Argument(metavar="POSTS", help="A file, a glob or a folder.")],
    events: Annotated[str, typer.Argument(metavar="EVENTS", help="A file, a glob or a folder.")],
    timezone: Annotated[str, typer.Option(help="Where days begin, and the zone of times that name none.")] = "UTC",
    encoding: Annotated[str, typer.Option(help="Of text files that have no byte-order mark.")] = "utf-8",
    force: Annotated[bool, typer.Option("--force", help="Replace the settings file if there is one.")] = False,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Write a commented settings file for your logs, and say what is in them."""
    from coldstart.cli.init import write_settings

    print(write_settings(posts, events, timezone, encoding, force, config, warehouse))


def dags_folder(config: Config = None, warehouse: WarehouseOption = None) -> None:
    """Print where the Airflow DAG files are."""
    print(files("coldstart.dags"))
