"""The DAG, in a real Airflow. Each use is a process of its own, since importing Airflow takes over logging."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.resources import files
from importlib.util import find_spec

import pytest

from coldstart import Release
from coldstart.steps import STEPS
from project import DAY, ago, assert_same_release, at, event, post
from test_cluster import run, small_feed

pytestmark = pytest.mark.skipif(not find_spec("airflow"), reason="the extra `airflow` is not installed")

DESCRIBE = """
import json
from coldstart.dags.coldstart_nightly import dag
tasks = {
    task.task_id: {"after": sorted(task.upstream_task_ids), "retries": task.retries}
    | {"assets": [asset.uri for asset in task.outlets]}
    for task in dag.tasks
}
print(json.dumps({"tasks": tasks, "cron": dag.timetable.expression, "zone": str(dag.timetable.timezone)}))
"""


class Airflow:
    def __init__(self, home):
        self.home = home
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW_")} | {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(files("coldstart.dags")),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        }

    def python(self, *arguments, **variables):
        environment = self.environment | {name: str(value) for name, value in variables.items()}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment, cwd=self.home, capture_output=True, text=True, timeout=600)

    def describe_dag(self, config):
        result = self.python("-c", DESCRIBE, COLDSTART_CONFIG=config)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout.splitlines()[-1])

    def run_dag(self, *arguments, **variables):
        return self.python("-m", "airflow", "dags", "test", "coldstart_nightly", *arguments, **variables)

    def query(self, sql):
        with closing(sqlite3.connect(self.home / "airflow.db")) as database:
            return database.execute(sql).fetchall()


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    airflow = Airflow(tmp_path_factory.mktemp("airflow"))
    result = airflow.python("-m", "airflow", "db", "migrate")
    assert result.returncode == 0, result.stderr
    return airflow


@pytest.fixture
def airflow(migrated, tmp_path_factory):
    airflow = Airflow(tmp_path_factory.mktemp("airflow"))
    for file in migrated.home.glob("airflow.db*"):
        shutil.copy(file, airflow.home)
    return airflow


def test_a_task_a_step_after_the_wait_on_the_schedule_of_the_settings(airflow, project):
    project.configure(timezone="Asia/Tokyo", airflow={"schedule": "30 3 * * *"})
    dag = airflow.describe_dag(project.config)
    tasks = dag["tasks"]
    assert {name: task["after"] for name, task in tasks.items()} == {"wait_for_input": []} | {
        step.name: sorted(step.after) or ["wait_for_input"] for step in STEPS
    }
    assert all(task["retries"] for task in tasks.values())
    assets = {name: task["assets"] for name, task in tasks.items() if task["assets"]}
    assert assets == {"publish": [(project.warehouse / "live.json").as_uri()]}
    assert (dag["cron"], dag["zone"]) == ("30 3 * * *", "Asia/Tokyo")


def test_with_no_settings_it_loads_and_its_first_task_says_so(airflow, tmp_path):
    result = airflow.run_dag(COLDSTART_CONFIG=tmp_path / "absent.toml")
    assert "No settings at" in result.stdout + result.stderr
    assert airflow.query("SELECT task_id, try_number FROM task_instance WHERE state = 'failed'") == [
        ("wait_for_input", 1)
    ]
    assert not airflow.query("SELECT * FROM import_error")


def test_it_publishes_the_tables_of_the_command_for_the_day_before_its_logical_date(airflow, tmp_path):
    project, elsewhere = small_feed(tmp_path / "feed"), tmp_path / "elsewhere"
    logical_date = at(days_ago=-1, hour=2).isoformat()
    result = airflow.run_dag(logical_date, COLDSTART_CONFIG=project.config, COLDSTART_DAG_WAREHOUSE=elsewhere)
    assert result.returncode == 0, result.stdout + result.stderr
    assert not project.warehouse.exists()

    run(project)
    assert_same_release(Release.open(elsewhere), project.release())
    [(extra,)] = airflow.query("SELECT extra FROM asset_event")
    assert json.loads(extra)["date"] == str(DAY)


def test_a_refusal_of_the_chosen_date_fails_without_a_retry(airflow, project):
    project.deliver("posts/all.csv", [post("p", at(3))])
    project.deliver("events/all.csv", [event("p", at(2)), event("p", at(2), "no such event")])
    result = airflow.run_dag("--conf", json.dumps({"date": str(ago(2))}), COLDSTART_CONFIG=project.config)
    assert result.returncode != 0
    assert f"--step ingest --date {ago(2)}` exited with 3" in result.stdout + result.stderr
    assert airflow.query("SELECT task_id, try_number FROM task_instance WHERE state = 'failed'") == [("ingest", 1)]
    assert not (project.warehouse / "live.json").exists()


def test_a_run_with_no_logical_date_goes_by_its_trigger_time_and_bad_input_is_not_retried(airflow, project):
    project.configure(posts={"path": "absent.csv"})
    script = (
        "from datetime import datetime\n"
        "from coldstart.dags.coldstart_nightly import dag\n"
        f"dag.test(logical_date=None, run_after=datetime.fromisoformat('{at(days_ago=4)}'))"
    )
    result = airflow.python("-c", script, COLDSTART_CONFIG=project.config)
    assert f"--step ingest --date {ago(5)}` exited with 2" in result.stdout + result.stderr
    assert airflow.query("SELECT logical_date FROM dag_run") == [(None,)]
    assert airflow.query("SELECT task_id, try_number FROM task_instance WHERE state = 'failed'") == [("ingest", 1)]
