"""Sequential minimal optimisation (SMO) on a matrix in memory (Fan, Chen and Lin, 2005).

    minimise  βᵀKβ / 2 - targetᵀβ,  with  lower ≤ β ≤ upper  and a fixed sum of β in each group

Each step moves two variables of one group, and so keeps its sum. It raises the variable with the
least gradient, and lowers the partner with which the objective then falls most.

The KKT violation is the greatest gradient of a variable that can fall, less the least gradient of
one that can rise, in the group where that is largest. SMO stops when this is at most ``goal``.
"""

from typing import Any

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import (
    LANES,
    at_most,
    greatest,
    lanes_in,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    store,
    zeros,
)

_STEP_BYTES = 8 * LANES  # The loops take two vector registers of variables at a time.
Constraints = tuple[Array, Array, Array]  # lower, upper, group
State = tuple[Array, Array, Array, Array, Array]  # g, diagonal, gains, rise_mask, fall_mask


@kernel(strict=True, allocates=True)
def smo(
    K: Array,
    gradient: Array,
    beta: Array,
    lower: Array,
    upper: Array,
    group: Array,
    goal: float,
    max_steps: int,
) -> int:
    """Update ``beta`` and its ``gradient`` in place, and return the number of steps taken.

    The rows of K must be padded on the right to a multiple of ``_STEP_BYTES``. The steps work in
    the type of K, on gradients that are centred and scaled so that float32 holds them well.
    """
    constraints = lower, upper, group
    by_group, unit, _ = find_levels(gradient, beta, lower, upper, group)
    if not unit > goal:
        return 0
    state = new_state(K, gradient, beta, constraints, by_group[2], unit)
    slots, diagonal = np.empty(len(beta), np.intp), state[1]
    for k in range(len(beta)):
        slots[k], diagonal[k] = k, K[k, k]
    steps = take_steps(K, slots, state, beta, constraints, unit, goal, max_steps)[0]
    for k in range(len(beta)):
        gradient[k] = state[0][k] * unit + by_group[2, group[k]]
    return steps


@subkernel(strict=True)
def new_state(
    K: Array, gradient: Array, beta: Array, constraints: Constraints, centres: Array, unit: float
) -> State:
    """Return the arrays that the steps work on. The caller must fill in the diagonal of K."""
    lower, upper, group = constraints
    width = lanes_in(K, _STEP_BYTES)
    padded = -(-len(beta) // width) * width
    g, diagonal = np.zeros(padded, K.dtype), np.zeros(padded, K.dtype)
    # Added to the gradient, a mask hides the variables that cannot move that way, and those of
    # other groups. A group's row of a mask starts at the flat index `offset`.
    rise_mask = np.full((len(centres), padded), np.inf, K.dtype)
    fall_mask = np.full((len(centres), padded), -np.inf, K.dtype)
    for k in range(len(beta)):
        g[k] = (gradient[k] - centres[group[k]]) / unit
        _update_masks(k, beta, lower, upper, group, rise_mask, fall_mask)
    return g, diagonal, np.zeros(padded, K.dtype), rise_mask, fall_mask


@subkernel(strict=True)
def take_steps(
    K: Array,
    slots: Array,
    state: State,
    beta: Array,
    constraints: Constraints,
    unit: float,
    goal: float,
    max_steps: int,
) -> tuple[int, int, float]:
    """Take steps, where variable k has the row ``K[slots[k]]``, or none if that slot is negative.

    Returns the number of steps; the variable whose row the next step lacks, or else -1; and the
    scaled gradient that is midway between the extremes of that variable's group.
    """
    (g, diagonal, gains, rise_mask, fall_mask), (lower, upper, group) = state, constraints
    zero: Any = np.intp(0)  # A literal 0 would make Numba compile each callee twice.
    row_i = row_j = steps = zero
    step, tiny = 0.0, 1e4 * np.finfo(K.dtype).tiny
    while True:
        kkt_violation, low, offset = -np.inf, 0.0, zero
        for number in range(len(rise_mask)):
            # Only the first group's pass applies the last step.
            applied, start = step / unit * (number == 0), number * len(g)
            lowest, highest = _update_gradient(
                K, row_i, row_j, applied, g, rise_mask, fall_mask, start
            )
            if highest - lowest > kkt_violation:
                kkt_violation, low, offset = highest - lowest, lowest, start
        if not kkt_violation * unit > goal or steps == max_steps:
            return steps, -1, 0.0
        i = _first_rising(g, rise_mask, offset, low)
        row_i = slots[i]
        if row_i < 0:
            return steps, i, low + kkt_violation / 2
        # This stands in for a curvature of zero or less, from rounding or an indefinite kernel.
        min_curvature = 1e-15 * abs(diagonal[i]) + tiny
        j = _best_partner(K, i, row_i, g, fall_mask, offset, diagonal, min_curvature, gains)
        if j < 0 or slots[j] < 0:
            return steps, j, low + kkt_violation / 2
        row_j = slots[j]
        curvature = max(np.float64(diagonal[i]) + diagonal[j] - 2.0 * K[row_i, j], min_curvature)
        room_up, room_down = upper[i] - beta[i], beta[j] - lower[j]
        step = min((g[j] - low) * unit / curvature, room_up, room_down)
        # A variable within rounding of its bound is put on it, or else it would count as free.
        beta[i] = upper[i] if step >= room_up * (1 - 1e-14) else beta[i] + step
        beta[j] = lower[j] if step >= room_down * (1 - 1e-14) else beta[j] - step
        _update_masks(i, beta, lower, upper, group, rise_mask, fall_mask)
        _update_masks(j, beta, lower, upper, group, rise_mask, fall_mask)
        steps += 1


@subkernel(strict=True)
def _update_gradient(
    K: Array, i: int, j: int, step: float, g: Array, rise_mask: Array, fall_mask: Array, offset: int
) -> tuple[float, float]:
    """Apply a step to ``g``, and return a group's least rising and greatest falling gradients."""
    width, stride = lanes_in(g, _STEP_BYTES), K.shape[1]
    lows, highs = zeros(g, width) + np.inf, zeros(g, width) - np.inf
    for k in range(0, len(g), width):
        change = load(K, i * stride + k, width) - load(K, j * stride + k, width)
        updated = load(g, k, width) + change * step
        store(g, k, updated)
        lows = minimum(lows, updated + load(rise_mask, offset + k, width))
        highs = maximum(highs, updated + load(fall_mask, offset + k, width))
    return least(lows), greatest(highs)


@subkernel(strict=True)
def _first_rising(g: Array, rise_mask: Array, offset: int, low: float) -> int:
    """Return the group's first variable that can rise and has the least gradient, ``low``."""
    width = lanes_in(g, _STEP_BYTES)
    for k in range(0, len(g), width):
        masked = load(g, k, width) + load(rise_mask, offset + k, width)
        found = at_most(masked, zeros(g, width) + low)
        if found:
            return k + lowest_bit(found)
    return 0


@subkernel(strict=True)
def _best_partner(
    K: Array,
    i: int,
    row_i: int,
    g: Array,
    fall_mask: Array,
    offset: int,
    diagonal: Array,
    min_curvature: float,
    gains: Array,
) -> int:
    """Return the variable whose fall gains most when variable ``i`` rises, or -1 if none gains."""
    width = lanes_in(g, _STEP_BYTES)
    best, low, diagonal_i = zeros(g, width), g[i], diagonal[i]
    start = row_i * K.shape[1]
    for k in range(0, len(g), width):
        difference = maximum(load(g, k, width) + load(fall_mask, offset + k, width) - low, 0)
        curvature = load(diagonal, k, width) + diagonal_i - load(K, start + k, width) * 2
        gain = difference * difference / maximum(curvature, min_curvature)
        store(gains, k, gain)
        best = maximum(best, gain)
    best_gain = greatest(best)
    for k in range(0, len(g) if best_gain > 0 else 0, width):
        found = at_most(zeros(g, width) + best_gain, load(gains, k, width))
        if found:
            return k + lowest_bit(found)
    return -1


@subkernel
def _update_masks(
    k: int,
    beta: Array,
    lower: Array,
    upper: Array,
    group: Array,
    rise_mask: Array,
    fall_mask: Array,
) -> None:
    """Record whether variable ``k`` can rise, and whether it can fall."""
    rise_mask[group[k], k] = 0 if beta[k] < upper[k] else np.inf
    fall_mask[group[k], k] = 0 if beta[k] > lower[k] else -np.inf


@kernel(strict=True, allocates=True)
def levels(
    gradient: Array, beta: Array, lower: Array, upper: Array, group: Array
) -> tuple[Array, float, float]:
    """Return a summary of each group's gradients, the KKT violation, and the L1 norm of β.

    The summary has a column for each group. Its three rows hold the least gradient of a variable
    that can rise, the greatest of one that can fall, and the Lagrange multiplier of the group's
    sum. At the optimum every free variable's gradient equals that multiplier, so it is taken as
    their mean. If no variable is free, it is put midway between the first two rows.
    """
    return find_levels(gradient, beta, lower, upper, group)


@subkernel(strict=True)
def find_levels(
    gradient: Array, beta: Array, lower: Array, upper: Array, group: Array
) -> tuple[Array, float, float]:
    """Do the work of ``levels``, for it or for another kernel."""
    n_groups = _count_groups(group)
    by_group, n_free = np.zeros((3, n_groups)), np.zeros(n_groups)
    for number in range(n_groups):
        by_group[0, number], by_group[1, number] = np.inf, -np.inf
    kkt_violation = l1_norm = 0.0
    for k in range(len(beta)):
        l1_norm += abs(beta[k])
        number, can_rise, can_fall = group[k], beta[k] < upper[k], beta[k] > lower[k]
        if can_rise and gradient[k] < by_group[0, number]:
            by_group[0, number] = gradient[k]
        if can_fall and gradient[k] > by_group[1, number]:
            by_group[1, number] = gradient[k]
        if can_rise and can_fall:
            by_group[2, number] += gradient[k]
            n_free[number] += 1
    for number in range(n_groups):
        low, high = by_group[0, number], by_group[1, number]
        middle = high if low == np.inf else low if high == -np.inf else (low + high) / 2
        by_group[2, number] = by_group[2, number] / n_free[number] if n_free[number] else middle
        kkt_violation = max(kkt_violation, high - low)
    return by_group, kkt_violation, l1_norm


@subkernel
def _count_groups(group: Array) -> int:
    count = 1
    for number in group:
        count = max(count, number + 1)
    return count
