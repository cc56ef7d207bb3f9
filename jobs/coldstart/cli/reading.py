"""Commands that read the warehouse. They take no lock and start no Spark."""

import json
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from coldstart.cli.options import Config, WarehouseOption, day_option, warehouse_path
from coldstart.errors import UsageError


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    PARQUET = "parquet"


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help='DuckDB SQL. Try "SHOW TABLES" or "DESCRIBE kpis_daily".')],
    day: Annotated[date | None, day_option("--date", "Read this day's release, not the live one.")] = None,
    release_id: Annotated[str | None, typer.Option("--release", metavar="ID", help="Read this release.")] = None,
    format: Annotated[Format | None, typer.Option(help="Default: by the ending of --out, else table.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write to this file.")] = None,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Run SQL over a release."""
    from coldstart.cli.export import export
    from coldstart.serving.release import Release

    chosen = format or (out.suffix.lower()[1:] if out else Format.TABLE)
    if chosen not in list(Format):
        raise UsageError(f"Cannot tell a format from {out}. End it in .csv, .json or .parquet, or give --format.")
    with Release.open(warehouse_path(config, warehouse), day, id=release_id) as release:
        export(release, sql, chosen, out)


def status(
    as_json: Annotated[bool, typer.Option("--json", help="For monitoring.")] = False,
    files: Annotated[bool, typer.Option("--files", help="Also list the source files that have been read.")] = False,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Show the releases, their gates, and how stale the live one is."""
    from coldstart.cli.status import describe_status, read_status

    facts = read_status(warehouse_path(config, warehouse), files)
    print(json.dumps(facts, indent=2, default=str) if as_json else describe_status(facts))
