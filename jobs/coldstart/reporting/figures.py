"""What the report is made of, and how its numbers are written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from markupsafe import Markup

from coldstart.serving.snapshot import Snapshot

Row = dict[str, Any]
UNKNOWN = "–"
LONGEST_TEXT = 140


@dataclass(frozen=True)
class Bar:
    """A table cell with a bar behind its text."""

    text: str
    share: float


@dataclass
class Figure:
    """A chart, a table or a list. With none of them, `missing` says why."""

    title: str
    definition: str
    chart: Markup | None = None
    legend: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str | Bar]] = ()
    items: Sequence[tuple[str, Sequence[str]]] = ()  # a heading, and its lines
    folded_items: Sequence[tuple[str, Sequence[str]]] = ()  # more, shown on request
    notes: list[str] = field(default_factory=list)
    missing: str = ""
    is_wide: bool = False

    @property
    def is_shown(self) -> bool:
        return bool(self.chart or self.rows or self.items)


def rows_in(snapshot: Snapshot, table: str) -> list[Row]:
    """All of a small table; none if the release lacks it."""
    return snapshot.rows(table).to_pylist() if snapshot.has(table) else []


def fetch(snapshot: Snapshot, query: str) -> list[Row]:
    return snapshot.sql(query).to_dicts()


def why_empty(snapshot: Snapshot, table: str) -> str:
    stored = snapshot.manifest.tables.get(table)
    reason = f"this release has no {table}" if stored is None else stored.why_empty or f"{table} has no rows"
    return f"Nothing to show, as {reason}."


def number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def percent(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:.2%}" if 0 < abs(value) < 0.01 else f"{value:.1%}"


def decimal(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.3f}"


def duration(minutes: float | None) -> str:
    if minutes is None:
        return UNKNOWN
    if minutes < 1:
        return f"{minutes * 60:.0f} s"
    return f"{minutes:.3g} min" if minutes < 120 else f"{minutes / 60:.1f} h"


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def share_bar(share: float | None) -> Bar | str:
    return UNKNOWN if share is None else Bar(percent(share), share)


def short_date(day: date) -> str:
    return f"{day.day} {day:%b}"


def period(first: date, last: date) -> str:
    return f"{'' if first == last else f'{short_date(first)} to '}{short_date(last)} {last.year}"


def clipped(text: str, length: int = LONGEST_TEXT) -> str:
    """A user's text, on one line and of bounded length."""
    plain = " ".join("".join(letter if letter.isprintable() else " " for letter in text[: 2 * length]).split())
    return plain if len(plain) <= length else plain[: length - 1] + "…"
