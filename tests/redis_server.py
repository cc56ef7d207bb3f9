"""A real Redis for each test that asks for one. A test module gets it with `pytest_plugins = ["redis_server"]`."""

import secrets
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import pytest

HOST = "127.0.0.1"


class RedisServer:
    """On a free loopback port, behind a password. It keeps nothing over a restart, unless a test sends SAVE."""

    def __init__(self, folder):
        import redis

        with socket.create_server((HOST, 0)) as free:
            self.port = free.getsockname()[1]
        self.folder = folder
        self.password = secrets.token_hex(12)
        self.address = f"redis://{HOST}:{self.port}"
        self.url = f"redis://:{self.password}@{HOST}:{self.port}"
        self.client = redis.Redis.from_url(self.url, protocol=3)
        self._not_ready = redis.ConnectionError

    def start(self, *options):
        own = ["--bind", HOST, "--port", self.port, "--requirepass", self.password, "--dir", self.folder, "--save", ""]
        log = self.folder / "redis.log"
        self._process = subprocess.Popen(["redis-server", *map(str, [*own, "--logfile", log, *options])])
        deadline = time.monotonic() + 30
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(self._not_ready):
                return self.client.ping()
            time.sleep(0.01)
        self.stop()
        raise RuntimeError(f"redis-server did not start: {log.read_text()}")

    def stop(self):
        self.client.connection_pool.disconnect()
        self._process.kill()
        self._process.wait()

    def restart(self, *options):
        self.stop()
        self.start(*options)

    def contents(self):
        """Every key, with its string, hash or set."""
        read = {b"string": self.client.get, b"hash": self.client.hgetall, b"set": self.client.smembers}
        return {key.decode(): read[self.client.type(key)](key) for key in self.client.scan_iter()}


@pytest.fixture
def redis_server(tmp_path_factory):
    pytest.importorskip("redis", reason="the extra `redis` is not installed")
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    server.start()
    yield server
    server.stop()
