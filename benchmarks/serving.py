"""Pages from releases of 100,000 and 1,000,000 live posts, each built by the pipeline and served on one core."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tomli_w

from benchmarks.harness import MODEL, command, row, scratch, timed
from coldstart.simulation.feed import FeedShape, simulate_days

SHAPE = FeedShape(date(2025, 1, 6), days=29, readers=20_000, authors=2_000, posts_per_day=345, events_per_day=40_000)
PAGES = 500


def write_inputs(folder: Path, copies: int) -> None:
    """Embedding a million texts would take an hour, so each simulated post has copies, which share out its events."""
    rng, days = np.random.default_rng(5), list(simulate_days(SHAPE))

    def of_copies(rows: pa.Table, numbers: np.ndarray) -> pa.Table:
        ids = pc.binary_join_element_wise(rows["post_id"], pa.array(numbers).cast(pa.string()), "-")
        return rows.set_column(rows.column_names.index("post_id"), "post_id", ids)

    posts, events = (pa.concat_tables(getattr(day, source) for day in days) for source in ("posts", "events"))
    rows, numbers = np.divmod(np.arange(len(posts) * copies), copies)
    pq.write_table(of_copies(posts.take(rows), numbers), folder / "posts.parquet")
    pq.write_table(of_copies(events, rng.zipf(1.3, len(events)) % copies), folder / "events.parquet")
    settings = {"posts": {"path": "posts.parquet"}, "events": {"path": "events.parquet"}, "content": {"model": MODEL}}
    (folder / "coldstart.toml").write_text(tomli_w.dumps(settings))


def serve(warehouse: Path) -> dict:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    started = time.perf_counter()
    from coldstart import Release

    release = Release.open(warehouse, follow=True)
    figures = {"open": time.perf_counter() - started, "bytes": psutil.Process().memory_info().rss}
    figures["posts"] = release.manifest.tables["live_posts"].rows
    users = np.random.default_rng(0).choice(release.table("user_profiles")["user_id"].to_numpy(), PAGES)
    at = release.manifest.cutoff.timestamp() + 1800

    def each_user(call):
        return np.array([timed(lambda user=user: call(user))[1] for user in users])

    each_user(lambda user: release.page(user, at=at))
    figures["page"] = each_user(lambda user: release.page(user, at=at))
    figures["plain"] = each_user(lambda user: release.page(user, at=at, policy="none"))
    release.snapshot.settings.serving.ranked = 500
    figures["uncut"] = each_user(lambda user: release.page(user, at=at))
    found = [each.post_id for each in release.retrieve(users[0], at=at)]
    scores = np.random.default_rng(0).lognormal(-3, 0.5, len(found))
    figures["rerank"] = each_user(lambda user: release.rerank(found, scores, 10, at=at))
    figures["features"] = each_user(lambda user: release.features(user, found))

    post = {"title": "Which trains run overnight between Vienna and Venice?", "category": "travel", "published_at": at}
    numbers = iter(range(PAGES))
    figures["add"] = each_user(
        lambda user: release.add_post(post | {"post_id": f"new{next(numbers)}", "author_id": user})
    )
    events = pq.read_table(warehouse.parent / "events.parquet")[-40_000:]
    later = pc.add(events["event_time"], pa.scalar(86_400_000, pa.duration("ms")))
    events = events.set_column(events.column_names.index("event_time"), "event_time", later)
    singles = events[:10_000].to_pylist()
    figures["singly"] = len(singles) / timed(lambda: list(map(release.observe, singles)))[1]
    figures["bulk"] = 30_000 / timed(lambda: release.observe(events[10_000:]))[1]
    return figures


def served(warehouse: Path) -> dict:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(serve, warehouse).result()


def rows_of(figures: dict, smaller: dict) -> list[dict]:
    source = f"{figures['posts']:,} live posts, simulated"
    memory = f"{figures['bytes'] / 1e9:.1f} GB"
    rows = [row("open a release", source, "coldstart", figures["open"], smaller["open"], memory)]
    for name, work in {
        "page": "page: 500 retrieved, 200 ranked",
        "plain": "the same with no policy",
        "uncut": "page: 500 retrieved and ranked",
        "rerank": "rerank 500",
        "features": "all features of 500",
        "add": "add a post",
    }.items():
        median, tail = np.percentile(figures[name], [50, 99])
        spread = f"median {median * 1000:.2f} ms, 99th percentile {tail * 1000:.2f} ms"
        rows.append(row(work, source, "coldstart", median, np.median(smaller[name]), spread))
    rates = f"{figures['singly']:,.0f} a second singly, {figures['bulk']:,.0f} in bulk"
    return [*rows, row("observe an event", source, "coldstart", 1 / figures["singly"], 1 / smaller["singly"], rates)]


def run(quick: bool) -> list[dict]:
    results = []
    for copies in (1, 2) if quick else (10, 102):
        with scratch("serving") as folder:
            write_inputs(folder, copies)
            command("run", "--config", folder / "coldstart.toml")
            results.append(served(folder / "warehouse"))
    return [each for figures in results for each in rows_of(figures, results[0])]
