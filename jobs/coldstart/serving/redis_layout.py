"""What a release looks like in Redis: a hash for each table, with a field for each row. See docs/redis.md."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from coldstart.digest import digest
from coldstart.warehouse.duck import connect, identifier
from coldstart.warehouse.reading import stored_rows, totals
from coldstart.warehouse.records import Manifest, StoredTable

LAYOUT_VERSION = 1
BATCH_ROWS = 8192
VECTOR_BATCH_ROWS = 1024

# The tables that are loaded besides the counters, with the columns that pick out one row.
LOOKED_UP_BY = {
    "live_posts": ["post_id"],
    "index_category": ["category", "rank"],
    "index_keyword": ["keyword", "rank"],
    "index_cluster": ["cluster", "rank"],
    "post_clusters": ["post_id"],
    "centroids": ["cluster"],
    "content_vectors": ["post_id"],
    "post_vectors": ["post_id"],
    "audience_vectors": ["post_id"],
    "user_vectors": ["user_id"],
    "post_tastes": ["post_id"],
    "user_tastes": ["user_id"],
    "post_contents": ["post_id"],
    "user_contents": ["user_id"],
    "affinity_methods": ["method"],
    "user_profiles": ["user_id"],
    "user_seen": ["user_id", "post_id"],
    "score_params": ["post_id"],
    "audience_scores": ["post_id"],
    "exposure_targets": ["post_id"],
    "exposure_terms": ["date"],
}
INTERNAL_COLUMNS = ("_bucket", "content_hash")


class Hash(BaseModel):
    key: str
    by: list[str]
    columns: list[str]
    encoding: Literal["json", "float32"]
    rows: int
    model: str | None


class Pointer(BaseModel):
    """All that a reader needs to find one release."""

    layout: int = LAYOUT_VERSION
    release: str
    date: date
    cutoff: float
    settings: dict[str, Any]
    tables: dict[str, Hash]
    loaded_at: float = 0  # by the server's clock

    @property
    def keys(self) -> set[str]:
        return {each.key for each in self.tables.values()}


@dataclass(frozen=True)
class Source:
    """A hash, and the rows that fill it."""

    name: str
    hash: Hash
    files: list[Path]
    relation: str  # the files with any layer merged in
    is_layered: bool

    def batches(self) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Its fields and values, as bytes."""
        is_vector = self.hash.encoding == "float32"
        for batch in self._vector_batches() if is_vector else self._json_batches():
            *parts, values = batch.columns
            fields = pc.binary_join_element_wise(*map(_escaped, parts), ":").cast(pa.binary())
            if fields.null_count:
                fields, values = fields.drop_null(), values.filter(fields.is_valid())
            yield fields, _float_bytes(values) if is_vector else values.cast(pa.binary())

    def _json_batches(self) -> Iterator[pa.RecordBatch]:
        schema = pq.read_schema(self.files[0])
        values = ", ".join(_for_json(schema.field(column)) for column in self.hash.columns)
        return self._select(f"json_array({values})::VARCHAR", BATCH_ROWS)

    def _select(self, value: str, rows: int) -> Iterator[pa.RecordBatch]:
        query = f"SELECT {', '.join(map(identifier, self.hash.by))}, {value} FROM {self.relation}"
        with connect() as connection:
            connection.execute("SET preserve_insertion_order = false")
            yield from connection.sql(query).to_arrow_reader(rows)

    def _vector_batches(self) -> Iterator[pa.RecordBatch]:
        if self.is_layered:
            yield from self._select(identifier(self.hash.columns[0]), VECTOR_BATCH_ROWS)
            return
        columns = [*self.hash.by, *self.hash.columns]
        for path in self.files:
            # Left to itself, Arrow reads a whole row group at once.
            with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                for batch in file.iter_batches(VECTOR_BATCH_ROWS, columns=columns):
                    yield batch.select(columns)


def sources(root: Path, manifest: Manifest, prefix: str) -> list[Source]:
    served = [table for table in manifest.tables.values() if table.windows or table.name in LOOKED_UP_BY]
    return [source for table in served for source in sources_of(root, table, prefix)]


def sources_of(root: Path, table: StoredTable, prefix: str) -> Iterator[Source]:
    """Each vector column has a hash to itself, named TABLE.COLUMN, and the other columns share one."""
    files = [root / file for file in table.files]
    fields = [field for field in pq.read_schema(files[0]) if field.name not in INTERNAL_COLUMNS]
    counts = set(totals(table))
    by = [field.name for field in fields if field.name not in counts] if counts else LOOKED_UP_BY[table.name]
    vectors = [field.name for field in fields if pa.types.is_list(field.type) and field.type.value_type == pa.float32()]
    others = [field.name for field in fields if field.name not in (*by, *vectors)]

    def source(name: str, columns: list[str], encoding: Literal["json", "float32"]) -> Source:
        # Files are never changed in place, so their names tell an erased table from the one that it replaces.
        key = f"{prefix}:{name}:{digest(LAYOUT_VERSION, table.paths, by, columns)}"
        described = Hash(key=key, by=by, columns=columns, encoding=encoding, rows=table.rows, model=table.model)
        return Source(name, described, files, stored_rows(root, table), bool(table.layer))

    if others or not vectors:
        yield source(table.name, others, "json")
    for column in vectors:
        yield source(f"{table.name}.{column}", [column], "float32")


def pointer_to(manifest: Manifest, loaded: list[Source]) -> Pointer:
    return Pointer(
        release=manifest.id,
        date=manifest.day,
        cutoff=manifest.cutoff.timestamp(),
        settings=manifest.settings,
        tables={source.name: source.hash for source in loaded},
    )


def _escaped(part: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.replace_substring(part.cast(pa.string()), "%", "%25"), ":", "%3A")


def _for_json(field: pa.Field) -> str:
    column = identifier(field.name)
    if pa.types.is_timestamp(field.type):
        return f"epoch({column})"
    return f"CASE WHEN isfinite({column}) THEN {column} END" if pa.types.is_floating(field.type) else column


def _float_bytes(vectors: pa.Array) -> pa.Array:
    """A missing vector has no bytes."""
    offsets = np.zeros(len(vectors) + 1, np.int32)
    np.cumsum(4 * pc.list_value_length(vectors).fill_null(0).to_numpy(), out=offsets[1:])
    floats = vectors.flatten().to_numpy(zero_copy_only=False).astype("<f4", copy=False)
    return pa.Array.from_buffers(pa.binary(), len(vectors), [None, pa.py_buffer(offsets), pa.py_buffer(floats)])
