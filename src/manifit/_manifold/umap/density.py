"""densMAP's term, which draws a row's neighbourhood as large as it is in the data.

    maximise  λ · Cov(r, s) / √(Var(r) · (Var(s) + shift))

A row's *local radius* r is the logarithm of the mean squared length of its edges in the data,
weighted by w. Its radius s on the map is the same for the same edges, weighted by q.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._graph.search import Neighbors
from manifit._graph.weights import directed
from manifit._manifold.umap.curve import power
from manifit._rows.storage import Storage, storage_of
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.threads import parallel_spans

_MOST_REACH = 3.0  # of an edge, in units of the distance to the last of its row's own neighbours
_EXTREME_SHARE = 0.01
# A lighter edge is hardly ever drawn, and so cannot pull. It counts for less in s.
_LIGHT_EDGE = np.float32(0.002)
_ONE = np.float32(1)
_LEAST_SQUARE = 1e-8  # on the map, where points may coincide


class DensityTerm(NamedTuple):
    """The radii that the map should follow, and how closely."""

    radii: Array  # as ``target_radii`` gives them
    weight: float  # λ
    share: float  # of the first learning rate, from which on the term counts
    variance_shift: float


def local_radii(found: Neighbors, W: Matrix, most_reach: float = np.inf) -> Array:
    """Return each row's local radius, given its neighbours and the weights of their edges.

    No edge counts as more than ``most_reach`` times as long as the last of the row's own.
    """
    unit = float(found.distances.max()) or 1.0  # In this unit, no square overflows.
    squares = (found.distances.astype(np.float64) / unit) ** 2
    lengths = directed(found.indices, squares)
    lengths = sparse.csr_array(lengths.maximum(lengths.T))
    if most_reach < np.inf:
        limits = np.repeat(most_reach**2 * squares[:, -1], np.diff(lengths.indptr))
        lengths.data = np.minimum(lengths.data, limits)
    totals = W.sum(axis=1, dtype=np.float64)
    # A row whose edges all weigh nothing has the plain mean over its own neighbours.
    means = squares.mean(axis=1)
    np.divide(lengths.multiply(W).sum(axis=1), totals, out=means, where=totals > 0)
    # A row at no distance from its neighbours is as dense as the densest of the others.
    return np.log(means.clip(means.min(where=means > 0, initial=1))) + 2 * np.log(unit)


def target_radii(found: Neighbors, W: Matrix) -> Array:
    """Return the local radii for the map to follow.

    One far row would dominate the correlation, through its own radius and through those of the rows
    that it chose. So long edges are cut short, and extreme radii are brought in.
    """
    radii = local_radii(found, W, _MOST_REACH)
    low, high = np.quantile(radii, [_EXTREME_SHARE, 1 - _EXTREME_SHARE], method="nearest")
    return radii.clip(low - (high - low) / 4, high + (high - low) / 4)


class DensityGradient:
    """The term's gradient on the graph ``W``, which has its rows in the order of the term's."""

    def __init__(self, W: Matrix, term: DensityTerm, a: float, b: float) -> None:
        self.term, self._curve = term, (np.float32(a), np.float32(b))
        self._edges = storage_of(W.astype(np.float32, copy=False))
        self._has_edges = W.sum(axis=1) > _LIGHT_EDGE
        self._radii = radii = term.radii[self._has_edges]
        # Radii that differ only by rounding, as on a ring, give the map nothing to follow.
        self._is_idle = len(radii) < 2 or radii.std() < 1e-4
        if not self._is_idle:
            self._radii = (radii - radii.mean()) / radii.std()
            # The mean degree puts the correlation on the scale of UMAP's own sum over the edges.
            self._scale = 2 * term.weight * float(W.sum()) / len(radii)

    def factors(self, points: Array) -> Array:
        """Return the two factors of each row that ``stretch`` takes.

        ``points`` has a row for each axis of the map.
        """
        n = points.shape[1]
        sums, factors = np.empty((2, n)), np.zeros((n, 2), np.float32)
        if self._is_idle:
            return factors
        parallel_spans(_edge_sums, n, 2048, self._edges, points, *self._curve, sums)
        totals, of_squares = sums.compress(self._has_edges, axis=1).clip(1e-30)
        squares = of_squares / totals + _LEAST_SQUARE
        on_map = np.log(squares)
        on_map -= on_map.mean()
        variance = on_map @ on_map / len(on_map) + self.term.variance_shift + 1e-12
        residuals = self._radii - self._radii @ on_map / len(on_map) / variance * on_map
        slopes = self._scale / np.sqrt(variance) * residuals / totals
        for own, values in zip(factors.T, (slopes / squares, slopes), strict=True):
            own[self._has_edges] = values.clip(-1e12, 1e12)  # No product may overflow float32.
        return factors


@subkernel
def stretch(
    square: float, weight: float, first: float, second: float, a: float, b: float
) -> np.float32:
    """Return the term's gradient at one end of an edge, as a multiple of w times the edge's vector.

    ``square`` is its d². ``first`` and ``second`` are the two factors, each summed over both ends.
    """
    q = _ONE / (_ONE + a * power(square, b))
    fall = b * (_ONE - q)  # of log q, as log d² rises
    return q * (first * (_ONE - fall) + second * fall / square) / max(weight, _LIGHT_EDGE)


@kernel(allocates=True)
def _edge_sums(
    first: int, last: int, W: Storage, points: Array, a: np.float32, b: np.float32, sums: Array
) -> None:
    """Write each row's sums of q and of ``q·d²`` over its edges."""
    weights, others, starts = W
    base, count = np.uint64(starts[first]), np.uint64(starts[last] - starts[first])
    squares, qs = np.empty(count, np.float32), np.empty(count, np.float32)
    owners = np.empty(count, np.uint32)
    for i in range(first, last):
        for edge in range(np.uint64(starts[i]) - base, np.uint64(starts[i + 1]) - base):
            owners[edge], squares[edge] = i, 1e-20
    for axis in range(len(points)):
        for edge in range(count):
            offset = points[axis, owners[edge]] - points[axis, np.uint32(others[base + edge])]
            squares[edge] += offset * offset
    for edge in range(count):
        share = min(weights[base + edge] / _LIGHT_EDGE, _ONE)
        qs[edge] = share / (_ONE + a * power(squares[edge], b))
    for i in range(first, last):
        total = of_squares = np.float32(0)
        for edge in range(np.uint64(starts[i]) - base, np.uint64(starts[i + 1]) - base):
            total, of_squares = total + qs[edge], of_squares + qs[edge] * squares[edge]
        sums[0, i], sums[1, i] = total, of_squares
