"""The maximum-likelihood fit of a generalised linear model, on a basis of its columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from manifit._core.validation import column_names
from manifit._linear.base import warn_of_rank
from manifit._linear.inference.evidence import Sample
from manifit._losses.base import Loss
from manifit._optim.factor import factorise, least_norm_is_accurate
from manifit._optim.information import MAX_PARAMETERS, inverse_information_root
from manifit._optim.objective import Objective
from manifit._optim.quasi_newton import Minimum, converge, minimise
from manifit._optim.separation import may_be_separated, separating_columns
from manifit._runtime.arrays import Array

# The gradient norm at which separation is tested. Any looser, and Newton's step would not yet point
# along a separating direction. Much tighter, and the curvature along it would be lost in rounding.
NEARLY_CONVERGED = 1e-4

# Takes an objective, a start, tol and max_iter.
Solver = Callable[[Objective, Array, float, int], Minimum]


class UnpenalisedFit(NamedTuple):
    """A fit with no penalty. A model with too many parameters has no sample."""

    minimum: Minimum
    separating_columns: list[Any]
    sample: Sample | None
    objective: Objective  # of the basis alone
    on_basis: Array  # the parameters that go with that objective

    def covariance_root(self, loss: Loss | None = None) -> Array | None:
        """Return the root of the inverse curvature of a ``loss``, by default the fitted one."""
        if self.separating_columns or (sample := self.sample) is None:
            return None
        objective = replace(self.objective, loss=loss or self.objective.loss)
        if (root := inverse_information_root(objective, self.on_basis)) is None or not root.size:
            return root
        # The information lists the columns in ascending order, and a sample in its basis's order.
        order = np.arange(sample.n_parameters)
        order[: sample.factor.rank] = np.argsort(np.argsort(sample.factor.basis))
        return root.reshape(-1, sample.n_parameters, len(root))[:, order].reshape(root.shape)


def maximum_likelihood(
    model: Any, objective: Objective, start: Array, always_finite: Solver | None = None
) -> UnpenalisedFit:
    """Return the unpenalised fit. A solver whose answer is ``always_finite`` may stand in.

    Dependent columns draw a warning. They share the coefficients with the least norm, if that can
    be done accurately.
    """
    rows, columns = objective.rows, objective.columns
    factor = None
    if rows.n_columns < MAX_PARAMETERS:
        factor = factorise(rows, columns)
        objective = objective.only(factor.basis)
        start[:, factor.basis] += start[:, factor.dependent] @ factor.relation.T
    start = start * objective.free
    separating = None
    if always_finite:
        found = always_finite(objective, start, model.tol, model.max_iter)
    elif not may_be_separated(objective):
        found = converge(objective, start, model.tol, model.max_iter)
    else:
        found = minimise(objective, start, NEARLY_CONVERGED, model.max_iter)
        if (separating := separating_columns(objective, found.parameters)) is None:
            rest = converge(objective, found.parameters, model.tol, model.max_iter - found.n_iter)
            found = rest._replace(n_iter=found.n_iter + rest.n_iter)
    sample, on_basis, least_norm = None, found.parameters.copy(), False
    if factor is not None and start.size <= MAX_PARAMETERS:
        sample = Sample.of(rows, columns, factor, model.fit_intercept)
    if factor is not None and len(factor.dependent):
        whitened = found.parameters[:, :-1] @ factor.full_root.T
        if least_norm := least_norm_is_accurate(rows, columns, factor, whitened):
            found.parameters[:, :-1] = factor.unwhiten(whitened)
    if factor is not None and factor.rank < factor.n_columns:
        warn_of_rank(model, factor, least_norm=least_norm)
    names = [] if separating is None else column_names(model, separating)
    return UnpenalisedFit(found, names, sample, objective, on_basis)
