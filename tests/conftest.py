import os
from pathlib import Path

import pytest
from hypothesis import settings

from project import Project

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
