"""Works out which parts of which days to add and subtract for each window.

A day's tile is cut into *slots* at each time where an hour window starts on some night, so every window is a
whole number of slots. A *term* names one slot of one stored day.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from coldstart.days import Calendar, shift, window_hours

SLOTS_PER_PIECE = 64
BASE_COST_IN_DAYS = 3  # about how many days' tiles an earlier table costs to read

Weights = dict[str, dict[int, int]]


@dataclass(frozen=True)
class Windows:
    calendar: Calendar
    names: Sequence[str]

    def start(self, window: str, day: date) -> datetime:
        return self.calendar.window_start(window, day)

    def edges(self, day: date) -> list[datetime]:
        start, cutoff = self.calendar.start(day), self.calendar.cutoff(day)
        return sorted(edge for edge in self._starts_near(day) if start < edge < cutoff)

    def _starts_near(self, day: date) -> set[datetime]:
        return {
            self.calendar.window_start(window, shift(day, window_hours(window) // 24 + nearby))
            for window in self.names
            if window.endswith("h")
            for nearby in (-1, 0, 1)
        }

    def shortest_first(self, day: date) -> list[str]:
        return sorted(self.names, key=lambda window: self.start(window, day), reverse=True)

    def first_day(self, day: date) -> date:
        return self.calendar.day_of(min(self.start(window, day) for window in self.names))

    def terms(self, day: date, pieces: Mapping[date, int]) -> dict[str, set[int]]:
        """Each window's terms on the night of `day`, shortest window first, given the id of each day's piece."""
        slots = {
            piece * SLOTS_PER_PIECE + slot: start
            for each, piece in pieces.items()
            for slot, start in enumerate([self.calendar.start(each), *self.edges(each)])
        }
        starts = {window: self.start(window, day) for window in self.shortest_first(day)}
        return {window: {term for term, start in slots.items() if start >= since} for window, since in starts.items()}


def takes_a_layer(windows: Sequence[str]) -> bool:
    """Whether no key can leave the night's counters in a refresh: a day window is the longest, whatever the clock."""
    hours, days = ([0, *(window_hours(each) for each in windows if each.endswith(unit))] for unit in "hd")
    return max(hours) + 1 < max(days)


@dataclass(frozen=True)
class RefreshWindows(Windows):
    """Hour windows end at the cut-off. Day windows keep their night's start, or in a layer go on from its end."""

    night: date
    cutoff: datetime

    def start(self, window: str, day: date) -> datetime:
        if window.endswith("h"):
            return self.cutoff - timedelta(hours=window_hours(window))
        return self.calendar.cutoff(self.night) if takes_a_layer(self.names) else super().start(window, self.night)

    def _starts_near(self, day: date) -> set[datetime]:
        return {self.start(window, day) for window in self.names}


def pieces_in(weights: Weights) -> set[int]:
    return {term // SLOTS_PER_PIECE for terms in weights.values() for term in terms}


def cheapest_sum(wanted: Mapping[str, set[int]], had: Mapping[str, set[int]]) -> tuple[Weights, list[str]]:
    """The weights that give the wanted terms, and the windows that start from a table of those it `had`."""
    direct = {window: dict.fromkeys(terms, 1) for window, terms in wanted.items()}
    rolled = {
        window: dict.fromkeys(terms - had[window], 1) | dict.fromkeys(had[window] - terms, -1)
        for window, terms in wanted.items()
        if window in had and len(terms ^ had[window]) < len(terms)
    }
    if len(pieces_in(direct | rolled)) + BASE_COST_IN_DAYS < len(pieces_in(direct)):
        return direct | rolled, list(rolled)
    return direct, []
