"""The covariance of a regression's coefficients: classical, robust or clustered."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from manifit._linear.least_squares_inference import LEVERAGE_POWERS
from manifit._linear.regression.families import Family, NegativeBinomial
from manifit._linear.regression.sample import Sample
from manifit._linear.regression.solver import Estimates, floored, project
from manifit._linear.sandwich import RobustErrors, check_robust, robust_errors, with_leverage
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.threads import parallel_spans


class Covariance(NamedTuple):
    """``root rootᵀ`` is the covariance of the coefficients of the basis."""

    root: Array
    robust: RobustErrors | None
    column_effects: Array  # the fixed effects that were taken out of each column of the basis
    level_weights: list[Array]  # the information on each level of each effect


def kind_of_errors(
    robust: object, family: Family, n_clusters: int, has_effects: bool
) -> str | None:
    """Return the kind of robust error that is asked for, or None for classical errors."""
    kinds: tuple[str, ...] = ("HC0", "HC1")
    if n_clusters == 1:
        kinds = ("HC0", "HC1", "HC3")
    elif has_effects:
        kinds = ("HC1", "HC0")
    elif family.is_least_squares and not n_clusters:
        kinds = tuple(LEVERAGE_POWERS)
    return check_robust(robust, kinds, n_clusters > 0)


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
    found = Covariance(
        root * np.sqrt(dispersion),
        None,
        projection.effects[:, basis],
        [np.bincount(codes, weight) for codes in sample.effects.codes],
    )
    has_alpha = isinstance(family, NegativeBinomial) and not family.is_poisson
    if not (kind or has_alpha):
        return found
    whitened, gradients = np.empty((2, len(weight), size))

    def whiten(start: int, stop: int) -> None:
        rows = slice(start, stop)
        np.matmul(projection.columns[rows], whitening, out=whitened[rows])
        np.multiply(
            whitened[rows], (sample.weight[rows] * gradient[rows])[:, None], gradients[rows]
        )

    parallel_spans(whiten, len(weight), 16_384)
    if has_alpha:
        correction, gradients = _allowing_for_alpha(sample, fit, whitened, gradients)
        root, whitened = root @ correction, whitened @ correction
    if not kind:
        return found._replace(root=root)
    meat = _meat(sample, kind, whitened, gradients, weight, np.sqrt(dispersion))
    n_parameters = size + has_alpha + _counted_levels(sample)
    robust = robust_errors(root, meat, kind, sample.clusters, len(weight), n_parameters)
    return found._replace(root=robust.root, robust=robust)


def _allowing_for_alpha(
    sample: Sample, fit: Estimates, whitened: Array, gradients: Array
) -> tuple[Array, Array]:
    """Eliminate alpha from the joint Hessian. Return the root's factor, and the new gradients."""
    assert isinstance(fit.family, NegativeBinomial)
    first, second, mixed = (
        sample.weight * d for d in fit.family.size_derivatives(sample.y, fit.scores)
    )
    coupling = mixed @ whitened
    schur = np.eye(len(coupling)) - np.outer(coupling, coupling) / second.sum()
    correction = np.linalg.inv(np.linalg.cholesky(schur)).T
    return correction, (gradients - np.outer(first, coupling / second.sum())) @ correction


def _meat(
    sample: Sample, kind: str, whitened: Array, gradients: Array, weight: Array, deviation: float
) -> Array:
    if sample.clusters and kind == "HC3":
        if not all(_nested(codes, sample.clusters.codes[0]) for codes in sample.effects.codes):
            raise InputError(
                "the jackknife needs each fixed effect to lie within the clusters; write the "
                "others as terms, such as C(year)"
            )
        return _jackknife(sample.clusters.codes[0], whitened * np.sqrt(weight)[:, None], gradients)
    if sample.clusters:
        return sample.clusters.meat(gradients)
    if power := LEVERAGE_POWERS[kind]:
        gradients = with_leverage(gradients, whitened, weight, power, deviation)
    return gradients.T @ gradients


def _jackknife(codes: Array, rows: Array, gradients: Array) -> Array:
    """Sum the outer products of the change that leaving out each cluster would make.

    That change is exact for least squares, and is otherwise one step of Newton's method (MacKinnon,
    Nielsen and Webb, 2023).
    """
    changes, identity = [], np.eye(rows.shape[1])
    for own in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        values, axes = np.linalg.eigh(identity - rows[own].T @ rows[own])
        known = values > 1e-9  # The other directions are determined by this cluster alone.
        changes.append(
            axes[:, known] @ (gradients[own].sum(axis=0) @ axes[:, known] / values[known])
        )
    return np.transpose(changes) @ np.array(changes)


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
