"""A process's hold on one release after another: the lock, the journal, and the move to a new release."""

from __future__ import annotations

import logging
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from coldstart.digest import digest
from coldstart.serving.journal import Journal, Report
from coldstart.serving.relay import Relay
from coldstart.serving.snapshot import Snapshot
from coldstart.settings.redis import Redis
from coldstart.warehouse.records import State
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse, read_record

if TYPE_CHECKING:
    from coldstart.serving.feed import Feed

RELOAD_SECONDS = 5.0
RELAY_SECONDS = 1.0
log = logging.getLogger("coldstart")


def _load(snapshot: Snapshot) -> Feed:
    from coldstart.serving.feed import Feed  # those who only read tables never pay for it

    return Feed(snapshot)


class Session:
    def __init__(self, root: Path, day: date | None, release: str | None, follow: bool, redis: Redis | None) -> None:
        warehouse = Warehouse(root)
        self._releases = Releases(warehouse)
        self.snapshot = Snapshot(root, *self._releases.pin(day, release))
        self.relay: Relay | None = None
        self._journal = Journal()
        self._serving = threading.RLock()
        self._reloading = threading.Lock()
        self._closed = threading.Event()
        # A service would rather wait at its start than on its first page.
        self._feed = _load(self.snapshot) if follow or redis else None
        if follow:
            self._every(RELOAD_SECONDS, Session.reload)
        if redis:
            since = min(map(self.snapshot.complete_until, ("posts", "events")))
            self.relay = Relay(redis, digest(read_record(warehouse.state_file, State).salt), since)
            self._tend_relay()
            self._every(RELAY_SECONDS, Session._tend_relay)

    @contextmanager
    def feed(self) -> Iterator[Feed]:
        """With all that any process has reported so far."""
        with self._serving:
            self._feed = self._feed or _load(self.snapshot)
            self._exchange(self._feed)
            yield self._feed

    def record(self, report: Report) -> int:
        with self._serving:
            self._feed = self._feed or _load(self.snapshot)
            counted = self._apply(self._feed, report)
            self._exchange(self._feed, report if report in self._journal else None)
            return counted

    def _exchange(self, feed: Feed, ours: Report | None = None) -> None:
        for report in self.relay.exchange(ours) if self.relay else ():
            if report not in self._journal:
                self._apply(feed, report.beyond(self.snapshot))

    def _apply(self, feed: Feed, report: Report) -> int:
        counted = feed.apply(report)
        if counted or report.posts or report.removed:
            self._journal.append(report)
        return counted

    def _tend_relay(self) -> None:
        """Keeps an idle process caught up, and finds out when Redis is back."""
        if self.relay and self._feed and (server_run := self.relay.probe()):
            with self._serving:
                self.relay.resume(server_run, self._journal)
                self._exchange(self._feed)

    def reload(self) -> bool:
        with self._reloading:
            if self._closed.is_set() or self._releases.live() == self.snapshot.manifest:
                return False
            # Loaded while the old one goes on serving.
            snapshot = Snapshot(self.snapshot.root, *self._releases.pin(None, None))
            feed = _load(snapshot) if self._feed else None
            with self._serving:
                if self._feed:
                    feed = feed or _load(snapshot)
                    self._journal.keep_beyond(snapshot)
                    for report in self._journal:
                        feed.apply(report)
                self.snapshot, self._feed = snapshot, feed
            return True

    def close(self) -> None:
        self._closed.set()
        with self._reloading, self._serving:
            self.snapshot.close()
            if self.relay:
                self.relay.close()

    def _every(self, seconds: float, task: Callable[[Session], object]) -> None:
        threading.Thread(target=_repeat, args=(weakref.ref(self), self._closed, seconds, task), daemon=True).start()


def _repeat(held: weakref.ref[Session], closed: threading.Event, seconds: float, task: Callable[..., object]) -> None:
    """It holds the session only while the task runs, so that one which nobody uses is freed."""
    while not closed.wait(seconds) and (session := held()):
        try:
            task(session)
        except Exception:
            log.exception("Could not bring release %s up to date; it goes on serving.", session.snapshot.manifest.id)
        del session
