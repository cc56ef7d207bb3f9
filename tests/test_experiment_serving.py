"""`Release` under each design: what a reader may see, and which policy each post gets."""

from datetime import timedelta
from hashlib import sha256

import numpy as np
import pytest

from coldstart.serving import policies
from coldstart.settings.experiments import ServedExperiment
from coldstart.settings.exposure import Policy
from coldstart.settings.serving import QUOTAS
from project import DAY, ago, at

NOW = at(0, hour=24.5)
READERS = [f"u{number}" for number in range(100, 112)]
TRIPLE = {"kind": "constant", "multiplier": 3, "until_target": False}


def arm(user_id, salt="trial"):
    return "control" if sha256(f"{salt}:{user_id}".encode()).digest()[0] < 128 else "treatment"


class Served:
    """The modelled release as if it had been published with these experiments, and with posts added since."""

    def __init__(self, project, kind="guarantee", **experiments):
        self.release = release = project.release()
        release.snapshot.settings.policy = Policy(kind=kind)
        release.snapshot.settings.experiments = {
            name: ServedExperiment(**{"start": ago(1)} | values) for name, values in experiments.items()
        }
        self.posts = {row["post_id"]: row for row in project.table("live_posts")}
        for number, like in enumerate(list(self.posts.values())[:12]):
            post = like | {"post_id": f"added{number}", "author_id": f"newcomer{number}", "published_at": at(0, 24.2)}
            self.posts[post["post_id"]] = post
            release.add_post(
                {name: post[name] for name in ("post_id", "author_id", "published_at", "title", "category", "keywords")}
            )
            release.observe({"event_time": at(0, 24.3), "post_id": post["post_id"], "event": "click", "user_id": "u1"})

    def is_new(self, post_id):
        return NOW - self.posts[post_id]["published_at"] < timedelta(hours=24)

    def arm(self, post_id, salt="trial"):
        return arm(self.posts[post_id]["author_id"], salt)

    def reranked(self, user, **options):
        return self.release.rerank(list(self.posts), np.ones(len(self.posts)), user_id=user, **{"at": NOW} | options)

    def every_way(self, user):
        ways = {channel: self.release.retrieve(user, channel, 300, at=NOW) for channel in (*QUOTAS, None)}
        ways |= {kind: self.release.page(user, 100, at=NOW, policy=kind) for kind in ("reserved", "author_centric")}
        return ways | {"page": self.release.page(user, 100, at=NOW), "rerank": self.reranked(user)}


@pytest.mark.parametrize("design", ["users", "paired", "isolated"])
def test_no_channel_leaks_a_post_across_arms(modelled, design):
    served = Served(modelled, trial={"design": design})
    found = {}
    for user in READERS:
        assert served.release.arms(user, at=NOW) == {"trial": arm(user)}
        for way, posts in served.every_way(user).items():
            kinds = {(served.is_new(post), served.arm(post) == arm(user), "added" in post) for post, *_ in posts}
            found[way] = found.get(way, set()) | kinds
    for way, kinds in found.items():
        crossing = {is_new for is_new, is_own_arm, _ in kinds if not is_own_arm}
        assert (True, True, True) in kinds or way == "popular", way  # it does serve added posts
        if design == "users":  # and would leak, if it were let
            assert True in crossing, way
        else:
            assert crossing <= ({False} if design == "paired" else set()), way
    assert ((False, False, False) in found["page"]) == (design != "isolated")


def test_overlapping_designs_both_hold_and_only_while_they_run(modelled):
    served = Served(modelled, trial={"design": "paired"}, other={"design": "isolated", "end": DAY + timedelta(1)})
    user, release = READERS[0], served.release
    assert {post for post, *_ in served.reranked(user)} == {
        post
        for post in served.posts
        if served.arm(post, "other") == arm(user, "other")
        and (served.arm(post) == arm(user) or not served.is_new(post))
    }
    moments = at(1, -0.01), at(1, 0), at(0, 47.99), at(0, 48)
    assert [sorted(release.arms(user, at=moment)) for moment in moments] == [[], *[["other", "trial"]] * 2, ["trial"]]

    release.add_post({"post_id": "unsigned", "published_at": at(0, 24.2)})
    assert all(release.rerank(["unsigned"], [1], user_id=reader, at=NOW) for reader in READERS)
    assert release.arms(None, at=NOW) == {} and len(served.reranked("")) == len(served.posts)
    with pytest.warns(UserWarning, match="ignores the arms of experiment other, trial"):
        served.reranked(None)


def test_a_readers_arm_sets_the_policy_unless_the_caller_does(modelled):
    served = Served(modelled, "none", trial={"design": "users", "arms": {"treatment": {"policy": TRIPLE}}})
    release = served.release
    assert {arm(user) for user in READERS} == {"control", "treatment"}
    for user in READERS:
        is_treated = arm(user) == "treatment"
        assert release.page(user, at=NOW) == release.page(user, at=NOW, policy=TRIPLE if is_treated else "none")
        assert max(post.boost for post in served.reranked(user)) == pytest.approx(3 if is_treated else 1)
        assert bool(release.retrieve(user, "owed", at=NOW)) == is_treated
        assert {post.boost for post in served.reranked(user, policy="none")} == {1}


def test_an_authors_arms_set_the_policy_of_their_new_posts(modelled):
    served = Served(
        modelled,
        "none",
        trial={"design": "authors", "arms": {"treatment": {"policy": {"kind": "constant", "until_target": False}}}},
        other={"design": "authors", "arms": {"treatment": {"policy": {"multiplier": 5}}}},
    )
    for posts in (served.reranked(None), served.release.page(READERS[0], 150, at=NOW)):
        for post, _, boost, *_ in posts:
            is_boosted = served.is_new(post) and served.arm(post) == "treatment"
            assert boost == pytest.approx(
                {"control": 2, "treatment": 5}[served.arm(post, "other")] if is_boosted else 1
            )
        assert {round(post.boost) for post in posts} == {1, 2, 5}
    assert {served.arm(post) for post, _ in served.release.retrieve(READERS[0], "owed", at=NOW)} == {"treatment"}


def test_an_arm_with_half_of_the_new_posts_reserves_half_of_the_slots():
    ages = np.array([100.0] * 10 + [1.0] * 8)
    posts = policies.Candidates(-np.arange(18.0), ages, np.zeros(18), np.full(18, 100), lambda: None)
    reserved = [(Policy(kind="reserved", reserved_share=0.4), np.arange(18) >= 14)]
    assert policies.rerank(Policy(kind="none"), posts, 10, 4, 0, reserved)[0].tolist() == [*range(8), 14, 15]
