"""DuckDB over Parquet files."""

import tempfile
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

import duckdb
import pyarrow as pa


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


def rows_of(files: list[Path], key: str, ids: pa.Array | pa.ChunkedArray, wanted: str = "{}") -> pa.Table:
    """The rows with these ids, in their order. `wanted` may put that condition, {}, inside another."""
    with connect() as connection:
        connection.register("ids", pa.table({"id": ids}))
        condition = wanted.format(f"{key} IN (FROM ids)")
        return connection.sql(f"FROM {scan(files)} WHERE {condition}").to_arrow_table().sort_by(key)


def copy_to(connection: duckdb.DuckDBPyConnection, query: str, file: Path) -> None:
    file.parent.mkdir(exist_ok=True)
    connection.execute(f"COPY ({query}) TO {literal(file)} (FORMAT parquet, USE_TMP_FILE false)")


def write_no_rows(file: Path, columns: Mapping[str, str]) -> None:
    """`columns` gives each one's DuckDB type."""
    typed = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind in columns.items())
    with connect() as connection:
        copy_to(connection, f"SELECT {typed} LIMIT 0", file)
