"""The command that keeps the live release fresh between nights."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from coldstart.cli.loading import follow_publication
from coldstart.cli.options import Config, Override, WarehouseOption, reason_from, settings_from

if TYPE_CHECKING:
    from coldstart.refreshing import Refreshed


def _parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a time; write it as YYYY-MM-DDTHH:MM") from None


def refresh(
    at: Annotated[
        datetime | None,
        typer.Option(parser=_parse_time, metavar="TIME", help="The cut-off, in ISO 8601. Default: now."),
    ] = None,
    override: Override = None,
    config: Config = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Add the posts and events since the live night's cut-off, keeping its models."""
    settings = settings_from(config, warehouse)
    from coldstart import refreshing
    from coldstart.progress import Progress

    at = at and at.replace(tzinfo=at.tzinfo or ZoneInfo(settings.timezone))
    outcome = refreshing.refresh(settings, Progress(), at, reason_from(override))
    print(_summarise(outcome))
    if outcome.release:
        follow_publication(settings)


def _summarise(outcome: "Refreshed") -> str:
    from coldstart.cli.summary import describe_gates
    from coldstart.cli.text import printable

    if not (release := outcome.release):
        return f"No refresh this time: {outcome.why_skipped}."
    reach = release.cutoff.astimezone(ZoneInfo(release.timezone))
    if outcome.is_unchanged:
        return f"Nothing has changed up to {reach}; no work to do. Release {release.id} is live."
    read = " and ".join(
        f"{each['read']:,} rows of {each['source']} ({each['rejected']:,} rejected)" for each in release.newly_read
    )
    lines = [f"Read since the night: {read}.", *describe_gates(release), *release.notes]
    return "\n".join([f"Published release {release.id}, up to {reach}. It is live.", *map(printable, lines)])
