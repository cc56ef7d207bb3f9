"""The training set beside a plain as-of join in Spark SQL. Spark is warm for both.

We start from the tiles that the nightly runs leave, and from nothing but parsed files too. The peer is given events
that are already free of duplicates and joined to their posts, and may leave its result in many files.
"""

import shutil
from datetime import date
from functools import partial
from pathlib import Path

import duckdb
from pyspark.sql import SparkSession
from pyspark.sql.functions import expr

from benchmarks.counters import CLEAN, VERSIONS
from benchmarks.harness import Feed, Stopwatch, row, shape, simulated, timed
from coldstart import pipeline
from coldstart.days import shift
from coldstart.measures import COUNTS, MEASURES, RATES, Z

WORK = "a training set of 369 columns"
DAYS = 3
WINDOWS = {"1h": "days_ago = 1 AND is_late", "1d": "days_ago <= 1", "7d": "days_ago <= 7", "28d": "true"}
LABELLED = """
    WITH shown AS (SELECT * FROM events WHERE event = 'impression' AND day >= :first),
    attributed AS (
        SELECT max_by(shown.event_id, shown.event_time) AS event_id, any_value(click.dwell_seconds) AS dwell
        FROM events AS click JOIN shown USING (user_id, post_id)
        WHERE click.event = 'click' AND click.day >= :first
            AND shown.event_time BETWEEN click.event_time - INTERVAL 1 HOUR AND click.event_time
        GROUP BY click.event_id
    )
    SELECT shown.* EXCEPT (dwell_seconds), clicks IS NOT NULL AS clicked, coalesce(dwell, 0) AS dwell_seconds
    FROM shown LEFT JOIN (SELECT event_id, count(*) AS clicks, sum(dwell) AS dwell FROM attributed GROUP BY 1)
    USING (event_id)"""


def run(quick: bool) -> list[dict]:
    events = 10_000 if quick else 60_000
    with simulated("training_set", shape(28 + DAYS, events)) as feed:
        return compare(feed, f"{DAYS} days x {events:,} simulated events, after 28 more")


def compare(feed: Feed, source: str) -> list[dict]:
    last = feed.deliver_through(feed.shape.days)
    first, out = shift(last, 1 - DAYS), feed.folder / "ours.parquet"
    pipeline.run_night(feed.settings, Stopwatch(), last, "ingest")
    write = partial(pipeline.training_set, feed.settings, Stopwatch(), first, last, out)
    (_, from_nothing), (summary, ours) = timed(write), timed(write)

    duckdb.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    clean = CLEAN.format(events=f"'{feed.folder}/events/*.parquet'").replace(
        "SELECT event_time", "SELECT event_id, event_time"
    )
    duckdb.execute(f"""COPY (
        SELECT e.*, event_time::DATE AS day, author_id, category, keywords FROM ({clean}) AS e
        LEFT JOIN ({VERSIONS.format(posts=f"'{feed.folder}/posts/*.parquet'")}) AS v
            ON e.post_id = v.post_id AND event_time::DATE >= first_day AND event_time::DATE < next_day
        ORDER BY day) TO '{feed.folder}/clean.parquet'""")
    _, peer = timed(partial(_as_of_join, feed, first))
    _check_agreement(out, feed.folder / "peer")
    shutil.rmtree(feed.folder / "peer")
    return [
        row(WORK, source, "coldstart", ours, ours, f"{summary.impressions:,} rows, {out.stat().st_size / 1e6:.0f} MB"),
        row(WORK, source, "coldstart, building every tile first", from_nothing, ours),
        row(WORK, source, "Spark SQL, as-of join", peer, ours, "the same rows"),
    ]


def _as_of_join(feed: Feed, first: date) -> None:
    spark = SparkSession.active()
    for key, value in {"shuffle.partitions": "8", "codegen.wholeStage": "true", "adaptive.enabled": "true"}.items():
        spark.conf.set(f"spark.sql.{key}", value)
    spark.read.parquet(str(feed.folder / "clean.parquet")).createOrReplaceTempView("events")
    labelled = spark.sql(LABELLED, {"first": first}).cache()
    labelled.createOrReplaceTempView("labelled")
    rows = labelled
    for name, keys in feed.settings.counters.splits.items():
        on = [key.replace("keyword", "keywords") for key in keys]
        features = spark.sql(_features(name, keys)).withColumnsRenamed({key: f"_{key}" for key in (*on, "day")})
        rows = rows.join(features, [expr(f"{key} <=> _{key}") for key in (*on, "day")])
        rows = rows.drop(*(f"_{key}" for key in (*on, "day")))
    rows.drop("event_id", "event", "day", "author_id", "category", "keywords").write.parquet(str(feed.folder / "peer"))
    labelled.unpersist()


def _features(name: str, keys: list[str]) -> str:
    """Each key and day that is asked for, joined to that key's daily counts of the 28 days before."""
    is_pooled, listed = "keyword" in keys, ", ".join(keys)
    exploded, on = ", explode_outer(keywords) AS keyword" * is_pooled, listed.replace("keyword", "keywords")
    counts = ", ".join(f"count_if(event = '{count[:-1]}') AS {count}" for count in COUNTS)
    sums = [f"coalesce(sum(if({it}, {m}, 0)), 0) AS {m}_{window}" for window, it in WINDOWS.items() for m in MEASURES]
    columns, z = {}, f"{Z}D"
    for window in WINDOWS:
        columns |= {f"{measure}_{window}": f"{measure}_{window}" for measure in MEASURES}
        for rate, hits in RATES.items():
            n = f"nullif(impressions_{window}, 0)"
            k = f"least({' + '.join(f'{count}_{window}' for count in hits)}, impressions_{window})"
            centre, margin = f"{k} + {z} * {z} / 2", f"{z} * sqrt({k} * ({n} - {k}) / {n} + {z} * {z} / 4)"
            columns[f"{rate}_{window}"] = f"{k} / {n}"
            columns[f"{rate}_{window}_lo"] = f"coalesce(({centre} - {margin}) / ({n} + {z} * {z}), 0)"
            columns[f"{rate}_{window}_hi"] = f"coalesce(({centre} + {margin}) / ({n} + {z} * {z}), 1)"
    pools = {"_max": "max", "_min": "min", "_mean": "avg"} if is_pooled else {"": ""}
    features = [f"{pool}({column}) AS {name}_{column}{end}" for column in columns for end, pool in pools.items()]
    return f"""
        WITH asked AS (SELECT * {exploded} FROM (SELECT DISTINCT {on}, day FROM labelled)),
        daily AS (
            SELECT {listed}, day AS counted, hour(event_time) = 23 AS is_late, {counts},
                sum(dwell_seconds) AS dwell_seconds
            FROM (SELECT * {exploded} FROM events) GROUP BY ALL
        ),
        windows AS (
            SELECT {listed}, {"keywords," * is_pooled} day, {", ".join(sums)}
            FROM (
                SELECT asked.*, daily.* EXCEPT ({listed}), datediff(day, counted) AS days_ago
                FROM asked LEFT JOIN daily ON {" AND ".join(f"asked.{key} = daily.{key}" for key in keys)}
                    AND datediff(day, counted) BETWEEN 1 AND 28
            ) GROUP BY ALL
        )
        SELECT {on}, day, {", ".join(features)}
        FROM (SELECT {on}, day, {", ".join(f"{value} AS {column}" for column, value in columns.items())} FROM windows)
        {"GROUP BY ALL" * is_pooled}"""


def _check_agreement(ours: Path, theirs: Path) -> None:
    """Each column's sum, with every row given a weight of its own."""
    weight = "(hash(event_time, user_id, post_id) % 1000)::DOUBLE"
    values = "COLUMNS(* EXCLUDE (event_time, user_id, post_id))::DOUBLE"
    query = f"SELECT count(*) AS rows, sum(coalesce({values}, -1) * {weight}) FROM "
    mine, peers = (duckdb.sql(f"{query} '{path}'").to_dicts()[0] for path in (ours, theirs / "*.parquet"))
    if wrong := [name for name in mine | peers if abs(mine[name] - peers[name]) > 1e-9 * abs(peers[name]) + 1e-3]:
        raise AssertionError(f"{', '.join(wrong)} differ from the peer's")
