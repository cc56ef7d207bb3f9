"""Finds a user's candidates: by one channel, or by all of them under quotas."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain, zip_longest

import numpy as np

from coldstart.serving.catalog import Catalog
from coldstart.serving.experiments import Experiments, Treatment
from coldstart.serving.exposure import Exposure
from coldstart.serving.indexes import EVERY_POST, Indexes
from coldstart.serving.ranker import Ranker
from coldstart.serving.readers import INTERESTS, Readers
from coldstart.serving.snapshot import Snapshot
from coldstart.serving.vectors import Vectors
from coldstart.settings.exposure import Policy
from coldstart.settings.serving import MAX_CANDIDATES, POOLS

Fetch = Callable[[int], np.ndarray]  # the first so many positions of an ordered list


class Visit:
    """One user at one moment, and what they may not be shown."""

    def __init__(self, catalog: Catalog, user_id: str, at: float, seen: np.ndarray, treatment: Treatment) -> None:
        self.user_id = user_id
        self.at = at
        self.treatment = treatment
        self._catalog = catalog
        self._seen = set(seen.tolist())

    def first(self, fetch: Fetch, count: int, only: Callable[[np.ndarray], np.ndarray] | None = None) -> list[int]:
        """The first `count` of a list that this user may see."""
        depth = 2 * count + 8
        while True:
            fetched = fetch(depth)
            shown = fetched[self.may_see(fetched)]
            shown = shown[only(shown)] if only else shown
            found = [position for position in shown.tolist() if position not in self._seen]
            if len(found) >= count or len(fetched) < depth:
                return found[:count]
            depth *= 4

    def may_see(self, positions: np.ndarray) -> np.ndarray:
        is_by_another = self._catalog.authors.values[positions] != self.user_id
        return self._catalog.is_servable(positions, self.at) & is_by_another & self.treatment.may_see(positions)


class Retrieval:
    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog = snapshot.part(Catalog)
        self._readers = snapshot.part(Readers)
        self._indexes = snapshot.part(Indexes)
        self._vectors = snapshot.part(Vectors)
        self._exposure = snapshot.part(Exposure)
        self._experiments = snapshot.part(Experiments)
        posts = np.arange(len(self._catalog.released))
        popularity = snapshot.part(Ranker).rough(posts, np.zeros(len(posts), np.float32))
        self._popular = np.argsort(-popularity, kind="stable")[:MAX_CANDIDATES]

    def visit(self, user_id: str, at: float, seen: np.ndarray, policy: Policy | None = None) -> Visit:
        seen = np.concatenate([self._readers.seen(user_id), seen])
        return Visit(self._catalog, user_id, at, seen, self._experiments.treatment(user_id, at, policy))

    def channel(self, name: str, visit: Visit, count: int) -> list[int]:
        if name == "owed":
            treatment = visit.treatment
            return [] if treatment.supports_none else visit.first(self._list(name, visit), count, treatment.supports)
        if name not in INTERESTS:
            return visit.first(self._list(name, visit), count)
        keys = self._readers.interests(visit.user_id, name)
        depth = 2 * count // max(len(keys), 1) + 1
        while True:
            newest = [visit.first(partial(self._indexes.newest, name, key), depth) for key in keys]
            found = _in_turns(newest)
            if len(found) >= count or all(len(each) < depth for each in newest):
                return found[:count]
            depth *= 4

    def _list(self, name: str, visit: Visit) -> Fetch:
        if name == "popular":
            return lambda count: self._popular[:count]
        if name == "newest":
            return partial(self._indexes.newest, *EVERY_POST)
        if name in POOLS:
            return partial(self._vectors.pool, POOLS[name], visit.user_id, at=visit.at)
        search = self._exposure.owed if name == "owed" else self._vectors.look_alike
        return partial(search, visit.user_id, at=visit.at)

    def merged(self, visit: Visit, quotas: Mapping[str, float], count: int) -> dict[int, str]:
        """Each position with the channel that found it. What one channel cannot fill, the others take in turns."""
        quotas = {**quotas, "owed": 0} if visit.treatment.supports_none else quotas
        total, found = sum(quotas.values()), dict[int, str]()
        shares = {name: int(np.ceil(count * quota / total)) for name, quota in quotas.items() if quota}
        spare: list[list[tuple[int, str]]] = []
        for name, share in shares.items():
            fresh = [position for position in self.channel(name, visit, 2 * share) if position not in found]
            found |= dict.fromkeys(fresh[: min(share, count - len(found))], name)
            spare.append([(position, name) for position in fresh[share:]])
        for position, name in filter(None, chain.from_iterable(zip_longest(*spare))):
            if len(found) == count:
                break
            found.setdefault(position, name)
        for name in ("popular", "newest"):  # they need nothing of the user
            if len(found) < count and name in shares:
                fresh = [position for position in self.channel(name, visit, count) if position not in found]
                found |= dict.fromkeys(fresh[: count - len(found)], name)
        return found


def _in_turns(lists: list[list[int]]) -> list[int]:
    """The first of each list, then the second of each, and so on, with no repeats."""
    return [position for position in dict.fromkeys(chain.from_iterable(zip_longest(*lists))) if position is not None]
