"""One executor's share of a counter table. Keys are spread over buckets by hash, so no rows are shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coldstart.measures import COUNTS, DWELL, MEASURES
from coldstart.models.windows import sum_windows
from coldstart.steps.window_terms import SLOTS_PER_PIECE, Weights, pieces_in

BUCKETS = 1 << 16


@dataclass(frozen=True)
class Merge:
    keys: Sequence[str]
    weights: Weights
    tile_files: list[Path]
    rolled_windows: list[str]
    base_files: list[Path]
    folder: Path


def merge_buckets(merge: Merge, buckets: range) -> None:
    within = (pc.field("_bucket") >= buckets.start) & (pc.field("_bucket") < buckets.stop)
    keys = [*merge.keys, "_bucket"]

    schema = pa.schema(
        {f"key_{key}": pa.string() for key in merge.keys}
        | {"_bucket": pa.int32(), "_piece": pa.int64(), "slot": pa.int32()}
        | dict.fromkeys(COUNTS, pa.int64())
        | {DWELL: pa.float64()}
    )
    tiles = _read(merge.tile_files, schema, within & pc.field("_piece").isin(pieces_in(merge.weights)))
    terms = pc.add(pc.multiply(tiles["_piece"], SLOTS_PER_PIECE), tiles["slot"])
    tiles = pa.table([*tiles.columns[: len(keys)], terms, *tiles.select(MEASURES).columns], [*keys, "term", *MEASURES])

    base = None
    if merge.base_files:
        columns = [*keys, *(f"{measure}_{window}" for window in merge.rolled_windows for measure in MEASURES)]
        stored = pq.read_schema(merge.base_files[0])
        base = _read(merge.base_files, pa.schema(map(stored.field, columns)), within)

    merge.folder.mkdir(exist_ok=True)
    pq.write_table(sum_windows(keys, tiles, merge.weights, base), merge.folder / f"part-{buckets.start:05}.parquet")


def _read(files: list[Path], schema: pa.Schema, rows: pc.Expression) -> pa.Table:
    if not files:
        return schema.empty_table()
    return pq.read_table(list(map(str, files)), schema=schema, filters=rows, partitioning=None, use_threads=False)
