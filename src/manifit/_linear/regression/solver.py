"""Maximum likelihood by Newton's method, as iteratively reweighted least squares.

    minimise  Σ weight · deviance(y, X coef + the row's fixed effects + offset)

Each step takes the fixed effects out of the columns, and factorises what is left.
A column that those before it explain is left out, so the formula's order decides which.

Stops when a step would lower the deviance by under 1e-16 of it, or by no less than the last
small step did, which is rounding; or when it points along a separation.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning

from manifit._linear.regression.families import Family
from manifit._linear.regression.sample import Sample
from manifit._optim.absorption import FixedEffects
from manifit._optim.factor import factorise
from manifit._rows.moments import column_moments, gram, gram_root
from manifit._rows.rows import HeldRows
from manifit._runtime.arrays import Array
from manifit._runtime.warning import warn
from manifit._table.encode.by_column import side_by_side

_MAX_STEPS = 200
_CONVERGED, _SETTLED = 1e-16, 1e-10  # shares of the deviance that a step is expected to gain
_COLLINEAR = 1e-11  # A column with less than this share of its length left is only rounding.
_ABSORBED = 1e-9  # The same, where the iterations for the fixed effects leave their own errors.
_LEAST_CURVATURE = 1e-18  # of the largest, so that a row that is fitted for certain has a weight


class Projection(NamedTuple):
    """Columns with their fixed ``effects`` taken out, and an R with RᵀR their weighted Gram."""

    columns: Array
    effects: Array
    lengths: Array  # of the columns before that, if there are any effects
    triangle: Array

    def triangle_of(self, chosen: Array) -> Array:
        """Return the R of some of the columns, followed by the last."""
        return np.asarray(np.linalg.qr(self.triangle[:, [*chosen, -1]], mode="r"))


class Estimates(NamedTuple):
    """``basis``, ``absorbed`` and ``separating`` are columns of X. Only the first have ``coef``."""

    coef: Array
    effects: Array
    scores: Array
    family: Family
    basis: Array
    absorbed: Array
    separating: Array | None  # None if the likelihood has a maximum
    projection: Projection  # of the first step, which for least squares is the only one


def project(columns: Array, weight: Array, effects: FixedEffects) -> Projection:
    """Take the fixed effects out of the ``columns``, in place, and factorise them."""
    found, lengths = np.empty((0, columns.shape[1])), np.empty(0)
    if effects and columns.size:
        found, lengths = effects.take_out(columns, weight)
    return Projection(columns, found, lengths, _triangle(HeldRows(columns, weight=weight)))


def _triangle(rows: HeldRows) -> Array:
    """Return the R of the rows: by Cholesky if that loses under 5 digits, and otherwise by QR."""
    origin = np.zeros(rows.n_columns)
    products = gram(rows, origin)
    lengths = np.sqrt(products.diagonal()).clip(1e-150)
    root, failed = linalg.lapack.dpotrf(products / np.outer(lengths, lengths))
    if not failed and linalg.lapack.dtrcon(root)[0] > 3e-3:
        return root * lengths
    return np.asarray(np.linalg.qr(gram_root(rows, origin), mode="r"))


def estimate(sample: Sample, family: Family, refit: bool = True) -> Estimates:
    """Return the estimates, and ``refit`` any parameter of the family's own.

    The first step regresses a guess at the scores, and finds the basis.
    """
    y, X, effects = sample.y, sample.X, sample.effects
    guess = family.start(y, np.average(y, weights=sample.weight))
    target, weight = guess - sample.offset, sample.weight
    if not family.is_least_squares:
        curvature = family.information(y, guess)
        target, weight = target - family.derivatives(y, guess)[0] / curvature, weight * curvature
    first = project(side_by_side([X, target[:, None]]), weight, effects)
    basis, absorbed = independent(first, sample.precedence)
    coef, levels = _solution(first, basis)
    scores = sample.offset + _scores(
        X if len(basis) == X.shape[1] else X[:, basis], effects, coef, levels
    )
    found = Estimates(coef, levels, scores, family, basis, absorbed, None, first)
    return found if family.is_least_squares else _newton(sample, found, refit)


def _scores(X: Array, effects: FixedEffects, coef: Array, levels: Array) -> Array:
    return X @ coef + effects.of_rows(levels) if effects else X @ coef


def independent(projection: Projection, order: Array) -> tuple[Array, Array]:
    """Return the columns that add something to those before them, and those that are absorbed."""
    triangle = projection.triangle[:, :-1]
    limits = _COLLINEAR * np.linalg.norm(triangle, axis=0)
    absorbed = np.zeros(len(limits), bool)
    if len(projection.effects):
        limits = _ABSORBED * projection.lengths[:-1]
        absorbed = np.linalg.norm(triangle, axis=0) <= limits
    basis: list[int] = []
    axes = np.empty(triangle.T.shape)
    for j in order:
        column, found = triangle[:, j], axes[: len(basis)]
        for _ in range(2):  # Gram and Schmidt's second pass removes the rounding of the first.
            column = column - (found @ column) @ found
        if (length := np.linalg.norm(column)) > limits[j]:
            axes[len(basis)] = column / length
            basis.append(int(j))
    return np.array(sorted(basis), np.intp), np.flatnonzero(absorbed)


def _solution(projection: Projection, basis: Array) -> tuple[Array, Array]:
    """Return the coefficients and the effects that fit the last column from the ``basis``."""
    size = len(basis)
    triangle = projection.triangle_of(basis)
    coef = linalg.solve_triangular(triangle[:size, :size], triangle[:size, size])
    return coef, projection.effects[:, -1] - projection.effects[:, basis] @ coef


def floored(curvature: Array) -> Array:
    """Return curvatures that can serve as weights, since none is zero."""
    return np.maximum(curvature, _LEAST_CURVATURE * curvature.max())


def _newton(sample: Sample, at: Estimates, refit: bool) -> Estimates:
    y, X, weight, effects = sample.y, sample.X[:, at.basis], sample.weight, sample.effects
    # Gains are measured against a fixed loss, since under separation the fit's tends to zero.
    guess = at.family.start(y, np.average(y, weights=weight))
    scale = weight @ at.family.refitted(y, at.scores, weight).half_deviances(y, guess)
    last_gain = np.inf
    for _ in range(_MAX_STEPS):
        family = at.family.refitted(y, at.scores, weight) if refit else at.family
        gradient, curvature = family.derivatives(y, at.scores)
        loss, curvature = weight @ family.half_deviances(y, at.scores), floored(curvature)
        step = project(np.column_stack([X, -gradient / curvature]), weight * curvature, effects)
        coef, levels = _solution(step, np.arange(X.shape[1]))
        moves = _scores(X, effects, coef, levels)
        gain = (weight * curvature) @ moves**2 / scale
        if gain <= _SETTLED and _separates(moves, family.boundaries(y)):
            reach = np.abs(coef) * np.abs(X).max(axis=0, initial=0)
            is_infinite = reach > 1e-3 * np.abs(moves).max()
            if not effects:  # Nor has a term a limit if only the separated rows speak of it.
                is_infinite[_undetermined(X[curvature > 1e-7 * np.abs(y).mean()])] = True
            return at._replace(separating=at.basis[is_infinite])
        for length in 0.5 ** np.arange(60):
            scores = at.scores + length * moves
            if gain <= _SETTLED or weight @ family.half_deviances(y, scores) <= loss:
                break
        coef, levels = at.coef + length * coef, at.effects + length * levels
        at = at._replace(coef=coef, effects=levels, scores=scores, family=family)
        if gain <= _CONVERGED or last_gain <= gain <= _SETTLED:
            return at
        last_gain = gain
    warn(f"the fit has not converged in {_MAX_STEPS} steps, so do not trust it", ConvergenceWarning)
    return at


def _undetermined(X: Array) -> Array:
    if not len(X):
        return np.arange(X.shape[1])
    return factorise(rows := HeldRows(X), column_moments(rows, centre=False)).undetermined


def _separates(moves: Array, boundaries: Array) -> bool:
    """Return whether a large step moves only rows that an infinite score would fit, towards it."""
    largest = np.abs(moves).max()
    harm = np.where(boundaries, -boundaries * moves, np.abs(moves))
    return bool(largest > 0.5 and harm.max() < 1e-4 * largest)
