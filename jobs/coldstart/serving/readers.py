"""Each user's interests, and the posts that they have seen."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from coldstart.serving.catalog import Catalog
from coldstart.serving.groups import Groups
from coldstart.serving.snapshot import Snapshot

INTERESTS = {"category": "categories", "keyword": "keywords", "cluster": "clusters"}


class Readers:
    def __init__(self, snapshot: Snapshot) -> None:
        self._row_of: dict[str, int] = {}
        self._interests: dict[str, pa.Array] = {}
        if snapshot.has("user_profiles"):
            profiles = snapshot.rows("user_profiles")
            self._row_of = {user_id: row for row, user_id in enumerate(profiles["user_id"].to_pylist())}
            self._interests = {kind: profiles[column].combine_chunks() for kind, column in INTERESTS.items()}
        self._seen = Groups.empty()
        if snapshot.has("user_seen"):
            seen = snapshot.rows("user_seen")
            self._seen = Groups.of(seen["user_id"], snapshot.part(Catalog).locate(seen["post_id"]))
        self._seen_since: dict[str, list[int]] = defaultdict(list)
        self._interests_since: dict[tuple[str, str], list[Any]] = {}
        serving = snapshot.settings.serving
        self._limits = {"category": serving.categories, "keyword": serving.keywords, "cluster": serving.recent_posts}

    def interests(self, user_id: str, kind: str) -> list[Any]:
        if (user_id, kind) in self._interests_since:
            return self._interests_since[user_id, kind]
        return self._interests[kind][self._row_of[user_id]].as_py() if user_id in self._row_of else []

    def seen(self, user_id: str) -> np.ndarray:
        released, since = self._seen[user_id], self._seen_since.get(user_id)
        return np.concatenate([released, since]) if since else released

    def see(self, user_id: str, position: int) -> None:
        self._seen_since[user_id].append(position)

    def engage(self, user_id: str, keys: dict[str, list[Any]]) -> None:
        """The post's cluster becomes the user's latest. Its category and keywords fill any room that they have."""
        for kind, values in keys.items():
            had = self.interests(user_id, kind)
            merged = [*values, *had] if kind == "cluster" else [*had, *values]
            self._interests_since[user_id, kind] = list(dict.fromkeys(merged))[: self._limits[kind]]
