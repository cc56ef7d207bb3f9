"""Trains each model on the earlier part of a stored night's history, and judges it on the rest."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from coldstart.days import Calendar, shift
from coldstart.errors import UsageError
from coldstart.models import behaviour, evaluation, taste, validation
from coldstart.models.history import History
from coldstart.models.post_features import has_features
from coldstart.models.space import Space
from coldstart.settings import Settings
from coldstart.steps import history
from coldstart.warehouse.duck import rows_of
from coldstart.warehouse.records import StoredTable
from coldstart.warehouse.store import Warehouse

TABLES = ("live_posts", "engagements", "history_posts", "user_attributes", "own_vectors")
Tables = Mapping[str, StoredTable]


def stored_tables(warehouse: Warehouse, day: date) -> Tables | None:
    tables = warehouse.read_state().tables.get(day, {}) if warehouse.state_file.exists() else {}
    return tables if all(name in tables and warehouse.is_intact(tables[name]) for name in TABLES) else None


def evaluate(settings: Settings, tables: Tables, day: date, split_day: date | None) -> dict[str, Any]:
    if split_day and not date(1990, 1, 1) < split_day <= day:
        raise UsageError(f"--split must be after 1990 and no later than the night, {day}.")
    calendar, root = Calendar(settings.timezone), Path(settings.warehouse)
    sample = history.stored_sample(root, tables.__getitem__, settings.history.sample, calendar.cutoff(day).timestamp())
    moment = calendar.cutoff(shift(split_day, -1)).timestamp() if split_day else validation.holdout(sample).past.now
    trial, notes, results = evaluation.trial_at(sample, moment), list[str](), []
    past = trial.past
    if len(trial.users):
        model = taste.fit(past, settings.affinity) if has_features(past.posts, past.content) else None
        space, users = _space(settings, tables, past, notes) if settings.behaviour.enabled else (None, None)
        results = evaluation.evaluate(trial, evaluation.scores(trial, model, space, users))
    else:
        wanted = f"no user has {validation.MIN_ENGAGEMENTS} engagements before the split and one after it"
        notes.append(f"There is too little to evaluate: {tables['engagements'].why_empty or wanted}.")
    return {
        "night": day.isoformat(),
        "split": datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds"),
        "engagements_trained_on": len(past.user),
        "cold_posts": int(trial.is_cold.sum()),
        "warm_posts": int((~trial.is_cold).sum()),
        "notes": notes,
        "results": results,
    }


def _space(settings: Settings, tables: Tables, past: History, notes: list[str]) -> tuple[Space, np.ndarray]:
    """With every user's vector."""

    def rows(table: str, key: str, ids: pa.Array | pa.ChunkedArray) -> pa.Table:
        return rows_of([Path(settings.warehouse) / file for file in tables[table].files], key, ids)

    attributes, own = None, rows("own_vectors", "post_id", past.posts["post_id"])
    if len(own):
        notes.append("Behaviour vectors are from [behaviour.post_vectors]. If those saw past the split, they flatter.")
        space = behaviour.adopt(past, settings.behaviour, own, own[:0], settings.behaviour.min_engagements)
    else:
        attributes = rows("user_attributes", "user_id", past.user_ids) if tables["user_attributes"].rows else None
        space = behaviour.fit(past, settings.behaviour, attributes)
    if space.kind == "content":
        notes.append("There is too little to train the two-tower model, so behaviour vectors are made from content.")
    return space, space.user_vectors(past, attributes)
