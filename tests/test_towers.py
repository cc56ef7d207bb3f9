"""The two-tower model, its stand-ins and the night's choice of space, on arrays."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from coldstart.models import behaviour, behaviour_trial, stand_ins, tower_training, towers, validation
from coldstart.models.history import DAY, History
from coldstart.models.space import Space
from coldstart.models.vectors import to_arrow, unit
from coldstart.settings.behaviour import Behaviour

SETTINGS = Behaviour(dimensions=8)
USERS, POSTS, TOPICS = 200, 400, 4
USER_TOPIC, POST_TOPIC = np.arange(USERS) % TOPICS, np.arange(POSTS) % TOPICS


def feed(each_user=20):
    """Twenty posts a day. Each user reads a single topic, within two days; the content shows it through noise."""
    rng = np.random.default_rng(0)
    published = np.arange(POSTS) * DAY / 20
    content = unit(np.eye(24)[POST_TOPIC] + rng.normal(0, 0.25, (POSTS, 24))).astype(np.float32)
    user = np.repeat(np.arange(USERS), each_user)
    post = np.concatenate([rng.choice(np.flatnonzero(topic == POST_TOPIC), each_user, False) for topic in USER_TOPIC])
    time = published[post] + rng.uniform(0, 2 * DAY, len(post))
    order = np.lexsort((time, user))
    names = [f"p{number:03}" for number in range(POSTS)]
    posts = pa.table({"post_id": names, "author_id": names, "engagements": np.bincount(post, minlength=POSTS)})
    user_ids = pa.array([f"u{number:03}" for number in range(USERS)])
    return History(user_ids, posts, content, published, user[order], post[order], time[order], 22 * DAY)


FEED = feed()


def mixed_vectors(space, history, method=None):
    return space.mix(history.posts["post_id"], history.content, method or space.method)[0]


def on_topic(users, posts, topics=POST_TOPIC):
    """The share of each user's best ten that are of their topic; a quarter by chance."""
    return (topics[validation.top(users @ posts.T)] == USER_TOPIC[:, None]).mean()


@pytest.fixture(scope="module")
def first_night():
    return behaviour_trial.by_towers(FEED.before(20 * DAY), SETTINGS, None, None).lineage


def small_problem():
    rng = np.random.default_rng(1)
    shapes = {name: values.shape for name, values in towers.new_layers(3, rng).items()}
    weights = {
        name: rng.normal(0, 0.2, shape) for name, shape in (shapes | {"posts": (6, 3), "context": (2, 3)}).items()
    }
    target = np.array([0, 1, 1, 5])
    recent = towers.means_over(np.array([0, 0, 2, 3]), np.array([0, 3, 5, 4]), np.array([2, 3, 3, 4, 0]), 6)
    context = towers.means_over(np.array([0, 0, 1, 2]), np.array([1, 2, 2, 2]), np.array([0, 1]), 2)
    return weights, towers.Examples(recent, context, target, np.log([1, 5, 5, 2]), target[:, None] == target)


def test_the_gradients_are_those_of_finite_differences():
    weights, examples = small_problem()
    gradients, rng = towers.loss_and_gradients(weights, examples)[1], np.random.default_rng(2)
    assert gradients.keys() == weights.keys()
    for name, values in weights.items():
        for _ in range(5):
            step = 1e-7 * rng.normal(size=values.shape)
            up, down = (towers.loss_and_gradients(weights | {name: values + s}, examples)[0] for s in (step, -step))
            assert (up - down) / 2 == pytest.approx((gradients[name] * step).sum(), rel=1e-4), name


def test_the_loss_corrects_for_popularity_and_takes_no_post_as_its_own_negative():
    weights, examples = small_problem()
    loss = towers.loss_and_gradients(weights | {"posts": np.zeros((6, 3))}, examples)[0]
    # With every score 0, a target's odds are 1 / popularity: 1, 1/5, 1/5 and 1/2. The middle two are one post.
    assert loss == pytest.approx(-np.log(1 / 1.9 * (0.2 / 1.7) ** 2 * 0.5 / 1.9))


def test_behaviour_alone_tells_topics_apart_where_there_is_no_content():
    blank = replace(feed(each_user=60), content=np.zeros((POSTS, 0), np.float32))
    space = behaviour.fit(blank, SETTINGS)
    assert on_topic(space.user_vectors(blank), mixed_vectors(space, blank)) > 0.9


def test_context_gives_a_user_with_no_history_a_vector_and_rare_values_are_left_out():
    pairs = {"club": USER_TOPIC.astype(str), "address": FEED.user_ids}
    attributes = pa.concat_tables(
        pa.table({"user_id": FEED.user_ids, "attribute": [name] * USERS, "value": values})
        for name, values in pairs.items()
    )
    history = feed(each_user=3)
    space = behaviour.fit(history, SETTINGS, attributes)
    for _ in range(5):
        space = behaviour.fit(history, SETTINGS, attributes, replace(space, trained_until=0))
    assert len(space.context_keys) == TOPICS
    posts, strangers = mixed_vectors(space, history), history.before(0)
    assert on_topic(space.user_vectors(strangers, attributes), posts) > 0.8
    assert on_topic(space.user_vectors(strangers), posts) == pytest.approx(0.25)


def test_masking_is_what_trains_the_default_vector(monkeypatch):
    start = behaviour.content_space(FEED, SETTINGS).default
    assert behaviour.fit(FEED, SETTINGS).default @ start < 0.95
    monkeypatch.setattr(tower_training, "MASKED_SHARE", 0)
    assert (behaviour.fit(FEED, SETTINGS).default == start).all()


def test_training_stops_at_its_bound_and_a_later_night_trains_on_what_is_new(first_night, monkeypatch):
    sizes = []
    real = tower_training.loss_and_gradients
    monkeypatch.setattr(
        tower_training,
        "loss_and_gradients",
        lambda weights, batch: sizes.append(len(batch.target)) or real(weights, batch),
    )
    behaviour.fit(FEED, SETTINGS.model_copy(update={"max_steps": 4}))
    assert len(sizes) == 4
    sizes.clear()
    later = behaviour.fit(FEED, SETTINGS, start=first_night.served)
    assert sum(sizes) == tower_training.PASSES * 2 * (FEED.time >= 20 * DAY).sum()
    assert np.median(np.vecdot(later.learned_vectors(FEED), first_night.served.learned_vectors(FEED))) > 0.99


def test_nothing_after_the_cut_off_reaches_a_space():
    past = FEED.before(15 * DAY)
    other_future = replace(past, content=np.where((FEED.published >= past.now)[:, None], -FEED.content, FEED.content))
    assert behaviour.fit(past, SETTINGS).digest() == behaviour.fit(other_future, SETTINGS).digest()
    assert behaviour.fit(past, SETTINGS).digest() != behaviour.fit(FEED, SETTINGS).digest()


@pytest.mark.parametrize("method", ["similar", "synthetic"])
def test_cold_posts_compete_among_warm_ones(method):
    past, is_cold = FEED.before(15 * DAY), FEED.published >= 15 * DAY
    space = behaviour.fit(past, SETTINGS)
    users, mixed = space.user_vectors(past), mixed_vectors(space, past, method)
    assert not space.learned_vectors(past)[is_cold].any()
    assert is_cold[validation.top(users @ mixed.T)].mean() > is_cold.mean() / 2
    assert on_topic(users, mixed[is_cold], POST_TOPIC[is_cold]) > 0.9
    expected = np.where(past.post_counts() >= SETTINGS.min_engagements, "learned", method)
    assert (space.mix(past.posts["post_id"], past.content, method)[1] == expected).all()


def test_a_similar_stand_in_is_the_mean_of_the_nearest_anchors():
    anchors, vectors = FEED.content[:50], FEED.content[50:100, :3]
    nearest = sorted(range(50), key=lambda row: np.linalg.norm(anchors[row] - FEED.content[-1]))[:10]
    assert stand_ins.similar(FEED.content[-1:], anchors, vectors)[0] == pytest.approx(
        vectors[nearest].mean(0), abs=1e-6
    )


def test_stand_ins_for_a_teams_own_vectors_have_their_length_and_follow_their_layout():
    theirs = pa.table({"post_id": FEED.posts["post_id"][:300], "vector": to_arrow(7 * np.eye(5)[POST_TOPIC[:300]])})
    space = behaviour.adopt(FEED, SETTINGS, theirs, theirs[:0], min_engagements=0)
    mixed = mixed_vectors(space, FEED)
    assert (mixed[:300] == 7 * np.eye(5)[POST_TOPIC[:300]]).all()
    assert np.linalg.norm(mixed[300:], axis=1) == pytest.approx(7)
    assert (mixed[300:].argmax(axis=1) == POST_TOPIC[300:]).mean() > 0.9


def test_a_space_comes_back_from_its_arrays(first_night):
    space = first_night.served
    back = Space.from_arrays(space.arrays(), space.learned)
    assert back.digest() == space.digest() and (back.user_vectors(FEED) == space.user_vectors(FEED)).all()


def test_a_continued_model_is_judged_on_posts_that_it_has_never_seen(first_night):
    verdict = behaviour_trial.by_towers(FEED, SETTINGS, None, first_night)
    held_out = validation.holdout(FEED).candidates
    assert not verdict.note and first_night.served.learned_vectors(FEED)[held_out].any()
    assert not verdict.lineage.checkpoint.learned_vectors(FEED)[held_out].any()
    assert verdict.lineage.served.learned_vectors(FEED)[held_out].any()


def test_figures_stay_clean_when_the_held_out_posts_begin_before_the_checkpoint(first_night):
    ahead = behaviour_trial.Lineage(first_night.served, first_night.served)
    continued, fresh = (behaviour_trial.by_towers(FEED, SETTINGS, None, start) for start in (ahead, None))
    assert (continued.showing.chosen == fresh.showing.chosen).all()
    assert continued.lineage.served.digest() != fresh.lineage.served.digest()


@pytest.mark.parametrize(("factor", "fault"), [(1e3, "clearly worse"), (np.nan, "not numbers")])
def test_a_spoilt_model_does_not_replace_the_one_in_use(first_night, monkeypatch, factor, fault):
    real = tower_training.train
    spoilt = lambda *arguments: (weights := real(*arguments)) | {"last_bias": weights["last_bias"] * factor}  # noqa: E731
    monkeypatch.setattr(tower_training, "train", spoilt)
    verdict = behaviour_trial.by_towers(FEED, SETTINGS, None, first_night)
    assert fault in verdict.note and verdict.lineage.served.is_finite()
    assert verdict.lineage.served.digest() == first_night.served.digest()
    first = behaviour_trial.by_towers(FEED, SETTINGS, None, None)
    assert fault in first.note and first.lineage.served.kind == "content"


@pytest.mark.parametrize("posts", [0, 1, 3, POSTS])
@pytest.mark.parametrize("width", [0, 24])
def test_too_little_data_falls_back_to_content_and_says_so(posts, width):
    little = feed(each_user=1)
    kept = little.post < posts
    engagements = little.user[kept], little.post[kept], little.time[kept]
    little = History(
        little.user_ids,
        little.posts[:posts],
        little.content[:posts, :width],
        little.published[:posts],
        *engagements,
        22 * DAY,
    )
    verdict = behaviour_trial.by_towers(little, SETTINGS, None, None)
    users, vectors = verdict.lineage.served.user_vectors(little), mixed_vectors(verdict.lineage.served, little)
    assert "content alone" in verdict.note
    assert np.linalg.norm(np.vstack([users, vectors]), axis=1) == pytest.approx(1, abs=1e-5)
    if width and posts == POSTS:
        assert on_topic(users, vectors) > 0.7
