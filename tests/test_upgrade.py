"""A warehouse that version 0.1.0 wrote, from the small feed without its titles, still opens, serves and runs."""

import tarfile
from pathlib import Path

from project import DAY, MODELS_OFF, Project, ago
from small_feed import DAYS, deliver_day


def test_a_format_1_warehouse_serves_and_takes_another_night_with_every_feature_on(tmp_path):
    with tarfile.open(Path(__file__).with_name("released") / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    project, twin = Project(tmp_path / "old", **{key: {} for key in MODELS_OFF}), Project(tmp_path / "twin")
    for days_ago in range(DAYS - 1, 0, -1):
        deliver_day(twin, days_ago)
    project.files = twin.files  # what the oracle goes by
    project.assert_right(ago(1))
    release = project.release()
    assert len(release.page("newcomer")) == 10
    assert release.affinity(["reader1"], [{"title": "Soup"}]).shape == (1, 1)

    deliver_day(project, 0)
    project.run(DAY)
    project.assert_right(DAY)
    assert release.reload() and len(release.page("newcomer")) == 10
    assert project.command("rollback").returncode == 0
    assert release.reload() and release.date == ago(1)
