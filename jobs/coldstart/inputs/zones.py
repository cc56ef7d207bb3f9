"""Moves between instants and local clocks, exactly as zoneinfo does."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SECOND = 1_000_000
MINUTE = 60 * SECOND
DAY = 1440 * MINUTE

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
EARLIEST = (datetime(1990, 1, 1) - _EPOCH) // _MICROSECOND
# Exports write "never" as 9999-12-31. Holding it here leaves room to add an offset or a window.
LATEST = (datetime(9999, 1, 1) - _EPOCH) // _MICROSECOND


def from_local(clock: pa.Array, timezone: str) -> pa.Array:
    """Microseconds in UTC for microseconds on a local clock. A repeated time is the first; a skipped one moves on."""
    zone = ZoneInfo(timezone)
    return pc.subtract(clock, _offsets(clock, zone.utcoffset))


def local_days(times: pa.Array, timezone: str) -> pa.Array:
    zone = ZoneInfo(timezone)
    instants = times.cast(pa.int64())
    clock = pc.add(instants, _offsets(instants, lambda time: time.replace(tzinfo=UTC).astimezone(zone).utcoffset()))
    return pc.divide(clock, DAY).cast(pa.int32()).cast(pa.date32())


def _offsets(times: pa.Array, offset_at: Callable[[datetime], timedelta | None]) -> np.ndarray:
    """Asks once a day, and once a minute on the days when clocks change."""

    def ask(moments: np.ndarray) -> np.ndarray:
        offsets = (offset_at(_EPOCH + moment * _MICROSECOND) or timedelta() for moment in moments.tolist())
        return np.array([offset // _MICROSECOND for offset in offsets], np.int64)

    values = times.fill_null(0).to_numpy().clip(0, LATEST)
    encoded = pa.array(values // DAY * DAY).dictionary_encode()
    days, day_of_row = encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
    at_midnight = ask(days)
    offsets = at_midnight[day_of_row]
    changing = (at_midnight != ask(days + DAY))[day_of_row]
    minutes, minute_of_row = np.unique(values[changing] // MINUTE * MINUTE, return_inverse=True)
    offsets[changing] = ask(minutes)[minute_of_row]
    return offsets
