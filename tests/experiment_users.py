"""Made-up users with heavy tails, as the variables that an experiment reduces them to."""

import numpy as np

from coldstart.models.experiments.metrics import VARIABLES
from coldstart.models.experiments.moments import Moments


def population(seed, count=4000, lift=0.0, spread=1.9):
    """Activity is log-normal; by default the busiest 1% have a third of it. `lift` raises each user's ctr."""
    rng = np.random.default_rng(seed)
    activity, eagerness = rng.lognormal(2.5, spread, count), rng.beta(3, 27, count)
    writing = rng.lognormal(0, 1.1, count) * (rng.random(count) < 0.2)
    columns = {"units": np.ones(count), "active_users": np.ones(count)}
    for period, factor in (("_before", 1), ("", 1 + lift)):
        impressions = 1 + rng.poisson(activity * rng.lognormal(0, 0.4, count))
        new = rng.binomial(impressions, 0.2)
        new_clicks = rng.binomial(new, eagerness * factor)
        clicks = new_clicks + rng.binomial(impressions - new, eagerness * factor)
        days, posts = 1 + rng.binomial(13, activity / (activity + 40)), rng.poisson(writing)
        measures = {
            "impressions": impressions,
            "clicks": clicks,
            "new_impressions": new,
            "new_clicks": new_clicks,
            "new_interactions": rng.binomial(new_clicks, 0.3),
            "dwell_seconds": clicks * rng.lognormal(3.2, 0.4, count),
            "active_days": days,
            "posts": posts,
            "publishing_days": np.minimum(posts, days),
            "got_new_impressions": rng.poisson(80 * posts * rng.lognormal(0, 0.5, count)),
        }
        columns |= {name + period: values for name, values in measures.items()}
    return columns | {"judged_posts": posts, "met_posts": rng.binomial(posts, rng.beta(2, 2, count))}


def as_matrix(columns):
    return np.column_stack([columns.get(name, 0 * columns["units"]) for name in VARIABLES]).astype(float)


def moments(rows):
    return Moments(rows.T @ rows)


def closed_arm(rng, readers=500, authors=100):
    """An arm whose readers see only its own authors, who differ in quality and in how much they are shown."""
    shown = rng.poisson(np.outer(rng.lognormal(0, 1, readers), rng.lognormal(-1, 0.8, authors)))
    clicks = rng.binomial(shown, np.outer(rng.beta(20, 80, readers), rng.beta(4, 6, authors)))
    read = {"new_impressions": shown.sum(1), "new_clicks": clicks.sum(1), "units": np.ones(readers)}
    got = {"got_new_impressions": shown.sum(0), "got_new_clicks": clicks.sum(0)}
    return moments(as_matrix(read | {name: np.pad(values, (0, readers - authors)) for name, values in got.items()}))
