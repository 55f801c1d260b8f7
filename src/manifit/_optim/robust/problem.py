"""The one problem of which quantile and Huber regression are both cases, and its duality gap.

    minimise  mean of max(u r - s u² / 2) over low ≤ u ≤ high  +  s / 2  +  l1 |w|₁  +  l2 |w|² / 2

Here r is a row's residual, and its *multiplier* u is the loss's slope there. Quantile regression
fixes the scale s at zero, and has high = 1 + low = the quantile. Huber's has high = -low = epsilon,
and minimises over s too. An L1 penalty is one more row for each column, with a target of zero.

The solvers' *parameters* are coefficients of standardised columns, followed by any intercept. The
target is centred, and divided by its typical size.
"""

from collections.abc import Callable
from functools import partial
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from manifit._losses.regression import Huber, Quantile, weighted_quantile
from manifit._optim.design import Design, some_columns
from manifit._optim.factor import factorise
from manifit._rows.moments import bordered_gram
from manifit._rows.rows import Block, HeldRows, PerRow, Rows, dense
from manifit._runtime.arrays import Array
from manifit._runtime.caching import cached_property
from manifit._runtime.memory import require_memory
from manifit._runtime.threads import thread_count

LEAST_SCALE = 1e-10  # Smaller residuals are the solvers' own errors, so they mark no outlier.
_MAX_CONDITION = 1e3  # A Gram matrix squares this, and the rows' curvatures then worsen it.
# A column that differs from a combination of others by less than this share of its spread is left
# out. The difference is usually a file's rounding, and fitting it would cancel most digits.
_LEAST_UNEXPLAINED = 1e-8
_MIN_CONVERTED = 1 << 20  # With fewer values, dense products are quick enough.


class RobustFit(NamedTuple):
    """An answer in the data's units. Its gap is a share of the objective with no coefficients."""

    coef: Array
    intercept: float
    gap: float
    n_iter: int


def design_of(rows: Rows, fit_intercept: bool) -> Design:
    """Return the design. Dense rows that are mostly zeros, as indicators are, are made sparse."""
    design = Design(rows, fit_intercept)
    if rows.is_sparse or not rows.in_memory or rows.n_values < _MIN_CONVERTED:
        return design
    needs_centring = (np.abs(design.mean) * design.inverse_spread > 100).any()
    sample = rows.whole[:: rows.n_rows // 1000 + 1]
    if needs_centring or 8 * np.count_nonzero(sample) > sample.size:
        return design
    return Design(HeldRows(rows.stack(_as_sparse), rows.y, rows.weight), fit_intercept)


def _as_sparse(block: Block) -> sparse.csr_array:
    X = block.X
    places = np.flatnonzero(X != 0)  # This is several times quicker than SciPy's conversion.
    starts = np.searchsorted(places, np.arange(len(X) + 1) * X.shape[1]).astype(np.int32)
    columns = (places % X.shape[1]).astype(np.int32)
    return sparse.csr_array((X.take(places).astype(np.float64), columns, starts), X.shape)


def require_gram_memory(side: int) -> None:
    """Refuse a problem whose Gram matrices, a few for each thread, cannot fit in memory."""
    require_memory(8 * side**2 * (4 + 3 * thread_count()), f"a solver for {side:,} columns")


def independent_columns(design: Design) -> tuple[Array, Array | None]:
    """Return a basis of the columns and, if it is ill-conditioned, a matrix that whitens it."""
    rows = design.rows
    side = min(rows.n_rows, rows.n_columns)
    require_memory(32 * side * rows.n_columns, f"finding the rank of {rows.n_columns:,} columns")
    factor = factorise(rows, design.columns)
    root = factor.root * design.inverse_spread[factor.basis] / np.sqrt(rows.total_weight)
    distinct = np.abs(root.diagonal()) > _LEAST_UNEXPLAINED
    basis, root = factor.basis[distinct], root[:, distinct]
    if not len(basis) or np.linalg.cond(root) < _MAX_CONDITION:
        return np.sort(basis), None
    inverse = lapack.dtrtri(np.linalg.qr(root, mode="r"))[0]
    return basis, design.inverse_spread[basis, None] * inverse


def cholesky_solver(matrix: Array) -> Callable[[Array], Array]:
    """Return a solver for a semidefinite matrix, whose diagonal is raised until it factorises."""
    if not len(matrix):
        return np.copy
    diagonal = np.diag(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    for share in np.logspace(-15, 0, 16):
        root, failed = lapack.dpotrf(matrix + share * diagonal)
        if not failed:
            break
    return partial(linalg.cho_solve, (root, False), check_finite=False)


def best_scale(residuals: Array, shares: Array, epsilon: float, guess: float = np.inf) -> float:
    """Return the scale s at which the mean of min(r² / s², epsilon²) is 1, or else the least one.

    That mean is concave and piecewise linear in 1 / s², so Newton's method finds it exactly.
    """
    squares, variance = residuals**2, guess**2
    weighted = shares * squares
    for _ in range(100):
        inside = squares <= epsilon**2 * variance
        room = 1 - epsilon**2 * np.einsum("i,i", shares, ~inside)
        if room <= 1e-12 and variance != guess**2:
            break  # Only an epsilon of 1 leads here, where every smaller scale is as good.
        last = variance
        variance = np.einsum("i,i", weighted, inside) / room if room > 1e-12 else np.inf
        if variance == last or variance <= LEAST_SCALE**2:
            break
    return max(float(np.sqrt(variance)), LEAST_SCALE)


def _quantile(values: Array, shares: Array, level: float) -> float:
    if shares.min() == shares.max():  # Without weights, there is no need to sort.
        return float(np.quantile(values, level, method="inverted_cdf"))
    return weighted_quantile(values, shares, level)


def _block_gram(
    block: Block, weight: Array, chosen: Array, mean: Array, rotation: Array | None
) -> Array:
    X = some_columns(block.X, chosen)
    if rotation is not None:
        X, mean = (dense(X) - mean) @ rotation, np.zeros(rotation.shape[1])
    return bordered_gram(X, mean, weight)


class RobustProblem:
    """The problem on the ``chosen`` columns, with a ``quantile`` or else with an ``epsilon``.

    ``alpha`` is l1 for a quantile, and l2 otherwise. A ``rotation`` maps the parameters to the
    coefficients, in place of the columns' spreads. With a penalty it must be orthonormal.
    Vectors have a value for each row of positive weight, followed by the L1 penalty's rows.
    """

    def __init__(
        self,
        design: Design,
        chosen: Array,
        rotation: Array | None,
        alpha: float,
        *,
        quantile: float = 0.5,
        epsilon: float = 0.0,
    ) -> None:
        self.design, self.chosen, self.rotation = design, chosen, rotation
        self.quantile, self.epsilon = quantile, epsilon
        self._kept = slice(None) if design.shares.all() else np.flatnonzero(design.shares)
        y, shares = design.rows.y[self._kept, 0], design.shares[self._kept]
        self._centre = _quantile(y, shares, quantile) if design.fit_intercept else 0.0
        y = y - self._centre
        self.unit = _quantile(np.abs(y[y != 0]), shares[y != 0], 0.5) if y.any() else 1.0
        factors = design.inverse_spread[chosen] if rotation is None else np.ones(rotation.shape[1])
        self._factors = np.append(factors, np.ones(int(design.fit_intercept)))
        self.n_rows, self.n_coef, self.size = len(y), len(factors), len(self._factors)
        require_gram_memory(self.size)
        self.ridge = np.zeros(self.size)
        self.n_penalised = self.n_coef if alpha and not epsilon else 0
        self.y, self.shares = np.append(y / self.unit, np.zeros(self.n_penalised)), shares
        self.low: Array | float = -epsilon
        self.high: Array | float = epsilon
        if epsilon:
            self.ridge[: self.n_coef] = alpha * self.unit * factors**2
        else:
            # The absolute value is twice the pinball loss of the median.
            self.shares = np.append(shares, 2 * alpha * factors[: self.n_penalised])
            self.high = np.repeat([quantile, 0.5], [self.n_rows, self.n_penalised])
            self.low = self.high - 1

    def _coef(self, parameters: Array) -> Array:
        values = (parameters * self._factors)[: self.n_coef]
        coef = np.zeros(self.design.rows.n_columns)
        coef[self.chosen] = values if self.rotation is None else self.rotation @ values
        return coef

    def _by_row(self, values: Array) -> Array:
        """Return a value for each row of the data, which is zero where the weight is."""
        if isinstance(self._kept, slice):
            return values[: self.n_rows]
        spread = np.zeros(self.design.rows.n_rows)
        spread[self._kept] = values[: self.n_rows]
        return spread

    def scores(self, parameters: Array) -> Array:
        """Return each row's fitted value."""
        scores = self.design.scores(self._coef(parameters)[None])[0, self._kept]
        return np.append(scores + parameters[self.n_coef :].sum(), parameters[: self.n_penalised])

    def column_totals(self, values: Array) -> Array:
        """Return the sum of the values times each centred column of X, chosen or not."""
        return self.design.total(self._by_row(values)[None])[0]

    def total(self, values: Array) -> Array:
        """Return the product of the values with the transpose of ``scores``."""
        sums = self.column_totals(values)[self.chosen]
        sums = sums if self.rotation is None else sums @ self.rotation
        sums = np.append(sums, values[: self.n_rows].sum())[: self.size] * self._factors
        sums[: self.n_penalised] += values[self.n_rows :]
        return sums

    def hessian(self, curvatures: Array) -> Array:
        """Return the Gram matrix of the rows with these weights, plus the L2 penalty's Hessian."""
        columns = self.chosen, self.design.mean[self.chosen], self.rotation
        weight = PerRow(self._by_row(curvatures))
        sums = self.design.rows.reduce(_block_gram, weight, *columns, combine=iadd, coarse=True)
        diagonal = self.ridge.copy()
        diagonal[: self.n_penalised] += curvatures[self.n_rows :]
        factors = np.outer(self._factors, self._factors)
        return sums[: self.size, : self.size] * factors + np.diag(diagonal)

    @cached_property
    def least_squares(self) -> Callable[[Array], Array]:
        """A solver for the Hessian in which every row has a curvature of 1."""
        return cholesky_solver(self.hessian(self.shares))

    def nearest(self, coef: Array, intercept: float) -> Array:
        """Return the parameters whose fitted values are nearest to this model's, with no L1."""
        level = intercept + self.design.mean @ coef - self._centre
        if self.rotation is None and not np.delete(coef, self.chosen).any():
            return np.append(coef[self.chosen], level)[: self.size] / self._factors / self.unit
        scores = self.design.scores(coef[None])[0, self._kept] + level
        return self.least_squares(self.total(self.shares * scores / self.unit))

    def objective(self, parameters: Array, residuals: Array, scale: float = np.inf) -> float:
        """Return the objective at the best scale, of which ``scale`` is a guess."""
        n = self.n_rows
        if not self.epsilon:
            losses = Quantile(0, self.quantile).evaluate(np.zeros((1, n)), residuals[:n])[0]
            return float(self.shares[:n] @ losses + self.shares[n:] @ np.abs(residuals[n:]) / 2)
        scale = best_scale(residuals, self.shares, self.epsilon, scale)
        losses = Huber(self.epsilon * scale).evaluate(np.zeros((1, n)), residuals)[0]
        return float(self.shares @ losses / scale + (scale + self.ridge @ parameters**2) / 2)

    @cached_property
    def null_objective(self) -> float:
        """The objective with no coefficients."""
        return self.objective(np.zeros(self.size), self.y)

    def lower_bound(self, parameters: Array, multipliers: Array) -> float:
        """Return the dual objective at a feasible point near these multipliers.

        A projection makes them satisfy the dual's equations, and shrinking them towards zero then
        brings them within its bounds. Any such point's objective is below the optimum.
        """
        step = self.least_squares(self.total(self.shares * multipliers) - self.ridge * parameters)
        u = multipliers - self.scores(step)
        length = np.sqrt(self.shares @ u**2) if self.epsilon else 0.0
        shrink = 1 / max(1.0, (u / self.high).max(), (u / self.low).max(), length)
        penalty = self.ridge @ (shrink * (parameters + step)) ** 2 / 2
        return max(float(shrink * (self.shares * u) @ self.y - penalty), 0.0)

    def answer(self, parameters: Array, objective: float, bound: float, n_iter: int) -> RobustFit:
        """Return the fit. It has no coefficients if that is as good, as many ties can make it."""
        if self.null_objective <= objective:
            parameters, objective = np.zeros(self.size), self.null_objective
        coef = self._coef(parameters) * self.unit
        level = self._centre + self.unit * parameters[self.n_coef :].sum()
        gap = max(objective - bound, 0.0) / self.null_objective if self.y.any() else 0.0
        return RobustFit(coef, level - self.design.mean @ coef, gap, n_iter)
