"""Cross-validate C and gamma for the RBF kernel, sharing the work that candidates have in common.

For one gamma, every fold and every C uses the same kernel cache, since a fold only holds its test
rows' multipliers at zero. Each C starts from the solution for the last one, and a single pass over
the kernel values scores a fold's test rows for every C.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from manifit._core.candidate import Grouping, Settings
from manifit._core.predictions import Predictions, Truth
from manifit._core.tuning import InnerFolds, inner_folds
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.threads import parallel_map, serial_blas
from manifit._svm import pairs, problems
from manifit._svm.kernels import Kernel, scale_gamma
from manifit._svm.matrix import KernelMatrix, Submatrix
from manifit._svm.problems import Problem
from manifit._svm.solver import Solution, solve

C_GRID = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)  # For regression, these multiply the target's spread.
GAMMA_GRID = (1 / 16, 1 / 4, 1.0, 4.0)  # These multiply the value of gamma="scale".
EPSILON = 0.05  # This multiplies the target's spread.
# A larger table is sampled: a quarter of its rows, but within these bounds.
_FEWEST_ROWS, _MOST_ROWS = 900, 4000
_SMALL_ROWS = 1100  # With so many solves to share it, a whole matrix of this size pays.
_CACHE_MEGABYTES = 500
_TOL = 0.02  # Ranking the candidates does not need their last digits.


def search(
    X: Matrix, truth: Truth, settings: Settings, classify: bool, groups: Grouping | None = None
) -> dict[str, Any]:
    """Return the parameters of the best ``SVC`` or ``SVR``, or of the smoothest if several tie."""
    y = truth.y
    most = int(np.clip(len(y) // 4, _FEWEST_ROWS, _MOST_ROWS))
    folds = inner_folds(y, classify, settings.seed, most, groups)
    X, y, tested = X[folds.rows], y[folds.rows], folds.fold >= 0
    if not tested.any():
        return {}
    base_gamma = scale_gamma("rbf", X, np.ones(len(y)))
    unit = 1.0 if classify else float(y.std()) or 1.0
    classes, codes = np.unique(y if classify else np.zeros(len(y)), return_inverse=True)
    members = pairs.class_groups(codes, np.ones(len(y)))

    def predictions_by_C(factor: float) -> list[Predictions]:
        matrix = KernelMatrix(
            Kernel("rbf", base_gamma * factor, 0, 0), X, members, _CACHE_MEGABYTES
        )
        if classify:
            return _held_out_classes(matrix, folds, classes)
        return [Predictions(s * unit + y.mean()) for s in _held_out_targets(matrix, folds, y, unit)]

    # A solve costs about as much as factoring its pair's matrix.
    work = (len(y) / max(len(members) / 2, 1)) ** 3 / 3
    with serial_blas():
        by_gamma = parallel_map(predictions_by_C, GAMMA_GRID, step_work=work)
    actual = truth.at(folds.rows[tested])
    scores = np.transpose([[settings.scorer(actual, p) for p in by_C] for by_C in by_gamma])
    # Of equal scores, argmax takes the first, which has the least C and then the least gamma.
    C_index, gamma_index = np.unravel_index(np.argmax(scores), scores.shape)
    best = {"C": C_GRID[C_index] * unit, "gamma": base_gamma * GAMMA_GRID[gamma_index]}
    return best if classify else best | {"epsilon": EPSILON * unit}


def _paths(
    submatrix: Submatrix, folds: InnerFolds, make_problem: Callable[[Array, float], Problem]
) -> list[list[Solution]]:
    """Return, for each fold, the solution at each C. ``make_problem`` takes the weights and C."""
    paths = []
    for train, _ in folds.splits():
        weight = train[submatrix.rows].astype(float)
        path: list[Solution] = []
        for index, C in enumerate(C_GRID):
            start = None
            if path:
                # A multiplier that was at its bound is likely to be at the new bound too.
                last = path[-1].beta
                start = np.where(np.abs(last) == C_GRID[index - 1], np.sign(last) * C, last)
            problem = make_problem(weight, C)
            found = solve(
                submatrix, problem, _TOL, start=start, certified=False, small_rows=_SMALL_ROWS
            )
            path.append(found)
        paths.append(path)
    return paths


def _held_out_targets(matrix: KernelMatrix, folds: InnerFolds, y: Array, unit: float) -> Array:
    """Return the held-out predictions of the standardised target, with a row for each C."""
    make_problem = partial(problems.regression, (y - y.mean()) / unit, epsilon=EPSILON)
    paths = _paths(Submatrix(matrix, (0,)), folds, make_problem)
    scores = np.array([[solution.scores for solution in path] for path in paths])
    tested = np.flatnonzero(folds.fold >= 0)
    return scores[folds.fold[tested], :, tested].T


def _held_out_classes(matrix: KernelMatrix, folds: InnerFolds, classes: Array) -> list[Predictions]:
    """Return the held-out predictions for each C. With two classes, they include the scores."""

    def paths_of_pair(submatrix: Submatrix, signs: Array) -> list[list[Solution]]:
        return _paths(submatrix, folds, partial(problems.classification, signs))

    fold = folds.fold
    paths_by_pair = pairs.map_pairs(matrix, paths_of_pair)
    winners = np.zeros((len(C_GRID), len(fold)), np.intp)
    binary_scores = np.zeros((len(C_GRID), len(fold)))
    for number, paths in enumerate(zip(*paths_by_pair, strict=True)):
        test_rows = np.flatnonzero(fold == number)
        solutions_by_C = list(zip(*paths, strict=True))
        for index, scores in enumerate(_pair_scores(matrix, test_rows, solutions_by_C)):
            winners[index, test_rows] = pairs.count_votes(scores, len(classes))[0].argmax(axis=1)
            binary_scores[index, test_rows] = -scores[:, 0]
    return [
        Predictions(classes[codes], scores if len(classes) == 2 else None)
        for codes, scores in zip(winners[:, fold >= 0], binary_scores[:, fold >= 0], strict=True)
    ]


def _pair_scores(
    matrix: KernelMatrix, rows: Array, solutions_by_C: list[tuple[Solution, ...]]
) -> list[Array]:
    """Return, for each C, the scores of ``rows`` with a column for each pair of classes."""
    sizes = [len(group) for group in matrix.groups]
    coefs_by_C = [[solution.coef for solution in solutions] for solutions in solutions_by_C]
    coef = np.vstack([pairs.stack_coefficients(coefs, sizes) for coefs in coefs_by_C])
    columns = matrix.columns(rows, matrix.dtype)
    sums = []
    for group, place in zip(matrix.groups, matrix.group_slices, strict=True):
        group_coef = coef[:, place]
        is_support = group_coef.any(axis=0)
        sums.append(columns.product(matrix.X, group[is_support], group_coef[:, is_support]))
    sums_by_C = np.hsplit(np.array(sums), len(solutions_by_C))
    return [
        pairs.sums_by_pair(part).T + [solution.intercept for solution in solutions]
        for part, solutions in zip(sums_by_C, solutions_by_C, strict=True)
    ]
