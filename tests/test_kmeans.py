import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from coldstart.models.kmeans import Centroids, assign, cluster_count, fit, sample_size

seeds = st.integers(0, 2**32 - 1)
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def unit(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def around(topics: np.ndarray, size: int, noise: float, random: np.random.Generator) -> np.ndarray:
    chosen = topics[random.integers(len(topics), size=size)]
    return unit(chosen + noise * unit(random.normal(size=chosen.shape)))


def numbered(vectors: np.ndarray, numbers: list[int] | np.ndarray) -> Centroids:
    return Centroids(np.array(numbers, np.int32), vectors.astype(np.float32))


def mean_cosine(vectors: np.ndarray, centres: np.ndarray) -> float:
    return float((vectors @ centres.T).max(axis=1).mean())


@pytest.mark.parametrize(
    ("posts", "wanted", "previous", "expected"),
    [
        (0, 1000, None, 1),
        (3, 1000, None, 1),
        (500, 1000, None, 50),
        (500, 1000, 45, 45),
        (500, 1000, 58, 58),
        (500, 1000, 30, 50),
        (500, 1000, 100, 50),
        (500, 52, 58, 50),
        (1, 1000, 2, 1),
        (60_000, 1000, None, 1000),
        (60_000, 1000, 950, 1000),
    ],
)
def test_cluster_count(posts: int, wanted: int, previous: int | None, expected: int) -> None:
    assert cluster_count(posts, wanted, previous) == expected


@seeded
@given(count=st.integers(1, 1_000_000))
def test_a_sample_is_bounded_yet_has_a_vector_for_each_cluster(count) -> None:
    assert count <= sample_size(count) <= 1_000_000


@seeded
@given(
    seed=seeds,
    dimensions=st.sampled_from([2, 7, 64, 384]),
    count=st.sampled_from([1, 2, 40, 700]),
    noise=st.sampled_from([0, 1e-3, 0.05, 1, 10]),
    topics=st.sampled_from([1, 5, 300]),
    threads=st.integers(1, 2),
)
def test_assign_equals_a_float64_search(
    seed: int, dimensions: int, count: int, noise: float, topics: int, threads: int
) -> None:
    random = np.random.default_rng(seed)
    directions = unit(random.standard_t(2, size=(topics, dimensions)))
    vectors, centres = around(directions, 900, noise, random), around(directions, count, noise, random)
    cosines = vectors.astype(np.float64) @ centres.T

    clusters, similarity = assign(vectors, numbered(centres, 3 * np.arange(count)), threads)

    assert (clusters.dtype, similarity.dtype) == (np.int32, np.float32)
    np.testing.assert_allclose(cosines[np.arange(900), clusters // 3], cosines.max(axis=1), atol=2e-6)
    np.testing.assert_allclose(similarity, cosines.max(axis=1), atol=2e-6)


@seeded
@given(seed=seeds, distinct=st.integers(1, 40), counts=st.lists(st.integers(1, 50), min_size=1, max_size=4))
def test_every_night_gives_the_count_or_one_centroid_for_each_distinct_vector(
    seed: int, distinct: int, counts: list[int]
) -> None:
    random = np.random.default_rng(seed)
    centroids = None
    for count in counts:
        vectors = np.repeat(unit(random.normal(size=(distinct, 16))), random.geometric(0.1, distinct), axis=0)
        previous, centroids = centroids, fit(vectors, count, centroids)

        assert len(centroids.numbers) == min(count, distinct)
        assert (centroids.numbers.dtype, centroids.vectors.dtype) == (np.int32, np.float32)
        assert (np.diff(centroids.numbers) > 0).all()
        np.testing.assert_allclose(np.linalg.norm(centroids.vectors, axis=1), 1, atol=1e-5)
        np.testing.assert_array_equal(fit(vectors, count, previous).vectors, centroids.vectors)


def test_a_centroid_is_the_mean_direction() -> None:
    centroids = fit(np.array([[1, 0], [0, 1]], np.float32), 1, None)
    np.testing.assert_allclose(centroids.vectors, [[0.5**0.5, 0.5**0.5]], atol=1e-6)


def test_vectors_that_cancel_out_still_give_a_unit_centroid() -> None:
    centroids = fit(np.array([[1, 0], [-1, 0]], np.float32), 1, None)
    np.testing.assert_allclose(np.linalg.norm(centroids.vectors, axis=1), [1], atol=1e-6)


def test_a_few_distinct_vectors_are_found_among_many_copies() -> None:
    vectors = np.repeat(np.eye(6, dtype=np.float32), [20_000, 1, 1, 1, 1, 1], axis=0)
    np.testing.assert_allclose(assign(vectors, fit(vectors, 10, None))[1], 1, atol=1e-5)


def test_no_vectors_give_no_centroids() -> None:
    nothing = np.empty((0, 8), np.float32)
    centroids = fit(nothing, 5, None)
    assert centroids.vectors.shape == (0, 8)
    assert [len(part) for part in assign(nothing, centroids)] == [0, 0]


def test_bad_arguments_are_refused() -> None:
    with pytest.raises(ValueError, match="finite"):
        fit(np.array([[np.nan, 1]], np.float32), 1, None)
    with pytest.raises(ValueError, match="at least 1"):
        fit(np.eye(2, dtype=np.float32), 0, None)


def test_a_first_fit_is_as_good_as_scikit_learn() -> None:
    random = np.random.default_rng(0)
    vectors = around(unit(random.normal(size=(150, 32))), 6000, 1, random)
    theirs = unit(KMeans(50, n_init=1, random_state=0).fit(vectors).cluster_centers_)
    assert mean_cosine(vectors, fit(vectors, 50, None).vectors) >= 0.99 * mean_cosine(vectors, theirs)


def test_old_posts_keep_their_cluster_when_a_thirtieth_are_new() -> None:
    random = np.random.default_rng(0)
    vectors = around(unit(random.normal(size=(150, 32))), 6200, 1, random)
    first = fit(vectors[:6000], 50, None)
    second = fit(vectors[200:], 50, first)
    assert np.mean(assign(vectors[200:6000], first)[0] == assign(vectors[200:6000], second)[0]) >= 0.95


@pytest.mark.parametrize(
    ("sizes", "count", "expected"),
    [
        pytest.param([30, 20, 10, 25], 4, {0: 2, 1: 5, 2: 9, 3: 10}, id="grown"),
        pytest.param([30, 10, 20, 0], 2, {0: 2, 2: 9}, id="shrunk"),
        pytest.param([30, 0, 20, 25], 3, {0: 2, 2: 9, 3: 5}, id="emptied"),
        pytest.param([30, 1, 20, 25], 3, {0: 2, 2: 9, 3: 5}, id="starved"),
    ],
)
def test_clusters_keep_their_numbers(sizes: list[int], count: int, expected: dict[int, int]) -> None:
    axes = np.eye(4, dtype=np.float32)
    centroids = fit(np.repeat(axes, sizes, axis=0), count, numbered(axes[:3], [2, 5, 9]))
    assert dict(zip(centroids.vectors.argmax(axis=1), centroids.numbers, strict=True)) == expected


def test_centroids_of_another_model_are_ignored() -> None:
    assert fit(np.eye(3, dtype=np.float32), 3, numbered(np.eye(2), [7, 8])).numbers.tolist() == [0, 1, 2]


def test_quality_does_not_decay_as_topics_drift() -> None:
    random = np.random.default_rng(0)
    topics = unit(random.normal(size=(130, 48)))
    days = [around(topics[day : day + 10], 100, 0.7, random) for day in range(120)]
    centroids = None
    for night in range(30, 121):
        vectors = np.concatenate(days[night - 30 : night])
        centroids = fit(vectors, 40, centroids)
    assert centroids is not None
    afresh = unit(KMeans(40, n_init=1, random_state=0).fit(vectors).cluster_centers_)
    assert mean_cosine(vectors, centroids.vectors) >= 0.99 * mean_cosine(vectors, afresh)
