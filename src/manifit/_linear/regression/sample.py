"""The rows that a regression is fitted to, and an account of those that it leaves out."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from manifit._linear.inference.sandwich import Clusters
from manifit._linear.regression.aliases import label
from manifit._linear.regression.families import Family
from manifit._linear.regression.formula import (
    Formula,
    columns_of,
    columns_of_factor,
    declared_factor,
    sole_column,
)
from manifit._linear.regression.terms import Terms, Variables, fit_column, fit_terms
from manifit._linear.regression.variables import (
    AS_FACTOR,
    Dated,
    Source,
    Variable,
    at_rows,
    is_missing,
    places_among,
)
from manifit._losses.tweedie import LARGEST_OFFSET
from manifit._optim.absorption import FixedEffects
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted, listing, unknown_name
from manifit._table.columns import TRUTHS
from manifit._table.factors import Factor, crossed
from manifit._table.names import Names


class Roles(NamedTuple):
    """What the columns do beside the formula. ``offset`` is a formula's terms, or None."""

    clusters: list[str]
    weights: str | None
    offset: Any
    references: Mapping[str, Any]


class Sample(NamedTuple):
    """The fitted rows. ``variables`` are the columns that the terms read."""

    y: Array
    X: Array
    weight: Array
    offset: Array
    terms: Terms
    precedence: Array  # the order in which collinear columns of X claim an estimate
    effects: FixedEffects
    clusters: Clusters | None
    variables: Variables
    keys: Mapping[str, Factor]  # the columns behind the fixed effects and the clusters
    notes: list[str]
    offset_terms: Terms | None
    offset_variables: Variables
    dated: Dated

    @property
    def has_constant(self) -> bool:
        """Whether the model fits the outcome's level, by an intercept or by fixed effects."""
        return self.terms.has_intercept or bool(self.effects)


def sample_of(source: Source, formula: Formula, family: Family, roles: Roles) -> Sample:
    """Read the columns, leave out the rows that cannot count, and build the matrix."""
    variables = _term_variables(source, formula.terms)
    outcome, notes = _outcome_variables(source, formula)
    notes += [f"{name} is counted in days from 1970-01-01." for name in source.dated]
    offsets = {name: source.numbers(name) for name in columns_of(roles.offset or ())}
    key_names = [*(name for effect in formula.effects for name in effect), *roles.clusters]
    keys = {name: source.factor(name) for name in dict.fromkeys(key_names)}
    weights = {roles.weights: source.numbers(roles.weights)} if roles.weights else {}
    rows = _complete_rows(source, {**outcome, **variables, **keys, **offsets, **weights}, notes)
    weight = np.ones(source.n_rows)
    if roles.weights:
        weight = weights[roles.weights]
        rows = _weighted_rows(source, roles.weights, weight, rows, notes)
    y = _outcome(source, formula, family, outcome, rows)
    if formula.effects:
        codes = _effect_codes(formula, _at(keys, rows))
        informative = _informative(codes, y if family.boundaries(y).any() else None, notes)
        rows, y = rows[informative], y[informative]
        _require_rows(rows, notes)
    variables, keys = _at(variables, rows), _at(keys, rows)
    references = {n: _reference_level(n, level, variables) for n, level in roles.references.items()}
    terms, X = fit_terms(formula.terms, variables, len(rows), references, bool(formula.effects))
    require_finite_terms(source, rows, X, terms.names)
    for name, level in references.items():
        if terms.references().get(name, level) != level:
            raise InputError(f'the formula gives "{name}" another reference; choose it only once')
    offsets, offset_terms, offset = _at(offsets, rows), None, np.zeros(len(rows))
    if roles.offset is not None:
        offset_terms, offset = fit_column(roles.offset, offsets, len(rows), "offset")
        check_offset(source, rows, offset, label(*roles.offset), family)
    clusters = None
    if roles.clusters:
        clusters = Clusters.checked(roles.clusters, [keys[name].codes for name in roles.clusters])
    effects = FixedEffects(_effect_codes(formula, keys))
    weight = weight if len(rows) == len(weight) else weight[rows]
    return Sample(
        y,
        X,
        weight,
        offset,
        terms,
        terms.precedence(),
        effects,
        clusters,
        variables,
        keys,
        notes,
        offset_terms,
        offsets,
        source.dated,
    )


def _term_variables(source: Source, terms: Any) -> dict[str, Variable]:
    """Read the terms' columns. A number that is only ever written as ``C(number)`` is a factor."""
    factors = [factor for term in terms for factor in term.factors]
    plain = {name for f in factors if not declared_factor(f) for name in columns_of_factor(f)}
    with_text = {name for f in factors if "'" in f.expr for name in columns_of_factor(f)}
    variables = {
        name: source.variable(name, name not in plain, dates_as_text=name in with_text)
        for name in columns_of(terms)
    }
    for name in filter(None, map(declared_factor, factors)):
        if not isinstance(variables[name], Factor):
            variables[AS_FACTOR + name] = source.factor(name)
    return variables


def _at(variables: Variables, rows: Array) -> dict[str, Any]:
    return {name: at_rows(variable, rows) for name, variable in variables.items()}


def _effect_codes(formula: Formula, keys: Mapping[str, Factor]) -> list[Array]:
    """Return the codes of each fixed effect, whose levels may be those of several columns."""
    return [reduce(crossed, (keys[name].codes for name in effect)) for effect in formula.effects]


def _outcome_variables(source: Source, formula: Formula) -> tuple[dict[str, Variable], list[str]]:
    """Return the outcome's columns and any note. Of two levels, "yes" or else the last is 1."""
    found = {name: source.variable(name) for name in columns_of(formula.outcome)}
    name = sole_column(formula.outcome[0].factors[0]) or ""
    if not isinstance(words := found.get(name), Factor):
        return found, []
    if len(words.levels) > 2:
        raise InputError(
            f'the outcome "{name}" has the levels {listing(words.levels)}, where numbers or two '
            f"levels are needed; pick one with I({name} == {words.levels[0]!r})"
        )
    is_truth = [str(level).lower() in dict(TRUTHS) for level in words.levels]
    one = is_truth.index(True) if any(is_truth) else len(words.levels) - 1
    found[name] = np.where(words.codes < 0, np.nan, words.codes == one)
    return found, [
        f'The outcome is 1 where {name} is "{level}".' for level in words.levels[one:][:1]
    ]


def _complete_rows(source: Source, variables: Variables, notes: list[str]) -> Array:
    missing = {name.removeprefix(AS_FACTOR): is_missing(own) for name, own in variables.items()}
    missing = {name: mask for name, mask in missing.items() if mask.any()}
    rows = np.flatnonzero(~reduce(np.logical_or, missing.values(), np.zeros(source.n_rows, bool)))
    if missing:
        counts = ", ".join(f"{mask.sum():,} in {name}" for name, mask in missing.items())
        left_out = counted(source.n_rows - len(rows), "row")
        notes.append(f"Left out: {left_out} with a missing value ({counts}).")
    _require_rows(rows, notes)
    return rows


def _weighted_rows(
    source: Source, name: str, weight: Array, rows: Array, notes: list[str]
) -> Array:
    if (bad := rows[(weight[rows] < 0) | np.isinf(weight[rows])]).size:
        fault = f"the weight is {weight[bad[0]]:g}, but it must be finite and not negative"
        raise source.cell_error(name, int(bad[0]), fault)
    kept = rows[weight[rows] > 0]
    if len(kept) < len(rows):
        notes.append(f"Left out: {counted(len(rows) - len(kept), 'row')} with a weight of zero.")
    notes.append(f"Rows are weighted by {name}, as inverse variances.")
    _require_rows(kept, notes)
    return kept


def _require_rows(rows: Array, notes: list[str]) -> None:
    if not len(rows):
        reasons = (note for note in notes if note.startswith("Left out"))
        raise InputError(" ".join(["no rows are left to fit.", *reasons]).rstrip("."))


def _outcome(
    source: Source, formula: Formula, family: Family, variables: Variables, rows: Array
) -> Array:
    name = label(*formula.outcome)
    y = fit_column(formula.outcome, _at(variables, rows), len(rows), "outcome")[1]
    require_finite_terms(source, rows, y[:, None], [name])
    if found := family.out_of_range(y):
        at, rule = found
        raise source.cell_error(name, int(rows[at]), f"the value is {y[at]:g}, but {rule}")
    if y.min() == y.max():
        raise InputError(f'the outcome "{name}" is {y[0]:g} in every row, so nothing explains it')
    return y


def check_offset(source: Source, rows: Array, offset: Array, name: str, family: Family) -> None:
    """Refuse an offset that is not finite, or that looks like an exposure with no logarithm."""
    require_finite_terms(source, rows, offset[:, None], [name])
    if not family.is_least_squares and offset.max() > LARGEST_OFFSET:
        fault = f"an offset of {offset.max():g} is too large; for an exposure, use log({name})"
        raise source.cell_error(name, int(rows[offset.argmax()]), fault)


def require_finite_terms(source: Source, rows: Array, X: Array, names: list[str]) -> None:
    """Name the first value that is not finite, such as the logarithm of zero."""
    if (bad := ~np.isfinite(X)).any():
        at, column = np.argwhere(bad)[0]
        count = counted(int(bad[:, column].sum()), "row")
        fault = (
            f"the value is {X[at, column]:g}, and it is not finite in {count}; drop or mend them"
        )
        raise source.cell_error(names[column], int(rows[at]), fault)


def _informative(effects: list[Array], counts: Array | None, notes: list[str]) -> Array:
    """Return which rows are left when those that an effect alone fits exactly have gone.

    Such a row is alone in its level, or is in a level whose ``counts`` are all zero. It says
    nothing of the coefficients, but would count as evidence (Correia, 2015).
    """
    kept, alone, zeros = np.ones(len(effects[0]), bool), 0, 0
    before = -1
    while before < alone + zeros:
        before = alone + zeros
        for codes in effects:
            if counts is not None:
                barren = kept & (np.bincount(codes, counts * kept) == 0)[codes]
                kept, zeros = kept & ~barren, zeros + int(barren.sum())
            if (is_lone := np.bincount(codes, kept) == 1).any():
                kept, alone = kept & ~is_lone[codes], alone + int(is_lone.sum())
    if zeros:
        notes.append(f"Left out: {counted(zeros, 'row')} in levels whose outcome is always zero.")
    if alone:
        notes.append(f"Left out: {counted(alone, 'row')} alone in a level of a fixed effect.")
    return kept


def _reference_level(name: str, wanted: Any, variables: Variables) -> Any:
    """Return the level of a factor that is to be its reference."""
    if name not in variables:
        raise unknown_name("factor", name, variables)
    if not isinstance(factor := variables.get(AS_FACTOR + name, variables[name]), Factor):
        raise InputError(f'"{name}" is a number, and has no reference; write it as C({name})')
    if (at := places_among(factor.levels, [wanted])[0]) >= 0:
        return factor.levels[at]
    levels = {str(level): level for level in factor.levels}
    if (found := Names(levels).find(str(wanted))) is None:
        raise unknown_name(f'level of "{name}" in the fitted rows called', str(wanted), levels)
    return levels[found]
