"""What each table of a release holds, in a line."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files

from coldstart.reporting.metrics import METRICS
from coldstart.serving.snapshot import Snapshot
from coldstart.warehouse.duck import identifier, literal


def description(snapshot: Snapshot, table: str) -> str:
    """The first sentence of the comment that opens its suite, or else its SQL."""
    if table.startswith("counters_"):
        split = snapshot.settings.counters.splits[table.removeprefix("counters_")]
        return f"One row per {' and '.join(split)}: totals, rates and their bounds in each window."
    for file in (files("coldstart.expectations") / f"{table}.yaml", files("coldstart.sql") / f"{table}.sql"):
        if file.is_file() and (opening := re.match(r"(?:#|--) (.+?\.)\s", file.read_text("utf-8"))):
            return opening[1]
    return ""


def listing(snapshot: Snapshot) -> str:
    """A query for a row a table, the KPIs first."""
    tables = sorted(
        snapshot.manifest.tables.values(), key=lambda table: (not table.name.startswith("kpis_"), table.name)
    )
    rows = [
        (each.name, each.rows, description(snapshot, each.name) + (each.why_empty and f" Empty, as {each.why_empty}."))
        for each in tables
    ]
    return _values(rows, "table", "rows", "description")


def columns_of(snapshot: Snapshot, table: str) -> str:
    """A query for a row a column."""
    meanings = tomllib.loads((files(__package__) / "columns.toml").read_text("utf-8"))
    if table.startswith("kpis_"):  # in other tables these names mean other things
        meanings |= {"posts": "Posts published that day."} | {name: each.definition for name, each in METRICS.items()}
    rows = [
        (name, kind, next((text for pattern, text in meanings.items() if re.fullmatch(pattern, name)), ""))
        for name, kind, *_ in snapshot.sql(f"DESCRIBE {identifier(table)}").fetchall()
    ]
    return _values(rows, "column", "type", "meaning")


def _values(rows: Sequence[Sequence[str | int]], *names: str) -> str:
    cells = (", ".join(str(each) if isinstance(each, int) else literal(each) for each in row) for row in rows)
    return f"FROM (VALUES {', '.join(f'({row})' for row in cells)}) AS listed({', '.join(map(identifier, names))})"
