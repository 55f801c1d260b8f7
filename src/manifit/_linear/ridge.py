"""Ridge regression with a given penalty."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from manifit._core.docstrings import shared_docs
from manifit._core.linear_model import LINEAR_DOCS
from manifit._core.refit import all_or_nothing
from manifit._core.sources import regression_rows
from manifit._core.stored import stored
from manifit._core.validation import check_number
from manifit._linear.base import MULTI_OUTPUT_DOCS, LinearRegressor, warn_of_rank
from manifit._linear.parameters import check_factors, check_numbers
from manifit._optim.design import Design
from manifit._optim.elastic_net import ElasticNetProblem
from manifit._optim.least_squares import least_squares
from manifit._optim.penalties import Penalty
from manifit._optim.ridge import RidgeFit, RidgeSolver, ridge_solver
from manifit._rows.rows import Rows
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.errors import InputError, counted
from manifit._runtime.threads import use_threads

_TOL = 1e-6
_MAX_ITER = 10_000


class RidgeRegressor(MultiOutputMixin, LinearRegressor):
    """The base of ridge regression, with a fixed or a cross-validated penalty."""

    fit_intercept: bool

    def _solve(
        self,
        solver: RidgeSolver,
        alphas: Array,
        start: Array | None = None,
        tol: float = _TOL,
        max_iter: int = _MAX_ITER,
    ) -> RidgeFit:
        """Return the fit to each of the rows' targets, with one alpha for all or one for each."""
        rows = solver.design.rows
        alphas = np.broadcast_to(alphas, rows.n_outputs)
        coef = np.zeros((rows.n_outputs, rows.n_columns)) if start is None else start.copy()
        intercept = np.empty(rows.n_outputs)
        norm, n_iter = 0.0, 0
        for alpha in np.unique(alphas):
            outputs = np.flatnonzero(alphas == alpha)
            if alpha > 0:
                fit = solver.solve(alpha, outputs, coef[outputs], tol, max_iter)
            else:
                fit = self._unpenalised(rows, outputs, tol)
            coef[outputs], intercept[outputs] = fit.coef, fit.intercept
            norm, n_iter = max(norm, fit.gradient_norm), max(n_iter, fit.n_iter)
        return RidgeFit(coef, intercept, norm, n_iter)

    def _unpenalised(self, rows: Rows, outputs: Array, tol: float) -> RidgeFit:
        """Return the plain least-squares fit, for the outputs whose alpha is zero."""
        fit = least_squares(rows, self.fit_intercept, tol, False)
        if fit.rank_deficient:
            warn_of_rank(self, fit.factor, least_norm=fit.least_norm)
        n_iter = max(fit.n_iter, 1)
        return RidgeFit(fit.coef[outputs], fit.intercept[outputs], fit.gradient_norm, n_iter)

    def _record(
        self, fit: RidgeFit, flat: bool, tol: float = _TOL, kind: str = "gradient norm"
    ) -> None:
        """Store the coefficients and the certificate. ``flat`` says that y was a vector."""
        self.coef_ = fit.coef[0] if len(fit.coef) == 1 else fit.coef
        self.intercept_ = fit.intercept[0] if flat else fit.intercept
        remedy = "raise alpha or max_iter, or put the columns on one scale"
        self._set_certificate(kind, fit.gradient_norm, tol, fit.n_iter, remedy)


@shared_docs(MULTI_OUTPUT_DOCS, LINEAR_DOCS)
class Ridge(RidgeRegressor):
    """Least squares with an L2 penalty, which shrinks every coefficient towards zero.

        minimise  |y - Xw - b|²  +  alpha Σ factor w²

    The penalty depends on the columns' units, so put them on one scale first.

    Parameters
    ----------
    alpha : float or array-like of shape (n_outputs,), default=1.0
        The strength of the penalty, for all the targets or for each. 0 is plain least squares.
    max_iter : int, default=None
        The most iterations, where the solver iterates. None means 10,000.
    tol : float, default=1e-6
        The largest gradient norm to accept. That is the distance of the fitted values from the
        best ones, relative to the spread of y.
    positive : bool, default=False
        Whether to forbid negative coefficients. The certificate is then a duality gap.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients. This matters only where the solver
        iterates, which is on large sparse data or with ``positive``.

    Attributes
    ----------
    coef_, intercept_
    n_iter_ : ndarray of shape (n_outputs,)
        The most iterations that any target took, repeated for each target.
    solver_ : str
        The method that was used: ``"cholesky"``, ``"conjugate gradient"`` or ``"active set"``.
    certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Hoerl, A. E. and Kennard, R. W. (1970). Ridge regression: biased estimation for nonorthogonal
    problems. Technometrics, 12(1), 55-67.

    Examples
    --------
    >>> from manifit import Ridge
    >>> Ridge(alpha=2).fit([[-1], [1]], [-2, 2]).coef_.round(9)
    array([1.])
    """

    _stored = stored("coef_", "intercept_", "n_iter_", "solver_", "certificate_")
    _fits_by_block = True

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = _TOL,
        solver: str = "auto",
        positive: bool = False,
        random_state: Seed = None,
        penalty_factor: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.penalty_factor = penalty_factor
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the coefficients."""
        alphas = check_numbers("alpha", self.alpha)
        max_iter = _MAX_ITER if self.max_iter is None else self.max_iter
        check_number("tol", self.tol)
        check_number("max_iter", max_iter, integer=True)
        with use_threads(self.n_jobs):
            rows, flat = regression_rows(X, y, sample_weight, self)
            factors = check_factors(self.penalty_factor, rows.n_columns, self)
            if len(alphas) not in (1, rows.n_outputs):
                raise InputError(
                    f"alpha has {len(alphas)} values but y has {counted(rows.n_outputs, 'target')}"
                )
            design = Design(rows, self.fit_intercept)
            shape = rows.n_outputs, rows.n_columns
            start = np.atleast_2d(getattr(self, "coef_", ()))
            if not self.warm_start or start.shape != shape:
                start = np.zeros(shape)
            alphas = np.broadcast_to(alphas, rows.n_outputs)
            if self.positive:
                fit = self._nonnegative(design, factors, alphas, start, max_iter)
                self.solver_ = "active set"
            else:
                solver = ridge_solver(design, factors)
                fit = self._solve(solver, alphas, start, self.tol, max_iter)
                self.solver_ = solver.name
        self.n_iter_ = np.full(rows.n_outputs, fit.n_iter)
        self._record(fit, flat, self.tol, "duality gap" if self.positive else "gradient norm")
        return self

    def _nonnegative(
        self, design: Design, factors: Array, alphas: Array, start: Array, max_iter: int
    ) -> RidgeFit:
        """Return the fit with no negative coefficient, as an elastic net with no L1 part."""
        found = []
        for output, alpha in enumerate(alphas):
            penalty = Penalty.mixed(alpha / design.rows.total_weight, 0, factors, True)
            problem = ElasticNetProblem(design, output)
            found.append(problem.solve(penalty, start[output], self.tol, max_iter))
        coef = np.vstack([solution.coef for solution in found])
        intercept = design.levels - coef @ design.mean
        return RidgeFit(coef, intercept, max(s.gap for s in found), max(s.n_iter for s in found))
