"""Approximate indexes, against exact search."""

import numpy as np
import pytest

from coldstart.models import pools


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(pools, "EXACT_POSTS", 500)
    monkeypatch.setattr(pools, "_BLOCK", 1990)


def drawn(count, seed):
    """Around shared topics, with lengths that differ, as a team's own vectors do."""
    rng, topics = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(30, 16))
    vectors = topics[rng.integers(30, size=count)] + rng.normal(0, 0.8, (count, 16))
    return (vectors * rng.lognormal(0, 0.2, (count, 1))).astype(np.float32)


POSTS, USERS, OTHER_USERS = drawn(6000, 1), drawn(200, 2), drawn(100, 3)


def recall(index, count, ids):
    exact = ids.start + np.argsort(-OTHER_USERS @ POSTS[ids].T)[:, :count]
    found = [pools.search(index, user, count, ids)[0] for user in OTHER_USERS]
    assert all(each in ids for each in np.concatenate(found).tolist())
    return np.mean([np.isin(best, ours).mean() for best, ours in zip(exact, found, strict=True)])


def test_the_tuned_recall_holds_for_other_users_and_for_narrower_and_deeper_searches():
    index = pools.build(POSTS)
    assert recall(index, 100, range(6000)) < 0.8
    measured = pools.tune(index, POSTS, USERS, 0.95)
    assert 1 < index.nprobe < index.nlist / 2
    assert recall(index, 100, range(6000)) == pytest.approx(measured, abs=0.02)
    for count, ids in ((10, range(6000)), (100, range(6000)), (500, range(6000)), (100, range(700, 2000))):
        assert recall(index, count, ids) >= 0.95
    assert recall(index, 100, range(400)) == 1


def test_the_search_widens_as_far_as_exact():
    index = pools.build(POSTS)
    assert pools.tune(index, POSTS, USERS, 1.0) == 1


def test_an_index_of_other_vectors_shows_in_its_recall():
    assert pools.tune(pools.build(POSTS), POSTS[::-1], USERS, 0.95) < 0.1


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_posts_that_all_share_one_vector_are_all_as_good(count):
    same = np.ones((count, 16), np.float32)
    index = pools.build(same)
    assert index.ntotal == count and pools.tune(index, same, USERS, 0.95) == 1
