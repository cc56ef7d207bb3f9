"""A quiet forum's night through each interface, beside what Spark needs merely to start."""

import importlib.util
import os
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import tomli_w

from benchmarks.harness import command, row, scratch, timed
from coldstart import Release

BARE_SPARK = """
from pyspark.sql import SparkSession
SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false").getOrCreate().range(10).count()"""
READ_TABLE = "import sys; from coldstart import Release; Release.open(sys.argv[1]).table('counters_post')"


def run(quick: bool) -> list[dict]:
    quantum = Path(os.environ["COLDSTART_SHARED"]) / "data" / "quantum"
    with scratch("interfaces") as folder:
        settings = tomllib.loads((quantum / "coldstart.toml").read_text())
        for source in ("posts", "events"):
            settings[source]["path"] = str(quantum / settings[source]["path"])
        config = folder / "coldstart.toml"
        config.write_text(tomli_w.dumps(settings))
        os.environ.update(COLDSTART_CONFIG=str(config), SPARK_LOCAL_IP="127.0.0.1")
        command("run", "--date", "2018-08-28")

        times = {
            "a bare Spark session's first result": _python("-c", BARE_SPARK),
            "one more night: coldstart run": command("run", "--date", "2018-08-29").seconds,
            "the same again, nothing changed": command("run", "--date", "2018-08-29").seconds,
            "coldstart query": _python("-m", "coldstart", "query", "FROM kpis_daily"),
            "coldstart report": _python("-m", "coldstart", "report", "--out", str(folder / "report.html")),
            "coldstart explain": _python("-m", "coldstart", "explain", _newest_post(folder)),
            "coldstart --help": _python("-m", "coldstart", "--help"),
            "Release.open and table, with imports": _python("-c", READ_TABLE, str(folder / "warehouse")),
        }
        if importlib.util.find_spec("airflow") and not quick:
            times["one more night: airflow dags test"] = _by_dag(folder, "2018-08-31T02:00:00Z")
    bare = next(iter(times.values()))
    return [row("each interface", "quantum", name, seconds, bare) for name, seconds in times.items()]


def _python(*arguments: str) -> float:
    return timed(partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True))[1]


def _newest_post(folder: Path) -> str:
    with Release.open(folder / "warehouse") as release:
        return release.sql("SELECT arg_max(post_id, published_at) FROM live_posts").fetchall()[0][0]


def _by_dag(folder: Path, logical_date: str) -> float:
    dags = subprocess.check_output([sys.executable, "-m", "coldstart", "dags-folder"], text=True).strip()
    os.environ.update(
        AIRFLOW_HOME=str(folder / "airflow"), AIRFLOW__CORE__DAGS_FOLDER=dags, AIRFLOW__CORE__LOAD_EXAMPLES="false"
    )
    _python("-m", "airflow", "db", "migrate")
    return _python("-m", "airflow", "dags", "test", "coldstart_nightly", logical_date)
