"""Preconditioned conjugate gradients, for several right-hand sides at once.

    solve  A x = b,  with A symmetric and positive semi-definite

Stops when every residual, in the preconditioner's metric, is below its own ``goal``.
"""

from collections.abc import Callable

import numpy as np

from manifit._runtime.arrays import Array


def conjugate_gradient(
    apply: Callable[[Array], Array],
    targets: Array,
    precondition: Callable[[Array], Array],
    goal: Array | float,
    max_iter: int,
) -> tuple[Array, int]:
    """Return the solution for each row of ``targets``, and the number of steps taken from zero.

    ``apply`` multiplies each row of an array by A, and ``precondition`` by roughly A's inverse.
    """
    solution, residual = np.zeros_like(targets), targets.copy()
    direction, scratch = precondition(residual).copy(), np.empty_like(targets)
    squares = np.einsum("ij,ij->i", residual, direction)
    for n_iter in range(max_iter):
        unsolved = squares > np.square(goal)
        if not unsolved.any():
            return solution, n_iter
        product = apply(direction)
        curvature = np.einsum("ij,ij->i", direction, product)
        unsolved &= curvature > 0
        step = np.divide(squares, curvature, out=np.zeros_like(squares), where=unsolved)
        solution += np.multiply(step[:, None], direction, out=scratch)
        residual -= np.multiply(step[:, None], product, out=scratch)
        preconditioned, last_squares = precondition(residual), squares
        squares = np.where(unsolved, np.einsum("ij,ij->i", residual, preconditioned), 0)
        beta = np.divide(squares, last_squares, out=np.zeros_like(squares), where=unsolved)
        direction *= beta[:, None]
        direction += preconditioned
    return solution, max_iter
