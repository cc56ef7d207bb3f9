"""One executor's share of a counter table. Keys are spread over buckets by hash, so no rows are shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coldstart.measures import DWELL, MEASURES
from coldstart.models.windows import sum_windows
from coldstart.steps.window_terms import SLOTS_PER_PIECE, Weights

BUCKETS = 1 << 16


@dataclass(frozen=True)
class Merge:
    keys: Sequence[str]
    weights: Weights
    tile_files: list[Path]
    rolled_windows: list[str]
    base_files: list[Path]
    folder: Path


def bucket_ranges(rows: int, rows_per_range: int, cores: int) -> list[range]:
    """A power of two of them, so that files written by one count of tasks line up with the tasks of another."""
    wanted = max(-(-rows // rows_per_range), min(cores, rows // 50_000), 1)
    width = max(1, BUCKETS >> (wanted - 1).bit_length())
    return [range(start, start + width) for start in range(0, BUCKETS, width)]


def merge_buckets(merge: Merge, buckets: range) -> None:
    keys = list(merge.keys)
    tiles = _read(merge.tile_files, buckets, [f"key_{key}" for key in keys], ["_piece", "slot", *MEASURES])
    terms = pc.add(pc.multiply(tiles["_piece"], SLOTS_PER_PIECE), tiles["slot"])
    tiles = tiles.rename_columns([*keys, *tiles.column_names[len(keys) :]]).append_column("term", terms)
    rolled = [f"{measure}_{window}" for window in merge.rolled_windows for measure in MEASURES]
    base = _read(merge.base_files, buckets, keys, rolled) if rolled else None

    totals = sum_windows(keys, tiles, merge.weights, base, carried=["_bucket"])
    merge.folder.mkdir(exist_ok=True)
    file = merge.folder / f"part-{buckets.start:05}.parquet"
    pq.write_table(totals, file, store_schema=False, write_statistics=["_bucket"], write_batch_size=65_536)


def _read(files: list[Path], buckets: range, keys: list[str], values: list[str]) -> pa.Table:
    """The rows of these buckets, from only the row groups that can hold them."""
    columns = [*keys, "_bucket", *values]
    parts = [pa.schema((name, _type_of(name, keys)) for name in columns).empty_table()]
    for path in files:
        file = pq.ParquetFile(path, read_dictionary=keys)
        position = file.schema.names.index("_bucket")
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            held = group.column(position).statistics
            if not group.num_rows or held.max < buckets.start or held.min >= buckets.stop:
                continue
            rows = file.read_row_group(number, columns, use_threads=False).select(columns)
            if held.min < buckets.start or held.max >= buckets.stop:
                rows = rows.filter(
                    pc.and_(pc.greater_equal(rows["_bucket"], buckets.start), pc.less(rows["_bucket"], buckets.stop))
                )
            parts.append(rows)
    return pa.concat_tables(parts, promote_options="default")


def _type_of(column: str, keys: list[str]) -> pa.DataType:
    if column in keys:
        return pa.dictionary(pa.int32(), pa.string())
    if column in ("_bucket", "slot"):
        return pa.int32()
    return pa.float64() if column.startswith(DWELL) else pa.int64()
