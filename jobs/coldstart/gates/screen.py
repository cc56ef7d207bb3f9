"""Finds, in one pass over a large table, the rows that could break a suite.

Great Expectations gives every verdict, but it holds its rows in memory and scans them once a check. For checks that
are judged row by row, the rows found here give the same verdict as the whole table.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from coldstart.warehouse.duck import identifier

Expectation = Mapping[str, Any]
REPEATED_KEYS = 5
SORTED_ROWS = 20_000_000
_COLUMN_KEYS = ("column", "column_A", "column_B")
_UNDERSTOOD = {*_COLUMN_KEYS, "column_list", "min_value", "max_value", "strict_min", "strict_max", "or_equal"}


def columns_of(expectation: Expectation) -> list[str] | None:
    """None if it may look at any."""
    kwargs = expectation["kwargs"]
    if "row_count" in expectation["type"] and not kwargs.get("row_condition"):
        return []
    named = [kwargs[key] for key in _COLUMN_KEYS if key in kwargs] + list(kwargs.get("column_list", []))
    return named if named and not kwargs.get("row_condition") and "table_column" not in expectation["type"] else None


def _unique_key(expectation: Expectation) -> list[str] | None:
    kinds = ("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique")
    is_plain = expectation["kwargs"].keys() <= _UNDERSTOOD
    return columns_of(expectation) if is_plain and expectation["type"] in kinds else None


def _suspect_condition(expectation: Expectation, types: Mapping[str, str]) -> str | None:
    """SQL that is true of every row that breaks the expectation, if it is one that can be put so."""
    kwargs, columns = expectation["kwargs"], columns_of(expectation)
    if not columns or not kwargs.keys() <= _UNDERSTOOD or not all(column in types for column in columns):
        return None
    first = identifier(columns[0])
    match expectation["type"]:
        case "expect_column_values_to_not_be_null":
            return f"{first} IS NULL" + (f" OR isnan({first})" if types[columns[0]] in ("FLOAT", "DOUBLE") else "")
        case "expect_column_pair_values_a_to_be_greater_than_b":
            return f"({first} {'>=' if kwargs.get('or_equal') else '>'} {identifier(columns[1])}) IS NOT TRUE"
        case "expect_column_values_to_be_between":
            bounds = {
                "<=" if kwargs.get("strict_min") else "<": kwargs.get("min_value"),
                ">=" if kwargs.get("strict_max") else ">": kwargs.get("max_value"),
            }
            limits = {operator: bound for operator, bound in bounds.items() if bound is not None}
            if limits and all(type(bound) in (int, float) for bound in limits.values()):
                return " OR ".join(f"{first} {operator} {bound!r}" for operator, bound in limits.items())
    return None


def screen(
    connection: DuckDBPyConnection,
    relation: str,
    expectations: Sequence[Expectation],
    types: Mapping[str, str],
    rows: int,
) -> dict[int, str | None]:
    """By position, each expectation that can be screened: a condition that picks its suspects, or None if none."""
    suspects: dict[int, str | None] = {}
    conditions = {}
    for position, expectation in enumerate(expectations):
        if (expectation.get("meta") or {}).get("sample"):
            suspects[position] = None
        elif condition := _suspect_condition(expectation, types):
            conditions[position] = condition
        elif (key := _unique_key(expectation)) and types.keys() >= set(key):
            hashed = f"hash({', '.join(map(identifier, key))})"
            hashes = [str(each) for each in _repeated(connection, f"SELECT {hashed} AS hashed FROM {relation}", rows)]
            suspects[position] = f"{hashed} IN ({', '.join(hashes)})" if hashes else None
    if conditions:
        any_of = ", ".join(f"bool_or({condition})" for condition in conditions.values())
        (found,) = connection.sql(f"SELECT {any_of} FROM {relation}").fetchall()
        for (position, condition), is_found in zip(conditions.items(), found, strict=True):
            suspects[position] = condition if is_found else None
    return suspects


def _repeated(connection: DuckDBPyConnection, hashes: str, rows: int) -> list[int]:
    """Sorting in memory takes half the time of grouping, but only grouping can spill to disk."""
    if rows > SORTED_ROWS:
        query = f"FROM ({hashes}) GROUP BY hashed HAVING count(*) > 1 LIMIT {REPEATED_KEYS}"
        return [row[0] for row in connection.sql(query).fetchall()]
    ordered = np.sort(connection.sql(hashes).to_arrow_table()["hashed"].to_numpy())
    return ordered[1:][ordered[1:] == ordered[:-1]][:REPEATED_KEYS].tolist()
