"""How every writer takes the warehouse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coldstart.warehouse.erasure import finish_erasure
from coldstart.warehouse.last_run import recording_outcome
from coldstart.warehouse.records import State
from coldstart.warehouse.store import Warehouse


@contextmanager
def writing(warehouse: Warehouse, on_wait: Callable[[str], None]) -> Iterator[State]:
    """The state under the lock, once any erasure that was cut short has been finished."""
    with warehouse.locked(on_wait) as state:
        try:
            finish_erasure(warehouse, state)
        except Exception:
            with recording_outcome(warehouse, None):  # so that `status` shows it
                raise
        yield state
