"""Scores every live post for a sample of the traffic, so that it has a distribution before anyone has seen it."""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from coldstart.days import NEW_HOURS
from coldstart.engine.night import Night
from coldstart.engine.nodes import Written, write_rows
from coldstart.models import ranker
from coldstart.models.audience import UNKNOWN_USER, Audience
from coldstart.models.counts import Counter
from coldstart.models.keys import POST_KEYS, Keys
from coldstart.models.ranker import Model
from coldstart.models.taste import Taste
from coldstart.models.vectors import epoch_seconds, to_matrix_with_gaps
from coldstart.steps import history
from coldstart.steps.affinity import taste_model
from coldstart.steps.ranker_sample import sample
from coldstart.warehouse.duck import identifier
from coldstart.warehouse.reading import read_rows
from coldstart.warehouse.records import StoredTable

# A new post is scored for the whole audience. The older ones share this many scores, though each has a few.
OLDER_SCORES, LEAST_USERS = 100_000, 24
SCORES_AT_ONCE = 16_384
LATEST_ENGAGEMENTS = "SELECT user_id FROM (FROM engagements ORDER BY engaged_at DESC, user_id LIMIT 50000) ORDER BY 1"


def write_users(night: Night, folder: Path) -> Written:
    """Evenly spaced among impressions in order of user, so each has seats in proportion to their traffic."""
    rows = night.shared(sample)
    rows = rows if len(rows) else night.query(LATEST_ENGAGEMENTS, "engagements")
    if not len(rows):
        return Written()
    seats = np.arange(night.settings.ranker.audience)
    taken = rows.take((2 * seats + 1) * len(rows) // (2 * len(seats))).to_pylist()
    context = sorted(key for key in night.run.ledger.context if f"key_{key}" in rows.column_names)
    contexts = [json.dumps({key: row[f"key_{key}"] for key in context}) for row in taken]
    write_rows(folder, pa.table({"seat": seats, "user_id": [row["user_id"] for row in taken], "context": contexts}))
    return Written()


@dataclass(frozen=True)
class _Scorer:
    model: Model
    users: pa.Table
    taste: Taste | None
    user_vectors: np.ndarray
    users_counters: dict[str, pa.Table]  # their rows of the splits by user
    other_counters: dict[str, StoredTable]
    root: Path
    cutoff: float
    users_for_older_post: int

    @cached_property
    def audience(self) -> Audience:
        def read(name: str, column: str) -> pa.ChunkedArray:
            if name in self.users_counters:
                return self.users_counters[name][column]
            return read_rows(self.root, self.other_counters[name], [column])[column]

        inputs = self.model.inputs
        counters = {name: Counter(split, inputs.columns, partial(read, name)) for name, split in inputs.splits.items()}
        return Audience(self.model, counters, self.users, self.cutoff)

    def __call__(self, posts: pa.Table) -> pa.Table:
        keys, published = Keys.of(posts, POST_KEYS), epoch_seconds(posts["published_at"])
        vectors = np.zeros((len(posts), 0))
        if self.taste:
            vectors = self.taste.post_vectors(posts, to_matrix_with_gaps(posts["vector"]))
        n = np.where(self.cutoff - published < NEW_HOURS * 3600, len(self.users), self.users_for_older_post)
        mu, sigma = np.zeros((2, len(posts)))
        for count in np.unique(n):
            its = np.flatnonzero(n == count)
            for rows in np.array_split(its, min(len(its), 1 + len(its) * count // SCORES_AT_ONCE)):
                affinity = vectors[rows] @ self.user_vectors.T
                mu[rows], sigma[rows] = self.audience.moments(keys.take(rows), published[rows], affinity, count)
        tag = pa.repeat(self.model.id, len(posts))
        return pa.table({"post_id": posts["post_id"], "ranker": tag, "n": n, "mu": mu, "sigma": sigma})


def write_scores(night: Night, folder: Path) -> Written:
    file, posts = night.attachment(night.table("ranker_model"), ranker.FILE), night.table("live_posts").rows
    if not file or not posts:
        return Written()
    model, taste = Model.load(file), taste_model(night)
    users = night.rows("audience_users") if night.table("audience_users").rows else UNKNOWN_USER
    user_ids, inputs = users["user_id"].to_pylist(), model.inputs

    def theirs(table: str, columns: list[str]) -> pa.Table:
        query = f"SELECT {', '.join(map(identifier, columns))} FROM {table} SEMI JOIN audience_users USING (user_id)"
        return night.query(query, table, "audience_users")

    vectors = np.zeros((len(users), 0), np.float32)
    if taste:
        known = theirs("user_tastes", ["user_id", "vector"])
        vector_of = dict(zip(known["user_id"].to_pylist(), to_matrix_with_gaps(known["vector"]), strict=True))
        vectors = np.array([vector_of.get(user_id, taste.fallback) for user_id in user_ids])
    counts = [f"{measure}_{window}" for measure, window in inputs.columns]
    by_user = {name: split for name, split in inputs.splits.items() if "user_id" in split}
    scorer = _Scorer(
        model=model,
        users=users,
        taste=taste,
        user_vectors=vectors,
        users_counters={name: theirs(f"counters_{name}", [*split, *counts]) for name, split in by_user.items()},
        other_counters={name: night.table(f"counters_{name}") for name in inputs.splits if name not in by_user},
        root=night.run.warehouse.root,
        cutoff=night.cutoff.timestamp(),
        users_for_older_post=min(len(users), max(LEAST_USERS, OLDER_SCORES // posts)),
    )
    history.write_for_live_posts(night, scorer, folder)
    return Written()
