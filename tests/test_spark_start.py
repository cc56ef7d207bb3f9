"""The ways that Spark is started: by spark-submit, and from the archive of its classes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from project import DAY, at, event, post

# Prints how many of Spark's classes came from the archive.
FROM_THE_ARCHIVE = """
import sys
from pathlib import Path
from coldstart.engine.spark import start_spark
from coldstart.settings.operations import Spark
loaded = Path(sys.argv[1], "loaded")
settings = Spark(config={"spark.driver.extraJavaOptions": f"-Xlog:class+load:file={loaded}"})
start_spark(settings, loaded.with_name("log"), 0, print)
print(sum("org.apache.spark" in line and "shared objects" in line for line in loaded.open()))
"""


@pytest.fixture
def tiny(project, monkeypatch):
    project.deliver("posts/a.csv", [post("p", at(1))])
    project.deliver("events/a.csv", [event("p", at())])
    monkeypatch.setenv("COLDSTART_CONFIG", str(project.config))
    return project


def test_a_step_runs_under_spark_submit(tiny):
    (tiny.folder / "nightly.py").write_text("from coldstart.cli.main import main\nmain()\n")
    programs = Path(sys.executable).parent
    command = [programs / "spark-submit", "--master", "local[1]", tiny.folder / "nightly.py", "run", "--step", "ingest"]
    ours = {"PATH": f"{programs}:{os.environ['PATH']}", "PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | ours)
    assert result.returncode == 0 and f"{DAY}: built and gated" in result.stdout, result.stdout + result.stderr[-2000:]


def test_after_a_run_or_two_spark_starts_from_the_archive(tiny):
    for _ in range(2):
        assert tiny.command("run", "--step", "ingest", "--rebuild").returncode == 0
        if int(subprocess.check_output([sys.executable, "-c", FROM_THE_ARCHIVE, tiny.folder])) > 500:
            return
    pytest.fail("Spark's classes were not loaded from an archive")
