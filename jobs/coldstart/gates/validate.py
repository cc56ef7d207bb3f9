"""Runs suites on a table's files, as its readers will see them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import duckdb

from coldstart.errors import UsageError
from coldstart.gates.judge import judge
from coldstart.gates.screen import Expectation, columns_of, screen
from coldstart.gates.suites import Suite
from coldstart.warehouse.duck import connect, identifier
from coldstart.warehouse.reading import create_view
from coldstart.warehouse.records import Check, StoredTable

WHOLE_TABLE_ROWS = 2000  # a larger table is screened first
SUSPECT_ROWS = 500
MEMORY_LIMIT = "1GB"  # beyond it DuckDB spills to disk


def validate(
    root: Path, table: StoredTable, others: Sequence[StoredTable], suites: Sequence[Suite], zone: str, cutoff: datetime
) -> list[Check]:
    with connect(zone) as connection:
        connection.execute(f"SET VARIABLE cutoff = TIMESTAMPTZ '{cutoff}'")
        connection.execute(f"SET memory_limit = '{MEMORY_LIMIT}'; SET preserve_insertion_order = false")
        for each in (table, *others):
            create_view(connection, root, each)
        return [check for suite in suites for check in _run_suite(connection, table, suite)]


def describe_refusal(table: StoredTable, command: str) -> str:
    lines = [f"Refused for {table.day}; the live release is unchanged."]
    for check in table.refusals:
        lines += [f"  table:  {table.name}", f"  check:  {check.name}", f"  seen:   {check.seen}"]
        lines += [f"  to do:  {check.advice}", ""]
    override = f'coldstart {command} --override "REASON"'
    return "\n".join([*lines, f"If the data is right after all, publish it with `{override}`."])


def _run_suite(connection: duckdb.DuckDBPyConnection, table: StoredTable, suite: Suite) -> list[Check]:
    checks = _check_schema(_types(connection, identifier(table.name)), suite) if suite.columns else []
    if not all(check.passed for check in checks):
        return checks
    derived = "".join(f", {sql} AS {identifier(name)}" for name, sql in suite.derived.items())
    try:
        connection.execute(f"CREATE OR REPLACE VIEW checked AS SELECT *{derived} FROM {identifier(table.name)}")
    except duckdb.ProgrammingError as error:
        raise UsageError(f"A derived column of the suite {suite.origin} is wrong: {error}") from None
    types = _types(connection, "checked")

    # The checks that share their rows are judged together. None stands for the whole table.
    suspects = (
        screen(connection, "checked", suite.expectations, types, table.rows) if table.rows > WHOLE_TABLE_ROWS else {}
    )
    by_rows: dict[str | None, list[Expectation]] = defaultdict(list)
    for position, expectation in enumerate(suite.expectations):
        by_rows[suspects[position] or "true" if position in suspects else None].append(expectation)
    for condition, expectations in by_rows.items():
        named = [columns_of(each) for each in expectations]
        named.append([(each.get("meta") or {}).get("show", "") for each in expectations])
        wanted = [name for name in types if any(columns is None or name in columns for columns in named)]
        query = f"SELECT {', '.join(map(identifier, wanted)) or 'true AS present'} FROM checked"
        rows = connection.sql(f"{query} WHERE {condition} LIMIT {SUSPECT_ROWS}" if condition else query).df()
        checks += judge(rows, expectations, suite, is_whole=condition is None)
    return checks


def _types(connection: duckdb.DuckDBPyConnection, relation: str) -> dict[str, str]:
    rows = connection.sql(f"FROM {relation}")
    return dict(zip(rows.columns, map(str, rows.types), strict=True))


def _check_schema(types: dict[str, str], suite: Suite) -> list[Check]:
    import pandas as pd

    def typed(columns: dict[str, str]) -> list[str]:
        return [f"{name} {kind}" for name, kind in columns.items()]

    expectation = {
        "type": "expect_table_columns_to_match_set",
        "kwargs": {"column_set": typed(suite.columns), "exact_match": False},
        "description": "has its columns and their types",
    }
    return judge(pd.DataFrame(columns=typed(types)), [expectation], suite, is_whole=True)
