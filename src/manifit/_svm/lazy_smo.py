"""SMO on all of a problem's variables, which computes a row of K when a step first needs it.

The problem and the stopping rule are those of ``smo.py``. A problem of a few thousand rows is often
solved in one call, which spares it the rounds of a working set and their time in Python.
"""

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import LANES, load, store
from manifit._svm.smo import Constraints, State, find_levels, new_state, take_steps
from manifit._svm.tiles import LAPLACIAN, Outputs, Parameters, fill_tiles, kernel_value

_TILE_ROWS = 6  # So many rows cost little more than one does.


@kernel(strict=True, allocates=True)
def lazy_smo(
    panels: Array,
    norms: Array,
    parameters: Parameters,
    K: Array,
    slots: Array,
    gradient: Array,
    beta: Array,
    constraints: Constraints,
    goal: float,
    max_steps: int,
) -> int:
    """Update ``beta``, though not its ``gradient``, and return the number of steps taken.

    Variable k has the float32 row ``K[slots[k]]``. Where that slot is -1, the row is computed from
    the ``panels`` and ``norms`` of the variables' own data, and takes the next free slot.
    """
    lower, upper, group = constraints
    by_group, unit, _ = find_levels(gradient, beta, lower, upper, group)
    if not unit > goal:
        return 0
    state = new_state(K, gradient, beta, constraints, by_group[2], unit)
    for k in range(0, len(state[1]), LANES):
        squares = load(norms, k, LANES)
        own_product = squares * 0 if parameters[0] == LAPLACIAN else squares
        store(state[1], k, kernel_value(own_product, squares * 2, parameters))
    steps = n_held = np.intp(0)
    for slot in slots:
        n_held += slot >= 0
    wanted = np.zeros(_TILE_ROWS, np.intp)
    if not n_held:
        # The first pass of the steps reads the first slot, though with no weight.
        n_held += _compute_rows(panels, norms, parameters, K, slots, wanted[:1], n_held)
    while True:
        left = max_steps - steps
        taken, missing, level = take_steps(K, slots, state, beta, constraints, unit, goal, left)
        steps += taken
        if missing < 0:
            return steps
        count = _choose_rows(state, slots, missing, group[missing], level, wanted)
        n_held += _compute_rows(panels, norms, parameters, K, slots, wanted[:count], n_held)


@subkernel(strict=True)
def _choose_rows(
    state: State, slots: Array, missing: int, number: int, level: float, wanted: Array
) -> int:
    """List in ``wanted`` the missing row and some that may be needed soon, and return their count.

    The variables are cut into runs. Each offers its worst violator in group ``number`` that has no
    row, measured from the gradient ``level``.
    """
    g, rise_mask, fall_mask = state[0], state[3][number], state[4][number]
    wanted[0], count, n_runs = missing, 1, len(wanted) - 1
    for run in range(n_runs):
        worst, found = 0.0, np.intp(-1)
        start, stop = run * len(slots) // n_runs, (run + 1) * len(slots) // n_runs
        for k in range(np.uint64(start), np.uint64(stop)):
            violation = max(level - (g[k] + rise_mask[k]), g[k] + fall_mask[k] - level)
            if violation > worst and slots[k] < 0 and np.intp(k) != missing:
                worst, found = violation, np.intp(k)
        if found >= 0:
            wanted[count], count = found, count + 1
    return count


@subkernel(strict=True)
def _compute_rows(
    panels: Array,
    norms: Array,
    parameters: Parameters,
    K: Array,
    slots: Array,
    wanted: Array,
    first_slot: int,
) -> int:
    """Compute the ``wanted`` rows into the slots from ``first_slot`` on, and return their count."""
    count, (n_panels, n_features, width) = len(wanted), panels.shape
    left, left_norms = np.empty((count, n_features), K.dtype), np.empty(count, K.dtype)
    new_slots = np.empty(count, np.intp)
    for r, k in enumerate(wanted):
        slots[k] = new_slots[r] = first_slot + r
        left_norms[r] = norms[k]
        for j in range(n_features):
            left[r, j] = panels[k // width, j, k % width]
    no_sums = np.empty((0, 0))
    outputs: Outputs = no_sums, no_sums, K, new_slots
    fill_tiles(np.intp(0), n_panels, panels, norms, left, left_norms, parameters, outputs)
    return count
