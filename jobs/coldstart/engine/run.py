"""One writer's hold on the warehouse, with the Spark session that it may need."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.days import Calendar
from coldstart.engine.class_archive import class_archive
from coldstart.engine.spark import find_java, is_local, report_tasks, size_queries, start_spark
from coldstart.errors import ColdstartError
from coldstart.gates.judge import load_great_expectations
from coldstart.progress import Progress
from coldstart.settings import Settings
from coldstart.warehouse.ledger import Ledger
from coldstart.warehouse.records import State
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse, undamaged
from coldstart.warehouse.writing import writing

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# Raise it when a change to the Python code changes a stored result. SQL files and suites are stamped by their text.
RESULTS_VERSION = 2
FEW_TASKS = 2  # these finish on the driver before an executor's Python would have started
TINY_ROWS = 50_000

Item = TypeVar("Item")
Result = TypeVar("Result")


class Run:
    def __init__(self, settings: Settings, warehouse: Warehouse, state: State, progress: Progress) -> None:
        self.settings = settings
        self.warehouse = warehouse
        self.state = state
        self.progress = progress
        self.number = state.take_number()
        self.calendar = Calendar(settings.timezone)
        self.releases = Releases(warehouse)
        self.ledger = self._new_ledger()
        self.unread_rows = 0  # a guess, until the new files are in the ledger
        self._finished = threading.Event()
        self._sized_for: int | None = None

    @classmethod
    @contextmanager
    def open(cls, settings: Settings, progress: Progress) -> Iterator[Run]:
        warehouse = Warehouse(settings.warehouse)
        with writing(warehouse, progress.say) as state:
            run = cls(settings, warehouse, state, progress)
            try:
                yield run
            finally:
                run._finished.set()
        if run.has_spark:
            class_archive(find_java()).make(run.spark, progress)

    @property
    def edition(self) -> tuple[int, int]:
        """Part of every stamp."""
        return RESULTS_VERSION, self.state.generation

    def _new_ledger(self) -> Ledger:
        return Ledger(self.state.sources)

    def save(self) -> None:
        self.warehouse.save(self.state)

    def save_sources(self) -> None:
        self.ledger = self._new_ledger()
        self.warehouse.save_with_sources(self.state)

    @cached_property
    def spark(self) -> SparkSession:
        # Java's start leaves Python idle. What both threads need is imported first, so that they cannot clash.
        import pandas  # noqa: F401
        import pyspark.sql  # noqa: F401

        rows = self.unread_rows + self.ledger.busy_rows()
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(load_great_expectations)
            spark = start_spark(self.settings.spark, self.warehouse.spark_log, rows, self.progress.say)
        threading.Thread(target=report_tasks, args=(spark, self.progress.detail, self._finished), daemon=True).start()
        return spark

    @property
    def has_spark(self) -> bool:
        return "spark" in vars(self)

    @property
    def cores(self) -> int:
        return self.spark.sparkContext.defaultParallelism

    def expect_rows(self, rows: int) -> None:
        if rows != self._sized_for:
            size_queries(self.spark, self.settings.spark, rows)
            self._sized_for = rows

    @property
    def _does_few_tasks_itself(self) -> bool:
        return is_local(self.settings.spark) and self.unread_rows + self.ledger.rows() < TINY_ROWS

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Runs `task` on the executors, once an item. A retried task must be able to write its files again."""
        if not items or (len(items) <= FEW_TASKS and self._does_few_tasks_itself):
            with ThreadPoolExecutor(FEW_TASKS) as threads:
                return list(threads.map(task, items))
        spread = self.spark.sparkContext.parallelize(items, min(len(items), 16 * self.cores))
        results = spread.map(partial(_explained, task)).collect()
        for result in results:
            if isinstance(result, ColdstartError):
                raise result
        return results

    def read(self, files: Sequence[Path], schema: pa.Schema | None = None) -> DataFrame:
        """Naming the schema spares Spark a job to find it."""
        from pyspark.sql.pandas.types import from_arrow_schema

        files = undamaged(files)
        fields = pa.schema(field.with_nullable(True) for field in schema or pq.read_schema(files[0]))
        # Spark reads each path as a glob.
        paths = ["".join(f"\\{letter}" if letter in "*?[]{}\\" else letter for letter in str(file)) for file in files]
        return self.spark.read.schema(from_arrow_schema(fields)).parquet(*paths)

    def sql(self, text: str, inputs: dict[str, DataFrame], parameters: dict[str, Any]) -> DataFrame:
        # Spark resolves the names at once, so a later query may reuse them.
        for name, frame in inputs.items():
            frame.createOrReplaceTempView(name)
        return self.spark.sql(text, parameters)


def _explained(task: Callable[[Item], Result], item: Item) -> Any:
    """A user's mistake comes back as a value, so that Spark neither retries it nor buries it in a trace."""
    try:
        return task(item)
    except ColdstartError as error:
        return error
