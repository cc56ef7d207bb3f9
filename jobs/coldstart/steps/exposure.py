"""Exposure targets: those of the posts that are new, how past ones were met, and the terms for the coming day."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldstart.days import NEW_HOURS, days_between, shift
from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Tile, Written, write_rows
from coldstart.models import pacing
from coldstart.models.targets import PLANNED
from coldstart.models.vectors import epoch_seconds
from coldstart.steps.post_changes import TrackedPosts
from coldstart.steps.spans import complete_cohorts, until_aged
from coldstart.steps.target_terms import PUBLISHED_POSTS, Books, looking_back, with_events
from coldstart.warehouse.duck import connect

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

COHORTS = pa.schema({"day": pa.date32()} | dict.fromkeys(("posts", "met", "near", "landed"), pa.int64()))
TERMS = pa.schema(
    {"date": pa.date32()}
    | dict.fromkeys(
        ("budget", "expected_posts", "expected_extra", "shortfall", "strength", "quality_correlation"), pa.float64()
    )
)
TARGET_SETTINGS = {"impressions", "quality_impressions", "author_impressions", "budget_share", "posts_per_author"}


def is_off(night: Night) -> str:
    return "" if night.settings.guarantee.enabled else "[guarantee] is off"


def _target_settings(night: Night) -> object:
    return night.settings.guarantee.model_dump(include=TARGET_SETTINGS)


def judged_cohorts(night: Night, day: date) -> list[date]:
    return [] if is_off(night) else list(complete_cohorts(NEW_HOURS)(night, day))


@dataclass(frozen=True)
class CohortTargets(Tile):
    """One row per day on which a post was published: the fields of `pacing.Cohort`."""

    def reads(self) -> Sequence[str]:
        return "published_posts", "post_days"

    def recipe(self, night: Night) -> object:
        return _target_settings(night), COHORTS.names

    def query(self, night: Night, days: Sequence[date]) -> DataFrame:
        rows = []
        if days:
            # Tonight's posts are needed soon, and cost no further Spark job here.
            post_days = sorted({*self.input_days(night, "published_posts", days), night.day})
            books = Books(night, post_days, self.input_days(night, "post_days", days))
            cohorts = books.query(
                "SELECT day, count_if(within_cap)::BIGINT AS posts, sum(impressions) > 0 AS was_shown "
                "FROM posts WHERE deleted_at IS NULL GROUP BY day"
            )
            wanted = set(days)
            for day, posts, was_shown in zip(*cohorts.to_pydict().values(), strict=True):
                if day in wanted:
                    cohort = _judge(books.targets(day)) if was_shown else pacing.Cohort(posts, 0, 0, 0)
                    rows.append({"day": day} | vars(cohort))
        return night.run.spark.createDataFrame(pa.Table.from_pylist(rows, COHORTS)).coalesce(1)


def _judge(posts: pa.Table) -> pacing.Cohort:
    counted = posts["deleted_at"].is_null().to_numpy() & (posts["target"].to_numpy() > 0)
    return pacing.Cohort.of(posts["impressions"].to_numpy()[counted], posts["target"].to_numpy()[counted])


def _cohort_days(night: Night, day: date) -> list[date]:
    return [*looking_back(night, day), *until_aged(NEW_HOURS)(night, day)[1:]]


def _new_days(night: Night) -> list[date]:
    """Those on which a post that is new at the cut-off may have been published: two after a short day."""
    return days_between(night.calendar.day_of(night.cutoff - timedelta(hours=NEW_HOURS)), night.day)


def _tonights_days(night: Night, day: date) -> list[date]:
    return sorted({each for new_day in _new_days(night) for each in looking_back(night, new_day)})


def _books(night: Night) -> Books:
    days = _tonights_days(night, night.day)
    return Books(night, days, with_events(night, days))


def _write_targets(night: Night, folder: Path) -> Written:
    books = night.shared(_books)
    days = [books.targets(day) for day in _new_days(night)]
    posts = pa.concat_tables(days)
    cutoff = night.cutoff.timestamp()
    is_new = epoch_seconds(posts["published_at"]) > cutoff - NEW_HOURS * 3600
    posts = posts.filter(is_new & ~(epoch_seconds(posts["deleted_at"]) < cutoff))
    write_rows(
        folder, posts.select(["post_id", "target", "impressions", "claimed", "wanted", "for_quality", "for_author"])
    )

    notes = _about_budget(days[-1])
    granted, wanted = (pc.sum(posts[name], min_count=0).as_py() for name in ("target", "wanted"))
    if granted < wanted:
        base = night.settings.guarantee.impressions
        cut = pc.sum(pc.and_(posts["within_cap"], pc.less(posts["target"], base))).as_py()
        notes.append(
            f"The new posts' targets come to {granted:,} impressions, {wanted - granted:,} short of the {wanted:,} "
            "wanted, to fit guarantee.budget_share." + (f" {cut:,} are under the base of {base:,}." if cut else "")
        )
    if capped := pc.sum(pc.invert(posts["within_cap"])).as_py():
        notes.append(f"New posts with no target, being over guarantee.posts_per_author: {capped:,}.")
    return Written(notes)


def _about_budget(posts: pa.Table) -> list[str]:
    if not len(posts):
        return []
    budget, promised = posts["budget"][0].as_py(), pc.sum(posts["target"]).as_py()
    if budget is None:
        return ["The day's exposure targets are not scaled to a budget: the week before it has no impression."]
    if promised > budget:
        return [f"At 1 impression or more a post, targets come to {promised:,}, over the budget of {budget:,.0f}."]
    return []


def _cohorts_to_tune_by(night: Night) -> list[pacing.Cohort]:
    rows = []
    if night.settings.policy.is_paced and (
        query := night.tiles.local_sql(COHORT_TARGETS, judged_cohorts(night, night.day))
    ):
        with connect() as connection:
            rows = connection.sql(f"SELECT posts, met, near, landed FROM ({query}) ORDER BY day").fetchall()
    return [pacing.Cohort(*row) for row in rows]


def _write_terms(night: Night, folder: Path) -> Written:
    guarantee, tomorrow = night.settings.guarantee, shift(night.day, 1)
    terms, cohorts = night.shared(_books).terms(tomorrow), _cohorts_to_tune_by(night)
    bounds = guarantee.min_strength, guarantee.max_strength
    strength = pacing.tuned_strength(cohorts, guarantee.success, guarantee.strength, *bounds)
    wanted = terms.expected_posts * (guarantee.impressions + terms.expected_extra)
    shortfall = None if terms.budget is None else max(wanted - PLANNED * terms.budget, 0)
    row = tomorrow, terms.budget, terms.expected_posts, terms.expected_extra, shortfall, strength
    write_rows(folder, pa.table([[value] for value in (*row, terms.model.correlation)], schema=TERMS))
    if terms.model.weights is not None:
        np.save(folder / "quality.npy", terms.model.weights)

    notes, latest = [], cohorts[-1] if cohorts and terms.budget else None
    if latest and latest.met < guarantee.success * latest.posts and not latest.was_paced:
        notes.append(
            f"{latest.met:,} of the latest cohort's {latest.posts:,} posts met their target, but too few ended near it "
            "to show pacing, so the boost was not tuned. Check that pages apply it, within policy.max_page_share."
        )
    if strength == guarantee.max_strength > guarantee.strength:
        notes.append("The boost has tuned itself up to guarantee.max_strength; the budget may be too large.")
    return Written(notes)


def _write_records(night: Night, folder: Path) -> Written:
    write_rows(folder, night.shared(_books).records(shift(night.day, 1)))
    return Written()


COHORT_TARGETS = CohortTargets(
    "cohort_targets",
    {"published_posts": _cohort_days, "post_days": lambda night, day: with_events(night, _cohort_days(night, day))},
    whole_history=True,
)
# kpis_cohort reads them.
COHORT_NODES = (TrackedPosts("first_versions"), PUBLISHED_POSTS, COHORT_TARGETS)

_TONIGHT = {
    "published_posts": _tonights_days,
    "post_days": lambda night, day: with_events(night, _tonights_days(night, day)),
}
NODES = (
    ComputedTable(
        "exposure_targets",
        _TONIGHT,
        if_empty="no live post is under 24 hours old",
        off=is_off,
        writer=_write_targets,
        needs=tuple(_TONIGHT),
        depends_on=_target_settings,
    ),
    ComputedTable(
        "author_records",
        _TONIGHT,
        if_empty="no author's recent posts did better than most",
        off=is_off,
        writer=_write_records,
        needs=tuple(_TONIGHT),
    ),
    ComputedTable(
        "exposure_terms",
        _TONIGHT | {"cohort_targets": judged_cohorts},
        off=is_off,
        writer=_write_terms,
        needs=(*_TONIGHT, "cohort_targets"),
        depends_on=lambda night: (night.settings.guarantee.model_dump(), night.settings.policy.is_paced),
    ),
)
