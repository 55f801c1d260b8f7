"""Fit a kernel machine on centres.

    minimise  Σ weight · loss(f(x), y)  +  alpha ‖f‖² / 2,  over the span of a ``Basis``

Small pilot fits first choose the basis (``pilot.py``). L-BFGS then needs few steps, because the
Hessian is nearly diagonal on the features' principal axes. Alpha falls, with each fit starting from
the last, until the loss on held-out rows rises. A loss with a kink is rounded off to suit the
errors of the fit that it starts from.

Stops when the objective is within about a ten-thousandth of its least value, or after 200 steps.
"""

from typing import NamedTuple

import numpy as np

from manifit._core.candidate import Grouping
from manifit._core.tuning import inner_folds
from manifit._losses.regression import robust_spread
from manifit._optim.curvature import Inverse, Preconditioner
from manifit._optim.objective import Objective, block_scores
from manifit._optim.quasi_newton import minimise
from manifit._rows.rows import Block, HeldRows
from manifit._runtime.arrays import Array, Matrix
from manifit._svm.centres.pilot import basis_for
from manifit._svm.centres.problem import ALPHAS, Axes, Problem
from manifit._table.encode.extras import Extras

_SEARCH_ROWS, _FOLDS = 20_000, 4
_ONE_FOLD_ROWS = 3000  # With so many rows the search uses one of its folds, and otherwise two.
_RISE = 1.002  # A smaller rise in the held-out loss may be the solver's own error.
_LEAST_MEAN = 0.2  # as a share of the mean target
_FAR = 30  # spreads of the errors
_TOL, _SEARCH_TOL, _MAX_STEPS = 0.01, 0.03, 200


class Machine(NamedTuple):
    """Its scores are ``features @ coef + intercept``. With no centres, it is a constant."""

    centres: Matrix
    scales: Array
    pieces: Extras | None
    coef: Array
    intercept: Array
    alpha: float | None


def constant(problem: Problem) -> Machine:
    """Return the machine that ignores the columns."""
    intercept, width = problem.best_constant(), problem.X.shape[1]
    centres, coef = np.zeros((0, width)), intercept[None][:0]
    return Machine(centres, np.zeros(width), None, coef, intercept, None)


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
    if (basis := basis_for(problem, pilot_rows, rng, owners)) is None:
        return constant(problem)
    problem = problem._replace(X=basis.whitened(problem.X))
    sample = problem.at(folds.rows)
    weight = sample.weight
    if problem.loss.log_link:  # A row's curvature grows with its mean, for which y can stand.
        weight = weight * (sample.y + _LEAST_MEAN) ** problem.loss.degree
    axes, start = Axes.of(sample._replace(weight=weight)), None
    if alpha is None:
        alpha, start = _best_alpha(sample, axes, splits)
    if start is None and problem.loss.is_robust:
        start = _minimum(problem, axes, alpha, None, _SEARCH_TOL)
    parameters = _minimum(problem, axes, alpha, start, _TOL)
    coef = parameters[:, :-1].T
    intercept = parameters[:, -1] - axes.columns.mean @ coef
    return Machine(
        basis.centres, basis.scales, basis.pieces, basis.unwhitened(coef), intercept, alpha
    )


def _best_alpha(
    problem: Problem, axes: Axes, splits: list[tuple[Array, Array]]
) -> tuple[float, Array | None]:
    """Return the alpha with the least held-out loss, and one of its fits to start from."""
    parts = [(problem.at(train), problem.at(test)) for train, test in splits]
    fits: list[Array | None] = [None] * len(parts)
    least, best, start, judged_by = np.inf, 1.0, None, problem.loss.for_judging(problem.y)
    for alpha in ALPHAS if parts else ():
        total = 0.0
        for number, (train, test) in enumerate(parts):
            fit = fits[number] = _minimum(train, axes, alpha, fits[number], _SEARCH_TOL)
            scores = _scores(Block(test.X, test.y, test.weight), axes, fit)
            total += judged_by.evaluate(scores, test.y)[0] @ test.weight
        if total < least:
            least, best, start = total, float(alpha), fits[0]
        elif total > least * _RISE and alpha <= 1:  # A curve may not show under a larger one.
            break
    return best, start


def _scores(block: Block, axes: Axes, parameters: Array) -> Array:
    coef = parameters[:, :-1]
    return block_scores(block, coef, parameters[:, -1] - coef @ axes.columns.mean)


def _minimum(problem: Problem, axes: Axes, alpha: float, start: Array | None, tol: float) -> Array:
    """Return, for each output, the coefficients of the centred features and then the intercept."""
    y, loss = problem.y, problem.loss
    width, ridge = len(axes.variances), alpha / problem.weight.sum()
    if start is None:
        start = np.column_stack([np.zeros((loss.n_outputs, width)), problem.best_constant()])
    if loss.is_robust:
        scores = _scores(Block(problem.X, y, problem.weight), axes, start)[0]
        loss, reach = loss.adapted_to(y - scores), _FAR * robust_spread(y - scores)
        # Far rows pull no less for being nearer, and their losses would dwarf the solver's gains.
        y = y.clip(scores - reach, scores + reach) if problem.loss != loss else y
        ridge *= loss.curvature(scores, y).mean()  # Alpha then means what it usually does.
    rows = HeldRows(problem.X, y, problem.weight)
    objective = Objective(rows, loss, axes.columns, np.full(width, ridge), True)

    def at_mean_curvature(_: Objective, parameters: Array) -> Inverse:
        """Invert the Hessian that there would be if every row had the same curvature."""

        def total(block: Block) -> Array:
            return loss.curvature(_scores(block, axes, parameters), block.y) @ block.weight

        curvature = rows.reduce(total)[:, None] / rows.total_weight + 1e-6
        on_axes, vectors = curvature * axes.variances + ridge, axes.vectors
        return lambda g: np.hstack(
            [g[:, :-1] @ vectors / on_axes @ vectors.T, g[:, -1:] / curvature]
        )

    preconditioner = Preconditioner(at_mean_curvature, 20, exact=False)
    return minimise(objective, start, tol, _MAX_STEPS, preconditioner=preconditioner).parameters
