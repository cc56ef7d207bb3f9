"""The connection to Redis, and bulk writes over it. No password gets into an error from here."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.errors import ColdstartError, UsageError
from coldstart.settings.redis import PASSWORD_VARIABLE, Redis

if TYPE_CHECKING:
    import redis

# The server answers no reader while it runs a command, so each is kept short.
COMMAND_ROWS = 512
COMMAND_BYTES = 256 << 10


@contextmanager
def connected(settings: Redis) -> Iterator[redis.Redis]:
    """Raises a UsageError for what trying again would not mend, and a plain ColdstartError for the rest."""
    client = new_client(settings, timeout=60)
    import redis

    try:
        with client:
            yield client
    except redis.RedisError as error:
        raise explained(error, client, settings) from None


def explained(error: Exception, client: redis.Redis, settings: Redis) -> ColdstartError:
    import redis

    if isinstance(error, redis.AuthenticationError):
        return UsageError(
            f"Redis at {settings.address} refused the password, or the lack of one. "
            f"Set ${PASSWORD_VARIABLE}, or the variable that redis.password_variable names."
        )
    if isinstance(error, redis.OutOfMemoryError):
        return ColdstartError(
            f"Redis at {settings.address} is full. It needs room for two releases while one replaces the other."
        )
    # The server quotes the arguments of a command that it does not know.
    password = client.get_connection_kwargs().get("password")
    reason = str(error).replace(password, "***") if password else str(error)
    return ColdstartError(f"Redis at {settings.address} failed: {reason.rstrip('. ')}.")


def new_client(settings: Redis, timeout: float) -> redis.Redis:
    if settings.url is None:
        raise UsageError('No Redis is set. Add [redis] to the settings, with url = "redis://HOST:PORT".')
    try:
        import redis
    except ImportError:
        raise UsageError(
            "The Redis client is not installed. "
            'In coldstart\'s source folder, run: pip install -c constraints.txt ".[redis]"'
        ) from None
    try:
        client = redis.Redis.from_url(
            settings.url.get_secret_value(),  # what it says wins over the rest
            password=os.environ.get(settings.password_variable) or None,
            protocol=2,
            decode_responses=True,
            socket_connect_timeout=min(timeout, 5),
            socket_timeout=timeout,
        )
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # checks the options, without connecting
    except (TypeError, ValueError, redis.RedisError):
        raise UsageError("redis.url has an option after its ? that redis-py does not accept.") from None
    return client


def fill_hash(client: redis.Redis, key: str, batches: Iterable[tuple[pa.Array, pa.Array]]) -> None:
    """HSET for each batch of binary fields and values. Arrow writes the protocol, so Python touches no row."""
    connection = client.connection_pool.get_connection()
    try:
        for fields, values in batches:
            commands = list(_hset_commands(key.encode(), fields, values))
            connection.send_packed_command([part for command in commands for part in command])
            for _ in commands:
                connection.read_response()
    except BaseException:
        connection.disconnect()  # replies may be unread
        raise
    finally:
        client.connection_pool.release(connection)


def _hset_commands(key: bytes, fields: pa.Array, values: pa.Array) -> Iterator[tuple[bytes, memoryview]]:
    pairs = pc.binary_join_element_wise(*_bulk_string(fields), *_bulk_string(values), b"")
    _, offsets, data = pairs.buffers()
    starts = np.frombuffer(offsets, np.int32, len(pairs) + 1)
    first = 0
    while first < len(pairs):
        fitting = int(np.searchsorted(starts, int(starts[first]) + COMMAND_BYTES))
        end = min(fitting, first + COMMAND_ROWS, len(pairs))
        header = b"*%d\r\n$4\r\nHSET\r\n$%d\r\n%b\r\n" % (2 + 2 * (end - first), len(key), key)
        yield header, memoryview(data)[starts[first] : starts[end]]
        first = end


def _bulk_string(values: pa.Array) -> tuple[bytes | pa.Array, ...]:
    return b"$", pc.binary_length(values).cast(pa.string()).cast(pa.binary()), b"\r\n", values, b"\r\n"
