"""Positions for new rows on a fixed t-SNE map. UMAP rescales its map, and uses them too.

    minimise  Σ p log(1 + |y - yⱼ|²)  over a new row's position y

That is the attraction term of the row's own divergence. The repulsion of a whole fixed map is
nearly even across one neighbourhood, and is left out. The heavy tail gives the sum a minimum near
each clump of neighbours, so the descent starts from the best neighbour, never between clumps. It
then takes a fixed number of majorise-minimise steps.
"""

import numpy as np

from manifit._graph.search import Neighbors
from manifit._manifold.tsne.affinities import conditional_probabilities
from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_spans

NEIGHBORS, _PERPLEXITY = 20, 10.0
_STEPS = 15


def place(found: Neighbors, points: Array) -> Array:
    """Return each new row's position, which depends on no other new row."""
    k = found.indices.shape[1]
    weights = conditional_probabilities(found.distances, max(k * _PERPLEXITY / NEIGHBORS, 1))

    def descend(start: int, stop: int) -> Array:
        neighbors, p = points[found.indices[start:stop]], weights[start:stop]
        squared_distances = sum(
            (axis[:, :, None] - axis[:, None]) ** 2 for axis in neighbors.transpose(2, 0, 1)
        )
        best = np.einsum("ijk,ik->ij", np.log1p(squared_distances), p).argmin(axis=1)
        y = neighbors[np.arange(len(neighbors)), best]
        for _ in range(_STEPS):  # Each weighted mean minimises an upper bound of the sum.
            offsets = neighbors - y[:, None]
            pulls = p / (1 + np.einsum("ijk,ijk->ij", offsets, offsets))
            y = y + np.einsum("ij,ijk->ik", pulls, offsets) / pulls.sum(axis=1, keepdims=True)
        return y

    return np.concatenate(parallel_spans(descend, len(weights), 512))
