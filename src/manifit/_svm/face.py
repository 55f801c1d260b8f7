"""Newton steps on the free variables, for when their matrix is too ill-conditioned for SMO.

The problem is SMO's, restricted to a face of its box: the variables at a bound stay there. SMO soon
finds which variables are free, but then creeps along a narrow valley. A Newton step goes straight
to the minimum on the face, unless a variable meets its bound first. That variable is then fixed,
and the step is taken again.

Stops at the minimum on a face, or when fewer than two variables are free.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf

from manifit._optim.triangular import backward, forward, remove, subtract
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel


def descend_face(
    K: Array, gradient: Array, beta: Array, lower: Array, upper: Array, group: Array, noise: float
) -> None:
    """Update ``beta`` and its ``gradient`` in place. ``noise`` is the rounding error in K."""
    free = np.flatnonzero((lower < beta) & (beta < upper))
    n_free, n_groups = len(free), group.max() + 1
    if n_free < 2:
        return
    among_free = K[free].take(free, axis=1).astype(np.float64, copy=False)
    among_free.flat[:: n_free + 1] += noise * np.sqrt(n_free)
    factor, failed = dpotrf(among_free.T, lower=True, overwrite_a=True)
    if not failed:
        scratch = factor.T, np.empty((n_groups, n_free)), np.empty(n_free), np.empty(len(beta))
        _descend(K, gradient, beta, (lower, upper), group, free, scratch)


@kernel
def _descend(
    K: Array,
    gradient: Array,
    beta: Array,
    bounds: tuple[Array, Array],
    group: Array,
    free: Array,
    scratch: tuple[Array, ...],
) -> None:
    """Take the steps. ``scratch`` holds the face's upper Cholesky factor, and work arrays."""
    lower, upper = bounds
    cholesky, normals, step, gradient_change = scratch
    n_free = len(free)
    while n_free > 1:
        _newton_direction(cholesky, free[:n_free], gradient, group, normals, step)
        for k in range(len(gradient_change)):
            gradient_change[k] = 0
        for a in range(n_free):
            subtract(gradient_change, K[free[a]], -step[a], 0, len(beta))
        slope, curvature, length, blocking = 0.0, 0.0, np.inf, -1
        for a in range(n_free):
            k = free[a]
            slope += step[a] * gradient[k]
            curvature += step[a] * gradient_change[k]
            room = ((upper[k] if step[a] > 0 else lower[k]) - beta[k]) / step[a]
            if step[a] != 0 and room < length:
                length, blocking = room, a
        if not slope < 0:
            return
        if curvature * length > -slope:
            length, blocking = -slope / curvature, -1
        for a in range(n_free):
            k = free[a]
            moved = np.sign(step[a]) * np.inf if a == blocking else beta[k] + length * step[a]
            beta[k] = min(max(moved, lower[k]), upper[k])
        subtract(gradient, gradient_change, -length, 0, len(beta))
        if blocking < 0:
            return
        remove(cholesky, free, step, blocking, n_free)
        n_free -= 1


@subkernel
def _newton_direction(
    cholesky: Array, free: Array, gradient: Array, group: Array, normals: Array, step: Array
) -> None:
    """Write to ``step`` the Newton direction among those that keep each group's sum.

    Each row of ``normals`` is work space for the normal of one group's constraint.
    """
    n_free = len(free)
    for a in range(n_free):
        step[a] = -gradient[free[a]]
    _centre_groups(step, free, group, len(normals))
    forward(cholesky, step, n_free)
    for number in range(len(normals)):
        for a in range(n_free):
            normals[number, a] = group[free[a]] == number
        forward(cholesky, normals[number], n_free)
        for earlier in range(number):
            _project_out(normals[number], normals[earlier], n_free)
        _project_out(step, normals[number], n_free)
    backward(cholesky, step, n_free)
    _centre_groups(step, free, group, len(normals))  # Rounding left the sums a little off.


@subkernel
def _project_out(vector: Array, along: Array, count: int) -> None:
    """Subtract from ``vector`` its component ``along`` another, in the first ``count`` entries."""
    product = square = 0.0
    for a in range(count):
        product, square = product + vector[a] * along[a], square + along[a] * along[a]
    if square > 0:
        subtract(vector, along, product / square, 0, count)


@subkernel
def _centre_groups(step: Array, free: Array, group: Array, n_groups: int) -> None:
    """Subtract each group's mean from ``step``, so that it sums to zero in every group."""
    for number in range(n_groups):
        total, members = 0.0, 0
        for a in range(len(free)):
            if group[free[a]] == number:
                total, members = total + step[a], members + 1
        for a in range(len(free)):
            if group[free[a]] == number:
                step[a] -= total / members
