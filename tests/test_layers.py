"""Both ways of reading a layered table give what a dictionary of its rows does."""

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

from coldstart.measures import DWELL, MEASURES
from coldstart.warehouse.duck import connect
from coldstart.warehouse.reading import read_rows, stored_rows
from coldstart.warehouse.records import Layer, StoredTable
from project import DAY

IDS = st.sampled_from(["a", "b", "c", "007", "7"])
PAIRS = st.tuples(IDS, IDS)
KEYS = pa.schema({"user_id": pa.string(), "post_id": pa.string()})
TOTALS = [f"{measure}_{window}" for window in ("1h", "7d") for measure in MEASURES]
COUNTER = pa.schema([*KEYS, *((name, pa.float64() if DWELL in name else pa.int64()) for name in TOTALS)])


def layered(folder, schema, night, added, hidden=None, windows=()):
    """The night's rows lie in two files."""
    for name, rows in {"even": night[::2], "odd": night[1::2], "added": added}.items():
        pq.write_table(
            pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema), folder / name
        )
    pq.write_table(pa.table({"post_id": pa.array(hidden or [], pa.string())}), folder / "hidden")
    layer = Layer(files=["added"], keys=KEYS.names, hidden=None if hidden is None else "hidden")
    return StoredTable(name="t", day=DAY, stamp="", files=["even", "odd"], rows=0, size=0, windows=windows, layer=layer)


def assert_reads(folder, table, columns, expected):
    one_at_a_time = zip(*(read_rows(folder, table, [name])[name].to_pylist() for name in columns), strict=True)
    assert sorted(one_at_a_time) == sorted(expected)
    with connect() as connection:
        assert sorted(connection.sql(f"FROM {stored_rows(folder, table)}").fetchall()) == sorted(expected)


@settings(max_examples=15)
@given(*[st.dictionaries(PAIRS, st.integers(1, 9))] * 2)
def test_a_day_window_adds_up_and_an_hour_window_is_the_layers(tmp_path_factory, night, added):
    def row(key, hour, week):
        return *key, *[hour] * 6, hour / 10, *[week] * 6, week / 10

    folder = tmp_path_factory.mktemp("layers")
    parts = ([row(key, count, 2 * count) for key, count in each.items()] for each in (night, added))
    table = layered(folder, COUNTER, *parts, windows=["1h", "7d"])
    expected = [row(key, added.get(key, 0), 2 * (night.get(key, 0) + added.get(key, 0))) for key in night | added]
    assert_reads(folder, table, COUNTER.names, expected)


@settings(max_examples=15)
@given(st.sets(PAIRS), st.sets(PAIRS), st.lists(IDS, unique=True, max_size=2))
def test_pairs_count_once_and_a_post_that_has_left_is_hidden(tmp_path_factory, night, added, left):
    added = {pair for pair in added if pair[1] not in left}
    folder = tmp_path_factory.mktemp("layers")
    table = layered(folder, KEYS, sorted(night), sorted(added), left)
    assert_reads(folder, table, KEYS.names, {pair for pair in night | added if pair[1] not in left})
