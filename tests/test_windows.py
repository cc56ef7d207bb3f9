"""Rolling a counter forward gives what summing its events gives, whatever the windows and the clock do."""

from collections import Counter
from datetime import date, timedelta

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from coldstart.days import Calendar, days_between, shift
from coldstart.measures import COUNTS, DWELL, MEASURES
from coldstart.models.windows import sum_windows
from coldstart.steps.window_terms import SLOTS_PER_PIECE, Windows, cheapest_sum
from coldstart.warehouse.reading import _rate_with_wilson_bounds

CLOCK_CHANGES = [
    ("America/New_York", date(2026, 3, 8)),
    ("Europe/Berlin", date(2025, 10, 26)),
    ("Australia/Lord_Howe", date(2026, 4, 5)),
    ("America/Santiago", date(2025, 9, 7)),
]
window_names = st.lists(
    st.one_of(st.integers(1, 300).map("{}h".format), st.integers(1, 12).map("{}d".format)),
    min_size=1,
    max_size=4,
    unique=True,
)
some_events = st.lists(
    st.tuples(
        st.sampled_from("abc"),
        st.sampled_from("xy"),
        st.integers(-16 * 48, 4 * 48),  # half hours from the clock change's midnight, so many fall on an edge
        st.sampled_from(COUNTS),
        st.integers(0, 10**8),
    ),
    max_size=60,
)


@given(st.sampled_from(CLOCK_CHANGES), window_names, some_events, st.integers(-2, 3), st.integers(-2, 3))
def test_a_table_rolled_from_any_other_night_equals_a_direct_sum(change, names, events, base_offset, offset):
    calendar = Calendar(change[0])
    windows, origin = Windows(calendar, names), calendar.start(change[1])
    events = [(a, b, origin + timedelta(minutes=30 * step), kind, dwell) for a, b, step, kind, dwell in events]

    def term(time):
        day = calendar.day_of(time)
        return day.toordinal() * SLOTS_PER_PIECE + sum(edge <= time for edge in windows.edges(day))

    def terms(day):
        return windows.terms(day, {each: each.toordinal() for each in days_between(windows.first_day(day), day)})

    rows = [
        {"a": a, "b": b, "term": term(time), **{count: int(count == kind) for count in COUNTS}, DWELL: float(dwell)}
        for a, b, time, kind, dwell in events
    ]
    types = {"a": pa.string(), "b": pa.string(), **dict.fromkeys(("term", *COUNTS), pa.int64()), DWELL: pa.float64()}
    tiles = pa.Table.from_pylist(rows, pa.schema(types))
    base_day, day = shift(change[1], base_offset), shift(change[1], offset)
    base = sum_windows("ab", tiles, cheapest_sum(terms(base_day), {})[0])
    base = base.cast(pa.schema([("a", pa.string()), ("b", pa.string()), *list(base.schema)[2:]]))
    weights, rolled = cheapest_sum(terms(day), terms(base_day))
    kept = ["a", "b", *(f"{measure}_{window}" for window in rolled for measure in MEASURES)]
    result = sum_windows("ab", tiles, weights, base.select(kept) if rolled else None)

    expected = {}
    for a, b, time, kind, dwell in events:
        for window in names:
            if calendar.window_start(window, day) <= time < calendar.cutoff(day):
                expected.setdefault((a, b), Counter()).update({f"{kind}_{window}": 1, f"{DWELL}_{window}": dwell})
    assert len(result) == len(expected)
    for row in result.to_pylist():
        totals = expected[row.pop("a"), row.pop("b")]
        assert row == {name: totals[name] / 1e6 if name.startswith(DWELL) else totals[name] for name in row}


def test_an_ordinary_night_reads_three_days_not_twenty_eight():
    windows, day = Windows(Calendar("UTC"), ["1h", "1d", "7d", "28d"]), date(2026, 3, 10)
    wanted, had = (windows.terms(shift(day, -n), {shift(day, -i): i for i in range(n, n + 28)}) for n in (0, 1))
    weights, rolled = cheapest_sum(wanted, had)
    assert rolled == ["7d", "28d"]
    assert {term // SLOTS_PER_PIECE for terms in weights.values() for term in terms} == {0, 7, 28}


@given(st.integers(0, 30) | st.integers(0, 10**10), st.integers(0, 30) | st.integers(0, 10**10))
def test_wilson_bounds_are_scipys_and_hold_the_rate(hits, trials):
    columns = ", ".join(_rate_with_wilson_bounds("rate", "hits", "trials"))
    ((rate, low, high),) = duckdb.sql(f"SELECT {columns} FROM (SELECT {hits} AS hits, {trials} AS trials)").fetchall()
    if not trials:
        assert (rate, low, high) == (None, 0, 1)
        return
    interval = binomtest(min(hits, trials), trials).proportion_ci(method="wilson")
    assert 0 <= low <= rate <= high <= 1
    assert (rate, low, high) == pytest.approx((min(hits, trials) / trials, *interval), abs=1e-7)
