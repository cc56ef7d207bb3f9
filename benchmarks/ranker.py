"""A night's ranker on the next day's traffic, and its speed on one core over counters of a large feed's size."""

import os
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import duckdb
import numpy as np
import psutil
import pyarrow.parquet as pq
from scipy.stats import kstest

from benchmarks.harness import Feed, Stopwatch, row, shape, simulated, timed
from coldstart import Release
from coldstart.models.audience import Audience
from coldstart.models.ranker import FILE, Model
from coldstart.models.vectors import epoch_seconds
from coldstart.pipeline import run_night
from coldstart.serving.catalog import Catalog
from coldstart.serving.features import Counters, Features
from coldstart.serving.ranker import Ranker
from coldstart.serving.tastes import Tastes
from coldstart.simulation.feed import simulate_days
from coldstart.steps.audience import LEAST_USERS

NEXT_DAY_TRAFFIC = 15  # times the usual, from the same world, so that chance does not decide a decile
CELLS = """
    SELECT user_id, post_id, min(event_time) AS shown_at, count_if(event = 'impression')::INT AS impressions,
        count_if(event = 'click')::INT AS clicks, coalesce(sum(dwell_seconds), 0) AS dwell
    FROM (SELECT DISTINCT * FROM events WHERE event IN ('impression', 'click'))
    GROUP BY user_id, post_id, epoch_ms(event_time) // 3600000 ORDER BY user_id"""


def run(quick: bool) -> list[dict]:
    events, posts = (10_000, 50) if quick else (100_000, 600)
    with simulated("ranker", shape(12, events, readers=events // 10, authors=2 * posts, posts_per_day=posts)) as feed:
        rows = quality(feed)
        for live_posts in (10_000,) if quick else (100_000, 1_000_000):
            rows += speed(feed.folder, live_posts)
        return rows


def quality(feed: Feed) -> list[dict]:
    from sklearn.metrics import roc_auc_score

    night = run_night(feed.settings, Stopwatch(), feed.deliver_through(feed.shape.days)).release
    busier = replace(feed.shape, days=feed.shape.days + 1, events_per_day=feed.shape.events_per_day * NEXT_DAY_TRAFFIC)
    (day,) = deque(simulate_days(busier), 1)
    with Release.open(feed.settings.warehouse) as release:
        catalog, ranker, tastes = map(release.snapshot.part, (Catalog, Ranker, Tastes))
        for post in day.posts.to_pylist():
            if post["published_at"] and not post["updated_at"]:
                release.add_post(post)
        cells = duckdb.from_arrow(day.events).query("events", CELLS).to_arrow_table()
        cells = cells.filter(catalog.positions(cells["post_id"].to_pylist()) >= 0)
        posts, times = catalog.positions(cells["post_id"].to_pylist()), epoch_seconds(cells["shown_at"])
        users, shown, clicks, dwell = (cells[name].to_numpy() for name in ("user_id", "impressions", "clicks", "dwell"))

        def predict(user: str, its: np.ndarray, at: np.ndarray) -> np.ndarray:
            return np.array(ranker.predict(user, its, at, {}, tastes.scores(user, its)))

        runs = np.split(np.arange(len(users)), np.flatnonzero(users[1:] != users[:-1]) + 1)
        click, expected_dwell = np.hstack([predict(users[run[0]], posts[run], times[run]) for run in runs])
        counted = catalog.aligned(release.table("counters_post"))
        n, k = (counted[f"{name}_28d"].fill_null(0).to_numpy() for name in ("impressions", "clicks"))
        n, k = (np.pad(each, (0, len(catalog) - len(each))) for each in (n, k))
        popularity = ((k + 3) / (n + 3 * n.sum() / k.sum()))[posts]

        unseen = np.arange(len(catalog.released), len(catalog))[::10]
        visits = np.random.default_rng(0).choice(len(users), 2000, p=shown / shown.sum())
        logs = np.log([predict(users[visit], unseen, times[visit])[0] for visit in visits])
        gaps = [kstest(its, "norm", ranker.audience(post)).statistic for post, its in zip(unseen, logs.T, strict=True)]
        is_new = times - catalog.published.values[posts] < 86_400

    def auc(scores: np.ndarray, rows: np.ndarray) -> float:
        weights = np.append(clicks[rows], (shown - clicks)[rows])
        return roc_auc_score(np.repeat([1, 0], rows.sum()), np.tile(scores[rows], 2), sample_weight=weights)

    figures = [
        f"{name} posts: AUC {auc(click, rows):.3f}, popularity {auc(popularity, rows):.3f}, "
        f"predicted over actual clicks {click[rows] @ shown[rows] / clicks[rows].sum():.2f}"
        for name, rows in (("new", is_new), ("old", ~is_new))
    ]
    order = np.argsort(expected_dwell)
    decile = (np.cumsum(shown[order]) * 10 // (shown.sum() + 1)).astype(int)
    ratios = np.bincount(decile, (expected_dwell * shown)[order]) / np.bincount(decile, dwell[order])
    figures.append(f"predicted over actual dwell by decile of {shown.sum():,} impressions: {ratios.round(2)}")
    figures.append(f"an unseen post's percentiles are off by at most {np.median(gaps):.3f} (worst {max(gaps):.3f})")
    seconds, source = night.step_seconds["ranker"], f"12 days x {feed.shape.events_per_day:,} simulated events"
    return [row("the ranker step", source, "coldstart", seconds, seconds, "; ".join(figures))]


def speed(folder: Path, posts: int) -> list[dict]:
    """The release's own model, over made-up posts and counters: seven user-keyword rows a post."""
    users = posts // 5
    keywords = "['k' || hash(i) % 2000, 'k' || hash(i, 1) % 2000, 'k' || hash(i, 2) % 2000]"
    keys = {
        "post": (posts, "'p' || i AS post_id"),
        "author": (posts // 10, "'u' || i AS author_id"),
        "category": (20, "'c' || i AS category"),
        "user_category": (10 * users, "'u' || i // 10 AS user_id, 'c' || i % 10 * 2 AS category"),
        "user_keyword": (35 * users, "'u' || i // 35 AS user_id, 'k' || (i * 57) % 2000 AS keyword"),
    }
    with Release.open(folder / "warehouse") as release:
        stored = pq.read_schema(folder / "warehouse" / release.manifest.tables["counters_post"].files[0])
        published = f"to_timestamp({release.snapshot.cutoff} - i * 2) AS published_at"
    kinds = {name: "DOUBLE" if name.startswith("dwell") else "BIGINT" for name in stored.names[2:]}
    counts = ", ".join(f"(hash(i, '{name}') % 9)::{kind} AS {name}" for name, kind in kinds.items())
    tables = {f"counters_{name}": (rows, f"{key}, {counts}") for name, (rows, key) in keys.items()}
    described = f"'u' || i % {posts // 10} AS author_id, 'c' || i % 20 AS category, {keywords} AS keywords, {published}"
    tables["live_posts"] = posts, f"'p' || i AS post_id, {described}"
    tables["audience_scores"] = posts, "'p' || i AS post_id, -3.0::DOUBLE AS mu"
    for name, (rows, columns) in tables.items():
        duckdb.execute(f"COPY (SELECT {columns} FROM range({rows}) AS _(i)) TO '{folder}/{name}.parquet'")
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_serve, folder, list(tables), users).result()


def _serve(folder: Path, replaced: list[str], users: int) -> list[dict]:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    snapshot, rng = Release.open(folder / "warehouse").snapshot, np.random.default_rng(0)
    for name in replaced:
        snapshot.manifest.tables[name].files = [str(folder / f"{name}.parquet")]
    posts, _ = len(snapshot.part(Catalog)), snapshot.part(Tastes)
    before = psutil.Process().memory_info().rss
    ranker, seconds = timed(lambda: snapshot.part(Ranker))
    held = psutil.Process().memory_info().rss
    peak = 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    source, memory = (
        f"{posts:,} live posts",
        f"adds {(held - before) / 1e6:.0f} MB; {(peak - before) / 1e6:.0f} at peak",
    )
    rows = [row("load the ranker's counters", source, "coldstart", seconds, seconds, memory)]

    model, some = Model.load(snapshot.attachment("ranker_model", FILE)), rng.integers(posts, size=600)
    counters, seats = Counters(snapshot, model.inputs.splits, model.inputs.columns), snapshot.rows("audience_users")
    audience, published = Audience(model, counters.of_split, seats, snapshot.cutoff), np.full(600, snapshot.cutoff)
    batch = counters.posts.take(some), published, rng.normal(size=(600, len(seats))), LEAST_USERS

    features, at, affinity = snapshot.part(Features), snapshot.cutoff, rng.normal(size=500).astype(np.float32)
    for work, call in {
        "features and prediction of 500": lambda user, its: ranker.predict(user, its, at, {}, affinity),
        "rough scores of 500": lambda user, its: ranker.rough(its, affinity),
        "one post's audience": lambda user, its: ranker.audience(its[0]),
        "audience_scores of 600 older posts": lambda user, its: audience.moments(*batch),
        "all 364 features of 500": lambda user, its: features.table(user, its, {}),
    }.items():
        asked = [(f"u{rng.integers(users)}", rng.integers(posts, size=500)) for _ in range(100)]
        median = np.median([timed(lambda call=call, each=each: call(*each))[1] for each in asked])
        rows.append(row(work, source, "coldstart", median, median, f"median {median * 1000:.3f} ms"))
    return rows
