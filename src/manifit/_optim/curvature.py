"""Preconditioners for L-BFGS: the objective's Hessian, as completely as it can be afforded.

There are three forms: the whole Hessian, one block for each class, and the diagonal. Each scales
with the columns, so the steps that it gives do not depend on the columns' units.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsv, strsv
from scipy.linalg.lapack import dpotrf, spotrf

from manifit._losses.base import Loss
from manifit._losses.classification import Multinomial
from manifit._losses.tweedie import Tweedie
from manifit._optim.objective import Objective, block_scores
from manifit._rows.moments import bordered_gram, systematic_sample
from manifit._rows.rows import Block, PerRow, Rows, add_each, dense, row_range, stacked
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.threads import parallel_map, spans

# Multiplies a gradient by the inverse of the Hessian, or of an approximation to it.
Inverse = Callable[[Array], Array]

_MAX_BLOCK_VALUES = 40_000_000  # in all the classes' blocks together
_MAX_NEWTON_COST = 12  # in gradients, for the whole Hessian
_MAX_BLOCKS_COST = 300  # in gradients, for the classes' blocks
_SAMPLING_COST = 2  # in gradients, for drawing the rows of those blocks
_ROUGH_SPEED = 1.5  # of a rough gradient, against an exact one
_PYTHON_OVERHEAD = 4e6  # of a gradient, or of one class's block, in multiplications
_CHEAP_HESSIAN = 1e9  # Below this many multiplications, every step gets a new Hessian.
_DAMPINGS = 10.0 ** np.arange(-14, 8, 2)
_SAMPLED_ROWS_PER_COLUMN = 8  # at least
_SMALL_SAMPLE = 1 << 18  # The sample for a class may grow beyond that, up to this many values.
_COVARIANCE_SHARE = 0.01  # of a class's block, beside the sample
_FEW_SCORES = 1 << 20  # This many can be kept, however small X is.
_LEAST_CURVATURE = 1e-30  # of a class, so that its steps stay within the range of float32


class Preconditioner(NamedTuple):
    """A way to approximate the inverse Hessian."""

    build: Callable[[Objective, Array], Inverse]
    cost: float  # the time of one build, in gradients
    exact: bool  # whether it gives Newton's step


def choose_preconditioner(objective: Objective) -> Preconditioner:
    """Return the most complete preconditioner that pays for itself."""
    rows, outputs = objective.rows, objective.loss.n_outputs
    n, width = rows.n_rows, rows.n_columns + 1
    # Costs are in multiplications at a matrix product's speed. The constants stand for reading X
    # and for the loss. A sparse product is about 40 times slower for each multiplication.
    slowdown = 40 if rows.is_sparse else 1
    products_cost = rows.n_values * (4 * outputs + 16) * (slowdown / 8 + 7 / 8)
    gradient_cost = products_cost + 400 * n * outputs + _PYTHON_OVERHEAD
    gram_cost = min(n * width**2 / 2, slowdown * rows.n_values**2 / n) + 40 * rows.n_values
    factor_cost = width**3 / 2

    coupling_cost = n * (outputs * width) ** 2 / 2 if outputs > 1 else 0
    newton_cost = outputs * gram_cost + coupling_cost + outputs**3 * factor_cost
    if newton_cost < _MAX_NEWTON_COST * gradient_cost:
        cost = newton_cost / gradient_cost if newton_cost > _CHEAP_HESSIAN else 0
        return Preconditioner(full_inverse, cost, exact=True)

    sampled_share = min(1, _sample_size(rows) / n)
    cost = outputs * (sampled_share * gram_cost + factor_cost + _PYTHON_OVERHEAD) / gradient_cost
    fits_in_memory = outputs * width**2 < _MAX_BLOCK_VALUES
    if fits_in_memory and cost + gram_cost / gradient_cost < _MAX_BLOCKS_COST:
        cost = cost * (_ROUGH_SPEED if objective.rough else 1) + _SAMPLING_COST
        return Preconditioner(_block_diagonal_inverse, cost, exact=False)
    return Preconditioner(_diagonal_inverse, 10, exact=False)


def _cholesky_solver(hessian: Array, free: Array, dtype: type = np.float64) -> Inverse:
    """Return a solver for the ``free`` parameters, with a factor in ``dtype``.

    A singular matrix is damped just enough. The ``hessian`` is overwritten.
    """
    factorise, substitute = (spotrf, strsv) if dtype == np.float32 else (dpotrf, dtrsv)
    diagonal = hessian.diagonal()
    usable = free & (diagonal > 0)
    scale = np.divide(1, np.sqrt(np.abs(diagonal)), out=np.zeros(len(free)), where=usable)
    hessian *= scale
    hessian *= scale[:, None]
    for damping in _DAMPINGS:
        hessian.flat[:: len(hessian) + 1] = 1 + damping
        factor, failed = factorise(hessian.T, lower=True, clean=False)
        if not failed:
            break

    def solve(gradient: Array) -> Array:
        halfway = substitute(factor, scale * gradient, lower=True)
        return scale * substitute(factor, halfway, lower=True, trans=1)

    return solve


def _summing_to_zero(inverse: Inverse, outputs: int) -> Inverse:
    """Make a multinomial's steps sum to zero over the classes, as its optimum does."""
    if outputs == 1:
        return inverse

    def apply(gradient: Array) -> Array:
        step = inverse(gradient - gradient.sum(axis=0) / outputs)
        return step - step.sum(axis=0) / outputs

    return apply


def hessian(objective: Objective, parameters: Array) -> Array:
    """Return the whole Hessian, over the flattened parameters."""
    model = objective.loss, objective.columns.mean, *objective.unpack(parameters)
    matrix = objective.rows.reduce(_block_hessian, *model) / objective.rows.total_weight
    matrix.flat[:: len(matrix) + 1] += np.tile(np.append(objective.ridge, 0), len(parameters))
    return matrix


def _block_hessian(block: Block, loss: Loss, mean: Array, coef: Array, intercept: Array) -> Array:
    """Return the Hessian of the summed loss over one block of rows."""
    scores = block_scores(block, coef, intercept)
    outputs, width = len(coef), len(mean) + 1
    matrix = np.zeros((outputs * width, outputs * width))
    if isinstance(loss, Multinomial):
        # Between classes k and l, a row adds -weight · p[k] · p[l] · x xᵀ.
        probabilities = (loss.probabilities(scores) * np.sqrt(block.weight)).T
        for start, stop in spans(len(probabilities), max(256, (1 << 17) // len(matrix))):
            rows = np.ones((stop - start, 1, width))
            rows[:, 0, :-1] = dense(row_range(block.X, start, stop)) - mean
            expanded = (probabilities[start:stop, :, None] * rows).reshape(stop - start, -1)
            matrix -= expanded.T @ expanded
    for k, weight in enumerate(loss.curvature(scores, block.y) * block.weight):
        of_class = slice(k * width, (k + 1) * width)
        matrix[of_class, of_class] = bordered_gram(block.X, mean, weight)
    return matrix


def full_inverse(objective: Objective, parameters: Array) -> Inverse:
    """Return the inverse of the whole Hessian, which gives Newton's step."""
    outputs, width = parameters.shape
    matrix = hessian(objective, parameters)
    if outputs > 1:  # Give curvature to the classes' common shift, along which no step is taken.
        by_class = matrix.reshape(outputs, width, outputs, width)
        by_class += np.einsum("kikj->ij", by_class)[:, None] / outputs**2
    solve = _cholesky_solver(matrix, np.tile(objective.free, outputs))

    def apply(gradient: Array) -> Array:
        return solve(gradient.ravel()).reshape(outputs, width)

    return _summing_to_zero(apply, outputs)


def _sample_size(rows: Rows) -> int:
    """Return how many rows to draw for a class's block: more where they cost little."""
    width = rows.n_columns + 1
    affordable = 4 * rows.n_rows // width  # All the blocks then cost about half a gradient.
    return max(_SAMPLED_ROWS_PER_COLUMN * width, min(affordable, _SMALL_SAMPLE // width))


def _block_diagonal_inverse(objective: Objective, parameters: Array) -> Inverse:
    """Return the inverse of each class's own block of the Hessian.

    A block is estimated from rows that are sampled in proportion to their curvature and leverage.
    """
    rows, loss, covariance = objective.rows, objective.loss, objective.covariance
    coef, intercept = objective.unpack(parameters)
    outputs = len(coef)

    def penalised_solver(hessian: Array) -> Inverse:
        hessian.flat[:: len(hessian) + 1] += np.append(objective.ridge, 0)
        return _cholesky_solver(hessian, objective.free, objective.hessian_dtype)

    if not coef.any() and not isinstance(loss, Tweedie):
        # Every row has the same curvature here. It soon falls, as the fit grows sure of most rows.
        curvature = loss.curvature(intercept[:, None], rows.specimen.y).mean()
        shared = penalised_solver(covariance * curvature / 4)
        solvers = [shared] * outputs
    else:
        size = _sample_size(rows)
        totals, samples = _samples_by_class(objective, size, loss, coef, intercept)
        covariance_part = covariance * (_COVARIANCE_SHARE / (1 - _COVARIANCE_SHARE))

        def class_solver(k: int) -> Inverse:
            X, counts = samples(k)
            shares = counts / max(counts.sum(), 1e-300)
            pooled = bordered_gram(X, objective.columns.mean, shares, objective.hessian_dtype)
            # The covariance stands in for the directions that the sample misses.
            pooled += covariance_part
            curvature = max(totals[k] / rows.total_weight, _LEAST_CURVATURE)
            pooled *= curvature * (1 - _COVARIANCE_SHARE)
            return penalised_solver(pooled)

        solvers = parallel_map(class_solver, range(outputs), step_work=size * len(covariance) ** 2)

    def apply(gradient: Array) -> Array:
        return np.array([solve(row) for solve, row in zip(solvers, gradient, strict=True)])

    return _summing_to_zero(apply, outputs)


def _samples_by_class(
    objective: Objective, size: int, *model: Any
) -> tuple[Array, Callable[[int], tuple[Matrix, Array]]]:
    """Return each class's total curvature, and a function from a class to its weighted rows."""
    rows, outputs = objective.rows, objective.loss.n_outputs
    if rows.in_memory and rows.n_rows <= size // 2:  # A sample would hold most of the rows.
        curvatures = _curvatures(Block(rows.whole, rows.y, rows.weight), *model)
        return curvatures.sum(axis=1) + 1e-300, lambda k: (rows.whole, curvatures[k])
    leverage = 1.0 if objective.leverage is None else objective.leverage
    if rows.in_memory and outputs * rows.n_rows <= max(rows.n_values // 16, _FEW_SCORES):
        # The curvatures are small beside X. Keeping them saves a pass, and a class's rows are then
        # copied only while they are in use.
        kept = rows.stack(lambda block: _curvatures(block, *model).T).T
        totals, rates = _totals_and_rates(_curvature_sums(kept, leverage), size)
        return totals, lambda k: _sampled(rows.whole, kept[k] * rates[k], leverage)

    def sums(block: Block, leverage: Array | float) -> Array:
        return _curvature_sums(_curvatures(block, *model), leverage)

    def samples(block: Block, leverage: Array | float) -> list[tuple[Matrix, Array]]:
        by_class = _curvatures(block, *model) * rates[:, None]
        return [_sampled(block.X, expected, leverage) for expected in by_class]

    by_row = PerRow(leverage) if isinstance(leverage, np.ndarray) else leverage
    totals, rates = _totals_and_rates(rows.reduce(sums, by_row), size)
    picked = rows.reduce(samples, by_row, combine=operator.iadd)

    def of_class(k: int) -> tuple[Matrix, Array]:
        parts, weights = zip(*picked[k::outputs], strict=True)
        return stacked(parts), stacked(weights)

    return totals, of_class


def _curvatures(block: Block, loss: Loss, coef: Array, intercept: Array) -> Array:
    """Return each row's weighted second derivative in each score."""
    return loss.curvature(block_scores(block, coef, intercept), block.y) * block.weight


def _curvature_sums(curvatures: Array, leverage: Array | float) -> Array:
    """Return each class's summed curvature, without and with the rows' leverage."""
    return np.array([curvatures.sum(axis=1), (curvatures * leverage).sum(axis=1)])


def _totals_and_rates(sums: Array, size: int) -> tuple[Array, Array]:
    """Return each class's total curvature, and the rate at which its sample gets ``size`` picks."""
    return sums[0] + 1e-300, size / (sums[1] + 1e-290)


def _sampled(X: Matrix, expected: Array, leverage: Array | float) -> tuple[Matrix, Array]:
    """Return a sample of the rows, with weights that stand for ``expected`` picks of each.

    A row is in fact picked ``leverage`` times as often, and so each pick counts for less.
    """
    weights = systematic_sample(expected * leverage) / leverage
    picked = np.flatnonzero(weights)
    return X[picked], weights[picked]


def _diagonal_inverse(objective: Objective, parameters: Array) -> Inverse:
    """Return the inverse diagonal, after centring each class's columns under its own curvature."""
    model = objective.loss, objective.columns.mean, *objective.unpack(parameters)
    sums = objective.rows.reduce(_diagonal_sums, *model, combine=add_each)
    total, first, second = (part / objective.rows.total_weight for part in sums)
    total = total + 1e-300
    centre = first / total if objective.fit_intercept else np.zeros_like(first)
    # The floor prevents a wild step in a column whose few rows are all predicted with confidence.
    floor = 1e-3 * total * objective.columns.spread**2
    diagonal = np.maximum(second - centre * first, floor) + objective.ridge
    usable = objective.free[:-1] & (diagonal > 0)
    inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=usable)

    def apply(gradient: Array) -> Array:
        step = (gradient[:, :-1] - centre * gradient[:, -1:]) * inverse
        intercept_step = gradient[:, -1:] / total - (step * centre).sum(axis=1, keepdims=True)
        return np.hstack([step, intercept_step])

    return _summing_to_zero(apply, len(parameters))


def _diagonal_sums(
    block: Block, loss: Loss, mean: Array, coef: Array, intercept: Array
) -> tuple[Array, Array, Array]:
    """Return the sums of the curvature times 1, each centred column, and that column's square."""
    curvature = _curvatures(block, loss, coef, intercept)
    total = curvature.sum(axis=1, keepdims=True)
    if not sparse.issparse(block.X):
        offsets = block.X - mean
        return total, curvature @ offsets, curvature @ np.square(offsets, out=offsets)
    first, second = curvature @ block.X, curvature @ block.X.power(2, dtype=np.float64)
    return total, first - total * mean, second - 2 * mean * first + total * mean**2
