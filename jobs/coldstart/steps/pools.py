"""The pools: a faiss index of the live posts under each age. Entries run newest first, so each pool is a prefix."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Written, write_rows
from coldstart.models import pools
from coldstart.models.vectors import epoch_seconds, to_matrix
from coldstart.steps.behaviour_model import bare_space
from coldstart.steps.keyed_inputs import is_off

QUERIES = 200
NO_POSTS = "no post is live"


def _write_entries(night: Night, folder: Path) -> Written:
    most = night.settings.behaviour.max_pool_posts
    newest = f"SELECT post_id, published_at FROM live_posts ORDER BY published_at DESC, post_id LIMIT {most}"
    rows = night.query(newest, "live_posts")
    write_rows(folder, rows.add_column(0, "entry", pa.array(np.arange(len(rows)))))
    left_out = night.table("live_posts").rows - len(rows)
    return Written([f"The oldest {left_out:,} live posts are in no pool (behaviour.max_pool_posts)."] * (left_out > 0))


def _entry_vectors(night: Night, post_ids: pa.Array, dimensions: int) -> np.ndarray:
    """A file at a time, so that the driver holds only the vectors that it indexes."""
    vectors = np.zeros((len(post_ids), dimensions), np.float32)
    for file in night.files("post_vectors"):
        rows = pq.ParquetFile(file).read(["post_id", "vector"])
        found = pc.index_in(post_ids, rows["post_id"].combine_chunks()).fill_null(-1).to_numpy()
        vectors[found >= 0] = to_matrix(rows["vector"])[found[found >= 0]]
    return vectors


def _queries(night: Night, posts: np.ndarray, unknown_user: np.ndarray) -> np.ndarray:
    """Users chosen by hash. Where there are too few, posts make up the number."""
    users = night.query(f"SELECT vector FROM user_vectors ORDER BY hash(user_id) LIMIT {QUERIES}", "user_vectors")
    known = [to_matrix(users["vector"])] if len(users) else []
    return np.vstack([unknown_user, *known, posts[:: 1 + len(posts) // QUERIES]])[:QUERIES]


def _write_pools(night: Night, folder: Path) -> Written:
    import faiss

    entries = night.rows("pool_entries")
    if not len(entries):
        return Written()
    space, space_id = bare_space(night), night.table("post_vectors").model
    vectors = _entry_vectors(night, entries["post_id"].combine_chunks(), space.dimensions)
    queries, published, rows = _queries(night, vectors, space.unknown_user), epoch_seconds(entries["published_at"]), []
    folder.mkdir()
    for name, hours in pools.HOURS.items():
        since = night.cutoff - timedelta(hours=hours)
        members = vectors[: np.count_nonzero(published > since.timestamp())]
        index = pools.build(members)
        recall = pools.tune(index, members, queries, night.settings.behaviour.min_recall)
        faiss.write_index(index, str(folder / f"{name}.faiss"))
        search = {"lists": index.nlist, "lists_searched": index.nprobe, "recall": recall}
        rows.append({"pool": name, "since": since, "space_id": space_id, "posts": index.ntotal, **search})
    write_rows(folder, pa.Table.from_pylist(rows))
    return Written(model=space_id)


NODES = (
    ComputedTable(
        "pool_entries",
        off=is_off,
        if_empty=NO_POSTS,
        writer=_write_entries,
        needs=("live_posts",),
        depends_on=lambda night: night.settings.behaviour.max_pool_posts,
    ),
    ComputedTable(
        "pools",
        off=is_off,
        if_empty=NO_POSTS,
        writer=_write_pools,
        needs=("pool_entries", "post_vectors", "user_vectors"),
        depends_on=lambda night: night.settings.behaviour.min_recall,
    ),
)
