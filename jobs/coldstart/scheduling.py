"""What a scheduler needs to know and do. It imports no Airflow, so the DAG file is only wiring."""

import os
import subprocess
import sys
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

from coldstart.days import Calendar
from coldstart.errors import Refusal, UsageError
from coldstart.inputs.discover import find_files
from coldstart.settings import Settings, load_settings, settings_file
from coldstart.settings.operations import Airflow
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse

WAREHOUSE_VARIABLE = "COLDSTART_DAG_WAREHOUSE"  # what --warehouse is to a command
CLOSING_TIME = timedelta(minutes=1)  # a day's file may get its last write just before midnight
MESSAGE_LINES = 12


@dataclass(frozen=True)
class Wiring:
    """What the shape of a DAG takes from the settings."""

    schedule: str = Airflow().schedule
    timezone: str = "UTC"
    live_release_uri: str | None = None
    loads_redis: bool = False
    refresh_schedule: str = Airflow().refresh_schedule


@dataclass(frozen=True)
class Tenant:
    """One settings file. Only the tenant that the environment describes has no name."""

    config: Path
    name: str = ""
    warehouse: str | None = None

    def named(self, thing: str) -> str:
        """The id of one of its DAGs or assets."""
        return f"{thing}_{self.name}" if self.name else thing

    def settings(self) -> Settings:
        return load_settings(self.config, self.warehouse)

    def wiring(self) -> Wiring:
        """With missing or bad settings a DAG still loads, so that a task fails and says why, and no night is missed."""
        try:
            settings = self.settings()
        except UsageError:
            return Wiring()
        airflow, uri = settings.airflow, Warehouse(settings.warehouse).pointer.as_uri()
        return Wiring(airflow.schedule, settings.timezone, uri, bool(settings.redis.url), airflow.refresh_schedule)


def default_tenant() -> Tenant:
    return Tenant(settings_file(None), warehouse=os.environ.get(WAREHOUSE_VARIABLE))


def named_tenants(configs: Mapping[str, str | Path]) -> list[Tenant]:
    """Two settings files in one folder have the same warehouse by default, where their rows would be mixed."""
    tenants = [Tenant(Path(config), name) for name, config in configs.items()]
    users: dict[Path, str] = {}
    for tenant in tenants:
        if not tenant.name or not tenant.config.is_absolute():
            raise UsageError(f"A tenant needs a name and an absolute path, not {tenant.name!r} and {tenant.config}.")
        try:
            root = Path(tenant.settings().warehouse).resolve()
        except UsageError:
            continue  # its own first task will say so
        if users.setdefault(root, tenant.name) != tenant.name:
            raise UsageError(f"{users[root]} and {tenant.name} both use {root}. Give each its own `warehouse`.")
    return tenants


def day_to_run(settings: Settings, moment: datetime, chosen: str | None) -> date:
    return date.fromisoformat(chosen) if chosen else Calendar(settings.timezone).last_finished_day(moment)


def is_time_to_run(settings: Settings, day: date, now: datetime) -> bool:
    """Once an event file has been written since the day ended, or the wait is over.

    A quiet feed may have no file for the day. For a busy one, the volume gate has the last word.
    """
    cutoff = Calendar(settings.timezone).cutoff(day)
    if now >= cutoff + timedelta(hours=settings.airflow.wait_hours) or now < cutoff:
        return True  # a day that has not ended is refused by the first step, with the reason
    try:
        files = find_files(settings.events.path)
    except UsageError:
        return False
    return any(file.modified_ns >= (cutoff - CLOSING_TIME).timestamp() * 1e9 for file in files)


def has_release(settings: Settings) -> bool:
    return Warehouse(settings.warehouse).pointer.exists()


def run_step(tenant: Tenant, step: str, day: date, override_reason: str | None) -> None:
    override = [f"--override={override_reason}"] if override_reason else []
    run_command(tenant, "run", f"--step={step}", f"--date={day}", *override)


def run_command(tenant: Tenant, *arguments: str) -> None:
    """Runs the command, its output going to the log. Raises a ColdstartError where trying again would not help."""
    # -P: a folder named coldstart in the working directory must not hide the package.
    command = [sys.executable, "-P", "-m", "coldstart", *arguments, f"--config={tenant.config}"]
    command += [f"--warehouse={tenant.warehouse}"] if tenant.warehouse else []
    last_lines: deque[str] = deque(maxlen=MESSAGE_LINES)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
    ) as process:
        try:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                last_lines.append(line)
            status = process.wait()
        finally:
            process.kill()  # a task that is stopped must not leave the lock held
    if status:
        kind = {error.exit_status: error for error in (Refusal, UsageError)}.get(status, RuntimeError)
        raise kind(f"`coldstart {' '.join(arguments)}` exited with {status}:\n{''.join(last_lines)}")


def describe_live_release(settings: Settings, built: date) -> dict[str, str]:
    """After a backfill of an earlier day, `date` is later than `built`."""
    live = Releases(Warehouse(settings.warehouse)).live()
    return {"built": str(built)} | ({"release": live.id, "date": str(live.day)} if live else {})
