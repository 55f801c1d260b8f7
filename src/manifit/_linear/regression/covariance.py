"""The covariance of a regression's coefficients: classical, robust or clustered."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from manifit._linear.inference.few_clusters import Leverages, degrees_of_freedom
from manifit._linear.inference.sandwich import (
    BY_CLUSTERS,
    Gradients,
    RobustErrors,
    clustered_kind,
    robust_errors,
)
from manifit._linear.regression.families import NegativeBinomial
from manifit._linear.regression.sample import Sample
from manifit._linear.regression.solver import Estimates, floored, independent, project
from manifit._optim.absorption import FixedEffects
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError

# Limits on the columns of 0 and 1 that are formed for effects which cross the clusters.
_MOST_CELLS, _MOST_PRODUCTS = 3e7, 3e9


class Covariance(NamedTuple):
    """``root rootᵀ`` is the covariance of the coefficients of the basis."""

    root: Array
    robust: RobustErrors | None
    column_effects: Array  # the fixed effects that were taken out of each column of the basis
    level_weights: list[Array]  # the information on each level of each effect
    whitening: Array  # takes a combination of the coefficients to the axes of the ``leverages``
    leverages: list[Leverages]  # each way, if every estimate has its own degrees of freedom

    def errors(self, contrasts: Array) -> tuple[Array, Array | None]:
        """Return the errors of some combinations of the coefficients, and any degrees of freedom.

        Both are NaN for one that rests on a single cluster.
        """
        errors = np.linalg.norm(contrasts @ self.root, axis=1)
        if not self.leverages:
            return errors, None
        df = degrees_of_freedom(self.leverages, contrasts @ self.whitening)
        return np.where(np.isnan(df), np.nan, errors), df


def covariance_of(
    sample: Sample, fit: Estimates, kind: str | None, dispersion: float
) -> Covariance:
    """Return the covariance. Robust errors use the observed curvature, as statsmodels' do."""
    family, size = fit.family, len(fit.basis)
    gradient, curvature = family.derivatives(sample.y, fit.scores)
    weight = sample.weight * floored(
        curvature if kind else family.information(sample.y, fit.scores)
    )
    projection, basis = fit.projection, fit.basis
    if not family.is_least_squares:
        columns = np.column_stack([sample.X[:, basis], sample.y])  # With y, it is never empty.
        projection, basis = project(columns, weight, sample.effects), np.arange(size)
    triangle = projection.triangle_of(basis)[:size, :size]
    root = linalg.solve_triangular(triangle, np.eye(size))
    whitening = np.zeros((projection.columns.shape[1], size))
    whitening[basis] = root
    residuals, from_alpha = sample.weight * gradient, None
    if isinstance(family, NegativeBinomial) and not family.is_poisson:
        # Alpha is eliminated from the joint Hessian, which amends the root and the gradients.
        first, second, mixed = sample.weight * family.size_derivatives(sample.y, fit.scores)
        coupling = mixed @ (projection.columns @ whitening)
        schur = np.eye(size) - np.outer(coupling, coupling) / second.sum()
        correction = np.linalg.inv(np.linalg.cholesky(schur)).T
        root, whitening = root @ correction, whitening @ correction
        from_alpha = coupling / second.sum() @ correction

    def of_rows(rows: slice) -> tuple[Array, Array]:
        whitened = projection.columns[rows] @ whitening
        gradients = whitened * residuals[rows, None]
        if from_alpha is not None:
            gradients -= np.outer(first[rows], from_alpha)
        return whitened, gradients

    robust, leverages, clusters = None, [], sample.clusters
    n_parameters = size + (from_alpha is not None) + _counted_levels(sample)
    gradients = Gradients(root, of_rows, weight, dispersion, len(weight), n_parameters)
    if clusters and kind == BY_CLUSTERS:
        kind = clustered_kind(gradients.row_variances(), clusters.codes)
    if clusters and kind in ("HC2", "HC3"):
        gradients = _with_crossing_effects(sample, gradients, residuals, kind)
        whitened = gradients.of_rows(slice(None))[0] * np.sqrt(weight)[:, None]
        leverages = [Leverages.of(whitened, codes) for codes in clusters.codes]
    if kind:
        robust = robust_errors(gradients, kind, clusters, leverages)
    return Covariance(
        robust.root if robust else root * np.sqrt(dispersion),
        robust,
        projection.effects[:, basis],
        [np.bincount(codes, weight) for codes in sample.effects.codes],
        gradients.root,
        leverages if kind == "HC2" else [],
    )


def _with_crossing_effects(
    sample: Sample, gradients: Gradients, residuals: Array, kind: str
) -> Gradients:
    """Give columns to the effects that cross the clusters, since they add to their leverage.

    If those are too many to form, every cluster is given their mean leverage.
    """
    effects, count, weight = sample.effects, len(residuals), gradients.weight
    ways = sample.clusters.codes if sample.clusters else []
    crossing = [at for at, e in enumerate(effects.codes) if not all(_nested(e, w) for w in ways)]
    if not crossing:
        return gradients
    width = sum(effects.sizes[at] for at in crossing)
    if count * width > _MOST_CELLS or count * width**2 > _MOST_PRODUCTS:
        if kind == "HC3":
            raise InputError(
                f"the jackknife cannot refit {width:,} fixed effects that cross the clusters; "
                "use the default errors"
            )
        inflation = np.sqrt(count / max(count - _counted_levels(sample), 1))

        def inflated(rows: slice) -> tuple[Array, Array]:
            whitened, own = gradients.of_rows(rows)
            return whitened, own * inflation

        return gradients._replace(of_rows=inflated)
    levels = [effects.codes[at][:, None] == np.arange(effects.sizes[at]) for at in crossing]
    nested = FixedEffects([e for at, e in enumerate(effects.codes) if at not in crossing])
    columns = np.column_stack([*levels, sample.y])
    projection = project(columns, weight, nested)
    basis = independent(projection, np.arange(width))[0]
    triangle = projection.triangle_of(basis)[: len(basis), : len(basis)]
    # The terms have had all the effects taken out, so they are orthogonal to these columns.
    of_effects = linalg.solve_triangular(triangle, columns[:, basis].T, trans="T").T

    def of_rows(rows: slice) -> tuple[Array, Array]:
        whitened = np.hstack([gradients.of_rows(rows)[0], of_effects[rows]])
        return whitened, whitened * residuals[rows, None]

    root = np.pad(gradients.root, [(0, 0), (0, len(basis))])
    return gradients._replace(root=root, of_rows=of_rows)


def _counted_levels(sample: Sample) -> int:
    """Return what the fixed effects add to K. One that lies within a cluster adds only its mean."""
    effects, ways = sample.effects, sample.clusters.codes if sample.clusters else []
    crossing = [
        at for at, codes in enumerate(effects.codes) if not any(_nested(codes, way) for way in ways)
    ]
    return max(effects.rank(crossing), int(bool(effects)))


def _nested(inner: Array, outer: Array) -> bool:
    """Return whether each level of ``inner`` lies within one level of ``outer``."""
    owners = np.empty(inner.max() + 1, np.intp)
    owners[inner] = outer
    return bool((owners[inner] == outer).all())
