"""Turn a category into numbers: each level's mean target, and how common the level is.

A mean that included a row's own target would give that target away, above all in a rare level. So
the training rows are shuffled, and each gets the mean of only the rows before it (Prokhorenkova and
others, 2018). New rows get the mean of all the training rows.

Levels with the same mean may still differ, as shops do that each have their own slope. So where
the levels are too many for a feature each, they are also ranked in a few random orders.
"""

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel

_PRIOR_WEIGHT = 2.0  # Each level's mean starts from this many rows of the overall mean.
ONE_HOT_LEVELS = 8  # A category with no more than these has a feature for each level.
_MOST_RANKED_LEVELS, _ORDERS = 64, 3


def level_table(codes: Array, levels: int, targets: Array, weight: Array) -> Array:
    """Return each level's mean of each target, any ranks, and its weight.

    A last row is for unseen levels, whose ranks are NaN.
    """
    totals = np.bincount(codes, weight, levels + 1)
    sums = np.column_stack([np.bincount(codes, weight * y, levels + 1) for y in targets.T])
    prior = np.average(targets, axis=0, weights=weight)
    means = (sums + _PRIOR_WEIGHT * prior) / (totals + _PRIOR_WEIGHT)[:, None]
    count = _ORDERS if ONE_HOT_LEVELS < levels <= _MOST_RANKED_LEVELS else 0
    ranks = np.full((levels + 1, count), np.nan)
    ranks[:-1] = np.random.default_rng(0).random((levels, count)).argsort(axis=0)
    return np.column_stack([means, ranks, totals])


def ordered_features(
    codes: Array, table: Array, targets: Array, weight: Array, order: Array
) -> Array:
    """Return the features of the training rows, whose means see only earlier rows of ``order``."""
    features = table[codes]
    sums = np.tile(_PRIOR_WEIGHT * np.append(table[-1, : targets.shape[1]], 1), (len(table), 1))
    _running_means(order, codes, targets, weight, sums, features)
    return features


@kernel
def _running_means(
    order: Array, codes: Array, targets: Array, weight: Array, sums: Array, out: Array
) -> None:
    last = targets.shape[1]
    for j in range(len(order)):
        i = order[j]
        level = codes[i]
        for k in range(last):
            out[i, k] = sums[level, k] / sums[level, last]
            sums[level, k] += weight[i] * targets[i, k]
        sums[level, last] += weight[i]
