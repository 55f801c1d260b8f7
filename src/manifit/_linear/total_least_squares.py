"""Regression with errors in the columns as well as in the target."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.docstrings import shared_docs
from manifit._core.linear_model import LINEAR_DOCS
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_matrix, check_number, check_one_target, check_weights
from manifit._linear.base import LinearRegressor, warn_of_rank
from manifit._linear.parameters import check_numbers
from manifit._optim.total_least_squares import total_least_squares
from manifit._rows.rows import HeldRows
from manifit._runtime.arrays import MatrixLike
from manifit._runtime.errors import InputError
from manifit._runtime.threads import use_threads


@shared_docs(LINEAR_DOCS)
class TotalLeastSquares(LinearRegressor):
    """The plane nearest to the points when X is measured with error too (Deming regression).

    Ordinary regression measures errors along y alone, and noise in X flattens its slope. This
    measures them at right angles, as PCA does. Use it to estimate a relation, such as that between
    two instruments; to predict y from a noisy X, ordinary regression is better.

    Parameters
    ----------
    variance_ratio : float or array-like of shape (n_features,), default=1.0
        The variance of y's error divided by that of each column's error. The answer depends on it,
        and so on the units. As it grows, the fit becomes ordinary least squares.
    fit_intercept : bool, default=True
        Whether to fit an intercept. Without one, the plane passes through the origin.
    tol : float, default=1e-6
        The largest gradient norm to accept. That is the distance of the fitted values from the
        best ones, relative to the spread of y.

    Attributes
    ----------
    coef_, intercept_, certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Golub, G. H. and Van Loan, C. F. (1980). An analysis of the total least squares problem. SIAM
    Journal on Numerical Analysis, 17(6), 883-893.

    Examples
    --------
    >>> from manifit import TotalLeastSquares
    >>> TotalLeastSquares().fit([[1], [2], [3], [4], [5]], [2, 1, 4, 3, 7]).coef_.round(4)
    array([1.5702])
    """

    _stored = stored("coef_", "intercept_", "certificate_")

    def __init__(
        self,
        variance_ratio: Any = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
    ) -> None:
        self.variance_ratio = variance_ratio
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the plane that is nearest to the points (X, y)."""
        ratios = check_numbers("variance_ratio", self.variance_ratio, above=True)
        check_number("tol", self.tol)
        with use_threads(self.n_jobs):
            X = check_matrix(X, self)
            y = check_one_target(y, X.shape[0], self)
            if len(ratios) not in (1, X.shape[1]):
                raise InputError(
                    f"variance_ratio has {len(ratios)} values, but X has {X.shape[1]} columns"
                )
            rows = HeldRows(X, y[:, None], check_weights(sample_weight, len(y)))
            ratios = np.broadcast_to(ratios, X.shape[1])
            plane = total_least_squares(rows, ratios, self.fit_intercept)
        if plane.factor.rank < X.shape[1]:
            warn_of_rank(self, plane.factor, least_norm=True)
        self.coef_, self.intercept_ = plane.coef, plane.intercept
        remedy = "put the columns on one scale, or raise variance_ratio"
        self._set_certificate("gradient norm", plane.gradient_norm, self.tol, 1, remedy)
        return self

    def _why_no_summary(self) -> str:
        return "the usual standard errors assume that X is exact; bootstrap the rows instead"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # It does not minimise the error of its predictions.
        return tags
