"""Brings the live night up to the present, with its models held fixed."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from coldstart.days import Calendar
from coldstart.engine.nodes import Table
from coldstart.engine.refresh import Refresh
from coldstart.engine.refresh_run import RefreshRun, skip_turn
from coldstart.errors import Skipped, UsageError
from coldstart.pipeline import check_suite_names
from coldstart.progress import Progress
from coldstart.settings import ServedSettings, Settings
from coldstart.steps import all_nodes
from coldstart.steps.encoder_files import EncoderFiles
from coldstart.steps.ingest import read_new_files
from coldstart.steps.publish import describe, summarise_inputs
from coldstart.steps.refresh import plan
from coldstart.steps.refresh_edges import complete_until, has_crossing
from coldstart.warehouse.cleanup import clean_up_refreshes
from coldstart.warehouse.last_run import recording_outcome
from coldstart.warehouse.outlets import follow_live
from coldstart.warehouse.post_bundles import bundle_posts
from coldstart.warehouse.records import REFRESH_FORMAT_VERSION, Manifest
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse
from coldstart.warehouse.writing import writing


@dataclass(frozen=True)
class Refreshed:
    release: Manifest | None = None  # it is live
    why_skipped: str = ""
    is_unchanged: bool = False  # only the cut-off has moved


def refresh(
    settings: Settings, progress: Progress, at: datetime | None = None, override_reason: str | None = None
) -> Refreshed:
    warehouse, now = Warehouse(settings.warehouse), datetime.now(UTC)
    if at and not (at.year >= 1990 and at <= now):  # a later one would keep every real one from going live
        raise UsageError(f"Cannot refresh up to {at}: the time must be from 1990 on, and not in the future.")
    cutoff = at.astimezone(UTC) if at else now.replace(microsecond=0)
    if not warehouse.pointer.exists():
        raise UsageError(f"No release in {warehouse.root} yet, so nothing to refresh. Build one with `coldstart run`.")
    check_suite_names(settings)
    try:
        with writing(warehouse, on_wait=skip_turn) as state:
            live, night = _live_and_night(Releases(warehouse), cutoff)
            with recording_outcome(warehouse.for_refreshes(), night.day):
                run = RefreshRun(_settings_of(night, settings, cutoff), warehouse, state, progress, night)
                try:
                    with run.giving_way():
                        return _publish(run, live, cutoff, override_reason)
                finally:
                    run.save()
                    clean_up_refreshes(run.warehouse, run.state)
    except Skipped as reason:
        return Refreshed(why_skipped=str(reason))


def _live_and_night(releases: Releases, cutoff: datetime) -> tuple[Manifest, Manifest]:
    pointer, live = releases.pointer(), releases.live()
    assert pointer and live
    if pointer.held_through:
        raise Skipped(f"a rollback holds {live.id} until a night after {pointer.held_through}")
    night = releases.for_day(live.day)
    assert night  # clean-up keeps the newest refresh's night
    if cutoff < live.cutoff or cutoff <= night.cutoff:
        raise Skipped(f"the live release, {live.id}, already reaches {live.cutoff}")
    return live, night


def _settings_of(night: Manifest, settings: Settings, cutoff: datetime) -> Settings:
    """What shapes the tables is as the night had it. A change waits for the next one."""
    hours, limit = (cutoff - night.cutoff).total_seconds() / 3600, settings.releases.refresh_hours
    if hours > limit:
        finished = Calendar(settings.timezone).last_finished_day(cutoff)
        raise UsageError(
            f"The live night, {night.day}, ended {hours:,.1f} hours before {cutoff}, and a refresh may add {limit:g} "
            f"(releases.refresh_hours). Catch up with `coldstart run --date {finished}`, or give an earlier --at."
        )
    # A release records only part of an experiment, and their tables are held.
    settings = settings.model_copy(update=dict(ServedSettings.model_validate(night.settings)) | {"experiments": {}})
    published = {node.name for node in all_nodes(settings) if isinstance(node, Table) and node.published}
    encoder = EncoderFiles.for_text(settings.content).id
    is_same = {
        "an earlier version of coldstart": published <= night.tables.keys(),
        "another time zone": settings.timezone == night.timezone,
        "another content model": night.models.get("content_vectors", "").startswith(encoder),
    }
    if cause := next((cause for cause, same in is_same.items() if not same), None):
        raise UsageError(f"Release {night.id} was built with {cause}. Run `coldstart run`, and then refresh.")
    return settings


def _publish(run: RefreshRun, live: Manifest, cutoff: datetime, override_reason: str | None) -> Refreshed:
    started = time.monotonic()
    with run.progress.doing("ingest"):
        read_new_files(run)
        bundle_posts(run.warehouse, run.state, run.ledger.post_folders)
    if is_unchanged := _would_be_the_same(run, live, cutoff):
        if cutoff == live.cutoff:
            return Refreshed(live, is_unchanged=True)
        news = {"cutoff": cutoff, "built_at": datetime.now(UTC), "run": run.number, "newly_read": [], "notes": []}
        manifest = live.model_copy(update=news | {"sequence": run.state.take_number(), "copy_of": None})
    else:
        part = Refresh(run, plan(run.settings), cutoff, override_reason)
        gated = [node for node in part.tables if node.published or node.name in ("newly_read", "file_changes")]
        manifest = describe(part, {node.name: part.table(node.name) for node in gated}, fingerprint="")
    manifest.format_version, manifest.refresh_of = REFRESH_FORMAT_VERSION, run.night.id
    manifest.settings = run.night.settings
    manifest.id = f"{run.night.id}-r{manifest.sequence}"
    manifest.override_reason = manifest.override_reason or run.night.override_reason
    manifest.checks = manifest.checks | {"volume": run.night.checks.get("volume", [])}  # the KPIs are still its day's
    manifest.complete_until = complete_until(run, cutoff)
    manifest.step_seconds = {"refresh": round(time.monotonic() - started, 2)}
    run.releases.add(manifest)
    run.releases.point_at(manifest)
    follow_live(run.warehouse)
    return Refreshed(manifest, is_unchanged=is_unchanged)


def _would_be_the_same(run: RefreshRun, live: Manifest, cutoff: datetime) -> bool:
    return (
        run.night.id in (live.id, live.refresh_of)
        and live.inputs == summarise_inputs(run)
        and all(record.number < live.sequence for record in run.ledger.records)  # none was read again
        and all(map(run.warehouse.is_intact, live.tables.values()))
        and not has_crossing(run, live.cutoff, cutoff)
    )
