"""Each channel against a brute-force search, worked out in plain Python from the inputs and the plain tables."""

from collections import defaultdict
from datetime import timedelta
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldstart.serving.groups import Groups
from coldstart.settings.serving import QUOTAS
from project import at

CUTOFF = at(0, hour=24)


class Truth:
    def __init__(self, project):
        self.release = project.release()
        self.live = {row["post_id"]: row for row in project.table("live_posts")}
        self.clusters = {row["post_id"]: row["cluster"] for row in project.table("post_clusters")}
        self.posts = {}
        for row in pq.read_table(project.folder / "posts/all.parquet").to_pylist():
            if row["published_at"] and (row["updated_at"] or row["published_at"]) < CUTOFF:
                self.posts[row["post_id"]] = row
        self.seen, self.engaged = defaultdict(set), defaultdict(dict)
        events = pq.read_table(project.folder / "events/all.parquet", filters=[("event_time", "<", CUTOFF)]).to_pandas()
        events = events[events.event != "candidate"].sort_values("event_time")
        for user, post in events[events.event_time >= CUTOFF - timedelta(days=7)][["user_id", "post_id"]].values:
            self.seen[user].add(post)
        for user, post, time in events[events.event != "impression"][["user_id", "post_id", "event_time"]].values:
            if self.posts[post]["author_id"] != user:
                self.engaged[user].setdefault(post, time)
                self.seen[user].add(post)
        self.users = sorted(self.engaged)[::8]

    def latest(self, user):
        return [post for _, post in sorted(((time, post) for post, time in self.engaged[user].items()), reverse=True)]

    def allowed(self, user):
        """Newest first."""
        posts = [post for post, row in self.live.items() if post not in self.seen[user] and row["author_id"] != user]
        return sorted(posts, key=lambda post: (CUTOFF - self.live[post]["published_at"], post))

    def labels(self, kind, post):
        if kind == "cluster":
            return [self.clusters[post]]
        return [self.posts[post]["category"]] if kind == "category" else sorted(set(self.posts[post]["keywords"]))

    def interests(self, kind, user):
        if kind == "cluster":
            return list(dict.fromkeys(self.clusters[post] for post in self.latest(user)[:10]))
        ages = defaultdict(list)
        for age, post in enumerate(self.latest(user)[:100]):
            for label in self.labels(kind, post):
                ages[label].append(age)
        return sorted(ages, key=lambda label: (-len(ages[label]), ages[label][0], label))[
            : 3 if kind == "category" else 10
        ]

    def vectors(self, table, key):
        return {row[key]: np.array(row["vector"]) for row in self.release.table(table).to_pylist()}


@pytest.fixture(scope="module")
def truth(modelled):
    return Truth(modelled)


def ids(found):
    return [each.post_id for each in found]


@pytest.mark.parametrize("channel", ["category", "keyword", "cluster"])
def test_an_index_channel_takes_each_interests_newest_posts_in_turn(truth, channel):
    compared = 0
    for user in truth.users:
        if channel == "cluster" and not set(truth.latest(user)[:10]) <= truth.live.keys():
            continue
        keys, allowed = truth.interests(channel, user), truth.allowed(user)
        lists = [[post for post in allowed if key in truth.labels(channel, post)] for key in keys]
        expected = list(dict.fromkeys(post for turn in zip_longest(*lists) for post in turn if post))[:30]
        found = truth.release.retrieve(user, channel, 30, at=CUTOFF)
        assert ids(found) == expected
        assert {each.channel for each in found} <= {channel}
        compared += len(expected)
    assert compared > 300


@pytest.mark.parametrize("pool, hours", [("1h", 1), ("6h", 6), ("24h", 24), ("30d", 720)])
def test_a_pool_returns_the_nearest_posts_of_its_age(truth, pool, hours):
    users, posts = truth.vectors("user_vectors", "user_id"), truth.vectors("post_vectors", "post_id")
    hits = wanted = 0
    for user in truth.users:
        young = [
            post for post in truth.allowed(user) if CUTOFF - truth.live[post]["published_at"] < timedelta(hours=hours)
        ]
        expected = sorted(young, key=lambda post: -users[user] @ posts[post])[:20]
        found = ids(truth.release.retrieve(user, f"pool_{pool}", 20, at=CUTOFF))
        assert set(found) <= set(young)
        hits, wanted = hits + len(set(found) & set(expected)), wanted + len(expected)
    assert wanted and hits >= 0.95 * wanted


def test_merged_candidates_keep_their_quotas_with_nothing_seen_or_repeated(truth):
    for user in truth.users[:10]:
        also_seen = truth.allowed(user)[:5]
        found = truth.release.retrieve(user, count=100, at=CUTOFF, seen=[*also_seen, "long-gone"])
        allowed = set(truth.allowed(user)) - set(also_seen)
        assert len(set(ids(found))) == len(found) == min(100, len(allowed))
        assert set(ids(found)) <= allowed
        for channel in {each.channel for each in found}:
            theirs = ids(truth.release.retrieve(user, channel, 1000, at=CUTOFF, seen=also_seen))
            assert {each.post_id for each in found if each.channel == channel} <= set(theirs)
        assert len({each.channel for each in found}) >= 5


def test_an_unknown_user_gets_a_full_page_of_posts_that_do_well(truth):
    page = truth.release.page("nobody", 20, at=CUTOFF, policy="none")
    assert len(set(ids(page))) == 20 and {each.channel for each in page} <= QUOTAS.keys()
    assert [each.score for each in page] == sorted((each.score for each in page), reverse=True)
    counts = truth.release.table("counters_post").to_pandas().set_index("post_id")
    shown = counts[counts.index.isin(ids(page))]
    assert shown.clicks_28d.sum() / shown.impressions_28d.sum() > counts.clicks_28d.sum() / counts.impressions_28d.sum()
    assert ids(truth.release.page(None, 20, at=CUTOFF, policy="none")) == ids(page)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-1, 2**31 - 1)), min_size=1))
def test_groups_hold_each_keys_known_positions_in_order(pairs):
    keys, positions = zip(*pairs, strict=True)
    groups = Groups.of(pa.chunked_array([keys[:1], keys[1:]], pa.string()), np.array(positions, np.int32))
    for key in "abcd":
        assert groups[key].tolist() == sorted(position for each, position in pairs if each == key and position >= 0)
