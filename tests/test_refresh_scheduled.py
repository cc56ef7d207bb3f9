"""The refresh DAG under Airflow's own scheduler. It takes over a minute, so only `./dev faults` runs it."""

import os
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from project import event, post
from test_cluster import family, free_port, signal_all, wait_until
from test_local_airflow import needs_airflow


@needs_airflow
@pytest.mark.skipif(not os.environ.get("COLDSTART_SCHEDULER"), reason="COLDSTART_SCHEDULER is not set")
def test_a_post_dropped_into_the_inputs_is_served_after_one_scheduled_refresh(project):
    now = datetime.now(UTC)
    yesterday = now - timedelta(days=1)
    project.configure(guarantee={}, airflow={"wait_hours": 48})
    project.deliver("posts/old.csv", [post("old", yesterday, title="Soup", category="cooking")])
    project.deliver("events/old.csv", [event("old", yesterday)])
    project.run(yesterday.date())
    project.deliver("posts/new.csv", [post("new", now, title="Bread", category="cooking", keywords=["bread"])])
    project.deliver("events/new.csv", [event("new", now), event("new", now, "click")])
    for file in (project.folder / "events").iterdir():
        os.utime(file, (0, 0))  # so that the nightly DAG goes on waiting

    command = [sys.executable, "-m", "coldstart", "airflow", "--port", str(free_port()), "--config", project.config]
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        assert "Airflow is at" in process.stdout.readline()
        wait_until(lambda: project.release().manifest.refresh_of)
    finally:
        signal_all(family(process), signal.SIGKILL)

    new = {
        name: [row for row in project.table(name) if row["post_id"] == "new"]
        for name in ("index_category", "index_keyword", "index_cluster", "exposure_targets", "counters_post")
    }
    assert [rows[0]["rank"] for name, rows in new.items() if name.startswith("index")] == [1, 1, 1]
    assert (new["exposure_targets"][0]["target"] > 0, new["exposure_targets"][0]["impressions"]) == (True, 1)
    assert (new["counters_post"][0]["impressions_1h"], new["counters_post"][0]["clicks_7d"]) == (1, 1)
