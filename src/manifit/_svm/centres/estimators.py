"""The classifier and the regressor behind the model ``kernel``. Neither is a public name."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.candidate import Ties
from manifit._core.estimator import Estimator
from manifit._core.labels import check_classes
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.supervised import Classifier, Regressor
from manifit._core.validation import (
    check_matrix,
    check_new_rows,
    check_number,
    check_one_target,
    check_seed,
    check_weights,
)
from manifit._optim.losses import logistic_loss
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.errors import InputError, counted
from manifit._runtime.threads import serial_blas, use_threads
from manifit._svm.centres.basis import Basis
from manifit._svm.centres.solver import ALPHAS, GAMMAS, Problem, solve


class CentreMachine(Estimator):
    """An RBF machine whose centres are each the mean of five distinct training rows or more.

    ``gamma`` is the variance that the scaled columns have in all, and ``alpha`` is the penalty on
    the summed loss. If either is None, it is chosen on held-out rows.
    """

    _stored = stored("centres_", "scales_", "feature_coef_", "intercept_", "gamma_", "alpha_")
    _reported = ("gamma_", "alpha_")

    def __init__(
        self,
        *,
        gamma: float | None = None,
        alpha: float | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.gamma = gamma
        self.alpha = alpha
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to dense or sparse rows. Only the ratios of the weights count."""
        return self._fit(X, y, sample_weight, None)

    def _fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, ties: Ties | None
    ) -> Self:
        """Fit, and hold rows out in a way that respects their ``ties``."""
        for name in ("gamma", "alpha"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=True)
        gammas = GAMMAS if self.gamma is None else [self.gamma]
        alphas = ALPHAS if self.alpha is None else [self.alpha]
        with use_threads(self.n_jobs), serial_blas():
            problem = self._problem(check_matrix(X, self), y, sample_weight)
            if not problem.weight.all():
                problem = problem.at(np.flatnonzero(problem.weight))
            weight, target = problem.weight / problem.weight.max(), problem.y
            shift, unit = 0.0, 1.0
            if not problem.n_classes:
                shift = float(np.average(target, weights=weight))
                unit = float(np.sqrt(np.average((target - shift) ** 2, weights=weight))) or 1.0
                target = (target - shift) / unit
            problem = problem._replace(y=target, weight=weight / weight.mean())
            machine = solve(problem, gammas, alphas, check_seed(self.random_state), ties)
        self.centres_, self.scales_ = machine.centres, machine.scales
        self.feature_coef_, self.intercept_ = machine.coef * unit, machine.intercept * unit + shift
        self.gamma_, self.alpha_ = float(machine.gamma), float(machine.alpha)
        return self

    def _problem(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None) -> Problem:
        raise NotImplementedError

    def _scores(self, X: MatrixLike) -> Array:
        """Check new rows, and return their scores, with a column for each output."""
        with use_threads(self.n_jobs), serial_blas():
            X = check_new_rows(X, self)
            basis = Basis(self.centres_, self.scales_, np.zeros(X.shape[1]))
            scores = basis.product(X, self.feature_coef_) + self.intercept_
        if not (finite := np.isfinite(scores).all(axis=1)).all():
            raise InputError(
                f"the kernel's values overflow at row {np.argmin(finite)} (counting from 0); "
                "scale it as the training rows were"
            )
        return scores

    def _findings(self) -> list[str]:
        return [counted(self.centres_.shape[0], "centre"), *super()._findings()]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class KernelClassifier(Classifier, CentreMachine):
    """Kernel logistic regression on centres, for any number of classes."""

    _stored = CentreMachine._stored | stored("classes_")

    def _problem(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None) -> Problem:
        self.classes_, codes, weight = check_classes(y, sample_weight, X.shape[0], self)
        return Problem(X, codes, weight, len(self.classes_))

    def predict_proba(self, X: MatrixLike) -> Array:
        """Return the probability of each of ``classes_``."""
        scores = self._scores(X)
        return logistic_loss(len(self.classes_)).probabilities(scores.T).T

    def predict(self, X: MatrixLike) -> Array:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class KernelRegressor(Regressor, CentreMachine):
    """Kernel ridge regression on centres."""

    def _problem(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None) -> Problem:
        rows = X.shape[0]
        return Problem(X, check_one_target(y, rows, self), check_weights(sample_weight, rows), 0)

    def predict(self, X: MatrixLike) -> Array:
        """Return each row's predicted value."""
        return self._scores(X)[:, 0]
