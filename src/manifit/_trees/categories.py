"""Turn a category into numbers: each level's mean target, and how common the level is.

A mean that included a row's own target would give that target away, above all in a rare level. So
the training rows are shuffled, and each gets the mean of only the rows before it (Prokhorenkova and
others, 2018). New rows get the mean of all the training rows.

Rows that come in batches cannot be shuffled. Each is dealt at random into one of a few *stages*,
and gets the mean of the earlier stages, whose sums are added up over all the batches.

Levels with the same mean may still differ, as shops do that each have their own slope. So where
the levels are too many for a feature each, they are also ranked in a few random orders.
"""

from typing import NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel

_PRIOR_WEIGHT = 2.0  # Each level's mean starts from this many rows of the overall mean.
ONE_HOT_LEVELS = 8  # A category with no more than these has a feature for each level.
_MOST_RANKED_LEVELS, _ORDERS = 64, 3
_MOST_CLASSES = 10  # whose shares describe a level
STAGES = 16  # Held-out rows have one more, which comes last.


class CategoryTargets(NamedTuple):
    """What a level's means are of: the target, its rank, or each of the commonest classes."""

    ranked: Array | None = None
    classes: Array | None = None

    @classmethod
    def fit(cls, loss: Loss, n_classes: int, target: Array, weight: Array) -> "CategoryTargets":
        """Choose from all the training rows, or from a sample of them."""
        if loss.is_robust:  # A mean of ranks is not swayed by far values.
            return cls(ranked=np.sort(target))
        if n_classes <= 2:
            return cls()
        totals = np.bincount(target, weight, n_classes)
        return cls(classes=np.argsort(-totals, kind="stable")[:_MOST_CLASSES])

    def of(self, target: Array) -> Array:
        """Return the columns to average, for rows with these targets."""
        if self.ranked is not None:
            return np.searchsorted(self.ranked, target)[:, None] / len(self.ranked)
        columns = target[:, None] if self.classes is None else target[:, None] == self.classes
        return columns.astype(np.float64)


def level_sums(codes: Array, count: int, targets: Array, weight: Array) -> Array:
    """Return a row for each of ``count`` codes: its weighted sum of each target, and its weight."""
    sums = [np.bincount(codes, weight * y, count) for y in targets.T]
    return np.column_stack([*sums, np.bincount(codes, weight, count)])


def level_table(codes: Array, levels: int, targets: Array, weight: Array) -> Array:
    """Return each level's mean of each target, any ranks, and its weight.

    A last row is for unseen levels, whose ranks are NaN.
    """
    prior = np.average(targets, axis=0, weights=weight)
    return _table_of(level_sums(codes, levels + 1, targets, weight), prior)


def _means(sums: Array, prior: Array) -> Array:
    return (sums[..., :-1] + _PRIOR_WEIGHT * prior) / (sums[..., -1:] + _PRIOR_WEIGHT)


def _table_of(sums: Array, prior: Array) -> Array:
    levels = len(sums) - 1
    count = _ORDERS if ONE_HOT_LEVELS < levels <= _MOST_RANKED_LEVELS else 0
    ranks = np.full((levels + 1, count), np.nan)
    ranks[:-1] = np.random.default_rng(0).random((levels, count)).argsort(axis=0)
    return np.column_stack([_means(sums, prior), ranks, sums[:, -1]])


def random_stages(rows: int, rng: np.random.Generator) -> Array:
    """Deal rows into stages. The early ones are small, since their rows learn little."""
    return np.minimum(STAGES * np.cbrt(rng.random(rows)), STAGES - 1).astype(np.int64)


def staged_sums(codes: Array, levels: int, targets: Array, weight: Array, stages: Array) -> Array:
    """Return the ``level_sums`` of each stage."""
    cells = stages * (levels + 1) + codes
    sums = level_sums(cells, (STAGES + 1) * (levels + 1), targets, weight)
    return sums.reshape(STAGES + 1, levels + 1, -1)


def staged_tables(sums: Array) -> tuple[Array, Array]:
    """Return the ``level_table``, and ``means[stage, level]``, from the sums over all the rows."""
    overall = sums.sum(axis=(0, 1))
    prior, earlier = overall[:-1] / overall[-1], np.zeros_like(sums[0])
    means = np.empty((*sums.shape[:2], len(prior)), np.float32)
    for stage, own in enumerate(sums):
        means[stage] = _means(earlier, prior)
        earlier[:-1] += own[:-1]  # A level that the encoder lacks stays as unseen as a new one.
    return _table_of(earlier, prior), means


def staged_features(codes: Array, table: Array, means: Array, stages: Array) -> Array:
    """Return the features of training rows, whose means see only the earlier stages."""
    features = table[codes]
    features[:, : means.shape[2]] = means[stages, codes]
    return features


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
