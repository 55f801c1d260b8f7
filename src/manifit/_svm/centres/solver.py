"""Fit a kernel machine on centres.

    minimise  Σ weight · loss(f(x), y)  +  alpha ‖f‖² / 2,  over the span of a ``Basis``

The loss is squared for a number and logistic for classes. A small pilot fit first scales each
column by how much the target depends on it. L-BFGS then needs few steps, because the Hessian is
nearly diagonal on the features' principal axes. Alpha falls, with each fit starting from the last,
until the loss on held-out rows rises.

Stops when the objective is within about a ten-thousandth of its least value, or after 200 steps.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._core.candidate import Grouping
from manifit._core.tuning import inner_folds
from manifit._optim.curvature import Inverse, Preconditioner
from manifit._optim.losses import LogLoss, Squared, logistic_loss
from manifit._optim.objective import Objective, block_scores
from manifit._optim.quasi_newton import minimise
from manifit._rows.moments import Columns, column_moments, gram
from manifit._rows.rows import Block, HeldRows, dense
from manifit._runtime.arrays import Array, Matrix
from manifit._svm.centres.basis import Basis
from manifit._svm.centres.means import DistinctRows

_GAMMA = 0.35  # The scaled columns have this variance in all. Half or twice of it does as well.
_ALPHAS = np.array([100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5])
# The centres are so many times the root of the rows. Two classes gain nothing from more.
_CENTRES, _CENTRES_FOR_TWO_CLASSES, _MOST_CENTRES = 10, 5, 1000
_PILOT_CENTRES, _PILOT_ROWS = 200, 4000
_PILOT_OUTPUTS = 4  # More classes are mixed into this many targets.
_FLOOR = 0.05  # Each column keeps this share of its squared scale, whatever the pilot finds.
_MOST_DENSE_COLUMNS = 2000  # Wider sparse rows get sparse centres, and no pilot.
_SEARCH_ROWS, _FOLDS = 20_000, 4
_ONE_FOLD_ROWS = 3000  # With so many rows the search uses one of its folds, and otherwise two.
_RISE = 1.002  # A smaller rise in the held-out loss may be the solver's own error.
_TOL, _SEARCH_TOL, _MAX_STEPS = 0.01, 0.03, 200


class Problem(NamedTuple):
    """``y`` has the codes of classes, or else a centred target and ``n_classes`` is 0."""

    X: Matrix
    y: Array
    weight: Array
    n_classes: int

    def at(self, rows: Array) -> "Problem":
        """Return the problem on some of the rows."""
        return Problem(self.X[rows], self.y[rows], self.weight[rows], self.n_classes)

    def loss(self) -> LogLoss | Squared:
        """Return the log loss, or the squared error."""
        return logistic_loss(self.n_classes) if self.n_classes else Squared()

    def best_constant(self) -> Array:
        """Return the best score for each output, if the columns are ignored."""
        if not self.n_classes:
            return np.zeros(1)
        return logistic_loss(self.n_classes).scores_for(np.bincount(self.y, self.weight))


class Machine(NamedTuple):
    """Its scores are ``features @ coef + intercept``. With no centres, it is a constant."""

    centres: Matrix
    scales: Array
    coef: Array
    intercept: Array
    alpha: float | None


class _Axes(NamedTuple):
    """The features' means and spreads, their principal axes, and the variance along each."""

    columns: Columns
    variances: Array
    vectors: Array

    @classmethod
    def of(cls, problem: Problem) -> "_Axes":
        rows = HeldRows(problem.X, weight=problem.weight)
        columns = column_moments(rows)
        covariance = gram(rows, columns.mean, np.float32) / rows.total_weight
        variances, vectors = np.linalg.eigh(covariance)
        return cls(columns, np.maximum(variances, 0), vectors)


def constant(problem: Problem) -> Machine:
    """Return the machine that ignores the columns."""
    intercept, width = problem.best_constant(), problem.X.shape[1]
    return Machine(np.zeros((0, width)), np.zeros(width), intercept[None][:0], intercept, None)


def solve(
    problem: Problem, alpha: float | None, rng: np.random.Generator, grouping: Grouping | None
) -> Machine:
    """Return the fitted machine. If ``alpha`` is None, it is chosen on held-out rows."""
    weight = problem.weight / problem.weight.max()
    problem = problem._replace(weight=weight / weight.mean())
    seed = int(rng.integers(2**31))
    folds = inner_folds(problem.y, problem.n_classes > 0, seed, _SEARCH_ROWS, grouping, _FOLDS)
    # In time order, the last folds are the most like the final fit.
    splits = folds.splits()[::-1][: 1 if len(folds.rows) >= _ONE_FOLD_ROWS else 2]
    pilot_rows = folds.rows
    if grouping and splits:  # A pilot that saw the test rows' groups would make alpha too small.
        splits, pilot_rows = splits[:1], folds.rows[splits[0][0]]
    owners = grouping.keys if grouping and not grouping.is_time else None
    if (basis := _basis_for(problem, pilot_rows, rng, owners)) is None:
        return constant(problem)
    problem = problem._replace(X=basis.whitened(problem.X))
    sample = problem.at(folds.rows)
    axes, start = _Axes.of(sample), None
    if alpha is None:
        alpha, start = _best_alpha(sample, axes, splits)
    parameters = _minimum(problem, axes, alpha, start, _TOL)
    coef = parameters[:, :-1].T
    intercept = parameters[:, -1] - axes.columns.mean @ coef
    return Machine(basis.centres, basis.scales, basis.unwhitened(coef), intercept, alpha)


def _basis_for(
    problem: Problem, pilot_rows: Array, rng: np.random.Generator, owners: Array | None
) -> Basis | None:
    """Choose the columns' scales and the centres. Return None if there can be no centre."""
    X, rows = problem.X, len(problem.y)
    distinct, columns = DistinctRows(X), column_moments(HeldRows(X, weight=problem.weight))
    is_wide = sparse.issparse(X) and X.shape[1] > _MOST_DENSE_COLUMNS
    variances = columns.spread**2 * columns.varying

    def basis(squares: Array, count: int) -> Basis | None:
        scales = np.sqrt(_GAMMA * squares)
        centres = distinct.means(scales, count, rng, owners)
        return Basis(centres if is_wide else dense(centres), scales) if centres.shape[0] else None

    factor = _CENTRES_FOR_TWO_CLASSES if problem.n_classes == 2 else _CENTRES
    count = min(int(factor * rows**0.5), _MOST_CENTRES)
    squares = columns.varying / (variances.sum() or 1)
    if not is_wide and (pilot := basis(squares, min(count // 2, _PILOT_CENTRES))):
        sample = problem.at(rng.permutation(pilot_rows)[:_PILOT_ROWS])
        slopes = pilot.squared_slopes(sample.X, _pilot_coef(pilot, sample, rng))
        if total := slopes @ variances:
            squares = (1 - _FLOOR) * slopes / total + _FLOOR * squares
    return basis(squares, count)


def _pilot_coef(basis: Basis, problem: Problem, rng: np.random.Generator) -> Array:
    """Return a ridge fit's coefficients, with alpha chosen by generalised cross-validation."""
    features, y, weight = basis.whitened(problem.X), problem.y, problem.weight
    targets = y[:, None]
    if problem.n_classes > _PILOT_OUTPUTS:
        targets = rng.standard_normal((problem.n_classes, _PILOT_OUTPUTS))[y]
    elif problem.n_classes > 2:
        targets = np.eye(problem.n_classes)[y]
    targets = targets - np.average(targets, axis=0, weights=weight)
    axes = _Axes.of(problem._replace(X=features))
    sums = axes.vectors.T @ (features.T @ (weight[:, None] * targets))
    squares = axes.variances * weight.sum()
    inverses = 1 / (squares + 10 * _ALPHAS[:, None])  # It has fewer centres, so needs more penalty.
    explained = (inverses * (2 - squares * inverses)) @ (sums**2).sum(axis=1)
    residual = np.maximum(weight @ (targets**2).sum(axis=1) - explained, 0)
    freedom = np.maximum(len(y) - 1 - inverses @ squares, 1e-9)
    best = inverses[np.argmin(residual / freedom**2)]
    return basis.unwhitened(axes.vectors @ (best[:, None] * sums))


def _best_alpha(
    problem: Problem, axes: _Axes, splits: list[tuple[Array, Array]]
) -> tuple[float, Array | None]:
    """Return the alpha with the least held-out loss, and one of its fits to start from."""
    parts = [(problem.at(train), problem.at(test)) for train, test in splits]
    fits: list[Array | None] = [None] * len(parts)
    least, best, start = np.inf, 1.0, None
    for alpha in _ALPHAS if parts else ():
        total = 0.0
        for number, (train, test) in enumerate(parts):
            fit = fits[number] = _minimum(train, axes, alpha, fits[number], _SEARCH_TOL)
            scores = _scores(Block(test.X, test.y, test.weight), axes, fit)
            total += problem.loss().evaluate(scores, test.y)[0] @ test.weight
        if total < least:
            least, best, start = total, float(alpha), fits[0]
        elif total > least * _RISE and alpha <= 1:  # A curve may not show under a larger one.
            break
    return best, start


def _scores(block: Block, axes: _Axes, parameters: Array) -> Array:
    coef = parameters[:, :-1]
    return block_scores(block, coef, parameters[:, -1] - coef @ axes.columns.mean)


def _minimum(problem: Problem, axes: _Axes, alpha: float, start: Array | None, tol: float) -> Array:
    """Return, for each output, the coefficients of the centred features and then the intercept."""
    rows, loss = HeldRows(problem.X, problem.y, problem.weight), problem.loss()
    width, ridge = len(axes.variances), alpha / rows.total_weight
    objective = Objective(rows, loss, axes.columns, np.full(width, ridge), True)  # type: ignore[arg-type]

    def at_mean_curvature(_: Objective, parameters: Array) -> Inverse:
        """Invert the Hessian that there would be if every row had the same curvature."""

        def total(block: Block) -> Array:
            return loss.curvature(_scores(block, axes, parameters), block.y) @ block.weight

        curvature = rows.reduce(total)[:, None] / rows.total_weight + 1e-6
        on_axes, vectors = curvature * axes.variances + ridge, axes.vectors
        return lambda g: np.hstack(
            [g[:, :-1] @ vectors / on_axes @ vectors.T, g[:, -1:] / curvature]
        )

    if start is None:
        start = np.column_stack([np.zeros((loss.n_outputs, width)), problem.best_constant()])
    preconditioner = Preconditioner(at_mean_curvature, 20, exact=False)
    return minimise(objective, start, tol, _MAX_STEPS, preconditioner=preconditioner).parameters
