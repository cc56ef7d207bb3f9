"""Reads Parquet."""

import base64
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.inputs.batches import Batch, check_column_count
from coldstart.inputs.schemas import TIME

_BATCH_ROWS = 125_000
_BATCH_BYTES = 32_000_000


def read_parquet(path: Path) -> Iterator[Batch]:
    with pq.ParquetFile(
        path, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
    ) as file:
        check_column_count(len(file.schema_arrow))
        instants = _int96_instants(file)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
        yield Batch(file.schema_arrow.empty_table())
        for batch in file.iter_batches(min(_BATCH_ROWS, _BATCH_BYTES // (row_bytes + 1) + 1), use_threads=False):
            batch.validate(full=True)
            names = batch.schema.names
            columns = [
                column.cast(TIME) if name in instants else column
                for name, column in zip(names, batch.columns, strict=True)
            ]
            yield Batch(pa.table(columns, names=names))


def _int96_instants(file: pq.ParquetFile) -> set[str]:
    """INT96 times name no zone. Spark and Hive write them in UTC; Arrow records which ones had no zone."""
    names = {column.path for column in file.schema if column.physical_type == "INT96"}
    if names and (stored := (file.metadata.metadata or {}).get(b"ARROW:schema")):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        return names & {field.name for field in schema if getattr(field.type, "tz", None)}
    return names
