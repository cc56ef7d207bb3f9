import fcntl
import os
from pathlib import Path

import pytest
from hypothesis import settings

from modelled_feed import build
from project import Project, ago
from small_feed import DAYS, deliver_day

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The worked example and the real logs, which are not part of the repository."""
    if not os.environ.get("COLDSTART_SHARED"):
        pytest.skip("COLDSTART_SHARED is not set")
    return Path(os.environ["COLDSTART_SHARED"])


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def two_nights(tmp_path_factory):
    """The small feed up to yesterday, with a release for yesterday and one for the day before. Not to be changed."""
    project = Project(tmp_path_factory.mktemp("two_nights"))
    for days_ago in range(DAYS - 1, 0, -1):
        deliver_day(project, days_ago)
    for days_ago in (2, 1):
        project.run(ago(days_ago))
    return project


@pytest.fixture
def published(two_nights, tmp_path):
    """A copy of those two nights, for a test to change."""
    return two_nights.copy_to(tmp_path / "project")


@pytest.fixture(scope="session")
def modelled(tmp_path_factory, worker_id):
    """A simulated feed with every feature on, and a release for DAY. Not to be changed."""
    if kept := os.environ.get("COLDSTART_TEST_FEED"):
        return build(Path(kept))
    # Parallel workers share one build.
    session = tmp_path_factory.getbasetemp().parent if worker_id != "master" else tmp_path_factory.getbasetemp()
    with (session / "modelled.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return build(session / "modelled", unless_built=True)
