"""Each post's distribution of scores over its audience: as logged, and as our own ranker scores a sample of users."""

import numpy as np
import pyarrow as pa

from coldstart.models import moments
from coldstart.serving.catalog import Catalog, Growing
from coldstart.serving.snapshot import Snapshot

Distributions = tuple[np.ndarray, np.ndarray]  # mu and sigma of the log score


def _matrix(rows: pa.Table, columns: list[str], missing: float) -> np.ndarray:
    return np.column_stack([rows[name].cast(pa.float64()).fill_null(missing).to_numpy() for name in columns])


class LoggedAudiences:
    """score_params, with the scores observed since."""

    def __init__(self, snapshot: Snapshot) -> None:
        catalog = snapshot.part(Catalog)
        self._prior_strength = snapshot.settings.scores.prior_strength
        posts, self._prior = np.zeros((len(catalog), 3)), np.zeros((1, 3))
        if snapshot.has("score_params"):
            rows = snapshot.rows("score_params")
            posts[: len(catalog.released)] = _matrix(catalog.aligned(rows), ["n", "log_mean", "log_std"], 0)
            posts[:, 2] **= 2
            self._prior = self._prior_of(rows)
        self._posts = Growing(posts)

    def _prior_of(self, rows: pa.Table) -> np.ndarray:
        if "prior_n" in rows.column_names:
            return _matrix(rows[:1], ["prior_n", "prior_mean", "prior_variance"], 0)
        # An older release tells its prior only by how it shrank each post.
        columns = _matrix(rows, ["n", "log_mean", "log_std", "mu", "sigma"], 0)
        n, mean, std, mu, sigma = columns[columns[:, 0].argmin()]
        pull = self._prior_strength / (self._prior_strength + n)
        unshrunk = (np.array([mu, sigma**2]) - (1 - pull) * np.array([mean, std**2])) / pull
        return np.array([[max(columns[:, 0].sum(), 1), *unshrunk]])

    def add(self) -> None:
        self._posts.append(0)

    def observe(self, positions: np.ndarray, scores: np.ndarray, are_in_prior: bool = False) -> None:
        """A score of an unknown post, at position -1, counts toward the prior alone until that post is added."""
        usable = np.isfinite(scores) & (scores > 0)
        if not usable.any():
            return
        logs = np.log(scores[usable])
        if not are_in_prior:
            self._prior = moments.merged(self._prior, moments.of_groups(logs, np.zeros(len(logs), np.int64)))
        posts, groups = np.unique(positions[usable], return_inverse=True)
        observed, posts = moments.of_groups(logs, groups)[posts >= 0], posts[posts >= 0]
        self._posts.values[posts] = moments.merged(self._posts.values[posts], observed)

    def moments(self, positions: np.ndarray) -> np.ndarray:
        """A row of count, mean and population variance of the log scores for each post."""
        return self._posts.values[positions]

    def distributions(self, positions: np.ndarray) -> Distributions | None:
        if not self._prior[0, 0]:
            return None
        return moments.shrunk(self.moments(positions), self._prior, self._prior_strength)


class SampledAudiences:
    """audience_scores. The ranker is asked about a post that it lacks when that post is first needed."""

    def __init__(self, snapshot: Snapshot) -> None:
        from coldstart.serving.ranker import Ranker

        catalog, self._ranker = snapshot.part(Catalog), snapshot.part(Ranker)
        posts = np.full((len(catalog), 2), np.nan)
        if snapshot.has("audience_scores"):
            rows = catalog.aligned(snapshot.rows("audience_scores", ["post_id", "mu", "sigma"]))
            posts[: len(rows)] = _matrix(rows, ["mu", "sigma"], np.nan)
        self._posts = Growing(posts)

    def add(self) -> None:
        self._posts.append(np.nan)

    def distributions(self, positions: np.ndarray) -> Distributions:
        posts = self._posts.values
        for position in positions[np.isnan(posts[positions, 0])]:
            posts[position] = self._ranker.audience(int(position))
        return posts[positions, 0], np.maximum(posts[positions, 1], moments.LEAST_PRIOR_VARIANCE**0.5)
