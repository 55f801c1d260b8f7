"""Choose a kernel machine's centres, so that none of them gives away a training row.

The distinct rows are cut in two across a direction in which they spread, and each part is cut
again, until there are as many groups as centres. The groups share no row, each has five distinct
rows or more, and a centre is the mean of a group.
"""

import numpy as np
from scipy import sparse

from manifit._graph.identity import row_hashes
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix

FEWEST_ROWS = 5  # in a group
_MOST_ROWS = 10  # Larger groups would draw the centres in from the edges of the data.
_SKETCH_COLUMNS = 32  # Wider rows are cut in a random projection, which is as good and quicker.
_POWER_STEPS = 2


def group_means(
    X: Matrix, scales: Array, hashes: Array, count: int, rng: np.random.Generator
) -> Matrix:
    """Return up to ``count`` means of rows that are close in ``X * scales``.

    ``hashes`` are the ``row_hashes`` of X. With fewer than five distinct rows there is no centre.
    """
    distinct, rows = np.unique(hashes, return_index=True)
    if not (count := min(count, len(rows) // FEWEST_ROWS)):
        return X[:0]
    X = X[rng.permutation(np.sort(rows))[: count * _MOST_ROWS]]
    projection = sparse.diags_array(scales)
    if X.shape[1] > _SKETCH_COLUMNS:
        projection = scales[:, None] * rng.standard_normal((X.shape[1], _SKETCH_COLUMNS))
    order, edges = _groups(dense(X @ projection), count, rng)
    means = _means(X, order, edges)
    # On a grid a mean can fall on a row, as that of 1 to 5 does. Such a group joins the next.
    while (is_row := np.isin(row_hashes(means), distinct)).any():
        if len(edges) == 2:
            return X[:0]
        joins = np.minimum(np.flatnonzero(is_row) + 1, len(edges) - 2)
        edges = np.delete(edges, np.unique(joins)[::2])
        means = _means(X, order, edges)
    return means


def _means(X: Matrix, order: Array, edges: Array) -> Matrix:
    """Return the mean of ``X[order]`` between each two edges, in the type of X."""
    sizes = np.diff(edges)
    means = sparse.csr_array((np.ones(len(order)), order, edges)) @ X
    if sparse.issparse(means):
        means.data /= np.repeat(sizes, np.diff(means.indptr))
        return means.sorted_indices().astype(X.dtype)
    return (means / sizes[:, None]).astype(X.dtype)


def _groups(points: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return an order of the points, and the edges in it of ``count`` groups of like size.

    Each pass cuts every part that still holds several groups, at the edge nearest to its mean.
    """
    edges = np.arange(count + 1) * len(points) // count
    order, cuts = np.arange(len(points)), np.array([0, count])
    while len(cuts) <= count:
        starts, sizes, groups = edges[cuts[:-1]], np.diff(edges[cuts]), np.diff(cuts)
        part = np.repeat(np.arange(len(sizes)), sizes)
        members = sparse.csr_array((np.ones(len(order)), order, edges[cuts]))
        centred = points[order] - (members @ points / sizes[:, None])[part]
        along = np.vecdot(centred, centred[starts + rng.integers(sizes)][part])
        for _ in range(_POWER_STEPS):
            signs = sparse.csr_array((np.sign(along), np.arange(len(order)), edges[cuts]))
            along = np.vecdot(centred, (signs @ centred)[part])
        order = order[np.lexsort((along, part))]
        share_below = np.clip(np.bincount(part, along < 0) / sizes, 0.25, 0.75)
        cuts = np.union1d(
            cuts,
            cuts[:-1]
            + np.rint(groups * share_below).astype(int).clip(1, np.maximum(groups - 1, 1)),
        )
    return order, edges
