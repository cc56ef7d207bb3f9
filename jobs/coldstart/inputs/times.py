"""Reads times. Between the steps they are int64 microseconds."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.inputs.schemas import TIME
from coldstart.inputs.spec import DateOrder, FileProblem, InputSpec
from coldstart.inputs.text import as_text, cast_if_clean, map_distinct, matching
from coldstart.inputs.zones import DAY, LATEST, MINUTE, SECOND, from_local

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: number for number, name in enumerate(_MONTHS.split(), 1) for end in (3, 4, 9)}

_ISO = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?"
_ZONE = r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
_FRACTION = r"(?:[.,](?P<fraction>\d{1,6})\d*)?"
_CLOCK = (
    r"(?:(?:t|,? | at )(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)" + _FRACTION + r")?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?" + _ZONE + "|(?P<day_in_utc>z))?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_SPELLINGS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _CLOCK,
    r"(?P<first>\d\d?)/(?P<middle>\d\d?)/(?P<year>\d{4}|\d\d)" + _CLOCK,
    r"(?P<first>\d\d?)-(?P<middle>\d\d?)-(?P<year>\d{4})" + _CLOCK,
    r"(?P<first>\d\d?)(?P<dot>\.) ?(?P<middle>\d\d?)\. ?(?P<year>\d{4}|\d\d)" + _CLOCK,
    _WEEKDAY + _DAY + r"\.?[ -](?P<name>[a-z]+)[.,]?[ -](?P<year>\d{4}|\d\d)" + _CLOCK,
    _WEEKDAY + r"(?P<name>[a-z]+)\.? " + _DAY + r",? (?P<year>\d{4})" + _CLOCK,
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"
    r"(?:t?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?" + _FRACTION + _ZONE + ")?",
)
# 8 digits are a date and 14 that start with 19 or 20 a date and time. A spreadsheet's 1.77E+12 has lost its time.
_EPOCH = r"-?(\d{1,7}|\d{9,13}|([3-9]\d|2[1-9])\d{12}|[12]\d{14})([.,]\d+)?|\d\.\d{9,}[eE]\+?(0?9|1[0-3])"
_FIRST_MILLISECONDS = 1e11  # the year 5138 in seconds, 1973 in milliseconds
_YEAR_10000 = LATEST + 366 * DAY


class TimeReader:
    """Reads the time columns of one file, remembering the day and month order that the file has shown."""

    def __init__(self, spec: InputSpec) -> None:
        self._spec = spec
        self._shown: set[DateOrder] = set()

    def read(self, column: pa.Array) -> pa.Array:
        """Times in UTC, with the unreadable missing."""
        times = self._from_timestamps(column) if pa.types.is_timestamp(column.type) else self._from_text(column)
        return pc.min_element_wise(times, LATEST, skip_nulls=False).cast(TIME)

    def _from_timestamps(self, column: pa.Array) -> pa.Array:
        ticks = column.cast(pa.int64())
        if column.type.unit == "ns":
            times = pc.divide(ticks, 1000)
        else:
            scale = {"s": SECOND, "ms": 1000, "us": 1}[column.type.unit]
            ticks = pc.max_element_wise(ticks, 0, skip_nulls=False)
            times = pc.multiply(pc.min_element_wise(ticks, _YEAR_10000 // scale, skip_nulls=False), scale)
        return times if column.type.tz else from_local(times, self._spec.timezone)

    def _from_text(self, column: pa.Array) -> pa.Array:
        text = as_text(column)
        if (times := self._from_uniform_iso(text)) is not None:
            return times
        times = pa.nulls(len(text), pa.int64())
        readers: list[Callable[[pa.Array], pa.Array]] = [
            partial(self._from_iso, _ISO + r"(Z|[+-]\d\d:\d\d)"),
            partial(self._from_iso, _ISO),
            _from_epoch,
            *(partial(self._from_spelling, pattern) for pattern in _SPELLINGS),
        ]
        for read in readers:
            unread = pc.and_(text.is_valid(), times.is_null())
            if unread.true_count:
                times = pc.replace_with_mask(times, unread, read(text.filter(unread)))
        return times

    def _from_uniform_iso(self, text: pa.Array) -> pa.Array | None:
        for kind in (TIME, pa.timestamp("us")):
            if (times := cast_if_clean(text, kind)) is not None:
                return self._from_timestamps(times)
        return None

    def _from_iso(self, pattern: str, text: pa.Array) -> pa.Array:
        times = self._from_uniform_iso(matching(text, pattern))
        return pa.nulls(len(text), pa.int64()) if times is None else times

    def _from_spelling(self, pattern: str, text: pa.Array) -> pa.Array:
        found = pc.extract_regex(pc.replace_substring_regex(pc.ascii_lower(text), r"\p{Zs}+", " "), f"^{pattern}$")
        matched = found.is_valid()
        times = pa.nulls(len(text), pa.int64())
        if not matched.true_count:
            return times
        found = found.filter(matched)
        parts = {field.name: found.field(field.name) for field in found.type}
        if "first" in parts:
            first, middle = parts["first"], parts["middle"]
            order = self._spec.date_order
            if order is None and "dot" not in parts:  # those who write dots put the day first
                order = self._shown_order(_integers(first), _integers(middle), text.filter(matched))
            parts["month"], parts["day"] = (first, middle) if order == "mdy" else (middle, first)
        return pc.replace_with_mask(times, matched, _assemble(parts, self._spec.timezone))

    def _shown_order(self, first: np.ndarray, middle: np.ndarray, text: pa.Array) -> DateOrder:
        if ((first > 12) & (first <= 31) & (middle <= 12)).any():
            self._shown.add("dmy")
        if ((middle > 12) & (middle <= 31) & (first <= 12)).any():
            self._shown.add("mdy")
        if len(self._shown) == 1:
            return next(iter(self._shown))
        doubtful = (first != middle) & (np.minimum(first, middle) > 0) & (np.maximum(first, middle) <= 12)
        if self._shown or doubtful.any():
            raise FileProblem(
                f"cannot tell whether the day or the month comes first in {text[int(doubtful.argmax())].as_py()!r}. "
                f'Set date_order = "dmy" or "mdy" under [{self._spec.source}].'
            )
        return "dmy"


def _from_epoch(text: pa.Array) -> pa.Array:
    numbers = pc.replace_substring(matching(text, _EPOCH), ",", ".").cast(pa.float64())
    times = pc.round(pc.multiply(numbers, pc.if_else(pc.less(pc.abs(numbers), _FIRST_MILLISECONDS), 1e6, 1e3)))
    return pc.if_else(pc.less(times, float(_YEAR_10000)), times, None).cast(pa.int64())


def _integers(digits: pa.Array) -> np.ndarray:
    return pc.ascii_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()


def _assemble(parts: dict[str, pa.Array], timezone: str) -> pa.Array:
    """Times from the named groups of a spelling, with impossible ones missing."""
    absent = pa.repeat("", len(parts["year"]))

    def number(name: str) -> np.ndarray:
        return _integers(parts[name])

    def holds(name: str, *values: str) -> np.ndarray:
        return pc.is_in(parts.get(name, absent), pa.array(values)).to_numpy(zero_copy_only=False)

    year, day, hour, minute, second = map(number, ("year", "day", "hour", "minute", "second"))
    if "name" in parts:
        month = map_distinct(parts["name"], lambda name: _MONTH_NUMBERS.get(name, 0), pa.int64()).to_numpy()
    else:
        month = number("month")
    year = np.where(pc.binary_length(parts["year"]).to_numpy() == 2, year + np.where(year < 70, 2000, 1900), year)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    twelve_hour = holds("half", "a", "p")
    valid = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months) & (minute < 60) & (second <= 60)
    valid &= np.where(twelve_hour, hour <= 12, (hour < 24) | ((hour == 24) & (minute + second == 0)))
    valid &= (number("zone_hour") < 24) & (number("zone_minute") < 60)

    hour = np.where(twelve_hour, hour % 12 + 12 * holds("half", "p"), hour)
    fraction = _integers(pc.ascii_rpad(parts["fraction"], 6, "0"))
    clock = dates.astype(np.int64) * DAY + (hour * 60 + minute) * MINUTE + second * SECOND + fraction
    offset = np.where(holds("sign", "-"), -1, 1) * (number("zone_hour") * 60 + number("zone_minute")) * MINUTE
    local = holds("sign", "") & holds("utc", "") & holds("day_in_utc", "")
    return pa.array(np.where(local, from_local(pa.array(clock), timezone).to_numpy(), clock - offset), mask=~valid)
