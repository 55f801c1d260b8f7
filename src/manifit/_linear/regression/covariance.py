"""The covariance of a regression's coefficients: classical, robust or clustered."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from manifit._linear.inference.sandwich import Gradients, RobustErrors, robust_errors
from manifit._linear.regression.families import NegativeBinomial
from manifit._linear.regression.sample import Sample
from manifit._linear.regression.solver import Estimates, floored, project
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError


class Covariance(NamedTuple):
    """``root rootᵀ`` is the covariance of the coefficients of the basis."""

    root: Array
    robust: RobustErrors | None
    column_effects: Array  # the fixed effects that were taken out of each column of the basis
    level_weights: list[Array]  # the information on each level of each effect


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

    robust = None
    if kind:
        _check_jackknife(sample, kind)
        n_parameters = size + (from_alpha is not None) + _counted_levels(sample)
        gradients = Gradients(root, of_rows, weight, dispersion, len(weight), n_parameters)
        robust = robust_errors(gradients, kind, sample.clusters)
    return Covariance(
        robust.root if robust else root * np.sqrt(dispersion),
        robust,
        projection.effects[:, basis],
        [np.bincount(codes, weight) for codes in sample.effects.codes],
    )


def _check_jackknife(sample: Sample, kind: str) -> None:
    """Refuse to leave out clusters if that would change the fixed effects of the others."""
    ways = sample.clusters.codes if sample.clusters and kind == "HC3" else []
    if not all(_nested(codes, way) for way in ways for codes in sample.effects.codes):
        raise InputError(
            "the jackknife needs each fixed effect to lie within the clusters; write the "
            "others as terms, such as C(year)"
        )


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
