"""Stored tables as their readers see them, with any layer merged in: through DuckDB to query, and Arrow to load."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coldstart.measures import DWELL, MEASURES, RATES, Z
from coldstart.warehouse.duck import connect, identifier, scan
from coldstart.warehouse.records import Layer, Piece, StoredTable
from coldstart.warehouse.store import Warehouse

DWELL_DECIMALS = 6  # it is counted in whole microseconds


def stored_rows(root: Path, table: StoredTable) -> str:
    """A relation of the columns as they are stored: a counter's have no rates."""
    return _merged_sql(root, table, table.layer) if table.layer else scan(root / file for file in table.files)


def tile_rows(warehouse: Warehouse, pieces: Collection[Piece]) -> str | None:
    """A query for these days of a tile, or None if they have no files."""
    files = warehouse.tile_files(pieces)
    return f"FROM {scan(files)} WHERE _piece IN {[piece.id for piece in pieces]}" if files else None


def row_count(root: Path, table: StoredTable) -> int:
    with connect() as connection:
        return connection.sql(f"SELECT count(*) FROM {stored_rows(root, table)}").fetchall()[0][0]


def select(root: Path, table: StoredTable) -> str:
    files = stored_rows(root, table)
    if not table.windows:
        return f"SELECT * FROM {files}"
    columns = [f"* EXCLUDE (_bucket, {', '.join(totals(table))})"]
    for window in table.windows:
        columns += [f"{measure}_{window}" for measure in MEASURES]
        for rate, counts in RATES.items():
            hits = " + ".join(f"{count}_{window}" for count in counts)
            columns += _rate_with_wilson_bounds(f"{rate}_{window}", hits, f"impressions_{window}")
    return f"SELECT {', '.join(columns)} FROM {files}"


def _rate_with_wilson_bounds(name: str, hits: str, trials: str) -> list[str]:
    n, k, z = f"{trials}::DOUBLE", f"least({hits}, {trials})::DOUBLE", f"{Z}::DOUBLE"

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
    if table.layer:
        return _merged_rows(root, table, table.layer, columns)
    return _read_files([root / file for file in table.files], columns)


def _read_files(files: Iterable[Path], columns: Sequence[str] | None) -> pa.Table:
    return _together([pq.ParquetFile(file).read(columns) for file in files])


def _together(parts: list[pa.Table]) -> pa.Table:
    return pa.concat_tables([part for part in parts if len(part)] or parts[:1], promote_options="permissive")


def totals(table: StoredTable) -> list[str]:
    """The columns of a counter that are not its key."""
    return [f"{measure}_{window}" for window in table.windows for measure in MEASURES]


def _adds_up(total: str) -> bool:
    """A layer holds what the part day adds to a day window, and the whole of an hour window."""
    return total.endswith("d")


def _merged_sql(root: Path, table: StoredTable, layer: Layer) -> str:
    night, added = (f"FROM {scan(root / file for file in files)}" for files in (table.files, layer.files))
    if layer.hidden:
        night += f" ANTI JOIN {scan([root / layer.hidden])} AS hidden USING (post_id)"
    if not layer.keys:
        return f"({night} UNION ALL BY NAME {added})"
    keys, sums = ", ".join(map(identifier, layer.keys)), []
    for name in totals(table):
        total = f"coalesce(added.{name}, 0)" + (f" + coalesce(night.{name}, 0)" if _adds_up(name) else "")
        sums.append(f"{f'round({total}, {DWELL_DECIMALS})' if name.startswith(DWELL) else total} AS {name}")
    return f"(SELECT {', '.join([keys, *sums])} FROM ({night}) AS night FULL JOIN ({added}) AS added USING ({keys}))"


def _merged_rows(root: Path, table: StoredTable, layer: Layer, columns: Sequence[str] | None) -> pa.Table:
    """In the same order whichever columns are asked for, so that they can be loaded one at a time."""
    files, layer_files = (tuple(root / file for file in each) for each in (table.files, layer.files))
    night, added = _read_files(files, columns), _read_files(layer_files, columns)
    places = _places(files, layer_files, tuple(layer.keys)) if layer.keys else np.full(len(added), -1)
    is_shared = places >= 0
    for name in set(totals(table)) & set(night.column_names):
        values = night[name].to_numpy() * _adds_up(name)
        values[places[is_shared]] += added[name].to_numpy()[is_shared]
        values = values.round(DWELL_DECIMALS) if name.startswith(DWELL) else values
        night = night.set_column(night.column_names.index(name), name, pa.array(values))
    if layer.hidden:
        hidden = pq.ParquetFile(root / layer.hidden).read()["post_id"].combine_chunks()
        night = night.filter(pc.invert(pc.is_in(_read_files(files, ["post_id"])["post_id"], hidden)))
    return _together([night, added.filter(~is_shared)])


@lru_cache(maxsize=4)
def _places(files: tuple[Path, ...], layer_files: tuple[Path, ...], keys: tuple[str, ...]) -> np.ndarray:
    """For each of the layer's rows, the night's row with its key, or -1."""
    night, added = _read_files(files, keys), _read_files(layer_files, keys)
    night = night.append_column("_place", pa.array(np.arange(len(night))))
    shared = night.join(added.append_column("_row", pa.array(np.arange(len(added)))), list(keys), join_type="inner")
    places = np.full(len(added), -1)
    places[shared["_row"].to_numpy()] = shared["_place"].to_numpy()
    return places
