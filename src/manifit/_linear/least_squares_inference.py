"""Standard errors and intervals for least squares. Weights count as inverse variances."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from manifit._core.stored import stored
from manifit._core.validation import check_number
from manifit._linear.inference import (
    EXACT_NOTE,
    FitStatistics,
    Sample,
    quantile,
    require_fitted_rows,
    summarise,
)
from manifit._linear.sandwich import Clusters, RobustErrors, robust_errors
from manifit._linear.summary import Summary
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError

# Each kind of robust error divides a residual by this power of 1 - leverage. HC3 is the default.
LEVERAGE_POWERS = {"HC3": 1.0, "HC2": 0.5, "HC1": 0.0, "HC0": 0.0}


def _terms(model: Any, k: int) -> Array:
    """Return output k's intercept, followed by its coefficients."""
    return np.append(np.atleast_1d(model.intercept_)[k], np.atleast_2d(model.coef_)[k])


@dataclass(frozen=True)
class LeastSquaresEvidence:
    """The sums that a summary needs. The two sums of squares have a value for each output."""

    sample: Sample
    residual_squares: Array
    total_squares: Array
    log_weights: float  # the sum of the positive weights' logarithms

    _stored = stored("sample", "residual_squares", "total_squares", "log_weights")

    @property
    def _df(self) -> int:
        """The residual degrees of freedom."""
        return self.sample.n_rows - self.sample.n_parameters

    @property
    def _unit_root(self) -> Array:
        """The root of the parameters' covariance, for noise of unit variance."""
        factor = self.sample.factor
        root = np.eye(self.sample.n_parameters) / np.sqrt(self.sample.total_weight)
        inverse = linalg.solve_triangular(factor.root, np.eye(factor.rank))
        root[: factor.rank, : factor.rank] = inverse
        return root

    def checked_output(self, output: int | None) -> int:
        """Return the position of the target in question."""
        count = len(self.residual_squares)
        if output is None and count > 1:
            raise InputError(
                f"the model has {count} targets; pick one with output=0 to {count - 1}"
            )
        check_number("output", output or 0, 0, count - 1, integer=True)
        return output or 0

    def _rounding(self, model: Any, k: int) -> float:
        """Return the norm of the residuals that rounding the fitted values can leave."""
        size = abs(_terms(model, k)) @ np.append(1, self.sample.column_sizes)
        return float(1e-15 * size * np.sqrt(self.sample.total_weight))

    def robust_errors(
        self,
        kind: str,
        clusters: Clusters | None,
        X: Matrix,
        residuals: Array,
        weight: Array,
        k: int,
        model: Any,
    ) -> RobustErrors:
        """Return White's covariance, which allows each row its own variance."""
        fitted_norm, given_norm = np.sqrt([self.residual_squares[k], weight @ residuals**2])
        require_fitted_rows(
            abs(given_norm - fitted_norm) <= 1e-6 * fitted_norm + 100 * self._rounding(model, k)
            and np.count_nonzero(weight) == self.sample.n_rows
            and abs(weight.sum() / self.sample.total_weight - 1) <= 1e-9
        )
        df = max(self._df, 1)
        weighted, deviation = (residuals * weight)[None], fitted_norm / np.sqrt(df)
        sample, root, power = self.sample, self._unit_root, LEVERAGE_POWERS[kind]
        meat = sample.meat(X, weighted, root, clusters, power, weight, deviation)
        return robust_errors(root, meat, kind, clusters, sample.n_rows, sample.n_parameters)

    def summary(self, model: Any, k: int, level: float, robust: RobustErrors | None) -> Summary:
        """Return the summary of output k."""
        n, df, squares = self.sample.n_rows, self._df, self.residual_squares[k]
        exact, constant = np.sqrt([squares, self.total_squares[k]]) <= self._rounding(model, k)
        with np.errstate(divide="ignore", invalid="ignore"):
            unexplained = np.nan if constant else squares / self.total_squares[k]
            likelihood = (self.log_weights - n * (np.log(2 * np.pi * squares / n) + 1)) / 2
        adjusted = 1 - unexplained * (n - self.sample.fit_intercept) / df if df > 0 else np.nan
        statistics = FitStatistics(
            title="Least squares",
            r_squared=float(1 - unexplained),
            adjusted_r_squared=float(adjusted),
            log_likelihood=float(likelihood),
            n_rows=n,
            distribution="t",
        )
        root: Array | RobustErrors | None = None
        if df <= 0:
            notes = ["There are no more rows than coefficients, so no error can be estimated."]
        elif constant:
            notes = ["The target is constant, so there is nothing to test."]
        elif robust:
            root, notes = robust, []
        else:
            deviation = np.sqrt(squares / df)
            root = self._unit_root * deviation
            notes = [f"Residual standard error {deviation:.5g}, on {df:,} degrees of freedom."]
        if exact and root is not None:
            notes.append(EXACT_NOTE)
        if not self.sample.fit_intercept:
            notes.append("With no intercept, R² is measured from 0.")
        terms = _terms(model, k)[None]
        return summarise(model, self.sample, terms, root, statistics, level, notes, [])

    def half_widths(self, X: Matrix, k: int, level: float, noise: Array | float) -> Array:
        """Return half the width of each row's interval.

        ``noise`` is the variance of a row's own noise, relative to that of a row of weight 1.
        """
        if self._df <= 0:
            return np.full(X.shape[0], np.inf)
        spread = np.sqrt(self.sample.standard_errors(X, self._unit_root) ** 2 + noise)
        scale = quantile(level, self._df) * np.sqrt(self.residual_squares[k] / self._df)
        # An infinite interval stays infinite even after an exact fit, whose scale is zero.
        return np.multiply(spread, scale, out=spread, where=np.isfinite(spread))
