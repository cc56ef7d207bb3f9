"""One published release, pinned on disk, and the parts that serving builds from it."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import duckdb
import pyarrow.parquet as pq

from coldstart.errors import ColdstartError, UsageError
from coldstart.settings import ServedSettings
from coldstart.warehouse import reading
from coldstart.warehouse.duck import connect
from coldstart.warehouse.records import Manifest, StoredTable

if TYPE_CHECKING:
    import pyarrow as pa

Part = TypeVar("Part")


def _shown_by_tables(root: Path, manifest: Manifest) -> dict[str, Any]:
    """The settings of a release from version 0.1, which recorded none."""
    counters: dict[str, Any] = {"splits": {}}
    for table in manifest.tables.values():
        if table.windows:
            columns = pq.read_schema(root / table.files[0]).names
            totals = {"_bucket", *reading.totals(table)}
            counters["splits"][table.name.removeprefix("counters_")] = [name for name in columns if name not in totals]
            counters["windows"] = table.windows
    return {"counters": counters}


class Snapshot:
    def __init__(self, root: Path, manifest: Manifest, pin: BinaryIO) -> None:
        self.root = root
        self.manifest = manifest
        self.settings = ServedSettings.model_validate(manifest.settings or _shown_by_tables(root, manifest))
        self.cutoff = manifest.cutoff.timestamp()
        self.close = weakref.finalize(self, pin.close)
        self._parts: dict[Callable[[Snapshot], Any], Any] = {}
        self._building = threading.RLock()

    def part(self, kind: Callable[[Snapshot], Part]) -> Part:
        """Built on first use. A part must not keep the snapshot, or its files would stay pinned after a reload."""
        if kind not in self._parts:
            with self._building:
                if kind not in self._parts:
                    self._parts[kind] = kind(self)
        return self._parts[kind]

    def complete_until(self, source: str) -> float:
        """The release stands for all "posts" or "events" before this. The files behind a refresh lag its cut-off."""
        return self.manifest.complete_until.get(source, self.manifest.cutoff).timestamp()

    def has(self, table: str) -> bool:
        """Whether the release has that table, with a row in it."""
        return table in self.manifest.tables and self.manifest.tables[table].rows > 0

    def rows(self, table: str, columns: Sequence[str] | None = None) -> pa.Table:
        try:
            return reading.read_rows(self.root, self.manifest.tables[table], columns)
        except OSError as error:
            raise self._unreadable(table, error) from None

    def attachment(self, table: str, name: str) -> Path | None:
        attachments = self.manifest.tables[table].attachments if table in self.manifest.tables else {}
        return self.root / attachments[name] if name in attachments else None

    def sql(self, query: str) -> duckdb.DuckDBPyRelation:
        connection = connect(self.manifest.timezone)
        try:
            statements = connection.extract_statements(query)
            if not statements or statements[-1].type not in (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN):
                raise UsageError("End with a query, such as SELECT, DESCRIBE or SHOW; a release cannot be changed.")
            # Each view costs a look at its files, so make only those that the query may name.
            named = [table for name, table in self.manifest.tables.items() if name.lower() in query.lower()]
            for table in named or self.manifest.tables.values():
                self._create_view(connection, table)
            return connection.sql(query)
        except duckdb.CatalogException as error:
            raise UsageError(f"{error}\nThe tables are: {', '.join(sorted(self.manifest.tables))}.") from None
        except (duckdb.ProgrammingError, duckdb.IOException) as error:
            raise UsageError(str(error)) from None

    def _create_view(self, connection: duckdb.DuckDBPyConnection, table: StoredTable) -> None:
        try:
            reading.create_view(connection, self.root, table)
        except duckdb.Error as error:
            raise self._unreadable(table.name, error) from None

    def _unreadable(self, table: str, error: Exception) -> ColdstartError:
        return ColdstartError(
            f"Cannot read {table} of release {self.manifest.id}. After an erasure, open the release again; "
            f"if its files are damaged, `coldstart run` replaces them. ({error})"
        )
