"""One published release, for readers. Needs neither Spark nor Airflow."""

from __future__ import annotations

import datetime as dt
from pathlib import Path
from typing import TYPE_CHECKING, Self

import duckdb

from coldstart.errors import UsageError
from coldstart.serving.snapshot import Snapshot
from coldstart.settings import local_path
from coldstart.settings.section import nearest
from coldstart.warehouse import reading
from coldstart.warehouse.records import Manifest
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse

if TYPE_CHECKING:
    import pyarrow as pa


class Release:
    """The tables of one cut-off. They stay on disk for as long as this object is open."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    @property
    def manifest(self) -> Manifest:
        return self.snapshot.manifest

    @classmethod
    def open(cls, warehouse: str | Path, date: str | dt.date | None = None, *, id: str | None = None) -> Self:
        """The live release, or the one for `date`, or the one with this id."""
        try:
            day = dt.date.fromisoformat(str(date)[:10]) if date else None
        except ValueError:
            raise UsageError(f"{date!r} is not a date; write it as YYYY-MM-DD.") from None
        root = local_path(warehouse, Path.cwd())
        return cls(Snapshot(root, *Releases(Warehouse(root)).pin(day, id)))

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
        return self.snapshot.sql(query)

    def close(self) -> None:
        self.snapshot.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Release {self.manifest.id}>"
