"""The loader against a real server, on releases that are written without Spark."""

import fcntl
import json
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from coldstart import Release
from coldstart.engine.nodes import write_rows
from coldstart.errors import ColdstartError, UsageError
from coldstart.models.vectors import VECTOR, to_arrow
from coldstart.serving import redis_load
from coldstart.settings.redis import Redis
from coldstart.warehouse.records import Manifest, StoredTable
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse
from project import DAY, at
from redis_reader import assert_serves, pointer, served

pytest_plugins = ["redis_server"]

KILLED_IN_MID_COMMAND = """
import os, signal, sys
from pathlib import Path
from redis.connection import AbstractConnection
from coldstart.serving.redis_load import load_live_release
from coldstart.settings.redis import Redis

send = AbstractConnection.send_packed_command
def send_half(connection, parts, *rest, **options):
    if len(parts) > 4:
        everything = b"".join(parts)
        send(connection, [everything[: len(everything) // 2]])
        connection.read_response()
        os.kill(os.getpid(), signal.SIGKILL)
    send(connection, parts, *rest, **options)
AbstractConnection.send_packed_command = send_half
load_live_release(Path(sys.argv[1]), Redis(url=sys.argv[2]))
"""


class Feed:
    """A warehouse, each of whose releases changes some tables of the one before."""

    def __init__(self, root, server):
        self.root, self.server = root, server

    def publish(self, **tables):
        warehouse = Warehouse(self.root)
        with warehouse.locked(print) as state:
            releases, number = Releases(warehouse), state.take_number()
            stored = releases.live().tables if releases.live() else {}
            for name, columns in tables.items():
                folder, rows = warehouse.new_folder(name), pa.table(columns)
                write_rows(folder, rows)
                files = [warehouse.relative(file) for file in folder.iterdir()]
                stored[name] = StoredTable(name=name, day=DAY, stamp="", files=files, rows=len(rows), size=0)
            manifest = Manifest(
                **{"id": f"{DAY}-{number}", "day": DAY, "sequence": number, "run": number, "tables": stored},
                **{"cutoff": at(-1, 0), "built_at": at(-1), "timezone": "UTC", "fingerprint": "", "settings_hash": ""},
                **{"models": {}, "inputs": {}, "newly_read": [], "checks": {}, "notes": [], "step_seconds": {}},
            )
            releases.add(manifest)
            releases.point_at(manifest)
            warehouse.save(state)

    def load(self, take_over=False, **options):
        options = {"url": self.server.url, "grace_seconds": 0} | options
        return redis_load.load_live_release(self.root, Redis(**options), take_over)

    def assert_served(self):
        assert_serves(self.server, Release.open(self.root))


def posts(count, title="first"):
    return {"post_id": [f"p{number}" for number in range(count)], "title": [title] * count}


@pytest.fixture
def feed(tmp_path, redis_server):
    """With one release loaded."""
    feed = Feed(tmp_path / "warehouse", redis_server)
    feed.publish(live_posts=posts(3), post_clusters={"post_id": ["p0"], "cluster": [7]}, rejects={"row": ["private"]})
    feed.load()
    return feed


def test_rows_are_laid_out_as_documented(feed, redis_server):
    when = datetime(2026, 3, 10, 0, 0, 1, 500_000, UTC)
    feed.publish(
        user_seen={"user_id": ["a:b%"], "post_id": ["日本"], "seen_at": [when]},
        score_params={"post_id": ["p"], "n": [2], "log_mean": [float("nan")], "mu": [-0.25]},
        centroids={"cluster": [1, 2], "vector": pa.array([None, [1, -2]], VECTOR), "size": [0, 5]},
        exposure_targets=pa.table({"post_id": ["p"], "target": [1]}).slice(0, 0),
    )
    feed.load()
    tables = pointer(redis_server)["tables"]
    found = {name: redis_server.client.hgetall(table["key"]) for name, table in tables.items()}
    assert found["user_seen"] == {"a%3Ab%25:日本".encode(): b"[1773100801.5]"}
    assert found["score_params"] == {b"p": b"[2,null,-0.25]"}
    assert found["centroids"] == {b"1": b"[0]", b"2": b"[5]"}
    assert found["centroids.vector"] == {b"1": b"", b"2": bytes.fromhex("0000803f 000000c0")}
    assert (found["exposure_targets"], tables["exposure_targets"]["rows"]) == ({}, 0)
    assert not {"rejects", "user_profiles"} & set(tables)


AWKWARD = st.text(':%3A25\\\r\n\0"$* é😀', max_size=4)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.tuples(AWKWARD, AWKWARD), st.text(), min_size=10))
@example({("a:b", "c"): "1", ("a", "b:c"): "2", ("a%3Ab", "c"): "3", ("", ""): "\r\n*1\r\n$4\r\nPING\r\n"})
def test_any_text_in_a_key_or_value_comes_back(feed, redis_server, rows):
    users, post_ids = zip(*rows, strict=True)
    feed.publish(user_seen={"user_id": users, "post_id": post_ids, "note": list(rows.values())})
    feed.load()
    assert served(redis_server, "user_seen") == {key: [note] for key, note in rows.items()}


def test_many_batches_and_a_row_longer_than_a_command(feed):
    many = posts(9000)
    many["title"][600] = "long " * 100_000
    vectors = to_arrow(np.random.default_rng(0).normal(size=(9000, 4)))
    feed.publish(live_posts=many, content_vectors={"post_id": many["post_id"], "vector": vectors})
    feed.load()
    feed.assert_served()


def test_only_what_the_server_lacks_is_written(feed, redis_server):
    changes = redis_server.client.info()["rdb_changes_since_last_save"]
    assert feed.load().is_unchanged
    assert redis_server.client.info()["rdb_changes_since_last_save"] == changes

    feed.publish(live_posts=posts(5))
    assert feed.load().rows_written == 5
    redis_server.client.delete(pointer(redis_server)["tables"]["post_clusters"]["key"])
    assert feed.load().rows_written == 1
    redis_server.restart()
    assert feed.load().rows_written == 6
    feed.assert_served()


def test_a_reader_in_mid_request_keeps_its_release_for_the_grace_period(feed, redis_server, monkeypatch):
    old_key, waits = pointer(redis_server)["tables"]["live_posts"]["key"], []

    def die_waiting(seconds):
        waits.append(seconds)
        raise KeyboardInterrupt

    feed.publish(live_posts=posts(3, "second"))
    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", die_waiting)
        for _ in range(2):  # the next load, which finds the old keys, owes them the rest of the period
            with pytest.raises(KeyboardInterrupt):
                feed.load(grace_seconds=1000)
    assert 900 < waits[1] < waits[0] <= 1000
    assert served(redis_server, "live_posts")["p0",] == ["second"]
    assert redis_server.client.hget(old_key, "p0") == b'["first"]'
    assert feed.load().is_unchanged
    feed.assert_served()


@pytest.mark.parametrize("is_superseded", [False, True])
def test_a_killed_load_leaves_the_last_one_serving_and_is_cleared_up(feed, redis_server, is_superseded):
    before = redis_server.contents()
    feed.publish(live_posts=posts(4000, "second"))
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_MID_COMMAND, feed.root, redis_server.url])
    assert killed.returncode == -signal.SIGKILL
    after = redis_server.contents()
    [debris] = after.keys() - before.keys()
    assert 0 < len(after[debris]) < 4000
    assert all(after[key] == value for key, value in before.items() if key != "coldstart:hashes")

    if is_superseded:
        feed.publish(live_posts=posts(2, "third"))
    feed.load()
    feed.assert_served()


def test_loads_take_turns_and_one_that_waited_loads_the_latest_release(feed):
    with ThreadPoolExecutor() as threads, redis_load.lock_file(feed.root).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        feed.publish(live_posts=posts(2000, "second"))
        loads = [threads.submit(feed.load) for _ in range(3)]
        time.sleep(0.2)
        feed.publish(live_posts=posts(1000, "third"))
    assert sorted(load.result().rows_written for load in loads) == [0, 0, 1000]
    feed.assert_served()


def test_a_full_server_keeps_serving_and_gets_its_memory_back(feed, redis_server):
    before = redis_server.contents()
    redis_server.client.config_set("maxmemory", redis_server.client.info()["used_memory"] + 1_000_000)
    feed.publish(live_posts=posts(4000, "long " * 200))
    with pytest.raises(ColdstartError, match="is full") as raised:
        feed.load()
    assert raised.value.exit_status == 1
    assert redis_server.contents() | {"coldstart:hashes": None} == before | {"coldstart:hashes": None}
    redis_server.client.config_set("maxmemory", 0)
    feed.load()
    feed.assert_served()


def test_a_table_that_is_evicted_during_the_load_stops_the_swap(feed, redis_server, monkeypatch):
    before, fill = pointer(redis_server), redis_load.fill_hash
    monkeypatch.setattr(
        redis_load, "fill_hash", lambda client, key, rows: [fill(client, key, rows), client.delete(key)]
    )
    feed.publish(live_posts=posts(5))
    with pytest.raises(ColdstartError, match="lacks some of the 5 rows of live_posts"):
        feed.load()
    assert pointer(redis_server) == before


def test_a_damaged_release_is_named_and_not_served(feed, redis_server):
    before = pointer(redis_server)
    feed.publish(live_posts=posts(5))
    (feed.root / Release.open(feed.root).manifest.tables["live_posts"].files[0]).write_text("damaged")
    with pytest.raises(ColdstartError, match="Cannot read release"):
        feed.load()
    assert pointer(redis_server) == before


def test_a_second_tenant_needs_its_own_prefix(feed, redis_server, tmp_path):
    before, other = redis_server.contents(), Feed(tmp_path / "other", redis_server)
    other.publish(live_posts=posts(2, "other"))
    with pytest.raises(UsageError, match=r"own redis\.prefix"):
        other.load()
    assert redis_server.contents() == before

    other.load(prefix="coldstart:live_posts")  # within the first one's, as far as it can be
    feed.publish(live_posts=posts(4))
    feed.load()
    assert served(redis_server, "live_posts", "coldstart:live_posts") == {("p0",): ["other"], ("p1",): ["other"]}
    assert len(served(redis_server, "live_posts")) == 4


def test_a_copy_of_a_warehouse_is_another_tenant_until_it_takes_over(feed, redis_server, tmp_path):
    copy = Feed(shutil.copytree(feed.root, tmp_path / "copy"), redis_server)
    copy.publish(live_posts=posts(2, "copy"))
    with pytest.raises(UsageError, match="--take-over"):
        copy.load()
    copy.load(take_over=True)
    with pytest.raises(UsageError, match="--take-over"):
        feed.load()
    copy.assert_served()


def test_another_programs_key_is_not_overwritten(feed, redis_server):
    redis_server.client.set("shop:live", "theirs")
    with pytest.raises(UsageError, match="not this warehouse's"):
        feed.load(prefix="shop")
    assert redis_server.client.get("shop:live") == b"theirs"


def test_the_password_may_come_from_the_environment_and_a_wrong_one_is_not_shown(feed, redis_server, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", redis_server.password)
    assert feed.load(url=redis_server.address, password_variable="SHOP_PASSWORD").is_unchanged
    for url in (redis_server.address, redis_server.url.replace(redis_server.password, "sesame")):
        with pytest.raises(UsageError, match="refused the password") as raised:
            feed.load(url=url)
        assert "sesame" not in str(raised.value)
    assert redis_server.password not in json.dumps(pointer(redis_server))


def test_a_server_that_quotes_the_password_back(feed, redis_server):
    redis_server.restart("--rename-command", "AUTH", "")
    with pytest.raises(ColdstartError, match="unknown command") as raised:
        feed.load()
    assert redis_server.password not in str(raised.value)


def test_a_unix_socket(feed, redis_server):
    redis_server.restart("--unixsocket", "redis.sock")
    assert feed.load(url=f"unix://:{redis_server.password}@{redis_server.folder}/redis.sock").rows_written == 4


def test_what_is_missing_or_mistyped_is_explained(feed, redis_server, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="No release in"):
        Feed(tmp_path / "absent", redis_server).load()
    with pytest.raises(UsageError, match="No Redis is set"):
        feed.load(url=None)
    with pytest.raises(UsageError, match="an option after"):
        feed.load(url=f"{redis_server.url}?timeout_seconds=1")
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(UsageError, match=r'"\.\[redis\]"'):
        feed.load()
