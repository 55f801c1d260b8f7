"""The log loss of one data set, or of a fold that may lack some of the classes."""

import numpy as np

from manifit._linear.problem import Problem
from manifit._losses.classification import LogLoss, Multinomial, logistic_loss
from manifit._optim.penalties import Penalty
from manifit._optim.proximal_newton import Solution
from manifit._rows.rows import HeldRows, Rows
from manifit._runtime.arrays import Array

# A class that a fold lacks is given at most about this probability.
_ABSENT_PROBABILITY = 1e-8


class LogisticProblem(Problem):
    """The targets are positions among the classes, and ``totals`` are the classes' weights."""

    def __init__(
        self, rows: Rows, n_classes: int, fit_intercept: bool, loss: LogLoss | None = None
    ) -> None:
        self.totals = rows.reduce(lambda block: np.bincount(block.y, block.weight, n_classes))
        loss = loss or logistic_loss(n_classes)
        null_scores = loss.scores_for(self.totals if fit_intercept else np.ones(n_classes))
        super().__init__(rows, loss, fit_intercept, null_scores)

    def penalty(self, C: float, l1_ratio: float, factors: Array, positive: bool) -> Penalty:
        """Return the penalty on the mean loss. C multiplies the summed loss, as in scikit-learn."""
        return Penalty.mixed(1 / C / self.design.rows.total_weight, l1_ratio, factors, positive)


class _ProblemWithAbsentClasses(LogisticProblem):
    """A problem with intercepts, in which some classes have no weight.

    The best intercept of such a class is minus infinity. In that limit the class drops out of the
    loss, so the other classes are fitted alone. They keep the multinomial form even if only two
    are left, because the binary form would penalise their difference twice as hard.
    """

    def __init__(self, rows: HeldRows, present: Array) -> None:
        self._present = present
        n_present = int(present.sum())
        codes = np.maximum(np.cumsum(present) - 1, 0)[rows.y]
        recoded = HeldRows(rows.whole, codes, rows.weight)
        super().__init__(recoded, n_present, True, Multinomial(n_present))

    def unpack(self, solution: Solution) -> tuple[Array, Array]:
        """Return the coefficients and intercepts of all the classes.

        An absent class's score stays a fixed distance below the mean of the others' scores. It is
        therefore finite, and never the highest.
        """
        fitted = np.column_stack(super().unpack(solution))
        terms = np.tile(fitted.mean(axis=0), (len(self._present), 1))
        terms[:, -1] += np.log(_ABSENT_PROBABILITY)
        terms[self._present] = fitted
        terms[:, -1] -= terms[:, -1].mean()
        if len(terms) == 2:
            terms = terms[1:] - terms[0]
        return terms[:, :-1].copy(), terms[:, -1]


def fold_problem(rows: HeldRows, n_classes: int, fit_intercept: bool) -> LogisticProblem:
    """Return the problem of a fold's training rows, which may lack some of the classes."""
    present = np.bincount(rows.y, rows.weight, n_classes) > 0
    if present.all() or not fit_intercept:  # With no intercept, the penalty keeps all finite.
        return LogisticProblem(rows, n_classes, fit_intercept)
    return _ProblemWithAbsentClasses(rows, present)
