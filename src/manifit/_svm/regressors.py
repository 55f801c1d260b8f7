"""The kernel regressors ``SVR`` and ``NuSVR``."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.docstrings import shared_docs
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.supervised import Regressor
from manifit._core.validation import check_number, check_one_target, check_weights
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.threads import use_threads
from manifit._svm import problems
from manifit._svm.base import KERNEL_DOCS, KernelMachine, checked_C, checked_nu
from manifit._svm.problems import Problem


@shared_docs(KERNEL_DOCS)
class _KernelRegressor(Regressor, KernelMachine):
    """The methods of a kernel regressor. A subclass states the problem."""

    def _problem(self, y: Array, weight: Array) -> Problem:
        """Return the problem for these targets and weights."""
        raise NotImplementedError

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the regression."""
        with use_threads(self.n_jobs):
            X, n_rows = self._check_fit(X)
            targets = check_one_target(y, n_rows, self)
            weight = check_weights(sample_weight, n_rows)
            rows = np.flatnonzero(weight)
            matrix = self._kernel_matrix(X, weight, [rows])
            # Centring keeps the gradients' digits when the targets lie far from zero.
            centre = problems.weighted_median(targets[rows], weight[rows])
            self._fit_single(matrix, self._problem(targets[rows] - centre, weight[rows]))
        self.intercept_ += centre
        return self

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Return the predicted target of each row."""
        return self._scores(X)[:, 0]


@shared_docs(KERNEL_DOCS)
class SVR(_KernelRegressor):
    """Support vector regression with a kernel.

    It finds a smooth function that keeps most targets within ``epsilon`` of it, in what is called
    the tube. The rows may be dense or sparse. Time grows about as the square of their number, so
    past 100,000 rows, try :class:`LinearSVR` first.

    Parameters
    ----------
    tol : float, default=1e-3
        The fit stops when the KKT violation is at most this. Its unit is 1, but no more than the
        target's standard deviation and no less than a thousandth of it.
    C : float, default=1.0
        The cost of each unit of error beyond ``epsilon``. A smaller value gives a smoother
        function.
    epsilon : float, default=0.1
        Errors up to this size cost nothing. It is in the target's unit.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, coef_, intercept_, certificate_
    n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_

    References
    ----------
    A. J. Smola and B. Schölkopf (2004). "A tutorial on support vector regression". Statistics and
    Computing 14, 199–222.

    R.-E. Fan, P.-H. Chen and C.-J. Lin (2005). "Working set selection using second order
    information for training support vector machines". Journal of Machine Learning Research 6,
    1889–1918.

    Examples
    --------
    >>> from manifit import SVR
    >>> model = SVR(kernel="linear", epsilon=0, C=10).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(2)
    array([7.])
    """

    _reported = ("C", "_gamma")

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 2000,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        )
        self.C = C
        self.epsilon = epsilon

    def _problem(self, y: Array, weight: Array) -> Problem:
        check_number("epsilon", self.epsilon)
        return problems.regression(y, weight, checked_C(self.C), self.epsilon)


@shared_docs(SVR)
class NuSVR(_KernelRegressor):
    """Support vector regression that chooses its own epsilon.

    It is :class:`SVR` with a tube just wide enough to leave about a share ``nu`` of the rows
    outside. The rows may be dense or sparse.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lie outside the tube, and at least this share are support
        vectors. It must be above 0 and at most 1.
    C : float, default=1.0
        The cost of each unit of error beyond the tube. A smaller value gives a smoother function.

    References
    ----------
    B. Schölkopf, A. J. Smola, R. C. Williamson and P. L. Bartlett (2000). "New support vector
    algorithms". Neural Computation 12, 1207–1245.

    Examples
    --------
    >>> from manifit import NuSVR
    >>> model = NuSVR(kernel="linear", C=10).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.predict([[4]]).round(2)
    array([9.])
    """

    _reported = ("C", "_gamma")

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 2000,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        )
        self.nu = nu
        self.C = C

    def _problem(self, y: Array, weight: Array) -> Problem:
        check_number("C", self.C, above=True)
        return problems.nu_regression(y, weight, self.C, checked_nu(self.nu))
