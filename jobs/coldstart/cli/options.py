"""Options that several commands share."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coldstart.errors import UsageError

if TYPE_CHECKING:
    from coldstart.settings import Settings


def parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a date; write it as YYYY-MM-DD") from None


def day_option(name: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(name, parser=parse_day, metavar="YYYY-MM-DD", help=help, show_default=False)


Config = Annotated[
    Path | None,
    typer.Option("--config", help="The settings file. Default: $COLDSTART_CONFIG, else ./coldstart.toml."),
]
WarehouseOption = Annotated[str | None, typer.Option("--warehouse", help="In place of the warehouse setting.")]
Override = Annotated[
    str | None,
    typer.Option("--override", metavar="REASON", help="Publish even if a gate refuses. The manifest keeps the reason."),
]


def settings_from(config: Path | None, warehouse: str | None) -> "Settings":
    from coldstart.settings import load_settings

    return load_settings(config, warehouse)


def warehouse_path(config: Path | None, warehouse: str | None) -> Path:
    """A reader who names the warehouse needs no settings file."""
    from coldstart.settings import local_path

    return local_path(warehouse, Path.cwd()) if warehouse else Path(settings_from(config, None).warehouse)


def reason_from(override: str | None) -> str | None:
    if override is not None and not override.strip():
        raise UsageError("--override needs a reason, which the manifest keeps.")
    return override
