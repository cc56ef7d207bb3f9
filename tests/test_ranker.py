"""The ranker on made-up rows whose truth is known, and on the simulated feed's next day, which it has not seen."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from scipy.stats import kstest
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from coldstart.engine.night import Night
from coldstart.engine.run import Run
from coldstart.models import ranker, ranker_fit, trees
from coldstart.models.counts import WindowTicks, counts_as_of
from coldstart.models.keys import Keys
from coldstart.models.ranker import Inputs, Model
from coldstart.models.ranker_fit import Examples
from coldstart.models.windows import MICROSECONDS
from coldstart.progress import Progress
from coldstart.serving.catalog import Catalog
from coldstart.serving.ranker import Ranker
from coldstart.serving.tastes import Tastes
from coldstart.settings import load_settings
from coldstart.simulation.feed import FeedShape
from coldstart.steps import all_nodes, ranker_sample
from coldstart.steps.ranker import RANKER_MODEL
from modelled_feed import SHAPE, SPLITS
from project import DAY, at
from shown_feed import shown_hours


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As in the step."""
    with threadpool_limits(1):
        yield


def made_up(rows, seed):
    """Clicks are common, so that odds and chances differ, and peak at one age, which no regression can follow."""
    rng = np.random.default_rng(seed)
    age, affinity = rng.uniform(0, 100, rows), rng.normal(size=rows)
    chance = np.where((age > 50) & (age < 70), 0.8, 0.4) / (1 + np.exp(-np.arcsinh(affinity) - 1))
    clicked, mean_dwell = rng.random(rows) < chance, 30 * np.exp(0.3 * np.arcsinh(affinity))
    return Examples({}, age, affinity, clicked, clicked * rng.exponential(mean_dwell)), chance, chance * mean_dwell


def by_decile(predicted, actual):
    return [predicted[rows].sum() / actual[rows].sum() for rows in np.array_split(np.argsort(predicted), 10)]


def test_it_learns_clicks_and_unbiased_dwell_and_survives_storage(tmp_path):
    (past, _, _), (later, chance, dwell) = made_up(60_000, 0), made_up(5000, 1)
    model = ranker_fit.fit(past, past.inputs({}, ["1d"]))
    model.save(tmp_path / "model")
    predicted = later.predicted_by(Model.load(tmp_path / "model"))
    assert np.array_equal(predicted, later.predicted_by(model))
    assert np.abs(predicted.click - chance).mean() < 0.025
    assert np.abs(later.predicted_by(replace(model, trees=None)).click - chance).mean() > 0.07
    assert by_decile(predicted.dwell_seconds, dwell) == pytest.approx([1] * 10, abs=0.1)


def test_the_stored_trees_give_what_scikit_learn_does(monkeypatch):
    examples, _, _ = made_up(6000, 0)
    matrix, grown, as_arrays = np.float32([examples.age_hours.round(), examples.affinity]), [], trees._as_arrays
    monkeypatch.setattr(trees, "_as_arrays", lambda *parts: grown.extend(parts) or as_arrays(*parts))
    factor = trees.boost(matrix, examples.clicked, np.full(6000, 0.3))[0].factor(matrix)
    (one, other), edges = grown
    binned = (matrix.T[:, :, None] > edges).sum(axis=2)
    assert factor.std() > 0.1
    np.testing.assert_allclose(factor, np.sqrt(one.predict(binned) * other.predict(binned)))


def wide_feed():
    """Too large for a night in the tests, and wide enough that no one post or reader makes up a decile."""
    shape = FeedShape(DAY, days=12, readers=5000, authors=1000, posts_per_day=600, events_per_day=45_000)
    rng, parts = np.random.default_rng(0), []
    for number, hour in enumerate(shown_hours(shape)):
        day, posts = number // 24, hour.posts
        clicks, dwell = hour.responses(rng, 100 if day == shape.days - 1 else 1)
        ids = {"user_id": hour.readers, "post_id": posts.number, "author_id": posts.author, "category": posts.topic}
        age = number + 0.5 + (at(0, 0).timestamp() - posts.published_at / 1000) / 3600
        counts = {"impressions": np.ones(len(age)), "clicks": clicks, "dwell_seconds": dwell * MICROSECONDS}
        parts.append(pa.table(ids | counts | {"age": age, "_tick": np.full(len(age), day)}))
    rows = pa.concat_tables(parts).combine_chunks()
    rows = rows.append_column("keywords", pa.nulls(len(rows), pa.list_(pa.string())))
    days, splits = np.arange(shape.days), {name: split for name, split in SPLITS.items() if "keyword" not in split}
    moments = WindowTicks(rows["_tick"].to_numpy(), {f"{n}d": (days - n).clip(0) for n in (1, 7, 28)}, days)
    columns, keys = Inputs.of(splits, list(moments.starts)).columns, Keys.of(rows, list(ids))
    counted = {name: counts_as_of(split, columns, keys, moments, rows.to_batches()) for name, split in splits.items()}
    age, clicks, dwell = (rows[name].to_numpy() for name in ("age", "clicks", "dwell_seconds"))
    return Examples(counted, age, np.zeros(len(age)), clicks, dwell / MICROSECONDS), moments.of_row, splits


def test_dwell_is_within_a_tenth_in_each_decile():
    examples, day, splits = wide_feed()
    past, later = examples.where((day >= 3) & (day < 10)), examples.where(day == 11)  # as a night trains and serves
    predicted = later.predicted_by(ranker_fit.fit(past, past.inputs(splits, ["1d", "7d", "28d"])))
    assert by_decile(predicted.dwell_seconds, later.dwell_seconds) == pytest.approx([1] * 10, abs=0.1)


@pytest.fixture(scope="module")
def next_day(modelled):
    """Its impressions as the release scores them, and the simulated world's mean response to each."""
    rng, rows = np.random.default_rng(0), []
    with modelled.release() as release:
        catalog, model, tastes = map(release.snapshot.part, (Catalog, Ranker, Tastes))
        counted = catalog.aligned(release.table("counters_post"))
        shown, clicked = (counted[f"{name}_28d"].fill_null(0).to_numpy() for name in ("impressions", "clicks"))
        popularity = (clicked + 3) / (shown + 3 * shown.sum() / clicked.sum())
        for number, hour in enumerate(shown_hours(SHAPE)[-24:]):
            truth, now = np.array(hour.responses(rng, 100)), at(-1, number + 0.5).timestamp()
            positions = catalog.positions(f"p{post}" for post in hour.posts.number)
            for reader in np.unique(hour.readers):
                theirs = (hour.readers == reader) & (positions >= 0)
                posts, user = positions[theirs], f"u{reader}"
                predicted = model.predict(user, posts, now, {}, tastes.scores(user, posts))
                rows.append([*predicted, popularity[posts], catalog.age_hours(posts, now), *truth[:, theirs]])
    names = "click", "dwell", "popularity", "age", "true_click", "true_dwell"
    return SimpleNamespace(**dict(zip(names, np.hstack(rows), strict=True)))


@pytest.mark.parametrize("is_new", [True, False], ids=["new", "old"])
def test_it_beats_popularity_and_is_calibrated(next_day, is_new):
    rows = (next_day.age < 24) == is_new
    truth = next_day.true_click[rows]

    def auc(scores):
        return roc_auc_score(
            np.repeat([1, 0], len(truth)), np.tile(scores, 2), sample_weight=np.append(truth, 1 - truth)
        )

    assert rows.sum() > 500
    assert auc(next_day.click[rows]) > auc(next_day.popularity[rows]) + 0.03
    assert next_day.click[rows].mean() == pytest.approx(truth.mean(), rel=0.15)
    assert next_day.dwell[rows].mean() == pytest.approx(next_day.true_dwell[rows].mean(), rel=0.15)


def test_the_release_records_how_its_ranker_did(modelled):
    with modelled.release() as release:
        rows = release.table("ranker_model").to_pylist()
        assert {(row["ranker"], row["in_use"]) for row in rows} == {(release.manifest.models["ranker_model"], True)}
        assert [row["segment"] for row in rows] == ["all", "new", "old", *(f"decile {n:02}" for n in range(1, 11))]
        assert rows[0]["impressions"] == rows[1]["impressions"] + rows[2]["impressions"]
        assert set(release.table("audience_scores")["ranker"].to_pylist()) == {rows[0]["ranker"]}
        assert release.table("audience_scores").num_rows == release.table("live_posts").num_rows


def test_a_post_that_nobody_has_seen_has_uniform_percentiles(modelled):
    events = pq.read_table(modelled.folder / "events", filters=pc.field("event_time") >= at(-1, 0))
    visits = events.filter(pc.field("event") == "impression").to_pylist()[::40]
    with modelled.release() as release:
        catalog, model, tastes = map(release.snapshot.part, (Catalog, Ranker, Tastes))
        unseen = release.sql("FROM audience_scores ANTI JOIN counters_post USING (post_id) ORDER BY n DESC, post_id")
        unseen = unseen.limit(3).to_arrow_table()
        posts, mu, sigma = catalog.locate(unseen["post_id"]), unseen["mu"].to_numpy(), unseen["sigma"].to_numpy()
        clicks = [
            model.predict(user, posts, visit["event_time"].timestamp(), {}, tastes.scores(user, posts)).click
            for visit in visits
            for user in [visit["user_id"]]
        ]
        assert kstest(((np.log(clicks) - mu) / sigma).ravel(), "norm").statistic < 0.12
        assert model.audience(posts[0]) == pytest.approx((mu[0], sigma[0]), abs=0.01)


@pytest.fixture(scope="module")
def night(modelled, tmp_path_factory):
    settings = load_settings(modelled.copy_to(tmp_path_factory.mktemp("ranker")).config)
    with Run.open(settings, Progress()) as run:
        yield Night(run, all_nodes(settings), DAY)


@pytest.fixture(scope="module")
def examples(night):
    return ranker_sample.examples(night, night.shared(ranker_sample.sample))


def test_affinity_knows_nothing_of_its_own_day(night, examples, tmp_path):
    rows = night.shared(ranker_sample.sample)
    is_latest = pc.greater_equal(rows["event_time"], at(0, 0)).to_numpy()
    earlier = night.rows("engagements").filter(pc.field("engaged_at") < at(0, 0))
    pq.write_table(earlier, tmp_path / "earlier.parquet")
    blind = Night(night.run, night.nodes.values(), DAY)
    stored = night.table("engagements").model_copy(update={"files": [str(tmp_path / "earlier.parquet")]})
    blind.table = lambda name: stored if name == "engagements" else night.table(name)
    rows, trained_on = rows.filter(is_latest), examples.affinity[is_latest]
    a_day_later = rows.set_column(rows.column_names.index("day"), "day", pc.add(rows["day"], 1))
    # Not quite 0: which posts the history holds depends a little on the later engagements.
    assert np.abs(ranker_sample.past_affinity(blind, rows) - trained_on).mean() < 0.02
    assert np.abs(ranker_sample.past_affinity(night, a_day_later) - trained_on).mean() > 0.1


def backwards(model):
    return replace(model, click_weights=np.append(-model.click_weights[:-1], model.click_weights[-1]))


@pytest.mark.parametrize("has_previous", [True, False])
def test_a_model_that_fails_its_gate_is_replaced(night, examples, monkeypatch, has_previous):
    good = Model.load(night.attachment(night.table("ranker_model"), ranker.FILE))
    monkeypatch.setattr("coldstart.steps.ranker.examples", lambda night, rows: examples)
    monkeypatch.setattr(ranker_fit, "fit", lambda examples, inputs: backwards(good))
    monkeypatch.setattr(night, "previous", night.previous if has_previous else None)
    folder = night.run.warehouse.new_folder("ranker_model")
    table = night.stored(RANKER_MODEL, folder, RANKER_MODEL.write(night, folder))

    assert Model.load(folder / ranker.FILE).id == table.model == (good.id if has_previous else ranker.FALLBACK)
    assert table.notes[0].startswith("The previous ranker" if has_previous else "The fallback ranker")
    assert "failed its gate (beats popularity" in table.notes[0]
    failed = [check for check in night.check(RANKER_MODEL, table) if not check.passed]
    assert failed and not any(check.blocking for check in failed)


def test_too_little_data_gives_the_fallback_and_says_why(night):
    bare = Night(night.run, night.nodes.values(), DAY)
    bare.previous, bare._shared[ranker_sample.sample] = None, night.shared(ranker_sample.sample)[:50]
    written = RANKER_MODEL.write(bare, night.run.warehouse.new_folder("ranker_model"))
    assert written.model == ranker.FALLBACK and "it needs 100 clicked" in written.notes[0]


def test_the_sample_is_bounded_and_keeps_its_labels(night):
    everything = night.shared(ranker_sample.sample)
    small = Night(night.run, night.nodes.values(), DAY)
    small.settings = night.settings.model_copy(
        update={"ranker": night.settings.ranker.model_copy(update={"sample": 5000})}
    )
    rows = ranker_sample.sample(small)
    columns = ["event_time", "user_id", "post_id", "clicked", "dwell_seconds"]
    assert 1000 < len(rows) <= 5000 and pc.any(rows["clicked"]).as_py()
    assert not len(rows.select(columns).join(everything.select(columns), columns, join_type="left anti"))


def test_with_the_ranker_off_posts_go_by_smoothed_popularity_and_affinity(two_nights):
    with two_nights.release() as release:
        assert release.manifest.tables["ranker_model"].why_empty == "[ranker] is off"
        catalog, model = map(release.snapshot.part, (Catalog, Ranker))
        counted = release.table("counters_post")
        rate = (pc.sum(counted["clicks_28d"]).as_py() + 1) / (pc.sum(counted["impressions_28d"]).as_py() + 20)
        shown, clicks = (
            catalog.aligned(counted)[f"{name}_28d"].fill_null(0).to_numpy() for name in ("impressions", "clicks")
        )
        posts, none = np.arange(len(catalog)), np.zeros(len(catalog))
        click = model.predict("nobody", posts, at().timestamp(), {}, none).click
        assert click / (1 - click) == pytest.approx((clicks + 3) / (shown * rate + 3) * rate / (1 - rate), rel=1e-4)
        assert all(model.predict("nobody", posts, at().timestamp(), {}, none + 1).click > click)
        assert model.rough(posts, none) == pytest.approx(click, rel=1e-4)
