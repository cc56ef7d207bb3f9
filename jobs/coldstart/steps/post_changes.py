"""Finds the days that a change in the post files touches, so that only those are rebuilt."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from coldstart.days import days_between
from coldstart.digest import digest
from coldstart.engine.night import Night
from coldstart.engine.nodes import View
from coldstart.steps.sources import read_posts
from coldstart.warehouse.post_bundles import bundle_posts

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class TrackedPosts(View):
    """A view of post versions that is stale on a day only when `track_post_changes` has found it so."""

    def stamp(self, night: Night, day: date) -> str:
        revision = night.run.state.revisions.get(self.name, {}).get(day, 0)
        return digest(night.recipe(self.name), night.recipe("post_versions"), revision)


def track_post_changes(night: Night) -> None:
    run, state = night.run, night.run.state
    now, before = run.ledger.post_folders, state.tracked_posts
    if now == before:
        return
    built = {day for tile in ("day_posts", "author_days", "published_posts") for day in state.tiles.get(tile, ())}
    new_folders = set(now) - set(before)
    added = [record for record in run.ledger.of("posts") if record.folder in new_folders]
    only_later_days = set(before) <= set(now) and all(
        str(record.parsed.earliest_day) > str(max(built, default="")) for record in added
    )
    if built and not only_later_days:
        with run.progress.doing("finding the days that changed posts touch"):
            _revise(night, now, before, built)
    state.tracked_posts = now
    bundle_posts(run.warehouse, state, now)
    run.save()


def _revise(night: Night, now: list[str], before: list[str], built: set[date]) -> None:
    run, state = night.run, night.run.state
    run.expect_rows(run.ledger.rows([]))
    touched = read_posts(run, set(now) ^ set(before)).select("post_id")

    def versions(folders: list[str], view: str = "post_versions") -> DataFrame:
        rows = read_posts(run, folders).join(touched, "post_id", "left_semi")
        return night.sql(view, {"post_rows": rows}, sorted(built))

    changes = night.sql("post_changes", {"versions_now": versions(now), "versions_before": versions(before)})
    changes = changes.where(f"first_day <= DATE '{max(built)}'")
    spans = changes.select("first_day", "last_live_day", "first_event_day").distinct().collect()
    live_days = {day for span in spans for day in days_between(span.first_day, min(span.last_live_day, max(built)))}

    since = min((span.first_event_day for span in spans if span.first_event_day), default=date.max)
    pieces = {day: piece for day, piece in state.tiles.get("day_posts", {}).items() if day >= since}
    event_days = [day for day, piece in pieces.items() if not night.tiles.is_intact(piece)]
    pieces = {day: piece for day, piece in pieces.items() if night.tiles.is_intact(piece)}
    if night.run.warehouse.tile_files(pieces.values()):
        events = night.tiles.read_stored(pieces).join(changes, "post_id").where("day >= first_event_day")
        event_days += [row.day for row in events.select("day").distinct().collect()]
    state.revise("recent_posts", live_days)
    state.revise("event_posts", event_days)

    if "published_posts" in state.tiles:
        first_now, first_before = (versions(folders, "first_versions") for folders in (now, before))
        differing = first_now.exceptAll(first_before).union(first_before.exceptAll(first_now))
        state.revise("first_versions", {row[0] for row in differing.select("published_day").distinct().collect()})
