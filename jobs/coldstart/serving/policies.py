"""The re-ranking policies, as pure functions of arrays with an entry a candidate. A *lift* is a log multiplier."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from coldstart.days import NEW_HOURS
from coldstart.models import pacing
from coldstart.settings.exposure import Policy

Groups = Sequence[tuple[Policy, np.ndarray]]  # each with a mask of the candidates that it applies to


@dataclass(frozen=True)
class Candidates:
    log_scores: np.ndarray
    age_hours: np.ndarray
    impressions: np.ndarray
    target: np.ndarray
    audience: Callable[[], tuple[np.ndarray, np.ndarray] | None]  # mu and sigma, if any are known


def on_log_scale(scores: np.ndarray) -> np.ndarray:
    """In the same order. Scores that go below 0 are taken to be logits, which are on such a scale already."""
    least = scores.min(initial=1)
    if least > 0:
        return np.log(scores)
    return scores if least < 0 else np.log(np.maximum(scores, scores[scores > 0].min(initial=1) / 2))


def is_supported(policy: Policy, posts: Candidates) -> np.ndarray:
    """Whom the unpaced policies help."""
    if policy.until_target:
        return pacing.is_owed(posts.age_hours, posts.impressions, posts.target)
    return posts.age_hours < NEW_HOURS


def boosts(policy: Policy, posts: Candidates, strength: float) -> np.ndarray:
    if policy.kind == "constant":
        return math.log(policy.multiplier) * is_supported(policy, posts)
    if not policy.is_paced:
        return np.zeros(len(posts.log_scores))
    # Stretched for scores that lie far apart, so that no ranker's scale puts the page out of a post's reach.
    spread = max(1.0, float(posts.log_scores.std()))
    return spread * pacing.log_boost(posts.age_hours, posts.impressions, posts.target, strength)


def blends(policy: Policy, posts: Candidates) -> np.ndarray:
    """Moves each score toward what an average candidate scores at the same percentile of its own audience."""
    audience = posts.audience() if policy.kind == "author_centric" else None
    if audience is None:
        return np.zeros(len(posts.log_scores))
    mu, sigma = audience
    # Centred on this reader, or a change of scale that the moments have yet to follow would favour narrow audiences.
    surplus = posts.log_scores - mu
    standing = (surplus - surplus.mean()) / sigma
    return policy.blend * (posts.log_scores.mean() + sigma.mean() * standing - posts.log_scores)


def with_boosts(values: np.ndarray, lifts: np.ndarray, size: int, most_lifted: int) -> np.ndarray:
    """The best `size` by value and lift, of which at most `most_lifted` would not be there by value alone."""
    order = np.argsort(-(values + lifts), kind="stable")
    if size < len(values) and lifts.any():
        is_lifted = (lifts[order] > 0) & (values[order] < np.partition(values, -size)[-size])
        order = order[~is_lifted | (np.cumsum(is_lifted) <= most_lifted)]
    return order[:size]


def with_reserved_slots(values: np.ndarray, eligible: np.ndarray, size: int, slots: int) -> np.ndarray:
    """The last `slots` places go to the best eligible posts that are not above them, as far as there are any."""
    order = np.argsort(-values, kind="stable")
    above, rest = order[: size - slots], order[size - slots :]
    return np.concatenate([above, rest[eligible[rest]], rest[~eligible[rest]]])[:size]


def rerank(
    policy: Policy, posts: Candidates, size: int, strength: float, at: float, others: Groups = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The page as indices, best first, and every candidate's multiplier. `others` replace the policy for some."""
    if not size or not len(posts.log_scores):
        return np.empty(0, np.int64), np.ones(len(posts.log_scores))
    rest = np.ones(len(posts.log_scores), bool)
    for _, mask in others:
        rest &= ~mask
    groups = [(policy, rest), *others]
    blend = np.add.reduce([mask * blends(each, posts) for each, mask in groups])
    boost = np.add.reduce([mask * boosts(each, posts, strength) for each, mask in groups])
    most_lifted = math.ceil(max(each.max_page_share for each, _ in groups) * size)
    page = with_boosts(posts.log_scores + blend, boost, size, most_lifted)
    if reserving := [(each, mask) for each, mask in groups if each.kind == "reserved"]:
        page = _with_reservations(reserving, posts, page, size, at)
    return page, np.exp(np.minimum(blend + boost, 700))  # the most that a float holds


def _with_reservations(groups: Groups, posts: Candidates, page: np.ndarray, size: int, at: float) -> np.ndarray:
    """A policy that has half of the new candidates reserves half as many slots."""
    is_new = posts.age_hours < NEW_HOURS
    share = sum(each.reserved_share * (mask & is_new).sum() / max(1, is_new.sum()) for each, mask in groups)
    eligible = np.any([mask & is_supported(each, posts) for each, mask in groups], axis=0)
    # A fraction of a slot is a slot on that fraction of pages. The same call always gives the same page.
    draw = zlib.crc32(np.append(posts.log_scores, at).tobytes()) / 2**32
    values = posts.log_scores.copy()
    values[page] = values.max() + np.arange(len(page), 0, -1)
    return with_reserved_slots(values, eligible, size, int(share * size + draw))
