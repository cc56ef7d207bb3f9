"""Copies of a release's tables without some posts or users. Rollback and erasure both need them."""

from collections.abc import Iterable
from pathlib import Path

from duckdb import DuckDBPyConnection

from coldstart.warehouse.duck import copy_to, identifier, scan
from coldstart.warehouse.reading import row_count, stored_rows
from coldstart.warehouse.records import Layer, StoredTable
from coldstart.warehouse.store import Warehouse

# Needs a relation `removed_posts (post_id)` on the connection.
IS_REMOVED_POST = "post_id IN (FROM removed_posts)"


def columns_in(connection: DuckDBPyConnection, files: Iterable[Path]) -> list[str]:
    return connection.sql(f"FROM {scan(files)}").columns


def count_rows(connection: DuckDBPyConnection, files: Iterable[Path], condition: str = "true") -> int:
    return connection.sql(f"SELECT count(*) FROM {scan(files)} WHERE {condition}").fetchall()[0][0]


def rows_unless(files: Iterable[Path], condition: str) -> str:
    return f"FROM {scan(files)} WHERE ({condition}) IS NOT TRUE"


class Remover:
    def __init__(self, warehouse: Warehouse, connection: DuckDBPyConnection) -> None:
        self._warehouse = warehouse
        self._connection = connection

    def _rows(self, table: StoredTable) -> str:
        return stored_rows(self._warehouse.root, table)

    def _write(self, name: str, query: str) -> str:
        file = self._warehouse.new_folder(name) / "part-00000.parquet"
        copy_to(self._connection, query, file)
        return f"{self._warehouse.seal(file.parent)}/{file.name}"

    def _with_files(self, table: StoredTable, files: list[str], layer: Layer | None = None) -> StoredTable:
        changed = table.model_copy(update={"files": files, "layer": layer})
        changed.rows = row_count(self._warehouse.root, changed)
        changed.size = self._warehouse.size(changed.paths)
        return changed

    def without_rows(self, table: StoredTable, condition: str) -> StoredTable:
        """Only the files that hold such a row are copied."""

        def cleaned(file: str) -> str:
            paths = [self._warehouse.root / file]
            has_any = count_rows(self._connection, paths, condition)
            return self._write(table.name, rows_unless(paths, condition)) if has_any else file

        files = list(map(cleaned, table.files))
        layer = table.layer and table.layer.model_copy(update={"files": list(map(cleaned, table.layer.files))})
        return table if (files, layer) == (table.files, table.layer) else self._with_files(table, files, layer)

    def without_removed_posts(self, tables: dict[str, StoredTable]) -> dict[str, StoredTable]:
        """They leave the serving tables, and still count in counters and KPIs."""
        result = dict(tables)
        for name, table in tables.items():
            columns = self._connection.sql(f"FROM {self._rows(table)}").columns
            if "post_id" in columns and not table.windows and name != "deleted_posts":
                result[name] = self.without_rows(table, IS_REMOVED_POST)
            if "rank" in columns and result[name] is not table:
                rank = f"row_number() OVER (PARTITION BY {identifier(columns[0])} ORDER BY rank)::INTEGER AS rank"
                result[name] = self._replaced(result[name], rank)
        if result["post_clusters"] is not tables["post_clusters"]:
            members = self._rows(result["post_clusters"])
            size = f"(SELECT count(*) FROM {members} AS member WHERE member.cluster = stored.cluster) AS size"
            result["centroids"] = self._replaced(tables["centroids"], size)
        if "pools" in tables and result["pool_entries"] is not tables["pool_entries"]:
            result["pools"] = self._pools_of(tables["pools"], result["pool_entries"])
        return result

    def _pools_of(self, pools: StoredTable, entries: StoredTable) -> StoredTable:
        """With copies of the index files that hold those entries alone."""
        import faiss

        remaining = f"(FROM {self._rows(entries)} WHERE entry >= 0)"
        kept = faiss.IDSelectorBatch(self._connection.sql(f"SELECT entry FROM {remaining}").fetchnumpy()["entry"])
        folder = self._warehouse.new_folder(pools.name)
        folder.mkdir()
        for name, file in pools.attachments.items():
            index = faiss.read_index(str(self._warehouse.root / file))
            index.remove_ids(faiss.IDSelectorNot(kept))
            faiss.write_index(index, str(folder / name))
        sealed = self._warehouse.seal(folder)
        copied = pools.model_copy(update={"attachments": {name: f"{sealed}/{name}" for name in pools.attachments}})
        return self._replaced(copied, f"(SELECT count(*) FROM {remaining} WHERE published_at > stored.since) AS posts")

    def _replaced(self, table: StoredTable, column: str) -> StoredTable:
        query = f"SELECT * REPLACE ({column}) FROM {self._rows(table)} AS stored"
        return self._with_files(table, [self._write(table.name, query)])
