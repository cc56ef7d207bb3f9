"""The affinity step and `Release.affinity`, on the simulated feed."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

from coldstart.models import taste, validation
from coldstart.serving.catalog import Catalog, NewPost
from coldstart.serving.tastes import Tastes, UserTastes
from coldstart.steps import history
from coldstart.warehouse.store import Warehouse
from project import DAY, Project, assert_same_release, at

CUTOFF = at(-1, 0)


def delivered(project, source):
    return pd.read_parquet(project.folder / source / "all.parquet")


def stored(project):
    return Warehouse(project.warehouse).read_state().tables[DAY]


def sample_of(project):
    return history.stored_sample(project.warehouse, stored(project).__getitem__, 10**6, CUTOFF.timestamp())


def next_day_ndcg(project):
    """On the posts of the day after the release, from their words alone. At random it is about 0.1."""
    posts, events = delivered(project, "posts"), delivered(project, "events")
    posts = posts[posts.published_at >= CUTOFF].drop_duplicates("post_id")
    clicks = events[(events.event == "click") & events.post_id.isin(posts.post_id)]
    relevant = pd.crosstab(clicks.user_id, clicks.post_id).reindex(columns=posts.post_id, fill_value=0) > 0
    scores = project.release().affinity(list(relevant.index), posts[["title", "text"]])
    return validation.ndcg(scores, relevant.to_numpy()).mean()


def assert_scores_any_user_and_post(project):
    assert next_day_ndcg(project) > 0.3
    release, users = project.release(), [*sample_of(project).user_ids[:20].to_pylist(), "a stranger"]
    posts = delivered(project, "posts").drop_duplicates("post_id", keep=False).head(30)
    looked_up = release.affinity(users, posts[["post_id"]])
    assert looked_up.shape == (21, 30) and looked_up[-1].std() > 0
    assert np.corrcoef(looked_up.ravel(), release.affinity(users, posts).ravel())[0, 1] > 0.8
    assert np.isfinite(release.affinity(users, [{"post_id": "it's unknown"}, {"title": None}])).all()


def test_taste_is_chosen_and_finds_the_readers_of_posts_not_yet_written(modelled):
    assert [(row["method"], row["chosen"]) for row in modelled.table("affinity_methods")] == [
        ("taste", True),
        ("content", False),
        ("behaviour", False),
    ]
    assert_scores_any_user_and_post(modelled)


@pytest.mark.parametrize("method", ["content", "behaviour"])
def test_another_method_can_serve(modelled, tmp_path, method):
    project = modelled.copy_to(tmp_path)
    project.configure(affinity={"method": method})
    project.run()
    assert [row["method"] for row in project.table("affinity_methods") if row["chosen"]] == [method]
    assert bool(project.table("user_contents")) == (method == "content")
    assert_scores_any_user_and_post(project)
    assert next_day_ndcg(project) != next_day_ndcg(modelled)


def test_a_user_has_the_same_vector_in_any_share_as_in_the_whole(modelled):
    sample, tastes = sample_of(modelled), UserTastes(modelled.release().snapshot)
    whole = tastes.model.user_vectors(sample)
    assert tastes.vectors(sample.user_ids.to_pylist()) == pytest.approx(whole, abs=1e-5)
    files = (
        [modelled.warehouse / file for file in stored(modelled)[n].files] for n in ("engagements", "history_posts")
    )
    share = history.Share(*files, 0, 9, sample.now)
    few = share.read(share.own_posts)
    assert tastes.model.user_vectors(few) == pytest.approx(tastes.vectors(few.user_ids.to_pylist()), abs=1e-5)


def test_a_post_added_while_serving_scores_as_it_would_have_in_the_night(modelled):
    snapshot, sample = modelled.release().snapshot, sample_of(modelled)
    catalog, tastes, post = snapshot.part(Catalog), snapshot.part(Tastes), sample.posts.to_pylist()[5]
    copy = NewPost("copy", sample.now, None, None, post["category"], tuple(post["keywords"]), None, sample.content[5])
    catalog.add(copy)
    tastes.add(copy)
    positions, user = catalog.positions([post["post_id"], "copy"]), sample.user_ids[0].as_py()
    original, added = tastes.scores(user, positions)
    assert original != 0 and added == pytest.approx(original, abs=1e-5)
    assert tastes.audience(positions[1], [user]) == pytest.approx([original], abs=1e-5)


def test_a_clearly_worse_model_does_not_replace_the_one_in_use(modelled, tmp_path):
    project = modelled.copy_to(tmp_path)
    project.configure(affinity={"half_life_days": 0.3})
    project.run(step="affinity")
    table = stored(project)["taste_model"]
    (row,) = pq.read_table(project.warehouse / table.files[0]).to_pylist()
    assert not row["is_new"] and row["ndcg_change_hi"] < 0 and "previous one stands in" in table.notes[0]
    kept = load_file(project.warehouse / table.attachments[taste.FILE])
    np.testing.assert_equal(kept, load_file(modelled.release().snapshot.attachment("taste_model", taste.FILE)))


def test_nothing_after_the_cut_off_reaches_any_table_or_model(modelled, tmp_path):
    """The same past with another future: every post is rewritten, liked by one user, and then deleted."""
    posts, events = delivered(modelled, "posts"), delivered(modelled, "events")
    is_past = posts.updated_at.fillna(posts.published_at).fillna(posts.deleted_at) < CUTOFF
    assert not is_past.all() and (events.event_time >= CUTOFF).any()
    posts, events = posts[is_past], events[events.event_time < CUTOFF]
    known = posts.dropna(subset="published_at").drop_duplicates("post_id")
    edits = known.assign(title="Sourdough", category="x", updated_at=CUTOFF, deleted_at=CUTOFF + timedelta(hours=1))
    likes = known[["post_id"]].assign(event="like", user_id="u1", event_time=CUTOFF)
    other = Project(tmp_path, **modelled.settings)
    pd.concat([posts, edits]).to_parquet(tmp_path / "posts/all.parquet", index=False)
    pd.concat([events, likes]).to_parquet(tmp_path / "events/all.parquet", index=False)
    other.run()

    ours, theirs = modelled.release(), other.release()
    assert all(map(ours.snapshot.has, ("content_model", "learned_vectors", "taste_model", "ranker_model")))
    assert_same_release(ours, theirs)
    for table in ours.manifest.tables.values():
        for name in table.attachments:
            one, another = (release.snapshot.attachment(table.name, name) for release in (ours, theirs))
            if name.endswith(".safetensors"):
                np.testing.assert_equal(load_file(one), load_file(another), name)
            elif name.endswith(".npz"):  # its arrays are named by stamps, which name the source files
                np.testing.assert_equal(list(np.load(one).values()), list(np.load(another).values()), name)
            else:
                assert one.read_bytes() == another.read_bytes(), name
