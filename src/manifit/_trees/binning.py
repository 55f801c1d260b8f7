"""Cut each feature's range into at most 255 bins, so that a value takes one byte.

Bin 0 holds the missing values. A value's bin is otherwise 1 plus the number of edges below it.
"""

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel

MAX_BINS = 255
_RANGE_SHARE = 0.2  # of the edges are spaced evenly over the range, so that a thin tail gets some
_ROWS = 64  # that are binned together, so that they stay in the cache from column to column


def edges_for(values: Array, most_bins: int) -> tuple[Array, int]:
    """Return the edges for a sample of one feature, and the bin that a missing value should get.

    If the sample has none, nothing can be learnt about them, and one takes the median's bin.
    """
    known = np.sort(values).astype(np.float64)
    known = known[: np.searchsorted(known, np.nan)]
    starts = np.flatnonzero(known[1:] != known[:-1]) + 1  # of each distinct value but the least
    edges = known[starts - 1] / 2 + known[starts] / 2
    # An edge is only near the middle, since exact middles would give every value away.
    steps = np.ldexp(1.0, np.frexp(known[starts] / 2 - known[starts - 1] / 2)[1] - 2)
    edges = np.round(edges / steps.clip(1e-300)) * steps.clip(1e-300)
    is_between = (known[starts - 1] <= edges) & (edges < known[starts])  # unless by rounding
    edges = np.where(is_between, edges, known[starts - 1])
    if len(edges) >= most_bins:
        # One very common value must not use up the bins of the others.
        ranks = np.minimum(np.diff(starts, prepend=0), len(known) / most_bins).cumsum()
        spread = (edges / 2 - edges[0] / 2) / (edges[-1] / 2 - edges[0] / 2)
        position = (1 - _RANGE_SHARE) * ranks / ranks[-1] + _RANGE_SHARE * spread
        wanted = (np.arange(most_bins - 1) + 0.5) / (most_bins - 1)
        edges = edges[np.unique(np.searchsorted(position, wanted))]
    if len(known) < len(values):
        return edges, 0
    return edges, 1 + int(np.searchsorted(edges, known[len(known) // 2]))


@kernel(strict=True, allocates=True)
def bin_columns(
    X: Array, edges: Array, gap_bins: Array, starts: Array, row_stride: int, out: Array
) -> None:
    """Write the bin of ``X[i, j]`` to ``out[starts[j] + i * row_stride]``, unless that start is -1.

    ``edges`` has a row of 256 for each column, which is padded with infinity.
    """
    values, below = np.empty(_ROWS), np.empty(_ROWS, np.uint64)
    for first in range(0, len(X), _ROWS):
        at, count = np.uint64(first), np.uint64(min(_ROWS, len(X) - first))
        for j in range(X.shape[1]):
            if starts[j] < 0:
                continue
            own = edges[j]
            for i in range(count):
                values[i], below[i] = X[at + i, j], 0
            # The rows' binary searches advance together, so that none waits for its own last step.
            for halvings in range(8):
                step = np.uint64(128 >> halvings)
                middles = own[step - np.uint64(1) :]
                if middles[0] == np.inf:  # The column has fewer edges than this step.
                    continue
                for i in range(count):
                    below[i] += step * np.uint64(middles[below[i]] < values[i])
            start, gap = np.uint64(starts[j]), np.uint64(gap_bins[j])
            for i in range(count):
                found = below[i] + np.uint64(1) if values[i] == values[i] else gap
                out[start + (at + i) * np.uint64(row_stride)] = found
