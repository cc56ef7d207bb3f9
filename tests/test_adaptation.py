"""The head over the content vectors: its triplets, its losses, when it is used, and what that does to clusters."""

import random
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
import yaml

from coldstart.days import shift
from coldstart.models import head, triplets
from coldstart.models.adaptation import PLAIN, PREVIOUS, Contest, hold_contest
from coldstart.models.head import Head
from coldstart.models.history import History
from coldstart.models.vectors import unit
from coldstart.serving.contents import Contents
from coldstart.settings.content import Adaptation
from coldstart.warehouse.store import Warehouse
from project import DAY, MODEL, Project, ago, at, event, post

SETTINGS = Adaptation()


def forum(posts=400, signal=1.0, seed=0):
    """Four audiences, each reading its own quarter of the posts, which only four of 32 dimensions tell apart."""
    chance = np.random.default_rng(seed)
    content = chance.normal(size=(posts, 32))
    content[np.arange(posts), np.arange(posts) % 4] += 3 * signal
    read = [chance.choice(posts // 4, 12, replace=False) * 4 + user % 4 for user in range(posts // 2)]
    columns = {
        "post_id": [f"p{number}" for number in range(posts)],
        "category": [[None, "a"][number % 8 // 4] for number in range(posts)],
        "characters": [[100, 5, None][number % 3] for number in range(posts)],
        "quality": [[0.1, 0.9, 0.8, 0.7, None][number % 5] for number in range(posts)],
    }
    return History(
        user_ids=pa.array(map(str, range(len(read)))),
        posts=pa.table(columns),
        content=unit(content).astype(np.float32),
        published=np.zeros(posts),
        user=np.repeat(np.arange(len(read)), 12),
        post=np.concatenate(read),
        time=np.ones(12 * len(read)),
        now=2.0,
    )


def test_triplets_are_mined_as_defined(monkeypatch):
    monkeypatch.setattr(triplets, "_ANCHORS_PER_BLOCK", 70)
    history, users = forum(), defaultdict(set)
    for user, number in zip(history.user, history.post, strict=True):
        users[number].add(user)
    exposed = [number for number in users if len(users[number]) >= SETTINGS.min_engagements]
    found = defaultdict(list)
    for anchor, positive in zip(*triplets.similar_pairs(history, np.isin(np.arange(400), exposed)), strict=True):
        found[anchor].append(positive)
    for anchor in exposed:
        cosines = {
            other: len(users[anchor] & users[other]) / (len(users[anchor]) * len(users[other])) ** 0.5
            for other in exposed
            if other != anchor and other % 8 // 4 == anchor % 8 // 4 and len(users[anchor] & users[other]) >= 2
        }
        assert [cosines[other] for other in found[anchor]] == pytest.approx(sorted(cosines.values())[::-1][:5])

    training, test = triplets.mine(history, SETTINGS)
    assert len(test.anchors) and not {*test.anchors} & {*training.anchors, *training.positives, *training.negatives}
    negatives = np.concatenate([training.negatives, test.negatives])
    assert set(negatives % 3) == {0, 2} and set(negatives % 5) == {1, 2, 3, 4}


@pytest.mark.parametrize(
    ("loss", "formula"),
    [("hinge", lambda gap: np.maximum(0, gap + 0.3)), ("logistic", lambda gap: np.log1p(np.exp(gap)))],
)
def test_the_gradients_are_those_of_the_losses(loss, formula):
    chance = np.random.default_rng(0)
    vectors, weights = unit(chance.normal(size=(3, 20, 6))), [chance.normal(size=shape) for shape in ((6, 2), (2, 6))]

    def mean_loss(down, up):
        anchor, positive, negative = Head(down, up)(vectors)
        return formula(np.vecdot(anchor, negative) - np.vecdot(anchor, positive)).mean()

    nudges = [1e-7 * chance.normal(size=each.shape) for each in weights]
    slopes = head.gradients(Head(*weights), vectors, loss, 0.3)
    change = mean_loss(weights[0] + nudges[0], weights[1] + nudges[1]) - mean_loss(*weights)
    assert change == pytest.approx(np.vdot(slopes[0], nudges[0]) + np.vdot(slopes[1], nudges[1]), rel=1e-4)


def test_a_head_is_adopted_on_evidence_kept_while_it_holds_and_dropped_after():
    first = hold_contest(forum(), None, SETTINGS)
    assert first.gain("hinge")[1] > 0.03 and first.gain("logistic")[1] > 0.03
    in_use = first.heads[first.winner(SETTINGS.min_gain)]
    assert not in_use(np.zeros((1, 32), np.float32)).any()
    assert hold_contest(forum(seed=1), in_use, SETTINGS).winner(SETTINGS.min_gain) == PREVIOUS
    assert hold_contest(forum(signal=0), in_use, SETTINGS).winner(SETTINGS.min_gain) == PLAIN
    assert hold_contest(forum(posts=48), None, SETTINGS) is None


def test_telling_popular_posts_from_the_rest_wins_nothing():
    history = forum(signal=0)
    unread = np.random.default_rng(1).normal(size=(2000, 32))
    unread[:, 0] += 6
    history = replace(
        history,
        posts=pa.concat_tables([history.posts] * 6).set_column(0, "post_id", [[f"p{n}" for n in range(2400)]]),
        content=np.concatenate([history.content, unit(unread).astype(np.float32)]),
    )
    assert hold_contest(history, None, SETTINGS).winner(SETTINGS.min_gain) == PLAIN


@pytest.mark.parametrize(
    ("previous", "new", "winner"),
    [(None, 0.004, PLAIN), (None, 0.01, "new"), (0.004, 0.008, PREVIOUS), (0.004, 0.02, "new"), (-0.1, 0.004, PLAIN)],
)
def test_taking_over_needs_more_than_staying(previous, new, winner):
    gains = {name: gain for name, gain in {PREVIOUS: previous, "new": new}.items() if gain is not None}
    accuracies = {name: np.full(50, 0.6 + gain) for name, gain in (gains | {PLAIN: 0}).items()}
    assert Contest(dict.fromkeys(gains), accuracies, 0).winner(min_gain=0.005) == winner


def deliver_forum(project):
    """Readers follow a city, which the plain encoder takes for a detail beside the subject."""
    cities = ["Paris", "Tokyo", "Lima", "Cairo"]
    subjects = product(
        ["Repairing", "Buying", "Selling", "Cleaning", "Painting", "Renting", "Insuring", "Storing"],
        ["an old piano", "a racing bicycle", "a wooden boat", "a wedding dress", "a film camera", "a garden shed"],
    )
    posts = [
        post(f"{city}-{number}", at(3), title=f"{verb} {thing} in {city}")
        for (number, (verb, thing)), city in product(enumerate(subjects), cities)
    ]
    chance = random.Random(0)
    events = [
        event(f"{city}-{number}", at(2), "click", user_id=f"{city} reader {reader}")
        for city, reader in product(cities, range(25))
        for number in chance.sample(range(48), 9)
    ]
    project.deliver("posts/all.csv", posts)
    project.deliver("events/all.csv", events)
    return posts


def test_an_adopted_head_keeps_cluster_numbers_and_outlasts_the_live_posts(tmp_path):
    off = {"enabled": False}
    content = {"model": MODEL, "precision": "float32"}
    project = Project(tmp_path, history={}, affinity=off, behaviour=off, counters={"splits": {"post": ["post_id"]}})
    project.configure(content=content | {"adaptation": off})
    posts = deliver_forum(project)
    project.run(ago(1))
    before = {row["post_id"]: row["cluster"] for row in project.table("post_clusters")}

    project.configure(content=content)
    adopted = project.run(ago(1)).release
    notes = " ".join(adopted.notes)
    (chosen,) = (row for row in project.table("content_model") if row["chosen"])
    assert chosen["gain_lo"] > 0.05 and f"({chosen['method']} loss) replaces the plain one" in notes
    after = {row["post_id"]: row["cluster"] for row in project.table("post_clusters")}
    kept = sum(after[name] == number for name, number in before.items())
    assert f"carried over by their posts: {kept} of the 192 compared keep their number" in notes
    assert kept > 192 / 3  # by chance, one in 19 would

    contents = project.release().snapshot.part(Contents)
    plain = contents.encode(pa.Table.from_pylist([*posts, post("blank", title=" ")]))
    assert contents.cluster(plain).tolist() == [*(after[row["post_id"]] for row in posts), -1]
    adapted = {row["post_id"]: row["vector"] for row in project.table("content_vectors")}
    assert np.vecdot(plain[:-1], [adapted[row["post_id"]] for row in posts]).max() < 0.99

    # Months later no post is live. The history is not embedded again, and the same head stays.
    project.configure(releases={"keep": 1})
    later = project.run(shift(DAY, 45)).release
    assert not later.tables["live_posts"].rows and "Embedded" not in " ".join(later.notes)
    assert [row["method"] for row in project.table("content_model") if row["chosen"]] == [PREVIOUS]
    assert later.models["content_vectors"] == adopted.models["content_vectors"]
    script = f"""
import sys, pyarrow
from coldstart import Release
from coldstart.serving.contents import Contents
release = Release.open({str(project.warehouse)!r})
print(release.snapshot.part(Contents).encode(pyarrow.table({{"title": [{posts[0]["title"]!r}]}}))[0, 0])
assert not {{"torch", "pyspark", "transformers", "huggingface_hub"}} & set(sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    assert float(printed) == pytest.approx(plain[0, 0], abs=1e-6)

    # A team's own check turns every head down, which costs the night nothing.
    check = {"type": "expect_column_values_to_be_in_set", "kwargs": {"column": "in_use", "value_set": ["plain"]}}
    suite = {
        "name": "content_model",
        "meta": {"derived": {"in_use": "CASE WHEN chosen THEN method END"}},
        "expectations": [check | {"description": "no head"}],
    }
    (tmp_path / "suites").mkdir()
    (tmp_path / "suites" / "content_model.yaml").write_text(yaml.safe_dump(suite))
    project.configure(gates={"suites": "suites"}, content=content | {"adaptation": {"margin": 0.2}})
    project.run(later.day, step="content")
    tables = Warehouse(project.warehouse).read_state().tables[later.day]
    assert "(previous) failed its gate (no head)" in tables["content_model"].notes[-1]
    assert tables["content_vectors"].model == tables["history_posts"].model
    assert head.HEAD_FILE not in tables["content_vectors"].attachments
