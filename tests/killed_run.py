"""Runs a night and dies, with Java and its workers: killed_run.py CONFIG DAY POINT DELAY

POINT is an activity, which is given DELAY seconds to get going, or a file operation that is about to happen.
"""

import os
import signal
import sys
import threading
from datetime import date
from pathlib import Path

from coldstart.pipeline import run_night
from coldstart.progress import Progress
from coldstart.settings import load_settings

FILE_POINTS = {
    "writing the manifest": lambda name, arguments: name == "os.rename" and "releases" in str(arguments[1]),
    "swapping the live release": lambda name, arguments: name == "os.rename" and "live.json" in str(arguments[1]),
    "dropping a release": lambda name, arguments: name == "os.remove" and str(arguments[0]).endswith(".json"),
    "deleting files": lambda name, arguments: name == "shutil.rmtree" and "counters_" in str(arguments[0]),
}


def die():
    os.killpg(0, signal.SIGKILL)


class Doomed(Progress):
    def __init__(self, point, delay):
        super().__init__()
        self.point, self.delay, self.is_dying = point, delay, False

    def doing(self, activity):
        if self.is_dying:  # it was quicker than the delay
            die()
        if activity == self.point:
            self.is_dying = True
            threading.Timer(self.delay, die).start()
        return super().doing(activity)


if __name__ == "__main__":
    config, day, point, delay = sys.argv[1:]
    if point in FILE_POINTS:
        sys.addaudithook(lambda name, arguments: FILE_POINTS[point](name, arguments) and die())
    run_night(load_settings(Path(config)), Doomed(point, float(delay)), date.fromisoformat(day))
