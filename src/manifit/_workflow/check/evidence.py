"""How sure it is that two samples differ, and how many independent rows each is worth."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, xlogy

from manifit._runtime.arrays import Array

# The chances of a false alarm: from all the columns together, and from each of the five other
# tests. They add up to one in fifty, before a change must also be large enough to matter.
COLUMNS_LEVEL, TEST_LEVEL = 0.01, 0.002


class Dependence(NamedTuple):
    """Each new row's group, if the model's rows came in groups of about ``usual_size``."""

    groups: Array | None = None
    usual_size: float = 1.0

    def at(self, rows: Array | slice) -> "Dependence":
        """Return that of some of the rows."""
        return self if self.groups is None else self._replace(groups=self.groups[rows])

    def worth(self, values: Array, before: float, now: float) -> tuple[float, float]:
        """Return what so many training rows, and new rows, are worth as independent ones.

        Rows of one group repeat each other as far as their ``values`` are correlated (Kish, 1965).
        New rows never count for more than the training rows: they have their own day and source in
        common, which no number of them averages out.
        """
        if self.groups is not None:
            sizes = np.bincount(self.groups)
            correlation = _correlation_within(values, self.groups, sizes)
            before /= 1 + (self.usual_size - 1) * correlation
            now /= 1 + (sizes @ sizes / len(values) - 1) * correlation
        return before, min(before, now)


def _correlation_within(values: Array, groups: Array, sizes: Array) -> float:
    """Return the intraclass correlation, as the share of the variance that is not within groups."""
    count = np.count_nonzero(sizes)
    if count in (1, len(values)) or not np.ptp(values):
        return 0.0
    means = np.bincount(groups, values) / sizes.clip(1)
    within = np.sum((values - means[groups]) ** 2) / (len(values) - count)
    return float(np.clip(1 - within / values.var(ddof=1), 0, 1))


def p_of_shares(before: Array, now: Array, rows_before: float, rows_now: float) -> float:
    """Return the p-value that any of some shares differs between two samples.

    Each pair gets the G-test with Yates's correction, and the smallest gets Bonferroni's.
    """
    if not (len(before) and rows_before and rows_now):
        return 1.0
    sizes, shares = np.array([[rows_before], [rows_now]]), np.array([before, now])
    pooled = (sizes * shares).sum(axis=0) / sizes.sum()
    excess = shares - pooled
    shares = pooled + np.sign(excess) * (np.abs(excess) - 0.5 / sizes).clip(0)
    statistics = 2 * np.sum(sizes * _negative_entropy(shares), axis=0)
    statistics -= 2 * sizes.sum() * _negative_entropy(pooled)
    return min(float(chdtrc(1, max(statistics.max(), 0))) * len(before), 1.0)


def _negative_entropy(shares: Array) -> Array:
    shares = shares.clip(0, 1)
    return xlogy(shares, shares) + xlogy(1 - shares, 1 - shares)


def p_of_difference(difference: float, error: float) -> float:
    """Return the two-sided p-value of a difference with this standard error."""
    return float(chdtrc(1, (difference / error) ** 2)) if error else float(not difference)
