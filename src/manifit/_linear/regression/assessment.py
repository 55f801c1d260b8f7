"""From the estimates to their table: the errors, the measures of fit, the notes and warnings."""

from typing import Any

import numpy as np

from manifit._linear.inference.sandwich import RobustErrors
from manifit._linear.inference.statistics import EXACT_NOTE, FitStatistics
from manifit._linear.regression.covariance import covariance_of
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
    covariance = covariance_of(sample, fit, kind, statistics.dispersion)
    coef, root = _for_every_term(sample, fit, covariance.root)
    within = np.nan
    if sample.effects and family.is_least_squares:
        with np.errstate(divide="ignore", invalid="ignore"):
            share = statistics.pearson / (fit.projection.triangle[:, -1] ** 2).sum()
        within = max(float(1 - share), 0.0)
    is_share = isinstance(family, Binomial) and not family.boundaries(sample.y).all()
    excess = statistics.overdispersion() if is_share or type(family) is Poisson else None
    outcome_dispersion = statistics.pearson_dispersion if excess else statistics.dispersion
    notes = [
        *_reading_notes(formula, offset, sample, family, within),
        *_error_notes(family, statistics, covariance.robust),
        *sample.notes,
        *_warn_of_faults(sample, fit, None if kind else excess),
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
        **statistics.summary_fields(coef, np.linalg.norm(root, axis=1), covariance.robust, level),
    )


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
        constant = sample._replace(X=np.ones((len(y), 1)), effects=FixedEffects([]))
        scores = estimate(constant, family, refit=False).scores
    return max(2 * float(weight @ family.half_deviances(y, scores)), 1e-300)


def _for_every_term(sample: Sample, fit: Estimates, basis_root: Array) -> tuple[Array, Array]:
    """Return the coefficients and their root, with NaN for each term that has no estimate."""
    coef = np.full(sample.X.shape[1], np.nan)
    root = np.full((len(coef), max(len(fit.basis), 1)), np.nan)
    coef[fit.basis], root[fit.basis, : len(fit.basis)] = fit.coef, basis_root
    if fit.separating is not None:
        coef[fit.separating] = root[fit.separating] = np.nan
    return coef, root


def _reading_notes(
    formula: Formula, offset: Any, sample: Sample, family: Family, within: float
) -> list[str]:
    """Return the notes that say how to read the coefficients."""
    notes = [family.traits.note] if family.traits.note else []
    if references := sample.terms.references():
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
    return notes + ([] if offset is None else [f"The offset is {offset}."])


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
    facts = {"Outcome": str(formula.outcome[0]), "Model": title}
    if formula.effects:
        facts["Fixed effects"] = ", ".join(map(":".join, formula.effects))
    return facts if np.isnan(within) else facts | {"Within R²": f"{within:.3f}"}


def _warn_of_faults(sample: Sample, fit: Estimates, excess_variance: str | None) -> list[str]:
    """Give each warning, and return them as notes, so that they stay with the table."""
    names, faults = np.array(sample.terms.names, object), []
    if len(fit.absorbed):
        absorbed = listing(names[fit.absorbed].tolist())
        faults.append(
            f"these terms are absorbed by the fixed effects, and have no estimate: {absorbed}"
        )
    if len(collinear := np.setdiff1d(np.arange(len(names)), [*fit.basis, *fit.absorbed])):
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
    if lone := names[_in_one_cluster(sample, fit)].tolist():
        faults.append(
            f"these terms rest on one cluster, so their errors are far too small: {listing(lone)}"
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
        faults.append(f"{excess_variance}; use {remedy}")
    for fault in faults:
        warn(fault)
    return [*map(as_sentence, faults)]
