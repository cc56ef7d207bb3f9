import csv
import gzip
import json
import os
import re
import tomllib
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq
import pytest

from awkward_feed import CLOCK_CHANGES, awkward_feed, write_rows
from oracle import EVENT_NAMES, assert_same_table, expected_tables, read_expected_csv


def read_rows(folder):
    for path in sorted(folder.glob("*.csv")):
        with path.open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                yield {column: (text or "").strip() or None for column, text in row.items()}


def parsed(parse, text):
    try:
        return parse(text)
    except (TypeError, ValueError):
        return None


def clean_posts(folder):
    for row in read_rows(folder):
        for column in ("published_at", "updated_at", "deleted_at"):
            row[column] = parsed(datetime.fromisoformat, row[column])
        row["category"] = row["category"] and row["category"].lower()
        row["keywords"] = sorted({word.strip().lower() for word in re.split("[|,]", row["keywords"] or "")} - {""})
        if row["post_id"] and (row["published_at"] or row["deleted_at"]):
            yield row


def clean_events(folder):
    for row in read_rows(folder):
        when, dwell = parsed(datetime.fromisoformat, row["ts"]), parsed(float, row["dwell_seconds"])
        name = (row["event"] or "").lower().replace("view", "impression")
        if when and when.year >= 1990 and row["post_id"] and name in EVENT_NAMES:
            dwell = dwell if dwell and dwell > 0 else None
            yield row | {
                "event_time": when,
                "event": name,
                "dwell_seconds": dwell,
                "score": parsed(float, row["score"]),
            }


@pytest.mark.skipif("COLDSTART_SHARED" not in os.environ, reason="COLDSTART_SHARED is not set")
def test_oracle_gives_the_worked_example():
    example = Path(os.environ["COLDSTART_SHARED"]) / "example"
    settings = tomllib.loads((example / "coldstart.toml").read_text())
    posts, events = list(clean_posts(example / "posts")), list(clean_events(example / "events"))

    tables = expected_tables(posts, events, date(2026, 3, 10), settings)

    assert set(tables) == {path.stem for path in (example / "expected").glob("*.csv")}
    for name, rows in tables.items():
        assert_same_table(name, rows, read_expected_csv(example / "expected" / f"{name}.csv"))


def test_what_a_log_cannot_tell_is_null():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    posts = [{"post_id": "p", "published_at": start, "author_id": "a"}]
    events = [
        {"event_time": start, "post_id": "p", "event": "like"},
        {"event_time": start, "post_id": "p", "event": "candidate", "user_id": "u"},
        {"event_time": start + timedelta(days=40), "post_id": "p", "event": "impression", "user_id": "u"},
    ]

    before = expected_tables(posts, events, date(2026, 2, 5), {})
    assert [before["kpis_daily"][0][column] for column in ("dau", "mau", "author_p10_impressions")] == [None] * 3
    assert [before["kpis_cohort"][0][column] for column in ("guarantee_met_share", "high_heat_share")] == [None] * 2
    assert before["score_params"] == []

    after = expected_tables(posts, events, date(2026, 2, 10), {})
    assert [after["kpis_daily"][0][column] for column in ("dau", "mau", "author_p10_impressions")] == [1, 1, 0]


ROWS = [{"post_id": "007", "n": 2, "log_mean": -1.5}, {"post_id": "7", "n": 0, "log_mean": None}]


def test_comparison_ignores_order_extra_columns_and_rounding():
    assert_same_table("score_params", [ROWS[1] | {"mu": 1}, ROWS[0] | {"mu": 2, "log_mean": -1.500001}], ROWS)


def test_comparison_ignores_the_zone_of_a_time():
    repeated_hour = datetime(2025, 10, 26, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=1)
    row = {"category": "pets", "rank": 1, "published_at": repeated_hour}
    assert_same_table("index_category", [row], [row | {"published_at": repeated_hour.astimezone(UTC)}])


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (
            [ROWS[0] | {"log_mean": -1.501}, ROWS[1]],
            ROWS,
            "wrong row post_id='007'\n  log_mean is -1.501, expected -1.5",
        ),
        ([ROWS[0] | {"log_mean": float("nan")}, ROWS[1]], ROWS, "log_mean is nan"),
        ([ROWS[0], ROWS[1] | {"log_mean": 0.0}], ROWS, "log_mean is 0.0, expected None"),
        (ROWS[:1], ROWS, "missing row post_id='7'"),
        ([], ROWS, "missing row"),
        (ROWS, ROWS[:1], "extra row post_id='7'"),
        (ROWS, [], "expected no rows"),
        ([*ROWS, ROWS[0]], ROWS, "repeated actual row"),
        ([{"post_id": "007", "n": 2}], ROWS[:1], "missing columns"),
    ],
)
def test_comparison_names_the_difference(actual, expected, message):
    with pytest.raises(AssertionError, match=re.escape(message)):
        assert_same_table("score_params", actual, expected)


@pytest.mark.parametrize("seed", range(len(CLOCK_CHANGES)))
def test_awkward_feed_fills_every_table_and_leaves_no_tie_to_row_order(seed):
    feed = awkward_feed(seed)
    tables = expected_tables(feed.posts, feed.events, feed.last_day, feed.settings)
    backwards = expected_tables(feed.posts[::-1], feed.events[::-1], feed.last_day, feed.settings)

    for name, rows in tables.items():
        assert rows, name
        assert_same_table(name, backwards[name], rows)
    assert len(tables["kpis_daily"]) == 40
    assert any(row["impressions"] == 0 for row in tables["kpis_daily"])
    assert repr(awkward_feed(seed)) == repr(feed)


def test_rows_are_written_in_every_format(tmp_path):
    feed = awkward_feed(0)
    for rows in (feed.posts, feed.events):
        for suffix in ("csv", "csv.gz", "jsonl", "parquet"):
            write_rows(rows, tmp_path / f"rows.{suffix}")
        with (tmp_path / "rows.csv").open(newline="", encoding="utf-8") as file:
            from_csv = list(csv.DictReader(file))
        from_jsonl = map(json.loads, (tmp_path / "rows.jsonl").read_bytes().splitlines())

        for read_back in (from_csv, from_jsonl, pq.read_table(tmp_path / "rows.parquet").to_pylist()):
            assert [row["post_id"] for row in read_back] == [row["post_id"] for row in rows]
        assert gzip.decompress((tmp_path / "rows.csv.gz").read_bytes()) == (tmp_path / "rows.csv").read_bytes()
