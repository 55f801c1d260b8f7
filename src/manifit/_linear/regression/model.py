"""A fitted regression, and what it implies: marginal effects, and predictions for new rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._linear.inference.statistics import quantile
from manifit._linear.regression.covariance import Covariance
from manifit._linear.regression.formula import Formula, columns_of, parse_expression
from manifit._linear.regression.sample import Sample, offset_of, require_finite_terms
from manifit._linear.regression.solver import Estimates
from manifit._linear.regression.terms import Variables
from manifit._linear.regression.variables import AS_FACTOR, GIVEN, Source, Variable, is_missing
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted
from manifit._runtime.warning import warn
from manifit._table.factors import Factor

_STEP = 1e-6  # of a value, for a central difference


class Model(NamedTuple):
    """``dispersion`` is the factor on the family's variance that a new outcome is given."""

    formula: Formula
    offset: Any  # its terms, or None
    sample: Sample
    fit: Estimates
    covariance: Covariance
    dispersion: float


def marginal_effects(model: Model) -> tuple[list[str], Array, Array, list[str]]:
    """Return names, average marginal effects and their errors, and the columns that have none."""
    sample = model.sample
    _require_row_by_row(sample)
    names: list[str] = []
    effects, errors, skipped = [], [], []
    for name, variable in sample.variables.items():
        if name.startswith(AS_FACTOR):
            continue
        count = len(names)
        changes = _changes(name, variable, sample) if _may_vary(model, name) else ()
        for label, low, high, scale in changes:
            before, after = (_average(model, name, values, scale) for values in (low, high))
            if before.is_estimable and after.is_estimable:
                names.append(label)
                effects.append(after.mean - before.mean)
                gradient = after.gradient - before.gradient
                errors.append(np.linalg.norm(gradient @ model.covariance.root))
        if len(names) == count:
            skipped.append(name)
    return names, np.array(effects), np.array(errors), skipped


class _Average(NamedTuple):
    mean: Array
    gradient: Array  # of the mean, in the coefficients
    is_estimable: bool


def _average(model: Model, name: str, values: Variable, scale: Array | float) -> _Average:
    """Return the mean of ``scale`` times the outcome, if one variable had these ``values``."""
    sample, fit = model.sample, model.fit
    shares = sample.weight / sample.weight.sum() * scale
    X = sample.terms.matrix({**sample.variables, name: values}, len(shares))
    change = X - sample.X
    means = fit.family.means(fit.scores + change[:, fit.basis] @ fit.coef)
    gradient = (shares * fit.family.slopes(means)) @ X
    is_estimable = _keeps_relations(fit, change, np.abs(change).max(axis=0)).all()
    return _Average(shares @ means, gradient[fit.basis], bool(is_estimable))


def _require_row_by_row(sample: Sample) -> None:
    """Refuse a term such as ``I(x - x.mean())``, which would take other rows' mean for its own."""
    rows = np.unique([0, len(sample.y) // 2])
    again = sample.terms.matrix(_picked(sample.variables, rows), len(rows))
    is_same = np.abs(again - sample.X[rows]) <= 1e-9 * np.abs(sample.X[:1000]).max(axis=0)
    if not is_same.all():
        term = sample.terms.names[int(is_same.all(axis=0).argmin())]
        raise InputError(
            f"the term {term} depends on the other rows, so it has no value for new ones; use "
            "center() or scale(), or make it a column"
        )


def _keeps_relations(fit: Estimates, X: Array, sizes: Array) -> Array:
    """Return which rows, less their effects, tie the omitted terms to the others as the fit did."""
    omitted, triangle = np.setdiff1d(np.arange(X.shape[1]), fit.basis), fit.projection.triangle
    if not len(omitted):
        return np.ones(len(X), bool)
    lengths = np.linalg.norm(triangle[:, fit.basis], axis=0)
    relation = (
        np.linalg.lstsq(triangle[:, fit.basis] / lengths, triangle[:, omitted])[0]
        / lengths[:, None]
    )
    relation[:, np.isin(omitted, fit.absorbed)] = 0
    errors = np.abs(X[:, omitted] - X[:, fit.basis] @ relation)
    rounding = (
        1e-10 * np.linalg.norm(triangle[:, omitted], axis=0) * (sizes[fit.basis] / lengths).sum()
    )
    tolerance = 1e-6 * (sizes[omitted] + sizes[fit.basis] @ np.abs(relation)) + rounding
    return (errors <= tolerance).all(axis=1)


def _may_vary(model: Model, name: str) -> bool:
    """Return whether a variable is only a number or only a factor, and in no separating term."""
    separating, groups = model.fit.separating, model.sample.terms.groups()
    own = [groups.get(str(term), ()) for term in model.formula.terms if name in columns_of([term])]
    is_infinite = separating is not None and any(np.isin(at, separating).any() for at in own)
    return not is_infinite and AS_FACTOR + name not in model.sample.variables


def _changes(
    name: str, variable: Variable, sample: Sample
) -> Iterator[tuple[str, Variable, Variable, Array | float]]:
    """Yield a label, two settings of a variable, and the factor on the difference between them."""
    count = len(sample.y)
    if isinstance(variable, Factor):
        base = variable.levels.index(sample.terms.references().get(name, variable.levels[0]))
        for code, level in enumerate(variable.levels):
            if code != base:
                low, high = (Factor(np.full(count, c), variable.levels) for c in (base, code))
                yield f"{name}[{level} vs {variable.levels[base]}]", low, high, 1.0
        return
    if np.isin(variable, (0, 1)).all():
        yield name, np.zeros(count), np.ones(count), 1.0
        return
    step = _STEP * np.where(variable, np.abs(variable).clip(1e-3 * variable.std()), variable.std())
    # A spline is defined only over the range that it was fitted to.
    lower, upper = ((variable + s).clip(variable.min(), variable.max()) for s in (-step, step))
    before, after = (
        sample.terms.matrix({**sample.variables, name: v}, count) for v in (lower, upper)
    )
    moves = np.abs(after - before).max(axis=0)
    is_smooth = moves.any() and (moves <= 0.1 * np.ptp(sample.X, axis=0)).all()
    if is_smooth and (upper > lower).all():
        yield name, lower, upper, 1 / (upper - lower)


def predictions(
    model: Model, data: Any, level: float, kind: str, offset: Any, df: float
) -> pl.DataFrame:
    """Return each row's mean, and an interval for that mean or for a new outcome."""
    source, sample, fit = Source(data), model.sample, model.fit
    if offset is None and any(name.endswith(GIVEN) for name in columns_of(model.offset or ())):
        raise InputError("the fit's offset was given as values, so give these rows' as offset=")
    offset_terms = model.offset if offset is None else offset_expression(source, offset)
    variables = {n: _read_as_fitted(source, n, fitted) for n, fitted in sample.variables.items()}
    keys = {
        name: _read_as_fitted(source, name, sample.keys[name])
        for e in model.formula.effects
        for name in e
    }
    offsets = {name: source.numbers(name) for name in columns_of(offset_terms or ())}
    known = np.ones(source.n_rows, bool)
    for variable in (*variables.values(), *keys.values(), *offsets.values()):
        known &= ~is_missing(variable)
    places = [_effect_places(effect, sample, keys) for effect in model.formula.effects]
    rows = np.flatnonzero(known & np.all([own >= 0 for own in places], axis=0))
    _require_row_by_row(sample)
    found = np.full((3, source.n_rows), np.nan)
    if len(rows):
        X = sample.terms.matrix(_picked(variables, rows), len(rows))
        require_finite_terms(source, rows, X, sample.terms.names)
        scores, errors = _scores(model, X[:, fit.basis], [own[rows] for own in places])
        scores += offset_of(source, offset_terms, offsets, rows, fit.family)
        found[0, rows] = means = fit.family.means(scores)
        if kind == "confidence":
            found[1:, rows] = fit.family.means(
                scores + np.outer([-1, 1], errors * quantile(level, df))
            )
        else:
            with np.errstate(all="ignore"):  # A separated row's mean has no finite variance.
                outcomes = fit.family.new_outcomes(means, errors, model.dispersion, df)
                found[1:, rows] = outcomes.ppf([[(1 - level) / 2], [(1 + level) / 2]])
        found[:, rows[~_are_determined(model, X, [own[rows] for own in places])]] = np.nan
    if missing := int(np.isnan(found[0]).sum()):
        warn(
            f"no prediction for {counted(missing, 'row')} with a missing value, or with a level or "
            "a combination that the fitted rows say nothing of"
        )
    columns = dict(zip(("prediction", "lower", "upper"), found, strict=True))
    return pl.DataFrame(columns).fill_nan(None)


def _are_determined(model: Model, X: Array, places: list[Array]) -> Array:
    """Return which new rows would get the same score from any of the equally good fits."""
    effects, fit = model.sample.effects, model.fit
    levels = [start + own for start, own in zip(effects.starts, places, strict=False)]
    within = X - sum(fit.projection.effects[own, :-1] for own in levels)
    determined = _keeps_relations(fit, within, np.abs(model.sample.X).max(axis=0))
    if len(levels) > 1:
        # What the fitted rows cannot recover of some random effects must cancel in a new row too.
        made_up = np.random.default_rng(0).normal(size=(effects.starts[-1], 1))
        lost = made_up - effects.take_out(effects.of_rows(made_up), model.sample.weight)[0]
        determined &= np.abs(sum(lost[own, 0] for own in levels)) < 1e-5
    return determined


def offset_expression(source: Source, offset: Any) -> Any:
    """Return the terms of an offset, which is a column's name, an expression or the values."""
    if offset is None:
        return None
    if not isinstance(offset, str) or offset in source.names:
        from formulaic import Formula as Expression
        from formulaic.parser.types import Factor as Operand
        from formulaic.parser.types import Term

        column = Operand(source.with_column(offset, "offset"), eval_method="lookup")
        return Expression([Term([column])])
    return parse_expression(f"0 + {{{offset}}}", source.names)


def _read_as_fitted(source: Source, name: str, fitted: Variable) -> Any:
    """Read a column of new rows as it was read in the fit. A level that is new is missing."""
    if not isinstance(fitted, Factor):
        return source.numbers(name)
    given, known = source.factor(name), {str(level): at for at, level in enumerate(fitted.levels)}
    codes = np.array([*(known.get(str(level), -1) for level in given.levels), -1])
    return Factor(codes[given.codes], fitted.levels)


def _picked(variables: Variables, rows: Array) -> Variables:
    """Return some rows. Unlike ``at_rows``, a factor keeps all its levels, as the terms need."""
    return {
        name: Factor(own.codes[rows], own.levels) if isinstance(own, Factor) else own[rows]
        for name, own in variables.items()
    }


def _effect_places(effect: tuple[str, ...], sample: Sample, keys: dict[str, Factor]) -> Array:
    """Return each new row's level of one fixed effect, or -1 if no fitted row had that level."""
    # The fitted levels of a crossed effect are numbered in the order of their columns' codes.
    fitted = np.unique(np.column_stack([sample.keys[name].codes for name in effect]), axis=0)
    known = {tuple(level): at for at, level in enumerate(fitted.tolist())}
    given = zip(*(keys[name].codes.tolist() for name in effect), strict=True)
    return np.array([known.get(level, -1) for level in given], np.intp)


def _scores(model: Model, X: Array, places: list[Array]) -> tuple[Array, Array]:
    """Return the scores and their standard errors.

    The effects' own variance is that of a balanced panel, which is exact if there is one effect.
    """
    fit, covariance = model.fit, model.covariance
    scores, variances = X @ fit.coef, np.zeros(len(X))
    for at, (own, start) in enumerate(zip(places, model.sample.effects.starts, strict=False)):
        scores += fit.effects[start + own]
        X = X - covariance.column_effects[start + own]
        weights = covariance.level_weights[at]
        variances += model.dispersion * (1 / weights[own] - bool(at) / weights.sum())
    return scores, np.sqrt(variances + ((X @ covariance.root) ** 2).sum(axis=1))
