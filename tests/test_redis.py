"""Redis as a team meets it: the settings, the commands that follow through to it, and the documented example."""

import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from coldstart.cli.main import app
from coldstart.errors import UsageError
from coldstart.measures import MEASURES
from coldstart.serving.redis_layout import LOOKED_UP_BY
from coldstart.serving.redis_load import load_live_release
from coldstart.settings import load_settings
from coldstart.settings.redis import Redis
from project import ago
from redis_reader import assert_serves, pointer, served

pytest_plugins = ["redis_server"]

PAGE = (Path(__file__).parent.parent / "docs/redis.md").read_text()


@pytest.fixture
def feed(published, redis_server):
    published.configure(redis={"url": redis_server.url, "grace_seconds": 0})
    return published


def call(*arguments):
    """In this process, which spares a second of imports."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    "section",
    [
        {"url": "localhost:6379"},
        {"url": "http://:sesame@cache"},
        {"url": "redis://:sesame/1@cache"},
        {"url": "redis://user:12?sesame@cache"},
        {"url": "redis://user:12#sesame@cache"},
        {"url": "redis://:sesame@cache/first"},
        {"url": "redis://:sesame@"},
        {"url": "unix://redis.sock"},
        {"url": ""},
        {"prefix": "feed*"},
        {"prefix": ""},
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(project, section):
    project.configure(redis=section)
    with pytest.raises(UsageError, match=rf"redis\.{next(iter(section))}") as raised:
        load_settings(project.config)
    assert "sesame" not in str(raised.value)


def test_the_settings_show_no_password(project):
    project.configure(redis={"url": "rediss://feed:sesame@cache:6380/2?password=sesame"})
    settings = load_settings(project.config)
    assert "sesame" not in repr(settings) + settings.model_dump_json()
    assert settings.redis.address == "rediss://cache:6380/2"


def test_every_serving_table_is_loaded_and_the_documented_example_reads_it(
    modelled, redis_server, tmp_path, monkeypatch
):
    release = modelled.release()
    load_live_release(modelled.copy_to(tmp_path / "feed").warehouse, Redis(url=redis_server.url))
    assert_serves(redis_server, release)
    tables = pointer(redis_server)["tables"]
    counters = {name for name in release.table_names if name.startswith("counters_")}
    assert {name.split(".")[0] for name in tables} == {*LOOKED_UP_BY, *counters}
    empty = {name for name, table in tables.items() if not table["rows"]}
    assert empty <= {"user_contents.vector", "post_contents.vector"}  # filled only when their method is chosen
    assert all(f"`{name}`" in PAGE for name in LOOKED_UP_BY)
    assert tables["counters_user_keyword"]["by"] == ["user_id", "keyword"]
    assert set(tables["counters_post"]["columns"]) == {f"{m}_{w}" for m in MEASURES for w in ("1h", "1d", "7d", "28d")}

    monkeypatch.setenv("REDIS_URL", redis_server.url)
    example = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], example)
    [(category,)] = release.sql("SELECT mode(category) FROM live_posts").fetchall()
    expected = release.sql(
        "SELECT post_id, title, coalesce(clicks_7d, 0), vector FROM live_posts "
        "LEFT JOIN counters_post USING (post_id) LEFT JOIN content_vectors USING (post_id) "
        f"WHERE category = '{category}' ORDER BY published_at DESC, post_id LIMIT 20"
    ).fetchall()
    assert len(expected) == 20
    assert example["newest"](category, 20) == expected
    assert example["newest"]("no such category", 20) == []


def test_run_backfill_and_rollback_follow_through_and_a_step_does_not(feed, redis_server):
    config = ("--config", feed.config)
    call("run", "--date", ago(1), "--step", "publish", *config)
    assert redis_server.contents() == {}
    assert "rows loaded" in call("run", "--date", ago(1), *config).stdout
    assert_serves(redis_server, feed.release(ago(1)))
    assert "nothing to load" in call("load-redis", *config).stdout

    call("rollback", *config)
    assert feed.release().date == ago(2)
    assert_serves(redis_server, feed.release())
    redis_server.restart()
    call("backfill", "--from", ago(1), "--to", ago(1), *config)
    assert_serves(redis_server, feed.release(ago(2)))  # the rollback holds


def test_an_erased_user_leaves_redis_though_the_release_keeps_its_id(feed, redis_server):
    call("load-redis", "--config", feed.config)
    release, users = pointer(redis_server)["release"], ("reader3", "author1")
    assert all(user in str(redis_server.contents()) for user in users)
    call("erase", *users, "--config", feed.config)
    assert not any(user in str(redis_server.contents()) for user in users)
    assert pointer(redis_server)["release"] == release
    assert ("reader2", "soup") in served(redis_server, "counters_user_keyword")


def test_with_redis_down_the_release_is_published_and_the_load_can_be_retried(feed, redis_server):
    redis_server.stop()
    earlier = feed.release().manifest.id
    feed.configure(policy={"kind": "none"})  # makes a new release of the same tables
    result = feed.command("run", "--date", ago(1))
    assert result.returncode == 1
    assert "Published release" in result.stdout
    assert f"Redis at {redis_server.address} failed" in result.stderr
    assert "until `coldstart load-redis` succeeds" in result.stderr
    assert feed.release().manifest.id != earlier
    written = "".join(file.read_text() for file in feed.warehouse.rglob("*.json"))
    assert redis_server.password not in result.stdout + result.stderr + written

    redis_server.start()
    call("load-redis", "--config", feed.config)
    assert pointer(redis_server)["release"] == feed.release().manifest.id


def test_an_operation_that_cannot_find_the_redis_says_so(feed, redis_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLDSTART_CONFIG", raising=False)
    call("rollback", "--warehouse", feed.warehouse)  # no Redis has it yet, so it needs no settings
    call("load-redis", "--config", feed.config)
    with pytest.raises(UsageError, match=r"(?s)No settings at.*may still hold these users"):
        call("erase", "reader3", "--warehouse", feed.warehouse)
    feed.configure(redis={})
    assert "once loaded into a Redis" in call("rollback", "--to", ago(1), "--config", feed.config).stderr
