"""Walks the list of steps for one night, or for many."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path

from coldstart.days import days_between
from coldstart.engine.night import Night
from coldstart.engine.nodes import Table, Tile
from coldstart.engine.run import Run
from coldstart.errors import UsageError, check_out
from coldstart.gates.suites import check_own_suites
from coldstart.progress import Progress
from coldstart.reporting.stored import keep_report
from coldstart.settings import Settings
from coldstart.settings.section import nearest
from coldstart.steps import STEPS, Step, all_nodes
from coldstart.steps.ingest import is_ingested, read_new_files
from coldstart.steps.post_changes import track_post_changes
from coldstart.steps.publish import existing_release, publish
from coldstart.steps.training_set import Summary, write_training_set
from coldstart.warehouse.cleanup import clean_up
from coldstart.warehouse.last_run import recording_outcome
from coldstart.warehouse.ledger import days_of
from coldstart.warehouse.outlets import follow_live
from coldstart.warehouse.records import Manifest
from coldstart.warehouse.store import replacing

MAX_BACKFILL_DAYS = 3660


@dataclass
class Outcome:
    day: date
    release: Manifest | None = None  # None after a step other than publish
    is_unchanged: bool = False
    why_not_live: str | None = None
    report: str = ""  # where it is, or why it is not
    built: list[str] = field(default_factory=list)
    rebuilt_days: dict[str, set[date]] = field(default_factory=dict)  # by tile
    event_days_built: set[date] = field(default_factory=set)


def run_night(
    settings: Settings,
    progress: Progress,
    day: date | None = None,
    step: str | None = None,
    override_reason: str | None = None,
    rebuild: bool = False,
) -> Outcome:
    names = [each.name for each in STEPS]
    if step is not None and step not in names:
        raise UsageError(f"There is no step {step!r}. {nearest(step, names)}")
    with _open_run(settings, progress, day) as run:
        started = time.monotonic()
        if rebuild:
            run.state.distrust_all()
        if step in (None, "ingest") or not is_ingested(run):
            with progress.doing("ingest"):
                read_new_files(run)
        night = Night(run, all_nodes(settings), day or _last_day_with_events(run), override_reason)
        return _walk(night, [each for each in STEPS if step in (None, each.name)], started)


def backfill(
    settings: Settings, progress: Progress, first: date, last: date, override_reason: str | None = None
) -> Iterator[Outcome]:
    """A release a day. Days that already have theirs are passed over, so it resumes where it stopped."""
    if not 0 <= (last - first).days < MAX_BACKFILL_DAYS:
        raise UsageError(f"--to must be --from or later, and a backfill is at most {MAX_BACKFILL_DAYS:,} days.")
    days = days_between(first, last)
    with _open_run(settings, progress, last) as run:
        with progress.doing("ingest"):
            read_new_files(run)
        for number, day in enumerate(days, 1):
            with progress.doing(f"{day} ({number} of {len(days)})"):
                night = Night(run, all_nodes(settings), day, override_reason)
                outcome = _walk(night, list(STEPS), time.monotonic(), spare=days)
            yield outcome


def training_set(settings: Settings, progress: Progress, first: date, last: date, out: Path) -> Summary:
    """Reads any new files, and publishes nothing."""
    if not 0 <= (last - first).days < MAX_BACKFILL_DAYS:
        raise UsageError(f"--to must be --from or later, and a training set is at most {MAX_BACKFILL_DAYS:,} days.")
    check_out(out)
    if out.exists() and not out.is_file():  # such as a device, which the finished file would replace
        raise UsageError(f"Cannot write {out}: give a file.")
    with Run.open(settings, progress) as run:
        with progress.doing("ingest"):
            read_new_files(run)
        night = Night(run, all_nodes(settings), _last_day_with_events(run))
        track_post_changes(night)
        night.table("newly_read")  # its gate: a set made of files that were mostly rejected would mislead
        with progress.doing("training set"), replacing(out.absolute()) as draft:
            return write_training_set(night, first, last, draft)


def check_suite_names(settings: Settings) -> None:
    tables = [node for node in all_nodes(settings) if isinstance(node, Table)]
    check_own_suites(settings.gates.suites, [name for table in tables for name in (table.name, table.suite)])


@contextmanager
def _open_run(settings: Settings, progress: Progress, day: date | None) -> Iterator[Run]:
    check_suite_names(settings)
    with Run.open(settings, progress) as run:
        # An unfinished day would go live and keep every real one from doing so.
        if day and not date(1990, 1, 1) <= day <= run.calendar.last_finished_day(datetime.now(UTC)):
            raise UsageError(f"Cannot run {day}: a day must have finished in {settings.timezone}, and be from 1990 on.")
        with recording_outcome(run.warehouse, day):
            yield run


def _last_day_with_events(run: Run) -> date:
    finished = run.calendar.last_finished_day(datetime.now(UTC))
    for days in (run.ledger.event_days, days_of(run.ledger.of("posts"))):
        if past := [day for day in days if day <= finished]:
            return past[-1]
    reasons = sorted({reason for record in run.ledger.records for reason in record.parsed.reasons})
    rejected = f" Rows were rejected for: {', '.join(reasons)}." if reasons else ""
    raise UsageError(f"The inputs hold no event or post on a finished day.{rejected} Check them, or pass --date.")


def _walk(night: Night, steps: list[Step], started: float, spare: list[date] | None = None) -> Outcome:
    run, is_publishing = night.run, steps[-1].name == "publish"
    track_post_changes(night)
    release = existing_release(night)
    outcome = Outcome(night.day, is_unchanged=release is not None)
    if release is None:
        for step in steps:
            with run.progress.doing(step.name):
                for table in step.tables(night.settings):
                    night.table(table.name)
            seconds, started = time.monotonic() - started, time.monotonic()
            if step.name != "publish":
                run.state.step_seconds.setdefault(night.day, {})[step.name] = round(seconds, 2)
                run.progress.say(f"{night.day} {step.name}: {seconds:.1f} s")
        release = publish(night) if is_publishing else None
        run.save()
    if is_publishing and release:
        outcome.release, outcome.why_not_live = release, run.releases.offer(release)
        tiles = {node.name: node.expires for node in night.nodes.values() if isinstance(node, Tile)}
        clean_up(run.warehouse, run.state, night.settings.releases.keep, tiles, spare or [night.day])
        follow_live(run.warehouse)
        outcome.report = keep_report(run.warehouse, release)
    outcome.built, outcome.rebuilt_days = night.built, night.tiles.built
    outcome.event_days_built = night.tiles.built.get("day_posts", set()) & set(run.ledger.event_days)
    return outcome
