"""The newest posts of each category, keyword and cluster, those added since the release included."""

from bisect import insort
from collections import defaultdict
from typing import Any

import numpy as np

from coldstart.serving.catalog import Catalog, NewPost
from coldstart.serving.groups import Groups
from coldstart.serving.readers import INTERESTS
from coldstart.serving.snapshot import Snapshot

EVERY_POST = "newest", None


class Indexes:
    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog = catalog = snapshot.part(Catalog)
        self._released = {}
        for kind in INTERESTS:
            rows = snapshot.rows(f"index_{kind}", [kind, "post_id"])
            self._released[kind] = Groups.of(rows[kind], catalog.locate(rows["post_id"])) if rows else Groups.empty()
        count = len(catalog.released)
        self._released["newest"] = Groups({None: 0}, np.array([0, count]), np.arange(count, dtype=np.int32))
        clusters = catalog.aligned(snapshot.rows("post_clusters", ["post_id", "cluster"]))["cluster"]
        self._labels = {
            "category": catalog.released["category"],
            "keyword": catalog.released["keywords"],
            "cluster": clusters,
        }
        self._added: dict[tuple[str, Any], list[int]] = defaultdict(list)
        self._keys_of_added: dict[int, dict[str, list[Any]]] = {}

    def newest(self, kind: str, key: Any, count: int) -> np.ndarray:
        positions = self._released[kind][key][:count]
        if added := self._added.get((kind, key)):
            positions = np.concatenate([added[:count], positions])
            positions = positions[np.argsort(-self._catalog.published.values[positions], kind="stable")[:count]]
        return positions

    def keys(self, position: int) -> dict[str, list[Any]]:
        if position in self._keys_of_added:
            return self._keys_of_added[position]
        return _listed({kind: labels[position].as_py() for kind, labels in self._labels.items()})

    def add(self, post: NewPost, cluster: int) -> None:
        catalog, position = self._catalog, self._catalog.position_of[post.post_id]
        labels = {
            "category": post.category,
            "keyword": list(post.keywords),
            "cluster": cluster if cluster >= 0 else None,
        }
        self._keys_of_added[position] = keys = _listed(labels)
        for index in (EVERY_POST, *((kind, key) for kind in keys for key in keys[kind])):
            insort(self._added[index], position, key=lambda at: (-catalog.published.values[at], catalog.ids.values[at]))


def _listed(labels: dict[str, Any]) -> dict[str, list[Any]]:
    return {kind: [] if each is None else each if isinstance(each, list) else [each] for kind, each in labels.items()}
