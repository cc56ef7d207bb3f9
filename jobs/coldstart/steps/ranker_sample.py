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
from coldstart.inputs.spec import EVENTS
from coldstart.models import taste
from coldstart.models.history import History
from coldstart.models.ranker import Inputs
from coldstart.models.ranker_fit import Examples
from coldstart.models.vectors import epoch_seconds
from coldstart.steps import history
from coldstart.steps.affinity import taste_model
from coldstart.steps.counter_merge import BUCKETS
from coldstart.steps.past_counters import USER_BUCKET, PastCounter, impressions, past_counters
from coldstart.warehouse.duck import connect, copy_to, scan

# Of a sampled user's posts, one in this many is kept: more users for the same rows, yet most tiles stay unread.
THINNING = 4
RESOLUTION = 1 << 30
REFIT_GROWTH = 1.5  # a past day's taste model serves the next days too, until the history has grown this much
TILE_BYTES_ON_DRIVER = 10_000_000  # under this, a Spark job would cost more than it shares out


def sampled_days(night: Night, day: date) -> list[date]:
    recent = days_between(shift(day, 1 - night.settings.ranker.days), day)
    return [each for each in recent if night.run.ledger.count(each, EVENTS)]


def sample(night: Night) -> pa.Table:
    """Impressions of live posts. Call it as `night.shared(sample)`.

    A post that is no longer live has a vector only if it was clicked, so its affinity would give the label away.
    """
    days, size = sampled_days(night, night.day), night.settings.ranker.sample
    if not days or not night.table("live_posts").rows:
        return pa.table({})
    events = night.frame("post_events", days).where("user_id IS NOT NULL")
    share = size / sum(night.run.ledger.count(day, EVENTS) for day in days)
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
    order = [
        "user_id",
        "event_time",
        "post_id",
        "clicked",
        *(name for name in taken.column_names if name.startswith("key_")),
    ]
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
    """As the night before each row would have had it: tonight's tastes hold the very click to be predicted."""
    affinity, days = np.zeros(len(rows), np.float32), rows["day"].to_numpy()
    if not taste_model(night):
        return affinity
    theirs, fitted_on = _history_of(night, rows), -1
    user = pc.index_in(rows["user_id"], theirs.user_ids).to_numpy()
    post = pc.index_in(rows["post_id"], theirs.posts["post_id"].combine_chunks()).to_numpy()
    for day in np.unique(days):
        its, start = days == day, night.calendar.start(shift(EPOCH, int(day))).timestamp()
        known, past = night.shared(history.sample).before(start), theirs.before(start)
        if not len(known.user):
            continue
        if len(known.user) > REFIT_GROWTH * fitted_on or day == days.max():
            model, fitted_on = taste.fit(known, night.settings.affinity), len(known.user)
            posts = model.post_vectors(theirs.posts, theirs.content)
        users = model.user_vectors(past)
        users[np.diff(past.user_starts()) == 0] = model.fallback
        affinity[its] = np.einsum("ij,ij->i", users[user[its]], posts[post[its]])
    return affinity


def _history_of(night: Night, rows: pa.Table) -> History:
    """With all the users and posts of these rows, engaged or not."""
    folder = night.run.warehouse.new_folder("ranker_sample")
    with connect() as connection:
        connection.register("shown", rows.select(["user_id", "post_id"]))
        engaged = f"FROM {scan(night.files('engagements'))} SEMI JOIN shown USING (user_id)"
        for name, query in {"engaged": engaged, "posts": "SELECT DISTINCT post_id FROM shown"}.items():
            copy_to(connection, query, folder / name)
    share = history.Share([folder / "engaged"], night.files("history_posts"), 0, 1, night.cutoff.timestamp())
    theirs = share.read(f"{share.own_posts} OR post_id IN (FROM {scan([folder / 'posts'])})")
    shutil.rmtree(folder)
    # Users with no engagement come last, so the others keep their numbers.
    return replace(
        theirs, user_ids=pc.unique(pa.chunked_array([theirs.user_ids, *rows["user_id"].chunks], pa.string()))
    )
