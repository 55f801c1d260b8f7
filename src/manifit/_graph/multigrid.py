"""Aggregation multigrid: a cheap approximate inverse of a graph's normalised Laplacian.

Two Chebyshev steps remove the rough part of an error. What is left is nearly constant on small
groups of neighbours, so it is solved for on the graph of those groups, in the same way. One
such V-cycle is the preconditioner. The solver that calls it decides when to stop.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from manifit._graph.eigen import Operator
from manifit._graph.multiplier import PackedMatrix, Workspace, multiplier, on_rows
from manifit._graph.structure import normalised
from manifit._rows.storage import storage_of
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel

_COARSEST = 400
_STRONG = 0.05  # An edge below this share of its row's heaviest does not bind a group.
_ROUGH = 1 / 6  # Smoothing covers the spectrum from this share of its top.
# With more groups than this share of the rows, little is left but separate pieces.
_MAX_COARSENING_RATIO = 0.9
_THIN = 20  # Groups touch about 7 others on a surface, 15 in a solid, and 50 in real images.


def approximate_inverse(L: Matrix, null: Array, is_wide: bool = False) -> Operator:
    """Return an operator that roughly solves ``Lx = b``.

    ``L`` has a unit diagonal, and maps the vector ``null`` to about zero. The operator inverts it
    only outside that direction. A graph that is known to be wide gets smaller groups.
    """
    return on_rows(_cycle(L, null, is_wide))


def _cycle(L: Matrix, null: Array, is_wide: bool) -> Operator:
    """Return the V-cycle, on packed vectors."""
    n = L.shape[0]
    if n <= _COARSEST:
        inverse = np.linalg.pinv(L.toarray() + np.outer(null, null) / (null @ null), hermitian=True)
        return lambda b: inverse @ b
    product, space, top = PackedMatrix(L), Workspace(), _largest_eigenvalue_bound(L)
    # Two Chebyshev steps from zero are, in closed form, a product with times · L + shift · I.
    centre, radius = top * (1 + _ROUGH) / 2, top * (1 - _ROUGH) / 2
    times = -1 / (centre**2 - radius**2 / 2)
    shift = -2 * centre * times
    groups = _heavy_edge_groups(L) if is_wide else _neighborhood_groups(*storage_of(L))
    if groups.max() > _MAX_COARSENING_RATIO * n:
        return lambda b: product(b, space("x", *b.shape), times, shift)
    prolongation = sparse.csr_array((null, groups, np.arange(n + 1, dtype=groups.dtype)))
    image = L @ prolongation
    coarse = prolongation.T.tocsr() @ image
    # Smoothing the prolongation keeps the cycle's quality however long the graph is. On a wide
    # graph it would join every group to every other, so there it is skipped.
    if not is_wide and coarse.nnz < _THIN * coarse.shape[0]:
        prolongation = prolongation - image * (4 / 3 / top)
        coarse = prolongation.T.tocsr() @ (L @ prolongation)
    roots = np.sqrt(np.abs(coarse.diagonal())).clip(1e-100)
    coarse_cycle = _cycle(normalised(coarse, roots), roots, is_wide)
    prolongation.data = prolongation.data / roots[prolongation.indices]
    restrict, prolong = PackedMatrix(prolongation.T.tocsr()), PackedMatrix(prolongation)

    def cycle(b: Array) -> Array:
        x, residual = product(b, space("x", *b.shape), times, shift), space("residual", *b.shape)
        product(x, residual, -1, plus=b)
        prolong(
            coarse_cycle(restrict(residual, space("coarse", len(roots), b.shape[1]))), x, plus=x
        )
        return product(product(x, residual, -1, plus=b), x, times, shift, plus=x)

    return cycle


def _largest_eigenvalue_bound(L: Matrix) -> float:
    """Return the power method's estimate of the largest eigenvalue, with a safety margin."""
    vector, product = np.random.default_rng(0).normal(size=(1, L.shape[0])), multiplier(L)
    for _ in range(12):
        vector = product(vector / np.linalg.norm(vector))
    return 1.2 * float(np.linalg.norm(vector))


def _heavy_edge_groups(L: Matrix) -> Array:
    """Return each row's group, when every row is joined to the end of its heaviest edge.

    These groups are small, and cut few heavy edges. That matters more on a wide graph than size.
    """
    n = L.shape[0]
    ends = _heaviest_edges(*storage_of(L))
    forest = sparse.csr_array((np.ones(n), ends, np.arange(n + 1, dtype=ends.dtype)), (n, n))
    return csgraph.connected_components(forest, directed=False)[1]


@kernel(allocates=True)
def _heaviest_edges(values: Array, columns: Array, starts: Array) -> Array:
    """Return the column of each row's most negative value, or the row itself if it has none."""
    ends = np.empty(len(starts) - 1, np.int32)
    for i in range(len(ends)):
        ends[i], heaviest = i, 0.0
        for at in range(starts[i], starts[i + 1]):
            if values[at] < heaviest:
                ends[i], heaviest = columns[at], values[at]
    return ends


@kernel(allocates=True)
def _neighborhood_groups(values: Array, columns: Array, starts: Array) -> Array:
    """Return each row's group, when a group is a row with its neighbours.

    A row founds a group if all its strong neighbours are still free. Each row that is left over
    joins the group of its heaviest edge. The Laplacian's edges are negative, so heavier is lower.
    """
    n = len(starts) - 1
    groups, count = np.full(n, -1, np.int32), 0
    for i in range(n):
        if groups[i] >= 0:
            continue
        least, free = 0.0, True
        for at in range(starts[i], starts[i + 1]):
            least = min(least, _STRONG * values[at])
        for at in range(starts[i], starts[i + 1]):
            free &= values[at] > least or groups[columns[at]] < 0
        if free:
            for at in range(starts[i], starts[i + 1]):
                if values[at] <= least:
                    groups[columns[at]] = count
            groups[i], count = count, count + 1
    founded = groups.copy()
    for i in range(n):
        heaviest = np.inf
        for at in range(starts[i], starts[i + 1] if founded[i] < 0 else 0):
            if founded[columns[at]] >= 0 and values[at] < heaviest:
                groups[i], heaviest = founded[columns[at]], values[at]
    return groups
