"""Average marginal effects: how the outcome's mean changes when one column is changed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from manifit._linear.regression.formula import columns_of, columns_of_factor, sole_column
from manifit._linear.regression.model import Model, Relations
from manifit._linear.regression.sample import Sample
from manifit._linear.regression.variables import AS_FACTOR, Variable, picked
from manifit._runtime.arrays import Array
from manifit._table.factors import Factor

_STEP = 1e-6  # of a value, for a central difference
_LONGEST_STEP = 1e-4  # of the column's deviation, which for dates is far less than their values
_SHORTEST_STEP = 1e-11  # of a value, so that its rounding stays a small part of the step
_COARSEST_STEP = 1e-2  # of the deviation, beyond which a step no longer gives the slope


class _Setting(NamedTuple):
    """With one variable set, the columns that read it are ``rows @ loadings``."""

    rows: Array
    loadings: Array
    offset: Array


# A label, two settings of a variable, and the factor on the difference between them.
_Change = tuple[str, _Setting, _Setting, Array | float]


def marginal_effects(model: Model) -> tuple[list[str], Array, Array, list[str]]:
    """Return names, effects, their gradients in the coefficients, and the columns with none."""
    sample, fit = model.sample, model.fit
    sample.terms.require_row_by_row(sample.variables, sample.X)
    names: list[str] = []
    effects, gradients, skipped = [], [], []
    relations = Relations.of(fit)
    for name in sample.variables:
        if name.startswith(AS_FACTOR):
            continue
        count, moved = len(names), np.zeros(sample.X.shape[1], bool)
        for term, own in sample.terms.places().items():
            moved[own] = name in columns_of([term])
        if _may_vary(model, name, moved):
            for label, effect, gradient in _effects_of(model, relations, name, moved):
                names.append(label)
                effects.append(effect)
                gradients.append(gradient[fit.basis])
        if len(names) == count:
            skipped.append(name)
    return names, np.array(effects), np.reshape(gradients, (len(names), len(fit.basis))), skipped


def _may_vary(model: Model, name: str, moved: Array) -> bool:
    """Return whether a variable is fitted, as a number or a factor, in no separating term."""
    sample, separating = model.sample, model.fit.separating
    is_both = AS_FACTOR + name in sample.variables or (
        name in sample.offset_variables and isinstance(sample.variables[name], Factor)
    )
    separates = separating is not None and moved[separating].any()
    return bool(moved[model.fit.basis].any()) and not is_both and not separates


def _effects_of(
    model: Model, relations: Relations, name: str, moved: Array
) -> Iterator[tuple[str, float, Array]]:
    """Yield each effect of a variable that the data determines. It is in the ``moved`` columns."""
    sample, fit = model.sample, model.fit
    coef = np.zeros(len(moved))
    coef[fit.basis] = fit.coef
    own, others, ties = sample.X[:, moved], sample.X[:, ~moved], relations.ties[moved]
    rest, tied = fit.scores - sample.offset - own @ coef[moved], own @ ties
    sizes, shares = np.zeros(len(moved)), sample.weight / sample.weight.sum()
    sizes[moved] = np.abs(own).max(axis=0)

    def difference(low: _Setting, high: _Setting, shares: Array) -> tuple[float, Array]:
        # Rows are subtracted before any sum, in which a far origin would swamp a small step.
        steps, shifts = high.rows - low.rows, high.loadings - low.loadings
        scores = rest + low.offset + low.rows @ (low.loadings @ coef[moved])
        change = steps @ (high.loadings @ coef[moved]) + low.rows @ (shifts @ coef[moved])
        change += high.offset - low.offset
        start, end = fit.family.means(scores), fit.family.means(scores + change)
        slopes = shares * fit.family.slopes(end)
        bends, gradient = slopes - shares * fit.family.slopes(start), np.empty(len(moved))
        gradient[~moved] = bends @ others
        gradient[moved] = slopes @ steps @ high.loadings + slopes @ low.rows @ shifts
        gradient[moved] += bends @ low.rows @ low.loadings
        return float(shares @ (end - start)), gradient

    variable = sample.variables[name]
    changes: Iterator[_Change]
    if isinstance(variable, Factor):
        omitted = np.setdiff1d(np.arange(len(moved)), fit.basis)
        reference = sample.terms.references(omitted).get(name, variable.levels[0])
        changes = _level_changes(sample, name, variable, reference, moved)
    else:
        changes = _number_changes(sample, name, variable, moved)
    for label, low, high, scale in changes:
        before, after = (setting.rows @ (setting.loadings @ ties) for setting in (low, high))
        # A small step must keep the relations as closely as its slope would.
        errors = np.vstack([before - tied, (after - before) * np.reshape(scale, (-1, 1))])
        if relations.hold(errors, sizes).all():
            yield label, *difference(low, high, shares * scale)


def _setting(sample: Sample, name: str, values: Variable, moved: Array) -> _Setting:
    count, offset = len(sample.y), sample.offset
    if name in sample.offset_variables and (terms := sample.offset_terms):
        terms.require_row_by_row(sample.offset_variables, offset[:, None])
        offset = terms.matrix({**sample.offset_variables, name: values}, count)[:, 0]
    X = sample.terms.matrix({**sample.variables, name: values}, count)
    return _Setting(X[:, moved], np.eye(moved.sum()), offset)


def _number_changes(sample: Sample, name: str, values: Array, moved: Array) -> Iterator[_Change]:
    """Yield the change from 0 to 1, or else a small step, if the terms are smooth in it."""
    if np.isin(values, (0, 1)).all():
        low, high = (_setting(sample, name, np.full(len(values), v), moved) for v in (0.0, 1.0))
        yield name, low, high, 1.0
        return
    spread = values.std()
    step = _STEP * np.where(values, np.abs(values).clip(1e-3 * spread), spread)
    step = step.clip(max=_LONGEST_STEP * spread).clip(_SHORTEST_STEP * np.abs(values))
    step = step.clip(max=_COARSEST_STEP * spread)
    # A spline is defined only over the range that it was fitted to.
    lower, upper = ((values + s).clip(values.min(), values.max()) for s in (-step, step))
    low, high = (_setting(sample, name, v, moved) for v in (lower, upper))
    moves = np.abs(high.rows - low.rows).max(axis=0)
    is_smooth = moves.any() and (moves <= 0.1 * np.ptp(sample.X[:, moved], axis=0)).all()
    if is_smooth and (upper > lower).all():
        yield name, low, high, 1 / (upper - lower)


def _level_changes(
    sample: Sample, name: str, factor: Factor, reference: object, moved: Array
) -> Iterator[_Change]:
    """Yield the change from the reference to each other level.

    A column is a level's code times the other factors of its term. So every row is a mixture of a
    few *anchor* rows, the same at any level, and only those need be built for each level.
    """
    levels, count = factor.levels, len(sample.y)
    if len(levels) < 2:
        return

    def at_level(code: int) -> _Setting:
        return _setting(sample, name, Factor(np.full(count, code), levels), moved)

    factors = (f for term in sample.terms.places() for f in term.factors)
    if all(sole_column(f) for f in factors if name in columns_of_factor(f)):
        # One of any two levels is not the reference, and so shows the other factors.
        anchors, mixtures = _anchors(np.hstack([at_level(code).rows for code in (0, 1)]))
        grid = picked(sample.variables, np.tile(anchors, len(levels)))
        grid[name] = Factor(np.repeat(np.arange(len(levels)), len(anchors)), levels)
        blocks = np.split(sample.terms.matrix(grid, len(levels) * len(anchors)), len(levels))

        def setting(code: int) -> _Setting:
            return _Setting(mixtures, blocks[code][:, moved], sample.offset)
    else:
        setting = at_level
    base = setting(levels.index(reference))
    for code, level in enumerate(levels):
        if level != reference:
            yield f"{name}[{level} vs {reference}]", base, setting(code), 1.0


def _anchors(X: Array) -> tuple[Array, Array]:
    """Return a few rows that span the rest, and the mixture of them that makes each row."""
    if not X.any():
        return np.zeros(1, int), np.ones((len(X), 1))
    X = X[:, X.any(axis=0)]
    triangle, order = linalg.qr((X / np.abs(X).max(axis=0)).T, mode="r", pivoting=True)
    rank = int((np.abs(triangle.diagonal()) > 1e-12).sum())
    mixtures = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank])
    return order[:rank], mixtures.T[np.argsort(order)]
