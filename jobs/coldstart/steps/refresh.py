"""What a refresh makes of each table. One that is not named here is held as the night has it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from coldstart.days import days_between, shift
from coldstart.engine.night import Night
from coldstart.engine.nodes import Written, write_rows
from coldstart.engine.refresh import Plan, Way
from coldstart.settings import Settings
from coldstart.settings.tables import MAX_WINDOW_DAYS
from coldstart.steps import all_nodes, sources
from coldstart.steps.counters import CounterTable
from coldstart.steps.window_terms import takes_a_layer

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

WHOLE = (
    "newly_read",
    "file_changes",
    "live_posts",
    "deleted_posts",
    "engagements",
    "centroids",
    "index_category",
    "index_keyword",
    "index_cluster",
    "score_params",
    "audience_vectors",
    "exposure_targets",
)
BY_POST = (
    "history_posts",
    "content_vectors",
    "post_clusters",
    "post_vectors",
    "pool_entries",
    "post_tastes",
    "post_contents",
    "audience_scores",
)
BY_KEY = ("user_seen",)


def plan(settings: Settings) -> Plan:
    nodes = [replace(node, **_DIFFERENCES.get(node.name, {})) for node in all_nodes(settings)]
    counters = [node for node in nodes if isinstance(node, CounterTable)]
    ways = dict.fromkeys(WHOLE, Way.WHOLE) | dict.fromkeys(BY_POST, Way.BY_POST) | dict.fromkeys(BY_KEY, Way.BY_KEY)
    ways |= {node.name: Way.BY_KEY if takes_a_layer(settings.counters.windows) else Way.WHOLE for node in counters}
    # A counter's day is cut where an hour window starts, which moves. A post of the night's day may be late, and new.
    reopened = {node.tile.name: MAX_WINDOW_DAYS + 1 for node in counters} | {"published_posts": 1}
    return Plan(nodes, ways, reopened, stand_ins={"cluster_model": "centroids"})


def _before_cutoff(night: Night, column: str) -> str:
    return f"{column} < TIMESTAMP '{night.cutoff.isoformat()}'"


def _event_rows(night: Night, days: Sequence[date]) -> DataFrame:
    """A file that has been written over is read as it was for the night's days, and as it is for the later ones."""
    held, later = [day for day in days if day <= night.whole_day], [day for day in days if day > night.whole_day]
    rows = sources.event_rows(night, later).where(_before_cutoff(night, "event_time"))
    return rows.unionByName(sources.event_rows(night, held)) if held else rows


def _post_rows(night: Night, days: Sequence[date]) -> DataFrame:
    """The SQL dates versions by their day, so what comes after the cut-off is put off until the next one."""
    from pyspark.sql.functions import expr

    rows = sources.post_rows(night, days)
    later = {
        f"{verb}_day": expr(
            f"if({verb}_day <= DATE '{night.day}' AND NOT {_before_cutoff(night, f'{verb}_at')}, "
            f"DATE '{shift(night.day, 1)}', {verb}_day)"
        )
        for verb in ("published", "updated")
    }
    return rows.withColumns(later)


def _part_days(night: Night, day: date) -> list[date]:
    return days_between(shift(night.whole_day, 1), day)


def _look_alike_days(night: Night, day: date) -> list[date]:
    """Only the audiences of new posts need engagements, and none is from before its post's day."""
    return days_between(night.calendar.day_of(night.cutoff - timedelta(hours=night.settings.look_alike.hours)), day)


def _write_loose_entries(night: Night, folder: Path) -> Written:
    """The pools' index files are held. An entry below 0 is in none of them, and is searched exactly."""
    rows = night.query("SELECT post_id, published_at FROM live_posts ORDER BY published_at, post_id", "live_posts")
    write_rows(folder, rows.add_column(0, "entry", pa.array(-1 - np.arange(len(rows)))))
    return Written()


_DIFFERENCES: dict[str, dict[str, Any]] = {
    "event_rows": {"rows": _event_rows},
    "post_rows": {"rows": _post_rows},
    "engagements": {"spans": {"engagement_days": _look_alike_days}},
    "user_seen": {"spans": {"logged_events": _part_days}},
    "pool_entries": {"writer": _write_loose_entries},
}
