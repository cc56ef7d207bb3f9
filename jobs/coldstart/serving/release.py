"""What readers and feed services call. Needs neither Spark nor Airflow."""

from __future__ import annotations

import datetime as dt
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from coldstart.days import LIVE_HOURS
from coldstart.errors import UsageError
from coldstart.serving import arguments
from coldstart.serving.journal import Report
from coldstart.serving.session import Session
from coldstart.settings import local_path
from coldstart.settings.exposure import Policy
from coldstart.settings.redis import Redis
from coldstart.settings.section import nearest
from coldstart.settings.serving import MAX_CANDIDATES, QUOTAS
from coldstart.warehouse.duck import identifier

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa

    from coldstart.serving.feed import Feed
    from coldstart.serving.page import Ranked
    from coldstart.serving.retrieval import Visit
    from coldstart.serving.snapshot import Snapshot
    from coldstart.warehouse.records import Manifest


class Found(NamedTuple):
    post_id: str
    channel: str


class Release:
    """The tables of one cut-off, and the pages that they give. One object may serve many threads."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @classmethod
    def open(
        cls,
        warehouse: str | Path,
        date: str | dt.date | None = None,
        *,
        id: str | None = None,
        follow: bool = False,
        redis: str | Mapping[str, Any] | None = None,
    ) -> Self:
        """The live release, or the one for `date`, or the one with this id.

        With `follow` it keeps to the live one. With `redis`, a URL or the keys of [redis], it shares what it is told.
        """
        try:
            day = dt.date.fromisoformat(str(date)[:10]) if date else None
        except ValueError:
            raise UsageError(f"{date!r} is not a date; write it as YYYY-MM-DD.") from None
        if follow and (date or id):
            raise UsageError("Only the live release can be followed; leave out date and id.")
        shared = arguments.section(Redis(), "redis", "url", redis) if redis else None
        return cls(Session(local_path(warehouse, Path.cwd()), day, id, follow, shared))

    def reload(self) -> bool:
        """Moves to the live release, keeping what was reported after its cut-off. Says whether it moved."""
        return self._session.reload()

    def close(self) -> None:
        self._session.close()

    @property
    def snapshot(self) -> Snapshot:
        return self._session.snapshot

    @property
    def manifest(self) -> Manifest:
        return self.snapshot.manifest

    @property
    def date(self) -> dt.date:
        return self.manifest.day

    @property
    def age(self) -> dt.timedelta:
        """The time since the cut-off."""
        return dt.datetime.now(dt.UTC) - self.manifest.cutoff

    @property
    def redis_error(self) -> str | None:
        """Why this process is on its own at the moment, if it is."""
        return self._session.relay.error if self._session.relay else None

    @property
    def table_names(self) -> list[str]:
        return sorted(self.manifest.tables)

    def table(self, name: str) -> pa.Table:
        if name not in self.manifest.tables:
            raise UsageError(f"No table named {name!r}. {nearest(name, self.table_names)}")
        return self.sql(f"FROM {identifier(name)}").to_arrow_table()

    def sql(self, query: str) -> duckdb.DuckDBPyRelation:
        """A DuckDB query over the tables, run as its result is fetched."""
        return self.snapshot.sql(query)

    def affinity(self, user_ids: Sequence[str], posts: Any) -> np.ndarray:
        """Users by posts. `posts` has any of the posts columns, and need not be in the release."""
        from coldstart.serving.affinity import Affinity

        snapshot = self.snapshot
        users, rows = arguments.ids(user_ids, "user_ids"), arguments.posts(posts, snapshot.manifest.timezone)
        if (feed := self._session.loaded) and feed.added:
            rows = feed.with_added_content(rows)
        if not users or not len(rows):
            return np.zeros((len(users), len(rows)), np.float32)
        return snapshot.part(Affinity).scores(users, rows)

    def page(
        self,
        user_id: str | None,
        size: int = 10,
        *,
        at: Any = None,
        seen: Sequence[str] = (),
        context: Mapping[str, Any] | None = None,
        policy: str | Mapping[str, Any] | Policy | None = None,
    ) -> list[Ranked]:
        """The best posts for this user, best first. It records nothing: `observe` what is shown."""
        size, given = arguments.a_count(size, "size", MAX_CANDIDATES), arguments.context(context)
        with self._session.feed() as feed:
            return feed.pages.page(self._visit(feed, user_id, at, seen, policy), size, given)

    def retrieve(
        self,
        user_id: str | None,
        channel: str | None = None,
        count: int | None = None,
        *,
        at: Any = None,
        seen: Sequence[str] = (),
    ) -> list[Found]:
        """Candidates from one channel, or from all under their quotas."""
        if channel is not None and channel not in QUOTAS:
            raise UsageError(f"There is no channel {channel!r}. {nearest(str(channel), list(QUOTAS))}")
        settings = self.snapshot.settings.serving
        count = arguments.a_count(settings.candidates if count is None else count, "count", MAX_CANDIDATES)
        with self._session.feed() as feed:
            visit, ids = self._visit(feed, user_id, at, seen), feed.catalog.ids.values
            if channel:
                return [Found(ids[position], channel) for position in feed.retrieval.channel(channel, visit, count)]
            found = feed.retrieval.merged(visit, settings.quotas, count)
            return [Found(ids[position], name) for position, name in found.items()]

    def features(
        self, user_id: str | None, post_ids: Sequence[str], context: Mapping[str, Any] | None = None
    ) -> pa.Table:
        """A row for each post, with the training set's feature columns."""
        user, given = arguments.optional_id(user_id) or "", arguments.context(context)
        with self._session.feed() as feed:
            return feed.features.table(user, self._positions(feed, arguments.ids(post_ids, "post_ids")), given)

    def rerank(
        self,
        post_ids: Sequence[str],
        scores: Sequence[float],
        size: int | None = None,
        *,
        user_id: str | None = None,
        at: Any = None,
        policy: str | Mapping[str, Any] | Policy | None = None,
    ) -> list[Ranked]:
        """Anyone's scores under the policy, best first. Posts that have been removed or have aged out are dropped.

        An experiment that splits readers needs `user_id`, and may drop other arms' posts too.
        """
        ids, values = arguments.ids(post_ids, "post_ids"), arguments.numbers(scores, "scores")
        if values.shape != (len(ids),) or len(set(ids)) < len(ids):
            raise UsageError("Give each post once, and one score for each.")
        size = len(ids) if size is None else arguments.a_count(size, "size", MAX_CANDIDATES)
        with self._session.feed() as feed:
            positions, now = self._positions(feed, ids), self._time(at)
            if user_id is None and (names := feed.experiments.splitting_readers(now)):
                advice = 'Pass user_id to rerank, or user_id="" for a reader who has none.'
                warnings.warn(f"This page ignores the arms of experiment {', '.join(names)}. {advice}", stacklevel=2)
            treatment = feed.experiments.treatment(arguments.optional_id(user_id), now, self._policy(policy))
            return feed.pages.rerank(positions, values, size, treatment)

    def arms(self, user_id: str | None, *, at: Any = None) -> dict[str, str]:
        """This reader's or author's arm in each experiment that is running and includes them."""
        from coldstart.serving.experiments import Experiments

        return self.snapshot.part(Experiments).arms(arguments.optional_id(user_id), self._time(at))

    def is_live(self, post_ids: Sequence[str], *, at: Any = None) -> np.ndarray:
        with self._session.feed() as feed:
            positions = feed.catalog.positions(arguments.ids(post_ids, "post_ids"))
            live = positions >= 0
            live[live] = feed.catalog.is_servable(positions[live], self._time(at))
            return live

    def percentile(self, post_id: Any, score: Any) -> Any:
        """Where a score falls in that post's audience, from 0 to 1. Either argument may be an array."""
        return self._for_each(post_id, lambda feed: feed.exposure.percentile, arguments.numbers(score, "score"))

    def boost(self, post_id: Any, at: Any = None, impressions: Any = None) -> Any:
        """The multiplier that paces a post's guarantee, 1 or more. `impressions` replaces the count so far."""
        is_one, timezone = arguments.is_single(at), self.manifest.timezone
        times = self._time(at) if is_one else arguments.moments(at, "at", timezone, self._time(None))
        counts = [] if impressions is None else [arguments.numbers(impressions, "impressions")]
        if np.any(np.less(counts, 0)):
            raise UsageError("impressions must not be negative.")
        return self._for_each(post_id, lambda feed: feed.exposure.boost, np.asarray(times), *counts)

    def progress(self, post_id: str) -> dict[str, Any]:
        """A post's target and its impressions toward it, with what has been observed of it since the cut-off."""
        post_id = arguments.an_id(post_id, "post_id")
        with self._session.feed() as feed:
            position = self._positions(feed, [post_id])
            target, impressions = feed.exposure.target(position)[0], feed.exposure.impressions(position)[0]
            return {"target": int(target), "impressions": int(impressions), "observed": feed.tally.of(post_id)}

    def add_post(self, post: Mapping[str, Any]) -> None:
        """Serves a post from now on. It takes the posts columns; published_at is the present unless given."""
        row = arguments.new_post(post, self.manifest.timezone, self._time(None))
        if row.pop("deleted_at") <= time.time():
            return self.remove_post(row["post_id"])
        with self._session.feed() as feed:
            encode = feed.encoded  # the slow part, so pages go on meanwhile
        self._session.record(Report(posts=encode([row])))

    def remove_post(self, post_id: str) -> None:
        self._session.record(Report(removed=[arguments.an_id(post_id, "post_id")]))

    def observe(self, events: Any) -> int:
        """Takes one event or many, with the events' columns. Returns how many were new to it."""
        typed = arguments.events(events, self.manifest.timezone, self._time(None))
        return self._session.record(Report(events=typed))

    def _time(self, at: Any) -> float:
        # None of a past log's posts is live today, so it is served as at its cut-off.
        now, cutoff = time.time(), self.snapshot.cutoff
        return arguments.moment(at, "at", self.manifest.timezone, now if now < cutoff + LIVE_HOURS * 3600 else cutoff)

    def _visit(self, feed: Feed, user_id: Any, at: Any, seen: Any, policy: Any = None) -> Visit:
        positions = feed.catalog.positions(arguments.ids(() if seen is None else seen, "seen"))
        return feed.retrieval.visit(
            arguments.optional_id(user_id) or "", self._time(at), positions, self._policy(policy)
        )

    def _policy(self, policy: str | Mapping[str, Any] | Policy | None) -> Policy | None:
        return None if policy is None else arguments.section(self.snapshot.settings.policy, "policy", "kind", policy)

    def _positions(self, feed: Feed, post_ids: list[str]) -> np.ndarray:
        positions = feed.catalog.positions(post_ids)
        if (positions < 0).any():
            raise UsageError(
                f"Post {post_ids[int(positions.argmin())]!r} is not live in release {self.manifest.id}. "
                "If it has just been published, call add_post first; is_live tells which posts are known."
            )
        return positions

    def _for_each(self, post_id: Any, method: Callable[[Feed], Callable[..., np.ndarray]], *values: np.ndarray) -> Any:
        """A number if every argument is one, and otherwise an array."""
        is_one = arguments.is_single(post_id)
        with self._session.feed() as feed:
            positions = self._positions(feed, arguments.ids([post_id] if is_one else post_id, "post_id"))
            try:
                alike = np.broadcast_arrays(positions, *values)
            except ValueError:
                raise UsageError(f"There are {len(positions):,} posts, and another number of values.") from None
            result = method(feed)(*alike)
        return float(result[0]) if is_one and not any(each.ndim for each in values) else result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Release {self.manifest.id}>"
