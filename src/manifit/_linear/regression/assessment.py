"""From the estimates to their table: the errors, the measures of fit, the notes and warnings."""

from dataclasses import replace
from typing import Any

import numpy as np

from manifit._linear.inference.sandwich import RobustErrors
from manifit._linear.inference.statistics import EXACT_NOTE, FitStatistics
from manifit._linear.regression.aliases import label
from manifit._linear.regression.covariance import Covariance, covariance_of
from manifit._linear.regression.families import Binomial, Family, NegativeBinomial, Poisson
from manifit._linear.regression.formula import Formula
from manifit._linear.regression.model import Model
from manifit._linear.regression.result import Regression
from manifit._linear.regression.sample import Sample
from manifit._linear.regression.solver import Estimates, estimate
from manifit._linear.regression.variables import AS_FACTOR
from manifit._linear.summary import cell_text
from manifit._optim.absorption import FixedEffects
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, as_sentence, counted, listing
from manifit._runtime.spelling import option
from manifit._runtime.warning import warn
from manifit._table.factors import Factor, lookalikes

BY_DISPERSION = "by the dispersion"  # a kind of error: classical, if the family's variance holds


def regression_of(
    formula: Formula,
    offset: Any,
    sample: Sample,
    fit: Estimates,
    kind: str | None,
    level: float,
    n_given: int,
) -> Regression:
    """Return the table of a fit. ``kind`` is that of its errors, and ``offset`` an expression."""
    family, statistics = fit.family, _statistics(sample, fit)
    is_share = isinstance(family, Binomial) and not family.boundaries(sample.y).all()
    is_count = is_share or type(family) is Poisson
    excess = statistics.overdispersion() if is_count else None
    doubt = None
    if kind == BY_DISPERSION:
        doubt = excess or (
            "the outcomes are not counts" if is_count and not _are_counts(sample) else None
        )
        kind = ("HC1" if sample.effects else "HC3") if doubt else None
    covariance = covariance_of(sample, fit, kind, statistics.dispersion)
    robust = covariance.robust
    if doubt and robust:
        note = f"{doubt}, so the usual ones fail; {option('robust', False)} insists on them"
        robust = replace(robust, note=f"{robust.note} {as_sentence(note)}", df=int(statistics.df))
    coef, root, errors, df = _for_every_term(sample, fit, covariance)
    lone = np.isin(np.arange(len(coef)), _in_one_cluster(sample, fit))
    if df is not None:
        lone |= np.isfinite(coef) & np.isnan(errors)
        errors[lone] = root[lone] = np.nan
    within = np.nan
    if sample.effects and family.is_least_squares:
        with np.errstate(divide="ignore", invalid="ignore"):
            share = statistics.pearson / (fit.projection.triangle[:, -1] ** 2).sum()
        within = max(float(1 - share), 0.0)
    outcome_dispersion = statistics.pearson_dispersion if excess else statistics.dispersion
    notes = [
        *_reading_notes(formula, offset, sample, fit, within),
        *_error_notes(family, statistics, robust),
        *sample.notes,
        *_warn_of_faults(sample, fit, None if kind else excess, lone, df is not None),
    ]
    return Regression(
        names=sample.terms.names,
        contrasts=[],
        notes=notes,
        _formula=formula.text,
        _more_facts=_facts(formula, family.traits.title, within),
        covariance=root @ root.T,
        dispersion=getattr(family, "alpha", statistics.pearson_dispersion),
        within_r_squared=within,
        n_left_out=n_given - len(sample.y),
        _model=Model(formula, offset, sample, fit, covariance, outcome_dispersion),
        _term_df=df,
        **statistics.summary_fields(coef, errors, robust, level, df),
    )


def _are_counts(sample: Sample) -> bool:
    """Return whether the outcomes are whole, or are rates or shares that their weights make so."""
    counts = sample.y * sample.weight
    # Shares are often written with only a few digits.
    are_weighted_counts = (sample.weight != 1).any() and np.allclose(
        counts, counts.round(), 0.01, 0
    )
    return bool(are_weighted_counts or not (sample.y % 1).any())


def _statistics(sample: Sample, fit: Estimates) -> FitStatistics:
    y, weight, family = sample.y, sample.weight, fit.family
    n_parameters = len(fit.basis) + sample.effects.rank()
    if (df := len(y) - n_parameters) <= 0:
        raise InputError(
            f"there are {counted(len(y), 'row')} and {counted(n_parameters, 'parameter')}, so "
            "no error can be estimated; use fewer terms"
        )
    means = family.means(fit.scores)
    pearson = float(weight @ ((y - means) ** 2 / family.variances(means).clip(1e-200)))
    deviance = 2 * float(weight @ family.half_deviances(y, fit.scores))
    return FitStatistics(
        family.traits,
        len(y),
        n_parameters,
        sample.has_constant,
        family.log_likelihood(y, fit.scores, weight, pearson / df),
        unexplained=deviance / _null_deviance(sample, family),
        pearson=pearson,
        n_shapes=int(isinstance(family, NegativeBinomial)),
    )


def _null_deviance(sample: Sample, family: Family) -> float:
    """Return the deviance with only the offset and, if the model has one, a constant."""
    y, weight, scores = sample.y, sample.weight, sample.offset
    if sample.has_constant and family.is_least_squares:
        scores = scores + np.average(y - scores, weights=weight)
    elif sample.has_constant:
        constant = sample._replace(
            X=np.ones((len(y), 1)), precedence=np.arange(1), effects=FixedEffects([])
        )
        scores = estimate(constant, family, refit=False).scores
    return max(2 * float(weight @ family.half_deviances(y, scores)), 1e-300)


def _for_every_term(
    sample: Sample, fit: Estimates, covariance: Covariance
) -> tuple[Array, Array, Array, Array | None]:
    """Return the coefficients, their root, their errors and any degrees of freedom of their own.

    All are NaN for a term that has no estimate.
    """

    def spread(values: Array) -> Array:
        found = np.full((sample.X.shape[1], *values.shape[1:]), np.nan)
        found[fit.basis] = values
        if fit.separating is not None:
            found[fit.separating] = np.nan
        return found

    errors, df = covariance.errors(np.eye(len(fit.basis)))
    root = covariance.root if len(fit.basis) else np.empty((0, 1))
    return spread(fit.coef), spread(root), spread(errors), None if df is None else spread(df)


def _collinear(sample: Sample, fit: Estimates) -> Array:
    return np.setdiff1d(np.arange(sample.X.shape[1]), [*fit.basis, *fit.absorbed])


def _reading_notes(
    formula: Formula, offset: Any, sample: Sample, fit: Estimates, within: float
) -> list[str]:
    """Return the notes that say how to read the coefficients."""
    notes = [fit.family.traits.note] if fit.family.traits.note else []
    if references := sample.terms.references(_collinear(sample, fit)):
        levels = ", ".join(f'{name} = "{level}"' for name, level in references.items())
        notes.append(f"Reference levels: {levels}.")
    if sample.effects:
        sizes = zip(formula.effects, sample.effects.sizes, strict=True)
        effects = ", ".join(f"{':'.join(e)} ({counted(size, 'level')})" for e, size in sizes)
        notes.append(f"Fixed effects: {effects}.")
    elif not sample.terms.has_intercept:
        notes.append("With no intercept, the fit is measured from a score of 0.")
    if not np.isnan(within):
        notes.append(f"The R² within the fixed effects is {within:.4f}.")
    return notes + ([] if offset is None else [f"The offset is {label(*offset)}."])


def _error_notes(
    family: Family, statistics: FitStatistics, robust: RobustErrors | None
) -> list[str]:
    notes = [robust.note if robust else "Standard errors are classical, for independent rows."]
    if isinstance(family, NegativeBinomial):
        alpha = "0, so this is the Poisson fit" if family.is_poisson else f"{family.alpha:.4g}"
        notes.append(f"The variance is mean + alpha * mean², and alpha is {alpha}.")
    notes += statistics.dispersion_notes(lambda deviation: cell_text(deviation, "#.5g"))
    if family.traits.estimates_dispersion and statistics.unexplained < 1e-24:
        notes.append(EXACT_NOTE)
    return notes


def _in_one_cluster(sample: Sample, fit: Estimates) -> list[int]:
    """Return the columns that are zero in all but one cluster."""

    def is_lone(codes: Array, column: Array) -> bool:
        # A few rows are enough to clear most columns.
        looks = (slice(None, None, len(codes) // 500 + 1), slice(None))
        return all(len(np.unique(codes[rows][column[rows] != 0])) <= 1 for rows in looks)

    ways = sample.clusters.codes if sample.clusters else []
    return [j for j in fit.basis if any(is_lone(codes, sample.X[:, j]) for codes in ways)]


def _facts(formula: Formula, title: str, within: float) -> dict[str, str]:
    """Return what a table of several fits says of this one, beside what it says of any."""
    facts = {"Outcome": label(*formula.outcome), "Model": title}
    if formula.effects:
        facts["Fixed effects"] = ", ".join(map(":".join, formula.effects))
    return facts if np.isnan(within) else facts | {"Within R²": f"{within:.3f}"}


def _warn_of_faults(
    sample: Sample, fit: Estimates, excess_variance: str | None, lone: Array, is_withheld: bool
) -> list[str]:
    """Give each warning, and return them as notes, so that they stay with the table."""
    names, faults = np.array(sample.terms.names, object), []
    if len(fit.absorbed):
        absorbed = listing(names[fit.absorbed].tolist())
        faults.append(
            f"these terms are absorbed by the fixed effects, and have no estimate: {absorbed}"
        )
    collinear = _collinear(sample, fit)
    if len(collinear := collinear[sample.terms.reference_counts()[collinear] == 0]):
        faults.append(
            "these terms are constant or collinear with those before them, and are left out: "
            + listing(names[collinear].tolist())
        )
    if empty := sample.terms.empty():
        faults.append(f"these terms have only one level, and are left out: {listing(empty)}")
    for name, variable in {**sample.variables, **sample.keys}.items():
        if isinstance(variable, Factor) and (alike := lookalikes(variable)):
            faults.append(
                f'these levels of "{name.removeprefix(AS_FACTOR)}" look alike, but are kept apart: '
                f"{listing(alike)}; if they are one, spell them the same"
            )
    if lone.any():
        result = "no error can be estimated" if is_withheld else "their errors are far too small"
        faults.append(
            f"these terms rest on one cluster, so {result}: {listing(names[lone].tolist())}"
        )
    if fit.separating is not None:
        culprits = listing(names[fit.separating].tolist()) or "the fixed effects"
        faults.append(
            f"there is separation: some outcomes are predicted perfectly by {culprits}, whose "
            "estimates are infinite and are not shown; merge or drop those terms, or their rows"
        )
    if excess_variance:
        other = option("family", "negative-binomial")
        remedy = option("robust", True) + (f" or {other}" if type(fit.family) is Poisson else "")
        faults.append(f"{excess_variance}, so its classical errors are too small; use {remedy}")
    for fault in faults:
        warn(fault)
    return [*map(as_sentence, faults)]
