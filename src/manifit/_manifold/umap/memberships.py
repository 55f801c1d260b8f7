"""UMAP's graph: how surely each pair of rows are neighbours, from 0 to 1.

A row's own edges weigh ``exp(-(d - ρ) / σ)``. Its nearest neighbour lies at ρ, and so weighs 1. σ
is found by Newton's method, so that the weights sum to log₂ of ``n_neighbors``, which counts the
row itself. The two directions of an edge are then joined as the chance that either holds.
"""

import math

import numpy as np
from scipy import sparse

from manifit._graph.search import Neighbors
from manifit._graph.weights import directed
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel
from manifit._runtime.threads import parallel_spans

_MOST_STEEPNESS = 1000.0  # σ is at least the row's mean distance divided by this.


def fuzzy_graph(found: Neighbors, local_connectivity: float, union_share: float) -> Matrix:
    """Return the symmetric weights. A ``union_share`` of 0 needs both ends to choose an edge."""
    weights = np.empty(found.indices.shape, np.float32)

    def some_rows(start: int, stop: int) -> None:
        distances = found.distances[start:stop].astype(np.float64)
        distances /= distances.mean(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        excess = (distances - _radii(distances, local_connectivity)[:, None]).clip(0)
        _memberships(excess, weights[start:stop])

    parallel_spans(some_rows, len(weights), 4096)
    return _joined(directed(found.indices, weights), union_share)


def _radii(distances: Array, local_connectivity: float) -> Array:
    """Return each row's ρ: the distance of that neighbour, among those not at distance zero."""
    padded = np.pad(distances, ((0, 0), (1, 0)))
    whole, part = divmod(local_connectivity, 1)
    places = (distances == 0).sum(axis=1, keepdims=True) + int(whole) + [0, 1]
    return np.take_along_axis(padded, places.clip(max=distances.shape[1]), 1) @ [1 - part, part]


@kernel
def _memberships(excess: Array, out: Array) -> None:
    goal = math.log2(excess.shape[1] + 1)
    for i in range(len(excess)):
        steepness = 0.0  # 1 / σ. The sum is convex in it, so no step from 0 overshoots.
        for _ in range(64):
            total = slope = 0.0
            for j in range(excess.shape[1]):
                out[i, j] = weight = math.exp(-steepness * excess[i, j])
                total, slope = total + weight, slope + weight * excess[i, j]
            if total - goal < 1e-5 or steepness == _MOST_STEEPNESS:
                break
            steepness = min(steepness + (total - goal) / (slope + 1e-300), _MOST_STEEPNESS)


def _joined(A: Matrix, union_share: float) -> Matrix:
    transposed = A.T.tocsr()
    both = A.multiply(transposed)
    W = sparse.csr_array(union_share * (A + transposed) + (1 - 2 * union_share) * both)
    W.eliminate_zeros()
    return W


def supervised_graph(W: Matrix, codes: Array, target_weight: float) -> Matrix:
    """Weaken the edges between classes, and less so those of a row whose code is -1, for no label.

    Each row's strongest edge is then brought back to 1, so that no row is cut off.
    """
    own, other = np.repeat(codes, np.diff(W.indptr)), codes[W.indices]
    apart = math.exp(-2.5 / max(1 - target_weight, 1e-12))
    factors = np.where((own < 0) | (other < 0), math.exp(-1), np.where(own == other, 1, apart))
    W = sparse.csr_array((W.data * factors, W.indices, W.indptr), shape=W.shape)
    W.data /= np.repeat(W.max(axis=1).toarray().ravel().clip(1e-300), np.diff(W.indptr))
    return _joined(W.astype(np.float32), 1.0)
