"""The smooth objective of a linear model.

    Σ weight · loss(W (x - mean) + c, y) / Σ weight  +  Σ ridge · W² / 2

The parameters are one array with a row for each output, which holds W and then c. Centring makes c
nearly independent of W, whatever the columns' offsets. The caller's intercept is ``c - W mean``.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from manifit._losses.base import Loss
from manifit._losses.classification import Multinomial
from manifit._losses.tweedie import Tweedie
from manifit._optim.softmax import softmax_sums
from manifit._rows.moments import Columns, gram, sampled_gram, standard_lengths
from manifit._rows.products import combinations, scores, suits_kernel
from manifit._rows.rows import Block, Rows, add_each
from manifit._runtime.arrays import Array
from manifit._runtime.caching import cached_property

_FLOAT32_NOISE = 1e-6  # of a Gram matrix, as a share of its diagonal
_COVARIANCE_ROWS_PER_COLUMN = 16
_MIN_SAMPLED_COLUMNS = 200  # With fewer, choosing the rows takes as long as multiplying them all.
# Rough products pay only with this many columns and values, and with no more classes than this.
_MIN_ROUGH_COLUMNS, _MIN_ROUGH_VALUES, _MAX_ROUGH_CLASSES = 64, 1 << 20, 128


@dataclass(frozen=True)
class Objective:
    """A loss over rows, with an L2 penalty for each column."""

    rows: Rows
    loss: Loss
    columns: Columns
    ridge: Array
    fit_intercept: bool
    is_rough: bool = False  # whether the products with X are in float32

    @cached_property
    def free(self) -> Array:
        """The mask of an output's parameters that can move. Those of constant columns cannot."""
        return np.append(self.columns.varying, self.fit_intercept)

    def only(self, chosen: Array) -> Self:
        """Return the same objective, with all but the ``chosen`` columns treated as constant."""
        if len(chosen) == self.rows.n_columns:
            return self
        spread = np.zeros(self.rows.n_columns)
        spread[chosen] = self.columns.spread[chosen]
        return replace(self, columns=self.columns._replace(spread=spread))

    @cached_property
    def hessian_dtype(self) -> type:
        """Float32 if the penalty outweighs that type's rounding in a Hessian, or else float64."""
        variance = self.columns.spread[self.columns.varying] ** 2
        in_range = (variance > 1e-20) & (variance < 1e20)
        is_damped = self.ridge[self.columns.varying] > _FLOAT32_NOISE * variance
        is_bounded = not isinstance(self.loss, Tweedie)  # A log loss's curvature is at most 1/4.
        return np.float32 if is_bounded and np.all(in_range & is_damped) else np.float64

    @cached_property
    def rough(self) -> Self | None:
        """The same objective with products in float32, if they are quicker and nearly as good.

        Their rounding grows with a column's size, and only the penalty damps it in every direction.
        """
        rows, loss, size = self.rows, self.loss, self.columns.size
        if not isinstance(loss, Multinomial) or rows.is_sparse or rows.dtype != np.float32:
            return None
        is_large = rows.n_columns >= _MIN_ROUGH_COLUMNS and rows.n_values >= _MIN_ROUGH_VALUES
        is_quicker = is_large and loss.n_outputs <= _MAX_ROUGH_CLASSES
        is_damped = (self.ridge > _FLOAT32_NOISE * size**2)[self.columns.varying].all()
        is_sound = is_damped and size.max() < 1e10 and self.hessian_dtype == np.float32
        return replace(self, is_rough=True) if is_quicker and is_sound else None

    @cached_property
    def leverage(self) -> Array | None:
        """Each row's rough part in a Hessian, for a penalised loss over dense rows in memory."""
        if self.rows.is_sparse or not self.rows.in_memory or self.hessian_dtype != np.float32:
            return None
        return standard_lengths(self.rows, self.columns) + 1  # for the column of ones

    @cached_property
    def covariance(self) -> Array:
        """The second moments of the centred columns and the column of ones, for a Hessian.

        Where the rows are very many they come from a sample, if the penalty covers what it misses.
        """
        rows, moments = self.rows, np.eye(self.rows.n_columns + 1)
        size = _COVARIANCE_ROWS_PER_COLUMN * len(moments)
        is_large = rows.n_rows > 3 * size and rows.n_columns >= _MIN_SAMPLED_COLUMNS
        if is_large and self.leverage is not None:
            moments[:-1, :-1] = sampled_gram(rows, self.columns.mean, self.leverage, size)
        else:
            moments[:-1, :-1] = gram(rows, self.columns.mean, self.hessian_dtype)
        moments[:-1, :-1] /= rows.total_weight
        return moments

    def unpack(self, parameters: Array) -> tuple[Array, Array]:
        """Return the coefficients, and the intercepts that go with uncentred columns."""
        coef = np.ascontiguousarray(parameters[:, :-1])
        return coef, parameters[:, -1] - coef @ self.columns.mean

    def evaluate(self, parameters: Array) -> tuple[float, Array]:
        """Return the value and the gradient. Asking twice for one point costs only one pass."""
        if (key := parameters.tobytes()) not in self._last:
            self._last.clear()
            self._last[key] = self._evaluate(parameters)
        value, gradient = self._last[key]
        return value, gradient.copy()

    @cached_property
    def _last(self) -> dict[bytes, tuple[float, Array]]:
        return {}

    def _evaluate(self, parameters: Array) -> tuple[float, Array]:
        coef, intercept = self.unpack(parameters)
        model = self.loss, coef, intercept
        sums = self.rows.reduce(_loss_sums, *model, self.is_rough, combine=add_each)
        value, in_coef, in_intercept = (part / self.rows.total_weight for part in sums)
        in_coef += self.ridge * coef - np.outer(in_intercept, self.columns.mean)
        gradient = np.column_stack([in_coef, in_intercept]) * self.free
        return value + float((self.ridge * coef**2).sum()) / 2, gradient


def block_scores(block: Block, coef: Array, intercept: Array) -> Array:
    """Return a block's scores, with a row for each output."""
    return scores(block.X, coef) + intercept[:, None]


def _loss_sums(
    block: Block, loss: Loss, coef: Array, intercept: Array, is_rough: bool
) -> tuple[float, Array, Array]:
    """Return a block's summed loss, and its gradients in the coefficients and the intercepts."""
    if is_rough:
        return softmax_sums(block, coef, intercept, block.X.dtype)
    is_dense_softmax = isinstance(loss, Multinomial) and not sparse.issparse(block.X)
    if is_dense_softmax and suits_kernel(block.X, coef):
        return softmax_sums(block, coef, intercept, np.float64)
    losses, derivatives = loss.evaluate(block_scores(block, coef, intercept), block.y)
    derivatives *= block.weight
    return float(losses @ block.weight), combinations(block.X, derivatives), derivatives.sum(axis=1)
