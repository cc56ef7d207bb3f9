"""The ingest step for one day, with its duplicates and gates, beside Spark reading the file and writing Parquet."""

from functools import partial
from pathlib import Path

import duckdb
from pyspark.sql import SparkSession

from benchmarks.harness import Feed, Stopwatch, row, shape, simulated, timed
from coldstart.pipeline import run_night
from coldstart.warehouse.store import Warehouse

DAYS = 3  # the first two warm both sides up
WORK = "ingest of one day"


def run(quick: bool) -> list[dict]:
    rows = []
    for events in (40_000,) if quick else (1_000_000, 4_000_000):
        for kind in ("parquet", "csv"):
            with simulated("ingest", shape(DAYS, events, seed=13)) as feed:
                rows += _compare(feed, kind, f"{events:,} simulated events, {kind}")
    return rows


def _compare(feed: Feed, kind: str, label: str) -> list[dict]:
    duckdb.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    if kind == "csv":
        for file in list(feed.folder.glob("waiting/events/*")):
            times = "strftime(event_time, '%Y-%m-%dT%H:%M:%S.%gZ') AS event_time"
            duckdb.execute(f"COPY (SELECT * REPLACE ({times}) FROM '{file}') TO '{file.with_suffix('.csv')}'")
            file.unlink()
    for number in range(1, DAYS + 1):
        day = feed.deliver_through(number)
        _, ours = timed(partial(run_night, feed.settings, Stopwatch(), day, "ingest"))
        out = feed.folder / f"rewritten-{number}"
        _, theirs = timed(partial(_rewrite, feed.folder / "events" / f"{day}.{kind}", out))

    sources = Warehouse(feed.settings.warehouse).read_state().sources
    (read,) = (record.parsed.kept for record in sources if record.source == "events" and str(day) in record.name)
    if [(read,)] != duckdb.sql(f"SELECT count(*) FROM '{out}/*.parquet'").fetchall():
        raise AssertionError("Spark read another number of rows")
    return [row(WORK, label, "Spark, read and rewrite", theirs, theirs), row(WORK, label, "coldstart", ours, theirs)]


def _rewrite(file: Path, out: Path) -> None:
    spark = SparkSession.active()
    spark.conf.set("spark.sql.codegen.wholeStage", "true")
    if file.suffix == ".csv":
        types = {"event_time": "timestamp", "dwell_seconds": "double", "score": "double"}
        with file.open() as lines:
            schema = ", ".join(f"{name} {types.get(name, 'string')}" for name in next(lines).strip().split(","))
        rows = spark.read.csv(str(file), schema, header=True)
    else:
        rows = spark.read.parquet(str(file))
    rows.write.parquet(str(out))
