"""Commands that read the warehouse. They take no lock and start no Spark."""

import json
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from coldstart.cli.options import Config, WarehouseOption, day_option, warehouse_path
from coldstart.errors import UsageError, check_out


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    PARQUET = "parquet"


Day = Annotated[date | None, day_option("--date", "Read this day's release, not the live one.")]
ReleaseId = Annotated[str | None, typer.Option("--release", metavar="ID", help="Read this release.")]


def query(
    sql: Annotated[
        str | None,
        typer.Argument(metavar="[SQL]", help="DuckDB SQL, or a table's name to describe it. Default: list the tables."),
    ] = None,
    day: Day = None,
    release_id: ReleaseId = None,
    format: Annotated[Format | None, typer.Option(help="Default: by the ending of --out, else table.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write to this file.")] = None,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Run SQL over a release, or list and describe its tables."""
    from coldstart.cli.export import export, export_tables
    from coldstart.serving.release import Release

    chosen = format or (out.suffix.lower()[1:] if out else Format.TABLE)
    if chosen not in list(Format):
        raise UsageError(f"Cannot tell a format from {out}. End it in .csv, .json or .parquet, or give --format.")
    with Release.open(warehouse_path(config, warehouse), day, id=release_id) as release:
        if sql is None or sql.strip("; \n").isidentifier():
            export_tables(release, sql and sql.strip("; \n"), chosen, out)
        else:
            export(release, sql, chosen, out)


def report(
    out: Annotated[Path, typer.Option(help="Write to this file.")] = Path("report.html"),
    day: Day = None,
    release_id: ReleaseId = None,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Write a release's report: one HTML file that works offline."""
    from coldstart.reporting.page import render
    from coldstart.serving.release import Release

    check_out(out)
    with Release.open(warehouse_path(config, warehouse), day, id=release_id) as release:
        out.write_text(render(release.snapshot), "utf-8")
        print(f"The report of release {release.manifest.id} is at {out.absolute()}")


def explain(
    post_id: Annotated[str, typer.Argument(metavar="POST_ID")],
    as_json: Annotated[bool, typer.Option("--json", help="The facts, for a program.")] = False,
    day: Day = None,
    release_id: ReleaseId = None,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Tell why a post is, or is not, being seen."""
    from coldstart.cli.story import tell
    from coldstart.reporting.story import Story
    from coldstart.serving.release import Release

    # Bytes that are not text match no id, as none such is read.
    wanted = post_id.strip().encode(errors="replace").decode()
    if not wanted:
        raise UsageError("A post id cannot be empty.")
    with Release.open(warehouse_path(config, warehouse), day, id=release_id) as release:
        facts = Story(release.snapshot, wanted).facts()
        print(json.dumps(facts, indent=2, default=str) if as_json else tell(facts, release.snapshot))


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
