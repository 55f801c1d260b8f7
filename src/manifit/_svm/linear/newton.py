"""A linear machine on few columns, by Newton steps with an exact line search.

    minimise  ‖w‖² / 2  +  Σ cost · excessᵖ,  as stated in ``problem.py``

A squared loss is piecewise quadratic, and is minimised directly. A hinge is minimised by the
augmented Lagrangian method: its corner is smoothed about the latest multipliers, which are then
updated as the smoothing narrows. Newton steps do not depend on the columns' units.

Stops when the relative duality gap is at most ``tol``, or when rounding blocks all progress.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg.lapack import dposv

from manifit._optim.design import Design
from manifit._rows.moments import bordered_gram
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.threads import parallel_reduce, spans
from manifit._svm.linear.problem import Loss, Solution, duality_gap

# Each update of the multipliers narrows the smoothing by this factor, down to the least width.
_NARROWING = 3.0
_MIN_WIDTH = 1e-7
# The update waits until a Newton step gains less than this share of the gap. Sooner is slower.
_SETTLED_SHARE = 0.03
_PART_VALUES = 1 << 21  # The Hessian is summed over parts of X that hold this many values.
# After this many steps with no gain in the gap or the objective, rounding has ended all progress.
_MAX_STALLED_STEPS = 30


class _Hessian:
    """The loss's Hessian, ``Σ weight · z zᵀ`` for ``z = (x - mean, 1)``.

    Few weights change from one step to the next, so the matrix is updated rather than rebuilt.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.weight = design.rows.weight
        self.matrix = np.eye(design.rows.n_columns + 1)
        self.matrix[:-1, :-1] = design.covariance
        self.matrix *= design.rows.total_weight
        # These are the rows z of a tiny problem, whose matrix is quicker to rebuild.
        self.bordered = None
        if design.tiny is not None:
            self.bordered = np.column_stack([design.tiny, np.ones(design.rows.n_rows)])
        self.largest_diagonal = self.matrix.diagonal().copy()
        # Constant columns, and the offset of a model with no intercept, stay at zero.
        self.fixed = np.flatnonzero(~np.append(design.varying, design.fit_intercept))
        # This gives the offset some curvature even when no row is on its margin.
        self.offset_ridge = 1e-6 * self.weight.mean()

    def newton_step(self, weight: Array, factor: float, descent: Array) -> Array:
        """Return the step for ``factor`` times the matrix at these weights, plus the penalty's."""
        self._reweight(weight)
        # This ridge outweighs the rounding errors that subtracting rows has left.
        ridge = 1e-12 * factor * self.largest_diagonal
        ridge[:-1] += 1
        ridge[-1] += factor * self.offset_ridge
        hessian = factor * self.matrix
        if len(self.fixed):
            hessian[self.fixed] = hessian[:, self.fixed] = 0
        hessian.reshape(-1)[:: len(hessian) + 1] += ridge
        _, step, failed = dposv(hessian.T, descent, lower=True, overwrite_a=True)
        if failed:
            raise linalg.LinAlgError("the Newton step's matrix is not positive definite")
        step[self.fixed] = 0
        return step

    def _reweight(self, weight: Array) -> None:
        """Bring the matrix to these weights, starting from zero if that touches no more rows."""
        if self.bordered is not None:
            used = self.bordered[weight > 0]
            self.matrix = used.T * weight[weight > 0] @ used
            self.largest_diagonal = self.matrix.diagonal()
            return
        change = weight - self.weight
        if np.count_nonzero(change) >= np.count_nonzero(weight):
            self.matrix = np.zeros_like(self.matrix)
            self.largest_diagonal = np.zeros_like(self.largest_diagonal)
            change = weight
        size = max(_PART_VALUES // len(self.matrix), 1)
        by_sign = np.flatnonzero(change > 0), np.flatnonzero(change < 0)
        if parts := [rows[a:b] for rows in by_sign for a, b in spans(len(rows), size)]:
            work = max(map(len, parts)) * self.matrix.size
            self.matrix += parallel_reduce(partial(self._part, change), parts, step_work=work)
        self.weight = weight
        self.largest_diagonal = np.maximum(self.largest_diagonal, self.matrix.diagonal())

    def _part(self, changes: Array, rows: Array) -> Array:
        """Return what these rows add to the matrix. Their changes must all have one sign."""
        change = changes[rows]
        part = bordered_gram(self.design.rows.whole[rows], self.design.mean, np.abs(change))
        return part if change[0] > 0 else np.negative(part, out=part)


def newton(design: Design, loss: Loss, tol: float, max_iter: int) -> Solution:
    """Return the solution, from w = 0. The design's weights should be the costs, or near them."""
    cost = np.maximum(loss.cost_above, loss.cost_below)
    coef, offset, scores = np.zeros(design.rows.n_columns), 0.0, np.zeros(len(cost))
    unit = float(np.average(np.abs(loss.target), weights=cost)) or 1.0
    # A row's multiplier is cost × min(excess × sharpness, limit). For a hinge, the sharpness is
    # the augmented Lagrangian's penalty parameter, and its inverse is the width of the smoothing.
    sharpness, limit = (2.0, np.inf) if loss.squared else (0.5 / unit, 1.0)
    shifted_target = loss.target
    beta, hessian_weight = np.empty_like(cost), np.empty_like(cost)
    hessian = _Hessian(design)
    best_gap = best_objective = np.inf
    stalled_steps = n_iter = 0
    while True:
        shape = loss.epsilon, sharpness, limit
        smoothed = shifted_target, loss.cost_above, loss.cost_below, shape
        _respond(smoothed, scores, beta, hessian_weight)
        gap = duality_gap(design, loss, coef, scores, beta)
        improved = gap.total < best_gap * 0.99 or gap.objective < best_objective * (1 - 1e-9)
        stalled_steps = 0 if improved else stalled_steps + 1
        best_gap, best_objective = min(best_gap, gap.total), min(best_objective, gap.objective)
        if gap.relative <= tol or n_iter == max_iter or stalled_steps == _MAX_STALLED_STEPS:
            return Solution(coef[None], np.array([offset]), gap.relative, n_iter)

        descent = np.concatenate([gap.implied_coef - coef, [beta.sum()]])
        step = hessian.newton_step(hessian_weight.copy(), sharpness, descent)
        coef_step, offset_step = step[:-1], step[-1]
        score_step = design.scores(coef_step[None])[0] + offset_step
        length = _line_search(smoothed, scores, score_step, coef @ coef_step, coef_step @ coef_step)
        coef = coef + length * coef_step
        offset += length * offset_step
        scores += length * score_step
        n_iter += 1

        settled = step @ descent < _SETTLED_SHARE * gap.row_gap
        if not loss.squared and settled and gap.row_gap > tol * gap.objective / 2:
            _respond(smoothed, scores, beta, hessian_weight)
            sharpness = min(sharpness * _NARROWING, 1 / (_MIN_WIDTH * unit))
            shifted_target = loss.target + beta / (sharpness * np.where(cost > 0, cost, 1))


@subkernel
def _multiplier(
    residual: float, cost_above: float, cost_below: float, shape: tuple[float, float, float]
) -> tuple[float, float]:
    """Return a row's multiplier, and its weight in the Hessian.

    That weight is the row's cost where its loss is quadratic, and zero elsewhere.
    """
    epsilon, sharpness, limit = shape
    cost = cost_above if residual > 0 else cost_below
    scaled_excess = (abs(residual) - epsilon) * sharpness
    positive_part = scaled_excess if scaled_excess > 0 else 0.0
    size = cost * (positive_part if positive_part < limit else limit)
    is_quadratic = (scaled_excess > 0) & (scaled_excess < limit)
    return size if residual > 0 else -size, cost if is_quadratic else 0.0


@kernel
def _respond(smoothed: tuple[Any, ...], scores: Array, beta: Array, hessian_weight: Array) -> None:
    """Write each row's multiplier at these scores, and its weight in the Hessian."""
    shifted_target, cost_above, cost_below, shape = smoothed
    for i in range(len(scores)):
        residual = shifted_target[i] - scores[i]
        beta[i], hessian_weight[i] = _multiplier(residual, cost_above[i], cost_below[i], shape)


@kernel
def _line_search(
    smoothed: tuple[Any, ...],
    scores: Array,
    score_step: Array,
    penalty_slope: float,
    penalty_curvature: float,
) -> float:
    """Return the step length at which the objective's slope is zero.

    The slope is piecewise linear, so this takes Newton steps within a shrinking bracket. The last
    two arguments are the penalty's slope at a length of zero, and its curvature.
    """
    shifted_target, cost_above, cost_below, shape = smoothed
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(60):
        slope, curvature = penalty_slope + length * penalty_curvature, 0.0
        for i in range(len(scores)):
            residual = shifted_target[i] - scores[i] - length * score_step[i]
            beta, cost = _multiplier(residual, cost_above[i], cost_below[i], shape)
            slope -= beta * score_step[i]
            curvature += cost * score_step[i] * score_step[i]
        curvature = penalty_curvature + shape[1] * curvature
        if abs(slope) <= 1e-3 * length * curvature:
            return length - slope / curvature if curvature > 0 else length
        low, high = (length, high) if slope < 0 else (low, length)
        length -= slope / curvature
        if not low < length < high:
            length = 4 * low if high == np.inf else (low + high) / 2
    return low
