"""A kernel function: its parameters, and how large and how precise its values are on some data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manifit._rows.moments import column_moments
from manifit._rows.rows import HeldRows, dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError
from manifit._runtime.threads import parallel_spans
from manifit._svm import tiles

KINDS = {
    "linear": tiles.LINEAR,
    "poly": tiles.POLY,
    "rbf": tiles.RBF,
    "sigmoid": tiles.SIGMOID,
    "laplacian": tiles.LAPLACIAN,
}
PRECOMPUTED = "precomputed"
# Float32 is not worth trying if a value's relative error is this many roundings or more.
MAX_FLOAT32_ROUNDINGS = 200.0
_LONG_ROW = 1e4  # Such a row's values have this many times the rounding error of a typical row's.
_MAX_VALUE = 1e120  # The solver squares kernel values and multiplies them by C.


class Magnitude(NamedTuple):
    """How large a kernel's values are on some rows."""

    largest: float
    rounding: float  # A value's rounding error is about this times the machine epsilon.
    # If a few long rows set that error, this holds, for each row of X, the share of it that the
    # row's own values can have.
    shares: Array | None = None


class Layout(NamedTuple):
    """How rows are held while kernel values are computed from them."""

    is_sparse: bool
    # Distances are measured from this point amid the rows, so that few digits cancel.
    origin: Array | None


class Kernel(NamedTuple):
    """A kernel with its parameters. ``kind`` is a name, or a function of two sets of rows."""

    kind: str | Callable[[Any, Any], Any]
    gamma: float
    coef0: float
    degree: int

    @property
    def is_user_supplied(self) -> bool:
        """Whether the values come from the user, as a function or as a precomputed matrix."""
        return callable(self.kind) or self.kind == PRECOMPUTED

    @property
    def parameters(self) -> tiles.Parameters:
        """A built-in kernel as the plain tuple that the compiled loops take."""
        return KINDS[str(self.kind)], float(self.gamma), float(self.coef0), int(self.degree)

    def layout(self, X: Matrix, rows: Array) -> Layout:
        """Return the layout in which to compute values from ``X[rows]``."""
        # With over one value in sixteen, dense tiles are faster and at most eight times the size.
        if sparse.issparse(X) and 16 * X.nnz < X.shape[0] * X.shape[1]:
            return Layout(True, None)
        if self.kind not in ("rbf", "laplacian"):
            return Layout(False, None)
        return Layout(False, self.origin(X, rows))

    def origin(self, X: Matrix, rows: Array) -> Array:
        """Return a point amid ``X[rows]``: the mean of a sample of them, or else its median."""
        sample = dense(X[rows[:: len(rows) // 128 + 1]])
        with np.errstate(over="ignore", invalid="ignore"):
            mean = sample.mean(axis=0)
            is_amid = self.gamma * self.norms(sample - mean).min() <= tiles.FAR
        # An outlier can drag the mean far from every row. The median takes longer to find.
        return mean if is_amid else np.median(sample, axis=0)

    def magnitude(self, X: Matrix, rows: Array, layout: Layout) -> Magnitude:
        """Return the magnitude of a built-in kernel on ``X[rows]``, or refuse an overflow."""
        origin = layout.origin

        @np.errstate(over="ignore")
        def norms_in(start: int, stop: int) -> Array:
            part = X[rows[start:stop]] if origin is None else dense(X[rows[start:stop]]) - origin
            return self.norms(part.astype(np.float64))

        step = 8192 if layout.is_sparse else (1 << 18) // X.shape[1] + 1
        norms = np.concatenate(parallel_spans(norms_in, len(rows), step))
        with np.errstate(over="ignore", invalid="ignore"):
            if self.kind == "linear":
                largest, roundings = norms.max(), norms
            elif self.kind == "poly":
                values = (self.gamma * norms + abs(self.coef0)) ** self.degree
                largest, roundings = values.max(), values * self.degree
            else:
                largest, roundings = 1.0, 1 + 2 * self.gamma * norms
        if not max(norms.max(), largest) < _MAX_VALUE:
            remedy = ", or lower gamma or degree" if self.kind == "poly" else ""
            raise InputError(f"the {self.kind} kernel's values overflow; scale the columns{remedy}")
        if origin is not None:
            return Magnitude(1.0, self._centred_rounding(float(self.gamma * norms.max())))
        rounding, shares = float(roundings.max()), None
        if np.median(roundings) < rounding / _LONG_ROW:
            # A value's error is at most the geometric mean of those of its rows with themselves.
            shares = np.zeros(X.shape[0])
            shares[rows] = np.sqrt(roundings / rounding)
        return Magnitude(float(largest), rounding, shares)

    def _centred_rounding(self, reach: float) -> float:
        """Return the ``rounding`` of rows with an origin, given gamma times their largest norm."""
        if self.kind == "rbf" and reach > tiles.FAR:
            # Far rows cancel no digits, which leaves the error from rounding the rows themselves.
            reach = max(tiles.FAR, reach**0.5)
        # At this limit the rows stay in float64, where they lose no more than their last digit.
        return min(1 + 2 * reach, MAX_FLOAT32_ROUNDINGS)

    def norms(self, X: Matrix) -> Array:
        """Return each row's squared length or, for the Laplacian kernel, its L1 norm."""
        if self.kind == "laplacian":
            return abs(X).sum(axis=1)
        return X.power(2).sum(axis=1) if sparse.issparse(X) else np.vecdot(X, X)


def scale_gamma(kind: str, X: Matrix, weight: Array) -> float:
    """Return ``gamma="scale"``, from the weighted variance of X. It cancels the unit of X."""
    columns = column_moments(HeldRows(X, weight=weight / weight.max()))
    variance = float(np.mean(columns.spread**2) + columns.mean.var())
    spread = np.sqrt(variance) if kind == "laplacian" else variance
    return 1 / (X.shape[1] * spread) if spread else 1.0
