"""What logistic regression shares between a fixed and a cross-validated penalty."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from manifit._core.certificate import Certificate, certify
from manifit._core.docstrings import shared_docs
from manifit._core.lazy import row_by_row
from manifit._core.validation import column_names
from manifit._linear.base import LinearClassifier
from manifit._linear.logistic_inference import separation_message, unbounded_columns
from manifit._linear.logistic_problem import LogisticProblem
from manifit._linear.problem import is_smooth
from manifit._losses.classification import logistic_loss
from manifit._optim.penalties import Penalty
from manifit._optim.proximal_newton import Solution
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.warning import warn

# "deprecated" is scikit-learn's word for leaving the choice to l1_ratio.
PENALTIES = ("auto", "deprecated", "l2", "l1", "elasticnet")


@shared_docs()
class LogisticModel(LinearClassifier):
    """A classifier whose scores are log odds, so that it can give probabilities."""

    tol: float
    max_iter: int

    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return each class's probability."""
        scores = self._scores(X)
        return np.ascontiguousarray(logistic_loss(len(self.classes_)).probabilities(scores.T).T)

    @row_by_row
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """Return log probabilities, which are finite even where :meth:`predict_proba` gives 0."""
        scores = self._scores(X)
        if scores.shape[1] == 1:
            return -np.logaddexp(0, scores * [1, -1])
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)

    def _certify(self, found: Solution, penalty: Penalty, owner: str | None = None) -> Certificate:
        """Return the certificate of a solution, and warn if it has not converged."""
        kind = "gradient norm" if is_smooth(penalty) else "duality gap"
        remedy = "raise max_iter" if found.n_iter == self.max_iter else "lower C or raise tol"
        return certify(owner or self, kind, found.gap, self.tol, found.n_iter, remedy)

    def _separating(self, problem: LogisticProblem, penalty: Penalty, found: Solution) -> list[Any]:
        """Return the columns whose coefficients no penalty or constraint keeps finite."""
        no_penalty = penalty.l1 == penalty.l2 == 0
        free = (penalty.factors == 0) | no_penalty
        if penalty.positive:
            free &= (found.coef > 0).any(axis=0)
        columns = unbounded_columns(problem.objective(penalty), free.nonzero()[0], self.max_iter)
        return column_names(self, columns)

    def _final_certificate(
        self, found: Solution, penalty: Penalty, separating: list[Any]
    ) -> Certificate:
        """Return the final fit's certificate. If the classes are separated, it has no optimum."""
        if not separating:
            return self._certify(found, penalty)
        warn(separation_message(separating), ConvergenceWarning)
        return Certificate("gradient norm", np.inf, self.tol, found.n_iter)
