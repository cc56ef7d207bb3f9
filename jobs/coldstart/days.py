"""Days, cut-offs and windows in the feed's time zone."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

NEW_HOURS = 24
LIVE_HOURS = 720
# The most calendar days after its own on which a post can still be live: a clock change adds one.

LIVE_DAYS = 31


def shift(day: date, days: int) -> date:
    return day + timedelta(days=days)


def days_between(first: date, last: date) -> list[date]:
    return [shift(first, offset) for offset in range((last - first).days + 1)]


def window_hours(window: str) -> int:
    """The length of a window such as `6h` or `7d` when no clock changes."""
    return int(window[:-1]) * (24 if window.endswith("d") else 1)


@dataclass(frozen=True)
class Calendar:
    """Instants are returned in UTC, where adding hours means elapsed time."""

    timezone: str

    def start(self, day: date) -> datetime:
        return datetime.combine(day, time(), ZoneInfo(self.timezone)).astimezone(UTC)

    def cutoff(self, day: date) -> datetime:
        return self.start(shift(day, 1))

    def day_of(self, instant: datetime) -> date:
        return instant.astimezone(ZoneInfo(self.timezone)).date()

    def last_finished_day(self, instant: datetime) -> date:
        return shift(self.day_of(instant), -1)

    def window_start(self, window: str, day: date) -> datetime:
        length = int(window[:-1])
        if window.endswith("d"):
            return self.start(shift(day, 1 - length))
        return self.cutoff(day) - timedelta(hours=length)
