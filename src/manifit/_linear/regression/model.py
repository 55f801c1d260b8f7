"""A fitted regression, and its predictions for new rows."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._linear.inference.statistics import quantile
from manifit._linear.regression.aliases import alias, label
from manifit._linear.regression.covariance import Covariance
from manifit._linear.regression.formula import Formula, columns_of, parse_expression
from manifit._linear.regression.sample import Sample, check_offset, require_finite_terms
from manifit._linear.regression.solver import Estimates
from manifit._linear.regression.terms import fit_column
from manifit._linear.regression.variables import (
    GIVEN,
    Source,
    Variable,
    is_missing,
    picked,
    places_among,
)
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted
from manifit._runtime.warning import warn
from manifit._table.factors import Factor


class Model(NamedTuple):
    """``dispersion`` is the factor on the family's variance that a new outcome is given."""

    formula: Formula
    offset: Any  # its terms, or None
    sample: Sample
    fit: Estimates
    covariance: Covariance
    dispersion: float


class Relations(NamedTuple):
    """How the omitted columns were tied to the others: ``X @ ties`` was zero, less the effects."""

    ties: Array
    rounding: Array  # in each tie, for each unit of each column

    @classmethod
    def of(cls, fit: Estimates) -> "Relations":
        """Return the relations that held in a fit's rows."""
        triangle = fit.projection.triangle[:, :-1]
        omitted = np.setdiff1d(np.arange(triangle.shape[1]), fit.basis)
        ties = np.eye(triangle.shape[1])[:, omitted]
        rounding, lengths = np.zeros(ties.shape), np.linalg.norm(triangle, axis=0)
        if len(omitted):
            own = lengths[fit.basis, None]
            relation = np.linalg.lstsq(triangle[:, fit.basis] / own.T, triangle[:, omitted])[0]
            ties[fit.basis] = -relation / own * ~np.isin(omitted, fit.absorbed)
            rounding[fit.basis] = 1e-10 * lengths[omitted] / own
        return cls(ties, rounding)

    def hold(self, errors: Array, sizes: Array) -> Array:
        """Return which rows of ``X @ ties`` are zero, where X has columns of these ``sizes``."""
        tolerance = sizes @ (1e-6 * np.abs(self.ties) + self.rounding)
        return np.asarray((np.abs(errors) <= tolerance).all(axis=1))


def predictions(
    model: Model, data: Any, level: float, kind: str, offset: Any, df: float
) -> pl.DataFrame:
    """Return each row's mean, and an interval for that mean or for a new outcome."""
    source, sample, fit = Source(data, model.sample.dated), model.sample, model.fit
    if offset is None and any(name.endswith(GIVEN) for name in columns_of(model.offset or ())):
        raise InputError("the fit's offset was given as values, so give these rows' as offset=")
    offset_terms = model.offset if offset is None else offset_expression(source, offset)
    variables = {n: _read_as_fitted(source, n, fitted) for n, fitted in sample.variables.items()}
    keys = {
        name: _read_as_fitted(source, name, sample.keys[name])
        for e in model.formula.effects
        for name in e
    }
    offsets: dict[str, Any] = {
        name: source.numbers(name) for name in columns_of(offset_terms or ())
    }
    known = np.ones(source.n_rows, bool)
    for variable in (*variables.values(), *keys.values(), *offsets.values()):
        known &= ~is_missing(variable)
    places = [_effect_places(effect, sample, keys) for effect in model.formula.effects]
    rows = np.flatnonzero(known & np.all([own >= 0 for own in places], axis=0))
    sample.terms.require_row_by_row(sample.variables, sample.X)
    rows = rows[sample.terms.have_known_levels(picked(variables, rows), len(rows))]
    found = np.full((3, source.n_rows), np.nan)
    if len(rows):
        X = sample.terms.matrix(picked(variables, rows), len(rows))
        require_finite_terms(source, rows, X, sample.terms.names)
        scores, errors, own_df = _scores(model, X[:, fit.basis], [own[rows] for own in places])
        if offset_terms is not None:
            offsets = picked(offsets, rows)
            if offset is None and (fitted := sample.offset_terms):
                fitted.require_row_by_row(sample.offset_variables, sample.offset[:, None])
                shift = fitted.matrix(offsets, len(rows))[:, 0]
            else:
                shift = fit_column(offset_terms, offsets, len(rows), "offset")[1]
            check_offset(source, rows, shift, label(*offset_terms), fit.family)
            scores += shift
        found[0, rows] = means = fit.family.means(scores)
        if kind == "confidence":
            found[1:, rows] = fit.family.means(
                scores + np.outer([-1, 1], errors * quantile(level, np.minimum(df, own_df)))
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
    relations = Relations.of(fit)
    determined = relations.hold(within @ relations.ties, np.abs(model.sample.X).max(axis=0))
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

        column = Operand(alias(source.with_column(offset, "offset")), eval_method="lookup")
        return Expression([Term([column])])
    return parse_expression(f"0 + {{{offset}}}", source.names)


def _read_as_fitted(source: Source, name: str, fitted: Variable) -> Any:
    """Read a column of new rows as it was read in the fit. A level that is new is missing."""
    if not isinstance(fitted, Factor):
        return source.numbers(name)
    given = source.factor(name)
    codes = np.array([*places_among(fitted.levels, given.levels), -1])
    return Factor(codes[given.codes], fitted.levels)


def _effect_places(effect: tuple[str, ...], sample: Sample, keys: dict[str, Factor]) -> Array:
    """Return each new row's level of one fixed effect, or -1 if no fitted row had that level."""
    # The fitted levels of a crossed effect are numbered in the order of their columns' codes.
    fitted = np.unique(np.column_stack([sample.keys[name].codes for name in effect]), axis=0)
    known = {tuple(level): at for at, level in enumerate(fitted.tolist())}
    given = zip(*(keys[name].codes.tolist() for name in effect), strict=True)
    return np.array([known.get(level, -1) for level in given], np.intp)


def _scores(model: Model, X: Array, places: list[Array]) -> tuple[Array, Array, Array]:
    """Return the scores, their standard errors, and the degrees of freedom that clusters leave.

    The effects' own variance is that of a balanced panel, which is exact if there is one effect.
    """
    fit, covariance = model.fit, model.covariance
    scores, variances = X @ fit.coef, np.zeros(len(X))
    for at, (own, start) in enumerate(zip(places, model.sample.effects.starts, strict=False)):
        scores += fit.effects[start + own]
        X = X - covariance.column_effects[start + own]
        weights = covariance.level_weights[at]
        variances += model.dispersion * (1 / weights[own] - bool(at) / weights.sum())
    df = np.full(len(X), np.inf)
    for way in covariance.leverages:  # The exact degrees would take too long for many rows.
        counts = way.effective_counts(X @ covariance.whitening)
        df = np.minimum(df, np.where(X.any(axis=1), (counts - 1).clip(1), np.inf))
    return scores, np.sqrt(variances + ((X @ covariance.root) ** 2).sum(axis=1)), df
