"""Quantile and Huber regression, on which a far target has no more pull than a near one."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.docstrings import shared_docs
from manifit._core.linear_model import LINEAR_DOCS
from manifit._core.refit import all_or_nothing
from manifit._core.sources import offset_rows
from manifit._core.stored import stored
from manifit._core.validation import check_number
from manifit._linear.base import LinearRegressor
from manifit._linear.parameters import check_stopping
from manifit._optim.design import Design
from manifit._optim.robust.huber import huber_regression
from manifit._optim.robust.problem import RobustFit, design_of
from manifit._optim.robust.quantile import quantile_regression
from manifit._runtime.arrays import MatrixLike
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import by_caller
from manifit._runtime.threads import serial_blas, use_threads


class RobustRegressor(LinearRegressor):
    """The base of the regressors whose loss grows only linearly."""

    alpha: float
    fit_intercept: bool
    max_iter: int
    tol: float

    _fits_by_block = True

    def _design(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Design:
        """Check the shared parameters and the data, and return the design."""
        check_stopping(self)
        check_number("alpha", self.alpha)
        # These rows have one target, which may be any number. Their offsets are not used.
        rows = offset_rows(X, y, sample_weight, None, self, lambda y: None)
        return design_of(rows, self.fit_intercept)

    def _record(self, fit: RobustFit) -> None:
        self.coef_, self.intercept_, self.n_iter_ = fit.coef, fit.intercept, fit.n_iter
        remedy = "raise max_iter" if fit.n_iter >= self.max_iter else "raise alpha or tol"
        self._set_certificate("duality gap", fit.gap, self.tol, fit.n_iter, remedy)

    def _why_no_summary(self) -> str:
        other = by_caller("LinearRegression", "--model linear")
        return (
            "its loss is not a likelihood, so the usual standard errors do not hold, and no others "
            f"are computed; bootstrap the fit, or use {other}"
        )


@shared_docs(LINEAR_DOCS)
class QuantileRegressor(RobustRegressor):
    """Regression for a quantile of the target, such as its median, with an L1 penalty.

        minimise  mean pinball loss of y - Xw - b  +  alpha Σ |w|

    The pinball loss is ``quantile`` times a positive residual, and ``quantile - 1`` times a
    negative one. Where several answers are equally good, the fit is one between the extremes.

    Parameters
    ----------
    quantile : float, default=0.5
        The share of the targets that should lie below their predictions, between 0 and 1.
    alpha : float, default=1.0
        The strength of the penalty. The default removes every standardised column, so lower it.
        With 0, a column that is a combination of others gets a coefficient of 0.
    solver : str, default="highs"
        Accepted from scikit-learn code, with no effect: the solver is an interior-point method.
    solver_options : dict, default=None
        Accepted from scikit-learn code, with no effect.
    max_iter : int, default=1000
        The most steps that the solver takes.
    tol : float, default=1e-6
        The largest duality gap to accept, as a share of the objective with no coefficients.

    Attributes
    ----------
    coef_, intercept_
    n_iter_ : int
        The number of steps that the solver took.
    certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Portnoy, S. and Koenker, R. (1997). The Gaussian hare and the Laplacian tortoise: computability
    of squared-error versus absolute-error estimators. Statistical Science, 12(4), 279-300.

    Examples
    --------
    >>> from manifit import QuantileRegressor
    >>> model = QuantileRegressor(alpha=0).fit([[0], [1], [2], [3], [4]], [1, 3, 500, 7, 9])
    >>> model.coef_.round(6)
    array([2.])
    """

    _stored = stored("coef_", "intercept_", "n_iter_", "certificate_")

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "highs",
        solver_options: dict[str, Any] | None = None,
        max_iter: int = 1000,
        tol: float = 1e-6,
        n_jobs: int | None = None,
    ) -> None:
        self.quantile = quantile
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.solver_options = solver_options
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the coefficients."""
        check_number("quantile", self.quantile, -np.inf)
        if not 0 < self.quantile < 1:
            raise InputError(f"quantile is {self.quantile}, but it must be above 0 and below 1")
        with use_threads(self.n_jobs), serial_blas():
            design = self._design(X, y, sample_weight)
            quantile, alpha = float(self.quantile), float(self.alpha)
            fit = quantile_regression(design, quantile, alpha, self.tol, self.max_iter)
        self._record(fit)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # The default penalty leaves only the intercept.
        return tags


@shared_docs(LINEAR_DOCS)
class HuberRegressor(RobustRegressor):
    """Regression that squares small residuals, but counts large ones only by their size.

        minimise  Σ (s + s H((y - Xw - b) / s))  +  alpha Σ w²

    H(z) is z² up to ``epsilon``, and goes on as a straight line. The scale s is fitted too, so
    ``epsilon`` does not depend on the target's units.

    Parameters
    ----------
    epsilon : float, default=1.35
        The size of residual, in scales, beyond which a row is an outlier. It is at least 1, which
        gives the median. A large value gives least squares.
    max_iter : int, default=100
        The most steps that the solver takes.
    alpha : float, default=0.0001
        The strength of the penalty. With 0, a column that is a combination of others gets a
        coefficient of 0.
    tol : float, default=1e-5
        The largest duality gap to accept, as a share of the objective with no coefficients.

    Attributes
    ----------
    coef_, intercept_
    scale_ : float
        The scale s. It is nearly zero if about half of the rows, or more, are fitted exactly.
    outliers_ : ndarray of shape (n_samples,)
        A mask of the fitted rows whose residual is larger than ``epsilon * scale_``.
    n_iter_ : int
        The number of steps that the solver took.
    certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Owen, A. B. (2007). A robust hybrid of lasso and ridge regression. Contemporary Mathematics,
    443, 59-72.

    Examples
    --------
    >>> from manifit import HuberRegressor
    >>> model = HuberRegressor().fit([[0], [1], [2], [3], [4]], [1, 3, 500, 7, 9])
    >>> model.coef_.round(3), model.outliers_
    (array([2.]), array([False, False,  True, False, False]))
    """

    _stored = stored("coef_", "intercept_", "scale_", "outliers_", "n_iter_", "certificate_")

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        max_iter: int = 100,
        alpha: float = 0.0001,
        warm_start: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-5,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.max_iter = max_iter
        self.alpha = alpha
        self.warm_start = warm_start
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the coefficients and the scale."""
        check_number("epsilon", self.epsilon, 1)
        with use_threads(self.n_jobs), serial_blas():
            design = self._design(X, y, sample_weight)
            is_warm = self.warm_start and len(getattr(self, "coef_", ())) == design.rows.n_columns
            start = (self.coef_, self.intercept_) if is_warm else None
            fit, self.scale_, self.outliers_ = huber_regression(
                design, float(self.epsilon), float(self.alpha), start, self.tol, self.max_iter
            )
        self._record(fit)
        return self
