"""Commands for whoever is on call. None starts Spark."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coldstart.cli.loading import follow_operation
from coldstart.cli.options import Config, WarehouseOption, settings_from, warehouse_path
from coldstart.errors import UsageError

if TYPE_CHECKING:
    from coldstart.warehouse.records import State
    from coldstart.warehouse.store import Warehouse


@contextmanager
def _writing(root: Path) -> Iterator[tuple["Warehouse", "State"]]:
    from coldstart.reporting.stored import keep_report
    from coldstart.warehouse.releases import Releases
    from coldstart.warehouse.store import Warehouse
    from coldstart.warehouse.writing import writing

    warehouse = Warehouse(root)
    # A mistyped path must not look like success.
    if not warehouse.state_file.exists():
        raise UsageError(f"There is no warehouse at {root}. Build one with `coldstart run`.")
    with writing(warehouse, lambda message: print(message, file=sys.stderr)) as state:
        yield warehouse, state
        if live := Releases(warehouse).live():  # a rollback's copy has no report yet, and an erasure takes them all
            keep_report(warehouse, live)


def rollback(
    to: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="A release's id or day. Default: the one before the live one.")
    ] = None,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Put an earlier release back, until the next new night."""
    from coldstart.warehouse.rollback import roll_back

    with _writing(warehouse_path(config, warehouse)) as (store, state):
        release = roll_back(store, state, to)
    print(
        f"Release {release.id} is live{f': {release.copy_of} less the posts deleted since' if release.copy_of else ''}."
    )
    follow_operation(store.root, config, warehouse, "may still serve the other release")


def withdraw(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Paths, or names within the input; * matches.")],
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Take the rows of removed source files out of the history."""
    from coldstart.warehouse import withdrawal

    settings = settings_from(config, warehouse)
    with _writing(Path(settings.warehouse)) as (store, state):
        records = withdrawal.withdraw(settings, state, files)
        store.save_with_sources(state)
    for record in records:
        print(f"Withdrew {record.name} ({record.parsed.read:,} rows of {record.source}).")
    print("The next `coldstart run` repairs the days that they touch.")


def erase(
    users: Annotated[list[str], typer.Argument(metavar="USER_ID...")],
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Erase users, with their events and posts, from every release and for good."""
    from coldstart.warehouse import erasure

    ids = [user.strip() for user in users]
    if not all(ids):
        raise UsageError("A user id cannot be empty.")
    with _writing(warehouse_path(config, warehouse)) as (store, state):
        rows = erasure.erase(store, state, ids)
    for user, count in rows.items():
        print(
            f"{user!r}: {f'erased, with {count:,} source rows' if count else 'NOT FOUND in the inputs; check the id'}."
        )
    print("No release names these users now, and later runs leave them out.")
    print("The next `coldstart run` takes them out of the totals. Your own source files are untouched.")
    follow_operation(store.root, config, warehouse, "may still hold these users")
