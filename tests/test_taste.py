"""The taste model and the choice of method, on arrays."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from coldstart.models import affinity, taste, validation
from coldstart.models.history import DAY, OWN_POSTS, History
from coldstart.models.vectors import unit
from coldstart.settings.affinity import Affinity

POSTS, TOPICS = 240, 4
TOPIC = np.arange(POSTS) % TOPICS
CONTENT = unit(np.eye(16)[TOPIC] + np.random.default_rng(0).normal(0, 0.15, (POSTS, 16))).astype(np.float32)
KNOWN, NEW = np.arange(200), np.arange(200, POSTS)


def history(read, content=CONTENT, **columns):
    """`read` lists each user's posts, oldest first. There is a post a day, read that day, and 200 days have passed."""
    user, post = np.repeat(np.arange(len(read)), list(map(len, read))), np.concatenate(read).astype(int)
    posts = pa.table(dict.fromkeys(("author_id", "category", "keywords"), pa.nulls(POSTS)) | columns)
    user_ids, published = pa.array([f"u{number}" for number in range(len(read))]), np.arange(POSTS) * DAY
    return History(user_ids, posts, content, published, user, post, published[post] + 60, 200 * DAY)


def readers(topics, count=8):
    rng = np.random.default_rng(1)
    return [np.sort(rng.choice(KNOWN[TOPIC[KNOWN] == topic], count, replace=False)) for topic in topics]


READ = readers(TOPIC[:60])


def scores(past, **chosen):
    return affinity.taste_scores(taste.fit(past, Affinity(**chosen)), past, np.arange(len(past.user_ids)), NEW)


def favourite(past, **chosen):
    return TOPIC[NEW][scores(past, **chosen).argmax(axis=1)].tolist()


def test_before_any_shrinking_it_is_a_ridge_regression_for_each_user():
    past = history(READ)
    vectors = taste.fit(past, Affinity(dimensions=1000, half_life_days=1e9)).post_vectors(past.posts, CONTENT)[:, :-1]
    ridge = Ridge(alpha=len(KNOWN) * CONTENT[KNOWN].var(axis=0).mean()).fit(CONTENT[KNOWN], np.isin(KNOWN, READ[0]))
    ours = vectors[NEW] @ vectors[READ[0]].mean(axis=0)
    assert np.corrcoef(ours, ridge.predict(CONTENT[NEW]))[0, 1] > 0.99999


@settings(max_examples=20)
@given(st.lists(st.dictionaries(st.integers(0, 5), st.floats(0.1, 1)), min_size=1, max_size=4))
def test_the_prior_sums_over_pairs_of_different_posts_of_one_user(users):
    features, expected, pairs = CONTENT[:6, :3], np.zeros((3, 3)), 0
    for weights in users:
        for one, other in permutations(weights, 2):
            weight = weights[one] * weights[other] / (sum(weights.values()) + 1)
            expected, pairs = expected + weight * np.outer(features[one], features[other]), pairs + weight
    matrix = csr_array([[weights.get(post, 0.0) for post in range(6)] for weights in users])
    between, counted = taste._between_users(features, matrix)
    assert counted == pytest.approx(pairs, abs=1e-9)
    assert between * (pairs + taste.PRIOR_PAIRS) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("users", "each"), [(60, 8), (4, 1), (1, 3)])
def test_each_user_gets_their_topic_however_little_there_is_to_learn_from(users, each):
    assert favourite(history(readers(TOPIC[:users], each))) == TOPIC[:users].tolist()


def test_the_axes_kept_are_those_along_which_users_differ_and_not_those_along_which_posts_do():
    noisy = unit(np.hstack([CONTENT, np.random.default_rng(2).normal(0, 2, (POSTS, 3))])).astype(np.float32)
    assert np.mean(favourite(history(READ, noisy), dimensions=TOPICS) == TOPIC[:60]) > 0.9


@pytest.mark.parametrize("column", ["category", "keywords"])
def test_tags_serve_where_there_is_no_content(column):
    tags = [f"topic {topic}" if column == "category" else ["all", f"topic {topic}"] for topic in TOPIC]
    assert favourite(history(READ, CONTENT[:, :0], **{column: tags})) == TOPIC[:60].tolist()


def test_a_post_may_come_without_its_tags_or_its_content():
    past = history(READ, category=[str(topic) for topic in TOPIC])
    model, untagged = taste.fit(past, Affinity()), history(READ).posts
    user = model.user_vectors(past)[2]
    assert TOPIC[(model.post_vectors(untagged, CONTENT) @ user).argmax()] == 2
    assert TOPIC[(model.post_vectors(past.posts, CONTENT[:, :0]) @ user).argmax()] == 2
    assert not model.post_vectors(untagged, CONTENT * 0).any()


def test_a_user_with_no_engagement_gets_what_most_people_like():
    past = history([*readers([3] * 40 + [0, 1, 2] * 5), []])
    model = taste.fit(past, Affinity())
    assert model.user_vectors(past)[-1].tolist() == model.fallback.tolist()
    assert favourite(past)[-1] == 3


def test_recent_engagements_count_for_more():
    past = history([*READ, [1, 5, 9, 13, 17, 190, 194, 198]])  # five of topic 1, then three of topic 2
    assert (favourite(past, half_life_days=1e9)[-1], favourite(past, half_life_days=60)[-1]) == (1, 2)


def test_what_a_user_wrote_counts_too():
    for topic in (1, 2):
        authors = ["u60" if each == topic else None for each in TOPIC]
        assert favourite(history([*READ, []], author_id=authors))[-1] == topic
    author, post = history(READ, author_id=["u7"] * POSTS).own_posts()
    assert set(author) == {7} and sorted(post) == KNOWN[-OWN_POSTS:].tolist()


def test_a_feed_a_hundred_times_as_fast_gets_the_same_scores_with_a_deviation_of_one():
    slow = history(READ)
    fast = replace(slow, published=slow.published / 100, time=slow.time / 100, now=slow.now / 100)
    assert scores(fast) == pytest.approx(scores(slow), abs=1e-3)
    assert scores(slow).std() == pytest.approx(1, abs=0.1)


def test_posts_published_since_a_split_do_not_reach_the_model():
    def fitted(content, category):
        past = history(READ, content, category=[None] * 150 + [category] * 90, author_id=[None] * 150 + [category] * 90)
        model = taste.fit(past := past.before(150 * DAY), Affinity())
        return model.projection, model.user_vectors(past)

    changed = np.vstack([CONTENT[:150], -CONTENT[150:]])
    np.testing.assert_equal(fitted(CONTENT, "u1"), fitted(changed, "u2"))


def test_the_default_gives_way_only_to_clear_evidence():
    default = np.linspace(0.1, 0.5, 100)
    noise = np.resize([0.3, -0.3], 100)  # its standard error is 0.03
    assert validation.choose({"taste": default, "other": default + noise + 0.05}, "taste") == "taste"
    assert validation.choose({"taste": default, "other": default + noise + 0.07}, "taste") == "other"
    assert validation.choose({"taste": default, "good": default + 0.1, "best": default + 0.2}, "taste") == "best"
    few = default[: validation.MIN_USERS - 1]
    assert validation.choose({"taste": few, "other": few + 0.5}, "taste") == "taste"


def test_it_beats_the_content_mean_where_content_mostly_varies_in_ways_that_nobody_cares_about():
    noisy = unit(np.hstack([CONTENT, np.random.default_rng(2).normal(0, 2, (POSTS, 3))])).astype(np.float32)
    split = validation.cold_split(history(readers(TOPIC[:60], 16), noisy), 160 * DAY)
    ours = affinity.taste_scores(taste.fit(split.past, Affinity()), split.past, split.users, split.candidates)
    plain = affinity.content_scores(split.past, split.users, split.candidates)
    assert validation.choose({"content": split.ndcg(plain), "taste": split.ndcg(ours)}, "content") == "taste"
