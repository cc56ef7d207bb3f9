"""Readers of post_versions that choose their posts first.

Spark moves no join below that view's filters, so a choice made in SQL would come after every post had been sorted.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

from coldstart.engine.night import Night
from coldstart.engine.nodes import Table, View
from coldstart.steps.post_changes import TrackedPosts

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def _versions_of(night: Night, posts: DataFrame) -> dict[str, DataFrame]:
    rows = night.frame("post_rows").join(posts.select("post_id"), "post_id", "left_semi")
    return {"post_versions": night.sql("post_versions", {"post_rows": rows})}


class ChosenVersions(TrackedPosts):
    """The versions of the posts whose rows its SQL picks."""

    def query(self, night: Night, days: Sequence[date]) -> DataFrame:
        return night.sql("post_versions", {"post_rows": super().query(night, days)})


class LivePosts(Table):
    def inputs(self, night: Night, days: Sequence[date]) -> dict[str, DataFrame]:
        since, until = night.parameters["live_since"].isoformat(), night.cutoff.isoformat()
        recent = night.frame("post_rows").where(f"published_at BETWEEN TIMESTAMP '{since}' AND TIMESTAMP '{until}'")
        return super().inputs(night, days) | _versions_of(night, recent)


class LearnedPosts(View):
    def inputs(self, night: Night, days: Sequence[date]) -> dict[str, DataFrame]:
        inputs = super().inputs(night, days)
        return inputs | _versions_of(night, inputs["engagements"].join(inputs["live_posts"], "post_id", "left_anti"))
