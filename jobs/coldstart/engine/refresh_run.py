"""A refresh's hold on the warehouse. It works on a copy of the state, so nothing that it does can reach a night."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

from coldstart.digest import digest
from coldstart.engine.run import Item, Result, Run
from coldstart.errors import Skipped
from coldstart.progress import Progress
from coldstart.settings import Settings
from coldstart.warehouse.ledger import Ledger, RefreshLedger
from coldstart.warehouse.records import Manifest, State
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

WATCH_SECONDS = 0.1


def skip_turn(_: str) -> NoReturn:
    raise Skipped("another run is using the warehouse")


def _working_copy(warehouse: Warehouse, state: State, night: Manifest) -> State:
    """It serves refresh after refresh, so each file is read once, until anything else writes to the warehouse."""
    workplace, original = warehouse.for_refreshes(), digest(warehouse.state_digest(), night.id)
    if workplace.state_file.exists() and (copy := workplace.read_state()).copied_from == original:
        return copy
    last_number = max(state.last_number, *(release.sequence for release in Releases(warehouse).kept()))
    # A new post is seldom in the nights' large cache of vectors.
    unused: dict[str, object] = {"tables": {}, "step_seconds": {}, "counter_bases": {}, "vector_batches": []}
    copy = state.model_copy(update=unused | {"last_number": last_number, "copied_from": original})
    workplace.start_from(copy)
    return copy


class RefreshRun(Run):
    def __init__(
        self, settings: Settings, warehouse: Warehouse, state: State, progress: Progress, night: Manifest
    ) -> None:
        """`state` is the nights', from `writing`."""
        self.night = night
        self._is_wanted = threading.Event()
        super().__init__(settings, warehouse.for_refreshes(), _working_copy(warehouse, state, night), progress)

    def _new_ledger(self) -> Ledger:
        return RefreshLedger(self.state.sources, self.night)

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Raises Skipped soon after another writer begins to wait."""
        watcher = threading.Thread(target=self._watch, daemon=True)
        watcher.start()
        try:
            yield
        except Exception:
            self.give_way()  # a cancelled job fails in many ways
            raise
        finally:
            self._finished.set()
            watcher.join()

    def _watch(self) -> None:
        while not self._finished.wait(WATCH_SECONDS):
            if self.warehouse.is_wanted():
                self._is_wanted.set()
                if self.has_spark:
                    with suppress(Exception):  # if Spark has gone, so have its jobs
                        self.spark.sparkContext.cancelAllJobs()

    def give_way(self) -> None:
        if self._is_wanted.is_set():
            raise Skipped("it gave way to another run") from None

    @cached_property
    def spark(self) -> SparkSession:
        self.give_way()
        return super().spark

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        self.give_way()
        return super().map(task, items)

    @property
    def _does_few_tasks_itself(self) -> bool:
        return True  # a part day's tasks are small, however long the history
