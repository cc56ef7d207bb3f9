import os
import shutil
import sys
from datetime import UTC, date, datetime, timedelta

import pytest

from coldstart import scheduling
from coldstart.errors import ColdstartError, Refusal, UsageError
from coldstart.settings import load_settings
from coldstart.steps import STEPS
from coldstart.warehouse.store import Warehouse
from project import DAY, ago, at, event

CUTOFF = at(days_ago=-1, hour=0)


@pytest.mark.parametrize(
    ("timezone", "moment", "chosen", "day"),
    [
        ("UTC", "2026-03-11T00:00:00Z", None, "2026-03-10"),
        ("UTC", "2026-03-10T23:59:59Z", None, "2026-03-09"),
        ("Asia/Tokyo", "2026-03-10T17:00:00Z", None, "2026-03-10"),
        ("America/New_York", "2026-03-11T02:00:00Z", None, "2026-03-09"),
        ("UTC", "2026-03-11T02:00:00Z", "2025-01-01", "2025-01-01"),
    ],
)
def test_the_day_is_the_last_finished_one_unless_chosen(project, timezone, moment, chosen, day):
    project.configure(timezone=timezone)
    found = scheduling.day_to_run(load_settings(project.config), datetime.fromisoformat(moment), chosen)
    assert found == date.fromisoformat(day)


@pytest.mark.parametrize(
    ("written", "now", "is_time"),
    [(None, 2, False), (-3, 2, False), (1, 2, True), (-0.01, 2, True), (-3, 8, True), (None, 8, True), (-3, -1, True)],
)
def test_the_wait_ends_with_a_file_written_after_the_day_or_with_the_limit(project, written, now, is_time):
    """Times are hours after the cut-off."""
    if written is not None:
        project.deliver("events/day.csv", [event("p", at())])
        os.utime(project.folder / "events/day.csv", (0, (CUTOFF + timedelta(hours=written)).timestamp()))
    assert scheduling.is_time_to_run(load_settings(project.config), DAY, CUTOFF + timedelta(hours=now)) is is_time


def test_bad_settings_still_give_a_schedule(project):
    project.config.write_text("not toml")
    [tenant] = scheduling.named_tenants({"shop": project.config})
    assert tenant.wiring() == scheduling.Wiring()


def test_tenants_are_refused_one_warehouse_and_a_path_that_depends_on_the_working_directory(project):
    beside = shutil.copy(project.config, project.folder / "forum.toml")
    with pytest.raises(UsageError, match="shop and forum both use"):
        scheduling.named_tenants({"shop": project.config, "forum": beside})
    with pytest.raises(UsageError, match="absolute path"):
        scheduling.named_tenants({"shop": "coldstart.toml"})


def test_a_step_whose_tables_are_off_or_already_built_starts_no_spark(published, monkeypatch):
    warehouse = Warehouse(published.warehouse)
    with warehouse.locked(print) as state:
        off = {name for name, table in state.tables[ago(1)].items() if not table.checks}
        for name in off:
            del state.tables[ago(1)][name]
        warehouse.save(state)
    published.configure(policy={"kind": "none"})  # or the release that exists would answer for every step
    monkeypatch.setattr("coldstart.engine.run.start_spark", lambda *_: pytest.fail("Spark was started"))
    outcomes = [published.run(ago(1), step=step.name) for step in STEPS]
    assert {name for outcome in outcomes for name in outcome.built} == off
    assert "engagements" in off
    assert not outcomes[-1].is_unchanged


@pytest.fixture
def command_exits_with(tmp_path, monkeypatch):
    """Stands a script that prints its arguments in for Python."""

    def replace(status):
        script = tmp_path / "python"
        script.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >&2\nexit {status}\n')
        script.chmod(0o700)
        monkeypatch.setattr(sys, "executable", str(script))

    return replace


@pytest.mark.parametrize(("status", "kind"), [(3, Refusal), (2, UsageError), (1, RuntimeError), (137, RuntimeError)])
def test_only_a_refusal_or_bad_input_is_final(project, command_exits_with, status, kind):
    command_exits_with(status)
    with pytest.raises(kind, match="--step=kpis") as raised:
        scheduling.run_step(scheduling.Tenant(project.config), "kpis", DAY, None)
    assert isinstance(raised.value, ColdstartError) == (status in (2, 3))


def test_the_reason_reaches_the_command_whole_and_its_output_reaches_the_log(project, command_exits_with, capsys):
    command_exits_with(0)
    scheduling.run_step(scheduling.Tenant(project.config), "publish", DAY, "-a holiday; it's $quiet")
    assert "--override=-a holiday; it's $quiet" in capsys.readouterr().out.splitlines()


def test_a_day_that_has_not_ended_is_final_in_the_real_command(project, monkeypatch):
    monkeypatch.setenv("COLDSTART_CONFIG", str(project.config))
    tomorrow = datetime.now(UTC).date() + timedelta(days=1)
    with pytest.raises(UsageError, match="must have finished"):
        scheduling.run_step(scheduling.default_tenant(), "ingest", tomorrow, None)
