"""The lasso and the elastic net."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import MultiOutputMixin

from manifit._core.docstrings import shared_docs
from manifit._core.linear_model import LINEAR_DOCS
from manifit._core.refit import all_or_nothing
from manifit._core.sources import regression_rows
from manifit._core.stored import stored
from manifit._core.validation import check_number
from manifit._linear.base import MULTI_OUTPUT_DOCS, LinearRegressor
from manifit._linear.parameters import check_factors, check_stopping
from manifit._optim.design import Design
from manifit._optim.elastic_net import ElasticNetProblem
from manifit._optim.penalties import Penalty
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.threads import use_threads

REMEDY = "raise max_iter or alpha, or put the columns on one scale"


class SparseRegressor(LinearRegressor):
    """The base of the lasso and the elastic net, with a fixed or a cross-validated penalty."""

    tol: float
    max_iter: int
    _stored = stored("coef_", "intercept_", "dual_gap_", "n_iter_", "certificate_")

    def _solve(
        self, design: Design, flat: bool, penalty: Penalty, start: Array | None = None
    ) -> None:
        """Fit each of the rows' targets, and store the result. ``flat`` says y was a vector."""
        coef, intercept, relative_gaps, gaps, n_iter = [], [], [], [], []
        for k in range(design.rows.n_outputs):
            problem = ElasticNetProblem(design, k)
            own_start = None if start is None else start[k]
            found = problem.solve(penalty, own_start, self.tol, self.max_iter)
            coef.append(found.coef[0])
            intercept.append(problem.intercepts(found.coef)[0])
            relative_gaps.append(found.gap)
            gaps.append(found.gap * problem.baseline)
            n_iter.append(found.n_iter)
        # As in scikit-learn, a y of one column gives a flat coef_ but a vector intercept_.
        single = len(coef) == 1
        self.coef_ = coef[0] if single else np.array(coef)
        self.intercept_ = intercept[0] if flat else np.array(intercept)
        self.dual_gap_ = gaps[0] if single else np.array(gaps)
        self.n_iter_ = n_iter[0] if single else n_iter
        worst_gap = max(relative_gaps)
        self._set_certificate("duality gap", worst_gap, self.tol, max(n_iter), REMEDY)

    @property
    def sparse_coef_(self) -> Any:
        """The coefficients as a sparse matrix of shape (n_outputs, n_features)."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


@shared_docs(MULTI_OUTPUT_DOCS, LINEAR_DOCS)
class ElasticNet(MultiOutputMixin, SparseRegressor):
    """Least squares with L1 and L2 penalties, solved to a certified duality gap.

        minimise  |y - Xw - b|² / 2n  +  alpha Σ factor (l1_ratio |w| + (1 - l1_ratio) w² / 2)

    The L1 part sets coefficients to exactly zero, and the L2 part lets correlated columns share a
    coefficient. The penalty depends on the columns' units, so put them on one scale first.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty, from 0 upwards.
    l1_ratio : float, default=0.5
        The L1 part's share of the penalty, from 0, which is ridge, to 1, which is the lasso.
    precompute : bool, str or array-like, default=False
        Accepted from scikit-learn code, with no effect.
    max_iter : int, default=1000
        The most times that the set of non-zero coefficients is revised, for one penalty.
    tol : float, default=1e-6
        The largest duality gap to accept, as a share of the objective at w = 0.

    Attributes
    ----------
    coef_, intercept_
    dual_gap_ : float or ndarray of shape (n_outputs,)
        The duality gap in the objective's units. ``certificate_`` has the relative gap.
    n_iter_ : int or list of int
        The number of iterations, for each target if there are several.
    certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Zou, H. and Hastie, T. (2005). Regularization and variable selection via the elastic net.
    Journal of the Royal Statistical Society B, 67(2), 301-320.

    Osborne, M. R., Presnell, B. and Turlach, B. A. (2000). A new approach to variable selection in
    least squares problems. IMA Journal of Numerical Analysis, 20(3), 389-403.

    Examples
    --------
    >>> from manifit import ElasticNet
    >>> model = ElasticNet(alpha=1).fit([[-1], [1]], [-2, 2])
    >>> model.coef_.round(9), model.certificate_.converged
    (array([1.]), True)
    """

    _fits_by_block = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-6,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_factor = penalty_factor
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the coefficients. Several targets are fitted one by one, with the same penalty.

        Parameters
        ----------
        check_input : bool, default=True
            Accepted from scikit-learn code, with no effect: the input is always checked.
        """
        check_number("alpha", self.alpha)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_stopping(self)
        with use_threads(self.n_jobs):
            rows, flat = regression_rows(X, y, sample_weight, self)
            factors = check_factors(self.penalty_factor, rows.n_columns, self)
            last = np.atleast_2d(getattr(self, "coef_", ()))
            same_shape = last.shape == (rows.n_outputs, rows.n_columns)
            start = last if self.warm_start and same_shape else None
            penalty = Penalty.mixed(self.alpha, self.l1_ratio, factors, self.positive)
            self._solve(Design(rows, self.fit_intercept), flat, penalty, start)
        return self


@shared_docs(ElasticNet)
class Lasso(ElasticNet):
    """Least squares with an L1 penalty, which sets coefficients to exactly zero.

        minimise  |y - Xw - b|² / 2n  +  alpha Σ factor |w|

    It is :class:`ElasticNet` with ``l1_ratio=1``. The penalty depends on the columns' units, so put
    them on one scale first.

    References
    ----------
    Tibshirani, R. (1996). Regression shrinkage and selection via the lasso. Journal of the Royal
    Statistical Society B, 58(1), 267-288.

    Osborne, M. R., Presnell, B. and Turlach, B. A. (2000). A new approach to variable selection in
    least squares problems. IMA Journal of Numerical Analysis, 20(3), 389-403.

    Examples
    --------
    >>> from manifit import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_.round(9)
    array([1.5, 0. ])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            penalty_factor=penalty_factor,
            n_jobs=n_jobs,
        )
