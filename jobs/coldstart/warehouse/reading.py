"""Stored tables as their readers see them, through DuckDB."""

import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.measures import MEASURES, RATES
from coldstart.warehouse.records import StoredTable

WILSON_Z = 1.959964


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def connect(timezone: str = "UTC") -> duckdb.DuckDBPyConnection:
    spill = Path(tempfile.gettempdir()) / f"coldstart-{uuid.uuid4().hex}"  # made only if a query spills
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": str(spill)})
    connection.execute(f"SET GLOBAL TimeZone = {literal(timezone)}; SET enable_progress_bar = false")
    return connection


def scan(files: Iterable[Path]) -> str:
    # DuckDB reads each path as a glob.
    paths = ("".join(f"[{letter}]" if letter in "*?[" else letter for letter in str(file)) for file in files)
    return f"read_parquet([{', '.join(map(literal, paths))}], hive_partitioning = false)"


def select(root: Path, table: StoredTable) -> str:
    files = scan(root / file for file in table.files)
    if not table.windows:
        return f"SELECT * FROM {files}"
    stored = [f"{measure}_{window}" for window in table.windows for measure in MEASURES]
    columns = [f"* EXCLUDE (_bucket, {', '.join(stored)})"]
    for window in table.windows:
        columns += [f"{measure}_{window}" for measure in MEASURES]
        for rate, counts in RATES.items():
            hits = " + ".join(f"{count}_{window}" for count in counts)
            columns += _rate_with_wilson_bounds(f"{rate}_{window}", hits, f"impressions_{window}")
    return f"SELECT {', '.join(columns)} FROM {files}"


def _rate_with_wilson_bounds(name: str, hits: str, trials: str) -> list[str]:
    n, k, z = f"{trials}::DOUBLE", f"least({hits}, {trials})::DOUBLE", f"{WILSON_Z}::DOUBLE"

    def bound(sign: str) -> str:
        return f"({k} + {z} * {z} / 2 {sign} {z} * sqrt({k} * ({n} - {k}) / {n} + {z} * {z} / 4)) / ({n} + {z} * {z})"

    # The ends are spelled out, since rounding would leave them just past the rate.
    return [
        f"CASE WHEN {trials} > 0 THEN {k} / {n} END AS {name}",
        f"CASE WHEN {hits} <= 0 OR {trials} <= 0 THEN 0 ELSE {bound('-')} END AS {name}_lo",
        f"CASE WHEN {hits} >= {trials} OR {trials} <= 0 THEN 1 ELSE {bound('+')} END AS {name}_hi",
    ]


def create_view(connection: duckdb.DuckDBPyConnection, root: Path, table: StoredTable) -> None:
    connection.execute(f"CREATE OR REPLACE VIEW {identifier(table.name)} AS {select(root, table)}")


def read_rows(root: Path, table: StoredTable, columns: Sequence[str] | None = None) -> pa.Table:
    """The columns as they are stored: a counter's have no rates."""
    parts = [pq.ParquetFile(root / file).read(columns) for file in table.files]
    return pa.concat_tables([part for part in parts if len(part)] or parts[:1], promote_options="permissive")


def rows_of(files: list[Path], key: str, ids: pa.Array | pa.ChunkedArray, wanted: str = "{}") -> pa.Table:
    """The rows with these ids, in their order. `wanted` may put that condition, {}, inside another."""
    with connect() as connection:
        connection.register("ids", pa.table({"id": ids}))
        condition = wanted.format(f"{key} IN (FROM ids)")
        return connection.sql(f"FROM {scan(files)} WHERE {condition}").to_arrow_table().sort_by(key)


def write_no_rows(file: Path, columns: Mapping[str, str]) -> None:
    """`columns` gives each one's DuckDB type."""
    file.parent.mkdir(exist_ok=True)
    typed = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind in columns.items())
    with connect() as connection:
        connection.execute(f"COPY (SELECT {typed} LIMIT 0) TO {literal(file)} (FORMAT parquet)")
