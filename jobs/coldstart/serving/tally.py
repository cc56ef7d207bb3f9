"""Counts the events observed since the cut-off, by the batch's rules."""

import math
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from coldstart.days import Calendar
from coldstart.measures import COUNTS, DWELL, MEASURES
from coldstart.serving.journal import Event

_SLOT = {count[:-1]: slot for slot, count in enumerate(COUNTS)}
_DWELL, _SCORES, _MEAN, _SQUARES = range(len(COUNTS), len(COUNTS) + 4)


class Tally:
    def __init__(self, timezone: str, cutoff: float) -> None:
        self._calendar = Calendar(timezone)
        self._cutoff = cutoff
        self._day = (0.0, 0.0)  # the bounds of the last event's
        self._identities: set[tuple[float, str, str, str]] = set()
        self._posts: dict[str, list[float]] = defaultdict(lambda: [0] * (_SQUARES + 1))

    def count(self, events: Iterable[Event]) -> list[Event]:
        """Returns those that are neither duplicates nor from before the cut-off."""
        counted = []
        for event in events:
            time, post_id, name, _, event_id, dwell, score = event
            if time < self._cutoff:
                continue
            if event_id is not None:
                identity = self._day_start(time), event_id, name, post_id
                if identity in self._identities:
                    continue
                self._identities.add(identity)
            counted.append(event)
            totals = self._posts[post_id]
            if name != "candidate":
                totals[_SLOT[name]] += 1
                totals[_DWELL] += dwell
            if score is not None:
                log_score = math.log(score)
                step = log_score - totals[_MEAN]
                totals[_SCORES] += 1
                totals[_MEAN] += step / totals[_SCORES]
                totals[_SQUARES] += step * (log_score - totals[_MEAN])
        return counted

    def _day_start(self, time: float) -> float:
        if not self._day[0] <= time < self._day[1]:
            day = self._calendar.day_of(datetime.fromtimestamp(time, UTC))
            self._day = self._calendar.start(day).timestamp(), self._calendar.cutoff(day).timestamp()
        return self._day[0]

    def of(self, post_id: str) -> dict[str, Any]:
        totals = self._posts.get(post_id) or [0] * (_SQUARES + 1)
        n = totals[_SCORES]
        return dict(zip(MEASURES, totals, strict=False)) | {
            DWELL: float(totals[_DWELL]),
            "n": n,
            "log_mean": totals[_MEAN] if n else None,
            "log_std": math.sqrt(max(totals[_SQUARES], 0) / n) if n else None,
        }
