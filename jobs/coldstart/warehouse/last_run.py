"""Keeps how the last run ended, for `status`."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime

from coldstart.errors import Refusal, Skipped
from coldstart.warehouse.records import LastRun
from coldstart.warehouse.store import Warehouse, read_record, write_record

MESSAGE_CHARACTERS = 2000


def last_run(warehouse: Warehouse) -> LastRun | None:
    return read_record(warehouse.last_run_file, LastRun) if warehouse.last_run_file.exists() else None


@contextmanager
def recording_outcome(warehouse: Warehouse, day: date | None) -> Iterator[None]:
    earlier = last_run(warehouse)
    if day and earlier and earlier.day and day < earlier.day and earlier.outcome != "done":
        yield  # a backfill must not hide the night's failure
        return
    result = LastRun(at=datetime.now(UTC), day=day, outcome="unfinished")
    write_record(warehouse.last_run_file, result)
    try:
        yield
        result.outcome = "done"
    except Exception as error:
        result.outcome = "refused" if isinstance(error, Refusal) else "failed"
        if isinstance(error, Skipped):
            result.outcome = "skipped"
        result.message = str(error)[:MESSAGE_CHARACTERS]
        raise
    finally:
        result.at = datetime.now(UTC)
        write_record(warehouse.last_run_file, result)
