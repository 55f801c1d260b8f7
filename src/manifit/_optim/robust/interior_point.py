"""A ``RobustProblem`` by a primal-dual interior-point method, with Mehrotra's corrector.

    maximise  mean of u y  subject to  Xᵀu = l2 w,  low ≤ u ≤ high  and, for Huber,  mean u² ≤ 1

This is the problem's dual. For a quantile the method is Portnoy and Koenker's Frisch-Newton, and
each step costs one Gram matrix. Every constraint's slack has a partner in the primal problem: the
negative and the positive part of a residual, and the scale. The steps lead each pair's product to
zero. A row's products count by its weight, so a weight acts exactly as copies of the row do.

Stops when the mean product, which is the duality gap, is below a thousandth of ``tol`` times the
objective. The margin costs a step or two, and tells zero coefficients from small ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manifit._optim.robust.problem import RobustProblem, cholesky_solver
from manifit._runtime.arrays import Array

_MARGIN = 1e-3
_LEAST_GAP = 1e-13  # Rounding errors hide any progress below this.
_FAR = 30  # A target of more than this many typical sizes must not sway the start.
_TO_BOUNDARY = 0.99  # A step goes this share of the way to the nearest bound.


class Point(NamedTuple):
    """The variables, or a step in them.

    ``slacks`` has each row's u - low, then each row's high - u, and for Huber (1 - mean u²) / 2.
    ``partners`` has the residuals' negative parts, their positive parts, and for Huber the scale.
    """

    parameters: Array
    multipliers: Array
    slacks: Array
    partners: Array


def interior_point(problem: RobustProblem, tol: float, max_iter: int) -> tuple[Array, Array, int]:
    """Return the parameters, the multipliers and the number of steps."""
    shares, is_huber = problem.shares, bool(problem.epsilon)
    weights = np.concatenate([shares, shares, [1.0] if is_huber else []])
    point, n_iter = _start(problem), 0
    typical = min(problem.quantile, 1 - problem.quantile)
    while True:
        products = point.slacks * point.partners
        gap = weights @ products
        # The objective is judged by the mean residual. A few huge targets can make up nearly all
        # of that, and must not loosen the test.
        size = typical * np.clip(weights @ point.partners, 1e-3, 1)
        if gap <= max(_MARGIN * tol * size, _LEAST_GAP * typical) or n_iter == max_iter:
            break
        step_towards = _newton_system(problem, point)
        trial = step_towards(np.zeros_like(products), 0.0)
        reached = _moved(point, trial, 1.0, together=is_huber)
        progress = weights @ (reached.slacks * reached.partners) / gap
        goal = progress**3 * gap / weights.sum()
        bend = shares @ trial.multipliers**2 / 2
        step = step_towards(goal - trial.slacks * trial.partners, bend)
        point = _moved(point, step, _TO_BOUNDARY, together=is_huber)
        n_iter += 1
    return point.parameters, point.multipliers, n_iter


def _start(problem: RobustProblem) -> Point:
    """Return a feasible point near least squares, whose products are of similar sizes."""
    parameters = problem.least_squares(problem.total(problem.shares * problem.y.clip(-_FAR, _FAR)))
    residuals, zeros = problem.y - problem.scores(parameters), np.zeros_like(problem.y)
    slacks = np.concatenate([zeros - problem.low, zeros + problem.high])
    margin = max(float(problem.shares @ np.abs(residuals)), 1e-3)
    partners = np.concatenate([np.maximum(-residuals, 0), np.maximum(residuals, 0)]) + margin
    if problem.epsilon:
        slacks, partners = np.append(slacks, 0.5), np.append(partners, 2 * margin)
    return Point(parameters, zeros, slacks, partners)


def _newton_system(problem: RobustProblem, point: Point) -> Callable[[Array, float], Point]:
    """Factorise the linearised conditions of optimality, and return a function that solves them.

    It takes the products to aim for, and the second-order change that mean u² / 2 is to undergo.
    """
    parameters, u, slacks, partners = point
    shares, n = problem.shares, len(u)
    scale = partners[-1] if problem.epsilon else 0.0
    ratios = partners / slacks
    curvatures = 1 / (scale + ratios[:n] + ratios[n : 2 * n])
    weighted = shares * curvatures
    residuals = problem.y - problem.scores(parameters) - scale * u
    hessian = problem.hessian(weighted)
    if problem.epsilon:  # The scale acts as the coefficient of one more column, which is u.
        border = problem.total(weighted * u)[:, None]
        hessian = np.block([[hessian, border], [border.T, weighted @ u**2 + 1 / ratios[-1]]])
    solve = cholesky_solver(hessian)

    def step_towards(products: Array, bend: float) -> Point:
        wanted = products / slacks
        errors = residuals + wanted[:n] - wanted[n : 2 * n]
        right = problem.total(weighted * errors + shares * u) - problem.ridge * parameters
        if problem.epsilon:
            room = (1 - shares @ u**2) / 2 - bend
            right = np.append(right, weighted @ (u * errors) + products[-1] / scale - room)
        step, scale_step = np.split(solve(right), [problem.size])
        change = curvatures * (errors - problem.scores(step) - scale_step.sum() * u)
        room_change = (products[-1] - slacks[-1] * (scale + scale_step)) / partners[-1]
        slack_changes = np.concatenate([change, -change, room_change])
        return Point(step, change, slack_changes, wanted - partners - ratios * slack_changes)

    return step_towards


def _moved(point: Point, step: Point, share: float, *, together: bool) -> Point:
    """Return the point after as much of the step as keeps it within its bounds.

    Only in a linear program may the primal and the dual variables go different lengths.
    """
    primal = share / max(share, -(step.partners / point.partners).min())
    dual = share / max(share, -(step.slacks / point.slacks).min())
    if together:
        primal = dual = min(primal, dual)
    lengths = primal, dual, dual, primal
    return Point(*(x + length * dx for x, dx, length in zip(point, step, lengths, strict=True)))
