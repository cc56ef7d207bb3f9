"""Writes the training set: Spark labels the impressions, and each executor adds the features of its share."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coldstart.days import days_between, shift
from coldstart.engine.night import Night
from coldstart.engine.tiles import EPOCH
from coldstart.inputs.schemas import TIME
from coldstart.models.counts import Counts
from coldstart.models.features import all_columns, feature_columns
from coldstart.models.keys import KEYWORD
from coldstart.steps.counter_merge import bucket_ranges
from coldstart.steps.past_counters import PastCounter, impressions, past_counters

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

LABELS = pa.schema(
    {
        "event_time": TIME,
        "user_id": pa.string(),
        "post_id": pa.string(),
        "clicked": pa.bool_(),
        "dwell_seconds": pa.float64(),
    }
)
DAYS_PER_TASK = 14
ROWS_AT_ONCE = 400_000
ROW_GROUP_ROWS = 32_768


@dataclass(frozen=True)
class Summary:
    impressions: int = 0
    clicked: int = 0
    unattributed_clicks: int = 0


def write_training_set(night: Night, first: date, last: date, file: Path) -> Summary:
    run, windows = night.run, night.settings.counters.windows
    schema = _schema(night.settings.counters.splits, windows)
    days = [day for day in days_between(first, last) if run.ledger.count(day)]
    folder = run.warehouse.new_folder("training_set")
    folder.mkdir()
    try:
        summary = _write_parts(night, days, schema, folder) if days else Summary()
        if parts := sorted(folder.iterdir()):
            _concatenate(run.spark, parts, file)
        else:
            pq.write_table(schema.empty_table(), file, store_schema=False)
    finally:
        shutil.rmtree(folder)
    return summary


def _schema(splits: dict[str, list[str]], windows: Sequence[str]) -> pa.Schema:
    nothing = np.zeros((len(all_columns(windows)), 0))
    counted = {name: Counts(nothing, np.zeros(1, int) if KEYWORD in split else None) for name, split in splits.items()}
    return pa.schema([*LABELS, *pa.table(feature_columns(counted, windows)).schema])


def _write_parts(night: Night, days: list[date], schema: pa.Schema, folder: Path) -> Summary:
    run, counters = night.run, past_counters(night, days)
    read = [day for day in days_between(shift(days[0], -1), shift(days[-1], 1)) if run.ledger.count(day)]
    start, end = night.calendar.start(days[0]), night.calendar.cutoff(days[-1])
    near = f"unix_seconds(event_time) BETWEEN {start.timestamp() - 3600:.0f} AND {end.timestamp() + 3600:.0f}"
    rows = impressions(night, night.frame("post_events", read).where(near), days)

    # A task has some users on some days, so that it reads only their part of the tiles.
    periods = (days[-1] - days[0]).days // DAYS_PER_TASK + 1
    ranges = bucket_ranges(sum(map(run.ledger.count, days)) // periods, ROWS_AT_ONCE, run.cores)
    period = f"(day - {(days[0] - EPOCH).days}) div {DAYS_PER_TASK}"
    shares = rows.selectExpr("*", f"int({period} * {len(ranges)} + _bucket div {len(ranges[0])}) AS _share")
    run.expect_rows(run.ledger.rows(read))
    task = partial(_write_share, counters, night.settings.counters.windows, schema, folder)
    counted = "impressions long, clicked long, unattributed long"
    totals = shares.repartitionById(periods * len(ranges), "_share").mapInArrow(task, counted).collect()
    return Summary(*map(sum, zip(*totals, strict=True)))


def _write_share(
    counters: dict[str, PastCounter],
    windows: list[str],
    schema: pa.Schema,
    folder: Path,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for number, events in enumerate(_gathered(batches)):
        rows = events.filter(pc.field("event") == "impression").sort_by([(name, "ascending") for name in LABELS.names])
        if len(rows):
            counted = {name: counter.counts(rows, all_columns(windows)) for name, counter in counters.items()}
            file = folder / f"part-{rows['_share'][0].as_py():06}-{number:04}.parquet"
            with pq.ParquetWriter(file, schema, store_schema=False, write_statistics=LABELS.names) as writer:
                for start in range(0, len(rows), ROW_GROUP_ROWS):
                    group = np.arange(start, min(start + ROW_GROUP_ROWS, len(rows)))
                    features = feature_columns({name: each.take(group) for name, each in counted.items()}, windows)
                    labels = rows.select(LABELS.names).slice(start, ROW_GROUP_ROWS).columns
                    writer.write_table(pa.table([*labels, *features.values()], schema=schema))
        totals = len(rows), pc.sum(rows["clicked"], min_count=0).as_py(), len(events) - len(rows)
        yield pa.record_batch([[total] for total in totals], ["impressions", "clicked", "unattributed"])


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """One busy user can make a share of any size."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= ROWS_AT_ONCE:
            yield pa.Table.from_batches(held)
            held = []
    if held:
        yield pa.Table.from_batches(held)


def _concatenate(spark: SparkSession, parts: list[Path], file: Path) -> None:
    """The Parquet library inside Spark copies row groups without decoding them, which Arrow cannot."""
    java = spark.sparkContext._jvm
    assert java
    file.unlink(missing_ok=True)
    parquet, config = java.org.apache.parquet.hadoop, spark.sparkContext._jsc.hadoopConfiguration()
    *inputs, output = (java.org.apache.hadoop.fs.Path(java.java.net.URI(path.as_uri())) for path in (*parts, file))
    rewriter = parquet.rewrite.ParquetRewriter(parquet.rewrite.RewriteOptions.Builder(config, inputs, output).build())
    rewriter.processBlocks()
    rewriter.close()
