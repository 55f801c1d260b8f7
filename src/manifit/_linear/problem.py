"""A penalised loss over one data set, and the solver that suits each penalty."""

from collections.abc import Iterator, Sequence

import numpy as np

from manifit._losses.base import Loss
from manifit._optim.curvature import choose_preconditioner
from manifit._optim.design import Design
from manifit._optim.objective import Objective
from manifit._optim.penalties import Penalty
from manifit._optim.proximal_newton import PenalisedLoss, Solution
from manifit._optim.quasi_newton import Minimum, converge, minimise
from manifit._rows.rows import Rows
from manifit._runtime.arrays import Array
from manifit._runtime.caching import cached_property

_SAMPLED_ROWS, _ROWS_PER_COEFFICIENT = 20_000, 500
# A dense multinomial fit starts from a sample once X has this many values, and rows per column.
_MANY_VALUES, _ROWS_PER_COLUMN = 1 << 21, 10
_LEAST_STEP = 7  # between the rows of a sample


def is_smooth(penalty: Penalty) -> bool:
    """Return whether the gradient can certify a fit. Otherwise the duality gap does."""
    return not penalty.l1 and not penalty.positive


def as_solution(found: Minimum) -> Solution:
    """Return the smooth solver's result, with the squared gradient norm in place of a gap."""
    coef, offset = found.parameters[:, :-1].copy(), found.parameters[:, -1]
    return Solution(coef, offset, found.gradient_norm**2, found.n_iter)


class Problem:
    """A generalised linear model. ``zero`` is the best fit that ignores the columns."""

    def __init__(self, rows: Rows, loss: Loss, fit_intercept: bool, null_scores: Array) -> None:
        self.design, self._loss = Design(rows, fit_intercept), loss
        self._objective: Objective | None = None  # It remembers its last value.
        coef = np.zeros((loss.n_outputs, rows.n_columns))
        self.zero = Solution(coef, null_scores if fit_intercept else np.zeros(len(coef)))

    def objective(self, penalty: Penalty) -> Objective:
        """Return the smooth objective, which is the loss plus the penalty's L2 part."""
        design, ridge = self.design, penalty.l2 * penalty.factors
        if self._objective is None or not np.array_equal(self._objective.ridge, ridge):
            self._objective = Objective(
                design.rows, self._loss, design.columns, ridge, design.fit_intercept
            )
        return self._objective

    def start_at(self, coef: Array, intercept: Array) -> Solution:
        """Return a starting point from an estimator's coefficients and intercepts."""
        if not self.design.fit_intercept:
            return Solution(coef, np.zeros(len(coef)))
        return Solution(coef, intercept + coef @ self.design.mean)

    def unpack(self, solution: Solution) -> tuple[Array, Array]:
        """Return an estimator's coefficients and intercepts. Multinomial intercepts sum to zero."""
        intercept = solution.offset - solution.coef @ self.design.mean
        return solution.coef, intercept - intercept.mean() if len(intercept) > 1 else intercept

    def parameters(self, solution: Solution) -> Array:
        """Return a solution as the one array of parameters that the smooth solver takes."""
        packed = np.column_stack([solution.coef * self.design.varying, solution.offset])
        return packed - packed.mean(axis=0) if len(packed) > 1 else packed

    def best_start(self, penalty: Penalty, *starts: Solution) -> Solution:
        """Return the start with the lowest smooth objective."""
        evaluate = self.objective(penalty).evaluate
        return min(starts, key=lambda at: evaluate(self.parameters(at))[0])

    def first_guess(self, penalty: Penalty) -> Solution:
        """Return a start: the fit to a sample of the rows if that saves passes, or else zero."""
        rows = self.design.rows
        if not rows.in_memory:
            return self.zero
        objective = self.objective(penalty)
        count = max(_SAMPLED_ROWS, _ROWS_PER_COEFFICIENT * (self.zero.coef.size + 1))
        if rows.n_rows >= 8 * count:
            # A little ridge keeps the guess finite where the sample is separated.
            return self._fit_to_sample(objective, rows.n_rows // count, objective.ridge, 1 / count)
        if not self._takes_many_steps(penalty):
            return self.zero
        # This sample has few rows for each coefficient, so it needs far more ridge.
        count = max(_SAMPLED_ROWS, _ROWS_PER_COLUMN * rows.n_columns)
        step = max(rows.n_rows // count, _LEAST_STEP)
        damping = rows.n_columns * step / rows.n_rows
        ridge = objective.ridge * step
        return self._fit_to_sample(objective.rough or objective, step, ridge, damping)

    def _takes_many_steps(self, penalty: Penalty) -> bool:
        """Return whether this is a large, dense and smooth multinomial fit, too wide for Newton."""
        rows = self.design.rows
        if self._loss.n_outputs == 1 or rows.is_sparse or not (is_smooth(penalty) and penalty.l2):
            return False
        is_large = rows.n_values >= max(_MANY_VALUES, _ROWS_PER_COLUMN * rows.n_columns**2)
        return is_large and not choose_preconditioner(self.objective(penalty)).exact

    def _fit_to_sample(self, whole: Objective, step: int, ridge: Array, damping: float) -> Solution:
        """Return a loose fit to one row in about ``step``, or zero if that suits all rows better.

        The sample's penalty is ``ridge``, plus the share ``damping`` of each column's curvature.
        """
        some = whole.rows.thinned(step | 1)  # An odd step seldom matches a cycle.
        if not some.total_weight:
            return self.zero
        curvature = self._loss.curvature(self.zero.offset[:, None], some.y[:1]).mean()
        ridge = ridge + whole.columns.spread**2 * curvature * damping
        objective = Objective(some, self._loss, whole.columns, ridge, whole.fit_intercept)
        at_zero = objective.evaluate(start := self.parameters(self.zero))[0]
        guess = as_solution(minimise(objective, start, 1e-2, 20))
        # A row outside the sample may be so far out that the guess fails on it.
        is_sound = whole.evaluate(self.parameters(guess))[0] < at_zero
        return guess._replace(n_iter=0) if is_sound else self.zero

    def solve(self, penalty: Penalty, start: Solution, tol: float, max_iter: int) -> Solution:
        """Return the fit for one penalty, by L-BFGS if it is smooth and else by proximal Newton."""
        if not is_smooth(penalty):
            return self._proximal_newton.minimise(penalty, start._replace(n_iter=0), tol, max_iter)
        return as_solution(converge(self.objective(penalty), self.parameters(start), tol, max_iter))

    def path(self, penalties: Sequence[Penalty], tol: float, max_iter: int) -> Iterator[Solution]:
        """Yield the fits for ever weaker penalties, each started from the fits before it.

        Once the classes come apart, the coefficients grow as the logarithm of C. So a smooth fit
        starts by repeating the last move, if that lowers its objective.
        """
        last = found = self.zero
        for penalty in penalties:
            start = found
            if is_smooth(penalty) and last is not found:
                extrapolated = Solution(2 * found.coef - last.coef, 2 * found.offset - last.offset)
                start = self.best_start(penalty, found, extrapolated)
            last, found = found, self.solve(penalty, start, tol, max_iter)
            yield found

    @cached_property
    def _proximal_newton(self) -> PenalisedLoss:
        return PenalisedLoss(self.design, self._loss, self.design.rows.y, self.zero.offset)
