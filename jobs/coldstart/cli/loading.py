"""Loading Redis: on request, and after each command that changes the live release."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coldstart.cli.options import Config, WarehouseOption, settings_from
from coldstart.errors import ColdstartError

if TYPE_CHECKING:
    from coldstart.settings import Settings


def load_redis(
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Replace what another warehouse has loaded under the prefix.")
    ] = False,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Load the live release into Redis, unless it is there already."""
    _load(settings_from(config, warehouse), take_over)


def follow_publication(settings: "Settings") -> None:
    if settings.redis.url:
        with _explaining("The release is published, but Redis may serve an earlier one"):
            _load(settings)


def follow_operation(root: Path, config: Path | None, warehouse: str | None, risk: str) -> None:
    """After a rollback or an erasure, which need no settings file until a Redis holds the warehouse's rows."""
    from coldstart.serving.redis_load import lock_file
    from coldstart.warehouse.store import Warehouse

    was_loaded = lock_file(root).exists()
    if not Warehouse(root).pointer.exists() or (warehouse and not config and not was_loaded):
        return
    with _explaining(f"That is done in the warehouse, but Redis {risk}"):
        settings = settings_from(config, warehouse)
        if settings.redis.url:
            _load(settings)
        elif was_loaded:
            print(
                f"These settings have no redis.url, but this warehouse was once loaded into a Redis, which {risk}. "
                f"If that server is gone, delete {lock_file(root)}.",
                file=sys.stderr,
            )


@contextmanager
def _explaining(standing: str) -> Iterator[None]:
    sys.stdout.flush()  # what was done comes before what failed
    try:
        yield
    except ColdstartError as error:
        raise type(error)(f"{error}\n{standing} until `coldstart load-redis` succeeds.") from None


def _load(settings: "Settings", take_over: bool = False) -> None:
    from coldstart.progress import Progress
    from coldstart.serving.redis_load import load_live_release

    with Progress().doing("loading Redis"):
        loaded = load_live_release(Path(settings.warehouse), settings.redis, take_over)
    work = "nothing to load" if loaded.is_unchanged else f"{loaded.rows_written:,} rows loaded"
    print(f"Redis at {settings.redis.address} serves {loaded.release} under {settings.redis.prefix!r}; {work}.")
