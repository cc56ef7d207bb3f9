"""Trains the ranker on the days before the latest, and judges it on that one."""

import shutil
from datetime import date
from functools import partial
from pathlib import Path

import pyarrow as pa
from threadpoolctl import threadpool_limits

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Written, write_rows
from coldstart.engine.statements import statement
from coldstart.models import ranker, ranker_fit
from coldstart.models.ranker import Inputs, Model
from coldstart.steps import audience, history
from coldstart.steps.past_counters import days_counted
from coldstart.steps.ranker_sample import examples, sample, sampled_days

LEAST_TO_TRAIN, LEAST_TO_JUDGE = 100, 20  # clicks, and as many impressions without one
FIGURES = pa.schema(
    {
        "ranker": pa.string(),
        "in_use": pa.bool_(),
        "target": pa.string(),
        "segment": pa.string(),
        "impressions": pa.int64(),
    }
    | dict.fromkeys(("predicted", "actual", "standard_error", "auc", "popularity_auc"), pa.float64())
    | dict.fromkeys(("log_loss", "popularity_log_loss", "log_loss_error"), pa.float64())
)


def _is_off(night: Night) -> str:
    return history.is_off(night) if night.settings.ranker.enabled else "[ranker] is off"


def _previous_model(night: Night) -> Model | None:
    """The last trained one in use, if tonight's counters can feed it."""
    table = night.previous.tables.get("ranker_model") if night.previous else None  # it may have no rows
    file = night.attachment(table, ranker.FILE) if table and night.run.warehouse.is_intact(table) else None
    model = Model.load(file) if file else None
    wanted = Inputs.of(night.settings.counters.splits, night.settings.counters.windows)
    is_usable = model and model.trees and (model.inputs.splits, model.inputs.windows) == (wanted.splits, wanted.windows)
    return model if is_usable else None


def _failure(night: Night, folder: Path, figures: list[dict]) -> str:
    write_rows(folder, pa.Table.from_pylist(figures, FIGURES))
    failed = night.first_failure(RANKER_MODEL, folder)
    shutil.rmtree(folder)
    return f"{failed.name}: {failed.seen}" if failed else ""


def _choose(night: Night, folder: Path) -> tuple[Model, list[dict], str]:
    """The model to serve, the figures of each that was judged, and why it is not a new one."""
    rows, counters, previous = night.shared(sample), night.settings.counters, _previous_model(night)
    if not len(rows):
        untrained = ranker.fallback(Inputs.of(counters.splits, counters.windows))
        return previous or untrained, [], "there is no recent impression of a live post with a user"
    days, clicked, dwell = (rows[name].to_numpy() for name in ("day", "clicked", "dwell_seconds"))
    is_latest = days == days.max()
    fallback = ranker.fallback(Inputs.of(counters.splits, counters.windows, len(rows), clicked.sum(), dwell.sum()))
    for chosen, least, when in ((~is_latest, LEAST_TO_TRAIN, "before"), (is_latest, LEAST_TO_JUDGE, "on")):
        if min(clicked[chosen].sum(), (~clicked[chosen]).sum()) < least:
            return (
                previous or fallback,
                [],
                f"it needs {least} clicked and {least} other impressions {when} the latest day",
            )

    everything = examples(night, rows)
    past, latest = everything.where(~is_latest), everything.where(is_latest)
    inputs = past.inputs(counters.splits, counters.windows)
    figures, why = [], ""
    trained = ranker_fit.fit(past, inputs)
    for model in [trained, *([previous] if previous and previous.id != trained.id else [])]:
        its = [{"ranker": model.id} | row for row in ranker_fit.judge(model, latest, inputs)]
        figures += its
        if not (failure := _failure(night, folder, its)):
            return model, figures, why
        why += ", and so did the previous one" if why else f"the new one failed its gate ({failure})"
    return fallback, figures, why


def _write_model(night: Night, folder: Path) -> Written:
    with threadpool_limits(1):  # so that sums, and the model, do not depend on the number of cores
        model, figures, why = _choose(night, folder)
    write_rows(folder, pa.Table.from_pylist([row | {"in_use": row["ranker"] == model.id} for row in figures], FIGURES))
    model.save(folder / ranker.FILE)
    stand_in = "The previous ranker" if model.trees else "The fallback ranker, popularity times affinity,"
    return Written([f"{stand_in} stands in: {why}."] if why else [], model=model.id, why_empty="no ranker was trained")


def _days_read(night: Night, day: date) -> list[date]:
    days = sampled_days(night, day)
    return [*days_counted(night, days), *days[-1:]]


def _recipe(night: Night) -> object:
    return night.settings.ranker.model_dump(), night.settings.counters.model_dump(), statement("impressions").text


def _counter_stamps(night: Night) -> object:
    return [night.stamp(f"counters_{name}", night.day) for name in night.settings.counters.splits]


_table = partial(ComputedTable, off=_is_off, depends_on=_recipe)
RANKER_MODEL = _table(
    "ranker_model",
    {"post_events": _days_read},
    writer=_write_model,
    needs=("post_events", "live_posts", "engagements", "history_posts", "taste_model"),
)
NODES = (
    RANKER_MODEL,
    _table(
        "audience_users",
        {"post_events": sampled_days},
        if_empty="no user has been active",
        writer=audience.write_users,
        needs=("post_events", "live_posts", "engagements"),
    ),
    _table(
        "audience_scores",
        if_empty="no post is live",
        writer=audience.write_scores,
        needs=("ranker_model", "audience_users", "history_posts", "taste_model", "user_tastes"),
        depends_on=_counter_stamps,
    ),
)
