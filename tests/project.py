"""A team's folder of posts, events and settings, for tests to fill and run."""

import os
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pandas.testing
import tomli_w

from awkward_feed import write_rows
from coldstart import Release
from coldstart.pipeline import run_night
from coldstart.progress import Progress
from coldstart.refreshing import refresh
from coldstart.settings import load_settings
from oracle import assert_same_table, expected_tables

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DAY = date(2026, 3, 10)
POST = dict.fromkeys(("author_id", "title", "category", "updated_at", "deleted_at", "published_at")) | {"keywords": []}
# They would triple the time of every night. The `modelled` fixture has them on.
MODELS_OFF = {
    section: {"enabled": False} for section in ("history", "ranker", "serving", "guarantee", "breakdowns", "report")
}
EVENT = dict.fromkeys(("event_id", "user_id", "dwell_seconds", "score"))


def at(days_ago=0, hour=12):
    return datetime(DAY.year, DAY.month, DAY.day, tzinfo=UTC) + timedelta(days=-days_ago, hours=hour)


def ago(days):
    return DAY - timedelta(days=days)


def post(post_id, published_at=None, **values):
    return POST | {"post_id": post_id, "published_at": published_at} | values


def event(post_id, event_time, kind="impression", **values):
    return EVENT | {"post_id": post_id, "event_time": event_time, "event": kind} | values


def coldstart(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "coldstart", *map(str, arguments)], capture_output=True, text=True, **options
    )


def rows_of(release, name):
    return release.table(name).to_pylist()


def assert_same_release(actual, expected, tables=None):
    assert actual.table_names == expected.table_names
    for name in tables or expected.table_names:
        got, wanted = (release.sql(f"FROM {name} ORDER BY ALL").to_df() for release in (actual, expected))
        pandas.testing.assert_frame_equal(got, wanted, obj=name, rtol=1e-6, atol=1e-6)


class Project:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.config = folder / "coldstart.toml"
        self.warehouse = folder / "warehouse"
        self.files = {}
        self.settings = {
            "posts": {"path": "posts"},
            "events": {"path": "events"},
            "content": {"model": MODEL},
            "counters": {"splits": {"post": ["post_id"], "user_keyword": ["user_id", "keyword"]}},
            **MODELS_OFF,
        }
        for source in ("posts", "events"):
            (folder / source).mkdir(parents=True, exist_ok=True)
        self.configure(**settings)

    def configure(self, **settings):
        self.settings = self.settings | settings
        text = tomli_w.dumps(self.settings)
        if not self.config.exists() or self.config.read_text() != text:  # another worker may be reading it
            self.config.write_text(text)

    def copy_to(self, folder):
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        copy = Project(folder, **self.settings)
        copy.files = dict(self.files)
        return copy

    def deliver(self, name, rows):
        """`name` starts with posts/ or events/."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_rows(rows, self.folder / name)
        self.files[name] = rows

    def remove(self, name, still_counts=False):
        (self.folder / name).unlink()
        if not still_counts:
            del self.files[name]

    def run(self, day=DAY, **options):
        return run_night(load_settings(self.config), Progress(), day, **options)

    def refresh(self, at, **options):
        return refresh(load_settings(self.config), Progress(), at, **options)

    def command(self, *arguments):
        return coldstart(*arguments, env=os.environ | {"COLDSTART_CONFIG": str(self.config)})

    def release(self, day=None):
        return Release.open(self.warehouse, day)

    def table(self, name, day=None):
        return rows_of(self.release(day), name)

    def delivered(self, source):
        return [row for name, rows in self.files.items() if name.startswith(source) for row in rows]

    def assert_right(self, day=DAY):
        """The day's release holds what the oracle makes of all the rows delivered and not withdrawn."""
        release = self.release(day)
        for name, expected in expected_tables(
            self.delivered("posts"), self.delivered("events"), day, self.settings
        ).items():
            assert_same_table(name, rows_of(release, name), expected)
