"""Products with the centred design matrix of a linear model. Only a tiny X is kept centred."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._rows.moments import block_gram, column_moments, gram
from manifit._rows.products import combinations, scores
from manifit._rows.rows import Block, PerRow, Rows, add_each
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.caching import cached_property

# Subtracting the mean after a product loses accuracy in proportion to mean / spread. Beyond this
# ratio, each block is centred before the product instead.
_MAX_MEAN_RATIO = 1e3
_TINY_VALUES = 1 << 15  # With so few, going through the blocks costs more than a product does.


def some_columns(X: Matrix, chosen: Array) -> Matrix:
    """Return ``X[:, chosen]``, which is a copy unless it is all of X."""
    if len(chosen) == X.shape[1] and (np.diff(chosen) == 1).all():
        return X
    return X[:, chosen] if sparse.issparse(X) else X.take(chosen, axis=1)


class _Centring(NamedTuple):
    """Products with one block of ``X - mean``."""

    mean: Array
    subtract_first: bool

    def scores(self, X: Matrix, coef: Array) -> Array:
        """Return ``coef @ (X - mean).T``. If few columns have a coefficient, read only those."""
        used, mean = np.flatnonzero(coef.any(axis=0)), self.mean
        if not sparse.issparse(X) and 8 * len(used) < len(mean):
            X, coef, mean = some_columns(X, used), coef[:, used], mean[used]
        if not len(used):
            return np.zeros((len(coef), X.shape[0]))
        if self.subtract_first:
            return scores(X - mean, coef)
        return scores(X, coef) - (coef @ mean)[:, None]

    def total(self, block: Block, weighted: Array) -> Array:
        """Return ``weighted @ (X - mean)``."""
        if self.subtract_first:
            return combinations(block.X - self.mean, weighted)
        return combinations(block.X, weighted) - np.outer(weighted.sum(axis=1), self.mean)

    def residual_sums(
        self, block: Block, coef: Array, outputs: Array, levels: Array
    ) -> tuple[Array, Array]:
        """Return the weighted sums of the residuals times each column, and of their squares."""
        residuals = block.y.T[outputs] - levels[:, None] - self.scores(block.X, coef)
        weighted = residuals * block.weight
        return self.total(block, weighted), np.einsum("ij,ij->i", weighted, residuals)


class Design:
    """Weighted rows, measured from their mean or, for a model with no intercept, from zero.

    Every product gives zero for a constant column, which keeps that column out of every step.
    """

    def __init__(self, rows: Rows, fit_intercept: bool) -> None:
        self.rows = rows
        self.fit_intercept = fit_intercept
        self.columns = column_moments(rows, fit_intercept)
        self.mean = self.columns.mean
        self.varying = self.columns.varying
        self.inverse_spread = 1 / np.where(self.varying, self.columns.spread, np.inf)
        far_from_zero = (abs(self.mean) * self.inverse_spread > _MAX_MEAN_RATIO).any()
        self._centring = _Centring(self.mean, bool(far_from_zero) and not rows.is_sparse)

    @cached_property
    def tiny(self) -> Array | None:
        """``X - mean`` with zeros for its constant columns, or None unless X is dense and tiny."""
        rows = self.rows
        if rows.is_sparse or not rows.in_memory or rows.n_values > _TINY_VALUES:
            return None
        return (rows.whole - self.mean) * self.varying

    @cached_property
    def shares(self) -> Array:
        """Each row's share of the total weight."""
        return self.rows.weight / self.rows.total_weight

    @cached_property
    def levels(self) -> Array:
        """The weighted mean of each target, or zeros if the model has no intercept."""
        origin = self.rows.specimen.y[0]  # Measured from here, a constant's mean is exact.
        if not self.fit_intercept:
            return np.zeros_like(origin)
        shift = self.rows.reduce(lambda block: block.weight @ (block.y - origin))
        return origin + shift / self.rows.total_weight

    def targets(self, outputs: Array) -> Array:
        """Return a row of centred targets for each of these outputs."""
        return self.rows.y.T[outputs] - self.levels[outputs, None]

    def residual_moments(self, coef: Array, outputs: Array) -> tuple[Array, Array]:
        """Return the mean of the residuals times each column, and the residuals' mean square.

        The former is minus the gradient of half the latter. Row k of ``coef`` is a fit to the
        target ``outputs[k]``, and one pass over the data serves all the rows.
        """
        model = coef, outputs, self.levels[outputs]
        products, squares = self.rows.reduce(self._centring.residual_sums, *model, combine=add_each)
        return products * self.varying / self.rows.total_weight, squares / self.rows.total_weight

    def scores(self, coef: Array) -> Array:
        """Return ``coef @ (X - mean).T``."""
        if self.tiny is not None:
            return coef @ self.tiny.T
        centring = self._centring
        by_row = self.rows.stack(lambda block: centring.scores(block.X, coef).T)
        return np.ascontiguousarray(by_row.T)

    def average(self, values: Array) -> Array:
        """Return the weighted mean over the samples of each row of ``values`` times each column."""
        return self.total(values * self.shares)

    def total(self, weighted: Array) -> Array:
        """Return ``weighted @ (X - mean)``."""
        if self.tiny is not None:
            return weighted @ self.tiny
        return self.rows.reduce(self._centring.total, PerRow(weighted)) * self.varying

    @cached_property
    def covariance(self) -> Array:
        """The weighted second moments of all the centred columns."""
        moments = gram(self.rows, self.mean) / self.rows.total_weight
        moments[~self.varying] = moments[:, ~self.varying] = 0
        return moments

    def covariance_of(self, chosen: Array) -> Array:
        """Return the weighted second moments of the ``chosen`` columns, which must all vary."""
        mean = self.mean[chosen]
        sums = self.rows.reduce(
            lambda block: block_gram(some_columns(block.X, chosen), mean, block.weight)
        )
        return sums / self.rows.total_weight

    def covariance_product(self, vectors: Array) -> Array:
        """Return ``vectors @ covariance``, without forming that matrix."""
        centring = self._centring
        sums = self.rows.reduce(
            lambda block: centring.total(block, centring.scores(block.X, vectors) * block.weight)
        )
        return sums * self.varying / self.rows.total_weight
