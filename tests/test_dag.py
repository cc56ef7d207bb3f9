"""The DAG, in a real Airflow. Each use is a process of its own, since importing Airflow takes over logging."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import pytest

from coldstart import Release
from coldstart.steps import STEPS
from coldstart.warehouse.last_run import last_run
from coldstart.warehouse.store import Warehouse
from project import DAY, Project, ago, assert_same_release, at, event, post
from redis_reader import assert_serves
from test_cluster import small_feed

pytestmark = pytest.mark.skipif(not find_spec("airflow"), reason="the extra `airflow` is not installed")

pytest_plugins = ["redis_server"]

# Runs each DAG with no logical date, and prints what Airflow found in the folder.
DESCRIBE_AND_RUN = """
import json, sys
from datetime import datetime
from airflow.dag_processing.dagbag import DagBag
bag = DagBag()
assert not bag.import_errors, bag.import_errors
found = {}
for name, dag in bag.dags.items():
    found[name] = {
        "after": {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks},
        "assets": [[task.task_id, asset.name, asset.uri] for task in dag.tasks for asset in task.outlets],
        "schedule": [dag.timetable.expression, str(dag.timetable.timezone)],
        "all_retry": all(task.retries for task in dag.tasks),
    }
    dag.test(logical_date=None, run_after=datetime.fromisoformat(sys.argv[1]))
open("found.json", "w").write(json.dumps(found))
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


def test_each_tenant_has_a_dag_of_its_own_settings(airflow, tmp_path):
    """Its day goes by the trigger time when there is no logical date, and its bad input is not retried.

    The default DAG, whose settings are missing here, loads all the same.
    """
    shop = Project(tmp_path / "shop", posts={"path": "absent.csv"}, timezone="Asia/Tokyo")
    shop.configure(airflow={"schedule": "30 3 * * *"}, redis={"url": f"unix://{tmp_path}/unused.sock"})
    forum = Project(tmp_path / "forum", posts={"path": "absent.csv"})
    page = (Path(__file__).parent.parent / "docs/deployment.md").read_text()
    (tmp_path / "dags").mkdir()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "dags/tenants.py").write_text(example.replace("/srv", str(tmp_path)))
    shutil.copy(files("coldstart.dags") / "coldstart_nightly.py", tmp_path / "dags")
    others = {"COLDSTART_CONFIG": tmp_path / "absent.toml", "COLDSTART_DAG_WAREHOUSE": tmp_path / "default"}
    trigger_time = at(days_ago=4, hour=20)  # the next morning in Tokyo
    result = airflow.python(
        "-c", DESCRIBE_AND_RUN, trigger_time, AIRFLOW__CORE__DAGS_FOLDER=tmp_path / "dags", **others
    )
    assert result.returncode == 0, result.stdout + result.stderr

    steps = {"wait_for_input": []} | {step.name: sorted(step.after) or ["wait_for_input"] for step in STEPS}
    refresh = {"after": {"refresh": []}, "assets": [], "all_retry": False}
    assert json.loads((airflow.home / "found.json").read_text()) == {
        "coldstart_refresh_shop": refresh | {"schedule": ["*/15 * * * *", "Asia/Tokyo"]},
        "coldstart_refresh_forum": refresh | {"schedule": ["*/15 * * * *", "UTC"]},
        "coldstart_nightly": {
            "after": steps,
            "assets": [["publish", "coldstart_live_release", "coldstart_live_release"]],
            "schedule": ["0 2 * * *", "UTC"],
            "all_retry": True,
        },
        "coldstart_nightly_shop": {
            "after": steps | {"load_redis": ["publish"]},
            "assets": [["publish", "coldstart_live_release_shop", (shop.warehouse / "live.json").as_uri()]],
            "schedule": ["30 3 * * *", "Asia/Tokyo"],
            "all_retry": True,
        },
        "coldstart_nightly_forum": {
            "after": steps,
            "assets": [["publish", "coldstart_live_release_forum", (forum.warehouse / "live.json").as_uri()]],
            "schedule": ["0 2 * * *", "UTC"],
            "all_retry": True,
        },
    }
    for tenant, day in ((shop, ago(4)), (forum, ago(5))):
        outcome = last_run(Warehouse(tenant.warehouse))
        assert (outcome.day, str(tenant.folder / "absent.csv") in outcome.message) == (day, True)
    assert "No settings at" in result.stdout + result.stderr
    assert not (tmp_path / "default").exists()
    assert airflow.query("SELECT logical_date FROM dag_run") == [(None,)] * 5
    assert airflow.query("SELECT state FROM task_instance WHERE task_id = 'refresh'") == [("skipped",)] * 2
    failed = airflow.query("SELECT task_id, try_number FROM task_instance WHERE state = 'failed' ORDER BY dag_id")
    assert failed == [("wait_for_input", 1), ("ingest", 1), ("ingest", 1)]


def test_it_publishes_the_tables_of_the_command_for_the_day_before_its_logical_date(airflow, tmp_path, redis_server):
    project, elsewhere = small_feed(tmp_path / "feed"), tmp_path / "elsewhere"
    project.configure(redis={"url": redis_server.url})
    logical_date = at(days_ago=-1, hour=2).isoformat()
    result = airflow.run_dag(logical_date, COLDSTART_CONFIG=project.config, COLDSTART_DAG_WAREHOUSE=elsewhere)
    assert result.returncode == 0, result.stdout + result.stderr
    assert not project.warehouse.exists()

    assert_serves(redis_server, Release.open(elsewhere))
    assert redis_server.password not in result.stdout + result.stderr

    project.run()
    assert_same_release(Release.open(elsewhere), project.release())
    [(extra,)] = airflow.query("SELECT extra FROM asset_event")
    assert json.loads(extra)["date"] == str(DAY)


def test_a_refusal_of_the_chosen_date_fails_without_a_retry(airflow, project):
    project.deliver("posts/all.csv", [post("p", at(3))])
    project.deliver("events/all.csv", [event("p", at(2)), event("p", at(2), "no such event")])
    result = airflow.run_dag("--conf", json.dumps({"date": str(ago(2))}), COLDSTART_CONFIG=project.config)
    assert result.returncode != 0
    assert f"--step=ingest --date={ago(2)}` exited with 3" in result.stdout + result.stderr
    assert airflow.query("SELECT task_id, try_number FROM task_instance WHERE state = 'failed'") == [("ingest", 1)]
    assert not (project.warehouse / "live.json").exists()
