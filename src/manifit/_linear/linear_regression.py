"""Ordinary and weighted least squares."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from manifit._core.docstrings import shared_docs
from manifit._core.lazy import row_by_row
from manifit._core.linear_model import LINEAR_DOCS
from manifit._core.refit import all_or_nothing
from manifit._core.sources import regression_rows
from manifit._core.stored import stored
from manifit._core.validation import check_choice, check_new_rows, check_number, check_weights
from manifit._linear.base import INFERENCE_DOCS, MULTI_OUTPUT_DOCS, LinearRegressor, warn_of_rank
from manifit._linear.inference.evidence import Sample
from manifit._linear.inference.models import LeastSquaresEvidence
from manifit._linear.summary import Summary
from manifit._optim.least_squares import MAX_SPARSE_FACTOR, least_squares
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.threads import use_threads


@shared_docs(MULTI_OUTPUT_DOCS, LINEAR_DOCS, INFERENCE_DOCS)
class LinearRegression(MultiOutputMixin, LinearRegressor):
    """Ordinary least squares, solved to the last digits that the data determines.

        minimise  |y - Xw - b|²

    If the columns are dependent, it warns, names them, and gives the solution of least norm. A
    column's units affect neither that judgement nor the accuracy. :meth:`summary` gives the
    coefficients' p-values, and :meth:`predict_interval` the uncertainty of a prediction.

    Parameters
    ----------
    tol : float, default=1e-6
        The largest gradient norm to accept. That is the distance of the fitted values from the
        best ones, relative to the spread of y. The solver goes well beyond it where it can.
    positive : bool, default=False
        Whether to forbid negative coefficients. Such a fit has no p-values.

    Attributes
    ----------
    coef_, intercept_
    rank_ : int or None
        The rank of the centred X. It is None for sparse data of over 2,500 columns, unless
        ``positive`` is set.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of the centred X, which are computed when asked for.
    certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Björck, Å. (1967). Iterative refinement of linear least squares solutions I. BIT, 7(4), 257-278.

    MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent covariance matrix
    estimators with improved finite sample properties. Journal of Econometrics, 29(3), 305-325.

    Examples
    --------
    >>> from manifit import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_, float(model.intercept_), model.certificate_.converged
    (array([2.]), 1.0, True)
    """

    _stored = stored(
        "coef_",
        "intercept_",
        "rank_",
        "certificate_",
        evidence="_evidence",
        n_rows="_n_rows",
        clustered_errors="_clustered",
    )
    _is_least_squares = True
    _fits_by_block = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the coefficients."""
        check_number("tol", self.tol)
        with use_threads(self.n_jobs):
            rows, flat = regression_rows(X, y, sample_weight, self)
            fit = least_squares(rows, self.fit_intercept, self.tol, self.positive)
        self._set_coefficients(fit.coef, fit.intercept, flat)
        self._n_rows = rows.n_rows
        self._evidence = None
        if fit.factor:
            sample = Sample.of(rows, fit.columns, fit.factor, self.fit_intercept)
            log_weights = rows.reduce(lambda b: float(np.log(b.weight[b.weight > 0]).sum()))
            self._evidence = LeastSquaresEvidence(
                sample, fit.residual_squares, fit.total_squares, log_weights
            )
        self.rank_ = fit.factor.rank if fit.factor else None
        if fit.rank_deficient:
            warn_of_rank(self, fit.factor, least_norm=fit.least_norm)
        remedy = "centre the columns, drop those that nearly repeat others, or raise tol"
        self._set_certificate("gradient norm", fit.gradient_norm, self.tol, fit.n_iter, remedy)
        return self

    def summary(
        self,
        X: MatrixLike = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        robust: bool | str | None = None,
        level: float = 0.95,
        output: int | None = None,
        cluster: Any = None,
    ) -> Summary:
        """Return the coefficients' standard errors, t tests and confidence intervals.

        Sample weights count as inverse variances. A term that the data does not determine gets NaN.

        Parameters
        ----------
        robust : bool or {"HC0", "HC1", "HC2", "HC3"}, default=None
            The kind of standard error that stays valid when the noise's variance differs from row
            to row. True means ``"HC3"``, and None gives the classical errors.

        Examples
        --------
        >>> from manifit import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [2, 1, 4, 3, 7]
        >>> LinearRegression().fit(X, y).summary().std_err.round(3)
        array([1.579, 0.476])
        """
        evidence = self._checked_evidence().of_output(output)
        return self._summary(evidence, robust, cluster, level, X, y, sample_weight)

    @row_by_row
    def predict_interval(
        self,
        X: MatrixLike,
        level: float = 0.95,
        *,
        kind: str = "prediction",
        sample_weight: ArrayLike | None = None,
        output: int | None = None,
    ) -> Array:
        """Return an interval for each row's target, or for that target's mean.

        If a row breaks a relation that held among collinear columns, its interval is infinite.

        Parameters
        ----------
        kind : {"prediction", "confidence"}, default="prediction"
            A prediction interval holds a new observation, and a confidence interval its mean.
        sample_weight : array-like of shape (n_samples,), default=None
            The new observations' weights, as inverse variances, for a prediction interval.
        """
        check_choice("kind", kind, ("prediction", "confidence"))
        evidence = self._checked_evidence().of_output(output)
        fitted = self._scores(X)[:, [evidence.output]]
        X = check_new_rows(X, self)
        with np.errstate(divide="ignore"):
            noise = 1 / check_weights(sample_weight, len(fitted)) if kind == "prediction" else 0.0
        return fitted + np.outer(evidence.half_widths(self, X, level, noise), [-1, 1])

    def _gives_p_values(self) -> bool:
        return super()._gives_p_values() and not self.positive

    def _why_no_summary(self) -> str:
        if self.positive:
            return super()._why_no_summary()
        return f"sparse data of over {MAX_SPARSE_FACTOR:,} columns is not factored"

    @property
    def singular_(self) -> Array:
        """The singular values of the centred X."""
        if self._evidence is None:
            raise AttributeError("singular_ needs a fit, of at most 2,500 columns if sparse")
        values = np.zeros(min(self._n_rows, self.n_features_in_))
        root = self._evidence.sample.factor.full_root
        values[: self.rank_] = np.linalg.svd(root, compute_uv=False)
        return values
