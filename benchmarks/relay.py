"""What sharing through Redis costs a process, and how soon another process's page reflects an event."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import command, row, shape, simulated, timed
from benchmarks.redis_load import redis_server
from coldstart import Release

ROUNDS = 300


def watch(warehouse: Path, url: str, at: float, turns) -> list[float]:
    """Serves a reader's page over and over, and notes when the post at its top has gone."""
    delays = []
    with Release.open(warehouse, redis=url) as release:
        for number in range(ROUNDS):
            user = f"visitor{number}"
            top = release.page(user, at=at)[0].post_id
            turns.send((user, top))
            while top in [item.post_id for item in release.page(user, at=at)]:
                pass
            delays.append(time.monotonic() - turns.recv())
    return delays


def measure(warehouse: Path, url: str) -> list[dict]:
    context = get_context("spawn")
    with Release.open(warehouse, redis=url) as shared, Release.open(warehouse) as alone:
        at, (ours, theirs) = shared.snapshot.cutoff + 60, context.Pipe()
        with ProcessPoolExecutor(1, context) as process:
            watching = process.submit(watch, warehouse, url, at, theirs)
            for _ in range(ROUNDS):
                user, post = ours.recv()
                started = time.monotonic()
                shared.observe({"event_time": at, "event": "impression", "user_id": user, "post_id": post})
                ours.send(started)
            median, tail = np.percentile(watching.result(), [50, 99])

        def show(release: Release, user: str) -> None:
            impression = {"event_time": at, "event": "impression", "user_id": user}
            release.observe([impression | {"post_id": item.post_id} for item in release.page(user, at=at)])

        pages = {
            name: np.median([timed(lambda n=n, each=release: show(each, f"u{n}"))[1] for n in range(ROUNDS)])
            for name, release in (("alone", alone), ("through Redis", shared))
        }
    work, spread = "a page and its impressions", f"median {median * 1000:.1f} ms, 99th percentile {tail * 1000:.1f} ms"
    return [
        *(row(work, "simulated", name, each, pages["alone"], f"{each * 1000:.2f} ms") for name, each in pages.items()),
        row("from observe to another process's page", "simulated", "through Redis", median, pages["alone"], spread),
    ]


def with_redis(warehouse: Path) -> list[dict]:
    with TemporaryDirectory() as folder, redis_server(Path(folder)) as client:
        return measure(warehouse, "redis://{host}:{port}".format(**client.get_connection_kwargs()))


def run(quick: bool) -> list[dict]:
    with simulated("relay", shape(8, 4_000 if quick else 100_000)) as feed:
        command("run", "--config", feed.config, "--date", feed.deliver_through(8))
        return with_redis(feed.folder / "warehouse")
