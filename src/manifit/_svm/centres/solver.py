"""Fit a kernel machine on centres.

    minimise  Σ weight · loss(f(x), y)  +  alpha ‖f‖² / 2,  over the span of a ``Basis``

The loss is squared for a number and logistic for classes. A small pilot fit first scales each
column by how much the target depends on it. The features are then rotated to be uncorrelated, which
makes the Hessian nearly diagonal, so that L-BFGS needs few steps. Alpha falls, with each fit
starting from the last, until the loss on held-out rows rises.

Stops when the objective is within about a ten-thousandth of its least value, or after 200 steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._core.candidate import Ties
from manifit._core.tuning import inner_folds
from manifit._graph.identity import row_hashes
from manifit._optim.curvature import Inverse, Preconditioner
from manifit._optim.losses import Squared, logistic_loss
from manifit._optim.objective import Objective, block_scores
from manifit._optim.quasi_newton import minimise
from manifit._rows.moments import Columns, column_moments
from manifit._rows.rows import Block, HeldRows, dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.memory import require_memory
from manifit._svm.centres.basis import _FLOOR, Axes, Basis, column_slopes
from manifit._svm.centres.means import group_means

GAMMAS = (0.25,)  # The scaled columns have this variance in all.
ALPHAS = tuple(10.0 ** np.arange(1, -5.1, -0.5))
_PILOT_GAMMA, _PILOT_CENTRES, _PILOT_ROWS, _PILOTS = 0.25, 200, 4000, 1
_CENTRES = 7
_SEARCH_ROWS, _FOLDS, _TESTED_ROWS = 20_000, 4, 1500
_MOST_DENSE_COLUMNS = 2000
_TOL, _SEARCH_TOL, _MAX_STEPS = 0.01, 0.03, 200


class Problem(NamedTuple):
    """``y`` has codes, or else a standardised target and ``n_classes`` is 0."""

    X: Matrix
    y: Array
    weight: Array
    n_classes: int

    def at(self, rows: Array) -> "Problem":
        """Return the problem on some of the rows."""
        return Problem(self.X[rows], self.y[rows], self.weight[rows], self.n_classes)


class Machine(NamedTuple):
    """Its scores are ``features @ coef + intercept``, with the features' origin at zero."""

    centres: Matrix
    scales: Array
    coef: Array
    intercept: Array
    gamma: float
    alpha: float


class _Choice(NamedTuple):
    """The best alpha for one gamma, and the fit that it gave."""

    loss: float
    alpha: float
    parameters: Array | None


def solve(
    problem: Problem,
    gammas: Sequence[float],
    alphas: Sequence[float],
    rng: np.random.Generator,
    ties: Ties | None = None,
) -> Machine:
    """Return the machine with the gamma and the alpha that do best on held-out rows."""
    X, rows = problem.X, len(problem.y)
    columns, hashes = column_moments(HeldRows(X, weight=problem.weight)), row_hashes(X)
    is_wide = sparse.issparse(X) and X.shape[1] > _MOST_DENSE_COLUMNS
    variances = columns.spread**2 * columns.varying

    def new_centres(squares: Array, count: int) -> Matrix:
        centres = group_means(X, np.sqrt(squares), hashes, count, rng)
        return centres if is_wide else dense(centres)

    squares = columns.varying / (variances.sum() or 1)
    for _ in range(0 if is_wide else _PILOTS):
        basis = Basis(
            new_centres(squares, _PILOT_CENTRES), np.sqrt(_PILOT_GAMMA * squares), columns.mean
        )
        pilot = problem.at(rng.permutation(rows)[:_PILOT_ROWS])
        targets = np.eye(pilot.n_classes)[pilot.y] if pilot.n_classes > 2 else pilot.y[:, None]
        slopes = column_slopes(basis, pilot.X, targets, pilot.weight, rng)
        if total := slopes @ variances:
            squares = (1 - _FLOOR) * slopes / total + _FLOOR * squares
    centres = new_centres(squares, min(int(_CENTRES * rows**0.5), 1000))

    folds = inner_folds(
        problem.y, problem.n_classes > 0, int(rng.integers(2**31)), _SEARCH_ROWS, ties, _FOLDS
    )
    sample = problem.at(folds.rows)
    splits = folds.splits()[::-1][: -(-_TESTED_ROWS * _FOLDS // rows)]
    found = []
    for gamma in gammas:
        basis = Basis(centres, np.sqrt(gamma * squares), columns.mean)
        axes = basis.axes(sample.X, sample.weight)
        rotated = sample._replace(X=basis.product(sample.X, axes.rotation, axes.mean))
        found.append((_best_alpha(rotated, axes, splits, alphas), gamma, basis, axes, rotated))
    choice, gamma, basis, axes, rotated = min(found, key=lambda each: each[0].loss)

    if len(folds.rows) < rows:
        require_memory(4 * rows * len(axes.variances), "the kernel's features")
        rotated = problem._replace(X=basis.product(X, axes.rotation, axes.mean))
    parameters = _minimum(rotated, axes, choice.alpha, choice.parameters, _TOL)
    coef = axes.rotation @ parameters[:, :-1].T
    mean = axes.mean.astype(np.float64)
    mean[basis.count :] += (basis.origin * basis.scales)[: basis.n_linear]
    return Machine(
        centres, basis.scales, coef, parameters[:, -1] - mean @ coef, gamma, choice.alpha
    )


def _loss(n_classes):
    return logistic_loss(n_classes) if n_classes else Squared()


def _best_alpha(
    problem: Problem, axes: Axes, splits: list[tuple[Array, Array]], alphas: Sequence[float]
) -> _Choice:
    """Try the falling ``alphas`` until the held-out loss rises."""
    if not splits:
        return _Choice(0.0, alphas[len(alphas) // 2], None)
    best, loss = _Choice(np.inf, alphas[0], None), _loss(problem.n_classes)
    parts = [(problem.at(train), problem.at(test)) for train, test in splits]
    fits: list[Array | None] = [None] * len(parts)
    for alpha in alphas:
        total = 0.0
        for number, (train, test) in enumerate(parts):
            fit = fits[number] = _minimum(train, axes, alpha, fits[number], _SEARCH_TOL)
            scores = block_scores(Block(*test[:3]), fit[:, :-1], fit[:, -1])
            total += loss.evaluate(scores, test.y)[0] @ test.weight
        if total < best.loss:
            best = _Choice(total, alpha, fits[0])
        elif total > best.loss * 1.002:
            break
    return best


def _minimum(problem: Problem, axes: Axes, alpha: float, start: Array | None, tol: float) -> Array:
    """Return the coefficients of rotated features and then the intercept, for each output."""
    rows, loss = HeldRows(*problem[:3]), _loss(problem.n_classes)
    width, ridge = len(axes.variances), alpha / rows.total_weight
    columns = Columns(np.zeros(width), np.sqrt(axes.variances))
    objective = Objective(rows, loss, columns, np.full(width, ridge), True)

    def diagonal(_: Objective, parameters: Array) -> Inverse:
        def total(block: Block) -> Array:
            scores = block_scores(block, parameters[:, :-1], parameters[:, -1])
            return loss.curvature(scores, block.y) @ block.weight

        curvature = rows.reduce(total)[:, None] / rows.total_weight + 1e-6
        hessian = np.hstack([curvature * axes.variances + ridge, curvature])
        return lambda gradient: gradient / hessian

    if start is None:
        start = np.zeros((loss.n_outputs, width + 1))
        if problem.n_classes:
            start[:, -1] = loss.scores_for(np.bincount(problem.y, problem.weight))
    preconditioner = Preconditioner(diagonal, 20, exact=False)
    return minimise(objective, start, tol, _MAX_STEPS, preconditioner=preconditioner).parameters
