"""The one-class machine, which finds outliers by drawing a boundary around most of the rows."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_weights
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.threads import use_threads
from manifit._svm import problems
from manifit._svm.base import KERNEL_DOCS, KernelMachine, checked_nu
from manifit._svm.columns import take_rows
from manifit._svm.solver import Solution

_RESCORED_ROWS = 128  # The error of a prediction is measured on this many rows.
# Rounding can be worse for other rows, batches and machines, so these multiply its estimates.
_BOUND_SAFETY = 16
_MEASURED_SAFETY = 4


@shared_docs(KERNEL_DOCS, UNSUPERVISED)
class OneClassSVM(OutlierMixin, KernelMachine):
    """Outlier detection by a boundary around most of the training rows.

    It needs no labels, and the rows may be dense or sparse. A row on the margin counts as inside,
    so at most a share ``nu`` of the training rows, by weight, are outliers.

    Parameters
    ----------
    tol : float, default=1e-3
        The fit stops when the KKT violation is at most this. Its unit is 1, but no more than a
        hundredth of the largest possible score.
    nu : float, default=0.5
        At most this share of the training rows lie outside the boundary, and at least this share
        are support vectors. It must be above 0 and at most 1.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, coef_, intercept_
    offset_ : ndarray of shape (1,)
        The value of ``score_samples`` on the boundary, which is ``-intercept_``. It lies below the
        margin by the tolerance, and by an allowance for rounding.
    certificate_, n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_

    References
    ----------
    B. Schölkopf, J. C. Platt, J. Shawe-Taylor, A. J. Smola and R. C. Williamson (2001). "Estimating
    the support of a high-dimensional distribution". Neural Computation 13, 1443–1471.

    Examples
    --------
    >>> from manifit import OneClassSVM
    >>> model = OneClassSVM(gamma=0.1).fit([[0], [1], [1.5], [2], [3]])
    >>> model.predict([[1.5], [9]])
    array([ 1, -1])
    """

    _stored = KernelMachine._stored | stored("offset_")
    _reported = ("_gamma",)
    _remedy = "scale the columns, for example with StandardScaler"

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 2000,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        )
        self.nu = nu

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the boundary."""
        nu = checked_nu(self.nu)
        with use_threads(self.n_jobs):
            X, n_rows = self._check_fit(X)
            weight = check_weights(sample_weight, n_rows)
            rows = np.flatnonzero(weight)
            matrix = self._kernel_matrix(X, weight, [rows])
            problem = problems.one_class(weight[rows], nu, matrix.magnitude.largest)
            solution = self._fit_single(matrix, problem)
            # The solver's scores are 0 on the margin, but only to within its tolerance. In a fit
            # that was cut short, the quantile can be lower still.
            boundary = min(-self.tol * problem.unit, _quantile(solution.scores, weight[rows], nu))
            boundary -= self._rounding_allowance(X, rows, solution, boundary)
        self.intercept_ -= boundary
        self.offset_ = -self.intercept_
        return self

    def _rounding_allowance(
        self, X: Any, rows: Array, solution: Solution, boundary: float
    ) -> float:
        """Return how far a predicted score near ``boundary`` may lie from the solver's own."""
        allowance = _BOUND_SAFETY * solution.score_error
        in_float32 = self._float32 and X.dtype == np.float32
        if self.certificate_.converged and not (in_float32 or self._kernel().is_user_supplied):
            return allowance
        # The float64 bound does not hold here: a user's kernel has a rounding of its own, and a fit
        # that was cut short may have scores from float32. So the difference is measured.
        nearest = np.argsort(np.abs(solution.scores - boundary))[:_RESCORED_ROWS]
        predicted = self._kernel_expansion(take_rows(X, rows[nearest]), len(nearest))[:, 0]
        measured = float(np.abs(predicted - solution.scores[nearest]).max())
        return allowance + _MEASURED_SAFETY * measured

    @row_by_row
    def decision_function(self, X: MatrixLike) -> Array:
        """Return each row's score, measured from the boundary.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            ``score_samples(X) - offset_``, which is positive inside the boundary.
        """
        return self._scores(X)[:, 0]

    @row_by_row
    def score_samples(self, X: MatrixLike) -> Array:
        """Return how usual each row is: its weighted sum of kernels with the support vectors."""
        return self.decision_function(X) + self.offset_

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Return whether each row is inside the boundary or an outlier.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            1 where ``decision_function`` is positive, and -1 for an outlier.
        """
        return np.where(self.decision_function(X) > 0, 1, -1)


def _quantile(scores: Array, weight: Array, share: float) -> float:
    """Return the highest of the scores that has at most ``share`` of the weight below it."""
    order = np.argsort(scores)
    cumulative = np.cumsum(weight[order])
    n_below = np.searchsorted(cumulative[:-1], share * cumulative[-1], side="right")
    return float(scores[order[n_below]])
