"""The problem of a linear machine, and its duality gap.

    minimise  ‖w‖² / 2  +  Σ cost · excessᵖ,  for p of 1 or 2

A row's residual is ``target - w·(x - mean) - offset``, and its excess is how far the size of that
passes epsilon. In classification, a row has a cost on only one side of its target. The dual has a
signed multiplier β for each row, with ``w = Σ β (x - mean)``. Since the offset is not penalised,
the multipliers must sum to zero.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from manifit._optim.design import Design
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel


class Loss(NamedTuple):
    """The loss on every row.

    A row's cost is ``cost_above`` if its target is above its score, and otherwise ``cost_below``.
    """

    target: Array
    cost_above: Array
    cost_below: Array
    epsilon: float
    squared: bool

    @classmethod
    def hinge(cls, positive: Array, cost: Array, squared: bool) -> Self:
        """Return the hinge loss, or its square, given a mask of the ``positive`` rows."""
        return cls(2.0 * positive - 1, cost * positive, cost * ~positive, 0.0, squared)


class Solution(NamedTuple):
    """A solver's answer, with a row of ``coef`` and an ``offset`` for each column of scores."""

    coef: Array
    offset: Array
    gap: float
    n_iter: int


class Gap(NamedTuple):
    """A duality gap, with the objective at the same point."""

    objective: float
    total: float
    row_gap: float  # This part of the gap would remain if w agreed with β.
    implied_coef: Array  # Σ β (x - mean)

    @property
    def relative(self) -> float:
        """The most by which the objective can exceed the optimum, as a share of the objective."""
        return max(self.total, 0) / self.objective if self.objective else 0.0


def duality_gap(design: Design, loss: Loss, coef: Array, scores: Array, beta: Array) -> Gap:
    """Return the gap between the objective at ``coef`` and the dual objective at ``beta``.

    To make β sum to zero, the multipliers of whichever sign is heavier are scaled down.
    """
    by_sign, factors = np.empty((2, len(beta))), np.empty(2)
    _split_by_sign(beta, bool(design.fit_intercept), by_sign, factors)
    coef_by_sign = design.total(by_sign)
    total_loss, row_gap, feasible_row_gap = _row_sums(tuple(loss), scores, beta, factors)
    mismatch = coef - factors @ coef_by_sign
    gap = float(mismatch @ mismatch) / 2 + feasible_row_gap
    return Gap(float(coef @ coef) / 2 + total_loss, gap, row_gap, np.add(*coef_by_sign))


@kernel
def _split_by_sign(beta: Array, must_balance: bool, by_sign: Array, factors: Array) -> None:
    """Write β's positive and negative parts, and the factors that make them cancel if they must."""
    above = below = 0.0
    for i in range(len(beta)):
        by_sign[0, i], by_sign[1, i] = max(beta[i], 0.0), min(beta[i], 0.0)
        above, below = above + by_sign[0, i], below - by_sign[1, i]
    factors[0] = below / above if must_balance and above > below else 1.0
    factors[1] = above / below if must_balance and below > above else 1.0


@kernel
def _row_sums(
    loss: tuple[Any, ...], scores: Array, beta: Array, factors: Array
) -> tuple[float, float, float]:
    """Return the loss, and the rows' part of the gap before and after ``factors`` scale β."""
    target, cost_above, cost_below, epsilon, squared = loss
    total_loss = row_gap = feasible_row_gap = 0.0
    for i in range(len(beta)):
        residual = target[i] - scores[i]
        value = row_loss(residual, cost_above[i], cost_below[i], epsilon, squared)
        feasible = beta[i] * (factors[0] if beta[i] > 0 else factors[1])
        cost = max(cost_above[i], cost_below[i])
        total_loss += value
        row_gap += value - dual_bound(beta[i], residual, cost, epsilon, squared)
        feasible_row_gap += value - dual_bound(feasible, residual, cost, epsilon, squared)
    return total_loss, row_gap, feasible_row_gap


@subkernel
def row_loss(
    residual: float, cost_above: float, cost_below: float, epsilon: float, squared: bool
) -> float:
    """Return one row's part of the objective."""
    excess = max(abs(residual) - epsilon, 0.0)
    return (cost_above if residual > 0 else cost_below) * excess * (excess if squared else 1.0)


@subkernel
def dual_bound(beta: float, residual: float, cost: float, epsilon: float, squared: bool) -> float:
    """Return the lower bound on a row's loss that its multiplier gives."""
    quadratic = beta * beta / (4 * cost) if squared and cost > 0 else 0.0
    return beta * residual - epsilon * abs(beta) - quadratic
