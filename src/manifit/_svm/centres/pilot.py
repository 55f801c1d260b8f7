"""Choose a kernel machine's basis by small ridge fits, the pilots.

One pilot takes the columns as they are, and another also takes them cut into pieces. Pieces help
where a column is skewed or acts in steps, and hurt where the target is a smooth function of several
columns together. The better pilot then scales each column by how much the target depends on it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._core.candidate import FEWEST_SHARING
from manifit._rows.moments import column_moments
from manifit._rows.rows import HeldRows, dense
from manifit._runtime.arrays import Array, Matrix
from manifit._svm.centres.basis import Basis, with_pieces
from manifit._svm.centres.means import DistinctRows
from manifit._svm.centres.problem import ALPHAS, Axes, Problem
from manifit._table.encode.extras import Extras

_GAMMA = 0.35  # The scaled columns have this variance in all. Half or twice of it does as well.
# The centres are so many times the root of the rows. Classes gain little from more.
_CENTRES, _CENTRES_FOR_CLASSES, _MOST_CENTRES = 10, 5, 1000
_PILOT_CENTRES, _PILOT_ROWS = 200, 4000
_PILOT_OUTPUTS = 4  # More classes are mixed into this many targets.
_FLOOR = 0.05  # Each column keeps this share of its squared scale, whatever the pilot finds.
_MOST_DENSE_COLUMNS = 2000  # Wider sparse rows get sparse centres, and no pilot.
_PIECES, _FEWEST_PIECES, _MOST_PIECES = 12, 4, 300  # The last is for all the columns together.
# Pieces gain more from the full set of centres, so a plain pilot must lead by this ratio.
_PLAIN_LEAD = 0.92


class _Pilot(NamedTuple):
    """A pilot's estimated ``error`` on new rows, and the ``variances`` of its columns."""

    error: float
    basis: Basis
    coef: Array
    variances: Array


def basis_for(
    problem: Problem, pilot_rows: Array, rng: np.random.Generator, owners: Array | None
) -> Basis | None:
    """Choose the pieces, the scales and the centres. Return None if there can be no centre."""
    X, distinct = problem.X, DistinctRows(problem.X)
    variances = _variances(X, problem.weight)
    factor = _CENTRES_FOR_CLASSES if problem.n_classes else _CENTRES
    count, even = min(int(factor * len(problem.y) ** 0.5), _MOST_CENTRES), _even_scales(variances)
    if sparse.issparse(X) and X.shape[1] > _MOST_DENSE_COLUMNS:
        centres = distinct.means(even, count, rng, owners)
        return Basis(centres, even, None) if centres.shape[0] else None
    fewer = count if problem.n_classes > 2 else count // 2
    centres = dense(distinct.means(even, min(fewer, _PILOT_CENTRES), rng, owners))
    if not len(centres):
        return None
    sample = problem.at(rng.permutation(pilot_rows)[:_PILOT_ROWS])
    sample = sample._replace(X=dense(sample.X), y=_targets(sample, rng))
    pilots = [_pilot(Basis(centres, even, None), sample, variances)]
    if pieces := _pieces_of(sample.X, np.sqrt(variances)):
        more = _variances(with_pieces(sample.X, pieces), sample.weight)[len(variances) :]
        more = np.append(variances, more)
        pilots.append(_pilot(Basis(centres, _even_scales(more), pieces), sample, more))
    best = pilots[0] if pilots[0].error < _PLAIN_LEAD * pilots[-1].error else pilots[-1]
    slopes, squares = best.basis.squared_slopes(sample.X, best.coef), best.basis.scales**2
    if total := slopes @ best.variances:
        squares = (1 - _FLOOR) * _GAMMA * slopes / total + _FLOOR * squares
    # Rows are grouped by their plain columns, so each of those also carries its pieces' weight.
    pieces = best.basis.pieces
    sources = [*range(len(variances)), *(pieces.sources() if pieces else ())]
    plain = np.bincount(sources, squares * best.variances) / np.where(variances, variances, 1)
    centres = dense(distinct.means(np.sqrt(plain), count, rng, owners))
    return Basis(centres, np.sqrt(squares), pieces) if len(centres) else None


def _variances(X: Matrix, weight: Array) -> Array:
    columns = column_moments(HeldRows(X, weight=weight))
    return columns.spread**2 * columns.varying


def _even_scales(variances: Array) -> Array:
    return np.sqrt(_GAMMA * (variances > 0) / (variances.sum() or 1))


def _pieces_of(X: Array, spreads: Array) -> Extras | None:
    """Return pieces of the columns that have more than two values, unless they are too many."""
    columns = np.flatnonzero(((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0))
    count = min(_PIECES, len(X) // 20, _MOST_PIECES // max(len(columns), 1))
    if count < _FEWEST_PIECES:
        return None
    pieces = Extras.fit(X[:, columns], count, [], FEWEST_SHARING)
    pieces.pieces[-1] *= spreads[columns[pieces.columns]]  # A piece takes its column's unit.
    return replace(pieces, columns=columns[pieces.columns]) if len(pieces.columns) else None


def _targets(problem: Problem, rng: np.random.Generator) -> Array:
    """Return a few centred columns of numbers that stand for the target."""
    targets = problem.y[:, None]
    if problem.loss.is_robust:  # Ranks are not swayed by far values.
        targets = np.searchsorted(np.sort(problem.y), targets) / len(targets)
    elif problem.n_classes > _PILOT_OUTPUTS:
        targets = rng.standard_normal((problem.n_classes, _PILOT_OUTPUTS))[problem.y]
    elif problem.n_classes > 2:
        targets = np.eye(problem.n_classes)[problem.y]
    return targets - np.average(targets, axis=0, weights=problem.weight)


def _pilot(basis: Basis, problem: Problem, variances: Array) -> _Pilot:
    """Fit ridge regression, with alpha chosen by generalised cross-validation."""
    features, targets, weight = basis.whitened(problem.X), problem.y, problem.weight
    axes = Axes.of(problem._replace(X=features))
    sums = axes.vectors.T @ (features.T @ (weight[:, None] * targets))
    squares = axes.variances * weight.sum()
    inverses = 1 / (squares + 10 * ALPHAS[:, None])  # It has fewer centres, so needs more penalty.
    explained = (inverses * (2 - squares * inverses)) @ (sums**2).sum(axis=1)
    residual = np.maximum(weight @ (targets**2).sum(axis=1) - explained, 0)
    errors = residual / np.maximum(len(targets) - 1 - inverses @ squares, 1e-9) ** 2
    coef = basis.unwhitened(axes.vectors @ (inverses[errors.argmin()][:, None] * sums))
    return _Pilot(errors.min(), basis, coef, variances)
