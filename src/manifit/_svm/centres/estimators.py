"""The classifier and the regressor behind the model ``kernel``. Neither is a public name."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.candidate import FEWEST_SHARING, Grouping
from manifit._core.estimator import Estimator
from manifit._core.labels import check_classes
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.supervised import Classifier, Regressor
from manifit._core.targets import scaled_target
from manifit._core.validation import (
    check_matrix,
    check_new_rows,
    check_number,
    check_one_target,
    check_seed,
    check_weights,
    require_in_range,
)
from manifit._losses.classification import logistic_loss
from manifit._losses.names import loss_of
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.errors import InputError, counted
from manifit._runtime.threads import serial_blas, use_threads
from manifit._svm.centres.basis import Basis
from manifit._svm.centres.means import DistinctRows
from manifit._svm.centres.problem import Problem
from manifit._svm.centres.solver import constant, solve


class CentreMachine(Estimator):
    """An RBF machine whose centres are each the mean of five distinct training rows or more.

    ``alpha`` is the penalty on the summed loss. If it is None, it is chosen on held-out rows.
    """

    _stored = stored("centres_", "scales_", "pieces_", "feature_coef_", "intercept_", "alpha_")
    _reported = ("alpha_",)
    _takes_groups = True

    def __init__(
        self, *, alpha: float | None = None, random_state: Seed = 0, n_jobs: int | None = None
    ) -> None:
        self.alpha = alpha
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: Array | None = None,
    ) -> Self:
        """Fit to dense or sparse rows. Only the ratios of the weights count."""
        grouping = None if groups is None else Grouping(np.asarray(groups), is_time=False)
        return self.fit_grouped(X, y, sample_weight, grouping)

    def fit_grouped(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        grouping: Grouping | None,
    ) -> Self:
        """Fit, and hold rows out in a way that respects their groups or their order in time."""
        if self.alpha is not None:
            check_number("alpha", self.alpha, above=True)
        with use_threads(self.n_jobs), serial_blas():
            self._fit(check_matrix(X, self), y, sample_weight, grouping)
        return self

    def _fit(
        self, X: Matrix, y: ArrayLike, weight: ArrayLike | None, grouping: Grouping | None
    ) -> None:
        raise NotImplementedError

    def _solve(self, problem: Problem, grouping: Grouping | None) -> None:
        """Fit to the rows that have any weight, and store the machine."""
        rng, rows = check_seed(self.random_state), np.flatnonzero(problem.weight)
        if len(rows) < len(problem.y):
            problem, grouping = problem.at(rows), grouping and grouping.at(rows)
        machine = solve(problem, self.alpha, rng, grouping) if len(rows) else constant(problem)
        self.centres_, self.scales_, self.pieces_ = machine[:3]
        self.feature_coef_, self.intercept_, self.alpha_ = machine[3:]

    def _scores(self, X: MatrixLike) -> Array:
        """Check new rows, and return their scores, with a column for each output."""
        with use_threads(self.n_jobs), serial_blas(), np.errstate(over="ignore", invalid="ignore"):
            X = check_new_rows(X, self)
            scores = np.tile(self.intercept_, (X.shape[0], 1))
            if self.centres_.shape[0]:
                basis = Basis(self.centres_, self.scales_, self.pieces_)
                scores += basis.scores(X, self.feature_coef_)
        if not (finite := np.isfinite(scores).all(axis=1)).all():
            raise InputError(
                f"the kernel's values overflow at row {np.argmin(finite)} (counting from 0); "
                "scale it as the training rows were"
            )
        return scores

    def _findings(self) -> list[str]:
        return [counted(self.centres_.shape[0], "centre"), *super()._findings()]


class KernelClassifier(Classifier, CentreMachine):
    """Kernel logistic regression on centres, for any number of classes.

    The coefficients of a class with fewer than five distinct rows would point at those rows. Such
    a class is left out of the fit, and its probability is always its share, in ``fixed_shares_``.
    """

    _stored = CentreMachine._stored | stored("classes_", "fixed_shares_")

    def _fit(
        self, X: Matrix, y: ArrayLike, weight: ArrayLike | None, grouping: Grouping | None
    ) -> None:
        self.classes_, codes, weight = check_classes(y, weight, X.shape[0], self)
        hashes, totals = DistinctRows(X).hashes, np.bincount(codes, weight / weight.max())
        counts = [len(np.unique(hashes[(codes == k) & (weight > 0)])) for k in range(len(totals))]
        fitted = np.array(counts) >= FEWEST_SHARING
        fitted &= fitted.sum() > 1
        self.fixed_shares_ = np.where(fitted, 0, totals / totals.sum())
        new_codes, count = np.cumsum(fitted)[codes] - 1, int(fitted.sum())
        loss = logistic_loss(count)
        self._solve(Problem(X, new_codes, weight * fitted[codes], count, loss), grouping)

    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return the probability of each of ``classes_``."""
        scores, fitted = self._scores(X), self.fixed_shares_ == 0
        probabilities = np.tile(self.fixed_shares_, (len(scores), 1))
        if fitted.any():
            among_fitted = logistic_loss(fitted.sum()).probabilities(scores.T).T
            probabilities[:, fitted] = (1 - self.fixed_shares_.sum()) * among_fitted
        return probabilities


class KernelRegressor(Regressor, CentreMachine):
    """Kernel regression on centres. Its losses are those of :class:`BoostedTreesRegressor`."""

    _stored = CentreMachine._stored | stored(log_link="_log_link")

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        power: float = 1.5,
        delta: float | None = None,
        alpha: float | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha=alpha, random_state=random_state, n_jobs=n_jobs)
        self.loss = loss
        self.quantile = quantile
        self.power = power
        self.delta = delta

    def _fit(
        self, X: Matrix, y: ArrayLike, weight: ArrayLike | None, grouping: Grouping | None
    ) -> None:
        target, weight = check_one_target(y, X.shape[0], self), check_weights(weight, X.shape[0])
        require_in_range(loss := loss_of(self), target)
        target, origin, unit = scaled_target(loss, target, weight)
        self._solve(Problem(X, target, weight, 0, loss.in_units_of(unit)), grouping)
        self._log_link = loss.log_link
        origin, unit = (float(np.log(unit)), 1.0) if loss.log_link else (origin, unit)
        self.feature_coef_ *= unit
        self.intercept_ = self.intercept_ * unit + origin

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Return each row's predicted value."""
        scores = self._scores(X)[:, 0]
        return np.exp(scores) if self._log_link else scores
