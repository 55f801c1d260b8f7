"""The features of a kernel machine on centres, and the scales of the columns that they use.

A row x has the features ``exp(-‖(x - centre) · scales‖²)``, one for each centre, and then those of
``x · scales`` if the table is narrow. This is Nyström's approximation (Williams and Seeger, 2001)
of an RBF kernel plus a linear one.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from manifit._rows.rows import dense, row_range
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.threads import parallel_reduce, parallel_spans, spans
from manifit._svm.columns import columns_of
from manifit._svm.kernels import Kernel

BLOCK_ROWS = 1020
_RBF = Kernel("rbf", 1.0, 0, 0)  # The scales hold gamma.
MOST_LINEAR_COLUMNS = 320  # The cost of a fit grows as the square of its features.
_JITTER = 1e-6  # It keeps the rounding of float32 kernel values from being magnified into features.
_LEAST_SQUARES = (
    1e-5  # No penalty that is tried lets a feature with a smaller sum of squares count.
)
_PILOT_ALPHAS = np.logspace(-4, 2.5, 14)
_PILOT_OUTPUTS = 4  # Many classes are mixed into this many targets.
_FLOOR = 0.01  # No column's squared scale falls below this share of the mean.


class Basis:
    """The features that some ``centres`` give. The linear ones are measured from ``origin``."""

    def __init__(self, centres: Matrix, scales: Array, origin: Array) -> None:
        self.centres, self.scales, self.origin = centres, scales, origin
        self.count = centres.shape[0]
        self.n_linear = len(scales) if len(scales) <= MOST_LINEAR_COLUMNS else 0
        self._points = self.scaled(centres)

    def scaled(self, X: Matrix) -> Matrix:
        """Return scaled rows, which are sparse just if the centres are."""
        if sparse.issparse(self.centres):
            return sparse.csr_array(X) @ sparse.diags_array(self.scales)
        return (dense(X) - self.origin) * self.scales

    def features(self, X: Matrix, dtype: type = np.float32) -> Array:
        """Return the features of a block of rows."""
        scaled, rows = self.scaled(X), np.arange(X.shape[0])
        values: Array = np.empty((len(rows), 0), dtype)
        if self.count:
            every = np.arange(self.count)
            columns = columns_of(_RBF, self._points, every, dtype, _RBF.layout(self._points, every))
            values = np.empty((len(rows), columns.width), dtype)
            columns.write(scaled, rows, values, rows)
        return np.hstack([values[:, : self.count], dense(scaled[:, : self.n_linear])], dtype=dtype)

    def product(self, X: Matrix, right: Array, mean: Array | float = 0.0) -> Array:
        """Return ``(features - mean) @ right`` for any number of rows, in the type of ``right``."""
        result = np.empty((X.shape[0], right.shape[1]), right.dtype)

        def block(start: int, stop: int) -> None:
            features = self.features(row_range(X, start, stop), right.dtype.type)
            features -= mean
            np.matmul(features, right, out=result[start:stop])

        parallel_spans(block, len(result), BLOCK_ROWS)
        return result

    def axes(self, X: Matrix, weight: Array) -> "Axes":
        """Return the combinations of the features that are uncorrelated on these rows."""

        def moments(span: tuple[int, int]) -> Array:
            features = self.features(row_range(X, *span))
            bordered = np.column_stack([features, np.ones(len(features))])
            bordered *= np.sqrt(weight[slice(*span), None])
            return bordered.T @ bordered

        gram = parallel_reduce(moments, spans(len(weight), BLOCK_ROWS))
        mean = gram[-1, :-1] / gram[-1, -1]
        whitening = np.eye(len(mean))
        if count := self.count:
            among = self.features(self.centres, np.float64)[:, :count] + _JITTER * np.eye(count)
            whitening[:count, :count] = linalg.lapack.dtrtri(np.linalg.cholesky(among).T)[0]
        centred = gram[:-1, :-1] - np.outer(gram[-1, :-1], mean)
        squares, vectors = np.linalg.eigh(whitening.T @ centred @ whitening)
        kept = squares > _LEAST_SQUARES
        rotation = whitening @ vectors[:, kept]
        return Axes(
            rotation.astype(np.float32), mean.astype(np.float32), squares[kept] / gram[-1, -1]
        )


class Axes(NamedTuple):
    """The columns of ``(features - mean) @ rotation`` are uncorrelated, with these ``variances``.

    The squared length of their coefficients is the squared norm of the function in the kernel's
    own space, so that a plain ridge penalty on them is the usual one of a kernel machine.
    """

    rotation: Array
    mean: Array
    variances: Array


def column_slopes(
    basis: Basis, X: Matrix, targets: Array, weight: Array, rng: np.random.Generator
) -> Array:
    """Return each column's mean squared slope in a ridge fit to the ``targets``.

    These are the diagonal of the average gradient outer product (Radhakrishnan, Beaglehole, Pandit
    and Belkin, 2024). The fit's penalty is chosen by generalised cross-validation.
    """
    axes, rows = basis.axes(X, weight), len(weight)
    targets = targets - np.average(targets, axis=0, weights=weight)
    rotated = basis.product(X, axes.rotation, axes.mean)
    sums = rotated.T @ (weight[:, None] * targets).astype(np.float32)
    squares = axes.variances * weight.sum()
    shrinking = squares / (squares + _PILOT_ALPHAS[:, None])
    explained = shrinking * (2 - shrinking) @ ((sums**2).sum(axis=1) / squares)
    residual = np.maximum(weight @ (targets**2).sum(axis=1) - explained, 0)
    freedom = np.maximum(rows - 1 - shrinking.sum(axis=1), 1e-9)
    coef = axes.rotation @ (
        sums / (squares + _PILOT_ALPHAS[np.argmin(residual / freedom**2)])[:, None]
    )
    if coef.shape[1] > _PILOT_OUTPUTS:
        coef = coef @ rng.standard_normal((coef.shape[1], _PILOT_OUTPUTS))
    X = row_range(X, 0, min(rows, BLOCK_ROWS))
    values, scaled = basis.features(X)[:, : basis.count], basis.scaled(X)
    slopes = np.zeros(X.shape[1])
    for own in coef.T:
        terms = values * own[: basis.count]
        gradient = 2 * (terms @ basis._points - terms.sum(axis=1)[:, None] * scaled)
        gradient[:, : basis.n_linear] += own[basis.count :]
        slopes += (gradient**2).mean(axis=0)
    return slopes * basis.scales**2
