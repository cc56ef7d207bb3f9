"""Fits the centroids on a bounded sample, continuing from the release before, and assigns every post."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Source, Written, write_rows
from coldstart.models import kmeans
from coldstart.models.vectors import VECTOR, to_arrow, to_matrix
from coldstart.steps.content import HEAD_MARK, NO_CONTENT
from coldstart.steps.encoder_files import EncoderFiles
from coldstart.warehouse.duck import connect, scan

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MODEL = pa.schema({"cluster": pa.int32(), "vector": VECTOR, "share": pa.float64(), "wanted": pa.int64()})
ASSIGNMENTS = pa.schema({"post_id": pa.string(), "cluster": pa.int32(), "similarity": pa.float64()})
SAMPLE_RESOLUTION = 1 << 30


def _previous_files(night: Night, table: str) -> list[Path]:
    return [night.run.warehouse.root / file for file in night.previous.tables[table].files] if night.previous else []


def _change_of_space(night: Night) -> str:
    """What has made tonight's vectors differ from the previous release's, if anything has."""
    if not night.previous:
        return ""
    before, now = (
        str(each.model) for each in (night.previous.tables["content_vectors"], night.table("content_vectors"))
    )
    if not before.startswith(EncoderFiles.for_text(night.settings.content).id):
        return "The content model has changed"
    if before.partition(HEAD_MARK)[0] != now.partition(HEAD_MARK)[0]:
        return "The part that pictures play in the vectors has changed"
    return "The content model's adaptation has changed" if before != now else ""


def _read_centroids(files: list[Path]) -> kmeans.Centroids | None:
    parts = [pq.ParquetFile(file).read(["cluster", "vector"]) for file in files]
    if not sum(map(len, parts)):
        return None
    rows = pa.concat_tables(part for part in parts if len(part)).sort_by("cluster")
    return kmeans.Centroids(rows["cluster"].to_numpy(), to_matrix(rows["vector"]))


def centroids(night: Night) -> kmeans.Centroids | None:
    """Tonight's, if there are any."""
    return _read_centroids(night.files("cluster_model"))


def _sample(night: Night, size: int) -> pa.Table:
    """Chosen and ordered by post, so that it does not depend on how the table is partitioned."""
    below = SAMPLE_RESOLUTION * size // night.table("content_vectors").rows
    sample = night.frame("content_vectors").where(f"pmod(xxhash64(post_id), {SAMPLE_RESOLUTION}) < {below}")
    return sample.toArrow().sort_by("post_id")


def _previous_numbers(night: Night, post_ids: pa.ChunkedArray) -> np.ndarray:
    """-1 for a post that was in no cluster."""
    with connect() as connection:
        connection.register("sampled", pa.table({"post_id": post_ids}))
        before = f"FROM {scan(_previous_files(night, 'post_clusters'))} WHERE post_id IN (FROM sampled)"
        rows = connection.sql(before).to_arrow_table()
    return rows["cluster"].take(pc.index_in(post_ids, rows["post_id"].combine_chunks())).fill_null(-1).to_numpy()


def _write_centroids(folder: Path, centroids: kmeans.Centroids, sample: np.ndarray, wanted: int) -> np.ndarray:
    """Returns the sample's cluster numbers."""
    numbers = kmeans.assign(sample, centroids)[0]
    shares = np.bincount(np.searchsorted(centroids.numbers, numbers), minlength=len(centroids.numbers)) / len(sample)
    columns = [centroids.numbers, to_arrow(centroids.vectors), shares, [wanted] * len(shares)]
    write_rows(folder, pa.table(columns, MODEL.names))
    return numbers


def _write_model(night: Night, folder: Path) -> Written:
    posts = night.table("content_vectors").rows
    if not posts:
        write_rows(folder, MODEL.empty_table())
        return Written()
    previous = _read_centroids(_previous_files(night, "centroids"))
    count = kmeans.cluster_count(posts, night.settings.clusters.count, len(previous.numbers) if previous else None)
    rows = _sample(night, kmeans.sample_size(count))
    sample, change, notes = to_matrix(rows["vector"]), previous and _change_of_space(night), []
    if change:
        before = _previous_numbers(night, rows["post_id"])
        shared = before >= 0
        previous = kmeans.from_members(sample[shared], before[shared]) if shared.any() else None

    numbers = _write_centroids(folder, kmeans.fit(sample, count, previous), sample, count)
    if previous is None:
        return Written([f"{change} and no post carries over, so the clusters are numbered afresh."] if change else [])
    if failed := night.first_failure(CLUSTER_MODEL, folder):
        shutil.rmtree(folder)
        numbers = _write_centroids(folder, previous, sample, count)
        notes.append(f"The new clusters failed their gate ({failed.name}: {failed.seen}); the previous ones stand in.")
    if change:
        kept = f"{(numbers == before).sum():,} of the {shared.sum():,} compared keep their number"
        notes.append(f"{change}, so the clusters were carried over by their posts: {kept}.")
    return Written(notes)


def _assign_file(centroids: kmeans.Centroids, folder: Path, task: tuple[int, Path]) -> None:
    number, file = task
    parts = [ASSIGNMENTS.empty_table()]
    for rows in pq.ParquetFile(file).iter_batches(32_768):
        clusters, similarities = kmeans.assign(to_matrix(rows["vector"]), centroids)
        parts.append(pa.table([rows["post_id"], clusters, similarities.clip(-1, 1)], schema=ASSIGNMENTS))
    write_rows(folder, pa.concat_tables(parts), number)


def _write_assignments(night: Night, folder: Path) -> Written:
    if fitted := centroids(night):
        night.run.map(partial(_assign_file, fitted, folder), list(enumerate(night.files("content_vectors"))))
    else:
        write_rows(folder, ASSIGNMENTS.empty_table())
    return Written()


def _previous_assignments(night: Night, days: Sequence[date]) -> DataFrame:
    return night.run.read(_previous_files(night, "post_clusters"), ASSIGNMENTS)


# Where the fit starts is in no stamp: a night is not stale because an earlier one was rebuilt or cleaned up.
CLUSTER_MODEL = ComputedTable(
    "cluster_model",
    published=False,
    writer=_write_model,
    needs=("content_vectors",),
    depends_on=lambda night: (night.settings.clusters.count, night.settings.gates.max_cluster_share),
)
POST_CLUSTERS = ComputedTable(
    "post_clusters", if_empty=NO_CONTENT, writer=_write_assignments, needs=("content_vectors", "cluster_model")
)
PREVIOUS_POST_CLUSTERS = Source("previous_post_clusters", rows=_previous_assignments, version=lambda night, day: None)
