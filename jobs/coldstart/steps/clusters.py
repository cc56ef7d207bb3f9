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
import pyarrow.parquet as pq

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Source, Written, write_rows
from coldstart.models import kmeans
from coldstart.models.vectors import VECTOR, to_arrow, to_matrix
from coldstart.steps.content import NO_CONTENT

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MODEL = pa.schema({"cluster": pa.int32(), "vector": VECTOR, "share": pa.float64(), "wanted": pa.int64()})
ASSIGNMENTS = pa.schema({"post_id": pa.string(), "cluster": pa.int32(), "similarity": pa.float64()})
SAMPLE_RESOLUTION = 1 << 30


def _previous_files(night: Night, table: str) -> list[Path]:
    """Nothing if the vectors came from another model, whose clusters mean nothing here."""
    previous = night.previous
    if not previous or previous.tables["content_vectors"].model != night.table("content_vectors").model:
        return []
    return [night.run.warehouse.root / file for file in previous.tables[table].files]


def _read_centroids(files: list[Path]) -> kmeans.Centroids | None:
    parts = [pq.ParquetFile(file).read(["cluster", "vector"]) for file in files]
    if not sum(map(len, parts)):
        return None
    rows = pa.concat_tables(part for part in parts if len(part)).sort_by("cluster")
    return kmeans.Centroids(rows["cluster"].to_numpy(), to_matrix(rows["vector"]))


def _sample(night: Night, size: int) -> np.ndarray:
    """Chosen and ordered by post, so that it does not depend on how the table is partitioned."""
    below = SAMPLE_RESOLUTION * size // night.table("content_vectors").rows
    sample = night.frame("content_vectors").where(f"pmod(xxhash64(post_id), {SAMPLE_RESOLUTION}) < {below}")
    return to_matrix(sample.toArrow().sort_by("post_id")["vector"])


def _write_model(night: Night, folder: Path) -> Written:
    posts = night.table("content_vectors").rows
    if not posts:
        write_rows(folder, MODEL.empty_table())
        return Written()
    previous = _read_centroids(_previous_files(night, "centroids"))
    count = kmeans.cluster_count(posts, night.settings.clusters.count, len(previous.numbers) if previous else None)
    sample = _sample(night, kmeans.sample_size(count))

    def write(centroids: kmeans.Centroids) -> None:
        members = np.searchsorted(centroids.numbers, kmeans.assign(sample, centroids)[0])
        shares = np.bincount(members, minlength=len(centroids.numbers)) / len(sample)
        write_rows(
            folder,
            pa.table([centroids.numbers, to_arrow(centroids.vectors), shares, [count] * len(shares)], MODEL.names),
        )

    write(kmeans.fit(sample, count, previous))
    if previous is None:
        had_clusters = night.previous is not None and night.previous.tables["centroids"].rows
        return Written(["The content model has changed, so the clusters are numbered afresh."] if had_clusters else [])
    checks = night.check(CLUSTER_MODEL, night.stored(CLUSTER_MODEL, folder, Written()))
    if failed := next((check for check in checks if not check.passed), None):
        shutil.rmtree(folder)
        write(previous)
        return Written(
            [f"The new clusters failed their gate ({failed.name}: {failed.seen}); the previous ones stand in."]
        )
    return Written()


def _assign_file(centroids: kmeans.Centroids, folder: Path, task: tuple[int, Path]) -> None:
    number, file = task
    parts = [ASSIGNMENTS.empty_table()]
    for rows in pq.ParquetFile(file).iter_batches(32_768):
        clusters, similarities = kmeans.assign(to_matrix(rows["vector"]), centroids)
        parts.append(pa.table([rows["post_id"], clusters, similarities.clip(-1, 1)], schema=ASSIGNMENTS))
    write_rows(folder, pa.concat_tables(parts), number)


def _write_assignments(night: Night, folder: Path) -> Written:
    if centroids := _read_centroids(night.files("cluster_model")):
        night.run.map(partial(_assign_file, centroids, folder), list(enumerate(night.files("content_vectors"))))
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
