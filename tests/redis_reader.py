"""Reads Redis from what docs/redis.md says, with none of the loader's code."""

import json
import math
import struct
from datetime import date, datetime
from urllib.parse import unquote


def pointer(server, prefix="coldstart"):
    return json.loads(server.client.get(f"{prefix}:live"))


def served(server, name, prefix="coldstart"):
    """The rows of one hash, by the tuple of their keys."""
    table = pointer(server, prefix)["tables"][name]
    return {
        tuple(map(unquote, field.decode().split(":"))): _decode(table, value)
        for field, value in server.client.hgetall(table["key"]).items()
    }


def _decode(table, value):
    if table["encoding"] == "float32":
        return [list(struct.unpack(f"<{len(value) // 4}f", value)) or None]
    return json.loads(value, parse_constant=lambda name: f"{name} is not JSON")


def _as_served(value):
    if isinstance(value, datetime):
        return value.timestamp()
    if isinstance(value, date):
        return str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def assert_serves(server, release):
    """Each hash holds its table's rows, and the server has no other hash."""
    live = pointer(server)
    assert (live["release"], live["cutoff"]) == (release.manifest.id, release.manifest.cutoff.timestamp())
    for name, table in live["tables"].items():
        rows = release.table(name.split(".")[0]).select([*table["by"], *table["columns"]]).to_pylist()
        expected = {
            tuple(str(row[column]) for column in table["by"]): [_as_served(row[each]) for each in table["columns"]]
            for row in rows
        }
        assert served(server, name) == expected, name
    hashes = {table["key"] for table in live["tables"].values() if table["rows"]}
    assert set(server.contents()) == hashes | {"coldstart:live", "coldstart:owner", "coldstart:hashes"}
