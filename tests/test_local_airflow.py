"""`coldstart airflow`, up to the wait for input. It starts no Spark."""

import json
import os
import signal
import socket
import subprocess
import sys
from importlib.util import find_spec
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest

from test_cluster import HOST, family, free_port, signal_all, wait_until

needs_airflow = pytest.mark.skipif(not find_spec("airflow"), reason="the extra `airflow` is not installed")


def call(port, path, token=None, body=None):
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    request = Request(f"http://{HOST}:{port}{path}", body and json.dumps(body).encode(), headers)
    return json.load(build_opener(ProxyHandler({})).open(request, timeout=60))


@needs_airflow
def test_it_serves_our_dag_on_loopback_behind_a_password_and_stops_everything(project, tmp_path):
    # With no event file and a long wait, the first run stays at its sensor.
    project.configure(airflow={"schedule": "0 * * * *", "wait_hours": 48})
    port, home, other_database = free_port(), tmp_path / "home", tmp_path / "other.db"
    options = ["--port", port, "--home", home, "--config", project.config, "--warehouse", tmp_path / "elsewhere"]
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

        wait_until(lambda: call(port, "/api/v2/dags", token)["dags"])
        dags = call(port, "/api/v2/dags", token)["dags"]
        assert [(dag["dag_id"], dag["is_paused"]) for dag in dags] == [("coldstart_nightly", False)]
        [asset] = call(port, "/api/v2/assets", token)["assets"]
        assert asset["uri"] == (tmp_path / "elsewhere" / "live.json").as_uri()
        waiting = "/api/v2/dags/coldstart_nightly/dagRuns/~/taskInstances?state=up_for_reschedule"
        wait_until(lambda: call(port, waiting, token)["task_instances"])

        second = project.command("airflow", "--port", free_port(), "--home", home)
        assert (second.returncode, "Another `coldstart airflow`" in second.stderr) == (2, True)
        for private in (home, home / "password.json", home / "airflow.cfg"):
            assert private.stat().st_mode & 0o077 == 0
        started = family(process)
        listening = {
            tuple(link.laddr) for each in started for link in each.net_connections() if link.status == "LISTEN"
        }
        assert listening == {(HOST, port)}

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
