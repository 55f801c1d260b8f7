"""L-BFGS over a preconditioner that is rebuilt as the curvature changes.

    minimise  a smooth, convex Objective

The preconditioner is rebuilt once the steps since the last build have cost as much as all the
builds so far. On a small problem that is after every step, and the method is then Newton's. A
costly one is kept for as long as each step cuts the gradient tenfold, and an approximate one if the
goal is too near for another to pay.

Far from the optimum the steps are taken on a rough objective, if there is one. The last gradient is
always exact.

Stops when the gradient norm, ``sqrt(gᵀH⁻¹g / f)`` with H the preconditioner, is below ``tol``. That
norm is free of units, and half its square estimates the relative excess of f over the optimum.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from manifit._optim.curvature import Inverse, Preconditioner, choose_preconditioner
from manifit._optim.objective import Objective
from manifit._runtime.arrays import Array
from manifit._runtime.threads import serial_blas

_MEMORY = 20
_RECENT_STEPS = 5  # over which the rate of progress is measured
_SMALLEST_VALUE = 1e-8  # A loss that tends to zero is measured against this instead.
_LEAST_ROUGH_NORM = 2e-4  # With a smaller gradient, float32's rounding would hide a step's gain.


class Minimum(NamedTuple):
    """The last iterate."""

    parameters: Array
    value: float
    gradient_norm: float
    n_iter: int


class SecantPair(NamedTuple):
    """A remembered step, and the change in the gradient along it, as flat vectors."""

    step: Array
    change: Array
    preconditioned_change: Array  # kept so that each step applies the preconditioner only once
    curvature: float  # step · change


class _Descent:
    """The present point, with its value and gradient, and the steps that led there."""

    def __init__(self, objective: Objective, point: Array) -> None:
        self.point = point
        self._pairs: deque[SecantPair] = deque(maxlen=_MEMORY)
        self.objective = objective
        self.value, self._gradient = objective.evaluate(point)

    def restart(self, inverse: Inverse) -> None:
        """Forget the steps so far, and go on with this preconditioner."""
        self._inverse, self._preconditioned = inverse, inverse(self._gradient)
        self._pairs.clear()

    def switch_to(self, objective: Objective) -> None:
        """Go on with a more exact form of the objective. The remembered steps still hold."""
        self.objective = objective
        self.value, self._gradient = objective.evaluate(self.point)
        self._preconditioned = self._inverse(self._gradient)

    def aim(self) -> float:
        """Choose the next step's direction, and return the gradient norm."""
        self._direction = -two_loop(self._gradient, self._preconditioned, self._pairs)
        self._slope = float(np.vdot(self._gradient, self._direction))
        return float(np.sqrt(abs(self._slope) / max(self.value, _SMALLEST_VALUE)))

    def advance(self, must_fall: bool) -> bool:
        """Take the step and return True, unless there is none or it ``must_fall`` and does not."""
        found = line_search(self.objective, self.point, self._direction, self.value, self._slope)
        if found is None or (must_fall and found[1] >= self.value):
            return False
        step, value, gradient = found
        preconditioned = self._inverse(gradient)
        change = gradient - self._gradient
        preconditioned_change = preconditioned - self._preconditioned
        curvature = float(np.vdot(step, change))
        if curvature > 0 and np.vdot(change, preconditioned_change) > 0:
            vectors = step.ravel(), change.ravel(), preconditioned_change.ravel()
            self._pairs.append(SecantPair(*vectors, curvature))
        self.point, self.value = self.point + step, value
        self._gradient, self._preconditioned = gradient, preconditioned
        return True


def minimise(
    objective: Objective,
    start: Array,
    tol: float,
    max_iter: int,
    *,
    goal: float | None = None,
    preconditioner: Preconditioner | None = None,
) -> Minimum:
    """Return the minimum below ``start``.

    Past ``tol``, the descent goes on towards a smaller ``goal`` for as long as the objective falls.
    """
    preconditioner = preconditioner or choose_preconditioner(objective)
    goal = tol if goal is None else goal
    rough = None if preconditioner.exact else objective.rough
    rebuild_at, n_builds = 0.0, 0
    norms: list[float] = []
    with serial_blas():
        descent = _Descent(rough or objective, start)
        for n_iter in range(max_iter + 1):
            if n_iter >= rebuild_at and not _is_worth_keeping(preconditioner, norms, goal):
                descent.restart(preconditioner.build(objective, descent.point))
                n_builds += 1
                rebuild_at = n_iter + preconditioner.cost * n_builds
            norm = descent.aim()
            norms.append(norm)
            if descent.objective is rough:
                is_far = norm > max(goal, _LEAST_ROUGH_NORM) and n_iter < max_iter
                if is_far and descent.advance(must_fall=True):
                    continue
                descent.switch_to(objective)
                norm = descent.aim()
            # Below tol, a step that gains nothing shows that only rounding is left.
            if norm <= goal or n_iter == max_iter or not descent.advance(must_fall=norm <= tol):
                break
    return Minimum(descent.point, descent.value, norm, n_iter)


def _is_worth_keeping(preconditioner: Preconditioner, norms: list[float], goal: float) -> bool:
    """Return whether the gradient norms so far fall too quickly for a new build to pay."""
    if not preconditioner.cost or len(norms) < 2:
        return False
    if norms[-1] < norms[-2] / 10:
        return True
    if preconditioner.exact or len(norms) <= _RECENT_STEPS:
        return False
    # A new build would at best halve the steps that are left.
    rate = min(norms[-1] / norms[-1 - _RECENT_STEPS], 1) ** (1 / _RECENT_STEPS)
    return bool(norms[-1] * rate ** (2 * preconditioner.cost) < goal)


def converge(
    objective: Objective,
    start: Array,
    tol: float,
    max_iter: int,
    preconditioner: Preconditioner | None = None,
) -> Minimum:
    """Return a minimum whose relative excess over the optimum is below an estimator's ``tol``.

    The squared gradient norm only estimates that excess, so it is brought a hundred times lower.
    """
    preconditioner = preconditioner or choose_preconditioner(objective)
    norm = np.sqrt(tol) / 10
    # Newton's steps square the error, so one or two more give every digit at little cost.
    goal = norm**2 if preconditioner.exact else norm
    return minimise(objective, start, norm, max_iter, goal=goal, preconditioner=preconditioner)


def two_loop(gradient: Array, preconditioned: Array, pairs: deque[SecantPair]) -> Array:
    """Return the ``preconditioned`` gradient, corrected by L-BFGS's two-loop recursion."""
    shape, alphas = gradient.shape, []
    # BLAS updates these copies in place.
    gradient, result = (v.astype(np.float64).ravel() for v in (gradient, preconditioned))
    for pair in reversed(pairs):
        alphas.append(ddot(pair.step, gradient) / pair.curvature)
        daxpy(pair.change, gradient, a=-alphas[-1])
        daxpy(pair.preconditioned_change, result, a=-alphas[-1])
    if pairs:
        newest = pairs[-1]
        result *= newest.curvature / ddot(newest.change, newest.preconditioned_change)
    for pair, alpha in zip(pairs, reversed(alphas), strict=True):
        daxpy(pair.step, result, a=alpha - ddot(pair.change, result) / pair.curvature)
    return result.reshape(shape)


def line_search(
    objective: Objective, point: Array, direction: Array, value: float, slope: float
) -> tuple[Array, float, Array] | None:
    """Return a step that lowers the objective, with its value and gradient; or None.

    The search backtracks from the full step. ``slope`` is the derivative along ``direction``.
    """
    length = 1.0
    for _ in range(40):
        step = length * direction
        trial, gradient = objective.evaluate(point + step)
        # Where rounding hides the fall in the value, a slope that is still downward proves it.
        falling = trial <= value * (1 + 1e-9) and np.vdot(gradient, direction) <= 0
        if falling or trial <= value + 1e-4 * length * slope:
            return step, trial, gradient
        # Try the minimum of the interpolating parabola, between a tenth and a half of the way.
        excess = trial - value - length * slope
        length *= min(max(-slope * length / (2 * excess), 0.1), 0.5) if excess > 0 else 0.1
    return None
