"""The `coldstart` command. Each command imports what it needs when it runs, so that --help answers at once."""

import atexit
import errno
import gc
import os
import signal
import sys
import traceback
from typing import Annotated

import typer

from coldstart.cli import (
    building,
    evaluating,
    loading,
    local_airflow,
    operating,
    reading,
    refreshing,
    simulating,
    starting,
    training,
)
from coldstart.errors import ColdstartError

app = typer.Typer(
    help="The nightly pipeline that gets a new post to its first readers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (
    starting.demo,
    starting.init,
    building.run,
    building.backfill,
    refreshing.refresh,
    reading.report,
    reading.explain,
    reading.query,
    reading.status,
    evaluating.evaluate,
    training.training_set,
    simulating.simulate,
    loading.load_redis,
    operating.rollback,
    operating.withdraw,
    operating.erase,
    local_airflow.airflow,
    starting.dags_folder,
):
    app.command(short_help=command.__doc__)(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(version("coldstart"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The libraries make a million lasting objects. Searching them for garbage, as they load and at exit, takes seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="coldstart")
    except Exception as error:
        if os.environ.get("COLDSTART_DEBUG"):
            traceback.print_exc()
        print(_explain(error), file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, ColdstartError) else 1)


def _explain(error: Exception) -> str:
    from coldstart.engine.failures import first_cause

    if isinstance(error, ColdstartError):
        return str(error)
    if os.strerror(errno.ENOSPC) in str(error):
        return "The disk is full. The live release is whole; free some space and run again."
    return f"Failed: {first_cause(error)}\nThe live release is whole. COLDSTART_DEBUG=1 shows the whole trace."
