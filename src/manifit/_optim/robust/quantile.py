"""Quantile regression, by the interior-point method on a growing working set of columns.

    minimise  mean pinball loss of y - Xw - b  +  alpha |w|₁

Stops when the working set's problem is solved, and no other column's gradient exceeds alpha.
"""

import numpy as np

from manifit._optim.design import Design
from manifit._optim.robust.interior_point import interior_point
from manifit._optim.robust.problem import RobustFit, RobustProblem, independent_columns
from manifit._runtime.arrays import Array

_FIRST_COLUMNS = 500  # With no more than this, one solve of them all is quicker than several.


def quantile_regression(
    design: Design, quantile: float, alpha: float, tol: float, max_iter: int
) -> RobustFit:
    """Return the fit. With no penalty, columns that are combinations of others get zeros."""
    # No multipliers within their bounds can give a column a larger gradient than this.
    reach = np.sqrt(quantile * (1 - quantile)) if design.fit_intercept else 1.0
    usable = design.varying & (reach * design.columns.spread > alpha)
    chosen, rotation = (np.flatnonzero(usable), None) if alpha else independent_columns(design)
    if alpha and len(chosen) > _FIRST_COLUMNS:
        gradient = design.average(np.sign(design.targets(np.array([0]))))[0]
        chosen = np.sort(chosen[np.argsort(-np.abs(gradient[chosen]))[:_FIRST_COLUMNS]])
    n_iter = 0
    while True:
        problem = RobustProblem(design, chosen, rotation, alpha, quantile=quantile)
        parameters, multipliers, steps = interior_point(problem, tol, max_iter - n_iter)
        n_iter += steps
        gradient = np.abs(problem.column_totals(problem.shares * multipliers)) * usable
        gradient[chosen] = 0
        excess = max(gradient.max() / alpha, 1.0) if alpha else 1.0
        if excess == 1 or n_iter == max_iter:
            break
        worst = np.argsort(-gradient)[: len(chosen)]
        chosen = np.union1d(chosen, worst[gradient[worst] > alpha])
    bound = problem.lower_bound(parameters, multipliers)
    if problem.n_penalised:
        # Rounding can spoil the multipliers of a tiny penalty, and zeros then give a better bound.
        of_data = np.append(multipliers[: problem.n_rows], np.zeros(problem.n_penalised))
        bound = max(bound, problem.lower_bound(parameters, of_data))
    parameters, objective = _with_zeros(problem, parameters, multipliers, tol)
    return problem.answer(parameters, objective, bound / excess, n_iter)


def _with_zeros(
    problem: RobustProblem, parameters: Array, multipliers: Array, tol: float
) -> tuple[Array, float]:
    """Return the parameters with exact zeros, and their objective.

    At the optimum, either a penalised coefficient is zero or its multiplier is at a bound. The
    condition that is nearer to holding is taken to hold, unless that would raise the objective.
    """
    objective = problem.objective(parameters, problem.y - problem.scores(parameters))
    room = np.zeros(problem.size)
    room[: problem.n_penalised] = 0.5 - np.abs(multipliers[problem.n_rows :])
    for caution in (1, 1e-2, 1e-4, 1e-6) if problem.n_penalised else ():
        rounded = np.where(np.abs(parameters) < caution * room, 0, parameters)
        reached = problem.objective(rounded, problem.y - problem.scores(rounded))
        if reached - objective <= tol / 20 * min(objective, 1):
            return rounded, reached
    return parameters, objective
