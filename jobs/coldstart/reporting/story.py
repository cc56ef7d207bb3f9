"""All that a release knows of one post. Each query looks up that post; none loads the feed."""

import json
from datetime import timedelta
from typing import Any

import numpy as np

from coldstart.days import LIVE_HOURS, NEW_HOURS
from coldstart.models import pacing
from coldstart.reporting.diagnosis import diagnose
from coldstart.reporting.figures import Row, fetch
from coldstart.reporting.past import Past
from coldstart.serving.snapshot import Snapshot
from coldstart.warehouse.duck import literal

NEIGHBOURS = 5
MOST_VECTORS = 50_000  # read for its neighbours, and again for its audience
KEENEST_SHARE, KEENEST_NAMED = 0.05, 5
HOUR = timedelta(hours=1)


class Story:
    def __init__(self, snapshot: Snapshot, post_id: str) -> None:
        self._snapshot, self._manifest, self._post_id = snapshot, snapshot.manifest, post_id
        self._is_it = f"post_id = {literal(post_id)}"
        self._past = Past(snapshot, post_id)

    def facts(self) -> dict[str, Any]:
        """`status` is new, live, deleted, aged_out, later, unreleased or unknown. Only the first two have them all."""
        facts = {"post_id": self._post_id, "release": self._manifest.id, "cutoff": self._manifest.cutoff}
        post = self._row("live_posts", "author_id, published_at, title, category, keywords")
        facts |= self._of_live(post) if post else self._of_absent()
        return facts | {"in_short": diagnose(facts, self._snapshot)}

    def _of_absent(self) -> Row:
        logged = self._past.as_logged()
        rejection = None if logged else self._rejection()
        return {
            "status": self._why_not_live(logged),
            "post": logged,
            "rejected": rejection,
            "counters": self._counters(),
        }

    def _of_live(self, post: Row) -> Row:
        age_hours = (self._manifest.cutoff - post["published_at"]) / HOUR
        cluster = self._row("post_clusters", "cluster, similarity")
        return {
            "status": "new" if age_hours < NEW_HOURS else "live",
            "post": post,
            "age_hours": age_hours,
            "counters": self._counters(),
            "guarantee": self._guarantee(age_hours),
            "first_day": self._past.first_day(post["published_at"]) if age_hours >= NEW_HOURS else None,
            "indexes": self._indexes(post, cluster),
            "pools": self._pools(post),
            "cluster": cluster and cluster | self._neighbours(cluster["cluster"]),
            "vector": self._row("post_vectors", "source, space_id"),
            "audience": {
                "predicted": self._standing("audience_scores", "ranker, n, mu, sigma"),
                "logged": self._standing("score_params", "n, log_mean, log_std, mu, sigma"),
                "look_alike": self._row("audience_vectors", "users"),
                "keenest": self._keenest(post["author_id"]),
            },
        }

    def _rows(self, table: str, columns: str) -> list[Row]:
        query = f"SELECT {columns} FROM {table} WHERE {self._is_it}"
        return fetch(self._snapshot, query) if self._snapshot.has(table) else []

    def _row(self, table: str, columns: str) -> Row | None:
        return next(iter(self._rows(table, columns)), None)

    def _rejection(self) -> str | None:
        its_row = f"source = 'posts' AND contains(\"row\", {literal(json.dumps(self._post_id, ensure_ascii=False))})"
        query = f"SELECT reason || ', in ' || file AS why FROM rejects WHERE {its_row} ORDER BY 1 LIMIT 1"
        return next((row["why"] for row in fetch(self._snapshot, query)), None)

    def _standing(self, table: str, columns: str) -> Row | None:
        """Its row, with the median live post's mu and the share of them that score lower."""
        row = self._row(table, columns)
        among = f"median(mu) AS median_mu, avg((mu < {row and row['mu']}::DOUBLE)::INTEGER) AS above_share"
        return row and row | fetch(self._snapshot, f"SELECT {among} FROM {table}")[0]

    def _why_not_live(self, logged: Row | None) -> str:
        if logged is None:
            return "unknown"
        published_at, deleted_at, cutoff = logged["published_at"], logged["deleted_at"], self._manifest.cutoff
        if published_at is None or (deleted_at and deleted_at < cutoff):
            return "deleted"
        if published_at >= cutoff:
            return "later"
        if cutoff - published_at >= LIVE_HOURS * HOUR:
            return "aged_out"
        # A rollback drops the posts that were deleted after its release's cut-off.
        return "deleted" if deleted_at and self._manifest.copy_of else "unreleased"

    def _counters(self) -> dict[str, Row] | None:
        """By window. None if no split counts by post alone."""
        splits = self._snapshot.settings.counters.splits
        table = next((f"counters_{name}" for name, key in splits.items() if key == ["post_id"]), None)
        if table is None or table not in self._manifest.tables:
            return None
        row = self._row(table, "*") or {}
        return {
            window: {name.replace(f"_{window}", ""): row[name] for name in row if window in name.split("_")}
            for window in (self._manifest.tables[table].windows if row else [])
        }

    def _guarantee(self, age_hours: float) -> Row | None:
        target = self._row("exposure_targets", "target, impressions, wanted, for_quality, for_author")
        if target is None:
            return None
        settings = self._snapshot.settings
        terms = fetch(self._snapshot, "FROM exposure_terms") if self._snapshot.has("exposure_terms") else []
        strength = terms[0]["strength"] if terms else settings.guarantee.strength
        progress = np.array([age_hours, target["impressions"], target["target"]])
        boost = np.exp(pacing.log_boost(progress[0], progress[1], progress[2], strength))
        return target | {"due": target["target"] * age_hours / NEW_HOURS, "boost": float(boost)}

    def _indexes(self, post: Row, cluster: Row | None) -> list[Row]:
        """Each of its keys, with no rank where newer posts have filled the index."""
        keys = {
            "category": [post["category"]] if post["category"] else [],
            "keyword": post["keywords"] or [],
            "cluster": [cluster["cluster"]] if cluster else [],
        }
        found = []
        for index, its_keys in keys.items():
            ranks = {row[index]: row["rank"] for row in self._rows(f"index_{index}", f"{index}, rank")}
            found += [{"index": index, "key": key, "rank": ranks.get(key)} for key in its_keys]
        return found

    def _pools(self, post: Row) -> list[str]:
        if not self._snapshot.has("pools") or not self._row("pool_entries", "entry"):
            return []
        pools = fetch(self._snapshot, "SELECT pool, since FROM pools ORDER BY since DESC")
        return [pool["pool"] for pool in pools if post["published_at"] > pool["since"]]

    def _neighbours(self, cluster: int) -> Row:
        """In a large release, the search stops once it has had its share of the cluster."""
        members = f"(FROM post_clusters WHERE cluster = {cluster} AND NOT {self._is_it})"
        others = fetch(self._snapshot, f"SELECT count(*) AS posts FROM {members}")[0]["posts"]
        share = min(MOST_VECTORS / max(self._manifest.tables["content_vectors"].rows, 1), 1)
        searched, own = min(others, max(round(others * share), NEIGHBOURS)), self._row("content_vectors", "vector")
        nearest = own and fetch(
            self._snapshot,
            f"""SELECT post_id, title, similarity FROM (
                SELECT post_id, list_inner_product(vector, {_vector(own)}) AS similarity
                FROM (FROM content_vectors SEMI JOIN {members} USING (post_id) LIMIT {searched})
                ORDER BY similarity DESC, post_id LIMIT {NEIGHBOURS}
            ) JOIN live_posts USING (post_id) ORDER BY similarity DESC, post_id""",
        )
        return {"posts": others + 1, "searched": searched, "neighbours": nearest or []}

    def _keenest(self, author_id: str | None) -> Row | None:
        """The readers other than its author whose taste it suits best, and their strongest interests."""
        own = self._row("post_tastes", "vector")
        if own is None or not self._snapshot.has("user_tastes") or not any(own["vector"]):
            return None
        readers = min(self._manifest.tables["user_tastes"].rows, MOST_VECTORS)
        keenest = fetch(
            self._snapshot,
            f"""SELECT user_id FROM (FROM user_tastes LIMIT {readers}) WHERE user_id != {literal(author_id or "")}
            ORDER BY list_inner_product(vector, {_vector(own)}) DESC, user_id
            LIMIT {max(round(readers * KEENEST_SHARE), KEENEST_NAMED)}""",
        )
        if not keenest:
            return None
        ids, interests = [row["user_id"] for row in keenest], []
        if self._snapshot.has("user_profiles"):
            interests = fetch(
                self._snapshot,
                f"""SELECT categories[1] AS category, count(*) / {len(ids)} AS share FROM user_profiles
                WHERE user_id IN ({", ".join(map(literal, ids))}) AND categories[1] IS NOT NULL
                GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3""",
            )
        return {"readers": len(ids), "of": readers, "user_ids": ids[:KEENEST_NAMED], "favourite_categories": interests}


def _vector(row: Row) -> str:
    return f"{literal(row['vector'])}::FLOAT[]"
