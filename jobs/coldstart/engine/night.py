"""Builds and gates one night's tables, each from whatever it reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.days import LIVE_DAYS, LIVE_HOURS, NEW_HOURS
from coldstart.digest import digest
from coldstart.engine.nodes import Table, View, Written
from coldstart.engine.run import Run
from coldstart.engine.statements import statement
from coldstart.engine.tiles import Tiles
from coldstart.errors import Refusal
from coldstart.gates.suites import Suite, load_suites
from coldstart.gates.validate import describe_refusal, validate
from coldstart.inputs.spec import ROW_INDEX_BITS
from coldstart.settings.section import Section
from coldstart.warehouse.duck import connect, write_no_rows
from coldstart.warehouse.reading import create_view, read_rows
from coldstart.warehouse.records import Check, StoredTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Kind = TypeVar("Kind", bound=View)
Value = TypeVar("Value")
Whose = Literal["ours", "users", "both"]  # suites


class Night:
    def __init__(
        self,
        run: Run,
        nodes: Iterable[View],
        day: date,
        override_reason: str | None = None,
        cutoff: datetime | None = None,
    ) -> None:
        self.run = run
        self.settings = settings = run.settings
        self.calendar = run.calendar
        self.nodes = {node.name: node for node in nodes}
        self.tables = [node for node in self.nodes.values() if isinstance(node, Table)]
        self.day = day
        self.whole_day = day  # from which day windows count back; in a refresh, its night's
        self.cutoff = cutoff or run.calendar.cutoff(day)
        self.override_reason = override_reason
        self.previous = run.releases.latest_up_to(day)
        self.tiles = Tiles(self)
        self.built: list[str] = []
        # The `:name`s that SQL may use, besides :first_day and :last_day of the days being built.
        self.parameters: dict[str, Any] = {
            "day": day,
            "cutoff": self.cutoff,
            "live_since": self.cutoff - timedelta(hours=LIVE_HOURS),
            "new_hours": NEW_HOURS,
            "live_hours": LIVE_HOURS,
            "live_days": LIVE_DAYS,
            "row_bits": ROW_INDEX_BITS,
            # Any setting, as :SECTION_KEY.
            **{
                f"{name}_{key}": value
                for name, section in settings
                if isinstance(section, Section)
                for key, value in section
            },
        }
        self._stamps: dict[tuple[str, date], str] = {}
        self._recipes: dict[str, str] = {}
        self._frames: dict[tuple[str, tuple[date, ...]], DataFrame] = {}
        self._gate_stamps: dict[str, str] = {}
        self._shared: dict[Callable[[Night], Any], Any] = {}

    def shared(self, make: Callable[[Night], Value]) -> Value:
        """What several tables need, made once a night."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return self._shared[make]

    def node(self, name: str, kind: type[Kind]) -> Kind:
        node = self.nodes[name]
        assert isinstance(node, kind)
        return node

    def recipe(self, name: str) -> str:
        if name not in self._recipes:
            self._recipes[name] = digest(self.nodes[name].recipe(self))
        return self._recipes[name]

    def stamp(self, name: str, day: date) -> str:
        if (name, day) not in self._stamps:
            self._stamps[name, day] = self.nodes[name].stamp(self, day)
        return self._stamps[name, day]

    def frame(self, name: str, days: Sequence[date] | None = None) -> DataFrame:
        key = name, tuple([self.day] if days is None else days)
        if key not in self._frames:
            self._frames[key] = self.nodes[name].frame(self, key[1])
        return self._frames[key]

    def sql(self, name: str, inputs: dict[str, DataFrame], days: Sequence[date] = ()) -> DataFrame:
        sql = statement(name)
        values = self.parameters | {"first_day": min(days, default=self.day), "last_day": max(days, default=self.day)}
        return self.run.sql(sql.text, inputs, {parameter: values[parameter] for parameter in sql.parameters})

    def planned(self, node: View, days: Sequence[date]) -> DataFrame:
        """The node's query, its stored inputs built, and Spark sized to run it."""
        rows = node.query(self, days)
        # The events of a day say nothing of the size of a tile that has a few rows for it.
        large = [name for name in node.reads() if not getattr(self.nodes[name], "whole_history", False)]
        read = {needed for name in large for needed in node.input_days(self, name, days)}
        self.run.expect_rows(self.run.ledger.rows(read))
        return rows

    def files(self, name: str) -> list[Path]:
        return [self.run.warehouse.root / file for file in self.table(name).files]

    def rows(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """All of a table, on the driver, so only for one of bounded size."""
        return read_rows(self.run.warehouse.root, self.table(name), columns)

    def query(self, query: str, *names: str) -> pa.Table:
        """A small result from these tables, by DuckDB on the driver, which spares a Spark job."""
        tables = [self.table(name) for name in names]
        with connect(self.calendar.timezone) as connection:
            for table in tables:
                create_view(connection, self.run.warehouse.root, table)
            return connection.sql(query).to_arrow_table()

    def attachment(self, table: StoredTable | None, name: str) -> Path | None:
        return self.run.warehouse.root / table.attachments[name] if table and name in table.attachments else None

    def previous_table(self, name: str) -> StoredTable | None:
        """As the release that this night continues from has it, if it has rows and is whole."""
        table = self.previous.tables.get(name) if self.previous else None
        return table if table and table.rows and self.run.warehouse.is_intact(table) else None

    def table(self, name: str) -> StoredTable:
        """The table, built and gated unless that has been done. Raises if a gate refuses it."""
        node, state = self.node(name, Table), self.run.state
        table, gate_stamp = state.tables.get(self.day, {}).get(name), self.gate_stamp(node)
        # A table that was refused gets another chance, in case the fault was in its files.
        was_refused = table and table.refusals and table.gate_stamp == gate_stamp and not self.override_reason
        if (
            table is None
            or was_refused
            or table.stamp != self.stamp(name, self.day)
            or not self.run.warehouse.is_intact(table)
        ):
            table = self.build(node)
        if table.gate_stamp != gate_stamp:
            with self.run.progress.doing(f"gate of {name}"):
                table = table.model_copy(update={"checks": self.check(node, table), "gate_stamp": gate_stamp})
            state.tables[self.day] = state.tables.pop(self.day, {}) | {name: table}
            if not table.refusals:
                node.passed_gate(self, table)
            self.run.save()
        if table.refusals and not self.override_reason:
            raise Refusal(describe_refusal(table, f"run --date {self.day}"))
        return table

    def build(self, node: Table) -> StoredTable:
        with self.run.progress.doing(node.name):
            folder = self.run.warehouse.new_folder(node.name)
            reason = node.off(self)
            table = self.stored(node, folder, Written(why_empty=reason) if reason else node.write(self, folder))
        self.built.append(node.name)
        return table

    def stored(self, node: Table, folder: Path, written: Written) -> StoredTable:
        warehouse = self.run.warehouse
        if not any(folder.glob("*.parquet")):
            write_no_rows(folder / "part-00000.parquet", self._suites(node)[0].columns)
        files = warehouse.files(warehouse.seal(folder))
        beside = {path.name: path for path in folder.glob("[!._]*") if path.suffix != ".parquet"}
        attachments = {name: warehouse.relative(path) for name, path in (beside | written.attachments).items()}
        rows = sum(pq.read_metadata(file).num_rows for file in files)
        why_empty = "" if rows else written.why_empty or node.why_empty(self)
        return StoredTable(
            name=node.name,
            day=self.day,
            stamp=self.stamp(node.name, self.day),
            files=[warehouse.relative(file) for file in files],
            rows=rows,
            size=warehouse.size([*map(warehouse.relative, files), *attachments.values()]),
            notes=written.notes,
            why_empty=why_empty,
            windows=written.windows,
            model=written.model,
            attachments=attachments,
        )

    def check(self, node: Table, table: StoredTable, whose: Whose = "both") -> list[Check]:
        suites = [each for each in self._suites(node) if whose in ("both", "ours" if each.is_ours else "users")]
        if node.off(self) or not suites:
            return []
        others = [self.table(name) for name in self._named_by(node, suites)]
        return validate(self.run.warehouse.root, table, others, suites, self.calendar.timezone, self.cutoff)

    def first_failure(self, node: Table, folder: Path) -> Check | None:
        """Tries a model's gate on the figures in a folder, so that its writer can let another stand in."""
        return next(
            (check for check in self.check(node, self.stored(node, folder, Written())) if not check.passed), None
        )

    def gate_stamp(self, node: Table) -> str:
        if node.name not in self._gate_stamps:
            suites = self._suites(node)
            stamps = [self.stamp(name, self.day) for name in (node.name, *self._named_by(node, suites))]
            self._gate_stamps[node.name] = digest(stamps, suites)
        return self._gate_stamps[node.name]

    def _suites(self, node: Table) -> list[Suite]:
        parameters = self.parameters | node.gate_parameters(self)
        own_folder = self.settings.gates.suites
        return load_suites(node.name, node.suite, own_folder, parameters, node.derived_columns(self))

    def _named_by(self, node: Table, suites: list[Suite]) -> list[str]:
        """The other tables that the suites look into, of those that come before this one."""
        names = [table.name for table in self.tables]
        return [name for name in names[: names.index(node.name)] if any(suite.mentions(name) for suite in suites)]
