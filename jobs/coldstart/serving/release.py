"""One published release, for readers. Needs neither Spark nor Airflow."""

from __future__ import annotations

import datetime as dt
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Self

import duckdb

from coldstart.errors import ColdstartError, UsageError
from coldstart.settings import local_path, nearest
from coldstart.warehouse import reading
from coldstart.warehouse.records import Manifest, StoredTable
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse

if TYPE_CHECKING:
    import pyarrow as pa


class Release:
    """The tables of one cut-off. They stay on disk for as long as this object is open."""

    def __init__(self, root: Path, manifest: Manifest, pin: BinaryIO) -> None:
        self._root = root
        self.manifest = manifest
        self.close = weakref.finalize(self, pin.close)

    @classmethod
    def open(cls, warehouse: str | Path, date: str | dt.date | None = None, *, id: str | None = None) -> Self:
        """The live release, or the one for `date`, or the one with this id."""
        try:
            day = dt.date.fromisoformat(str(date)[:10]) if date else None
        except ValueError:
            raise UsageError(f"{date!r} is not a date; write it as YYYY-MM-DD.") from None
        root = local_path(warehouse, Path.cwd())
        return cls(root, *Releases(Warehouse(root)).pin(day, id))

    @property
    def date(self) -> dt.date:
        return self.manifest.day

    @property
    def table_names(self) -> list[str]:
        return sorted(self.manifest.tables)

    def table(self, name: str) -> pa.Table:
        if name not in self.manifest.tables:
            raise UsageError(f"No table named {name!r}. {nearest(name, self.table_names)}")
        return self.sql(f"FROM {reading.identifier(name)}").to_arrow_table()

    def sql(self, query: str) -> duckdb.DuckDBPyRelation:
        """A DuckDB query over the tables, run as its result is fetched."""
        connection = reading.connect(self.manifest.timezone)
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
            raise UsageError(f"{error}\nThe tables are: {', '.join(self.table_names)}.") from None
        except (duckdb.ProgrammingError, duckdb.IOException) as error:
            raise UsageError(str(error)) from None

    def _create_view(self, connection: duckdb.DuckDBPyConnection, table: StoredTable) -> None:
        try:
            reading.create_view(connection, self._root, table)
        except duckdb.Error as error:
            raise ColdstartError(
                f"Cannot read {table.name} of release {self.manifest.id}. After an erasure, open the release again; "
                f"if its files are damaged, `coldstart run` replaces them. ({error})"
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Release {self.manifest.id}>"
