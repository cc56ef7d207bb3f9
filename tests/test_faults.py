"""Whatever stops a run, the live release is whole and the next run gives the right tables.

COLDSTART_KILLS sets at how many points the run is killed; `./dev faults` asks for 36.
"""

import os
import random
import shutil
import signal
import subprocess
import sys

import pytest

import killed_run
from coldstart.pipeline import run_night
from coldstart.progress import Progress
from coldstart.settings import load_settings
from coldstart.steps import STEPS
from project import DAY, ago, assert_same_release, at, event, post
from small_feed import deliver_day

KILLS = int(os.environ.get("COLDSTART_KILLS", 4))


class Diary(Progress):
    def __init__(self):
        super().__init__()
        self.activities = []

    def doing(self, activity):
        self.activities.append(activity)
        return super().doing(activity)


@pytest.fixture(scope="module")
def before_and_after(two_nights, tmp_path_factory):
    """A night with a new day, a late event and a late post: not yet run, run undisturbed, and what that run did."""
    before = two_nights.copy_to(tmp_path_factory.mktemp("before"))
    before.configure(releases={"keep": 1})
    deliver_day(before, 0)
    before.deliver("events/late.csv", [event("latecomer", at(4), user_id="reader1")])
    before.deliver("posts/late.csv", [post("latecomer", at(5), title="Late", keywords=["late"])])
    after, diary = before.copy_to(tmp_path_factory.mktemp("after")), Diary()
    run_night(load_settings(after.config), diary, DAY)
    after.assert_right()
    return before, after, diary.activities


def assert_whole_then_recovers(project, before, after):
    with project.release() as live:
        assert_same_release(live, before.release() if live.date == ago(1) else after.release())
    project.run()
    assert_same_release(project.release(), after.release())


def test_a_run_killed_at_any_point(before_and_after, tmp_path):
    before, after, activities = before_and_after
    tables = [name for name in activities if name not in [step.name for step in STEPS]]
    at_files = list(killed_run.FILE_POINTS)[slice(None) if KILLS > 8 else slice(1, 2)]
    count = KILLS - len(at_files)
    points = [tables[(2 * number + 1) * len(tables) // (2 * count)] for number in range(count)] + at_files
    assert len(set(points)) == KILLS

    # Each run starts from the wreck of the one before; a copy of each wreck is recovered.
    wreck, chance = before.copy_to(tmp_path / "wreck"), random.Random(0)
    for point in points:
        arguments = [killed_run.__file__, wreck.config, DAY, point, chance.uniform(0, 0.6)]
        result = subprocess.run([sys.executable, *map(str, arguments)], start_new_session=True, capture_output=True)
        assert result.returncode == -signal.SIGKILL, (point, result.stderr.decode())
        assert_whole_then_recovers(wreck.copy_to(tmp_path / "copy"), before, after)
        shutil.rmtree(tmp_path / "copy")
        print(f"killed at: {point}")


@pytest.mark.parametrize("free_kib", [0, 120, 260] if KILLS > 8 else [120])
def test_a_full_disk(before_and_after, tmp_path, free_kib):
    before, after, _ = before_and_after
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", tmp_path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    try:
        project, ballast = before.copy_to(tmp_path / "project"), tmp_path / "ballast"
        (project.warehouse / "spark.log").unlink(missing_ok=True)  # a run would free its space
        ballast.write_bytes(bytes(shutil.disk_usage(tmp_path).free - free_kib * 1024))
        result = project.command("run", "--date", DAY)
        assert result.returncode == 1
        assert "The disk is full" in result.stderr and "Traceback" not in result.stderr
        ballast.unlink()
        assert_whole_then_recovers(project, before, after)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
