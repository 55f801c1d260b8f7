"""Binary and multinomial logistic regression."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.arrays import Array, MatrixLike, Seed
from manifit._core.certificate import certify
from manifit._core.errors import InputError
from manifit._core.labels import check_classes
from manifit._core.moments import column_moments
from manifit._core.rows import Rows
from manifit._core.threads import use_threads
from manifit._core.validation import check_choice, check_matrix, check_number
from manifit._linear.base import LinearClassifier
from manifit._optim.losses import logistic_loss
from manifit._optim.objective import Objective
from manifit._optim.quasi_newton import minimise


class LogisticRegression(LinearClassifier):
    """TBD"""

    _state = ("classes_", "coef_", "intercept_", "n_iter_", "certificate_")

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Seed = None,
        solver: str = "auto",
        max_iter: int = 1000,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the classes ``y``."""
        check_number("tol", self.tol)
        check_number("max_iter", self.max_iter, integer=True)
        strength = self._strength()
        with use_threads(self.n_jobs):
            X = check_matrix(X, self)
            self.classes_, codes, weight = check_classes(y, sample_weight, X.shape[0], self)
            rows = Rows(X, codes, weight)
            columns = column_moments(rows, self.fit_intercept)
            ridge = np.full(rows.n_columns, strength / rows.total_weight)
            loss = logistic_loss(len(self.classes_))
            objective = Objective(rows, loss, columns, ridge, self.fit_intercept)
            start = self._start(objective, np.bincount(codes, weight))
            found = minimise(objective, start, self.tol, self.max_iter)
        self.coef_, self.intercept_ = objective.unpack(found.parameters)
        self.n_iter_ = np.array([found.n_iter])
        remedy = "raise max_iter" if found.n_iter == self.max_iter else "lower C or raise tol"
        self.certificate_ = certify(
            self, "gradient norm", found.gradient_norm, self.tol, found.n_iter, remedy
        )
        return self

    def _strength(self) -> float:
        """The penalty's weight, 1 / C."""
        if self.penalty is None or np.inf == self.C:
            return 0.0
        check_number("C", self.C, above=True)
        check_choice("penalty", self.penalty, ("auto", "l2"))
        if self.penalty == "auto" and self.l1_ratio:
            raise InputError("l1_ratio must be 0: the penalty is L2 or none")
        return 1 / self.C

    def _start(self, objective: Objective, shares: Array) -> Array:
        """The last fit if asked for, and otherwise the best model that ignores the columns."""
        shape = objective.loss.n_outputs, objective.rows.n_columns
        if self.warm_start and getattr(self, "coef_", np.empty(0)).shape == shape:
            start = objective.pack(self.coef_, self.intercept_)
            return start - start.mean(axis=0) if len(start) > 1 else start
        return objective.pack(np.zeros(shape), objective.loss.scores_for(shares))

    def predict_proba(self, X: MatrixLike) -> Array:
        """Each class's probability, in the order of ``classes_``."""
        scores = self._scores(X)
        return np.ascontiguousarray(logistic_loss(len(self.classes_)).probabilities(scores.T).T)

    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithms of :meth:`predict_proba`, finite even where it rounds to 0."""
        scores = self._scores(X)
        if scores.shape[1] == 1:
            return -np.logaddexp(0, scores * [1, -1])
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
