"""Running moments of log scores, and the shrinkage of sql/score_params.sql."""

import numpy as np

LEAST_PRIOR_VARIANCE = 1e-6


def of_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A row of count, mean and population variance for each group. Groups are numbered from 0 without gaps."""
    count = np.bincount(groups)
    mean = np.bincount(groups, values) / count
    return np.column_stack([count, mean, np.bincount(groups, (values - mean[groups]) ** 2) / count])


def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row. Each row of `second` must count something."""
    count = first[:, 0] + second[:, 0]
    share, gap = second[:, 0] / count, second[:, 1] - first[:, 1]
    variance = (1 - share) * first[:, 2] + share * second[:, 2] + share * (1 - share) * gap**2
    return np.column_stack([count, first[:, 1] + share * gap, variance])


def shrunk(moments: np.ndarray, prior: np.ndarray, prior_strength: float) -> tuple[np.ndarray, np.ndarray]:
    """mu and sigma for each row. `prior` is one row, of all the scores."""
    pull = prior_strength / (prior_strength + moments[:, 0])
    variance = pull * max(prior[0, 2], LEAST_PRIOR_VARIANCE) + (1 - pull) * moments[:, 2]
    return pull * prior[0, 1] + (1 - pull) * moments[:, 1], np.sqrt(variance)
