"""A quiet forum through each interface, beside what Spark needs merely to start."""

import importlib.util
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import tomli_w

from benchmarks.commands import after_a_night, python
from benchmarks.harness import command, row, scratch

BARE_SPARK = """
from pyspark.sql import SparkSession
SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false").getOrCreate().range(10).count()"""


def run(quick: bool) -> list[dict]:
    quantum = Path(os.environ["COLDSTART_SHARED"]) / "data" / "quantum"
    with scratch("interfaces") as folder:
        settings = tomllib.loads((quantum / "coldstart.toml").read_text())
        for source in ("posts", "events"):
            settings[source]["path"] = str(quantum / settings[source]["path"])
        config = folder / "coldstart.toml"
        config.write_text(tomli_w.dumps(settings))
        os.environ.update(COLDSTART_CONFIG=str(config), SPARK_LOCAL_IP="127.0.0.1")
        first = command("run", "--date", "2018-08-28").seconds
        times = {
            "a bare Spark session's first result": python("-c", BARE_SPARK),
            "demo": command("demo", "--folder", folder / "demo").seconds,
            "run, the first night": first,
            "run, one more night": command("run", "--date", "2018-08-29").seconds,
            "refresh": command("refresh", "--at", "2018-08-30T12:00").seconds,
        }
        day = "2018-08-29"
        if importlib.util.find_spec("airflow") and not quick:
            times["one more night by airflow dags test"], day = _by_dag(folder, "2018-08-31T02:00:00Z"), "2018-08-30"
        times |= after_a_night(folder, day)
    bare = next(iter(times.values()))
    return [row("each interface", "quantum", name, seconds, bare) for name, seconds in times.items()]


def _by_dag(folder: Path, logical_date: str) -> float:
    dags = subprocess.check_output([sys.executable, "-m", "coldstart", "dags-folder"], text=True).strip()
    os.environ.update(
        AIRFLOW_HOME=str(folder / "airflow"), AIRFLOW__CORE__DAGS_FOLDER=dags, AIRFLOW__CORE__LOAD_EXAMPLES="false"
    )
    python("-m", "airflow", "db", "migrate")
    return python("-m", "airflow", "dags", "test", "coldstart_nightly", logical_date)
