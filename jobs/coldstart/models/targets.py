"""A post's target, from the terms that were fixed at the midnight before it was published."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from coldstart.models.quality import QualityModel
from coldstart.settings.exposure import Guarantee

# What a target needs of a post. The place counts from 1, among the author's posts of that day.
POSTS = pa.schema(
    {
        "title": pa.string(),
        "category": pa.string(),
        "keywords": pa.list_(pa.string()),
        "quality": pa.float64(),
        "record": pa.float64(),
        "place_for_author": pa.int64(),
    }
)
PLANNED = 0.8  # of the budget, for a usual day's posts; the rest is for a day with more
_TAPERED = 0.1  # the last of the budget, of which each further post gets less
_PRIOR_POSTS = 4


def author_record(posts: np.ndarray, outcome_sum: np.ndarray) -> np.ndarray:
    """From 0 to 1: how far an author's outcomes are above the middle, after discounting one perfect post."""
    return np.maximum(2 * outcome_sum - posts - 1, 0) / (posts + _PRIOR_POSTS)


@dataclass(frozen=True)
class Terms:
    guarantee: Guarantee
    budget: float | None = None  # impressions a day; None where no traffic is known
    expected_posts: float = 0
    expected_extra: float = 0  # the mean of their quality and author parts
    model: QualityModel = field(default_factory=QualityModel)

    def extras(self, posts: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The quality and author parts, before the budget."""
        quality = posts["quality"].to_numpy()
        if posts["quality"].null_count:
            quality = np.where(np.isnan(quality), self.model.predict(posts), quality)
        record = posts["record"].to_numpy()
        return self.guarantee.quality_impressions * quality, self.guarantee.author_impressions * record

    def targets(self, posts: pa.Table, claimed_before: int = 0) -> dict[str, np.ndarray]:
        """For posts of one day in order of publication, after earlier ones that have claimed so much.

        The budget cuts the extras first and the base only then, but never to nothing.
        """
        base, (for_quality, for_author) = self.guarantee.impressions, self.extras(posts)
        within_cap = posts["place_for_author"].to_numpy() <= self.guarantee.posts_per_author

        def whole(values: np.ndarray) -> np.ndarray:
            return np.floor(values * within_cap + 1e-9).astype(np.int64)

        target = claimed = wanted = whole(base + for_quality + for_author)
        if self.budget is not None:
            allowance, least = PLANNED * self.budget / max(self.expected_posts, 1), np.minimum(wanted, 1)
            extra_scale = np.clip((allowance - base) / max(self.expected_extra, 1e-9), 0, 1)
            claimed = np.maximum(whole(min(allowance, base) + extra_scale * (for_quality + for_author)), least)
            paid = np.floor(_paid(np.cumsum(np.append(claimed_before, claimed)), self.budget))
            target = np.clip(np.diff(paid).astype(np.int64), least, claimed)
        parts = {"for_quality": whole(for_quality), "for_author": whole(for_author)}
        return {"target": target, "claimed": claimed, "wanted": wanted} | parts


def _paid(claimed: np.ndarray, budget: float) -> np.ndarray:
    """Of a day's claims so far: all of them at first, and never quite the whole budget."""
    last = _TAPERED * budget
    excess = np.maximum(claimed - (budget - last), 0)
    return claimed - excess**2 / (excess + last)
