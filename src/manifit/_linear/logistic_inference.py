"""Logistic regression with no penalty: whether its estimates exist, and Firth's, which do."""

from dataclasses import replace
from typing import Any

import numpy as np

from manifit._linear.likelihood import NEARLY_CONVERGED
from manifit._optim.curvature import Preconditioner, full_inverse
from manifit._optim.information import MAX_PARAMETERS, FirthObjective
from manifit._optim.objective import Objective
from manifit._optim.quasi_newton import Minimum, converge, minimise
from manifit._optim.separation import separating_columns
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, listing
from manifit._runtime.spelling import by_caller

# The information is not the corrected objective's Hessian, so L-BFGS gets a few steps to amend it.
_FIRTH_PRECONDITIONER = Preconditioner(full_inverse, cost=4, exact=True)
_MAX_SHRINKS = 40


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
