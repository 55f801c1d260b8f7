"""Logistic regression with no penalty: whether its estimates exist, and their standard errors.

Weights count as repeated rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import xlogy

from manifit._core.stored import stored
from manifit._linear.inference import (
    ODDS_NOTE,
    FitStatistics,
    Sample,
    require_fitted_rows,
    summarise,
)
from manifit._linear.likelihood import NEARLY_CONVERGED, UnpenalisedFit
from manifit._linear.sandwich import Clusters, RobustErrors, robust_errors
from manifit._linear.summary import Summary
from manifit._optim.curvature import Preconditioner, full_inverse
from manifit._optim.information import MAX_PARAMETERS, FirthObjective
from manifit._optim.objective import Objective
from manifit._optim.quasi_newton import Minimum, converge, minimise
from manifit._optim.separation import separating_columns
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, listing
from manifit._runtime.spelling import by_caller

# The information is not the corrected objective's Hessian, so L-BFGS gets a few steps to amend it.
_FIRTH_PRECONDITIONER = Preconditioner(full_inverse, cost=4, exact=True)
_MAX_SHRINKS = 40


@dataclass(frozen=True)
class LogisticEvidence:
    """What a summary needs. ``covariance_root`` is None if the estimates do not exist."""

    sample: Sample
    covariance_root: Array | None
    log_likelihood: float
    null_log_likelihood: float  # of the model that ignores the columns

    _stored = stored("sample", "log_likelihood", "null_log_likelihood", "covariance_root")

    @classmethod
    def of(cls, fit: UnpenalisedFit, totals: Array) -> "LogisticEvidence | None":
        """Return the evidence of a fit, unless it is too large. ``totals`` weigh the classes."""
        if (sample := fit.sample) is None:
            return None
        likelihood = -fit.objective.evaluate(fit.on_basis)[0] * sample.total_weight
        null_probabilities = totals / totals.sum() if sample.fit_intercept else 1 / len(totals)
        null_likelihood = float(xlogy(totals, null_probabilities).sum())
        return cls(sample, fit.covariance_root(), likelihood, null_likelihood)

    def robust_errors(
        self, kind: str, clusters: Clusters | None, X: Matrix, p: Array, y: Array, weight: Array
    ) -> RobustErrors | None:
        """Return the sandwich covariance, which holds even if the model is wrong.

        ``p`` holds the fitted probabilities, with a row for each class.
        """
        n = self.sample.total_weight
        likelihood = xlogy(weight, p[y, np.arange(len(y))]).sum()
        require_fitted_rows(abs(likelihood - self.log_likelihood) <= 1e-8 * n)
        if (root := self.covariance_root) is None:
            return None
        one_hot = np.arange(len(p))[:, None] == y
        # The repeats of a row are independent of each other, unless they share a cluster.
        residuals = (p - one_hot)[1:] * (weight if clusters else np.sqrt(weight))
        meat = self.sample.meat(X, residuals, root, clusters)
        return robust_errors(root, meat, kind, clusters, n, len(root))

    def summary(self, model: Any, level: float, robust: RobustErrors | None) -> Summary:
        """Return the summary of each class against the first."""
        terms = np.column_stack([model.intercept_, model.coef_])
        if len(terms) > 1:
            terms = terms[1:] - terms[0]
        null, n_parameters = self.null_log_likelihood, len(terms) * self.sample.n_parameters
        correction = " with Firth's correction" if model.firth else ""
        statistics = FitStatistics(
            title=f"Logistic regression{correction}",
            r_squared=1 - self.log_likelihood / null,
            adjusted_r_squared=1 - (self.log_likelihood - n_parameters) / null,
            log_likelihood=self.log_likelihood,
            n_rows=self.sample.total_weight,
            distribution="z",
            measure="McFadden's R²",
        )
        notes = [ODDS_NOTE]
        if model.separating_columns_:
            notes.append(f"No standard errors: {separation_message(model.separating_columns_)}.")
        elif not model.certificate_.converged:
            notes.append(f"The fit has {model.certificate_}.")
        if model.class_weight is not None:
            notes.append(
                "Class weights count as repeated rows here, which overstates the evidence."
            )
        contrasts = [f"{label} vs {model.classes_[0]}" for label in model.classes_[1:]]
        root = robust or self.covariance_root
        return summarise(model, self.sample, terms, root, statistics, level, notes, contrasts)


def separation_message(names: list[Any]) -> str:
    """Return the words that name the separating columns, and give the remedy."""
    return (
        f"there is separation of the classes by {'column' if len(names) == 1 else 'the columns'} "
        f"{listing(names)}, so the likelihood has no maximum and some coefficients are infinite; "
        f"use {by_caller('firth=True', '--penalty firth')} or a penalty for finite ones"
    )


def firth_fit(plain: Objective, start: Array, tol: float, max_iter: int) -> Minimum:
    """Return the better of Firth's minima from ``start`` and from the plain fit.

    The objective is not convex. On a skewed column, a few far rows give it a dip near zero.
    """
    if start.size > MAX_PARAMETERS:
        raise InputError(
            f"firth=True takes at most {MAX_PARAMETERS:,} coefficients, and this model has "
            f"{start.size:,}; use a penalty"
        )
    corrected = FirthObjective(
        plain.rows, plain.loss, plain.columns, plain.ridge, plain.fit_intercept
    )
    far = minimise(plain, start, NEARLY_CONVERGED, max_iter).parameters
    value = corrected.evaluate(far)[0]
    # Separation sends the plain fit so far that the information may vanish. Shrink it towards zero
    # for as long as the corrected objective is infinite or falls.
    for _ in range(_MAX_SHRINKS):
        nearer_value = corrected.evaluate(0.7 * far)[0]
        if np.isfinite(value) and nearer_value >= value:
            break
        far, value = 0.7 * far, nearer_value
    first = converge(corrected, start, tol, max_iter, _FIRTH_PRECONDITIONER)
    second = converge(corrected, far, tol, max_iter, _FIRTH_PRECONDITIONER)
    return second if second.value < first.value * (1 - 1e-9) else first


def unbounded_columns(objective: Objective, unpenalised: Array, max_iter: int) -> Array:
    """Return those ``unpenalised`` columns that separate the classes without the other columns."""
    if not len(unpenalised):
        return unpenalised
    narrow = replace(objective, ridge=np.zeros_like(objective.ridge)).only(unpenalised)
    start = np.zeros((narrow.loss.n_outputs, len(narrow.free)))
    nearly = minimise(narrow, start, NEARLY_CONVERGED, max_iter)
    found = separating_columns(narrow, nearly.parameters)
    return unpenalised[:0] if found is None else found
