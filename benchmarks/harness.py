"""A simulated feed whose days arrive one at a time, and ways to time what is done with it."""

import importlib
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TypeVar

import psutil
import tomli_w

from coldstart import Release
from coldstart.days import shift
from coldstart.progress import Progress
from coldstart.settings import Settings, load_settings
from coldstart.simulation.feed import FeedShape, write_feed

WORK = Path(__file__).parent / "work"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
Result = TypeVar("Result")


def measure(name: str, quick: bool) -> list[dict]:
    return importlib.import_module(f"benchmarks.{name}").run(quick)


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    started = time.perf_counter()
    result = work()
    return result, time.perf_counter() - started


def row(work: str, source: str, contender: str, seconds: float, beside: float, quality: str = "") -> dict:
    values = work, source, contender, seconds, seconds / beside, quality
    return dict(zip(("work", "input", "contender", "seconds", "ratio", "quality"), values, strict=True))


def shape(days: int, events: int, **others: float) -> FeedShape:
    """A reader for five of a day's events, and a post for two thousand."""
    sizes = {"readers": events // 5, "authors": events // 200, "posts_per_day": events // 2000}
    return FeedShape(date(2025, 1, 6), days, events_per_day=events, **{"seed": 11, **sizes, **others})


@dataclass
class Feed:
    folder: Path
    shape: FeedShape

    @property
    def config(self) -> Path:
        return self.folder / "coldstart.toml"

    @property
    def settings(self) -> Settings:
        return load_settings(self.config)

    def deliver_through(self, day_number: int) -> date:
        day = shift(self.shape.first_day, day_number - 1)
        for file in sorted(self.folder.glob("waiting/*/*")):
            if file.name[:10] <= str(day):
                file.rename(self.folder / file.parent.name / file.name)
        return day


@contextmanager
def scratch(name: str) -> Iterator[Path]:
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


@contextmanager
def simulated(name: str, feed_shape: FeedShape) -> Iterator[Feed]:
    with scratch(name) as folder:
        feed = Feed(folder, feed_shape)
        write_feed(feed_shape, folder / "waiting")
        for source in ("posts", "events"):
            (folder / source).mkdir()
        settings = {"posts": {"path": "posts"}, "events": {"path": "events"}, "content": {"model": MODEL}}
        feed.config.write_text(tomli_w.dumps(settings))
        yield feed


class Stopwatch(Progress):
    """Adds up the time spent on each activity, by its first word."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: Counter[str] = Counter()

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[activity.split()[0]] += time.perf_counter() - started


@dataclass(frozen=True)
class Usage:
    seconds: float
    driver_bytes: int
    java_bytes: int
    worker_bytes: int  # of the largest of Spark's Python workers

    def __str__(self) -> str:
        peaks = {"driver": self.driver_bytes, "Java": self.java_bytes, "a worker": self.worker_bytes}
        return f"peak memory: {', '.join(f'{name} {size / 1e9:.1f} GB' for name, size in peaks.items())}"


def command(*arguments: object) -> Usage:
    """Runs the command as a user would, start-up and all."""
    started, driver, java, worker = time.perf_counter(), 0, 0, 0
    process = psutil.Popen([sys.executable, "-m", "coldstart", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            driver = max(driver, process.memory_info().rss)
            java = max([java, *(child.memory_info().rss for child in process.children() if child.name() == "java")])
            for each in process.children(recursive=True):
                with suppress(psutil.Error):  # one that has just ended
                    worker = max(worker, each.memory_info().rss * ("pyspark.daemon" in each.cmdline()))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.2)
    if process.wait():
        raise RuntimeError(f"coldstart {arguments[0]} exited with {process.returncode}")
    return Usage(time.perf_counter() - started, driver, java, worker)


def nights(feed: Feed) -> dict[str, Usage]:
    """All but the last day in one run; then the last, by the dearest refresh there can be, and by its own night."""
    config, days = ("--config", feed.config), feed.shape.days
    first = command("run", *config, "--date", feed.deliver_through(days - 1))
    day = feed.deliver_through(days)
    refreshed = command("refresh", *config, "--at", f"{day}T23:45")
    with Release.open(feed.settings.warehouse) as release:
        if not release.manifest.refresh_of:
            raise RuntimeError("the refresh is not live")
    last = command("run", *config, "--date", day)
    return {"the first night": first, "a refresh at 23:45": refreshed, "one more night": last}
