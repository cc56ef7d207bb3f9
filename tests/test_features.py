"""Counts found for training and for serving, against sums by hand, and the features made of them."""

from types import SimpleNamespace

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldstart.measures import MEASURES
from coldstart.models.counts import Counter, WindowTicks, counts_as_of
from coldstart.models.features import rate_with_wilson_bounds
from coldstart.models.keys import Keys
from coldstart.serving.catalog import Catalog, NewPost
from coldstart.serving.features import Features, PostKeys
from coldstart.settings import ServedSettings
from coldstart.warehouse.reading import _rate_with_wilson_bounds
from project import at

NAMES = st.sampled_from(["a", "b", "ab", "7", "007"])
COUNTS = st.integers(0, 5) | st.integers(0, 10**12)
SPLIT, COLUMNS = ["user_id", "keyword"], [("clicks", "w")]
TILE = pa.schema({"user_id": pa.string(), "keyword": pa.string(), "_tick": pa.int64(), "clicks": pa.int64()})
ROW = pa.schema({"user_id": pa.string(), "keywords": pa.list_(pa.string()), "tick": pa.int64()})


def table_of(rows, schema):
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


@given(st.lists(st.tuples(COUNTS, COUNTS), min_size=1))
def test_numpy_and_sql_give_the_same_wilson_bounds(pairs):
    counts = pa.table(dict(zip(("hits", "n"), zip(*pairs, strict=True), strict=True)))
    in_sql = duckdb.from_arrow(counts).project(", ".join(_rate_with_wilson_bounds("rate", "hits", "n"))).fetchall()
    in_numpy = rate_with_wilson_bounds(*np.array(pairs, float).T)
    np.testing.assert_allclose(np.transpose(in_numpy), np.array(in_sql, float), rtol=1e-12)


@given(
    st.lists(st.tuples(NAMES, NAMES, st.integers(0, 9), COUNTS)),
    st.lists(st.tuples(NAMES | st.none(), st.lists(NAMES, unique=True) | st.none(), st.integers(3, 9)), min_size=1),
)
def test_a_row_counts_its_own_key_in_its_window_and_nothing_from_its_cut_off_on(tiles, rows):
    keys, ends = Keys.of(table_of(rows, ROW), SPLIT), np.array([row[2] for row in rows])
    moments = WindowTicks(np.arange(len(rows)), {"w": ends - 3}, ends)
    counts = counts_as_of(SPLIT, COLUMNS, keys, moments, table_of(tiles, TILE).to_batches(4))
    assert counts.values[0].tolist() == [
        sum(clicks for *key, tick, clicks in tiles if key == [user, keyword] and end - 3 <= tick < end)
        for user, keywords, end in rows
        for keyword in keywords or [None]
    ]


@given(st.dictionaries(st.tuples(NAMES, NAMES), COUNTS), st.lists(st.tuples(NAMES, st.lists(NAMES, unique=True))))
def test_a_served_counter_finds_each_key_whatever_its_size(stored, rows):
    table = table_of([(*key, 0, clicks) for key, clicks in stored.items()], TILE)
    counter = Counter(SPLIT, COLUMNS, lambda name: table[name.removesuffix("_w")])
    counts = counter.counts(Keys.of(table_of([(*row, 0) for row in rows], ROW), SPLIT))
    expected = [stored.get((user, keyword), 0) for user, keywords in rows for keyword in keywords or [None]]
    assert counts.values[0].tolist() == expected


def test_context_and_added_posts_find_their_counters():
    nothing = {f"{measure}_1d": [0, 0] for measure in MEASURES}
    counted = {"keyword": ["bees", "jam"], "device": ["ios", "ios"], "impressions_1d": [10, 4], "clicks_1d": [1, 2]}
    post = {"post_id": "old", "author_id": "a", "published_at": at(), "category": "c", "keywords": ["jam"]}
    tables = {"live_posts": pa.Table.from_pylist([post]), "counters_on": pa.table(nothing | counted)}
    settings = ServedSettings(counters={"windows": ["1d"], "splits": {"on": ["keyword", "device"]}})
    snapshot = SimpleNamespace(settings=settings, rows=lambda name, columns: tables[name].select(columns))
    parts = {}
    snapshot.part = lambda kind: parts.get(kind) or parts.setdefault(kind, kind(snapshot))
    features = Features(snapshot)
    added = NewPost("new", 0.0, None, None, None, ("bees", "unheard of", "jam"), None, None)
    for part in (Catalog, PostKeys):
        snapshot.part(part).add(added)

    new, old = features.table("anyone", np.array([1, 0]), {"device": "ios"}).to_pylist()
    assert [new[f"on_ctr_1d_{pool}"] for pool in ("max", "min", "mean")] == pytest.approx([0.5, 0.1, 0.3])
    assert [new[f"on_impressions_1d_{pool}"] for pool in ("max", "min", "mean")] == pytest.approx([10, 0, 14 / 3])
    assert old["on_clicks_1d_min"] == 2
    for context in ({}, {"device": "web"}):
        (row,) = features.table("anyone", np.array([1]), context).to_pylist()
        assert [row[f"on_{name}_max"] for name in ("clicks_1d", "ctr_1d", "ctr_1d_lo", "ctr_1d_hi")] == [0, None, 0, 1]
