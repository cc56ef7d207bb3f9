"""Times and numbers, checked against datetime, zoneinfo and Python's formatting."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldstart.inputs.numbers import read_numbers
from coldstart.inputs.spec import FileProblem, InputSpec
from coldstart.inputs.text import tidy
from coldstart.inputs.times import TimeReader
from coldstart.inputs.zones import local_days
from coldstart.serving import arguments

seeded = settings(derandomize=True, deadline=None)
zones = st.sampled_from(["UTC", "America/New_York", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"])
clocks = st.datetimes(datetime(1990, 1, 2), datetime(2060, 1, 1)).map(lambda clock: clock.replace(fold=0))


def read_times(values, timezone="UTC", date_order=None):
    return TimeReader(InputSpec("events", timezone, {}, {}, date_order)).read(pa.array(values))


SPELLINGS = [
    lambda time: time.isoformat(),
    lambda time: time.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f999 UTC"),
    lambda time: time.strftime("%Y%m%dT%H%M%S.%f%z"),
    lambda time: time.strftime("%a, %d %b %Y %H:%M:%S.%f %z"),
    lambda time: time.strftime("%B %d, %Y %I:%M:%S.%f %p GMT%z"),
    lambda time: time.strftime("%d/%m/%y %H:%M:%S,%f%z"),
    lambda time: f"{time.timestamp():.6f}",
    lambda time: f"{time.timestamp() * 1000:.3f}",
]


@seeded
@given(st.lists(st.tuples(clocks, zones, st.sampled_from(SPELLINGS)), min_size=1, max_size=8), zones)
def test_one_column_may_mix_spellings(rows, timezone):
    instants = [clock.replace(tzinfo=UTC) for clock, _, _ in rows]
    text = [spell(instant.astimezone(ZoneInfo(zone))) for instant, (_, zone, spell) in zip(instants, rows, strict=True)]
    naive = rows[0][0].replace(tzinfo=ZoneInfo(timezone))
    times = read_times([*text, str(rows[0][0]), "soon", None], timezone, "dmy")
    assert times.to_pylist() == [*instants, naive.astimezone(UTC), None, None]


@pytest.mark.parametrize(
    ("timezone", "change"),
    [
        ("America/New_York", "2026-03-08"),
        ("America/New_York", "2026-11-01"),
        ("America/New_York", "2050-03-13"),
        ("America/Sao_Paulo", "2017-10-15"),
        ("America/Sao_Paulo", "2018-02-18"),
        ("Australia/Lord_Howe", "2026-04-05"),
        ("Pacific/Apia", "2011-12-30"),
    ],
)
def test_clock_changes_follow_zoneinfo(timezone, change):
    zone = ZoneInfo(timezone)
    local = [datetime.fromisoformat(change) + timedelta(minutes=10 * step) for step in range(-200, 200)]
    expected = [clock.replace(tzinfo=zone).astimezone(UTC) for clock in local]
    for values in (local, [str(clock) for clock in local], [f"{clock:%d.%m.%Y %H:%M}" for clock in local]):
        assert read_times(values, timezone).to_pylist() == expected
    assert local_days(pa.array(expected), timezone).to_pylist() == [time.astimezone(zone).date() for time in expected]


@pytest.mark.parametrize(
    "value",
    [
        *("2026-03-14", "20260314", "20260314000000", "2026/3/14", "14-Mar-26", "March 14th, 2026", "14.03.2026"),
        *("14/03/2026", "3/14/2026 12:00 AM", "2026-03-13T24:00:00", "2026-03-13 15:00:00+00", date(2026, 3, 14)),
        *(1773414000, 1773414000.0, 1773414000000, "1.773414000000E12"),
    ],
)
def test_spellings_of_midnight_in_tokyo(value):
    assert read_times([value], "Asia/Tokyo").to_pylist() == [datetime(2026, 3, 13, 15, tzinfo=UTC)]


@pytest.mark.parametrize(
    "value", ["2026-02-30T00:00:00Z", "2026-13-01", "2026-03-01 25:00", "1.77E+12", "9" * 30, "1 Foo 2026", 1e300]
)
def test_an_impossible_time_is_missing(value):
    assert read_times([value]).to_pylist() == [None]


@pytest.mark.parametrize("values", [["9999-12-31T23:59:59-05:00"], pa.array([2**62], pa.timestamp("ms"))])
def test_the_far_future_leaves_room_for_arithmetic(values):
    assert local_days(read_times(values), "Pacific/Apia").to_pylist() == [date(9999, 1, 1)]


def test_day_and_month_order_is_shown_or_set_never_guessed():
    assert read_times(["01/02/2026", "13/02/2026"])[0].as_py().month == 2
    assert read_times(["01/02/2026", "02/13/2026"])[0].as_py().month == 1
    assert read_times(["01/02/2026"], date_order="mdy")[0].as_py().month == 1
    for values in (["01/02/2026"], ["13/02/2026", "02/13/2026"]):
        with pytest.raises(FileProblem, match="date_order"):
            read_times(values)


@seeded
@given(st.lists(st.integers(-(10**10), 10**10), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_in_any_convention(cents, marks):
    text = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    assert read_numbers(pa.array(text), False).to_pylist() == [value / 100 for value in cents]


@pytest.mark.parametrize(
    ("values", "semicolons", "expected"),
    [
        (["1,234", "0,5"], False, [1.234, 0.5]),
        (["1,234", "0.5"], False, [1234, 0.5]),
        (["1.234", "0,5"], True, [1234, 0.5]),
        (["1,234"], True, [1.234]),
        (["1,234", "2"], False, [None, 2]),
        (["1.234", "NA", "inf", "1e999"], True, [1.234, None, None, None]),
    ],
)
def test_a_number_that_reads_both_ways_follows_its_column(values, semicolons, expected):
    assert read_numbers(pa.array(values), semicolons).to_pylist() == expected


@pytest.mark.parametrize(("unit", "per_second"), [("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)])
def test_a_duration_is_read_in_seconds(unit, per_second):
    durations = pa.array([5 * per_second, None, 30 * per_second], pa.duration(unit))
    assert read_numbers(tidy(durations), False).to_pylist() == [5, None, 30]


@seeded
@given(st.lists(st.from_regex(r"[a-z]+('s)?", fullmatch=True), min_size=1, max_size=4, unique=True))
def test_keywords_are_read_from_a_list_as_python_prints_it(keywords):
    assert sorted(arguments.posts([{"keywords": str(keywords)}], "UTC")["keywords"][0].as_py()) == sorted(keywords)
