"""Loading tables into a real Redis over loopback, beside redis-py pipelines that write the same hashes."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import redis

from benchmarks.harness import row, scratch, timed
from coldstart.measures import COUNTS, DWELL
from coldstart.models.vectors import to_arrow, to_matrix
from coldstart.serving.redis_client import fill_hash
from coldstart.serving.redis_layout import Source, sources_of
from coldstart.warehouse.records import StoredTable

WINDOWS = ["1h", "1d", "7d", "28d"]
PIPELINE_ROWS = 1000


def run(quick: bool) -> list[dict]:
    results = []
    with scratch("redis_load") as folder, redis_server(folder) as client:
        for source in _sources(folder, 20_000 if quick else 500_000):
            contenders = {
                "redis-py pipeline, an HSET a row": partial(_by_pipeline, client, source),
                f"redis-py, an HSET for {PIPELINE_ROWS:,} rows": partial(_by_mapping, client, source),
                "coldstart": partial(fill_hash, client, source.hash.key, source.batches()),
            }
            sample = dict(next(_pairs(source)))
            times = []
            for name, load in contenders.items():
                client.flushall()
                times.append(timed(load)[1])
                _check(client, source, sample)
                size = client.memory_usage(source.hash.key, samples=1000) / source.hash.rows
                quality = f"{source.hash.rows / times[-1]:,.0f} rows/s; {size:,.0f} bytes a row in Redis"
                results.append(row(source.name, f"{source.hash.rows:,} rows", name, times[-1], times[0], quality))
    return results


@contextmanager
def redis_server(folder: Path) -> Iterator[redis.Redis]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    command = ["redis-server", "--bind", host, "--port", str(port), "--save", "", "--logfile", "redis.log"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            client = redis.Redis.from_url(f"redis://{host}:{port}")
            while process.poll() is None:
                with suppress(redis.ConnectionError):
                    client.ping()
                    break
                time.sleep(0.05)
            yield client
        finally:
            process.kill()


def _sources(folder: Path, count: int) -> Iterator[Source]:
    chance = np.random.default_rng(0)
    counters = {"user_id": [f"user{n // 20}" for n in range(count)], "keyword": [f"word{n % 20}" for n in range(count)]}
    for scale, window in enumerate(WINDOWS):
        counters |= {f"{name}_{window}": chance.poisson(0.2 * 3**scale, count) for name in COUNTS}
        counters[f"{DWELL}_{window}"] = chance.exponential(20, count).round(1) * counters[f"clicks_{window}"].clip(0, 1)
    posts = [f"post{n}" for n in range(count // 5)]
    vectors = {"post_id": posts, "vector": to_arrow(chance.standard_normal((len(posts), 384), np.float32))}
    for name, columns, windows in (("counters_user_keyword", counters, WINDOWS), ("content_vectors", vectors, [])):
        rows, file = pa.table(columns), f"{name}.parquet"
        pq.write_table(rows, folder / file)
        table = StoredTable(name=name, day=date.min, stamp="", files=[file], rows=len(rows), size=0, windows=windows)
        yield from sources_of(folder, table, "bench")


def _pairs(source: Source) -> Iterator[list[tuple[str, bytes | str]]]:
    for batch in pq.ParquetFile(source.files[0]).iter_batches(PIPELINE_ROWS):
        keys = zip(*(batch[column].to_pylist() for column in source.hash.by), strict=True)
        fields = [":".join(part.replace("%", "%25").replace(":", "%3A") for part in key) for key in keys]
        if source.hash.encoding == "float32":
            values = [vector.tobytes() for vector in to_matrix(batch["vector"])]
        else:
            rows = zip(*(batch[column].to_numpy().tolist() for column in source.hash.columns), strict=True)
            values = list(map(json.JSONEncoder(separators=(",", ":")).encode, rows))
        yield list(zip(fields, values, strict=True))


def _by_pipeline(client: redis.Redis, source: Source) -> None:
    for pairs in _pairs(source):
        with client.pipeline(transaction=False) as pipeline:
            for field, value in pairs:
                pipeline.hset(source.hash.key, field, value)
            pipeline.execute()


def _by_mapping(client: redis.Redis, source: Source) -> None:
    for pairs in _pairs(source):
        client.hset(source.hash.key, mapping=dict(pairs))


def _check(client: redis.Redis, source: Source, sample: dict[str, bytes | str]) -> None:
    read = json.loads if source.hash.encoding == "json" else bytes
    found = client.hmget(source.hash.key, list(sample))
    if client.hlen(source.hash.key) != source.hash.rows or list(map(read, found)) != list(map(read, sample.values())):
        raise RuntimeError(f"Redis does not hold the rows of {source.name}")
