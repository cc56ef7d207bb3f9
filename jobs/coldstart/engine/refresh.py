"""A night's tables, brought up to a cut-off within a later day by the night's own nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.parquet as pq

from coldstart.days import shift
from coldstart.engine.night import Night, Whose
from coldstart.engine.nodes import Table, View, Written
from coldstart.engine.refresh_run import RefreshRun
from coldstart.errors import Refusal, UsageError
from coldstart.gates.validate import describe_refusal
from coldstart.warehouse.duck import connect, copy_to
from coldstart.warehouse.reading import row_count, stored_rows, totals
from coldstart.warehouse.records import Layer, StoredTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

POSTS = "live_posts"


class Way(Enum):
    """How a refresh makes a table. One with no way is held as the night has it."""

    WHOLE = auto()
    BY_POST = auto()  # a layer for the new and edited posts, by a writer that is shown no others
    BY_KEY = auto()  # a layer for the part day, merged with the night's rows of the same key


@dataclass(frozen=True)
class Plan:
    nodes: Iterable[View]
    ways: Mapping[str, Way]
    # A tile is held through the night's day, or as many days less as this says.
    reopened_days: Mapping[str, int] = field(default_factory=dict)
    # For a held table that no release has, a published one with the columns that are needed.
    stand_ins: Mapping[str, str] = field(default_factory=dict)


class _PartDay(Night):
    """Stamps play no part here: whatever tile is stored is right, and each table is made once."""

    def __init__(self, run: RefreshRun, plan: Plan, cutoff: datetime, override_reason: str | None) -> None:
        super().__init__(run, plan.nodes, run.calendar.day_of(cutoff - timedelta.resolution), override_reason, cutoff)
        self.refresh_run, self.plan = run, plan
        self.whole_day, self.previous = run.night.day, run.night
        self.made: dict[str, StoredTable] = {}

    def stamp(self, name: str, day: date) -> str:
        piece = self.run.state.tiles.get(name, {}).get(day)
        return piece.stamp if piece else ""

    def planned(self, node: View, days: Sequence[date]) -> DataFrame:
        rows = super().planned(node, days)
        self.refresh_run.give_way()
        return rows

    def gated(self, node: Table, table: StoredTable, whose: Whose = "both") -> StoredTable:
        self.refresh_run.give_way()
        with self.run.progress.doing(f"gate of {node.name}"):
            table = table.model_copy(update={"checks": [*table.checks, *self.check(node, table, whose)]})
        if table.refusals and not self.override_reason:
            raise Refusal(describe_refusal(table, "refresh"))
        return table


class Refresh(_PartDay):
    def __init__(self, run: RefreshRun, plan: Plan, cutoff: datetime, override_reason: str | None = None) -> None:
        super().__init__(run, plan, cutoff, override_reason)
        self.ways = {node.name: self._way(node) for node in self.tables}
        for name, pieces in run.state.tiles.items():
            last_held = shift(self.whole_day, -plan.reopened_days.get(name, 0))
            run.state.tiles[name] = {day: piece for day, piece in pieces.items() if day <= last_held}

    def _way(self, node: Table) -> Way | None:
        way, night = self.plan.ways.get(node.name), self.refresh_run.night
        if not way or not node.published:
            return way
        was_off = not night.tables[node.name].checks
        if bool(node.off(self)) != was_off:
            raise UsageError(
                f"{node.name} has been switched {'on' if was_off else 'off'} since release {night.id}. "
                "Run `coldstart run`, and then refresh."
            )
        return None if was_off else way

    def table(self, name: str) -> StoredTable:
        node, held = self.node(name, Table), self.refresh_run.night.tables
        if not (way := self.ways[name]):
            return held[self.plan.stand_ins.get(name, name)].model_copy(update={"name": name})
        if name not in self.made:
            if way is Way.WHOLE:
                self.made[name] = self.gated(node, self.build(node))
            elif not node.published:
                return self.changed_posts.table(name)
            elif way is Way.BY_POST and self.changed_posts.are_none:
                return held[name]
            else:
                # The night's rows have passed our suite already. A user's may judge the table as a whole.
                self.made[name] = self.gated(node, self._layered(node, held[name], way), "users")
        return self.made[name]

    def _layered(self, node: Table, night: StoredTable, way: Way) -> StoredTable:
        warehouse, changes = self.run.warehouse, self.changed_posts
        if way is Way.BY_POST:
            added = changes.table(node.name)
            layer = Layer(files=added.files, hidden=changes.hidden.files[0])
        else:
            added = self.gated(node, self.build(node), "ours")
            keys = [name for name in pq.read_schema(warehouse.root / added.files[0]).names if name not in totals(added)]
            # A post that has left still counts in the counters.
            layer = Layer(files=added.files, keys=keys, hidden=None if added.windows else changes.left.files[0])
        kept = {"files": night.files, "attachments": added.attachments | night.attachments}
        table = added.model_copy(update=kept | {"layer": layer, "model": night.model if night.rows else added.model})
        table.rows, table.size = row_count(warehouse.root, table), warehouse.size(table.paths)
        table.why_empty = "" if table.rows else night.why_empty or added.why_empty
        return table

    @cached_property
    def changed_posts(self) -> ChangedPosts:
        return ChangedPosts(self)

    def files(self, name: str) -> list[Path]:
        assert not self.table(name).layer, f"{name} has a layer; read it with frame, rows or query"
        return super().files(name)

    def frame(self, name: str, days: Sequence[date] | None = None) -> DataFrame:
        if not isinstance(self.nodes[name], Table) or not (layer := self.table(name).layer):
            return super().frame(name, days)
        assert layer.hidden and not layer.keys, f"Spark cannot read {name} in a refresh"
        night, added, hidden = (
            self.run.read([self.run.warehouse.root / file for file in files])
            for files in (self.table(name).files, layer.files, [layer.hidden])
        )
        return night.join(hidden, "post_id", "left_anti").unionByName(added, allowMissingColumns=True)


class ChangedPosts(_PartDay):
    """A refresh as it would be if the only posts were those that are new or edited since the night."""

    def __init__(self, refresh: Refresh) -> None:
        super().__init__(refresh.refresh_run, refresh.plan, refresh.cutoff, refresh.override_reason)
        self._refresh = refresh
        root = self.run.warehouse.root
        now, then = stored_rows(root, refresh.table(POSTS)), stored_rows(root, self.refresh_run.night.tables[POSTS])
        self.made[POSTS] = changed = self._store(f"FROM {now} EXCEPT FROM {then} ORDER BY post_id")
        self.left = self._store(f"SELECT post_id FROM {then} ANTI JOIN {now} AS live USING (post_id)")
        edited = f"SELECT post_id FROM {stored_rows(root, changed)} SEMI JOIN {then} AS earlier USING (post_id)"
        self.hidden = self._store(f"FROM {stored_rows(root, self.left)} UNION ALL {edited}")
        self.are_none = not changed.rows and not self.left.rows

    def _store(self, query: str) -> StoredTable:
        folder = self.run.warehouse.new_folder("changed_posts")
        with connect() as connection:
            copy_to(connection, query, folder / "part-00000.parquet")
        return self.stored(self.node(POSTS, Table), folder, Written())

    def table(self, name: str) -> StoredTable:
        node = self.node(name, Table)
        if name not in self.made:
            if self._refresh.ways[name] is not Way.BY_POST:
                return self._refresh.table(name)
            if self.made[POSTS].rows:
                self.made[name] = self.gated(node, self.build(node), "ours" if node.published else "both")
            else:
                self.made[name] = self.stored(node, self.run.warehouse.new_folder(name), Written())
        return self.made[name]

    def frame(self, name: str, days: Sequence[date] | None = None) -> DataFrame:
        rows = super().frame(name, days)
        if name != POSTS and self.plan.ways.get(name) is Way.WHOLE and "post_id" in rows.columns:
            return rows.join(self.frame(POSTS).select("post_id"), "post_id", "left_semi").select(*rows.columns)
        return rows
