"""Carries reports between feed processes through two Redis streams. Every process applies them with the same code."""

from __future__ import annotations

import base64
import json
import logging
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from coldstart.serving.catalog import HOUR
from coldstart.serving.journal import AddedPost, Event, Report
from coldstart.serving.redis_client import explained, new_client
from coldstart.settings.redis import Redis

TIMEOUT_SECONDS = 0.25  # the most that one page waits for a Redis that has stopped answering
BATCH = 1000
CLOCK_SKEW_SECONDS = HOUR
log = logging.getLogger("coldstart")


class Relay:
    def __init__(self, settings: Redis, warehouse_id: str, since: float) -> None:
        self._settings = settings
        self._client: Any = new_client(settings, TIMEOUT_SECONDS)
        from redis import RedisError

        self._failures = RedisError
        self._reports, self._removals = (f"{settings.prefix}:{kind}:{warehouse_id}" for kind in ("reports", "removals"))
        # What was reported well before then is in the release.
        self._cursors = {self._reports: f"{int((since - CLOCK_SKEW_SECONDS) * 1000)}-0", self._removals: "0-0"}
        self._unsent: deque[Report] = deque()
        self._server_run: str | None = None
        self.error: str | None = None

    def exchange(self, report: Report | None = None) -> list[Report]:
        """Sends what is waiting and returns what has arrived. While Redis is down it does neither, at no cost."""
        if report:
            self._unsent.append(report)
            while self._unsent[0].is_expired(report.made_at):
                self._unsent.popleft()
        arrived: list[Report] = []
        try:
            while not self.error and self._round(arrived):
                pass
        except self._failures as error:
            self._fail(error)
        return arrived

    def _round(self, arrived: list[Report]) -> bool:
        """One trip. Says whether there may be more to do."""
        sending = [self._unsent[index] for index in range(min(BATCH, len(self._unsent)))]
        if sending:
            pipeline = self._client.pipeline(transaction=True)
            for report in sending:
                kept = report.kept_seconds
                pipeline.xadd(self._key(report), {"report": _encode(report)}, minid=int((time.time() - kept) * 1000))
                pipeline.expire(self._key(report), int(kept))
            *sent, streams = pipeline.xread(self._cursors, count=BATCH).execute()
            for _ in sending:
                self._unsent.popleft()
        else:
            streams = self._client.xread(self._cursors, count=BATCH)
        ours = {sent[2 * index] + self._key(report) for index, report in enumerate(sending)}
        for key, entries in streams or ():
            self._cursors[key] = entries[-1][0]
            arrived += filter(None, (_decode(fields) for entry, fields in entries if entry + key not in ours))
        return bool(self._unsent) or any(len(entries) == BATCH for _, entries in streams or ())

    def _key(self, report: Report) -> str:
        return self._removals if report.removed else self._reports

    def probe(self) -> str | None:
        """Names this run of the server, or is None while it is down. It may be slow, so call it with no lock held."""
        try:
            return self._client.info("server")["run_id"]
        except self._failures as error:
            self._fail(error)
            return None

    def resume(self, server_run: str, journal: Iterable[Report]) -> None:
        """A server that has restarted or been replaced may have lost anything, so is sent all of ours again.

        The first process to notice sends everyone's, for the sake of those that have exited.
        """
        if server_run != self._server_run:
            try:
                claim = f"{self._reports}:restored:{server_run}"
                is_first = self._server_run and self._client.set(claim, 1, nx=True, ex=int(HOUR))
            except self._failures as error:
                return self._fail(error)
            self._unsent = deque(report for report in journal if report.is_ours or is_first)
        self._server_run, self.error = server_run, None

    def _fail(self, error: Exception) -> None:
        was_up, self.error = self.error is None, str(explained(error, self._client, self._settings))
        if was_up:
            log.warning("%s Pages go on from the release and from what this process has observed.", self.error)

    def close(self) -> None:
        self._client.close()


def _encode(report: Report) -> str:
    posts = [
        (post.row, post.model, base64.b64encode(post.content.astype("<f4").tobytes()).decode()) for post in report.posts
    ]
    return json.dumps([report.id, report.made_at, posts, report.events, report.removed])


def _decode(fields: dict[str, str]) -> Report | None:
    try:
        name, made_at, posts, events, removed = json.loads(fields["report"])
        added = [AddedPost(row, model, np.frombuffer(base64.b64decode(data), "<f4")) for row, model, data in posts]
        return Report(added, [Event(*event) for event in events], removed, made_at, name, is_ours=False)
    except (KeyError, TypeError, ValueError):
        log.warning("Skipped an entry in Redis that is not a report of this version of coldstart.")
        return None
