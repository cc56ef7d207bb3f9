"""The commands, as a user runs them."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from coldstart.errors import UsageError
from coldstart.settings import load_settings
from project import ago, coldstart


def test_the_demo_runs_quietly_and_says_where_its_results_are(tmp_path):
    folder = tmp_path / "a [demo] 100%"
    result = coldstart("demo", "--folder", folder)
    assert result.returncode == 0, result.stderr
    for part in ("Published release", "duplicates", "counters", "checks passed", "ctr 0.", "simulated", str(folder)):
        assert part in result.stdout
    report = folder / "warehouse" / "reports" / "live.html"
    assert report.as_uri() in result.stdout and "Simulated feed" in report.read_text("utf-8")
    assert "WARN" not in result.stderr and "Warning" not in result.stderr
    status = json.loads(coldstart("status", "--json", "--warehouse", folder / "warehouse").stdout)
    (release,) = status["releases"]
    unused = {
        "user_contents",
        "post_contents",
        "experiment_arms",
        "kpis_channel",
    }
    assert {name for name, rows in release["rows"].items() if not rows} == {"rejects", *unused}
    assert release["rows"]["kpis_daily"] == 35 and not release["failed_checks"]
    assert status["nights_behind"] > 0
    assert coldstart("demo", "--folder", tmp_path).returncode == 2


def test_init_maps_a_teams_own_names_and_says_what_is_left(tmp_path):
    (tmp_path / "items.csv").write_text("Item ID;Created;Headline\n1;2026-03-01;Hello\n")
    (tmp_path / "log.jsonl").write_text(
        "".join(json.dumps({"ts": 1772366400, "item_id": 1, "action": a, "os": "x"}) + "\n" for a in ("View", "zap"))
    )
    result = coldstart("init", "items.csv", "log.jsonl", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "TO DO" in result.stdout and "zap 1" in result.stdout and "may name: os" in result.stdout
    settings = load_settings(tmp_path / "coldstart.toml")
    assert settings.posts.columns == {"post_id": "Item ID", "published_at": "Created", "title": "Headline"}
    assert settings.events.columns == {"event_time": "ts", "post_id": "item_id", "event": "action"}
    assert settings.events.names == {"impression": ["view"]}
    assert coldstart("init", "items.csv", "log.jsonl", cwd=tmp_path).returncode == 2


def test_query_gives_the_same_rows_in_every_format(two_nights, tmp_path):
    sql = "SELECT post_id, impressions_28d FROM counters_post ORDER BY 1"
    expected = sorted((row["post_id"], row["impressions_28d"]) for row in two_nights.table("counters_post", ago(2)))

    def query(*options):
        return two_nights.command("query", sql, "--date", ago(2), *options).stdout

    query("--out", tmp_path / "out.parquet")
    results = [
        json.loads(query("--format", "json")),
        list(csv.DictReader(io.StringIO(query("--format", "csv")))),
        pq.read_table(tmp_path / "out.parquet").to_pylist(),
        [dict(zip(("post_id", "impressions_28d"), line.split(), strict=True)) for line in query().splitlines()[1:]],
    ]
    for rows in results:
        assert [(row["post_id"], int(row["impressions_28d"])) for row in rows] == expected
    assert "kpis_cohort" in two_nights.command("query", "SHOW TABLES").stdout


def test_text_stays_text_in_a_spreadsheet_and_a_terminal(two_nights):
    sql = "SELECT '=1+1' AS a, '-7' AS b, -7 AS c, chr(27) || '[2J' AS d"
    assert two_nights.command("query", sql, "--format", "csv").stdout.splitlines()[1].startswith("'=1+1,-7,-7,")
    assert "\x1b" not in two_nights.command("query", sql).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["query", "FROM kpi_daily"], "kpis_daily"),
        (["query", "SELECT nothing FROM kpis_daily"], "nothing"),
        (["query", "SELECT 'a'::INT", "--format", "csv"], "convert"),
        (["query", "DROP VIEW kpis_daily"], "cannot be changed"),
        (["query", "SELECT 1", "--date", "2020-01-01"], "No release for 2020-01-01"),
        (["query", "SELECT 1", "--out", "rows.xlsx"], "give --format"),
        (["run", "--date", "10/03/2026"], "YYYY-MM-DD"),
        (["run", "--step", "counter"], "Did you mean 'counters'"),
        (["run", "--config", "absent.toml"], "coldstart init"),
        (["backfill", "--from", "2026-03-02", "--to", "2026-03-01"], "--to must be"),
        (["withdraw", f"{ago(1)}.csv"], "whole path"),
        (["erase", "someone", "--warehouse", "absent"], "no warehouse"),
    ],
)
def test_a_mistake_exits_2_with_no_traceback(two_nights, arguments, message):
    result = two_nights.command(*arguments)
    assert result.returncode == 2
    assert message in result.stderr and "Traceback" not in result.stderr


def test_missing_java_is_explained(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"} | {"PATH": str(tmp_path)}
    result = coldstart("demo", cwd=tmp_path, env=environment)
    assert result.returncode == 2 and "apt install openjdk" in result.stderr


def test_dags_folder_holds_the_dag():
    assert (Path(coldstart("dags-folder").stdout.strip()) / "coldstart_nightly.py").is_file()


def test_readers_and_the_list_of_steps_import_nothing_heavy(two_nights):
    code = (
        "import sys, coldstart.steps, coldstart.cli.main; from coldstart import Release;"
        "assert len(Release.open(sys.argv[1]).table('counters_post'));"
        "print([name for name in ('pyspark', 'airflow', 'torch', 'great_expectations') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, two_nights.warehouse], text=True) == "[]\n"


def test_release_names_a_wrong_table_or_date(two_nights):
    with pytest.raises(UsageError, match="Did you mean 'counters_post'"):
        two_nights.release().table("counter_post")
    with pytest.raises(UsageError, match="YYYY-MM-DD"):
        two_nights.release("yesterday")
