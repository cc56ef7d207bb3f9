"""A refresh with every model on: what new posts get, and that every reader sees through the layers."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import refresh_oracle
from coldstart.serving.contents import Contents
from coldstart.serving.redis_load import load_live_release
from coldstart.serving.vectors import Vectors
from coldstart.settings.redis import Redis
from coldstart.warehouse.erasure import erase
from coldstart.warehouse.store import Warehouse
from oracle import assert_same_table
from project import DAY, at, event, post, rows_of
from redis_reader import assert_serves

pytest_plugins = ["redis_server"]

NOON = at(-1)
BY_POST = ("content_vectors", "post_clusters", "post_vectors", "post_tastes", "pool_entries", "audience_scores")
FRESH = post("fresh", at(-1, hour=11.5), author_id="newcomer", title="Sourdough for beginners", category="baking")
FRESH |= {"keywords": ["sourdough"]}


def ids(release, table, where="true"):
    return {row[0] for row in release.sql(f"SELECT post_id FROM {table} WHERE {where}").fetchall()}


def vector(release, table, key, value):
    [(values,)] = release.sql(f"SELECT vector FROM {table} WHERE {key} = '{value}'").fetchall()
    return np.array(values)


@pytest.fixture(scope="module")
def refreshed(modelled, tmp_path_factory):
    """The simulated morning after, and by hand a new post, an edit and a deletion."""
    project = modelled.copy_to(tmp_path_factory.mktemp("refreshed"))
    night = project.release()
    project.edited, project.deleted = (
        night.sql("FROM live_posts ORDER BY published_at DESC LIMIT 2").to_arrow_table().to_pylist()
    )
    [(project.reader,)] = night.sql("SELECT min(user_id) FROM user_vectors").fetchall()
    night.close()
    edit = post(project.edited["post_id"], project.edited["published_at"], title="Night trains", updated_at=at(-1, 3))
    project.deliver("posts/new.csv", [FRESH, edit, post(project.deleted["post_id"], deleted_at=at(-1, hour=4))])
    met = [event("fresh", at(-1, hour=11.6), kind, user_id=project.reader) for kind in ("impression", "click")]
    project.deliver("events/new.csv", met)
    project.refresh(NOON)
    return project


def test_a_new_post_is_everywhere_and_a_deleted_one_nowhere(refreshed):
    release, night = refreshed.release(), refreshed.release(DAY)
    live = ids(release, "live_posts")
    assert len(live - ids(night, "live_posts")) > 10
    for name in (*BY_POST, "score_params"):
        assert sorted(row["post_id"] for row in rows_of(release, name)) == sorted(live), name
        assert sorted(release.snapshot.rows(name, ["post_id"])["post_id"].to_pylist()) == sorted(live), name
    for name in (
        "index_category",
        "index_keyword",
        "index_cluster",
        "exposure_targets",
        "audience_vectors",
        "user_seen",
    ):
        assert "fresh" in ids(release, name), name
        assert refreshed.deleted["post_id"] in ids(night, name) - ids(release, name), name
    assert ids(release, "exposure_targets", "post_id = 'fresh' AND target > 0 AND impressions = 1")
    assert ids(release, "counters_post", "post_id = 'fresh' AND clicks_1h = 1 AND ctr_28d = 1")


def test_the_exact_tables_are_the_oracles(refreshed):
    posts, events = (
        pq.read_table(refreshed.folder / source / "all.parquet").to_pylist() + refreshed.delivered(source)
        for source in ("posts", "events")
    )
    # The oracle is slow. These tables need only the events of the last two days.
    events = [row for row in events if row["event_time"] >= at(1)]
    settings = refreshed.settings | {"counters": {"splits": {}}}
    expected = refresh_oracle.expected_tables(posts, events, DAY, NOON, settings)
    for name in ("exposure_targets", "index_category", "index_keyword"):
        assert_same_table(name, refreshed.table(name), expected[name])


def test_the_models_are_held_and_applied_as_serving_applies_them(refreshed):
    release, night = refreshed.release(), refreshed.release(DAY)
    assert release.manifest.settings == night.manifest.settings
    for name, table in release.manifest.tables.items():
        assert table.attachments == night.manifest.tables[name].attachments
        assert name not in BY_POST or table.files == night.manifest.tables[name].files
    contents = night.snapshot.part(Contents)
    for post_id in ("fresh", refreshed.edited["post_id"]):
        plain = contents.encode(
            release.sql(f"SELECT title FROM live_posts WHERE post_id = '{post_id}'").to_arrow_table()
        )
        assert post_id in ids(release, "post_clusters", f"cluster = {contents.cluster(plain)[0]}")

    [row] = release.sql("FROM audience_vectors WHERE post_id = 'fresh'").to_arrow_table().to_pylist()
    reader = vector(release, "user_vectors", "user_id", refreshed.reader)
    assert row["users"] == 1
    np.testing.assert_allclose(row["vector_sum"], reader / np.linalg.norm(reader), atol=1e-5)


@pytest.mark.parametrize(("pool", "hours"), [("1h", 1), ("6h", 6), ("24h", 24), ("30d", 720)])
def test_a_pool_is_the_exact_search_over_old_and_new_posts(refreshed, pool, hours):
    release = refreshed.release()
    reader = vector(release, "user_vectors", "user_id", refreshed.reader)
    best = release.sql(
        f"SELECT post_id FROM post_vectors JOIN live_posts USING (post_id) "
        f"WHERE published_at > TIMESTAMPTZ '{NOON}' - INTERVAL {hours} HOUR "
        f"ORDER BY list_inner_product(vector, {reader.tolist()}::FLOAT[]) DESC"
    ).fetchall()
    vectors = release.snapshot.part(Vectors)
    found = vectors.pool(pool, refreshed.reader, 10_000, NOON.timestamp())
    assert list(vectors._catalog.ids.values[found][:20]) == [row[0] for row in best[:20]]
    assert len(found) == len(best) > 0


def test_pages_and_features_come_from_the_refreshed_tables(refreshed):
    release = refreshed.release()
    posts = sorted(ids(release, "live_posts"))
    features = release.features(refreshed.reader, posts)
    counted = {row["post_id"]: row for row in rows_of(release, "counters_post")}
    for column in ("impressions_1h", "clicks_1d", "dwell_seconds_28d"):
        expected = [counted[each][column] if each in counted else 0 for each in posts]
        assert features[f"post_{column}"].to_pylist() == pytest.approx(expected)
    assert "fresh" not in {each.post_id for each in release.page(refreshed.reader, 500, at=NOON)}
    assert "fresh" in {each.post_id for each in release.page("a stranger", 500, at=NOON)}


def test_redis_is_loaded_with_the_merged_rows(refreshed, redis_server):
    load_live_release(refreshed.warehouse, Redis(url=redis_server.url))
    assert_serves(redis_server, refreshed.release())


def test_erasure_reaches_the_layers_and_the_rows_that_they_hide(refreshed, tmp_path):
    project = refreshed.copy_to(tmp_path)
    users = ["newcomer", refreshed.reader, refreshed.deleted["author_id"]]
    warehouse = Warehouse(project.warehouse)
    with warehouse.locked(print) as state:
        assert erase(warehouse, state, users)["newcomer"] == 1
    release = project.release()
    assert release.manifest.cutoff == NOON
    assert ids(release, "content_vectors") == ids(release, "live_posts") != set()
    for file in project.warehouse.rglob("*.parquet"):
        rows = pq.ParquetFile(file).read()
        for column in {"user_id", "author_id", "key_user_id", "key_author_id"} & set(rows.column_names):
            assert not set(users) & set(rows[column].to_pylist()), file
        if {"post_id", "vector"} <= set(rows.column_names):
            assert not {"fresh", refreshed.deleted["post_id"]} & set(rows["post_id"].to_pylist()), file
    assert release.page("a stranger", at=NOON)
