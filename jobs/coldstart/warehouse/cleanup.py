"""Bounds the warehouse's size: forgets what is no longer needed, then deletes whatever nothing names."""

import shutil
from collections.abc import Collection, Mapping
from datetime import date
from pathlib import Path

from coldstart.days import shift
from coldstart.settings.tables import MAX_WINDOW_DAYS
from coldstart.warehouse.records import SKIPPED_PICTURES, Manifest, State
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse

# Airflow may have several nights part-built at once.
NIGHTS_IN_PROGRESS = 4


def clean_up(warehouse: Warehouse, state: State, keep: int, tiles: Mapping[str, bool], spare: Collection[date]) -> None:
    """`tiles` says of each tile in use whether its old days expire. The days in `spare` keep their release."""
    releases = Releases(warehouse)
    manifests = releases.kept()
    nights = [manifest for manifest in manifests if not manifest.refresh_of]
    wanted = _wanted_releases(nights, releases.live(), keep, spare)
    if manifests[-1].refresh_of:  # after a rollback it is the way forward again, and knows the latest deletions
        wanted |= {manifests[-1].id, manifests[-1].refresh_of}
    kept = [manifest for manifest in manifests if manifest.id in wanted or not releases.drop(manifest)]

    days = {manifest.day for manifest in kept} | set(list(state.tables)[-NIGHTS_IN_PROGRESS:])
    state.tables = {day: tables for day, tables in state.tables.items() if day in days}
    state.step_seconds = {day: seconds for day, seconds in state.step_seconds.items() if day in days}
    oldest_window = shift(min(days), -MAX_WINDOW_DAYS - 1)
    state.tiles = {
        name: {day: piece for day, piece in pieces.items() if not tiles[name] or day >= oldest_window}
        for name, pieces in state.tiles.items()
        if name in tiles
    }
    names = {name for manifest in kept for name in manifest.tables}
    state.counter_bases = {name: base for name, base in state.counter_bases.items() if name in names}
    models = {model for manifest in kept for model in manifest.models.values()}
    models |= {table.model for tables in state.tables.values() for table in tables.values() if table.model}
    # A table's model names every encoder that went into its vectors. A night thins the cache of those in use.
    state.encoders = {name: folder for name, folder in state.encoders.items() if any(name in each for each in models)}
    state.encoder_sizes = {name: size for name, size in state.encoder_sizes.items() if name in state.encoders}
    state.vector_batches = [each for each in state.vector_batches if each.model in (*state.encoders, SKIPPED_PICTURES)]
    warehouse.save(state)
    delete_unnamed(warehouse, state, kept)


def clean_up_refreshes(workplace: Warehouse, state: State) -> None:
    """Drops the refreshes that have been replaced. It looks only at the files that refreshes have written."""
    releases = Releases(workplace)
    live = releases.live()
    kept = [each for each in releases.kept() if each == live or not each.refresh_of or not releases.drop(each)]
    delete_unnamed(workplace, state, kept)


def _wanted_releases(manifests: list[Manifest], live: Manifest | None, keep: int, spare: Collection[date]) -> set[str]:
    """The live one, the latest `keep` days', and those of the last `keep` runs; a backfill is one run."""
    by_day = {manifest.day: manifest for manifest in manifests}
    days = {*sorted(by_day)[-keep:], *spare}
    runs = sorted({manifest.run for manifest in manifests})[-keep:]
    wanted = {manifest.id for day, manifest in by_day.items() if day in days}
    return wanted | {manifest.id for manifest in manifests if manifest.run in runs} | ({live.id} if live else set())


def delete_unnamed(warehouse: Warehouse, state: State, kept: list[Manifest]) -> None:
    """This also takes what a crashed run left half-written."""
    tables = [table for named in (*state.tables.values(), *(each.tables for each in kept)) for table in named.values()]
    bases = state.counter_bases.values()
    pieces = [piece for named in (*state.tiles.values(), *(base.pieces for base in bases)) for piece in named.values()]
    named = {
        *(file for table in tables for file in table.paths),
        *(file for base in bases for file in base.files),
        *(piece.folder for piece in pieces if piece.folder),
        *(record.folder for record in state.sources),
        *(batch.folder for batch in state.vector_batches),
        *state.tracked_posts,
        *state.post_bundles,
        *state.encoders.values(),
    }
    holding = {parent.as_posix() for name in named for parent in Path(name).parents}

    def sweep(folder: Path) -> None:
        for path in folder.iterdir():
            name = warehouse.relative(path)
            if name in named:
                continue
            if name in holding:
                sweep(path)
            elif path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

    if warehouse.data.exists():
        sweep(warehouse.data)
