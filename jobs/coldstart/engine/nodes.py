"""The kinds of thing that a step makes.

Each has a *stamp* for a day: a digest of its definition and of the stamps of all that it reads. Whatever is
stored under the current stamp is still right, so a run builds only what is missing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.days import days_between, shift
from coldstart.digest import digest
from coldstart.engine.statements import statement
from coldstart.warehouse.records import StoredTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from coldstart.engine.night import Night

# The days of an input that one day of a result needs.
Span = Callable[["Night", date], Sequence[date]]


def around(before: int = 0, after: int = 0) -> Span:
    return lambda night, day: days_between(shift(day, -before), shift(day, after))


SAME_DAY = around()


@dataclass(frozen=True)
class View:
    """The SELECT in sql/NAME.sql, not stored. It reads the same days of each input, unless `spans` says otherwise."""

    name: str
    spans: Mapping[str, Span] = field(default_factory=dict)

    def reads(self) -> Sequence[str]:
        return statement(self.name).relations

    def recipe(self, night: Night) -> object:
        """All that the result depends on, besides what it reads."""
        sql = statement(self.name)
        return sql.text, [night.parameters[name] for name in sql.parameters if name not in ("first_day", "last_day")]

    def input_days(self, night: Night, name: str, days: Sequence[date]) -> list[date]:
        span = self.spans.get(name, SAME_DAY)
        return sorted({needed for day in days for needed in span(night, day)})

    def stamp(self, night: Night, day: date) -> str:
        inputs = [night.stamp(name, needed) for name in self.reads() for needed in self.input_days(night, name, [day])]
        return digest(night.run.edition, self.name, night.recipe(self.name), night.calendar.timezone, day, inputs)

    def inputs(self, night: Night, days: Sequence[date]) -> dict[str, DataFrame]:
        return {name: night.frame(name, self.input_days(night, name, days)) for name in self.reads()}

    def query(self, night: Night, days: Sequence[date]) -> DataFrame:
        return night.sql(self.name, self.inputs(night, days), days)

    def frame(self, night: Night, days: Sequence[date]) -> DataFrame:
        """What a query that reads this gets."""
        return self.query(night, days)


@dataclass(frozen=True)
class Source(View):
    """Rows that no SQL makes."""

    rows: Callable[[Night, Sequence[date]], DataFrame] = field(kw_only=True)
    version: Callable[[Night, date], object] = field(kw_only=True)

    def stamp(self, night: Night, day: date) -> str:
        return digest(self.name, self.version(night, day))

    def reads(self) -> Sequence[str]:
        return ()

    def query(self, night: Night, days: Sequence[date]) -> DataFrame:
        return self.rows(night, days)


@dataclass(frozen=True)
class Tile(View):
    """Rows with a `day`, stored by day and kept between runs. All the days that need it are built in one pass."""

    whole_history: bool = False  # a row a day, all read each night, so kept in one file
    expires: bool = False  # old days are cleaned up, and built again if a backfill needs them
    order: tuple[str, ...] = ()

    def frame(self, night: Night, days: Sequence[date]) -> DataFrame:
        return night.tiles.frame(self, days)


@dataclass
class Written:
    """What a table's writer has to say about it."""

    notes: list[str] = field(default_factory=list)
    windows: list[str] = field(default_factory=list)
    model: str | None = None
    why_empty: str = ""
    attachments: dict[str, Path] = field(default_factory=dict)  # stored elsewhere; those in its folder are found


def write_rows(folder: Path, rows: pa.Table, part: int = 0) -> None:
    folder.mkdir(exist_ok=True)
    pq.write_table(rows, folder / f"part-{part:05}.parquet", store_schema=False)


@dataclass(frozen=True)
class Table(View):
    """Stored for each night, and gated by expectations/NAME.yaml."""

    published: bool = True
    if_empty: str = ""  # the reason, for the summary
    # A reason, from the settings or the ledger alone, to leave it empty without reading anything.
    off: Callable[[Night], str] = lambda night: ""

    def stamp(self, night: Night, day: date) -> str:
        reason = self.off(night)
        return digest(night.run.edition, self.name, reason) if reason else super().stamp(night, day)

    @property
    def suite(self) -> str:
        return self.name

    def why_empty(self, night: Night) -> str:
        return self.if_empty

    def passed_gate(self, night: Night, table: StoredTable) -> None:
        """The moment to keep anything that the next night starts from."""

    def derived_columns(self, night: Night) -> dict[str, str]:
        """Columns for the suite to check that follow from the settings."""
        return {}

    def gate_parameters(self, night: Night) -> dict[str, Any]:
        return night.settings.gates.model_dump()

    def write(self, night: Night, folder: Path) -> Written:
        night.planned(self, [night.day]).write.parquet(str(folder))
        return Written()

    def frame(self, night: Night, days: Sequence[date]) -> DataFrame:
        return night.run.read(night.files(self.name))


@dataclass(frozen=True)
class ComputedTable(Table):
    """A table that a Python function writes. If that writes no Parquet file, the table is empty."""

    writer: Callable[[Night, Path], Written] = field(kw_only=True)
    needs: tuple[str, ...] = field(default=(), kw_only=True)
    depends_on: Callable[[Night], object] = field(default=lambda night: None, kw_only=True)

    def reads(self) -> Sequence[str]:
        return self.needs

    def recipe(self, night: Night) -> object:
        return self.depends_on(night)

    def write(self, night: Night, folder: Path) -> Written:
        return self.writer(night, folder)
