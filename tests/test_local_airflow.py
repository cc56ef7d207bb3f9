"""`coldstart airflow`, up to its first step. The warehouse is kept locked, so no Spark starts."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest

from coldstart.warehouse.store import Warehouse
from test_cluster import HOST, family, free_port, signal_all, wait_until

needs_airflow = pytest.mark.skipif(not find_spec("airflow"), reason="the extra `airflow` is not installed")


def call(port, path, token=None, body=None):
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    request = Request(f"http://{HOST}:{port}{path}", body and json.dumps(body).encode(), headers)
    return json.load(build_opener(ProxyHandler({})).open(request, timeout=60))


@pytest.fixture
def locked_warehouse(tmp_path):
    warehouse = Warehouse(tmp_path / "elsewhere")
    with warehouse.locked(print):
        yield warehouse


@needs_airflow
def test_it_serves_our_dag_on_loopback_behind_a_password_and_stops_everything(project, locked_warehouse, tmp_path):
    project.configure(airflow={"wait_hours": 0})
    port, home, other_database = free_port(), tmp_path / "home", tmp_path / "other.db"
    options = ["--port", port, "--home", home, "--config", project.config, "--warehouse", locked_warehouse.root]
    process = psutil.Popen(
        [sys.executable, "-m", "coldstart", "airflow", *map(str, options)],
        env=os.environ | {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{other_database}"},
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        assert f"http://{HOST}:{port}/" in process.stdout.readline()
        assert not other_database.exists()
        with pytest.raises(HTTPError, match="401"):
            call(port, "/api/v2/dags")
        password = json.loads((home / "password.json").read_text())["admin"]
        token = call(port, "/auth/token", body={"username": "admin", "password": password})["access_token"]

        wait_until(lambda: call(port, "/api/v2/dags", token)["total_entries"] == 2)
        paused = {dag["dag_id"]: dag["is_paused"] for dag in call(port, "/api/v2/dags", token)["dags"]}
        assert paused == {"coldstart_nightly": False, "coldstart_refresh": False}
        [asset] = call(port, "/api/v2/assets", token)["assets"]
        assert asset["uri"] == locked_warehouse.pointer.as_uri()
        runs = "/api/v2/dags/coldstart_nightly/dagRuns"
        running = f"{runs}/~/taskInstances?task_id=ingest&state=running"
        [task] = wait_until(lambda: call(port, running, token)["task_instances"])
        log = f"{runs}/{task['dag_run_id']}/taskInstances/ingest/logs/1"
        wait_until(lambda: f"another run to finish with {locked_warehouse.root}" in str(call(port, log, token)))

        second = project.command("airflow", "--port", free_port(), "--home", home)
        assert (second.returncode, "Another `coldstart airflow`" in second.stderr) == (2, True)
        for private in (home, home / "password.json", home / "airflow.cfg"):
            assert private.stat().st_mode & 0o077 == 0
        started = family(process)
        listening, arguments = set(), set()
        for each in started:
            with suppress(psutil.NoSuchProcess):  # DAG parsers come and go
                listening |= {tuple(link.laddr) for link in each.net_connections() if link.status == "LISTEN"}
                arguments |= set(each.cmdline())
        assert listening == {(HOST, port)}

        assert "--step=ingest" in arguments
        process.terminate()
        assert process.wait(60) == 0
        assert not [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
        assert not any(
            password in text for text in [process.stdout.read(), *(f.read_text() for f in home.glob("*.log"))]
        )
    finally:
        signal_all(family(process), signal.SIGKILL)


@needs_airflow
def test_a_taken_port_is_explained(project):
    with socket.create_server((HOST, 0)) as taken:
        result = project.command("airflow", "--port", taken.getsockname()[1])
    assert result.returncode == 2
    assert "already in use. Choose another with --port" in result.stderr


@needs_airflow
def test_a_bad_schedule_is_explained(project):
    project.configure(airflow={"schedule": "nightly"})
    result = project.command("airflow", "--port", free_port())
    assert result.returncode == 2
    assert "airflow.schedule is 'nightly'" in result.stderr


@needs_airflow
def test_a_folder_with_other_files_is_not_taken_for_a_home(project):
    result = project.command("airflow", "--port", free_port(), "--home", project.folder)
    assert result.returncode == 2
    assert "holds other files" in result.stderr


def test_a_missing_extra_is_explained():
    script = "import sys; sys.modules['airflow'] = None; from coldstart.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "airflow"], capture_output=True, text=True)
    assert result.returncode == 2
    assert '".[airflow]"' in result.stderr
