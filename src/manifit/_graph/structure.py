"""The shape of a sparse graph: its pieces, and how long and how wide it is."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from manifit._rows.storage import storage_of
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel
from manifit._runtime.simd import prefetch


def pattern(A: Matrix) -> Matrix:
    """Return the undirected graph with an edge wherever ``A`` stores a value, even a zero."""
    A = sparse.csr_array(A)
    ones = sparse.csr_array((np.ones(A.nnz, np.float32), A.indices, A.indptr), shape=A.shape)
    return (ones + ones.T).tocsr()


def pieces(graph: Matrix) -> list[Array]:
    """Return the rows of each connected piece in ascending order, with the largest piece first."""
    labels = csgraph.connected_components(graph, directed=False)[1]
    found = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return sorted(found, key=len, reverse=True)


def restricted(A: Matrix, rows: Array) -> Matrix:
    """Return the submatrix on these rows and the same columns. ``rows`` must ascend."""
    return A if len(rows) == A.shape[0] else A[rows][:, rows]


def banded_order(A: Matrix) -> Array:
    """Return an order of the rows of a square CSR matrix that puts neighbours close together."""
    return csgraph.reverse_cuthill_mckee(A, symmetric_mode=True)


def banded(A: Matrix) -> tuple[Matrix, Array]:
    """Return a square CSR matrix with its rows and columns in ``banded_order``, and that order."""
    order = banded_order(A)
    place, moved = np.empty(len(order), A.indices.dtype), A[order]
    place[order] = np.arange(len(order))
    return sparse.csr_array((moved.data, place[moved.indices], moved.indptr), A.shape), order


class Extent(NamedTuple):
    """The number of breadth-first levels from one end of a graph, and the size of the largest.

    An iteration needs steps in proportion to the depth, and a factorisation work in proportion to
    the cube of the width. A low-dimensional manifold is deep; high-dimensional data is wide.
    """

    depth: int
    width: int

    @property
    def factors_cheaply(self) -> bool:
        """Whether a factorisation should cost less than an iteration."""
        return self.width < max(500, 25 * self.depth)


def levels(graph: Matrix) -> Array:
    """Return each row's number of hops from one end of a symmetric graph.

    It is infinite for rows outside the piece that was searched.
    """
    start = int(np.argmax(np.diff(graph.indptr)))
    edges, hops = storage_of(graph)[1:], np.empty(graph.shape[0])
    queue = np.empty(graph.shape[0], np.int32)
    _breadth_first(edges, _breadth_first(edges, start, hops, queue), hops, queue)
    return hops


@kernel
def _breadth_first(edges: tuple[Array, Array], start: int, hops: Array, queue: Array) -> int:
    """Write each row's ``hops`` from ``start``, and return the last row that is reached."""
    columns, starts = edges
    for i in range(len(hops)):
        hops[i] = np.inf
    queue[0], hops[start], head, tail = start, 0, 0, 1
    while head < tail:
        i, head = queue[head], head + 1
        prefetch(columns, starts[queue[min(head + 4, tail - 1)]])
        for at in range(starts[i], starts[i + 1]):
            if hops[columns[at]] == np.inf:
                hops[columns[at]], queue[tail], tail = hops[i] + 1, columns[at], tail + 1
    return int(queue[tail - 1])


def extent(graph: Matrix) -> Extent:
    """Return the depth and the width of a symmetric graph."""
    hops = levels(graph)
    sizes = np.bincount(hops[np.isfinite(hops)].astype(int))
    # Rows of other pieces were not seen, so they count as if they made the graph wider.
    return Extent(len(sizes), int(sizes.max() * len(hops) / sizes.sum()))


def normalised(A: Matrix, roots: Array) -> Matrix:
    """Return the CSR matrix with entries ``A[i, j] / (roots[i] * roots[j])``."""
    values = A.data / (np.repeat(roots, np.diff(A.indptr)) * roots[A.indices])
    return sparse.csr_array((values, A.indices, A.indptr), shape=A.shape)


def identity_less(A: Matrix, factor: float, rows: Array) -> Matrix:
    """Return ``I - factor · A`` on these rows and the same columns, in the order given.

    Each row of the result stores its 1 first.
    """
    size = len(rows) + int(np.diff(A.indptr)[rows].sum())
    index_type = np.int32 if size < 2**31 else np.int64
    place = np.full(A.shape[0], -1, index_type)
    place[rows] = np.arange(len(rows))
    out = np.empty(size), np.empty(size, index_type), np.zeros(len(rows) + 1, index_type)
    used = _identity_less(storage_of(A), float(factor), rows.astype(np.intp), place, out)
    return sparse.csr_array((out[0][:used], out[1][:used], out[2]), (len(rows), len(rows)))


@kernel
def _identity_less(
    csr: tuple[Array, ...], factor: float, rows: Array, place: Array, out: tuple[Array, ...]
) -> int:
    (values, columns, starts), (new_values, new_columns, new_starts), used = csr, out, 0
    for i, row in enumerate(rows):
        ahead = starts[rows[min(i + 4, len(rows) - 1)]]
        prefetch(values, ahead)
        prefetch(values, ahead + 8)
        prefetch(columns, ahead)
        new_values[used], new_columns[used], used = 1.0, i, used + 1
        for at in range(starts[row], starts[row + 1]):
            new_values[used], new_columns[used] = -factor * values[at], place[columns[at]]
            used += place[columns[at]] >= 0
        new_starts[i + 1] = used
    return used
