"""The features of a kernel machine on centres.

A row x has the features ``exp(-‖(x - centre) · scales‖²)``, one for each centre, and then those of
``x · scales`` if the table is narrow. This is Nyström's approximation of an RBF kernel, plus a
linear one. The rows and the centres may first get more columns, which cut their numbers into
pieces.
"""

import numpy as np
from scipy import linalg, sparse

from manifit._rows.rows import dense, row_range
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.caching import cached_property
from manifit._runtime.memory import require_memory
from manifit._runtime.threads import parallel_spans
from manifit._svm.centres.knots import KnotTable
from manifit._svm.columns import columns_of
from manifit._svm.kernels import Kernel
from manifit._table.encode.extras import Extras

_BLOCK_ROWS = 1020
_RBF = Kernel("rbf", 1.0, 0, 0)  # The scales hold gamma.
_MOST_LINEAR_COLUMNS = 700  # The cost of a fit grows as the square of its features.
_JITTER = 1e-6  # It keeps the rounding of float32 kernel values from being magnified into features.


def with_pieces(X: Matrix, pieces: Extras | None) -> Matrix:
    """Return the columns, and then any pieces of them."""
    if pieces is None:
        return X
    rows = dense(X)
    return np.hstack([rows, pieces.features(rows, {}, rows.dtype.type)])


class Basis:
    """The features that some ``centres`` give. The linear ones are measured from their mean."""

    def __init__(self, centres: Matrix, scales: Array, pieces: Extras | None) -> None:
        self.centres, self.scales, self.pieces = centres, scales, pieces
        self.count = centres.shape[0]
        self._n_linear = len(scales) if len(scales) <= _MOST_LINEAR_COLUMNS else 0
        self._origin = with_pieces(centres, pieces).mean(axis=0, dtype=np.float64)
        self._points = self._scaled(centres)

    def _scaled(self, X: Matrix) -> Matrix:
        """Return scaled rows, which are sparse just if the centres are."""
        if sparse.issparse(self.centres):
            return (sparse.csr_array(X) @ sparse.diags_array(self.scales)).sorted_indices()
        return (dense(with_pieces(X, self.pieces)) - self._origin) * self.scales

    def _kernel(self, scaled: Matrix, dtype: type) -> Array:
        """Return the kernel's values between some scaled rows and the centres."""
        rows, every = np.arange(scaled.shape[0]), np.arange(self.count)
        columns = columns_of(_RBF, self._points, every, dtype, _RBF.layout(self._points, every))
        values: Array = np.empty((len(rows), columns.width), dtype)
        columns.write(scaled, rows, values, rows)
        return values[:, : self.count]

    def scores(self, X: Matrix, coef: Array) -> Array:
        """Return the features times ``coef``, which has a column for each output."""
        knots = self.pieces and KnotTable(
            self._points, self._origin, self.scales, self.pieces, coef
        )

        def block(start: int, stop: int) -> Array:
            if knots:
                return knots.scores(dense(row_range(X, start, stop)))
            scaled = self._scaled(row_range(X, start, stop))
            linear = scaled[:, : self._n_linear] @ coef[self.count :]
            return self._kernel(scaled, np.float64) @ coef[: self.count] + linear

        return np.vstack(parallel_spans(block, X.shape[0], _BLOCK_ROWS))

    @cached_property
    def _whitening(self) -> Array:
        among = self._kernel(self._points, np.float64) + _JITTER * np.eye(self.count)
        return linalg.lapack.dtrtri(np.linalg.cholesky(among).T)[0].astype(np.float32)

    def whitened(self, X: Matrix) -> Array:
        """Return the combinations of the features on which ridge's penalty is the kernel's norm."""
        shape, whitening = (X.shape[0], self.count + self._n_linear), self._whitening
        require_memory(4 * shape[0] * shape[1], "the kernel's features")
        result = np.empty(shape, np.float32)

        def block(start: int, stop: int) -> None:
            scaled, out = self._scaled(row_range(X, start, stop)), result[start:stop]
            np.matmul(self._kernel(scaled, np.float32), whitening, out=out[:, : self.count])
            out[:, self.count :] = dense(scaled[:, : self._n_linear])

        parallel_spans(block, len(result), _BLOCK_ROWS)
        return result

    def unwhitened(self, coef: Array) -> Array:
        """Return the coefficients of the features, given those of the whitened ones."""
        return np.vstack([self._whitening @ coef[: self.count], coef[self.count :]])

    def squared_slopes(self, X: Matrix, coef: Array) -> Array:
        """Return the mean squared slope of the scores in each column, over the first rows."""
        scaled = self._scaled(row_range(X, 0, min(X.shape[0], _BLOCK_ROWS)))
        values, slopes = self._kernel(scaled, np.float32), np.zeros(len(self.scales))
        for own in coef.T:
            terms = values * own[: self.count]
            gradient = 2 * (terms @ self._points - terms.sum(axis=1)[:, None] * scaled)
            gradient[:, : self._n_linear] += own[self.count :]
            slopes += (gradient**2).mean(axis=0)
        return slopes * self.scales**2
