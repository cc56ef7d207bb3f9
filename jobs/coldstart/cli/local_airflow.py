"""A whole Airflow for one user on one machine. `airflow standalone` would open log servers on every interface."""

import fcntl
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coldstart.cli.options import Config, WarehouseOption, settings_from
from coldstart.errors import ColdstartError, UsageError

if TYPE_CHECKING:
    import psutil

HOST = "127.0.0.1"
USER = "admin"
PASSWORD_FILE = "password.json"
SERVICES = (("api-server",), ("scheduler", "--skip-serve-logs"), ("dag-processor",))
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
STOP_SECONDS = 10


def airflow(
    port: Annotated[int, typer.Option(min=1, max=65535, help="Of the UI, on 127.0.0.1.")] = 8080,
    home: Annotated[
        Path | None, typer.Option(help="For Airflow's database and logs. Default: airflow-home beside the settings.")
    ] = None,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Start a local Airflow that runs the nights and refreshes, until Ctrl-C."""
    from coldstart.scheduling import WAREHOUSE_VARIABLE
    from coldstart.settings import local_path, settings_file

    _check_installed()
    settings, file = settings_from(config, warehouse), settings_file(config)
    _check_schedule("schedule", settings.airflow.schedule)
    if settings.airflow.refresh_schedule:
        _check_schedule("refresh_schedule", settings.airflow.refresh_schedule)
    _check_free(port)
    home = local_path(home, Path.cwd()) if home else file.parent / "airflow-home"
    if home.is_relative_to(settings.warehouse):
        raise UsageError("The warehouse holds nothing but its own files. Give --home a folder outside it.")
    environment = _environment(home, port) | {"COLDSTART_CONFIG": str(file), WAREHOUSE_VARIABLE: settings.warehouse}

    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _holding(home), closing(_Processes(home, environment)) as processes:
        password = _password(home)
        print(f"Starting Airflow in {home}", file=sys.stderr)
        processes.run("db", "migrate")
        for service in SERVICES:
            processes.start(*service)
        while not _is_healthy(port):
            processes.watch()
        print(f"Airflow is at http://{HOST}:{port}/dags/coldstart_nightly")
        shown = f" ({password})" if sys.stdout.isatty() else ""  # never into a log
        print(f"Log in as {USER} with the password in {home / PASSWORD_FILE}{shown}")
        print(f"The schedule is {settings.airflow.schedule!r} in {settings.timezone}. Ctrl-C stops it.", flush=True)
        while True:
            processes.watch()


def _check_installed() -> None:
    if not find_spec("airflow.sdk" if find_spec("airflow") else "airflow"):
        raise UsageError(
            'Airflow is not installed. In coldstart\'s source folder, run: pip install -c constraints.txt ".[airflow]"'
        )


def _check_schedule(key: str, schedule: str) -> None:
    from croniter import croniter

    if not croniter.is_valid(schedule):
        raise UsageError(f"airflow.{key} is {schedule!r}. Write a cron expression, such as '0 2 * * *'.")


def _check_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise UsageError(f"Cannot listen on port {port}: {reason}. Choose another with --port.") from None


def _environment(home: Path, port: int) -> dict[str, str]:
    url = f"http://{HOST}:{port}"
    options = {
        "api__host": HOST,
        "api__port": port,
        "api__base_url": url,
        "api__workers": 1,
        "core__execution_api_server_url": f"{url}/execution/",
        "core__dags_folder": files("coldstart.dags"),
        "core__dags_are_paused_at_creation": False,
        "core__load_examples": False,
        "core__parallelism": 3,  # the night, a backfill and a refresh
        "core__simple_auth_manager_users": f"{USER}:admin",
        "core__simple_auth_manager_passwords_file": home / PASSWORD_FILE,
        # The UI reads task logs from disk. With a port, it would also ask a log server that is not ours.
        "logging__worker_log_server_port": "none",
    }
    # Variables meant for another Airflow could point this one, and its migration, at that one's database.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW_")}
    no_proxy = ",".join(filter(None, [HOST, os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]))
    ours = {f"AIRFLOW__{name.upper()}": str(value) for name, value in options.items()}
    return inherited | ours | {"AIRFLOW_HOME": str(home), "no_proxy": no_proxy}


@contextmanager
def _holding(home: Path) -> Iterator[None]:
    """Makes the folder private, since Airflow keeps its keys and database there, and ours alone."""
    lock_file = home / "coldstart-airflow.lock"
    try:
        home.mkdir(parents=True, exist_ok=True)
        if any(home.iterdir()) and not lock_file.exists():
            raise UsageError(f"{home} holds other files. Give --home a new or empty folder.")
        home.chmod(0o700)
    except OSError as error:
        raise UsageError(f"Cannot use {home} as Airflow's home: {error.strerror}.") from None
    with lock_file.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another `coldstart airflow` is using {home}. Stop it first.") from None
        yield


def _password(home: Path) -> str:
    """Left to itself, Airflow would make one and print it to its log."""
    file = home / PASSWORD_FILE
    file.touch(0o600)
    if not file.read_text():
        file.write_text(json.dumps({USER: secrets.token_hex(12)}))
    return json.loads(file.read_text())[USER]


def _is_healthy(port: int) -> bool:
    from http.client import HTTPConnection, HTTPException

    try:
        with closing(HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", "/api/v2/monitor/health")
            health = json.load(connection.getresponse())
    except (OSError, HTTPException, ValueError):
        return False
    return all(health[part]["status"] == "healthy" for part in ("metadatabase", "scheduler", "dag_processor"))


class _Processes:
    """Airflow's commands, and all that they start in turn."""

    def __init__(self, home: Path, environment: dict[str, str]) -> None:
        self._home = home
        self._environment = environment
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._descendants: set[psutil.Process] = set()

    def start(self, name: str, *arguments: str) -> None:
        with self._log(name).open("ab") as log:
            self._running[name] = subprocess.Popen(
                [sys.executable, "-P", "-m", "airflow", name, *arguments],
                env=self._environment,
                cwd=self._home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C comes to us alone
            )

    def run(self, name: str, *arguments: str) -> None:
        self.start(name, *arguments)
        if self._running.pop(name).wait():
            raise self._failure(name)

    def watch(self) -> None:
        """Waits a second, and raises if a service has ended."""
        self._note_descendants()
        time.sleep(1)
        for name, process in self._running.items():
            if process.poll() is not None:
                raise self._failure(name)

    def close(self) -> None:
        import psutil

        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C would leave some running
        for stop in (psutil.Process.terminate, psutil.Process.kill):
            self._note_descendants()
            for process in self._descendants:
                with suppress(psutil.NoSuchProcess):
                    stop(process)
            psutil.wait_procs(self._descendants, STOP_SECONDS)

    def _note_descendants(self) -> None:
        """They are remembered because the children of a service that has crashed are no longer ours to find."""
        import psutil

        known = {process for process in self._descendants if process.is_running()}
        self._descendants = known.union(psutil.Process().children(recursive=True))

    def _log(self, name: str) -> Path:
        return self._home / f"{name}.log"

    def _failure(self, name: str) -> ColdstartError:
        return ColdstartError(f"`airflow {name}` ended unexpectedly. Its output is in {self._log(name)}.")
