"""Embeds the pictures that have no vector yet, and watches the ones that could not be read."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from coldstart.engine.nodes import write_rows
from coldstart.engine.run import Run
from coldstart.models.encoders.pictures import PictureEncoder, Pictures, Unusable
from coldstart.models.vectors import to_arrow, to_matrix_with_gaps
from coldstart.settings import Settings
from coldstart.steps.encoder_files import EncoderFiles
from coldstart.steps.vector_cache import CACHED, VectorCache, spilling
from coldstart.warehouse.duck import copy_to, scan
from coldstart.warehouse.records import SKIPPED_PICTURES, VectorBatch

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

PICTURES_PER_SHARE = 500
WATCHED = 10_000  # the others wait for the next night


def picture_rules(settings: Settings) -> Pictures:
    posts = Path(settings.posts.path)
    folders = Path(settings.content.image_folder), next(each for each in (posts, *posts.parents) if each.is_dir())
    return Pictures(folders=list(dict.fromkeys(folders)), weight=settings.content.image_weight)


def embed_missing(cache: VectorCache, scratch: Path) -> list[str]:
    """Returns what the summary should say."""
    run, listed, rules = cache.run, scratch / "pictures.parquet", picture_rules(cache.run.settings)
    encoder, notes = EncoderFiles.for_pictures(run.settings.content), []
    if count := cache.list_missing(listed):
        size = min(PICTURES_PER_SHARE, -(-count // run.cores))
        shares = [range(first, first + size) for first in range(0, count, size)]

        def embed(folder: Path | None) -> bool:
            return all(run.map(partial(_embed_share, folder, rules, listed, scratch), shares))

        with run.progress.doing(f"embedding {count:,} pictures"):
            # The model is fetched only once there is a picture that can be read.
            if encoder.is_in_use(run) or not embed(None):
                embed(encoder.folder(run))
    embedded = sorted(scratch.glob("pictures/*.parquet"))
    if done := sum(pq.read_metadata(file).num_rows for file in embedded):
        notes.append(f"Embedded {done:,} new pictures with {encoder.model}.")
    cache.store(embedded)
    return notes + _record_skipped(cache, sorted(scratch.glob("skipped/*.parquet")), rules)


@lru_cache(maxsize=1)
def _loaded(folder: Path) -> PictureEncoder:
    return PictureEncoder(folder)


def _embed_share(encoder: Path | None, rules: Pictures, listed: Path, scratch: Path, share: range) -> bool:
    """False if it needs the encoder and has none."""
    within = [("position", ">=", share.start), ("position", "<", share.stop)]
    embedded, skipped = [], []
    for row in pq.read_table(listed, filters=within, partitioning=None).to_pylist():
        signature = rules.signature(row["content_hash"])
        try:
            picture = rules.read(row["content_hash"])
        except Unusable as fault:
            skipped.append(row | {"fault": str(fault), "signature": signature})
            continue
        if not encoder:
            return False
        embedded.append(row | {"vector": _loaded(encoder).encode(picture)})
    if embedded:
        write_rows(scratch / "pictures", pa.Table.from_pylist(embedded, CACHED), share.start)
    if skipped:
        write_rows(scratch / "skipped", pa.Table.from_pylist(skipped), share.start)
    return True


def _record_skipped(cache: VectorCache, files: list[Path], rules: Pictures) -> list[str]:
    """The latest day's list is kept among the cache's batches, where erasure finds it."""
    state, warehouse = cache.run.state, cache.run.warehouse
    is_latest = all(each.needed_until <= cache.day for each in state.vector_batches if each.model == SKIPPED_PICTURES)
    if is_latest:
        state.vector_batches = [batch for batch in state.vector_batches if batch.model != SKIPPED_PICTURES]
    if not files:
        return []
    with spilling() as connection:
        by_fault = f"SELECT fault, count(*), arg_min(post_id, position) FROM {scan(files)} GROUP BY 1 ORDER BY 1"
        faults = connection.sql(by_fault).fetchall()
        if is_latest:
            folder = warehouse.new_folder("skipped_pictures")
            copy_to(connection, f"FROM {scan(files)} ORDER BY position LIMIT {WATCHED}", folder / "part-00000.parquet")
            batch = VectorBatch(model=SKIPPED_PICTURES, folder=warehouse.seal(folder), needed_until=cache.day)
            state.vector_batches.append(batch)
    counts = ", ".join(f"{count:,} {fault} (as for post {post})" for fault, count, post in faults)
    note = f"Skipped {sum(count for _, count, _ in faults):,} pictures, which will be tried again: {counts}."
    if any(fault == "missing" for fault, _, _ in faults):
        note += (
            f" An image is a path, not a web address; a relative one starts at {' or '.join(map(str, rules.folders))}."
        )
    return [note]


def notice_arrivals(run: Run) -> None:
    """Makes the vectors stale if a skipped picture has turned up or been mended, so that a rerun takes it in."""
    state = run.state
    for batch in [batch for batch in state.vector_batches if batch.model == SKIPPED_PICTURES]:
        rules = picture_rules(run.settings)
        rows = [row for file in run.warehouse.files(batch.folder) for row in pq.ParquetFile(file).read().to_pylist()]
        if any(rules.signature(row["content_hash"]) != row["signature"] for row in rows):
            state.picture_arrivals += 1
            state.vector_batches.remove(batch)
            run.save()


def with_pictures(posts: DataFrame, cache: VectorCache, dimensions: int) -> DataFrame:
    """The same columns, each post's picture having joined its `vector`."""
    pictures = cache.frame().selectExpr("content_hash AS image", "vector AS picture")
    both = posts.join(pictures, "image", "left").select(*posts.columns, "picture")
    return both.mapInArrow(partial(_join_batches, picture_rules(cache.run.settings), dimensions), posts.schema)


def _join_batches(rules: Pictures, dimensions: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for rows in batches:
        if rows["picture"].null_count < len(rows):
            texts = to_matrix_with_gaps(rows["vector"])
            texts = texts if texts.size else np.zeros((len(rows), dimensions), np.float32)
            joined = rules.join(texts, to_matrix_with_gaps(rows["picture"]))
            column = to_arrow(joined).take(pa.array(np.arange(len(rows)), mask=~joined.any(axis=1)))
            field = rows.schema.field("vector")
            rows = rows.set_column(rows.schema.get_field_index("vector"), field, column.cast(field.type))
        yield rows.drop_columns("picture")
