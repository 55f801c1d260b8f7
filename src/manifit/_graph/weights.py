"""Edge weights from a row's neighbours, for methods that work on the graph's Laplacian."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from manifit._core.stored import stored
from manifit._core.validation import rounding_tolerance
from manifit._graph.search import Neighbors
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError

AFFINITIES = ("connectivity", "heat", "self-tuning")
# No edge weighs less than this, so that rounding cannot cut a far row out of a connected graph.
_MIN_WEIGHT = 1e-10


@dataclass(frozen=True)
class Weighting:
    """A rule for edge weights, with the lengths that it learnt from the fitted rows."""

    affinity: str
    widths: Array  # one for "heat"; for "self-tuning", one for each row

    _stored = stored("affinity", "widths")

    @classmethod
    def of(cls, affinity: str, found: Neighbors, gamma: float | None = None) -> "Weighting":
        """Learn the widths from the fitted rows' neighbours.

        ``gamma`` fixes the heat kernel's width. Without it, the width is the median edge's length.
        """
        widths = np.empty(0)
        if affinity == "heat":
            widths = np.array([np.median(found.distances) if gamma is None else gamma**-0.5], float)
        elif affinity == "self-tuning":
            widths = _local_widths(found)
        return cls(affinity, widths)

    def __call__(self, found: Neighbors) -> Array:
        """Return the weight of each edge, for the fitted rows or for new ones."""
        if self.affinity == "connectivity":
            return np.ones(found.indices.shape)
        own = of_neighbors = self.widths
        if self.affinity == "self-tuning":
            own, of_neighbors = _local_widths(found)[:, None], self.widths[found.indices]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            exponents = np.nan_to_num((found.distances / own) * (found.distances / of_neighbors))
        return np.exp(-exponents).clip(_MIN_WEIGHT)


def _local_widths(found: Neighbors) -> Array:
    """Return half the distance to each row's last neighbour, whose edge then weighs about e⁻⁴."""
    return found.distances[:, -1].astype(np.float64) / 2


def offset_type(n: int, k: int) -> type:
    """Return an integer type that can count ``k`` edges for each of ``n`` rows."""
    return np.int32 if n * k < 2**31 else np.int64


def directed(indices: Array, values: Array, columns: int | None = None) -> Matrix:
    """Return a sparse matrix, by default square, with ``values`` at each row's neighbours."""
    n, k = indices.shape
    starts = np.arange(n + 1, dtype=offset_type(n, k)) * k
    return sparse.csr_array((values.flatten(), indices.flatten(), starts), shape=(n, columns or n))


def symmetric(indices: Array, values: Array) -> Matrix:
    """Return ``(A + Aᵀ) / 2`` for the directed graph A. An edge that one end chose counts half."""
    halves = directed(indices, values / 2)
    return (halves + halves.T).tocsr()


def check_weights_given(given: Matrix, fitted: Matrix | None = None) -> Matrix:
    """Return the caller's weights as CSR, with any that rounding made negative set to zero.

    Without ``fitted``, they are among the rows themselves: they must be symmetric to within
    rounding, and their diagonal is dropped. For new rows, ``fitted`` holds the fit's weights.
    """
    W = sparse.csr_array(given, dtype=np.float64, copy=True)
    square = fitted is None
    if square and W.shape[0] != W.shape[1]:
        raise InputError(f'affinity="precomputed" needs a square matrix of weights, not {W.shape}')
    if (least := W.min()) < 0:
        if least < -rounding_tolerance(given, fitted):
            row, column = divmod(int(W.argmin()), W.shape[1])
            raise InputError(
                f"Negative values in data: the weight of row {row} and row {column} is {least:g}; "
                "weights are similarities of 0 or more, so clip or shift them"
            )
        W.data.clip(0, out=W.data)
    if not square:
        return W
    asymmetry = abs(W - W.T)
    if asymmetry.max() > rounding_tolerance(given):
        row, column = divmod(int(asymmetry.argmax()), W.shape[1])
        raise InputError(
            f"the weights are not symmetric: [{row}, {column}] is {W[row, column]:g} but "
            f"[{column}, {row}] is {W[column, row]:g}; pass (W + W.T) / 2"
        )
    W = ((W + W.T) / 2 - sparse.diags_array(W.diagonal())).tocsr()
    W.eliminate_zeros()
    return W
