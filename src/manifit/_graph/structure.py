"""The shape of a sparse graph: its pieces, how long and how wide it is, and products with it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from manifit._core.arrays import Array, Matrix
from manifit._core.rows import row_range
from manifit._core.threads import parallel_map, spans

_BLOCK_EDGES = 200_000


def pattern(A: Matrix) -> Matrix:
    """The undirected graph with an edge wherever ``A`` stores a value, even a zero."""
    A = sparse.csr_array(A)
    ones = sparse.csr_array((np.ones(A.nnz, np.float32), A.indices, A.indptr), shape=A.shape)
    return (ones + ones.T).tocsr()


def pieces(graph: Matrix) -> list[Array]:
    """The ascending rows of each connected piece, largest piece first."""
    labels = csgraph.connected_components(graph, directed=False)[1]
    found = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return sorted(found, key=len, reverse=True)


def restricted(A: Matrix, rows: Array) -> Matrix:
    """The matrix among ``rows`` alone, which ascend."""
    return A if len(rows) == A.shape[0] else A[rows][:, rows]


class Extent(NamedTuple):
    """The number of breadth-first levels from one end of a graph, and the size of the largest.

    An iteration needs steps in proportion to the depth, and a factorisation work in proportion to
    the cube of the width. A low-dimensional manifold is deep; high-dimensional data is wide.
    """

    depth: int
    width: int

    @property
    def factors_cheaply(self) -> bool:
        """Whether to factor and not to iterate."""
        return self.width < max(500, 25 * self.depth)


def levels(graph: Matrix) -> Array:
    """Hops from one end of a symmetric graph; infinite outside the piece that was searched."""
    start = int(np.argmax(np.diff(graph.indptr)))
    ones = sparse.csr_array((np.ones(graph.nnz), graph.indices, graph.indptr), shape=graph.shape)
    end = csgraph.breadth_first_order(ones, start, return_predecessors=False)[-1]
    return csgraph.dijkstra(ones, indices=end)


def extent(graph: Matrix) -> Extent:
    """Measure a symmetric graph."""
    hops = levels(graph)
    sizes = np.bincount(hops[np.isfinite(hops)].astype(int))
    # Rows of other pieces were not seen, so they count as if they made the graph wider.
    return Extent(len(sizes), int(sizes.max() * len(hops) / sizes.sum()))


def multiplier(A: Matrix) -> Callable[[Array], Array]:
    """A function that applies the CSR matrix ``A`` to each row of a block, on all threads."""
    size = max(1, _BLOCK_EDGES * A.shape[0] // max(A.nnz, 1))
    parts = [(slice(*span), row_range(A, *span)) for span in spans(A.shape[0], size)]

    def apply(block: Array) -> Array:
        columns, result = np.ascontiguousarray(block.T), np.empty(block.shape)

        def fill(part: tuple[slice, Matrix]) -> None:
            result[:, part[0]] = (part[1] @ columns).T

        parallel_map(fill, parts)
        return result

    return apply
