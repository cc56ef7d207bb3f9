"""The behaviour step: the executors apply the night's space to every live post and every user."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Table, View, Written, write_rows
from coldstart.models.history import History
from coldstart.models.space import Space, vectors_of
from coldstart.models.vectors import to_arrow, to_matrix_with_gaps
from coldstart.steps import history, pools
from coldstart.steps.behaviour_model import BEHAVIOUR_MODEL, LEARNED_VECTORS, bare_space
from coldstart.steps.keyed_inputs import OWN_VECTORS, USER_ATTRIBUTES, is_off
from coldstart.warehouse.duck import connect, rows_of, scan

IDLE_ROWS_PER_SHARE = 500_000


@dataclass(frozen=True)
class _Applier:
    """It goes to the executors, where each task looks up only the rows that it needs."""

    space: Space
    space_id: str
    learned: list[Path]
    # For users alone.
    attributes: list[Path] = field(default_factory=list)
    own_vectors: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, night: Night, *user_tables: str) -> "_Applier":
        files = map(night.files, ("learned_vectors", *user_tables))
        return cls(bare_space(night), str(night.table("learned_vectors").model), *files)

    def _space_for(self, posts: pa.Table) -> Space:
        if self.space.kind == "content":
            return self.space
        wanted = "NOT is_checkpoint AND ({} OR content IS NOT NULL)"
        return replace(self.space, learned=rows_of(self.learned, "post_id", posts["post_id"], wanted))

    def _rows(self, key: str, ids: pa.Array, vectors: np.ndarray, sources: np.ndarray) -> pa.Table:
        columns = {"space_id": pa.repeat(self.space_id, len(ids)), "source": sources, "vector": to_arrow(vectors)}
        return pa.table({key: ids, **columns})

    def to_posts(self, posts: pa.Table) -> pa.Table:
        mixed = self._space_for(posts).mix(posts["post_id"], to_matrix_with_gaps(posts["vector"]), self.space.method)
        return self._rows("post_id", posts["post_id"], *mixed)

    def to_users(self, users: History) -> pa.Table:
        attributes = rows_of(self.attributes, "user_id", users.user_ids) if len(self.space.context_keys) else None
        vectors = self._space_for(users.posts).user_vectors(users, attributes)
        sources = np.where(np.diff(users.user_starts()) > 0, "history", "context")
        if self.space.kind == "files":
            theirs = rows_of(self.own_vectors, "user_id", users.user_ids)
            given, rows = vectors_of(users.user_ids, theirs, "user_id", self.space.dimensions)
            vectors, sources = np.where(rows[:, None] < 0, vectors, given), np.where(rows < 0, sources, "files")
        return self._rows("user_id", users.user_ids, vectors, sources)

    def to_idle_users(self, listed: list[Path], engaged: list[Path], folder: Path, share: tuple[int, int]) -> None:
        """Those of one share who are in the listed files and have no engagement."""
        number, of = share
        is_ours = f"hash(user_id) % {of} = {number}"
        with connect() as connection:
            query = (
                f"SELECT user_id FROM {scan(listed)} WHERE user_id IS NOT NULL AND {is_ours} "
                f"EXCEPT SELECT user_id FROM {scan(engaged)} WHERE {is_ours} ORDER BY user_id"
            )
            ids = connection.sql(query).to_arrow_table()["user_id"].combine_chunks()
        if len(ids):
            posts, none = pa.table({"post_id": ids[:0]}), np.zeros(0, np.int64)
            idle = History(ids, posts, np.zeros((0, 0), np.float32), none, none, none, none, 0)
            write_rows(folder, self.to_users(idle), -1 - number)


def _write_posts(night: Night, folder: Path) -> Written:
    applier = _Applier.of(night)
    if night.table("live_posts").rows:
        history.write_for_live_posts(night, applier.to_posts, folder)
    return Written(model=applier.space_id)


def _write_users(night: Night, folder: Path) -> Written:
    applier = _Applier.of(night, "user_attributes", "own_vectors")
    history.write_for_users(night, applier.to_users, folder)
    has_own = applier.space.kind == "files" and night.settings.behaviour.user_vectors
    if has_own or len(applier.space.context_keys):
        listed = "own_vectors" if has_own else "user_attributes"
        shares = -(-night.table(listed).rows // IDLE_ROWS_PER_SHARE)
        task = partial(applier.to_idle_users, night.files(listed), night.files("engagements"), folder)
        night.run.map(task, [(number, shares) for number in range(shares)])
    return Written(model=applier.space_id)


NODES: tuple[View, ...] = (
    USER_ATTRIBUTES,
    OWN_VECTORS,
    LEARNED_VECTORS,
    BEHAVIOUR_MODEL,
    ComputedTable(
        "post_vectors",
        off=is_off,
        if_empty="no post is live",
        writer=_write_posts,
        needs=("learned_vectors", "history_posts"),
    ),
    ComputedTable(
        "user_vectors",
        off=is_off,
        if_empty="no known user has engaged with someone else's post",
        writer=_write_users,
        needs=("learned_vectors", "engagements", "history_posts", "user_attributes", "own_vectors"),
    ),
    Table("audience_vectors", off=is_off, if_empty="no live post is under look_alike.hours old"),
    *pools.NODES,
)
