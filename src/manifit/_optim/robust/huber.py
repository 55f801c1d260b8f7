"""Huber regression with a fitted scale, by Newton's method.

    minimise  Σ weight (s + s H((y - Xw - b) / s))  +  alpha |w|²

H(z) is z² up to epsilon, and linear beyond. The scale s is solved for exactly at every point, and
the Hessian allows for that. Outliers have no curvature, so they are lent some in the first steps.
If about half of the rows can be fitted exactly, the best scale is zero and the objective has kinks.
The interior-point method then takes over, as it does whenever Newton's is slow. A tall table starts
from a fit to a sample.

Stops when the duality gap falls below ``tol`` times the objective.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from manifit._optim.design import Design
from manifit._optim.robust.interior_point import interior_point
from manifit._optim.robust.problem import (
    RobustFit,
    RobustProblem,
    best_scale,
    cholesky_solver,
    independent_columns,
)
from manifit._rows.rows import HeldRows, dense
from manifit._runtime.arrays import Array
from manifit._runtime.memory import require_memory

_NEWTON_STEPS = 30  # The interior-point method would have finished in about as many.
_COLLAPSED = 1e-7  # A smaller scale is probably on its way to zero.
_SHORT = 1e-3  # After a step that gains less than this, its Hessian serves for one more.
_NEAR, _NEAR_STEPS = 0.01, 4  # From a sample's fit, so many steps that gain less need no Hessian.
_TALL, _ROWS_A_COLUMN, _THINNING, _SAMPLE_TOL = 200_000, 2000, 32, 1e-4
_WIDE = 500  # With fewer columns, a change to the rows' span saves nothing.


class _Iterate(NamedTuple):
    parameters: Array
    residuals: Array
    scale: float
    multipliers: Array


def huber_regression(
    design: Design,
    epsilon: float,
    alpha: float,
    start: tuple[Array, float] | None,
    tol: float,
    max_iter: int,
) -> tuple[RobustFit, float, Array]:
    """Return the fit, its scale and a mask of its outliers. ``start`` is a last fit's w and b."""
    chosen, rotation = _penalised_columns(design) if alpha else independent_columns(design)
    l2 = alpha / design.rows.total_weight
    problem = RobustProblem(design, chosen, rotation, l2, epsilon=epsilon)
    near = None if start else _fit_to_sample(design, epsilon, alpha, max_iter)
    start = start or near
    parameters = np.zeros(problem.size) if start is None else problem.nearest(*start)
    fit, n_iter = _newton(problem, parameters, tol, max_iter, is_near=near is not None)
    if fit is None:
        parameters, multipliers, steps = interior_point(problem, tol, max_iter - n_iter)
        objective = problem.objective(parameters, problem.y - problem.scores(parameters))
        bound = problem.lower_bound(parameters, multipliers)
        fit = problem.answer(parameters, objective, bound, n_iter + steps)
    level = fit.intercept + design.mean @ fit.coef
    residuals = (design.rows.y[:, 0] - level - design.scores(fit.coef[None])[0]) / problem.unit
    scale = best_scale(residuals, design.shares, epsilon)
    return fit, scale * problem.unit, np.abs(residuals) > epsilon * scale


def _fit_to_sample(
    design: Design, epsilon: float, alpha: float, max_iter: int
) -> tuple[Array, float] | None:
    """Return w and b from some of a tall table's rows. A few steps on all of them then suffice."""
    rows = design.rows
    if not rows.in_memory or rows.n_rows < max(_TALL, _ROWS_A_COLUMN * rows.n_columns):
        return None
    picked = np.sort(np.random.default_rng(0).integers(rows.n_rows, size=rows.n_rows // _THINNING))
    if not rows.weight[picked].any():
        return None
    sample = HeldRows(rows.whole[picked], rows.y[picked], rows.weight[picked])
    own = Design(sample, design.fit_intercept)
    fit = huber_regression(own, epsilon, alpha / _THINNING, None, _SAMPLE_TOL, max_iter)[0]
    return fit.coef, fit.intercept


def _penalised_columns(design: Design) -> tuple[Array, Array | None]:
    """Return the columns and, for wide data, a basis of the rows' span, where the answer lies."""
    rows, chosen = design.rows, np.flatnonzero(design.varying)
    if len(chosen) <= max(rows.n_rows, _WIDE):
        return chosen, None
    require_memory(32 * rows.n_rows * len(chosen), f"a solver for {len(chosen):,} columns")
    centred = dense(rows.whole[:, chosen]) - design.mean[chosen]
    return chosen, linalg.qr(centred.T, mode="economic", overwrite_a=True)[0]


def _iterate(problem: RobustProblem, parameters: Array, residuals: Array, guess: float) -> _Iterate:
    scale = best_scale(residuals, problem.shares, problem.epsilon, guess)
    return _Iterate(
        parameters, residuals, scale, (residuals / scale).clip(problem.low, problem.high)
    )


def _newton(
    problem: RobustProblem, start: Array, tol: float, max_iter: int, is_near: bool
) -> tuple[RobustFit | None, int]:
    """Return the fit, or None if this method does not suit the problem, and the number of steps."""
    at = _iterate(problem, start, problem.y - problem.scores(start), np.inf)
    lent, reuse = 1e-3 if is_near else 1.0, is_near
    solve: Callable[[Array], Array] = partial(_step_of_even_curvature, problem, at)
    for n_iter in range(1, _NEWTON_STEPS + 1):
        if at.scale < _COLLAPSED or problem.epsilon == 1:
            return None, n_iter - 1
        descent = problem.total(problem.shares * at.multipliers) - problem.ridge * at.parameters
        if not reuse:
            solve = cholesky_solver(_hessian(problem, at, lent))
        step = solve(descent)
        decrement = float(descent @ step)
        reuse = not reuse and n_iter > 1 and decrement < _SHORT * at.scale
        reuse |= is_near and n_iter < _NEAR_STEPS and decrement < _NEAR * at.scale
        at, length = _line_search(problem, at, step, decrement)
        lent = max(lent / 30, 1e-8) if length > 0.5 else min(lent * 10, 1.0)
        if decrement <= tol * at.scale or n_iter >= max_iter:
            residuals = problem.y - problem.scores(at.parameters)
            objective = problem.objective(at.parameters, residuals, at.scale)
            bound = problem.lower_bound(at.parameters, at.multipliers)
            if objective - bound <= tol * objective or n_iter >= max_iter:
                return problem.answer(at.parameters, objective, bound, n_iter), n_iter
    return None, _NEWTON_STEPS


def _step_of_even_curvature(problem: RobustProblem, at: _Iterate, descent: Array) -> Array:
    """Return Newton's step if outliers lay anywhere alike. The gap needs that matrix anyway."""
    inliers = problem.shares @ (np.abs(at.residuals) <= problem.epsilon * at.scale)
    return problem.least_squares(descent) * at.scale / max(float(inliers), 0.1)


def _hessian(problem: RobustProblem, at: _Iterate, lent: float) -> Array:
    """Return the Hessian, in which outliers have the share ``lent`` of their secant curvature."""
    width, sizes = problem.epsilon * at.scale, np.abs(at.residuals)
    inliers = problem.shares / at.scale * (sizes <= width)
    secants = problem.shares * problem.epsilon / np.maximum(sizes, width)
    hessian = problem.hessian(inliers + lent * (secants - inliers))
    if lent < 1 and (corner := inliers @ at.multipliers**2) > 0:  # Eliminate the scale.
        border = problem.total(inliers * at.multipliers)
        hessian -= (1 - lent) * np.outer(border, border / corner)
    return hessian


def _line_search(
    problem: RobustProblem, start: _Iterate, step: Array, decrement: float
) -> tuple[_Iterate, float]:
    """Return a point along the step at which the slope has nearly vanished, and its distance.

    It uses slopes alone, since one huge outlier can hide any change in the objective.
    """
    change = problem.scores(step)
    weighted = problem.shares * change
    at, length, short, long = start, 1.0, 0.0, np.inf
    for _ in range(40):
        parameters = start.parameters + length * step
        at = _iterate(problem, parameters, start.residuals - length * change, at.scale)
        slope = (problem.ridge * parameters) @ step - weighted @ at.multipliers
        if -decrement / 2 <= slope <= decrement / 4 or decrement < 1e-20 * at.scale:
            break
        short, long = (length, long) if slope < 0 else (short, length)
        length = min(2 * length, (short + long) / 2)
    return at, length
