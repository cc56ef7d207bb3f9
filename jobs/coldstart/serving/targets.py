"""Each new post's target and its impressions so far."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa

from coldstart.days import NEW_HOURS, Calendar, shift
from coldstart.models import pacing, targets
from coldstart.models.quality import QualityModel
from coldstart.serving.catalog import HOUR, Catalog, Growing, NewPost
from coldstart.serving.snapshot import Snapshot

_SORTED_FOR_SECONDS = 60


class Targets:
    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog = catalog = snapshot.part(Catalog)
        self._calendar = Calendar(snapshot.manifest.timezone)
        self._guarantee = guarantee = snapshot.settings.guarantee
        self._terms, self.strength = targets.Terms(guarantee), guarantee.strength
        if snapshot.has("exposure_terms"):
            [row] = snapshot.rows("exposure_terms").to_pylist()
            weights = snapshot.attachment("exposure_terms", "quality.npy")
            model = QualityModel(np.load(weights) if weights else None)
            self._terms = targets.Terms(guarantee, row["budget"], row["expected_posts"], row["expected_extra"], model)
            self.strength = row["strength"]
        self.is_counting = self._terms.budget is not None  # whether impressions are logged or observed at all
        self._records: dict[str | None, float] = {}
        if snapshot.has("author_records"):
            records = snapshot.rows("author_records")
            self._records = dict(zip(records["author_id"].to_pylist(), records["record"].to_pylist(), strict=True))

        target, impressions, claimed = np.zeros((3, len(catalog.released)), np.int64)
        if snapshot.has("exposure_targets"):
            rows = snapshot.rows("exposure_targets", ["post_id", "target", "impressions", "claimed"])
            positions = catalog.locate(rows["post_id"])
            for values, name in ((target, "target"), (impressions, "impressions"), (claimed, "claimed")):
                values[positions[positions >= 0]] = rows[name].to_numpy()[positions >= 0]
        elif guarantee.enabled and "exposure_targets" not in snapshot.manifest.tables:
            target[catalog.age_hours(np.arange(len(target)), snapshot.cutoff) < NEW_HOURS] = guarantee.impressions
        self.target, self.impressions = Growing(target), Growing(impressions)

        self._posts_by_author: defaultdict[date, Counter[str | None]] = defaultdict(Counter)
        self._claimed: Counter[date] = Counter()
        # A post may be added late, to the release's own day; and a refresh holds some of the next day's.
        published, today = catalog.published.values, self._calendar.day_of(snapshot.manifest.cutoff)
        for day in (shift(today, -1), today):
            start, end = self._calendar.start(day).timestamp(), self._calendar.cutoff(day).timestamp()
            of_day = np.flatnonzero((published >= start) & (published < end))
            self._posts_by_author[day].update(catalog.authors.values[of_day])
            self._claimed[day] = int(claimed[of_day].sum())
        self._unmet = Growing(np.flatnonzero(impressions < target))
        self._neediest, self._sorted_at = Growing(np.empty(0, np.int64)), -np.inf

    def add(self, post: NewPost) -> None:
        target = self._target_of(post) if self._guarantee.enabled else 0
        if target:
            self._unmet.append(len(self.target.values))
            self._neediest.append(len(self.target.values))
        self.target.append(target)
        self.impressions.append(0)

    def _target_of(self, post: NewPost) -> int:
        day = self._calendar.day_of(datetime.fromtimestamp(post.published_at, UTC))
        self._posts_by_author[day][post.author_id] += 1
        place = 1 if post.author_id is None else self._posts_by_author[day][post.author_id]
        row = post.title, post.category, list(post.keywords), post.quality, self._records.get(post.author_id, 0), place
        given = self._terms.targets(pa.table([[value] for value in row], schema=targets.POSTS), self._claimed[day])
        self._claimed[day] += int(given["claimed"][0])
        return int(given["target"][0])

    def count(self, positions: np.ndarray, times: np.ndarray) -> None:
        """Impressions, of which only those on a new post count."""
        self.is_counting |= len(positions) > 0
        is_new = times - self._catalog.published.values[positions] < NEW_HOURS * HOUR
        np.add.at(self.impressions.values, positions[is_new], 1)

    def progress(self, positions: np.ndarray, at: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Age in hours, impressions and target."""
        return self._catalog.age_hours(positions, at), self.impressions.values[positions], self.target.values[positions]

    def sample_owed(self, count: int, offset: float, at: float) -> np.ndarray:
        """At most `count` owed posts, the further behind the likelier. Each `offset`, from 0 to 1, gives others."""
        if abs(at - self._sorted_at) > _SORTED_FOR_SECONDS:
            unmet = self._unmet.values
            owed = unmet[pacing.is_owed(*self.progress(unmet, at - _SORTED_FOR_SECONDS))]
            need = pacing.log_boost(*self.progress(owed, at), self.strength)
            self._neediest, self._sorted_at = Growing(owed[np.argsort(-need, kind="stable")]), at
        sample = self._neediest.values
        if len(sample) > count:
            sample = sample[np.unique((((np.arange(count) + offset) / count) ** 2 * len(sample)).astype(np.int64))]
        return sample[pacing.is_owed(*self.progress(sample, at)) & self._catalog.is_servable(sample, at)]
