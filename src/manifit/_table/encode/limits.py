"""Limits for each numeric feature, which a long tail respects and a typing error does not.

A network or a kernel machine goes on in a straight line outside the rows that it has seen. So a
width of 58.9 that was meant as 5.89 can give it an error as large as all its others together.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from manifit._core.candidate import FEWEST_SHARING
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.threads import parallel_spans

_FEWEST_ROWS = 100
_TAIL_ROWS = 50
_LEAST_MARGIN = 0.25  # of the range


def fit_limits(X: Matrix, are_dates: Sequence[bool]) -> Array | None:
    """Return the limits, which spare dates, or None if the rows are sparse or too few."""
    if sparse.issparse(X) or not X.size or len(X) < _FEWEST_ROWS:
        return None
    limits = _limits_of(X)
    limits[:, np.flatnonzero(are_dates)] = [[-np.inf], [np.inf]]
    return limits


def _limits_of(X: Array) -> Array:
    """Return a row of lower limits and a row of upper ones.

    A limit lies beyond the fifth most extreme value, by twice as much as that lies beyond the
    fiftieth. That is about where the tail would have its most extreme value in ten times the rows.
    """
    inner, outer = min(_TAIL_ROWS, len(X) // 10), FEWEST_SHARING
    ranks = [outer - 1, inner - 1, len(X) - inner, len(X) - outer]

    def some_columns(first: int, last: int) -> Array:
        return np.partition(np.ascontiguousarray(X[:, first:last].T), ranks)[:, ranks].T

    columns = parallel_spans(some_columns, X.shape[1], (1 << 20) // len(X) + 1)
    lowest, low, high, highest = np.hstack(columns).astype(float)
    width = np.where(highest > lowest, highest - lowest, np.inf)
    below, above = np.maximum([2 * (low - lowest), 2 * (highest - high)], _LEAST_MARGIN * width)
    # The limits are rounded outwards, so that no row's own value can be worked out from them.
    step = np.where(highest > lowest, 2 ** np.floor(np.log2(width) - 4), 1)
    return step * [np.floor((lowest - below) / step), np.ceil((highest + above) / step)]
