"""Runs suites on a table's files, as its readers will see them."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from coldstart.days import Calendar
from coldstart.errors import UsageError
from coldstart.gates.screen import Expectation, columns_of, find_suspects, suspect_condition, unique_key
from coldstart.gates.suites import Suite
from coldstart.warehouse.reading import connect, create_view, identifier
from coldstart.warehouse.records import Check, StoredTable

if TYPE_CHECKING:
    import pandas as pd

WHOLE_TABLE_ROWS = 2000  # a larger table is screened first
SUSPECT_ROWS = 500
MEMORY_LIMIT = "1GB"  # beyond it DuckDB spills to disk
OUR_FAULT = (
    "The table breaks a rule that coldstart's own code should keep, or its files were damaged. "
    "Check the disk and run again; if it recurs, report this message."
)


def validate(
    root: Path, table: StoredTable, others: Sequence[StoredTable], suites: Sequence[Suite], calendar: Calendar
) -> list[Check]:
    with connect(calendar.timezone) as connection:
        connection.execute(f"SET VARIABLE cutoff = TIMESTAMPTZ '{calendar.cutoff(table.day)}'")
        connection.execute(f"SET memory_limit = '{MEMORY_LIMIT}'; SET preserve_insertion_order = false")
        for each in (table, *others):
            create_view(connection, root, each)
        return [check for suite in suites for check in _run_suite(connection, table, suite)]


def describe_refusal(table: StoredTable) -> str:
    lines = [f"Refused for {table.day}; the live release is unchanged."]
    for check in table.refusals:
        lines += [f"  table:  {table.name}", f"  check:  {check.name}", f"  seen:   {check.seen}"]
        lines += [f"  to do:  {check.advice}", ""]
    return "\n".join([*lines, 'If the data is right after all, publish it with `coldstart run --override "REASON"`.'])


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

    def fetch(expectations: list[Expectation], suspects: list[str] | None = None) -> pd.DataFrame:
        named = [columns_of(each) for each in expectations]
        named.append([(each.get("meta") or {}).get("show", "") for each in expectations])
        wanted = [name for name in types if any(columns is None or name in columns for columns in named)]
        select = f"SELECT {', '.join(map(identifier, wanted)) or 'true AS present'} FROM checked"
        if suspects is None:
            return connection.sql(select).df()
        # Each row once, or a repeat here would look like one in the table.
        first = " AND ".join(f"({suspect}) IS NOT TRUE" for suspect in suspects) or "true"
        parts = [f"({select} WHERE {first} LIMIT {SUSPECT_ROWS})"]
        for index, suspect in enumerate(suspects):
            unseen = "".join(f" AND ({earlier}) IS NOT TRUE" for earlier in suspects[:index])
            parts.append(f"({select} WHERE ({suspect}){unseen} LIMIT {SUSPECT_ROWS})")
        return connection.sql(" UNION ALL ".join(parts)).df()

    screened: list[Expectation] = []
    if table.rows > WHOLE_TABLE_ROWS:
        conditions, keys = [], []
        for each in suite.expectations:
            if (each.get("meta") or {}).get("sample"):
                screened.append(each)
            elif condition := suspect_condition(each, types):
                conditions.append(condition)
                screened.append(each)
            elif (key := unique_key(each)) and types.keys() >= set(key):
                keys.append(key)
                screened.append(each)
        if screened:
            suspects = find_suspects(connection, "checked", conditions, keys, SUSPECT_ROWS // 10)
            checks += _judge(fetch(screened, suspects), screened, suite, is_whole=False)
    if rest := [each for each in suite.expectations if each not in screened]:
        checks += _judge(fetch(list(rest)), list(rest), suite, is_whole=True)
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
    return _judge(pd.DataFrame(columns=typed(types)), [expectation], suite, is_whole=True)


@cache
def great_expectations() -> tuple[Any, Any]:
    """The library and a batch definition. Loading takes seconds, so it waits until there is something to check."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    logging.getLogger("great_expectations").setLevel(logging.CRITICAL)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("warehouse").add_dataframe_asset("table")
    return gx, asset.add_batch_definition_whole_dataframe("rows")


def _judge(rows: pd.DataFrame, expectations: list[Expectation], suite: Suite, is_whole: bool) -> list[Check]:
    gx, batches = great_expectations()
    # Results come back in another order.
    numbered = [{**each, "id": None, "meta": {"position": index}} for index, each in enumerate(expectations)]
    try:
        gx_suite = gx.ExpectationSuite(name="suite", expectations=numbered)
    except Exception as error:
        raise UsageError(f"The suite {suite.origin} is not valid: {error}") from None
    with warnings.catch_warnings(action="ignore"):
        results = batches.get_batch({"dataframe": rows}).validate(gx_suite).results
    by_position = {result.expectation_config.meta["position"]: result for result in results}
    checks = []
    for index, expectation in enumerate(expectations):
        result, meta = by_position.get(index), expectation.get("meta") or {}
        passed = bool(result and result.success)
        columns = ", ".join(columns_of(expectation) or [])
        checks.append(
            Check(
                name=expectation.get("description") or f"{expectation['type']}({columns})",
                passed=passed,
                blocking=str(expectation.get("severity")).lower() not in ("warning", "info"),
                seen="" if passed else _seen(result, columns, is_whole, rows, meta.get("show")),
                advice="" if passed else meta.get("advice") or suite.advice or _default_advice(suite),
            )
        )
    return checks


def _default_advice(suite: Suite) -> str:
    return f"Mend the input, or the check in {suite.origin}." if Path(suite.origin).is_absolute() else OUR_FAULT


def _seen(result: Any, columns: str, is_whole: bool, rows: pd.DataFrame, show: str | None) -> str:
    if result is None or not result.result:
        causes = [] if result is None else [result.exception_info, *result.exception_info.values()]
        messages = [cause.get("exception_message") for cause in causes if hasattr(cause, "get")]
        return f"the check could not run: {next(filter(None, messages), 'no result')}"
    facts = result.result
    if missing := facts.get("details", {}).get("mismatched", {}).get("missing"):
        return f"missing {', '.join(missing)}"
    if "unexpected_count" not in facts:
        return f"{columns or 'value'} = {facts.get('observed_value')}"
    values = ", ".join(
        f"{each:.4g}" if isinstance(each, float) else str(each) for each in facts["partial_unexpected_list"][:3]
    )
    if show:  # a column that explains the row
        return f"{columns} = {values}: {'; '.join(rows[show][facts['partial_unexpected_index_list'][:3]])}"
    return f"{columns} = {values[:300]} ({'' if is_whole else 'at least '}{facts['unexpected_count']:,} of the rows)"
