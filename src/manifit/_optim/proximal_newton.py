"""Any loss under any penalty, by proximal Newton steps on a growing working set.

    minimise  Σ weight · loss(W (x - mean) + c, y) / Σ weight  +  penalty(W)

Each step minimises the loss's quadratic model plus the penalty. It works on the non-zero
coefficients and those that most violate the KKT conditions. The step is exact if their Hessian is
cheap to form, and is otherwise found by coordinate descent. A line search follows.

Stops when the duality gap falls below ``tol`` times the objective at W = 0.
"""

from typing import NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._losses.regression import Squared
from manifit._optim.active_set import ActiveSet
from manifit._optim.coordinate_descent import CoordinateDescent
from manifit._optim.design import Design
from manifit._optim.local_model import LocalModel
from manifit._optim.penalties import Penalty
from manifit._runtime.arrays import Array
from manifit._runtime.threads import serial_blas

MAX_MATRIX = 2500  # the most coefficients whose Hessian is formed
_MIN_GROWTH = 100  # the least room that a working set has for new coefficients
_ROUNDING = 1e-13  # A relative rise in the objective this small is no rise.
_FIRST_SWEEPS = 20  # what coordinate descent is expected to take, until it has been tried
_MAX_STALLED_STEPS = 3


class Solution(NamedTuple):
    """A row of ``coef`` for each output, and in ``offset`` the scores at the columns' mean."""

    coef: Array
    offset: Array
    gap: float = np.inf
    n_iter: int = 0


class _Point(NamedTuple):
    """An iterate, with the loss evaluated there."""

    coef: Array
    offset: Array
    scores: Array
    losses: Array  # of each sample
    derivatives: Array  # of each sample's loss in its scores
    offset_neg_gradient: Array
    value: float


class PenalisedLoss:
    """A loss over a design, which can be minimised under any number of penalties."""

    def __init__(self, design: Design, loss: Loss | Squared, y: Array, null: Array) -> None:
        """Set up the problem. ``null`` holds the best scores that ignore the columns."""
        self.design = design
        self.loss = loss
        self.y = y
        coef = np.zeros((loss.n_outputs, design.rows.n_columns))
        self.zero = Solution(coef, null if design.fit_intercept else np.zeros_like(null))
        null_scores = np.broadcast_to(self.zero.offset[:, None], (len(coef), len(y)))
        self.baseline = float(loss.evaluate(null_scores, y)[0] @ design.shares) or 1.0
        self._last_sweeps = _FIRST_SWEEPS

    def minimise(self, penalty: Penalty, start: Solution, tol: float, max_iter: int) -> Solution:
        """Return the solution from ``start``, whose iterations count towards ``max_iter``."""
        coef = (start.coef.clip(0) if penalty.positive else start.coef) * self.design.varying
        scores = self.design.scores(coef) + start.offset[:, None]
        point = self._point(penalty, coef, start.offset, scores)
        n_iter, stalled = start.n_iter, 0
        best_gap = best_value = np.inf
        with serial_blas():
            while True:
                point = self._with_best_intercepts(penalty, point)
                neg_gradient = self.design.average(-point.derivatives)
                gap = self._gap(penalty, point, neg_gradient)
                # Only rounding is left when neither the gap nor the objective falls any more.
                improved = gap < best_gap or point.value < best_value * (1 - 1e-14)
                stalled = 0 if improved else stalled + 1
                best_gap, best_value = min(gap, best_gap), min(point.value, best_value)
                if gap <= tol or n_iter >= max_iter or stalled == _MAX_STALLED_STEPS:
                    return Solution(point.coef, point.offset, gap, n_iter)
                new_coef, offset_step = self._newton_step(penalty, point, neg_gradient)
                point = self._line_search(penalty, point, neg_gradient, new_coef, offset_step)
                n_iter += 1

    def _point(self, penalty: Penalty, coef: Array, offset: Array, scores: Array) -> _Point:
        """Return the iterate with these parameters and scores."""
        losses, derivatives = self.loss.evaluate(scores, self.y)
        if self.design.fit_intercept:
            offset_neg_gradient = -derivatives @ self.design.shares
        else:
            offset_neg_gradient = np.zeros(len(offset))
        value = float(losses @ self.design.shares) + penalty.value(coef)
        return _Point(coef, offset, scores, losses, derivatives, offset_neg_gradient, value)

    def _with_best_intercepts(self, penalty: Penalty, point: _Point) -> _Point:
        """Return the point after Newton steps in the intercepts alone.

        A dual point is feasible only at the best intercepts. Far from the optimum these steps may
        raise the objective, and are then dropped.
        """
        none = np.empty(0, np.intp)
        for _ in range(2):
            if np.abs(point.offset_neg_gradient).max() <= 1e-13 * np.sqrt(self.baseline):
                break
            model = LocalModel.at(self.design, self.loss, point.scores, self.y, none, none)
            inverse_root = model.intercept_inverse_root()
            step = inverse_root @ (point.offset_neg_gradient @ inverse_root)
            scores = point.scores + step[:, None]
            moved = self._point(penalty, point.coef, point.offset + step, scores)
            if moved.value > point.value * (1 + _ROUNDING):
                break
            point = moved
        return point

    def _line_search(
        self, penalty: Penalty, point: _Point, neg_gradient: Array, coef: Array, offset_step: Array
    ) -> _Point:
        """Backtrack from the full step until it gains a hundredth of the predicted change."""
        predicted = penalty.value(coef) - penalty.value(point.coef)
        predicted -= point.offset_neg_gradient @ offset_step
        predicted -= float(np.vdot(neg_gradient, coef - point.coef))
        offset = point.offset + offset_step
        scores = self.design.scores(coef) + offset[:, None]
        for length in 0.5 ** np.arange(40):
            back = 1 - length  # Measuring from the full step keeps its zeros exact.
            trial = self._point(
                penalty,
                coef + back * (point.coef - coef),
                offset + back * (point.offset - offset),
                scores + back * (point.scores - scores),
            )
            if trial.value <= point.value * (1 + _ROUNDING) + length * predicted / 100:
                return trial
        return point

    def _gap(self, penalty: Penalty, point: _Point, neg_gradient: Array) -> float:
        """Return the relative duality gap at a point."""

        def loss_gap(shrink: float) -> float:
            return float(self.loss.duality_gaps(point.losses, shrink) @ self.design.shares)

        scale = self.design.inverse_spread
        gap = penalty.relative_gap(point.coef, neg_gradient, scale, self.baseline, loss_gap)
        # The intercepts have no penalty, so they get a box, as any unpenalised coefficient does.
        radius = 2 * np.abs(point.offset - self.zero.offset) + np.sqrt(2 * self.baseline)
        return gap + float(np.abs(point.offset_neg_gradient) @ radius) / self.baseline

    def _newton_step(
        self, penalty: Penalty, point: _Point, neg_gradient: Array
    ) -> tuple[Array, Array]:
        """Return the local model's best coefficients, and its step for the intercepts."""
        coef = point.coef.copy()
        priority = penalty.kkt_violation(neg_gradient) * self.design.inverse_spread
        priority[coef != 0] = np.inf
        n_nonzero = int(np.count_nonzero(coef))
        growth = max(n_nonzero, 10 * _MIN_GROWTH if self.design.rows.is_sparse else _MIN_GROWTH)
        chosen = top_indices(priority.ravel(), n_nonzero + growth, 0)
        working_set = np.unravel_index(chosen, coef.shape)
        model = LocalModel.at(self.design, self.loss, point.scores, self.y, *working_set)
        local_penalty = penalty.on(model.columns)
        start = coef[working_set], neg_gradient[working_set], point.offset_neg_gradient
        if self._hessian_is_cheaper(model):
            coef[working_set], offset_step = _exact_step(model, local_penalty, *start)
        else:
            solver = CoordinateDescent(model, local_penalty)
            coef[working_set], offset_step, self._last_sweeps = solver.solve(*start)
        return coef, offset_step

    def _hessian_is_cheaper(self, model: LocalModel) -> bool:
        """Return whether an exact step beats coordinate descent, by rough times in nanoseconds."""
        rows, size = self.design.rows, len(model.columns)
        if not rows.in_memory:  # Coordinate descent would have to bring every row into memory.
            return size <= MAX_MATRIX
        n_values = rows.n_rows * size
        forming = n_values * (size / 100 + 2)
        if rows.is_sparse:
            n_values = int(np.diff(rows.by_column.indptr)[model.columns].sum())
            if len(model.curvature) == 1:
                n_blocks = 1 + rows.n_rows // 8192
                forming = min(forming, 10 * n_values**2 / rows.n_rows + 10 * size**2 * n_blocks)
        sweeping = max(self._last_sweeps, _FIRST_SWEEPS) * (2 * n_values + 20_000)
        # The Hessian gets credit for giving an exact step, and for not compiling the sweeps.
        return size <= MAX_MATRIX and forming + size**3 / 10 < 3 * sweeping + 3e6


def top_indices(values: Array, size: int, above: float) -> Array:
    """Return the ascending positions of the ``size`` highest values, of those above ``above``."""
    found = np.flatnonzero(values > above)
    if len(found) <= size:
        return found
    return np.sort(found[np.argpartition(-values[found], size)[:size]])


def _exact_step(
    model: LocalModel,
    penalty: Penalty,
    coef: Array,
    neg_gradient: Array,
    offset_neg_gradient: Array,
) -> tuple[Array, Array]:
    """Return the local model's exact coefficients, and its step for the intercepts.

    The intercepts are eliminated first, which leaves the Hessian's Schur complement.
    """
    size, hessian, inverse_root = len(coef), model.hessian(), model.intercept_inverse_root()
    coupling = hessian[:size, size:] @ inverse_root
    whitened = offset_neg_gradient @ inverse_root
    schur = hessian[:size, :size] - coupling @ coupling.T
    solver = ActiveSet(schur, coef, neg_gradient - coupling @ whitened)
    solver.solve(penalty, 10 * size + 10)
    return solver.coef, inverse_root @ (whitened - (solver.coef - coef) @ coupling)
