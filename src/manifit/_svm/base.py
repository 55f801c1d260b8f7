"""What the five kernel machines share: input checks, fitted attributes and the scoring of rows."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from manifit._core.charts import Figure
from manifit._core.estimator import Estimator
from manifit._core.model_charts import multipliers_chart
from manifit._core.stored import stored
from manifit._core.validation import check_choice, check_matrix, check_number, in_memory
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix, MatrixLike
from manifit._runtime.errors import InputError, counted
from manifit._runtime.threads import serial_blas, spans, use_threads
from manifit._svm.columns import columns_of, take_rows
from manifit._svm.kernels import KINDS, PRECOMPUTED, Kernel, scale_gamma
from manifit._svm.matrix import KernelMatrix, Submatrix
from manifit._svm.problems import Problem
from manifit._svm.solver import Solution, solve

_HARD_MARGIN_C = 1e100  # An infinite C is replaced by this.
# A batch of predictions holds at most this many values of X or scores, and this many rows.
_BATCH_VALUES = 1 << 23
_BATCH_ROWS = 16_384

# What the docstrings of the kernel machines share.
KERNEL_DOCS = """
Parameters
----------
kernel : str or callable, default="rbf"
    One of ``"rbf"``, ``"linear"``, ``"poly"``, ``"sigmoid"`` and ``"laplacian"``, which are
    ``exp(-gamma ‖x - z‖²)``, ``x·z``, ``(gamma x·z + coef0)^degree``,
    ``tanh(gamma x·z + coef0)`` and ``exp(-gamma ‖x - z‖₁)``. With ``"precomputed"``, X is
    itself the kernel matrix. A function must take two sets of rows and return the matrix
    between them.
degree : int, default=3
    The degree of the polynomial kernel.
gamma : {"scale", "auto"} or float, default="scale"
    The kernel's scale. A larger value lets the model bend more sharply. ``"scale"`` is
    ``1 / (n_features · X.var())``, with ``X.std()`` in place of the variance for the Laplacian
    kernel. Both follow ``sample_weight``. ``"auto"`` is ``1 / n_features``.
coef0 : float, default=0.0
    The constant term of the polynomial and sigmoid kernels.
shrinking : bool, default=True
    Accepted from scikit-learn code, with no effect.
cache_size : float, default=2000
    The most megabytes of kernel values to keep. A small cache costs time, and never accuracy.
    Each pair of classes that is being fitted may hold up to a quarter as much besides.
verbose : bool, default=False
    Accepted from scikit-learn code, with no effect.
max_iter : int, default=-1
    The most solver steps. With -1, only a fit that has stalled is stopped.
X : array-like or sparse matrix of shape (n_samples, n_features)
    The rows or, for a precomputed kernel, their values against every training row.

Parameters of fit
-----------------
X : array-like or sparse matrix of shape (n_samples, n_features)
    The training rows or, for a precomputed kernel, the square matrix between them.

Attributes
----------
support_ : ndarray of shape (n_SV,)
    The indices of the support vectors among the training rows.
support_vectors_ : ndarray or sparse array of shape (n_SV, n_features)
    Those rows. It is empty if the kernel is precomputed or a function.
n_support_ : ndarray of shape (1,)
    The number of support vectors.
dual_coef_ : ndarray or sparse array of shape (1, n_SV)
    The multiplier of each support vector's kernel value in the score.
coef_ : ndarray or sparse array of shape (1, n_features)
    The weights of the features. Only the linear kernel has them.
intercept_ : ndarray of shape (1,)
    The constant in the score.
certificate_ : Certificate
    The KKT violation, and whether it is within ``tol``.
n_iter_ : int
    The solver's steps.
fit_status_ : int
    0 if the fit converged, and otherwise 1.
shape_fit_ : tuple of int
    The shape of the training data.
n_features_in_ : int
    The number of columns of X. It is not set if the kernel is a function.
"""


class KernelMachine(Estimator):
    """A model whose scores are weighted sums of kernel values against its support vectors.

    A subclass's ``fit`` calls ``_check_fit``, solves one or more problems on ``_kernel_matrix``,
    and passes their solutions to ``_store_solutions``.
    """

    _stored = stored(
        "support_",
        "support_vectors_",
        "n_support_",
        "dual_coef_",
        "intercept_",
        "n_iter_",
        "fit_status_",
        "shape_fit_",
        "certificate_",
        kernel_gamma="_gamma",
        uses_float32="_float32",
    )
    _pairwise_parameters = ("kernel",)
    # The advice in the warning of a fit that has not converged.
    _remedy = "scale the columns, for example with StandardScaler, or lower C"

    n_iter_: Any
    n_support_: Array
    support_: Array

    def __init__(
        self,
        kernel: Any,
        degree: int,
        gamma: float | str,
        coef0: float,
        tol: float,
        shrinking: bool,
        cache_size: float,
        verbose: bool,
        max_iter: int,
        n_jobs: int | None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _check_fit(self, X: MatrixLike) -> tuple[Any, int]:
        """Check the shared parameters and X, and return the training rows and their number."""
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, [*KINDS, PRECOMPUTED])
        if isinstance(self.gamma, str):
            check_choice("gamma", self.gamma, ("scale", "auto"))
        else:
            check_number("gamma", self.gamma)
        check_number("degree", self.degree, integer=True)
        check_number("coef0", self.coef0, -np.inf)
        check_number("tol", self.tol, above=True)
        check_number("cache_size", self.cache_size, above=True)
        check_number("max_iter", self.max_iter, -1, integer=True)
        X, n_rows = self._check_rows(X, reset=True)
        if self.kernel == PRECOMPUTED and X.shape[1] != n_rows:
            raise InputError(
                f"a precomputed kernel must be square, with a row and a column for each training "
                f"row, not {n_rows:,} × {X.shape[1]:,}"
            )
        self.shape_fit_ = tuple(getattr(X, "shape", (n_rows,)))
        return X, n_rows

    def _check_rows(self, X: MatrixLike, reset: bool) -> tuple[Any, int]:
        """Return the rows in the form that the kernel takes, and their number."""
        if callable(self.kernel):
            # A function may take strings, graphs or a frame, so its rows are not checked.
            X = X.tocsr() if sparse.issparse(X) else X
            return X, X.shape[0] if hasattr(X, "shape") else len(X)
        if self.kernel == PRECOMPUTED:
            X = dense(in_memory(X))
            if not reset and np.ndim(X) == 2 and np.shape(X)[1] != self.shape_fit_[0]:
                raise InputError(
                    f"a precomputed kernel needs a column for each of the {self.shape_fit_[0]:,} "
                    f"training rows, and this one has {np.shape(X)[1]:,}"
                )
        X = check_matrix(X, self, reset=reset)
        return X, X.shape[0]

    def _kernel_matrix(self, X: Any, weight: Array, groups: list[Array]) -> KernelMatrix:
        """Choose gamma, and return the kernel matrix of the rows that ``groups`` list.

        ``weight`` says how much each row counts towards ``gamma="scale"``.
        """
        if callable(self.kernel) or self.kernel == PRECOMPUTED:
            self._gamma = 0.0
        elif self.gamma == "scale":
            self._gamma = scale_gamma(self.kernel, X, weight)
        elif self.gamma == "auto":
            self._gamma = 1 / X.shape[1]
        else:
            self._gamma = float(self.gamma)
        return KernelMatrix(self._kernel(), X, groups, self.cache_size)

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self._gamma, self.coef0, self.degree)

    def _fit_single(self, matrix: KernelMatrix, problem: Problem) -> Solution:
        """Solve the problem of a machine that has only one, and store and return its solution."""
        with serial_blas():
            solution = solve(Submatrix(matrix, (0,)), problem, self.tol, self.max_iter)
        intercept = np.array([solution.intercept])
        self._store_solutions(matrix, solution.coef[None], intercept, [solution])
        return solution

    def _store_solutions(
        self, matrix: KernelMatrix, coef: Array, intercept: Array, solutions: Sequence[Solution]
    ) -> None:
        """Set the fitted attributes, and warn if any problem has not converged.

        ``coef`` has a column for each row of the matrix, group after group.
        """
        X = matrix.X
        is_support = coef.any(axis=0)
        self.support_ = np.concatenate(matrix.groups)[is_support].astype(np.int32)
        group_ends = np.cumsum([len(group) for group in matrix.groups])
        self.n_support_ = np.diff(np.cumsum(is_support)[group_ends - 1], prepend=0).astype(np.int32)
        self.dual_coef_ = np.ascontiguousarray(coef[:, is_support])
        self.intercept_ = intercept
        self.support_vectors_: Any = np.empty((0, 0))
        if callable(self.kernel):
            self._support_rows = take_rows(X, self.support_)
        elif self.kernel != PRECOMPUTED:
            self.support_vectors_ = X[self.support_]
            if sparse.issparse(X):
                self.dual_coef_ = sparse.csr_array(self.dual_coef_)
        # Float32 rows are scored in float32 only if that adds no more error than the tolerance.
        noises = (matrix.rounding * np.linalg.norm(solution.coef) for solution in solutions)
        self._float32 = bool(matrix.has_used_float32 and max(noises) < 2 * self.tol)

        violation = max(solution.kkt_violation for solution in solutions)
        steps = max(solution.steps for solution in solutions)
        remedy = f"raise max_iter, or {self._remedy}" if steps == self.max_iter else self._remedy
        self._set_certificate("KKT violation", violation, self.tol, steps, remedy)
        self.fit_status_ = 0 if self.certificate_.converged else 1
        self.n_iter_ = steps

    def _scores(self, X: MatrixLike) -> Array:
        """Check new rows, and return their scores, with a column for each of the fit's problems."""
        check_is_fitted(self)
        with use_threads(self.n_jobs):
            scores = self._kernel_expansion(*self._check_rows(X, reset=False))
        if not (finite := np.isfinite(scores).all(axis=1)).all():
            raise InputError(
                f"the kernel's values overflow at row {np.argmin(finite)} (counting from 0); "
                "scale it as the training rows were"
            )
        return scores

    def _kernel_expansion(self, X: Any, n_rows: int) -> Array:
        """Return ``K(X, support vectors) @ coefficients + intercept_`` for checked rows."""
        if not len(self.support_):
            return np.tile(self.intercept_, (n_rows, 1))
        kernel = self._kernel()
        Z = self._support_rows if callable(self.kernel) else self.support_vectors_
        z_rows = np.arange(len(self.support_))
        layout = kernel.layout(Z, z_rows)
        if self.kernel == PRECOMPUTED:
            z_rows = self.support_
        coef = dense(self.dual_coef_)
        dtype = X.dtype if self._float32 else np.float64
        width = 1 if kernel.is_user_supplied or layout.is_sparse else X.shape[1]
        batch_size = min(_BATCH_VALUES // (width + len(coef) ** 2) + 1, _BATCH_ROWS)
        batches = []
        for start, stop in spans(n_rows, batch_size):
            with np.errstate(over="ignore", invalid="ignore"):
                columns = columns_of(kernel, X, np.arange(start, stop), dtype, layout)
                sums = columns.products_by_group(Z, z_rows, coef, self._group_slices())
                batches.append(self._sums_by_problem(sums).T + self.intercept_)
        return np.concatenate(batches)

    def _group_slices(self) -> list[slice]:
        """Return where each group lies among the support vectors. A group is a class, or all."""
        ends = np.cumsum(self.n_support_).tolist()
        return [slice(start, stop) for start, stop in pairwise([0, *ends])]

    def _sums_by_problem(self, sums: Array) -> Array:
        """Return a row for each problem, from sums indexed by group and row of ``dual_coef_``."""
        return sums[0]

    @property
    def coef_(self) -> Matrix:
        """The weights of the features under the linear kernel, with a row for each problem."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef, Z = dense(self.dual_coef_), self.support_vectors_
        sums = [coef[:, group] @ Z[group] for group in self._group_slices()]
        weights = self._sums_by_problem(np.array(sums))
        return sparse.csr_array(weights) if sparse.issparse(Z) else weights

    def _figure(self) -> Figure:
        return multipliers_chart(self)

    def _findings(self) -> list[str]:
        return [counted(len(self.support_), "support vector"), *super()._findings()]


def checked_C(C: float) -> float:
    """Return C as a finite, positive float. An infinite C asks for a hard margin."""
    check_number("C", 1 if np.inf == C else C, above=True)
    return min(float(C), _HARD_MARGIN_C)


def checked_nu(nu: float) -> float:
    """Return nu as a float above 0 and at most 1."""
    check_number("nu", nu, 0, 1, above=True)
    return float(nu)
