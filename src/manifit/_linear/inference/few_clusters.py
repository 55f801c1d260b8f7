"""Clustered errors that hold when the clusters are few, or when a few of them decide a term.

A fit leans towards each cluster, and so shrinks its residuals. Bell and McCaffrey (2002) undo that
by multiplying them by ``(I - H)^(-1/2)``, where H is the cluster's block of the hat matrix (CR2).
Each estimate is then tested on the degrees of freedom that match the first two moments of its
variance, under independent errors. With Z the cluster's whitened rows, H is ``Z Zᵀ``, so all the
work is in the axes of Z. Where ``I - H`` is singular, its pseudo-inverse is taken (Pustejovsky and
Tipton, 2016).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._runtime.arrays import Array
from manifit._runtime.threads import spans

FEW_CLUSTERS = 40  # With fewer, the usual tests reject too often (Cameron and Miller, 2015).
_FEW_EFFECTIVE = 15  # Ten treated clusters in 100 count as 12.
_AMPLE = 200  # Past this, degrees of freedom hardly matter, and the effective count serves.
_BLOCK_VALUES = 1 << 20
_MOST_UNSEEN = 0.05  # the share of an estimate's variance that may leave no trace in the residuals


def sums_by(codes: Array, values: Array) -> Array:
    """Return the sum of each cluster's rows."""
    return sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1))) @ values


def are_few(row_variances: Array, codes: Array) -> bool:
    """Return whether the clusters are few, or some coefficient leans on only a few of them.

    A coefficient's *effective* count is that of equal clusters that would say as much of it.
    ``row_variances`` has each row's part of each coefficient's variance.
    """
    if codes.max() + 1 < FEW_CLUSTERS:
        return True
    variances = sums_by(codes, row_variances)
    return bool((((variances / variances.sum(axis=0)) ** 2).sum(axis=0) > 1 / _FEW_EFFECTIVE).any())


class Leverages(NamedTuple):
    """The axes of every cluster's whitened rows, each with its leverage and its cluster."""

    axes: Array
    values: Array
    owners: Array

    @classmethod
    def of(cls, whitened: Array, codes: Array) -> "Leverages":
        """Return the leverages of weighted rows whose columns are orthonormal."""
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        parts = [np.linalg.svd(whitened[own], full_matrices=False) for own in members]
        owners = np.repeat(np.arange(len(parts)), [len(part.S) for part in parts])
        lengths = np.concatenate([part.S for part in parts])
        return cls(np.vstack([part.Vh for part in parts]), lengths**2, owners)

    def inflation(self, power: float) -> Array:
        """Return ``(1 - leverage) ** -power``, or 0 on an axis that only its cluster shows."""
        return np.where(self.values < 1 - 1e-9, 1 - self.values, np.inf) ** -power

    def corrected(self, sums: Array, power: float) -> Array:
        """Return the clusters' gradients, inflated by ``(I - H) ** -power``."""
        along = (self.axes * sums[self.owners]).sum(axis=1) * (self.inflation(power) - 1)
        return sums + sums_by(self.owners, self.axes * along[:, None])

    def effective_counts(self, contrasts: Array) -> Array:
        """Return that of each whitened contrast, or NaN if it rests on a single cluster."""
        counts = [np.empty(0)]
        for start, stop in spans(len(contrasts), 1 + _BLOCK_VALUES // max(len(self.axes), 1)):
            variances = self._variances(own := contrasts[start:stop])
            total = variances.sum(axis=0)
            is_seen = total > (1 - _MOST_UNSEEN) * (own**2).sum(axis=1)
            counts.append(total**2 / np.where(is_seen, (variances**2).sum(axis=0), np.nan))
        return np.concatenate(counts)

    def degrees_of_freedom(self, contrasts: Array) -> Array:
        """Return those of each whitened contrast, or NaN if it rests on a single cluster."""
        found, scales = self.effective_counts(contrasts), self.values * self.inflation(0.5)
        for at in np.flatnonzero(found < _AMPLE):
            # The covariance of two clusters' corrected gradients is minus the product of these.
            shared = sums_by(self.owners, self.axes * (self.axes @ contrasts[at] * scales)[:, None])
            products = shared @ shared.T if len(shared) < shared.shape[1] else shared.T @ shared
            between = (products**2).sum() - ((shared**2).sum(axis=1) ** 2).sum()
            found[at] /= 1 + max(between, 0) / (self._variances(contrasts[[at]]) ** 2).sum()
        return found.clip(1)

    def _variances(self, contrasts: Array) -> Array:
        """Return each cluster's part of each contrast's variance, as far as residuals show it."""
        seen = self.values * (self.inflation(1) > 0)
        return sums_by(self.owners, seen[:, None] * (self.axes @ contrasts.T) ** 2)


def degrees_of_freedom(ways: list[Leverages], contrasts: Array) -> Array:
    """Return the fewest that any way of clustering gives to each whitened contrast."""
    return np.min([way.degrees_of_freedom(contrasts) for way in ways], axis=0)
