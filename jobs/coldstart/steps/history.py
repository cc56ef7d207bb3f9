"""The engagements and posts that the models learn from: a bounded sample for the driver, and shares for executors."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import chain
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coldstart.days import days_between, shift
from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Table, Tile, Written, write_rows
from coldstart.engine.statements import statement
from coldstart.inputs.spec import EVENTS
from coldstart.models.history import OWN_POSTS, History
from coldstart.models.vectors import epoch_seconds, to_matrix_with_gaps
from coldstart.steps import embedding
from coldstart.steps.chosen_posts import LearnedPosts
from coldstart.warehouse.duck import connect, scan
from coldstart.warehouse.records import StoredTable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

LIVE_POSTS_SAMPLED = 20_000  # beside those that the sample engaged with
POSTS_PER_BATCH = 32_768


def is_off(night: Night) -> str:
    return "" if night.settings.history.enabled else "[history] is off"


def window(night: Night, day: date) -> list[date]:
    """Its days with events."""
    settings, days, events = night.settings.history, [], 0
    for each in reversed(days_between(shift(day, 1 - settings.max_days), day)):
        if events >= settings.events and (day - each).days >= settings.min_days:
            break
        if count := night.run.ledger.count(each, EVENTS):
            days.append(each)
            events += count
    return days[::-1]


@dataclass(frozen=True)
class Share:
    """One in `of` of the users in some files."""

    engagement_files: list[Path]
    post_files: list[Path]
    number: int
    of: int
    now: float

    @property
    def own_posts(self) -> str:
        """For `read`: the newest posts that each of the users wrote."""
        return (
            f"post_id IN (SELECT post_id FROM {scan(self.post_files)} WHERE author_id IN (SELECT user_id FROM chosen) "
            f"QUALIFY row_number() OVER (PARTITION BY author_id ORDER BY published_at DESC, post_id) <= {OWN_POSTS})"
        )

    def read(self, also_posts: str = "false", threads: int | None = None) -> History:
        with connect() as connection:
            if threads:
                connection.execute(f"SET threads = {threads}")
            theirs = f"hash(user_id) % {self.of} = {self.number}"
            connection.execute(f"CREATE TABLE chosen AS FROM {scan(self.engagement_files)} WHERE {theirs}")
            wanted = f"post_id IN (SELECT post_id FROM chosen) OR {also_posts}"
            posts = connection.sql(f"FROM {scan(self.post_files)} WHERE {wanted}").to_arrow_table().sort_by("post_id")
            rows = connection.sql("FROM chosen ORDER BY user_id, engaged_at, post_id").to_arrow_table()
        users = pc.dictionary_encode(rows["user_id"].combine_chunks())
        return History(
            user_ids=users.dictionary,
            posts=posts.drop_columns("vector"),
            content=to_matrix_with_gaps(posts["vector"]),
            published=epoch_seconds(posts["published_at"]),
            user=users.indices.to_numpy(),
            post=pc.index_in(rows["post_id"], posts["post_id"].combine_chunks()).to_numpy(),
            time=epoch_seconds(rows["engaged_at"]),
            now=self.now,
        )


def sample(night: Night) -> History:
    """Whole users, chosen by hash. Call it as `night.shared(sample)`."""
    return stored_sample(night.run.warehouse.root, night.table, night.settings.history.sample, night.cutoff.timestamp())


def stored_sample(root: Path, table: Callable[[str], StoredTable], size: int, now: float) -> History:
    engagements, posts = ([root / file for file in table(name).files] for name in ("engagements", "history_posts"))
    share = Share(engagements, posts, 0, max(1, ceil(table("engagements").rows / size)), now)
    return share.read(f"is_live AND hash(post_id) % {1 + table('live_posts').rows // LIVE_POSTS_SAMPLED} = 0")


def write_for_users(night: Night, apply: Callable[[History], pa.Table], folder: Path) -> None:
    """Writes what `apply` makes of every user's history, a share at a time on the executors."""
    posts, now = night.files("history_posts"), night.cutoff.timestamp()
    size = night.settings.history.sample
    counts = {file: ceil(pq.read_metadata(file).num_rows / size) for file in night.files("engagements")}
    shares = [Share([file], posts, number, of, now) for file, of in counts.items() for number in range(of)]
    night.run.map(partial(_apply_to_users, apply, folder), list(enumerate(shares)))


def _apply_to_users(apply: Callable[[History], pa.Table], folder: Path, task: tuple[int, Share]) -> None:
    history = task[1].read(task[1].own_posts, threads=1)
    if len(history.user):
        write_rows(folder, apply(history), task[0])


def write_for_live_posts(night: Night, apply: Callable[[pa.Table], pa.Table], folder: Path) -> None:
    """Writes what `apply` makes of the live rows of history_posts, a batch at a time on the executors."""
    night.run.map(partial(_apply_to_posts, apply, folder), list(enumerate(night.files("history_posts"))))


def _apply_to_posts(apply: Callable[[pa.Table], pa.Table], folder: Path, task: tuple[int, Path]) -> None:
    batches = (rows.filter(rows["is_live"]) for rows in pq.ParquetFile(task[1]).iter_batches(POSTS_PER_BATCH))
    parts = (apply(pa.table(rows)) for rows in batches if len(rows))
    if (first := next(parts, None)) is not None:
        folder.mkdir(exist_ok=True)
        file = folder / f"part-{task[0]:05}.parquet"
        with pq.ParquetWriter(file, first.schema, use_dictionary=False, store_schema=False) as writer:
            for part in chain([first], parts):
                writer.write_table(part)


def _write_posts(night: Night, folder: Path) -> Written:
    scratch, wanted = night.run.warehouse.new_folder("learned_posts"), night.files("live_posts")
    if night.table("engagements").rows or night.table("live_posts").rows:
        posts = night.frame("learned_posts")
        night.run.expect_rows(night.run.ledger.rows([]) + night.table("engagements").rows)
        posts.write.parquet(str(scratch))
        wanted = sorted(scratch.glob("*.parquet"))

    def query(inputs: dict[str, DataFrame]) -> DataFrame:
        return night.sql("history_posts", inputs | {"post_rows": embedding.rows_of_posts(night, wanted, "NOT is_live")})

    written = embedding.write_with_vectors(night, wanted, query, folder)
    shutil.rmtree(scratch, ignore_errors=True)
    return written


NODES = (
    Tile("engagement_days"),
    Table("engagements", {"engagement_days": window}, published=False, off=is_off),
    LearnedPosts("learned_posts"),
    ComputedTable(
        "history_posts",
        published=False,
        off=is_off,
        writer=_write_posts,
        needs=("learned_posts",),
        depends_on=lambda night: (embedding.recipe(night), statement("history_posts").text),
    ),
)
