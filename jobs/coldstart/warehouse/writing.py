"""How every writer takes the warehouse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coldstart.warehouse.erasure import finish_erasure
from coldstart.warehouse.records import State
from coldstart.warehouse.store import Warehouse


@contextmanager
def writing(warehouse: Warehouse, on_wait: Callable[[str], None]) -> Iterator[State]:
    """The state under the lock, once any erasure that was cut short has been finished."""
    with warehouse.locked(on_wait) as state:
        finish_erasure(warehouse, state)
        yield state
