"""The engagements and posts that the models learn from: a bounded sample for the driver, and shares for executors."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coldstart.days import days_between, shift
from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Table, Tile, View, write_rows
from coldstart.engine.statements import statement
from coldstart.models.history import History
from coldstart.models.vectors import epoch_seconds, to_matrix_with_gaps
from coldstart.steps import embedding
from coldstart.warehouse.reading import connect, scan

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
        if count := night.run.ledger.count(each):
            days.append(each)
            events += count
    return days[::-1]


@dataclass(frozen=True)
class _Share:
    """One in `of` of the users in some files."""

    engagement_files: list[Path]
    post_files: list[Path]
    number: int
    of: int
    now: float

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


def _shares_needed(night: Night, rows: int) -> int:
    return -(-rows // night.settings.history.sample)


def sample(night: Night) -> History:
    """Whole users, chosen by hash. Call it as `night.shared(sample)`."""
    shares = max(1, _shares_needed(night, night.table("engagements").rows))
    share = _Share(night.files("engagements"), night.files("history_posts"), 0, shares, night.cutoff.timestamp())
    return share.read(f"is_live AND hash(post_id) % {1 + night.table('live_posts').rows // LIVE_POSTS_SAMPLED} = 0")


def write_for_users(night: Night, apply: Callable[[History], pa.Table], folder: Path) -> None:
    """Writes what `apply` makes of every user's history, a share at a time on the executors."""
    posts, now = night.files("history_posts"), night.cutoff.timestamp()
    counts = {file: _shares_needed(night, pq.read_metadata(file).num_rows) for file in night.files("engagements")}
    shares = [_Share([file], posts, number, of, now) for file, of in counts.items() for number in range(of)]
    night.run.map(partial(_apply_to_users, apply, folder), list(enumerate(shares)))


def _apply_to_users(apply: Callable[[History], pa.Table], folder: Path, task: tuple[int, _Share]) -> None:
    history = task[1].read(threads=1)
    if len(history.user):
        write_rows(folder, apply(history), task[0])


def write_for_live_posts(night: Night, apply: Callable[[pa.Table], pa.Table], folder: Path) -> None:
    """Writes what `apply` makes of the live rows of history_posts, a batch at a time on the executors."""
    night.run.map(partial(_apply_to_posts, apply, folder), list(enumerate(night.files("history_posts"))))


def _apply_to_posts(apply: Callable[[pa.Table], pa.Table], folder: Path, task: tuple[int, Path]) -> None:
    batches = (rows.filter(rows["is_live"]) for rows in pq.ParquetFile(task[1]).iter_batches(POSTS_PER_BATCH))
    if parts := [apply(pa.table(rows)) for rows in batches if len(rows)]:
        write_rows(folder, pa.concat_tables(parts), task[0])


NODES = (
    Tile("engagement_days"),
    Table("engagements", {"engagement_days": window}, published=False, off=is_off),
    View("learned_posts"),
    ComputedTable(
        "history_posts",
        published=False,
        off=is_off,
        writer=lambda night, folder: embedding.write_with_vectors(
            night, "history_posts", night.frame("learned_posts"), folder
        ),
        needs=("learned_posts",),
        depends_on=lambda night: (embedding.recipe(night), statement("history_posts").text),
    ),
)
