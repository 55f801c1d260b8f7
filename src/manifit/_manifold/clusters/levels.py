"""Broader and finer clusters around Leiden's, from the same graph. Each level nests in the last."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from manifit._manifold.clusters.edges import Edges
from manifit._manifold.clusters.leiden import largest_first, leiden
from manifit._manifold.clusters.separation import DISTINCT, Borders
from manifit._runtime.arrays import Array

_FINER = 4  # times the resolution. That gives two to four times as many clusters.
_FEW = 8  # clusters, which can be taken in at a glance
_STEP, _MOST_STEPS = 0.7, 12  # by which the resolution is lowered in search of a broad level


class Level(NamedTuple):
    """Each row's cluster, numbered with the largest first, and each cluster's separation."""

    labels: Array
    separation: Array

    @classmethod
    def of(cls, edges: Edges, labels: Array) -> "Level":
        """Measure how well these clusters stand apart."""
        return cls(labels, Borders.of(edges.mutual, labels).separation())


def broader(edges: Edges, labels: Array, resolution: float, rng: np.random.Generator) -> Array:
    """Join the clusters that do not stand apart from each other, which leaves the islands.

    Among many clusters, that gives no overview if most lie on one island, or if nearly each has
    its own. They are then grouped by modularity instead.
    """
    borders, count = Borders.of(edges.mutual, labels), labels.max() + 1
    pairs = borders.between.tocoo()
    narrower = np.minimum(borders.widths[pairs.row], borders.widths[pairs.col])
    pairs.data = pairs.data > (1 - DISTINCT) * narrower
    pairs.eliminate_zeros()
    islands, groups = connected_components(pairs, directed=False)
    is_one_large = np.bincount(groups).max() > max(_FEW, count / 2)
    if count > _FEW and (is_one_large or islands > 2 * count / 3):
        groups = _by_modularity(edges, labels, resolution, rng)
    return largest_first(groups[labels], edges.counts)


def _by_modularity(
    edges: Edges, labels: Array, resolution: float, rng: np.random.Generator
) -> Array:
    """Return each cluster's group, at a resolution that leaves about a third as many."""
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    W, groups = members @ edges.weights @ members.T, np.arange(labels.max() + 1)
    for step in range(1, _MOST_STEPS + 1):
        fewer = leiden(W, resolution * _STEP**step, rng)[0]
        if fewer.any():
            groups = fewer
        if fewer.max() + 1 <= len(groups) / 3:
            break
    return groups


def finer(edges: Edges, labels: Array, resolution: float, rng: np.random.Generator) -> Array:
    """Split each cluster, by Leiden at a higher resolution on the edges within the clusters."""
    inner = edges.weights.copy()
    inner.data *= np.repeat(labels, np.diff(inner.indptr)) == labels[inner.indices]
    inner.eliminate_zeros()
    if not inner.nnz:
        return labels
    return leiden(inner, _FINER * resolution, rng, edges.counts, most_passes=1)[0]
