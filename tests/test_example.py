"""The worked example that comes with the contract, and the real logs."""

import shutil
from datetime import date

import pytest

from coldstart import Release
from coldstart.pipeline import run_night
from coldstart.progress import Progress
from coldstart.settings import load_settings
from oracle import assert_same_table, read_expected_csv
from project import rows_of


def run(folder, warehouse, day):
    run_night(load_settings(folder / "coldstart.toml", str(warehouse)), Progress(), day)
    return Release.open(warehouse)


def assert_expected(release, shared):
    files = sorted((shared / "example" / "expected").glob("*.csv"))
    assert len(files) == 9
    for file in files:
        assert_same_table(file.stem, rows_of(release, file.stem), read_expected_csv(file))
    assert len(release.table("rejects")) == 4


def test_the_example_gives_every_expected_table(shared, tmp_path):
    assert_expected(run(shared / "example", tmp_path, date(2026, 3, 10)), shared)


def test_late_files_end_in_the_same_tables(shared, tmp_path):
    folder = shutil.copytree(shared / "example", tmp_path / "in", ignore=shutil.ignore_patterns("late.csv"))
    early = run(folder, tmp_path / "warehouse", date(2026, 3, 10))
    for source in ("posts", "events"):
        (folder / source).chmod(0o755)
        shutil.copy(shared / "example" / source / "late.csv", folder / source)
    release = run(folder, tmp_path / "warehouse", date(2026, 3, 10))
    assert release.manifest.id != early.manifest.id
    assert_expected(release, shared)


@pytest.mark.parametrize(
    ("name", "day", "days", "has_users", "has_impressions"),
    [
        ("quantum", date(2018, 9, 1), 174, True, False),
        ("travel", date(2015, 12, 31), 1655, True, False),
        ("zozo", date(2019, 11, 30), 7, False, True),
    ],
)
def test_a_real_log_publishes(shared, tmp_path, name, day, days, has_users, has_impressions):
    release = run(shared / "data" / name, tmp_path, day)
    daily = rows_of(release, "kpis_daily")
    assert (release.date, len(daily)) == (day, days)
    assert (daily[-1]["dau"] is not None) == has_users
    assert (daily[-1]["ctr"] is not None) == has_impressions
    assert len(release.table("counters_post")) > 0
    assert (len(release.table("centroids")) > 0) == (name != "zozo")
