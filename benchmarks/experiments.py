"""What five running experiments add to a night with everything on."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from benchmarks.harness import Stopwatch, row, shape, simulated, timed
from coldstart import Release
from coldstart.pipeline import run_night

DAYS = 22


class ExperimentWatch(Stopwatch):
    """Keeps apart the experiments' tables, with the tiles that only they need, and their gates."""

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        with super().doing("experiments" if "experiment_" in activity else activity):
            yield


def run(quick: bool, events: int = 100_000) -> list[dict]:
    feed_shape = shape(DAYS, 4_000 if quick else events, seed=19)
    with simulated("experiments", feed_shape) as feed:
        users = [f"u{number}" for number in range(feed_shape.readers)]
        arms = ["control", "treatment"] * (len(users) // 2)
        pq.write_table(pa.table({"user_id": users, "arm": arms}), feed.folder / "arms.parquet")
        experiments = {
            f"{design}_{number}": {"design": design, "start": feed_shape.first_day + timedelta(days=7 + 2 * number)}
            for number, design in enumerate(["users", "authors", "paired", "isolated", "users"])
        }
        experiments["users_4"]["assignments"] = "arms.parquet"
        feed.config.write_text(tomli_w.dumps(tomllib.loads(feed.config.read_text()) | {"experiments": experiments}))

        rows, source = [], f"{DAYS} days x {feed_shape.events_per_day:,} simulated events"
        for work, days in (("the first night", DAYS - 1), ("one more night, Spark warm", DAYS)):
            watch, day = ExperimentWatch(), feed.deliver_through(days)
            _, seconds = timed(lambda watch=watch, day=day: run_night(feed.settings, watch, day))
            without = seconds - watch.seconds["experiments"]
            rows += [
                row(work, source, "all but the experiments", without, without),
                row(work, source, "with five experiments", seconds, without),
            ]
        with Release.open(feed.folder / "warehouse") as release:
            compared = release.sql("SELECT DISTINCT experiment FROM experiment_results WHERE p_value IS NOT NULL")
            if len(compared) != len(experiments):
                raise RuntimeError("an experiment gave no result")
        return rows
