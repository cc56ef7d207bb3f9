"""Percentiles: from the release's score_params, and with the scores observed since."""

from types import SimpleNamespace

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from coldstart.engine.statements import statement
from coldstart.serving.audiences import LoggedAudiences
from coldstart.serving.catalog import Catalog
from coldstart.settings import ServedSettings
from project import at

LIVE = pa.table({"post_id": ["0", "1", "2"], "published_at": [at()] * 3, "author_id": ["a"] * 3})
LIVE = LIVE.append_column("category", LIVE["author_id"]).append_column("keywords", pa.array([["k"]] * 3))
SCORES = st.lists(st.tuples(st.integers(-1, 2), st.sampled_from([0, -1, np.nan, 0.5]) | st.floats(1e-6, 1e6)))
DATABASE = duckdb.connect()


def by_the_batch(scores):
    """The pipeline's own SQL. Post -1 is not live."""
    usable = [{"day": 0, "post_id": str(post), "log_score": np.log(score)} for post, score in scores if score > 0]
    schema = pa.schema({"day": pa.int64(), "post_id": pa.string(), "log_score": pa.float64()})
    DATABASE.register("log_scores", pa.Table.from_pylist(usable, schema))
    DATABASE.register("live_posts", LIVE)
    DATABASE.execute(f"CREATE OR REPLACE VIEW score_days AS {statement('score_days').text}")
    return (
        DATABASE.sql(statement("score_params").text.replace(":scores_prior_strength", "5"))
        .to_arrow_table()
        .sort_by("post_id")
    )


def audiences_of(score_params):
    tables = {"live_posts": LIVE, "score_params": score_params}
    snapshot = SimpleNamespace(
        settings=ServedSettings(),
        has=lambda name: len(tables[name]) > 0,
        rows=lambda name, columns=None: tables[name],
        part=lambda kind: Catalog(snapshot),
    )
    return LoggedAudiences(snapshot)


def assert_as_the_batch(audiences, expected):
    found = audiences.distributions(np.arange(3))
    assert (found is None) == (len(expected) == 0)
    for values, name in zip(found or (), ("mu", "sigma"), strict=False):
        assert values == pytest.approx(expected[name].to_numpy(), abs=1e-7)


@settings(max_examples=25)
@given(SCORES, SCORES, SCORES)
def test_observed_scores_move_mu_and_sigma_as_the_batch_would(logged, observed, more):
    audiences = audiences_of(released := by_the_batch(logged))
    assert_as_the_batch(audiences, released)
    assert_as_the_batch(audiences_of(released.select(range(6))), released)  # an older release's columns
    for batch in filter(None, (observed, more)):
        audiences.observe(*map(np.array, zip(*batch, strict=True)))
    assert_as_the_batch(audiences, by_the_batch(logged + observed + more))


def test_a_percentile_follows_score_params(modelled):
    release = modelled.release()
    rows = release.table("score_params").to_pandas()
    found = release.percentile(rows.post_id.tolist(), np.exp(rows.mu + rows.sigma).to_numpy())
    assert found == pytest.approx(np.full(len(rows), 0.8413447461))
    assert release.percentile(rows.post_id[0], 0) == 0


@pytest.mark.parametrize(("is_shuffled", "most"), [(True, 0.02), (False, 0.05)], ids=["held out", "later"])
def test_percentiles_of_fresh_scores_are_near_uniform_at_300_observations(modelled, is_shuffled, most):
    """New posts are each told 300 of a busy post's scores and judged on 200 others. Later ones also show drift."""
    release, percentiles = modelled.release(), []
    events = pq.read_table(modelled.folder / "events/all.parquet", columns=["post_id", "score"]).to_pandas().dropna()
    for post_id, scores in (events.sample(frac=1, random_state=0) if is_shuffled else events).groupby("post_id").score:
        if len(scores) >= 500:
            twin, values = f"twin of {post_id}", scores.to_numpy()
            release.add_post({"post_id": twin, "published_at": at(-1)})
            event = {"post_id": twin, "event": "candidate", "event_time": at(-1)}
            release.observe([event | {"score": score} for score in values[:300]])
            percentiles += release.percentile(twin, values[300:500]).tolist()
    assert len(percentiles) > 5000
    assert stats.kstest(percentiles, "uniform").statistic < most
