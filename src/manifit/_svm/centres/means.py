"""Choose a kernel machine's centres, so that none of them is a training row.

The distinct rows are cut in two across a direction in which they spread, and each part is cut
again, until there are as many groups as centres. The groups share no row, each has five distinct
rows or more, and a centre is the mean of a group.
"""

import numpy as np
from scipy import sparse

from manifit._core.candidate import FEWEST_SHARING
from manifit._graph.identity import row_hashes
from manifit._rows.moments import column_moments
from manifit._rows.rows import HeldRows, dense, row_range, stacked
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.threads import parallel_spans

_MOST_ROWS = 10  # Larger groups would draw the centres in from the edges of the data.
_STEPS = 1000  # Rows are compared after rounding to so many steps in each standard deviation.
_SKETCH_COLUMNS = 32  # Wider rows are cut in a random projection, which is as good and quicker.
_POWER_STEPS = 2
_FEWEST_OWNERS = 20


class DistinctRows:
    """The rows of X that differ by more than rounding. Equal rows have equal ``hashes``."""

    def __init__(self, X: Matrix) -> None:
        columns = column_moments(HeldRows(X))
        self._X = X
        self._steps = _STEPS / np.where(columns.varying, columns.spread, np.inf)
        self.hashes = self._hashes_of(X)

    def _hashes_of(self, X: Matrix) -> Array:
        def block(start: int, stop: int) -> Array:
            steps = row_range(X, start, stop) * self._steps
            return row_hashes(steps.tocsr().rint() if sparse.issparse(X) else np.rint(steps))

        return np.concatenate(parallel_spans(block, X.shape[0], 1024))

    def means(
        self, scales: Array, count: int, rng: np.random.Generator, owners: Array | None
    ) -> Matrix:
        """Return up to ``count`` means of rows that are close in ``X * scales``, or even none.

        One person's visits would average to that person. So the rows of a mean differ in their
        ``owners``, if there are enough of those to be people.
        """
        distinct, rows = np.unique(self.hashes, return_index=True)
        rows = rng.permutation(np.sort(rows))
        if owners is None or len(np.unique(owners)) < _FEWEST_OWNERS:
            return self._means_of(rows, distinct, scales, count, rng)
        parts: list[Matrix] = []
        while not parts or (parts[-1].shape[0] and (count := count - parts[-1].shape[0])):
            one_each = np.sort(np.unique(owners[rows], return_index=True)[1])
            parts.append(self._means_of(rows[one_each], distinct, scales, count, rng))
            rows = np.delete(rows, one_each)
        return stacked(parts)

    def _means_of(
        self, rows: Array, distinct: Array, scales: Array, count: int, rng: np.random.Generator
    ) -> Matrix:
        if not (count := min(count, len(rows) // FEWEST_SHARING)):
            return self._X[:0]
        X = self._X[rows[: count * _MOST_ROWS]]
        projection = sparse.diags_array(scales)
        if X.shape[1] > _SKETCH_COLUMNS:
            projection = scales[:, None] * rng.standard_normal((X.shape[1], _SKETCH_COLUMNS))
        order, edges = _groups(dense(X @ projection), count, rng)
        while True:
            means = sparse.diags_array(1 / np.diff(edges)) @ _sums(X, order, edges)
            if not (is_row := np.isin(self._hashes_of(means), distinct)).any():
                return means.astype(X.dtype)
            if len(edges) == 2:
                return X[:0]
            # On a grid a mean can fall on a row, as that of 1 to 5 does. Its group joins another.
            joins = np.minimum(np.flatnonzero(is_row) + 1, len(edges) - 2)
            edges = np.delete(edges, np.unique(joins)[::2])


def _sums(X: Matrix, order: Array, edges: Array) -> Matrix:
    """Return the sum of ``X[order]`` between each two edges."""
    return sparse.csr_array((np.ones(len(order)), order, edges)) @ X


def _groups(points: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return an order of the points, and the edges in it of ``count`` groups of like size.

    Each pass sorts every part along its direction of most spread, and cuts it near its mean.
    """
    edges = np.arange(count + 1) * len(points) // count
    order, cuts = np.arange(len(points)), np.array([0, count])
    while len(cuts) <= count:
        bounds, groups = edges[cuts], np.diff(cuts)
        sizes = np.diff(bounds)
        part = np.repeat(np.arange(len(sizes)), sizes)
        centred = points[order] - (_sums(points, order, bounds) / sizes[:, None])[part]
        along = np.vecdot(centred, centred[bounds[:-1] + rng.integers(sizes)][part])
        for _ in range(_POWER_STEPS):
            signs = sparse.csr_array((np.sign(along), np.arange(len(order)), bounds))
            along = np.vecdot(centred, (signs @ centred)[part])
        order = order[np.lexsort((along, part))]
        share_below = np.clip(np.bincount(part, along < 0) / sizes, 0.25, 0.75)
        groups_below = np.rint(groups * share_below).clip(1, np.maximum(groups - 1, 1))
        cuts = np.union1d(cuts, cuts[:-1] + groups_below.astype(int))
    return order, edges
