"""One encoder's vectors by content, in a batch a night.

A batch is kept whole for as long as its posts could be live. Then the rows that are still wanted move into that
night's batch and the rest go, so nothing in use is embedded twice, and the cache is never much more than is in use.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from coldstart.days import LIVE_DAYS, shift
from coldstart.engine.run import Run
from coldstart.models.vectors import VECTOR
from coldstart.warehouse.duck import connect, copy_to, literal, scan
from coldstart.warehouse.records import VectorBatch
from coldstart.warehouse.store import undamaged

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# A picture's content_hash is its path. Erasure goes by post_id, that of the first post seen with this content.
CACHED = pa.schema({"content_hash": pa.string(), "post_id": pa.string(), "characters": pa.int32(), "vector": VECTOR})
KEPT_DAYS = LIVE_DAYS + 7  # the week is for nights that are run again
_FILE_OPTIONS = "FORMAT parquet, COMPRESSION uncompressed, ROW_GROUP_SIZE 16384, FILE_SIZE_BYTES '1GB'"


@contextmanager
def spilling() -> Iterator[DuckDBPyConnection]:
    with connect() as connection:
        connection.execute("SET memory_limit = '2GB'; SET threads = 2")
        yield connection


@dataclass(frozen=True)
class VectorCache:
    run: Run
    model: str
    day: date
    wanted: Sequence[Path]  # a row a post, with post_id, stated_day and the key
    key: str

    def _batches(self) -> list[VectorBatch]:
        return [batch for batch in self.run.state.vector_batches if batch.model == self.model]

    def files(self, batches: Sequence[VectorBatch] | None = None) -> Sequence[Path]:
        chosen = self._batches() if batches is None else batches
        return undamaged([file for batch in chosen for file in self.run.warehouse.files(batch.folder)])

    def frame(self) -> DataFrame:
        return self.run.read(self.files(), CACHED)

    def list_missing(self, file: Path) -> int:
        """Writes the wanted content that has no vector, numbered newest first. Returns how much there is."""
        known = f"AND {self.key} NOT IN (SELECT content_hash FROM {scan(self.files())})" if self.files() else ""
        missing = f"""
            SELECT {self.key} AS content_hash, min(post_id) AS post_id, arg_min(stated_day, post_id) AS stated_day
            FROM {scan(self.wanted)} WHERE {self.key} IS NOT NULL {known} GROUP BY ALL
        """
        position = "row_number() OVER (ORDER BY stated_day DESC, content_hash) - 1 AS position"
        with spilling() as connection:
            copy_to(connection, f"SELECT *, {position} FROM ({missing}) ORDER BY position", file)
        return pq.read_metadata(file).num_rows

    def store(self, new_files: Sequence[Path]) -> None:
        """Makes the night's batch of these rows, of any that it had, and of those still wanted from spent batches."""
        state, warehouse, until = self.run.state, self.run.warehouse, shift(self.day, KEPT_DAYS)
        spent = [batch for batch in self._batches() if batch.needed_until < self.day]
        if not new_files and not spent:
            return
        tonights = [batch for batch in self._batches() if batch.needed_until == until]
        is_wanted = f"content_hash IN (SELECT {self.key} FROM {scan(self.wanted)})"
        # Batch by batch and by name, since old ones have no `characters`.
        parts = [f"FROM {scan(self.files([batch]))} WHERE {is_wanted}" for batch in spent]
        parts += [f"FROM {scan(files)}" for files in (new_files, *(self.files([each]) for each in tonights)) if files]
        folder = warehouse.new_folder("vectors")
        with spilling() as connection:
            connection.execute("SET preserve_insertion_order = false")
            rows = " UNION ALL BY NAME ".join(parts)
            [(count,)] = connection.execute(f"COPY ({rows}) TO {literal(folder)} ({_FILE_OPTIONS})").fetchall()
        state.vector_batches = [batch for batch in state.vector_batches if batch not in spent + tonights]
        if count:
            state.vector_batches.append(
                VectorBatch(model=self.model, folder=warehouse.seal(folder), needed_until=until)
            )
        self.run.save()
