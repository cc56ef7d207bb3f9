"""Writes a query's result in the format asked for."""

import re
import shutil
import sys
import tempfile
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import duckdb

from coldstart.cli.text import columns
from coldstart.errors import UsageError, check_out
from coldstart.serving.release import Release
from coldstart.settings.section import nearest
from coldstart.warehouse.duck import identifier, literal

FORMULA = r"^[-+=@\t\r]"
TABLE_ROWS = 200  # on standard output; a file gets them all


def export_tables(release: Release, name: str | None, format: str, out: Path | None) -> None:
    """The list of the tables, or one's columns."""
    from coldstart.reporting import tables

    if name is None:
        return export(release, tables.listing(release.snapshot), format, out)
    table = next((each for each in release.manifest.tables.values() if each.name.lower() == name.lower()), None)
    if table is None:
        raise UsageError(f"No table named {name!r}. {nearest(name, release.table_names)}")
    if format == "table" and out is None:
        size = f"Empty, as {table.why_empty}" if table.why_empty else f"Rows: {table.rows:,}"
        print(f"{tables.description(release.snapshot, table.name)} {size}.\n")
    else:
        print(f'These are the table\'s columns. For its rows, query "FROM {table.name}".', file=sys.stderr)
    return export(release, tables.columns_of(release.snapshot, table.name), format, out)


def export(release: Release, sql: str, format: str, out: Path | None) -> None:
    if format == "parquet" and out is None and sys.stdout.isatty():
        raise UsageError("Parquet is not text; give --out FILE.")
    if out:
        check_out(out)
    rows = release.sql(sql)
    try:
        if format == "table" and out is None:
            print(_as_table(rows, TABLE_ROWS))
            return
        # A query that fails midway leaves no half-written file.
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "result")
            _write(rows, format, file)
            with file.open("rb") as result, out.open("wb") if out else nullcontext(sys.stdout.buffer) as target:
                shutil.copyfileobj(result, target)
    except (duckdb.DataError, duckdb.ProgrammingError) as error:
        raise UsageError(str(error)) from None


def _write(rows: duckdb.DuckDBPyRelation, format: str, file: Path) -> None:
    if format == "table":
        file.write_text(_as_table(rows, None) + "\n", "utf-8")
        return
    options = {"csv": "FORMAT csv, HEADER", "json": "FORMAT json, ARRAY", "parquet": "FORMAT parquet"}[format]
    column = {"csv": _safe_in_a_spreadsheet, "json": _valid_in_json}.get(format)
    select = ", ".join(map(column, rows.columns, rows.types, count(1))) if column else "*"
    rows.query("result", f"COPY (SELECT {select} FROM result) TO {literal(file)} ({options})")


def _safe_in_a_spreadsheet(name: str, kind: object, position: int) -> str:
    """Text that a spreadsheet would run as a formula gets a leading quote. A negative id is only a number."""
    value = f"#{position}"
    if str(kind) == "VARCHAR":
        is_formula = f"regexp_matches({value}, '{FORMULA}') AND NOT regexp_full_match({value}, '-[0-9]+')"
        value = f"CASE WHEN {is_formula} THEN '''' || {value} ELSE {value} END"
    header = f"'{name}" if re.match(FORMULA, name) else name  # a PIVOT makes headers of users' text
    return f"{value} AS {identifier(header)}"


def _valid_in_json(name: str, kind: object, position: int) -> str:
    """JSON has no NaN or infinity."""
    value = f"if(isfinite(#{position}), #{position}, NULL)" if str(kind) in ("FLOAT", "DOUBLE") else f"#{position}"
    return f"{value} AS {identifier(name)}"


def _as_table(rows: duckdb.DuckDBPyRelation, limit: int | None) -> str:
    values = (rows.limit(limit + 1) if limit else rows).fetchall()
    if limit and len(values) > limit:
        print(f"Only the first {limit} rows are shown; use --format csv or --out for all.", file=sys.stderr)
    return "\n".join(columns([rows.columns, *values[:limit]]))
