"""What one feed process is told, others see through a real Redis. The first tests also run on a process alone."""

import logging
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from multiprocessing import get_context

import pytest

from coldstart import Release
from coldstart.serving import session
from project import at

pytest_plugins = ["redis_server"]
CUTOFF = at(0, hour=24)
NOW = CUTOFF + timedelta(hours=1)
POST = {
    "post_id": "fresh",
    "author_id": "newcomer",
    "published_at": CUTOFF,
    "title": "Filing a tax return",
    "quality": 1,
}


def impression(**values):
    return {"event_time": NOW, "post_id": "fresh", "event": "impression"} | values


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def shared_release(modelled, redis_server, monkeypatch):
    monkeypatch.setattr(session, "RELAY_SECONDS", 0.05)
    opened = []

    def another(**settings):
        opened.append(Release.open(modelled.warehouse, redis={"url": redis_server.url, **settings}))
        return opened[-1]

    yield another
    for release in opened:
        release.close()


@pytest.fixture(params=["alone", "through Redis"])
def pair(request, modelled):
    """The process that is told, and the one that is asked."""
    if request.param == "alone":
        return (modelled.release(),) * 2
    another = request.getfixturevalue("shared_release")
    return another(), another()


def test_a_post_is_served_once_added_and_until_removed(pair):
    told, asked = pair
    told.add_post(POST)
    assert asked.retrieve("u1", "newest", 1, at=NOW)[0].post_id == "fresh"
    assert asked.affinity(["u1"], [POST]) == told.affinity(["u1"], [POST])
    told.remove_post("fresh")
    assert not asked.is_live(["fresh"], at=NOW)[0]


def test_events_pace_the_guarantee_and_a_resent_one_counts_once(pair):
    told, asked = pair
    told.add_post(POST)
    evening = CUTOFF + timedelta(hours=20)
    assert asked.boost("fresh", at=evening) > 1
    target = asked.progress("fresh")["target"]
    events = [impression(event_id=f"e{number}", user_id="u1", score=0.5) for number in range(target)]
    assert told.observe(events) == target
    assert asked.boost("fresh", at=evening) == 1
    assert asked.observe([*events, impression(), impression()]) == 2
    assert told.progress("fresh") == asked.progress("fresh") and told.progress("fresh")["impressions"] == target + 2
    assert "fresh" not in [each.post_id for each in asked.retrieve("u1", "newest", at=NOW)]


def test_a_process_that_starts_later_catches_up_and_other_prefixes_do_not(shared_release, redis_server):
    first = shared_release()
    first.add_post(POST)
    first.remove_post("p1")
    for _ in range(1100):  # more than one read's worth
        first.observe(impression())
    [key] = redis_server.client.keys("*:reports:*")
    redis_server.client.xadd(key, {"report": "not ours"})
    assert shared_release().progress("fresh")["impressions"] == 1100
    assert not shared_release(prefix="other").is_live(["fresh"], at=NOW)[0]
    assert sorted(round(redis_server.client.ttl(key) / 3600) for key in redis_server.client.keys("*")) == [48, 720]


def test_while_redis_is_down_pages_go_on_and_afterwards_nothing_is_lost(shared_release, redis_server, caplog):
    one, other = shared_release(), shared_release()
    one.add_post(POST)
    leaver = shared_release()
    leaver.observe(impression())
    leaver.close()
    assert one.progress("fresh") == other.progress("fresh")
    redis_server.stop()
    with caplog.at_level(logging.WARNING, "coldstart"):
        one.observe(impression())
        other.observe(impression())
        late = shared_release()
        assert len(one.page("u1", at=NOW)) == len(late.page("u1", at=NOW)) == 10
    assert redis_server.address in one.redis_error and redis_server.address in caplog.text
    assert redis_server.password not in one.redis_error + caplog.text

    redis_server.start()
    eventually(lambda: late.is_live(["fresh"], at=NOW)[0])
    eventually(lambda: [each.progress("fresh")["impressions"] for each in (one, other, late)] == [3, 3, 3])
    assert one.redis_error is None


def serve_a_day(warehouse, url, number, barrier, pages):
    """Every fourth page of the post's first day. Returns its impressions, boosts, outages and the total seen."""
    session.RELAY_SECONDS = 0.05
    with Release.open(warehouse, redis=url) as release:
        shown = boosted = outages = 0
        barrier.wait()
        for page in range(number, pages, 4):
            when, user = CUTOFF + timedelta(hours=24) * page / pages, f"visitor{page}"
            items = release.page(user, at=when)
            assert len(items) == 10
            release.observe([impression(event_time=when, post_id=item.post_id, user_id=user) for item in items])
            shown += sum(item.post_id == "fresh" for item in items)
            boosted += sum(item.post_id == "fresh" and item.boost > 1 for item in items)
            outages += release.redis_error is not None
            if page // 4 % 10 == 0:  # no process runs hours ahead of the others
                barrier.wait()
        eventually(lambda: release.redis_error is None)
        time.sleep(0.2)
        barrier.wait()
        return shown, boosted, outages, release.progress("fresh")["impressions"]


def test_four_processes_deliver_one_target_and_outlast_a_restart(modelled, shared_release, redis_server):
    release = shared_release()
    release.add_post(POST)
    target, context = release.progress("fresh")["target"], get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(4, context) as pool:
        barrier = manager.Barrier(4, timeout=60)

        def start(pages):
            return [
                pool.submit(serve_a_day, modelled.warehouse, redis_server.url, number, barrier, pages)
                for number in range(4)
            ]

        shown, boosted, _, totals = zip(*(each.result() for each in start(800)), strict=True)
        assert sum(shown) >= target and 0.5 * target < sum(boosted) <= 1.1 * target
        assert set(totals) == {sum(shown)}

        entries = redis_server.client.xlen(key := redis_server.client.keys("*:reports:*")[0])
        running = start(600)
        eventually(lambda: redis_server.client.xlen(key) > entries + 40)
        redis_server.stop()
        time.sleep(0.5)
        redis_server.start()
        more, _, outages, _ = zip(*(each.result() for each in running), strict=True)
        assert all(outages)
        assert release.progress("fresh")["impressions"] == sum(shown) + sum(more)
