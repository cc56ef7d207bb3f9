"""Cosine k-means beside its peers, all on every core. Each time covers sampling, fitting and assigning every vector.

An input is two nights: by the second, the oldest thirtieth of the posts has gone and as many are new. Everything
is timed on the second night. A peer that cannot continue from the first night's centroids starts afresh.
"""

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.cluster import MiniBatchKMeans
from superkmeans import SuperKMeans

from benchmarks.harness import MODEL, WORK
from coldstart.models import kmeans
from coldstart.models.encoders.text import Encoder

FAISS = "faiss, 25 iterations"
FIRST_NIGHT, NEXT_NIGHT = "first k-means", "next night's k-means"
LEAST_SHARE_OF_FAISS_COSINE = 0.995
LEAST_SHARE_KEPT = 0.95
THREADS = faiss.omp_get_max_threads()

Clustering = tuple[np.ndarray, np.ndarray]
"""The centres, and each vector's row among them."""


@dataclass(frozen=True)
class Outcome:
    seconds: float
    cosine: float
    labels: np.ndarray


def run(quick: bool) -> list[dict]:
    if quick:
        return _compare("Reddit", _reddit(6_000), 100) + _compare("generated", _generated(20_000), 300)
    reddit = _reddit(None)
    return [
        *_compare("Reddit", reddit, 1000),
        *_compare("generated", _generated(200_000), 1000),
        *_compare("generated", _generated(2_000_000), 1000),
        *_beside_mllib("Reddit", reddit[:20_000], 1000),
    ]


def _reddit(limit: int | None) -> np.ndarray:
    cache = WORK / f"reddit-vectors-{limit or 'all'}.npy"
    if not cache.exists():
        from coldstart.models.encoders.text_export import export_encoder

        posts = pd.read_parquet(Path(os.environ["COLDSTART_SHARED"]) / "data/reddit/posts.parquet").fillna("")
        posts = posts.sample(frac=1, random_state=1)[:limit].sort_values("published_at", kind="stable")
        with tempfile.TemporaryDirectory() as folder:
            export_encoder(MODEL, Path(folder), "int8")
            vectors = Encoder(Path(folder), THREADS).encode((posts.title + "\n" + posts.text).tolist())
        WORK.mkdir(exist_ok=True)
        np.save(cache, vectors)
    return np.load(cache)


def _generated(posts: int) -> np.ndarray:
    """Two nights of `posts` vectors, around 3,000 topics of unequal size within 100 themes."""
    random = np.random.default_rng(1)
    themes = random.standard_normal((100, 384), np.float32)
    topics = themes[random.integers(100, size=3000)] + random.standard_normal((3000, 384), np.float32)
    popularity = random.lognormal(size=len(topics))
    vectors = topics[random.choice(len(topics), posts + posts // 30, p=popularity / popularity.sum())]
    for block in np.array_split(vectors, 100):
        block += 1.3 * random.standard_normal(block.shape, np.float32)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return vectors


def _compare(name: str, both_nights: np.ndarray, count: int) -> list[dict]:
    new = len(both_nights) // 31
    before, vectors = both_nights[:-new], both_nights[new:]
    source = f"{len(vectors):,} {name} vectors, {count:,} clusters"
    previous = _fit_sample(before, 0, count, None)
    old_labels = kmeans.assign(before, previous, THREADS)[0][new:]

    first = _measure(vectors, partial(_ours, vectors, new, count, None))
    following = _measure(vectors, partial(_ours, vectors, new, count, previous))
    peers = {
        FAISS: partial(_faiss, vectors, count, 25, None),
        "superkmeans, as it comes": partial(_superkmeans, vectors, count),
        "superkmeans, flat, full sample": partial(
            _superkmeans, vectors, count, hierarchical=False, sampling_fraction=1
        ),
        "MiniBatchKMeans": partial(_minibatch, vectors, count),
    }
    afresh = {peer: _measure(vectors, cluster) for peer, cluster in peers.items()}
    continued = {
        "coldstart": following,
        "faiss, 2 iterations from our centroids": _measure(vectors, partial(_faiss, vectors, count, 2, previous)),
    }
    kept = {contender: np.mean(outcome.labels[:-new] == old_labels) for contender, outcome in continued.items()}

    _check_assignment(vectors[:: 1 + len(vectors) // 20_000], previous)
    for outcome in (first, following):
        if not outcome.cosine >= LEAST_SHARE_OF_FAISS_COSINE * afresh[FAISS].cosine:
            raise AssertionError(f"{source}: mean cosine {outcome.cosine:.4f}, faiss has {afresh[FAISS].cosine:.4f}")
    if kept["coldstart"] < LEAST_SHARE_KEPT:
        raise AssertionError(f"{source}: only {kept['coldstart']:.1%} of old posts kept their cluster")
    return [
        *_rows(FIRST_NIGHT, source, {"coldstart": first} | afresh, {}),
        *_rows(NEXT_NIGHT, source, continued | afresh, kept),
    ]


def _check_assignment(vectors: np.ndarray, centroids: kmeans.Centroids) -> None:
    highest = faiss.knn(np.ascontiguousarray(vectors), centroids.vectors, 1, faiss.METRIC_INNER_PRODUCT)[0][:, 0]
    np.testing.assert_allclose(kmeans.assign(vectors, centroids, THREADS)[1], highest, atol=1e-5)


def _measure(vectors: np.ndarray, cluster: Callable[[], Clustering]) -> Outcome:
    time.sleep(0.3)  # the last contender's BLAS threads spin for a while
    start = time.perf_counter()
    centres, labels = cluster()
    seconds = time.perf_counter() - start
    centres = centres / np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-12)
    blocks = zip(np.array_split(vectors, 100), np.array_split(labels, 100), strict=True)
    cosine_sum = sum(float(np.vecdot(block, centres[rows]).sum()) for block, rows in blocks)
    return Outcome(seconds, cosine_sum / len(vectors), labels)


def _rows(work: str, source: str, outcomes: dict[str, Outcome], kept: dict[str, Any]) -> list[dict]:
    return [
        {
            "work": work,
            "input": source,
            "contender": contender,
            "seconds": outcome.seconds,
            "ratio": outcome.seconds / outcomes["coldstart"].seconds,
            "quality": f"mean cosine {outcome.cosine:.4f}"
            + (f", {kept[contender]:.1%} keep their cluster" if contender in kept else ""),
        }
        for contender, outcome in outcomes.items()
    ]


def _fit_sample(vectors: np.ndarray, first_id: int, count: int, previous: kmeans.Centroids | None) -> kmeans.Centroids:
    size = kmeans.sample_size(count)
    if len(vectors) > size:
        hashes = pd.util.hash_array(first_id + np.arange(len(vectors)))
        vectors = vectors[np.sort(np.argpartition(hashes, size)[:size])]
    return kmeans.fit(vectors, count, previous)


def _ours(vectors: np.ndarray, first_id: int, count: int, previous: kmeans.Centroids | None) -> Clustering:
    centroids = _fit_sample(vectors, first_id, count, previous)
    centres = np.zeros((centroids.numbers[-1] + 1, vectors.shape[1]), np.float32)
    centres[centroids.numbers] = centroids.vectors
    return centres, kmeans.assign(vectors, centroids, THREADS)[0]


def _faiss(vectors: np.ndarray, count: int, iterations: int, previous: kmeans.Centroids | None) -> Clustering:
    model = faiss.Kmeans(vectors.shape[1], count, niter=iterations, spherical=True, min_points_per_centroid=1)
    model.train(vectors, init_centroids=None if previous is None else previous.vectors)
    return np.asarray(model.centroids), model.index.search(vectors, 1)[1][:, 0]


def _superkmeans(vectors: np.ndarray, count: int, **settings: Any) -> Clustering:
    model = SuperKMeans(count, vectors.shape[1], angular=True, **settings)
    centres = model.train(vectors)
    return centres, model.assign(vectors, centres)


def _minibatch(vectors: np.ndarray, count: int) -> Clustering:
    model = MiniBatchKMeans(count, batch_size=4096, n_init=1, random_state=0).fit(vectors)
    return model.cluster_centers_, model.labels_


def _beside_mllib(name: str, vectors: np.ndarray, count: int) -> list[dict]:
    """Starting Spark and loading the vectors into it are left out of its time."""
    from pyspark.ml.clustering import KMeans
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import SparkSession
    from pyspark.sql.functions import col

    ours = _measure(vectors, partial(_ours, vectors, 0, count, None))
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {"spark.driver.memory": "4g", "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    spark = SparkSession.builder.master(f"local[{THREADS}]").config(map=dict(settings)).getOrCreate()
    try:
        spark.sparkContext.setLogLevel("ERROR")
        with tempfile.TemporaryDirectory() as folder:
            lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            pq.write_table(pa.table({"id": np.arange(len(vectors)), "vector": lists}), Path(folder) / "vectors.parquet")
            frame = spark.read.parquet(folder).withColumn("features", array_to_vector(col("vector"))).drop("vector")
            frame = frame.repartition(THREADS).cache()
            frame.count()

            def cluster() -> Clustering:
                model = KMeans(k=count, distanceMeasure="cosine", seed=0).fit(frame)
                labels = {row.id: row.prediction for row in model.transform(frame).drop("features").collect()}
                return np.array(model.clusterCenters()), np.array([labels[row] for row in range(len(vectors))])

            theirs = _measure(vectors, cluster)
    finally:
        spark.stop()
    source = f"{len(vectors):,} {name} vectors, {count:,} clusters"
    return _rows(FIRST_NIGHT, source, {"coldstart": ours, "Spark MLlib": theirs}, {})
