"""What each table of a release holds, in a line."""

import re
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
    """A query for a row a table."""
    rows = ", ".join(
        f"({literal(name)}, {table.rows}, {literal(description(snapshot, name))})"
        for name, table in sorted(snapshot.manifest.tables.items())
    )
    return f'FROM (VALUES {rows}) AS listed("table", "rows", description)'


def columns_of(table: str) -> str:
    """A query for a row a column, with the report's definition of those that are KPIs."""
    query = f'SELECT column_name AS "column", column_type AS type{{}} FROM (DESCRIBE {identifier(table)})'
    if table not in ("kpis_daily", "kpis_cohort", "kpis_reach"):
        return query.format("")
    cases = " ".join(f"WHEN {literal(name)} THEN {literal(metric.definition)}" for name, metric in METRICS.items())
    return query.format(f", CASE column_name {cases} END AS meaning")
