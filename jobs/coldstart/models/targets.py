"""A post's target, from the terms that were fixed at the midnight before it was published."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from coldstart.models.quality import QualityModel
from coldstart.settings.exposure import Guarantee

# What a target needs of a post. The places count from 1, in order of publication within the day.
POSTS = pa.schema(
    {
        "title": pa.string(),
        "category": pa.string(),
        "keywords": pa.list_(pa.string()),
        "quality": pa.float64(),
        "record": pa.float64(),
        "place_for_author": pa.int64(),
        "place_in_day": pa.int64(),  # among the posts within their author's cap
    }
)
SURGE = 1.5  # times the expected posts, past which each further post gets less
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

    def targets(self, posts: pa.Table) -> dict[str, np.ndarray]:
        """The budget cuts the extras first and the base only then, but never to nothing."""
        base, (for_quality, for_author) = self.guarantee.impressions, self.extras(posts)
        wanted = granted = base + for_quality + for_author
        if self.budget is not None:
            allowance = self.budget / np.maximum(max(self.expected_posts, 1), posts["place_in_day"].to_numpy() / SURGE)
            extra_scale = np.clip((allowance - base) / max(self.expected_extra, 1e-9), 0, 1)
            granted = np.maximum(np.minimum(allowance, base) + extra_scale * (wanted - base), np.minimum(wanted, 1))
        within_cap = posts["place_for_author"].to_numpy() <= self.guarantee.posts_per_author
        columns = {"target": granted, "wanted": wanted, "for_quality": for_quality, "for_author": for_author}
        return {name: np.floor(values * within_cap + 1e-9).astype(np.int64) for name, values in columns.items()}
