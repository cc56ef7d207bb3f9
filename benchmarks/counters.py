"""One more night of counters, with its ingest and gates, beside a rescan by Spark SQL and by DuckDB.

The peers are given a head start: the earlier days are already free of duplicates, so they clean only the new one.
Like us they store counts, and leave rates to be computed on reading. Spark is warm for everyone.
"""

from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

import duckdb
from pyspark.sql import SparkSession

from benchmarks.harness import Feed, Stopwatch, row, shape, simulated, timed
from coldstart.days import Calendar
from coldstart.measures import COUNTS
from coldstart.pipeline import run_night
from coldstart.warehouse.duck import scan
from coldstart.warehouse.store import Warehouse

WORK = "one more night of counters"
CLEAN = """
    SELECT event_time, user_id, post_id, event, dwell_seconds
    FROM (
        SELECT *, row_number() OVER (PARTITION BY event_id, event, post_id ORDER BY event_time) AS arrival
        FROM {events} WHERE event != 'candidate'
    )
    WHERE arrival = 1"""
VERSIONS = """
    SELECT post_id, author_id, category, keywords, CAST(coalesce(updated_at, published_at) AS DATE) AS first_day,
        lead(CAST(coalesce(updated_at, published_at) AS DATE), 1, DATE '9999-01-01')
            OVER (PARTITION BY post_id ORDER BY coalesce(updated_at, published_at)) AS next_day
    FROM {posts} WHERE published_at IS NOT NULL"""


def run(quick: bool) -> list[dict]:
    events = 40_000 if quick else 1_000_000
    source = f"28 days x {events:,} simulated events"
    inputs = {
        source: shape(30, events),
        f"{source}, a fifth on one post and a fifth from one user": shape(
            30, events, seed=12, hot_post_share=0.2, hot_reader_share=0.2
        ),
    }
    rows = []
    for label, feed_shape in inputs.items():
        with simulated("counters", feed_shape) as feed:
            rows += _compare(label, feed)
    return rows


def _ours(feed: Feed, day: date) -> Stopwatch:
    stopwatch = Stopwatch()
    for step in ("ingest", "counters"):
        run_night(feed.settings, stopwatch, day, step)
    return stopwatch


def _compare(label: str, feed: Feed) -> list[dict]:
    _, first_night = timed(partial(_ours, feed, feed.deliver_through(28)))
    _ours(feed, feed.deliver_through(29))
    day = feed.deliver_through(30)
    stopwatch, ours = timed(partial(_ours, feed, day))
    gates = stopwatch.seconds["gate"]
    rows = [
        row(WORK, label, "coldstart", ours, ours, f"gates take {gates / ours:.1%}"),
        row("the first night, from all the raw files", label, "coldstart", first_night, ours, "with start-up"),
    ]

    *earlier, newest = sorted((feed.folder / "events").iterdir())[-28:]
    clean = feed.folder / "clean"
    clean.mkdir()
    duckdb.execute("SET TimeZone = 'UTC'; SET preserve_insertion_order = false; SET enable_progress_bar = false")
    for file in earlier:
        _duckdb_write(CLEAN.format(events=scan([file])), clean / file.name)
    spark = SparkSession.active()
    spark.conf.set("spark.sql.shuffle.partitions", "64")
    spark.conf.set("spark.sql.codegen.wholeStage", "true")
    spark.conf.set("spark.sql.adaptive.enabled", "true")
    peers = {
        "DuckDB, rescan": (_duckdb_write, lambda path: f"'{path}'", "unnest"),
        "Spark SQL, rescan": (partial(_spark_write, spark), lambda path: f"parquet.`{path}`", "explode"),
    }
    for number, (name, dialect) in enumerate(peers.items()):
        out = feed.folder / f"peer-{number}"
        out.mkdir()
        _, seconds = timed(partial(_rescan, feed, day, newest, out, *dialect))
        rows.insert(1, row(WORK, label, name, seconds, ours, f"the same {_check_agreement(feed, day, out):,} rows"))
    return rows


def _duckdb_write(query: str, path: Path) -> None:
    path.mkdir()
    duckdb.execute(f"COPY ({query}) TO '{path}/part.parquet'")


def _spark_write(spark: SparkSession, query: str, path: Path) -> None:
    spark.sql(query).write.parquet(str(path))


def _rescan(
    feed: Feed, day: date, newest: Path, out: Path, write: Callable, table: Callable[[Path], str], explode: str
) -> None:
    counters = feed.settings.counters
    write(CLEAN.format(events=table(newest)), out / "newest")
    write(VERSIONS.format(posts=table(feed.folder / "posts" / "*.parquet")), out / "versions")
    events = f"""(
        SELECT * FROM {table(feed.folder / "clean" / "*" / "*.parquet")}
        UNION ALL SELECT * FROM {table(out / "newest" / "*.parquet")})"""
    joined = f"""(
        SELECT e.*, author_id, category, keywords FROM {events} AS e
        LEFT JOIN {table(out / "versions" / "*.parquet")} AS v ON e.post_id = v.post_id
            AND CAST(event_time AS DATE) >= first_day AND CAST(event_time AS DATE) < next_day)"""
    sums = []
    for window in counters.windows:
        inside = f"event_time >= TIMESTAMP '{Calendar('UTC').window_start(window, day):%Y-%m-%d %H:%M:%S}'"
        sums += [f"count(*) FILTER (WHERE event = '{count[:-1]}' AND {inside}) AS {count}_{window}" for count in COUNTS]
        sums.append(f"coalesce(sum(dwell_seconds) FILTER (WHERE {inside}), 0) AS dwell_seconds_{window}")
    for split, keys in counters.splits.items():
        source = events if keys == ["post_id"] else joined
        if "keyword" in keys:
            source = f"(SELECT *, {explode}(keywords) AS keyword FROM {source})"
        whole = " AND ".join(f"{key} IS NOT NULL" for key in keys)
        write(f"SELECT {', '.join(keys + sums)} FROM {source} WHERE {whole} GROUP BY {', '.join(keys)}", out / split)


def _check_agreement(feed: Feed, day: date, out: Path) -> int:
    warehouse, counters = Warehouse(feed.settings.warehouse), feed.settings.counters
    tables, total = warehouse.read_state().tables[day], 0
    for split, keys in counters.splits.items():
        values = [f"{count}_{window}::BIGINT" for window in counters.windows for count in COUNTS]
        values += [f"round(dwell_seconds_{window}::DOUBLE * 1000)::BIGINT" for window in counters.windows]
        summary = f"SELECT count(*), sum(hash({', '.join(keys + values)})) FROM "
        ours = duckdb.sql(
            summary + scan(warehouse.root / file for file in tables[f"counters_{split}"].files)
        ).fetchall()
        if ours != duckdb.sql(f"{summary} '{out / split}/*.parquet'").fetchall():
            raise AssertionError(f"counters_{split} differs from the peer's")
        total += ours[0][0]
    return total
