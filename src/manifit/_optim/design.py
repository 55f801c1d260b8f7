"""The centred columns of a linear model, as products. No centred copy of X is ever kept."""

from functools import cached_property

import numpy as np
from scipy import sparse

from manifit._core.arrays import Array, Matrix
from manifit._core.moments import block_gram, column_moments, gram
from manifit._core.products import combinations, scores
from manifit._core.rows import Block, Rows

# Centring by algebra loses this factor of accuracy, so a column further out is centred outright.
_FAR = 1e3


def some_columns(X: Matrix, chosen: Array) -> Matrix:
    """A copy of ``X[:, chosen]``."""
    return X[:, chosen] if sparse.issparse(X) else X.take(chosen, axis=1)


class Design:
    """Weighted rows about their mean or, for a model with no intercept, about zero."""

    def __init__(self, rows: Rows, fit_intercept: bool) -> None:
        self.rows, self.fit_intercept = rows, fit_intercept
        self.columns = column_moments(rows, fit_intercept)
        self.mean, self.varying = self.columns.mean, self.columns.varying
        self.shares = rows.weight / rows.total_weight
        # A constant column's is zero, which keeps it out of every step.
        self.inverse_spread = self.varying / np.where(self.varying, self.columns.spread, 1)
        self._outright = not rows.is_sparse and (abs(self.mean) * self.inverse_spread > _FAR).any()

    def centre(self, y: Array) -> Array:
        """The weighted mean of each row of ``y``, if the model has an intercept."""
        origin = y[..., self.shares.argmax()]  # Measured from here, a constant's mean is exact.
        return (origin + (y - origin[..., None]) @ self.shares) * self.fit_intercept

    def scores(self, coef: Array) -> Array:
        """``coef @ (X - mean).T``."""
        used = np.flatnonzero(coef.any(axis=0))
        few = not self.rows.is_sparse and 8 * len(used) < self.rows.n_columns
        coef, mean = (coef[:, used], self.mean[used]) if few else (coef, self.mean)

        def part(block: Block) -> Array:
            X = some_columns(block.X, used) if few else block.X
            return (scores(X - mean, coef) if self._outright else scores(X, coef)).T

        found = np.ascontiguousarray(self.rows.stack(part).T)
        return found if self._outright else found - (coef @ mean)[:, None]

    def average(self, values: Array) -> Array:
        """The weighted mean over the samples of each row of ``values`` times each column."""
        return self.total(values * self.shares)

    def total(self, weighted: Array) -> Array:
        """``weighted @ (X - mean)``."""
        found = self.rows.reduce(
            lambda b: combinations(b.X - self.mean if self._outright else b.X, weighted[:, b.span])
        )
        if self.fit_intercept and not self._outright:
            found -= np.outer(weighted.sum(axis=1), self.mean)
        return found * self.varying

    @cached_property
    def covariance(self) -> Array:
        """The weighted second moments of all the columns."""
        moments = gram(self.rows, self.mean) / self.rows.total_weight
        moments[~self.varying] = moments[:, ~self.varying] = 0
        return moments

    def covariance_of(self, chosen: Array) -> Array:
        """Those of a few."""
        return self.rows.reduce(
            lambda b: block_gram(some_columns(b.X, chosen), self.mean[chosen], self.shares[b.span])
        )
