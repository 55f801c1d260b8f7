"""Positions for new rows on a fixed densMAP, which keep the sizes that the map shows.

t-SNE's placement would draw every row towards the middle of its neighbours, and so draw a stray row
as if it were a typical one. Here a row goes beside the neighbour j that does best in

    minimise  Σ p log(1 + |yⱼ - yₖ|² / u²)  +  (sⱼ - s)² / Var(s)

The sum is over its neighbours k, and u is their usual spacing on the map. sⱼ is a local radius on
the map, and s is the one that has the same rank there as the new row's own has in the data.
"""

import numpy as np

from manifit._graph.search import Neighbors
from manifit._manifold.tsne.affinities import conditional_probabilities
from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_spans


def place_by_density(found: Neighbors, points: Array, map_radii: Array, wanted: Array) -> Array:
    """Return each new row's position, given the local radius that is ``wanted`` for it."""
    weights = conditional_probabilities(found.distances, max(found.indices.shape[1] / 2, 1))
    variance = map_radii.var() + 1e-6

    def some_rows(start: int, stop: int) -> Array:
        indices, p = found.indices[start:stop], weights[start:stop]
        neighbors, radii, rows = points[indices], map_radii[indices], np.arange(stop - start)
        squares = np.zeros((*indices.shape, indices.shape[1]))
        for axis in neighbors.transpose(2, 0, 1):
            squares += (axis[:, :, None] - axis[:, None]) ** 2
        spacings = np.exp(radii.mean(axis=1))[:, None, None]
        costs = np.einsum("ijk,ik->ij", np.log1p(squares / spacings), p)
        best = (costs + (radii - wanted[start:stop, None]) ** 2 / variance).argmin(axis=1)
        # One step towards the neighbours that lie close by keeps it off that neighbour's own spot.
        pulls = p / (1 + squares[rows, best] / np.exp(radii[rows, best])[:, None])
        return np.einsum("ij,ijk->ik", pulls, neighbors) / pulls.sum(axis=1, keepdims=True)

    return np.concatenate(parallel_spans(some_rows, len(weights), 512))
