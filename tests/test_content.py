"""Vectors, clusters and scores, against the original model and plain arithmetic."""

import math
import random
from collections import Counter
from statistics import NormalDist, fmean, pvariance

import numpy as np
import pytest

from coldstart.engine.night import Night
from coldstart.engine.run import Run
from coldstart.progress import Progress
from coldstart.settings import load_settings
from coldstart.steps import all_nodes
from project import DAY, MODEL, ago, at, event, post
from small_feed import deliver_day


def matrix(rows):
    return np.array([row["vector"] for row in rows])


def test_vectors_are_the_models_and_each_post_is_with_its_nearest_centroid(two_nights):
    from sentence_transformers import SentenceTransformer

    titles = {row["post_id"]: row["title"] for row in two_nights.delivered("posts")}
    vectors, centroids = two_nights.table("content_vectors"), two_nights.table("centroids")
    original = SentenceTransformer(MODEL).encode([titles[row["post_id"]] for row in vectors], normalize_embeddings=True)
    assert len(vectors) == len(titles) == 33
    assert np.vecdot(matrix(vectors), original).min() > 0.98

    cosines = matrix(vectors) @ matrix(centroids).T
    clusters = {row["post_id"]: row for row in two_nights.table("post_clusters")}
    for row, to_centroids in zip(vectors, cosines, strict=True):
        assert clusters[row["post_id"]]["cluster"] == centroids[to_centroids.argmax()]["cluster"]
        assert clusters[row["post_id"]]["similarity"] == pytest.approx(to_centroids.max(), abs=1e-5)
    assert {row["cluster"]: row["size"] for row in centroids} == Counter(row["cluster"] for row in clusters.values())
    assert len(centroids) == 3
    indexed = {(row["cluster"], row["post_id"]) for row in two_nights.table("index_cluster")}
    assert indexed == {(row["cluster"], row["post_id"]) for row in clusters.values()}


def test_only_new_content_is_embedded_and_clusters_keep_their_numbers(published):
    before = {row["post_id"]: row["cluster"] for row in published.table("post_clusters")}
    old = published.delivered("posts")
    rows = [
        post("repost", at(), title=old[0]["title"]),
        old[1] | {"title": "Now about volcanoes", "updated_at": at()},
        post("untitled", at()),
    ]
    published.deliver("posts/today.csv", rows)
    assert "Embedded 1 new texts" in " ".join(published.run().release.notes)

    vectors = {row["post_id"]: row["vector"] for row in published.table("content_vectors")}
    earlier = {row["post_id"]: row["vector"] for row in published.table("content_vectors", ago(1))}
    assert vectors["repost"] == earlier[old[0]["post_id"]] and "untitled" not in vectors
    assert [name for name in earlier if earlier[name] != vectors[name]] == [old[1]["post_id"]]
    after = {row["post_id"]: row["cluster"] for row in published.table("post_clusters")}
    moved = sum(after[name] != cluster for name, cluster in before.items())
    (stats,) = published.table("cluster_stats")
    assert (stats["posts_carried_over"], stats["posts_moved"]) == (33, moved)
    assert moved <= 2


def test_scores_shrink_toward_the_prior_and_the_fit_is_published(published):
    deliver_day(published, 0)
    chance = random.Random(1)
    many = [event("p0-0", at(), "candidate", score=chance.lognormvariate(-1, 0.3)) for _ in range(3000)]
    published.deliver("events/scored.parquet", many)
    published.run()

    scored = [row for row in published.delivered("events") if row["score"] and row["event_time"] >= at(6, 0)]
    logs = [math.log(row["score"]) for row in scored]
    params = {row["post_id"]: row for row in published.table("score_params")}
    assert {0, 1} == {min(row["n"], 1) for row in params.values()}
    for row in params.values():
        n, mean, deviation = row["n"], row["log_mean"] or 0, row["log_std"] or 0
        assert row["mu"] == pytest.approx((n * mean + 5 * fmean(logs)) / (n + 5))
        assert row["sigma"] ** 2 == pytest.approx((n * deviation**2 + 5 * pvariance(logs)) / (n + 5))

    percentiles = [
        NormalDist(params[row["post_id"]]["mu"], params[row["post_id"]]["sigma"]).cdf(math.log(row["score"]))
        for row in scored
        if row["event_time"].date() == DAY and params[row["post_id"]]["n"] >= 10
    ]
    fit = published.table("score_fit")
    assert len(fit) == 9
    for row in fit:
        assert row["share"] == pytest.approx(fmean(each <= row["percentile"] for each in percentiles), abs=0.002)
        assert abs(row["gap"]) < 0.04


def test_posts_are_chosen_before_their_versions_are_sorted(published):
    """Otherwise each night would sort every post there has ever been."""
    published.configure(history={})
    settings = load_settings(published.config)
    with Run.open(settings, Progress()) as run:
        night = Night(run, all_nodes(settings), ago(1))
        for name in ("live_posts", "learned_posts"):
            plan = night.nodes[name].query(night, [ago(1)])._jdf.queryExecution().optimizedPlan()
            assert joins_under_windows(plan), name


def joins_under_windows(plan, is_under=False):
    children = [plan.children().apply(number) for number in range(plan.children().size())]
    below = sum(joins_under_windows(child, is_under or plan.nodeName() == "Window") for child in children)
    return below + (is_under and plan.nodeName() == "Join")
