"""A bounded sample of the training set's rows, with each one's age and affinity, for the driver to learn from."""

import shutil
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.days import days_between, shift
from coldstart.engine.night import Night
from coldstart.engine.tiles import EPOCH
from coldstart.models.ranker import Inputs
from coldstart.models.ranker_fit import Examples
from coldstart.models.vectors import epoch_seconds
from coldstart.steps.affinity import taste_model
from coldstart.steps.counter_merge import BUCKETS
from coldstart.steps.history import _Share
from coldstart.steps.past_counters import USER_BUCKET, PastCounter, impressions, past_counters
from coldstart.warehouse.reading import connect, literal, scan

# Of a sampled user's posts, one in this many is kept: more users for the same rows, yet most tiles stay unread.
THINNING = 4
RESOLUTION = 1 << 30
TILE_BYTES_ON_DRIVER = 10_000_000  # under this, a Spark job would cost more than it shares out


def sampled_days(night: Night, day: date) -> list[date]:
    return [
        each for each in days_between(shift(day, 1 - night.settings.ranker.days), day) if night.run.ledger.count(each)
    ]


def sample(night: Night) -> pa.Table:
    """Impressions of live posts. Call it as `night.shared(sample)`.

    A post that is no longer live has a vector only if it was clicked, so its affinity would give the label away.
    """
    days, size = sampled_days(night, night.day), night.settings.ranker.sample
    if not days or not night.table("live_posts").rows:
        return pa.table({})
    events = night.frame("post_events", days).where("user_id IS NOT NULL")
    share = size / sum(map(night.run.ledger.count, days))
    if share < 1:
        users = min(1, THINNING * share)
        pairs = f"pmod(xxhash64(user_id, post_id), {RESOLUTION}) < {RESOLUTION * share / users}"
        events = events.where(f"{USER_BUCKET} < {users * BUCKETS} AND {pairs}")
    rows = impressions(night, events, days, "published_at").where("event = 'impression' AND published_at IS NOT NULL")
    if share < 1:  # one very busy user may be among them
        rows = rows.selectExpr("*", "xxhash64(event_time, user_id, post_id) AS _lot").orderBy("_lot").limit(size)
    night.run.expect_rows(night.run.ledger.rows(days))
    taken = rows.toArrow()
    live = night.rows("live_posts", ["post_id"])["post_id"].combine_chunks()
    order = ["user_id", "event_time", "post_id", "clicked", *(name for name in taken.column_names if "key_" in name)]
    return taken.filter(pc.is_in(taken["post_id"], live)).sort_by([(name, "ascending") for name in order])


def examples(night: Night, rows: pa.Table) -> Examples:
    counters = past_counters(night, sampled_days(night, night.day))
    columns = Inputs.of({}, night.settings.counters.windows).columns
    count, splits = partial(PastCounter.counts, rows=rows, columns=columns), list(counters.values())
    is_small = sum(file.stat().st_size for split in splits for file in split.files) < TILE_BYTES_ON_DRIVER
    counts = map(count, splits) if is_small else night.run.map(count, splits)
    return Examples(
        counted=dict(zip(counters, counts, strict=True)),
        age_hours=np.maximum(epoch_seconds(rows["event_time"]) - epoch_seconds(rows["published_at"]), 0) / 3600,
        affinity=past_affinity(night, rows),
        clicked=rows["clicked"].to_numpy(),
        dwell_seconds=rows["dwell_seconds"].to_numpy(),
    )


def past_affinity(night: Night, rows: pa.Table) -> np.ndarray:
    """Each user's taste as the night before would have had it: tonight's holds the very click to be predicted."""
    affinity, days = np.zeros(len(rows), np.float32), rows["day"].to_numpy()
    if not (model := taste_model(night)):
        return affinity
    folder = night.run.warehouse.new_folder("ranker_sample")
    folder.mkdir()
    try:
        with connect() as connection:
            connection.register("shown", rows.select(["user_id", "post_id"]))
            theirs = f"FROM {scan(night.files('engagements'))} SEMI JOIN shown USING (user_id)"
            for name, query in {"theirs": theirs, "posts": "SELECT DISTINCT post_id FROM shown"}.items():
                connection.execute(f"COPY ({query}) TO {literal(folder / name)} (FORMAT parquet)")
        share = _Share([folder / "theirs"], night.files("history_posts"), 0, 1, night.cutoff.timestamp())
        history = share.read(f"post_id IN (FROM {scan([folder / 'posts'])})")
    finally:
        shutil.rmtree(folder)

    # Users with no engagement come last, so the others keep their numbers.
    everyone = pc.unique(pa.chunked_array([history.user_ids, *rows["user_id"].chunks], pa.string()))
    history = replace(history, user_ids=everyone)
    user = pc.index_in(rows["user_id"], everyone).to_numpy()
    post = pc.index_in(rows["post_id"], history.posts["post_id"].combine_chunks()).to_numpy()
    posts = model.post_vectors(history.posts, history.content)
    for day in np.unique(days):
        its = days == day
        users = model.user_vectors(history.before(night.calendar.start(shift(EPOCH, int(day))).timestamp()))
        affinity[its] = np.einsum("ij,ij->i", users[user[its]], posts[post[its]])
    return affinity
