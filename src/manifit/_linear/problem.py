"""A penalised loss over one data set, and the solver that suits each penalty."""

from collections.abc import Iterator, Sequence

import numpy as np

from manifit._losses.base import Loss
from manifit._optim.design import Design
from manifit._optim.objective import Objective
from manifit._optim.penalties import Penalty
from manifit._optim.proximal_newton import PenalisedLoss, Solution
from manifit._optim.quasi_newton import Minimum, converge, minimise
from manifit._rows.rows import Rows
from manifit._runtime.arrays import Array
from manifit._runtime.caching import cached_property

_SAMPLED_ROWS, _ROWS_PER_COEFFICIENT = 20_000, 500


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
        """Return a start: the fit to a sample of the rows if they are very many, or else zero."""
        rows, size = self.design.rows, self.zero.coef.size + 1
        count = max(_SAMPLED_ROWS, _ROWS_PER_COEFFICIENT * size)
        if rows.n_rows < 8 * count or not rows.in_memory:
            return self.zero
        some = rows.thinned(rows.n_rows // count | 1)  # An odd step seldom matches a cycle.
        if not some.total_weight:
            return self.zero
        # A little ridge keeps the guess finite where the sample is separated.
        columns, curvature = (
            self.design.columns,
            self._loss.curvature(self.zero.offset[:, None], some.y[:1]),
        )
        ridge = penalty.l2 * penalty.factors + columns.spread**2 * curvature.mean() / count
        objective = Objective(some, self._loss, columns, ridge, self.design.fit_intercept)
        at_zero = objective.evaluate(start := self.parameters(self.zero))[0]
        guess = as_solution(minimise(objective, start, 1e-2, 20))
        # A row outside the sample may be so far out that the guess fails on it.
        is_sound = self.objective(penalty).evaluate(self.parameters(guess))[0] < at_zero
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
