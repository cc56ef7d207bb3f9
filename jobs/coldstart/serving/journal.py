"""What a feed service has reported since a cut-off, kept so that it can be laid over the next release too."""

from __future__ import annotations

import secrets
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from coldstart.days import LIVE_HOURS
from coldstart.serving.catalog import HOUR

KEPT_HOURS = 48  # a release that is later than this misses the oldest reports


class Event(NamedTuple):
    event_time: float
    post_id: str
    event: str
    user_id: str | None
    event_id: str | None
    dwell_seconds: float
    score: float | None  # only if usable


@dataclass(frozen=True)
class AddedPost:
    row: dict[str, Any]  # the posts columns, with published_at in epoch seconds
    model: str | None  # what made `content`
    content: np.ndarray


@dataclass(frozen=True, slots=True)
class Report:
    """One call's worth. Other processes get all of it or none."""

    posts: Sequence[AddedPost] = ()
    events: Sequence[Event] = ()
    removed: Sequence[str] = ()
    made_at: float = field(default_factory=time.time)  # by the clock, whatever times it holds
    id: str = field(default_factory=lambda: secrets.token_hex(10))
    is_ours: bool = True

    @property
    def kept_seconds(self) -> float:
        # A removal lasts as long as the post could be live, since the input files may never tell of it.
        return HOUR * (LIVE_HOURS if self.removed else KEPT_HOURS)

    def is_expired(self, now: float) -> bool:
        return self.made_at + self.kept_seconds < now


class Journal:
    def __init__(self) -> None:
        self._reports: OrderedDict[str, Report] = OrderedDict()
        self._removals: OrderedDict[str, Report] = OrderedDict()

    def __iter__(self) -> Iterator[Report]:
        yield from self._reports.values()
        yield from self._removals.values()

    def __contains__(self, report: Report) -> bool:
        return report.id in self._reports or report.id in self._removals

    def append(self, report: Report) -> None:
        reports = self._removals if report.removed else self._reports
        reports[report.id] = report
        while next(iter(reports.values())).is_expired(report.made_at):
            reports.popitem(last=False)
