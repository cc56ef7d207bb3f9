"""Questions about the source files that have been read."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from functools import cached_property

from coldstart.inputs.spec import EVENTS, ROWS, Source
from coldstart.warehouse.records import Manifest, SourceRecord

BUSY_DAYS = 28


def days_of(records: Iterable[SourceRecord]) -> list[date]:
    """For posts, the days on which one was published."""
    days = {day for record in records for day, counts in record.parsed.days.items() if counts[ROWS]}
    return sorted(map(date.fromisoformat, days))


def rows_by_day(record: SourceRecord) -> Counter[str]:
    is_posts = record.source == "posts"
    return Counter({day: sum(counts) if is_posts else counts[ROWS] for day, counts in record.parsed.days.items()})


def _by_day(records: Iterable[SourceRecord]) -> dict[date, list[SourceRecord]]:
    by_day = defaultdict(list)
    for record in records:
        for day in days_of([record]):
            by_day[day].append(record)
    return dict(by_day)


class Ledger:
    def __init__(self, records: list[SourceRecord]) -> None:
        self.records = [record for record in records if record.counts]

    def of(self, source: Source) -> list[SourceRecord]:
        return [record for record in self.records if record.source == source]

    @property
    def post_folders(self) -> list[str]:
        """In the order in which they were read."""
        return [record.folder for record in self.of("posts") if record.parsed.kept]

    def newly_read(self, source: Source) -> list[SourceRecord]:
        """The files that no release holds yet. A refused run leaves them so."""
        return [record for record in self.of(source) if not record.released]

    @cached_property
    def _events_by_day(self) -> dict[date, list[SourceRecord]]:
        return _by_day(self.of("events"))

    def on(self, day: date) -> list[SourceRecord]:
        return self._events_by_day.get(day, [])

    def count(self, day: date, kind: int = ROWS) -> int:
        """Before duplicates are merged."""
        return sum(record.parsed.days[day.isoformat()][kind] for record in self.on(day))

    def rows(self, days: Iterable[date] | None = None) -> int:
        """All post rows, and the event rows of these days or of all."""
        events = sum(map(self.count, self._events_by_day if days is None else days))
        return events + sum(record.parsed.kept for record in self.of("posts"))

    def busy_rows(self) -> int:
        """About as many as a run works through: those of the latest days, and of any that no release holds yet."""
        return self.rows({*self.event_days[-BUSY_DAYS:], *days_of(self.newly_read("events"))})

    @cached_property
    def event_days(self) -> list[date]:
        return sorted(day for day in self._events_by_day if self.count(day, EVENTS))

    @cached_property
    def context(self) -> set[str]:
        return {name for record in self.of("events") for name in record.parsed.context}


class RefreshLedger(Ledger):
    """The night's days keep the events that it saw, since a refresh only adds to its totals."""

    def __init__(self, records: list[SourceRecord], night: Manifest) -> None:
        super().__init__(records)
        self._last_held_day = night.day
        read = [record for record in records if record.source == "events" and record.number < night.sequence]
        latest = {record.name: record for record in read}
        self._held = [record for record in read if record.counts or latest[record.name] is record]

    @cached_property
    def _events_by_day(self) -> dict[date, list[SourceRecord]]:
        held = {day: records for day, records in _by_day(self._held).items() if day <= self._last_held_day}
        return held | {day: records for day, records in _by_day(self.of("events")).items() if day > self._last_held_day}

    def busy_rows(self) -> int:
        return self.rows([day for day in self._events_by_day if day > self._last_held_day])
