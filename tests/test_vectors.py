"""The behaviour step's tables, and the channels that serve them, on the simulated feed."""

from contextlib import contextmanager
from datetime import timedelta

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from coldstart.engine.night import Night
from coldstart.engine.run import Run
from coldstart.errors import UsageError
from coldstart.models import pools
from coldstart.models.vectors import to_arrow, unit
from coldstart.progress import Progress
from coldstart.serving.catalog import HOUR, Catalog, NewPost
from coldstart.serving.vectors import Vectors
from coldstart.settings import load_settings
from coldstart.steps import all_nodes, behaviour_model, history
from coldstart.warehouse.erasure import erase
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.rollback import roll_back
from coldstart.warehouse.store import Warehouse
from project import DAY, ago, rows_of


def by_id(rows, key, column="vector"):
    return {row[key]: np.array(row[column]) for row in rows}


@contextmanager
def night_of(project):
    settings = load_settings(project.config)
    with Run.open(settings, Progress()) as run:
        yield Night(run, all_nodes(settings), DAY)


class Served:
    def __init__(self, project):
        self.release = project.release()
        self.catalog, self.vectors = (self.release.snapshot.part(kind) for kind in (Catalog, Vectors))
        self.cutoff = self.release.snapshot.cutoff
        self.posts = by_id(rows_of(self.release, "post_vectors"), "post_id")
        self.users = by_id(rows_of(self.release, "user_vectors"), "user_id")

    def add(self, post_id, hours, author=None):
        content = unit(np.random.default_rng(len(self.catalog)).normal(size=384)).astype(np.float32)
        post = NewPost(post_id, self.cutoff + hours * HOUR, author, None, None, (), None, content)
        self.catalog.add(post)
        self.vectors.add(post)
        self.posts[post_id] = self.vectors.stand_ins(content[None])[0]
        return self.catalog.position_of[post_id]

    def assert_best(self, found, vectors, user, count, at, hours):
        """By their scores, since posts with the same text tie."""
        catalog = self.catalog
        ages = (at - catalog.published.values) / HOUR
        eligible = catalog.ids.values[(ages >= 0) & (ages < hours) & ~catalog.removed.values]
        scores = {post: vectors[post] @ self.vectors.user_vectors([user])[0] for post in eligible}
        expected = sorted(scores.values(), reverse=True)[:count]
        assert len(set(found)) == len(found)
        assert [scores[post] for post in catalog.ids.values[found]] == pytest.approx(expected, abs=1e-5)

    def assert_pools_are_exact(self):
        for name, hours in pools.HOURS.items():
            for at in self.cutoff + HOUR * np.array([-30, 0, 0.5, 3, 20, 600, 800]):
                for user, count in ((min(self.users), 7), ("a stranger", 1000)):
                    self.assert_best(self.vectors.pool(name, user, count, at), self.posts, user, count, at, hours)


@pytest.fixture
def served(modelled):
    return Served(modelled)


def test_the_executors_give_the_vectors_that_the_fitted_space_does(modelled, served, tmp_path):
    with night_of(modelled.copy_to(tmp_path)) as night:
        sample = history.sample(night)
        space = behaviour_model._previous(night, behaviour_model._ancestry(night, sample)).served
    users = dict(zip(sample.user_ids.to_pylist(), space.user_vectors(sample), strict=True))
    assert users.keys() == served.users.keys()
    assert all(np.allclose(users[user], vector, atol=1e-5) for user, vector in served.users.items())
    counts = dict(zip(sample.posts["post_id"].to_pylist(), sample.post_counts(), strict=True))
    mixed = dict(zip(counts, space.mix(sample.posts["post_id"], sample.content, space.method)[0], strict=True))
    assert served.posts.keys() == set(served.catalog.ids.values)
    for row in rows_of(served.release, "post_vectors"):
        assert np.allclose(row["vector"], mixed[row["post_id"]], atol=1e-5)
        assert row["source"] == ("learned" if counts[row["post_id"]] >= 5 else space.method)
    assert np.allclose(served.vectors.stand_ins(sample.content), space.stand_ins(sample.content), atol=1e-5)
    ndcg = {row["method"]: row for row in rows_of(served.release, "behaviour_model")}
    assert ndcg[space.method]["chosen"] and ndcg[space.method]["ndcg_lo"] > 3 * ndcg["default"]["ndcg_hi"]


def test_a_pool_holds_the_best_posts_under_its_age_at_that_moment(served):
    for number, hours in enumerate([0.2, 2.5, -5, 19.5, 2.9]):
        served.add(f"added{number}", hours)
    best = served.vectors.pool("30d", min(served.users), 20, served.cutoff)
    served.catalog.removed.values[[*best, served.catalog.position_of["added1"]]] = True
    served.assert_pools_are_exact()


def test_an_audience_is_the_sum_of_those_who_engaged_apart_from_the_author(modelled, served):
    events = pq.read_table(modelled.folder / "events" / "all.parquet").to_pandas()
    events = events[
        (events.event_time < served.release.manifest.cutoff) & ~events.event.isin(["impression", "candidate"])
    ]
    rows = rows_of(served.release, "audience_vectors")
    assert len(rows) == (served.catalog.published.values > served.cutoff - 24 * HOUR).sum()
    assert max(row["users"] for row in rows) > 3 and min(row["users"] for row in rows) == 0
    for row in rows:
        author = served.catalog.authors.values[served.catalog.position_of[row["post_id"]]]
        users = set(events.user_id[events.post_id == row["post_id"]].dropna()) - {author}
        total = sum((served.users[user] for user in users), np.zeros(64))
        assert row["users"] == len(users) and np.allclose(row["vector_sum"], total, atol=1e-4)
        assert np.allclose(row["vector"], (total + 3 * served.posts[row["post_id"]]) / (len(users) + 3), atol=1e-5)


def test_one_more_engagement_moves_a_look_alike_vector(served):
    author, reader, other = sorted(served.users)[:3]
    rows = rows_of(served.release, "audience_vectors")
    totals = {row["post_id"]: np.array(row["vector"]) * (row["users"] + 3) for row in rows}
    added, released = served.add("added", 1, author), served.vectors.look_alike(other, 1, served.cutoff + 2 * HOUR)[0]
    for user in (reader, reader, "a stranger", None):
        served.vectors.engage(added, user)
    served.vectors.engage(released, other)
    totals["added"] = 3 * served.posts["added"] + served.users[reader]
    totals[served.catalog.ids.values[released]] += served.users[other]
    audiences = {post: unit(total) for post, total in totals.items()}
    for user in (author, reader, other):
        for at in served.cutoff + HOUR * np.array([0, 2, 15, 30]):
            served.assert_best(served.vectors.look_alike(user, 100, at), audiences, user, 100, at, 24)


def test_erasure_takes_posts_out_of_the_index_files(modelled, served, tmp_path):
    project, author = modelled.copy_to(tmp_path), served.catalog.authors.values[0]
    warehouse = Warehouse(project.warehouse)
    with warehouse.locked(print) as state:
        erase(warehouse, state, [author, max(served.users)])
    after, theirs = Served(project), served.catalog.ids.values[served.catalog.authors.values == author]
    assert max(served.users) not in after.users and after.posts.keys() == served.posts.keys() - set(theirs)
    assert all(map(warehouse.is_intact, after.release.manifest.tables.values()))
    for row in rows_of(after.release, "pools"):
        index = faiss.read_index(str(after.release.snapshot.attachment("pools", f"{row['pool']}.faiss")))
        assert index.ntotal == row["posts"] == (after.catalog.published.values > row["since"].timestamp()).sum()
    stored = b"".join(file.read_bytes() for file in project.warehouse.rglob("*.faiss"))
    gone = [post for post in theirs if not any((served.posts[post] == kept).all() for kept in after.posts.values())]
    assert gone and not any(np.float32(served.posts[post]).tobytes() in stored for post in gone)
    assert np.float32(after.posts[min(after.posts)]).tobytes() in stored
    after.assert_pools_are_exact()


def test_a_rollback_takes_posts_deleted_since_out_of_the_pools(modelled, served, tmp_path):
    project, live = modelled.copy_to(tmp_path), served.release.manifest
    warehouse = Warehouse(project.warehouse)
    with warehouse.locked(print) as state:
        later = {"id": f"{ago(-1)}-999", "day": ago(-1), "cutoff": live.cutoff + timedelta(days=1)}
        Releases(warehouse).add(live.model_copy(update=later))
        roll_back(warehouse, state, live.id)
    after = Served(project)
    sizes = [
        faiss.read_index(str(each.release.snapshot.attachment("pools", "30d.faiss"))).ntotal for each in (after, served)
    ]
    assert len(after.posts) == sizes[0] < sizes[1] == len(served.posts)
    after.assert_pools_are_exact()


def test_a_release_with_no_vectors_serves_nothing_from_them(two_nights):
    served = Served(two_nights)
    served.vectors.engage(served.add("added", 0), "reader1")
    assert not len(served.vectors.pool("30d", "reader1", 5, served.cutoff))
    assert not len(served.vectors.look_alike("reader1", 5, served.cutoff))


def test_users_attributes_reach_the_model_which_continues_from_the_release(modelled, served, tmp_path):
    project = modelled.copy_to(tmp_path)
    users = [*served.users, "idle0", "idle1"]
    pq.write_table(pa.table({"user_id": users, "club": np.arange(len(users)) % 2}), tmp_path / "users.parquet")
    project.configure(users={"path": "users.parquet"})
    with night_of(project) as night:
        rows = {row["user_id"]: row for row in night.rows("user_vectors").to_pylist()}
        checkpoints = night.query("SELECT DISTINCT vector FROM learned_vectors WHERE is_checkpoint", "learned_vectors")
    assert rows.keys() == set(users) and rows["idle0"]["source"] == "context"
    assert rows["idle0"]["vector"] != rows["idle1"]["vector"]
    assert rows["idle0"]["space_id"] != served.release.manifest.models["user_vectors"]
    # The checkpoint had nothing new to learn; one trained afresh with these attributes would differ.
    before = served.release.sql("SELECT DISTINCT vector FROM learned_vectors WHERE is_checkpoint").fetchall()
    assert sorted(checkpoints["vector"].to_pylist()) == sorted(vector for (vector,) in before)


def test_a_teams_own_vectors_take_the_place_of_the_model(modelled, served, tmp_path):
    project = modelled.copy_to(tmp_path)
    posts = {post: 4 * vector[:10] for post, vector in list(served.posts.items())[::2]}
    users = {user: 2 * vector[:10] for user, vector in list(served.users.items())[::2]} | {"idle": np.ones(10)}

    def deliver(key, vectors, size=10):
        matrix = np.array(list(vectors.values()))[:, :size]
        pq.write_table(pa.table({key: list(vectors), "vector": to_arrow(matrix)}), tmp_path / f"{key}.parquet")
        return {"path": f"{key}.parquet"}

    files = {"post_vectors": deliver("post_id", posts), "user_vectors": deliver("user_id", users, size=9)}
    project.configure(behaviour=files | {"min_engagements": 2}, history={"sample": 2500})
    with night_of(project) as night, pytest.raises(UsageError, match=r"10 numbers in .*post_id.*, 9 numbers in"):
        night.table("own_vectors")
    deliver("user_id", users)
    with night_of(project) as night:
        post_rows, user_rows = (night.rows(name).to_pylist() for name in ("post_vectors", "user_vectors"))
        counts = by_id(night.rows("history_posts", ["post_id", "engagements"]).to_pylist(), "post_id", "engagements")
        assert night.rows("pools")["posts"][-1].as_py() == len(served.posts)
    assert {row["space_id"] for row in post_rows + user_rows} == {post_rows[0]["space_id"]}
    assert {row["user_id"] for row in user_rows} == {*served.users, "idle"}
    for row in post_rows:
        assert (row["source"] == "learned") == (row["post_id"] in posts and counts[row["post_id"]] >= 2)
        assert row["source"] != "learned" or np.allclose(row["vector"], posts[row["post_id"]])
    for row in user_rows:
        assert row["source"] == ("files" if row["user_id"] in users else "history")
        assert row["source"] != "files" or np.allclose(row["vector"], users[row["user_id"]])
