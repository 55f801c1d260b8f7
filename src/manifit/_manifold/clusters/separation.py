"""How well each cluster stands apart from the rest.

Leiden cuts even a featureless cloud into clusters, and the few edges between them prove nothing: in
two dimensions any cut is short. So a cluster's border is judged against the cuts through its own
body. A real gap has far fewer edges across it, and an arbitrary border has about as many.

    separation = 1 - the edges to its closest neighbour / the edges across its widest part

The edges that count are those between rows that list each other. A stray row has to list someone,
and in many dimensions one central row is listed by nearly all, so a listing that is not returned
says little. The widest part is taken, and not the middle, since a cluster may have gaps of its own.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from manifit._runtime.arrays import Array, Matrix

DISTINCT = 0.85  # A cluster with less separation may be an arbitrary part of a continuum.
ONE_WAY = 0.02  # the weight of an edge that only one of its ends lists


class Borders(NamedTuple):
    """The weight of the edges ``between`` each two clusters, and across each one's widest part."""

    between: Matrix
    widths: Array

    @classmethod
    def of(cls, W: Matrix, labels: Array) -> "Borders":
        """Measure clusters that are each connected. A loop in ``W`` joins the copies of a row."""
        n, count = len(labels), labels.max() + 1
        rows = np.repeat(np.arange(n), np.diff(W.indptr))
        is_inner = labels[rows] == labels[W.indices]
        ends = labels[rows[~is_inner]], labels[W.indices[~is_inner]]
        between = sparse.csr_array((W.data[~is_inner], ends), (count, count))
        inner = W.copy()
        inner.data *= is_inner
        inner.eliminate_zeros()
        return cls(between, _widths(inner, labels))

    def separation(self) -> Array:
        """Return each cluster's separation, from 0 to 1. A lone cluster gets 0."""
        if len(self.widths) == 1:
            return np.zeros(1)
        closest = self.between.max(axis=1).toarray().ravel()
        return (1 - closest / self.widths.clip(1e-300)).clip(0)


def _widths(inner: Matrix, labels: Array) -> Array:
    """Sweep through each cluster from a far end, and return the heaviest cut on the way."""
    order = _by_cluster(_search(inner, np.unique(labels, return_index=True)[1]), labels)
    ends = np.cumsum(np.bincount(labels))
    order = _by_cluster(_search(inner, order[ends - 1]), labels)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    rows = np.repeat(np.arange(len(order)), np.diff(inner.indptr))
    # Passing a node opens its edges to later nodes, and closes those to earlier ones.
    opened = np.bincount(rows, inner.data * np.sign(place[inner.indices] - place[rows]), len(order))
    # A loop counts each of its edges twice, and half of them join the two halves of the copies.
    cuts = np.cumsum(opened[order]) + inner.diagonal()[order] / 4
    return np.maximum.reduceat(cuts, np.append(0, ends[:-1]))


def _search(W: Matrix, starts: Array) -> Array:
    """Return all the nodes, in the order of a breadth-first search from these at once."""
    n, columns = W.shape[0], np.append(W.indices, starts).astype(np.int32)
    row_starts = np.append(W.indptr, len(columns)).astype(np.int32)
    with_root = sparse.csr_array((np.ones(len(columns)), columns, row_starts), (n + 1, n + 1))
    return breadth_first_order(with_root, n, return_predecessors=False)[1:]


def _by_cluster(nodes: Array, labels: Array) -> Array:
    return nodes[np.argsort(labels[nodes], kind="stable")]
