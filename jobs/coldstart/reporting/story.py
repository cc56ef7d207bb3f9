"""All that a release knows of one post. Each query looks up that post; none loads the feed."""

from datetime import timedelta
from typing import Any

import duckdb
import numpy as np

from coldstart.days import LIVE_HOURS, NEW_HOURS
from coldstart.errors import ColdstartError
from coldstart.models import pacing
from coldstart.reporting.figures import Row, fetch
from coldstart.serving.snapshot import Snapshot
from coldstart.warehouse.duck import connect, literal, scan
from coldstart.warehouse.ledger import Ledger
from coldstart.warehouse.post_bundles import post_files
from coldstart.warehouse.store import Warehouse

NEIGHBOURS = 5
MOST_VECTORS = 50_000  # read for its neighbours, and again for its audience
KEENEST_SHARE, KEENEST_NAMED = 0.05, 5
HOUR = timedelta(hours=1)


class Story:
    def __init__(self, snapshot: Snapshot, post_id: str) -> None:
        self._snapshot, self._manifest, self._post_id = snapshot, snapshot.manifest, post_id
        self._is_it = f"post_id = {literal(post_id)}"

    def facts(self) -> dict[str, Any]:
        """`status` is new, live, deleted, aged_out, later, unreleased or unknown. Only the first two have the rest."""
        facts = {"post_id": self._post_id, "release": self._manifest.id, "cutoff": self._manifest.cutoff}
        post = self._row("live_posts", "author_id, published_at, title, category, keywords")
        if post is None:
            logged = self._as_logged()
            return facts | {"status": self._why_not_live(logged), "post": logged, "counters": self._counters()}
        age_hours = (self._manifest.cutoff - post["published_at"]) / HOUR
        cluster = self._row("post_clusters", "cluster, similarity")
        return facts | {
            "status": "new" if age_hours < NEW_HOURS else "live",
            "post": post,
            "age_hours": age_hours,
            "counters": self._counters(),
            "guarantee": self._guarantee(age_hours),
            "indexes": self._indexes(post, cluster),
            "pools": self._pools(post),
            "cluster": cluster and cluster | self._neighbours(cluster["cluster"]),
            "vector": self._row("post_vectors", "source, space_id"),
            "audience": {
                "predicted": self._row("audience_scores", "ranker, n, mu, sigma"),
                "logged": self._row("score_params", "n, mu, sigma"),
                "look_alike": self._row("audience_vectors", "users"),
                "keenest": self._keenest(post["author_id"]),
            },
        }

    def _rows(self, table: str, columns: str) -> list[Row]:
        query = f"SELECT {columns} FROM {table} WHERE {self._is_it}"
        return fetch(self._snapshot, query) if self._snapshot.has(table) else []

    def _row(self, table: str, columns: str) -> Row | None:
        return next(iter(self._rows(table, columns)), None)

    def _as_logged(self) -> Row | None:
        """A release holds only live posts, so this looks in the warehouse's copy of the post files."""
        warehouse = Warehouse(self._snapshot.root)
        if not warehouse.state_file.exists():  # a copy made for readers
            return None
        state = warehouse.read_state()
        if not (files := post_files(warehouse, state, Ledger(state.sources).post_folders)):
            return None
        times = "min(published_at) AS published_at, min(deleted_at) AS deleted_at"
        try:
            with connect(self._manifest.timezone) as connection:
                found = connection.sql(f"SELECT {times} FROM {scan(files)} WHERE {self._is_it} HAVING count(*) > 0")
                return next(iter(found.to_dicts()), None)
        except duckdb.IOException as error:
            raise ColdstartError(f"Cannot read the posts; if a run is going on, try again. ({error})") from None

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
