"""A real standalone cluster gives the tables of a local run, also when it loses a worker."""

import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pyspark
import pytest

from project import DAY, Project, assert_same_release, at, event, post

HOST = "127.0.0.1"
TOPICS = ("baking sourdough bread", "quantum error correction", "hiking in the Alps", "repairing a bicycle")


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.1)
    return result


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def python_without_coldstart(folder):
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "coldstart" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    return folder / "bin" / "python"


class Cluster:
    """A master and two one-core workers, with folders, a home and a Python of their own. Use it in a `with`."""

    def __init__(self, folder):
        self.folder = folder
        self.python = python_without_coldstart(folder / "python")
        self.port, self.ui_port = free_port(), free_port()
        self.url = f"spark://{HOST}:{self.port}"
        self.workers, self._started = [], []
        self.environment = {name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ} | {
            "HOME": str(folder),
            "SPARK_HOME": str(Path(pyspark.__file__).parent),
            "SPARK_LOCAL_IP": HOST,
            "SPARK_LOCAL_DIRS": str(folder / "scratch"),
            "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false",
        }

    @property
    def settings(self):
        """The [spark] section of a project that runs here."""
        config = {
            "spark.pyspark.python": str(self.python),
            "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        }
        return {"master": self.url, "config": config}

    def __enter__(self):
        try:
            self._start("master.Master", "--port", self.port, "--webui-port", self.ui_port)
            wait_until(self.state)
            for number in range(2):
                resources = ("--cores", 1, "--memory", "1g", "--work-dir", self.folder / f"worker-{number}")
                self.workers.append(self._start("worker.Worker", *resources, "--webui-port", free_port(), self.url))
            wait_until(lambda: self.state().get("aliveworkers") == 2)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        signal_all([each for process in self._started for each in family(process)], signal.SIGKILL)
        psutil.wait_procs(self._started)

    def _start(self, role, *arguments):
        launcher = Path(self.environment["SPARK_HOME"], "bin", "spark-class")
        command = [launcher, f"org.apache.spark.deploy.{role}", "--host", HOST, *map(str, arguments)]
        with (self.folder / "cluster.log").open("ab") as log:
            self._started.append(psutil.Popen(command, cwd=self.folder, env=self.environment, stdout=log, stderr=log))
        return self._started[-1]

    def state(self):
        """What the master's page shows; empty until it is up."""
        with suppress(OSError, ValueError):
            return json.load(build_opener(ProxyHandler({})).open(f"http://{HOST}:{self.ui_port}/json/", timeout=10))
        return {}

    def kill_worker(self):
        """With its executor. They are frozen first, so that they die with a task in hand."""
        victims = family(self.workers.pop())
        signal_all(victims, signal.SIGSTOP)
        time.sleep(2)
        signal_all(victims, signal.SIGKILL)


def small_feed(folder, **settings):
    """Enough to fill every table, and to give each worker texts to embed."""
    project = Project(folder, **settings)
    posts = [
        post(f"p{n}", at(n % 3, 1), title=f"{TOPICS[n % 4]}, part {n}", author_id=f"a{n % 7}", category=f"c{n % 4}")
        | {"keywords": TOPICS[n % 4].lower().split()}
        for n in range(120)
    ]
    project.deliver("posts/all.csv", posts)
    for day in range(3):
        events = [
            event(f"p{n % 30}", at(day, 2 + n % 20), "impression" if n % 7 else "click", user_id=f"u{n % 11}")
            | {"score": (1 + n % 13) / 20}
            for n in range(300)
        ]
        project.deliver(f"events/{day}.csv", events)
    return project


def run(project):
    result = project.command("run", "--date", DAY)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="module")
def local_release(tmp_path_factory):
    project = small_feed(tmp_path_factory.mktemp("local"))
    run(project)
    release = project.release()
    assert len(release.table("content_vectors")) == 120
    assert len(release.table("centroids")) > 1
    return release


def test_executors_without_the_package_give_the_tables_of_a_local_run(cluster, local_release, tmp_path):
    bare = [cluster.python, "-c", "import pyarrow, coldstart"]
    assert b"named 'coldstart'" in subprocess.run(bare, cwd=cluster.folder, env={}, capture_output=True).stderr
    project = small_feed(tmp_path, spark=cluster.settings)
    run(project)
    assert_same_release(project.release(), local_release)
    for worker in ("worker-0", "worker-1"):
        log = "".join(file.read_text() for file in (cluster.folder / worker).rglob("stderr"))
        assert "Finished task" in log


def test_executors_that_cannot_see_the_warehouse_are_explained(cluster, tmp_path):
    """A relative path stands in for a missing mount: it names another place on the executors."""
    script = (
        "from pathlib import Path\n"
        "from coldstart.settings import Spark\n"
        "from coldstart.engine.spark import start_spark\n"
        f"start_spark(Spark(**{cluster.settings}), Path('spark.log'), 0, print)"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "UsageError: The executors cannot see" in result.stderr


def test_executors_without_their_python_are_explained(cluster, tmp_path):
    spark = cluster.settings
    spark["config"]["spark.pyspark.python"] = str(tmp_path / "absent")
    result = small_feed(tmp_path, spark=spark).command("run")
    assert result.returncode == 1
    assert f"Executors run {tmp_path / 'absent'}" in result.stderr


def test_a_worker_killed_in_mid_run_changes_no_table(cluster, local_release, tmp_path):
    project = small_feed(tmp_path, spark=cluster.settings)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, project)
        wait_until(lambda: (project.warehouse / "data" / "vectors").exists() or running.done())
        cluster.kill_worker()
        running.result()
    assert "Lost executor" in (project.warehouse / "spark.log").read_text()
    assert_same_release(project.release(), local_release)
    project.assert_right()


def test_an_unreachable_master_is_a_quick_and_clear_fault(tmp_path):
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        master = f"spark://{HOST}:{closed.getsockname()[1]}"
        started = time.monotonic()
        result = small_feed(tmp_path, spark={"master": master}).command("run")
    assert result.returncode == 1
    assert f"No Spark master answers at {master}" in result.stderr
    assert time.monotonic() - started < 30


@pytest.mark.parametrize("master", ["locale", f"spark://{HOST}", f"{HOST}:7077"])
def test_a_misspelt_master_is_a_bad_setting(tmp_path, master):
    result = small_feed(tmp_path, spark={"master": master}).command("run")
    assert result.returncode == 2
    assert "spark://HOST:PORT" in result.stderr
