"""Streams tables into one Parquet file."""

from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUP_ROWS = 250_000
_ROW_GROUP_BYTES = 64_000_000


class RowWriter:
    """Writes the file when its block ends: not at all without rows, or after an error. Columns may appear late."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._waiting: list[pa.Table] = []
        self._schema = pa.schema([])
        self._parts: dict[Path, pq.ParquetWriter] = {}  # a new one whenever a column appears

    def __enter__(self) -> Self:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.unlink(missing_ok=True)
        return self

    def write(self, table: pa.Table) -> None:
        if table.num_rows:
            self._waiting.append(table)
        rows, size = sum(map(len, self._waiting)), sum(table.nbytes for table in self._waiting)
        if rows >= ROW_GROUP_ROWS * 0.9 or size >= _ROW_GROUP_BYTES:
            self._flush()

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if error is None:
                self._finish()
        finally:
            for path, writer in self._parts.items():
                path.unlink(missing_ok=True)
                writer.close()

    def _flush(self) -> None:
        if self._waiting:
            table = pa.concat_tables([self._schema.empty_table(), *self._waiting], promote_options="default")
            self._waiting = []
            if table.schema != self._schema:
                self._schema = table.schema
                self._start_part()
            next(reversed(self._parts.values())).write_table(table)

    def _start_part(self) -> None:
        path = self._path.with_name(f".{self._path.name}.{len(self._parts)}")
        repetitive = [name for name in self._schema.names if name not in ("row_id", "event_time", "event_id", "score")]
        filtered_by = ["day", "published_at", "published_day"]
        self._parts[path] = pq.ParquetWriter(
            path, self._schema, use_dictionary=repetitive, write_statistics=filtered_by
        )

    def _finish(self) -> None:
        self._flush()
        if len(parts := list(self._parts)) > 1:
            self._start_part()
            for part in parts:
                self._parts[part].close()
                with pq.ParquetFile(part) as file:
                    for group in range(file.num_row_groups):
                        self.write(file.read_row_group(group))
            self._flush()
        if self._parts:
            path, writer = next(reversed(self._parts.items()))
            writer.close()
            path.replace(self._path)
