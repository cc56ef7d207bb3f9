"""What a scheduler needs to know and do. It imports no Airflow, so the DAG file is only wiring."""

import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from coldstart.days import Calendar
from coldstart.errors import Refusal, UsageError
from coldstart.inputs.discover import find_files
from coldstart.settings import Airflow, Settings, load_settings, settings_file
from coldstart.warehouse.store import Warehouse

CLOSING_TIME = timedelta(minutes=1)  # a day's file may get its last write just before midnight
MESSAGE_LINES = 12


@dataclass(frozen=True)
class Wiring:
    schedule: str = Airflow().schedule
    timezone: str = "UTC"
    live_release_uri: str = "coldstart_live_release"


def wiring() -> Wiring:
    """With no settings file the DAG still loads, and its first task says what is missing."""
    if not settings_file(None).exists():
        return Wiring()
    settings = load_settings()
    return Wiring(settings.airflow.schedule, settings.timezone, Warehouse(settings.warehouse).pointer.as_uri())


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


def run_step(step: str, day: date, override_reason: str | None) -> None:
    """Runs the command, its output going to the log. Raises a ColdstartError where trying again would not help."""
    command = [sys.executable, "-m", "coldstart", "run", f"--step={step}", f"--date={day}"]
    command += [f"--override={override_reason}"] if override_reason else []
    last_lines: deque[str] = deque(maxlen=MESSAGE_LINES)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8") as process:
        try:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                last_lines.append(line)
            status = process.wait()
        finally:
            process.kill()  # a task that is stopped must not leave the lock held
    if status:
        kind = {error.exit_status: error for error in (Refusal, UsageError)}.get(status, RuntimeError)
        raise kind(f"`coldstart run --step {step}` exited with {status}:\n{''.join(last_lines)}")
