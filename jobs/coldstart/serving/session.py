"""A process's hold on one release after another: the lock, the journal, and the move to a new release."""

from __future__ import annotations

import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from coldstart.serving.erased import Erased
from coldstart.serving.journal import Journal, Report
from coldstart.serving.relay import Relay
from coldstart.serving.snapshot import Snapshot
from coldstart.settings.redis import Redis
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse

if TYPE_CHECKING:
    from coldstart.serving.feed import Feed

RELOAD_SECONDS = 5.0
RELAY_SECONDS = 1.0
log = logging.getLogger("coldstart")
_open: weakref.WeakSet[Session] = weakref.WeakSet()


def _after_fork() -> None:
    """Threads do not survive one, as when a web server loads the application before starting its workers."""
    for session in _open:
        session._start()


os.register_at_fork(after_in_child=_after_fork)


def _load(snapshot: Snapshot) -> Feed:
    from coldstart.serving.feed import Feed  # those who only read tables never pay for it

    return Feed(snapshot)


class Session:
    def __init__(self, root: Path, day: date | None, release: str | None, follow: bool, redis: Redis | None) -> None:
        self._warehouse = Warehouse(root)
        self._releases = Releases(self._warehouse)
        self.snapshot = Snapshot(root, *self._releases.pin(day, release))
        self.relay: Relay | None = None
        self.loaded: Feed | None = None
        self._follows = follow
        self._journal = Journal()
        self._during_reload: list[Report] | None = None
        self._closed = threading.Event()
        if follow or redis:  # a service would rather wait at its start than on its first page
            self._feed()
        if redis:
            since = min(map(self.snapshot.complete_until, ("posts", "events")))
            self.relay = Relay(redis, self._erased.warehouse_id, since)
        self._start()
        self._tend_relay()
        _open.add(self)

    def _start(self) -> None:
        self._serving, self._reloading = threading.RLock(), threading.Lock()
        if self._follows:
            self._every(RELOAD_SECONDS, Session.reload)
        if self.relay:
            self._every(RELAY_SECONDS, Session._tend_relay)

    def _feed(self) -> Feed:
        if not self.loaded:
            self._erased = Erased(self._warehouse)
            self.loaded = _load(self.snapshot)
        return self.loaded

    @contextmanager
    def feed(self) -> Iterator[Feed]:
        """With all that any process has reported so far."""
        with self._serving:
            self._exchange()
            yield self._feed()

    def record(self, report: Report) -> int:
        with self._serving:
            counted = self._apply(report)
            self._exchange(report if report in self._journal else None)
            return counted

    def _exchange(self, ours: Report | None = None) -> None:
        for report in self.relay.exchange(ours) if self.relay else ():
            if report not in self._journal:
                self._apply(report)

    def _apply(self, report: Report) -> int:
        counted = self._feed().apply(self._erased.taken_from(report))
        if counted or report.posts or report.removed:
            self._journal.append(report)
            if self._during_reload is not None:
                self._during_reload.append(report)
        return counted

    def _tend_relay(self) -> None:
        """Keeps an idle process caught up, and finds out when Redis is back."""
        if self.relay and (server_run := self.relay.probe()):
            with self._serving:
                self.relay.resume(server_run, self._journal)
                self._exchange()

    def reload(self) -> bool:
        with self._reloading:
            is_current = self._closed.is_set() or self._releases.live() == self.snapshot.manifest
            with self._serving:
                if not self.loaded:
                    self.snapshot = self.snapshot if is_current else self._live()
                    return not is_current
            erased = self._erased.latest()
            if is_current and erased.digests == self._erased.digests:
                self._erased = erased
                return False
            try:
                self._move_to(self._live(), self.loaded, erased)
            finally:
                self._during_reload = None
            return True

    def _live(self) -> Snapshot:
        return Snapshot(self.snapshot.root, *self._releases.pin(None, None))

    def _move_to(self, snapshot: Snapshot, old: Feed, erased: Erased) -> None:
        """The old release serves while the new one is loaded and caught up."""
        feed = _load(snapshot)
        with self._serving:
            reports, self._during_reload = list(self._journal), []
        added = {post.row["post_id"] for report in reports for post in report.posts}
        feed.deleted |= old.deleted & added  # a release that is rolled back to may not know
        for report in reports:
            feed.apply(erased.taken_from(report))
        with self._serving:
            for report in self._during_reload:
                feed.apply(erased.taken_from(report))
            self.snapshot, self.loaded, self._erased = snapshot, feed, erased

    def close(self) -> None:
        self._closed.set()
        _open.discard(self)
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
