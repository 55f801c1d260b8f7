"""Subtract a batch's effects from its rows.

A row belongs to each cluster with a weight, and loses the weighted mean of the clusters' effects.
The solver finds these weights by BLAS, whose rounding depends on a row's place among the others.
The final correction uses a kernel, which gives a row the same bits in any company.
"""

from typing import NamedTuple

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.exp_log import exp
from manifit._runtime.jit import kernel
from manifit._runtime.simd import aligned_zeros, greatest, load, maximum, store, total, zeros

_WIDTH = 64  # lanes in a vector, which makes enough separate sums to keep the multipliers busy
_LOWEST_LOGIT = -30  # Lower ones would make subnormal numbers, which are slow.


class Effects(NamedTuple):
    """How one batch differs in each cluster, and the logarithm of its leaning to each."""

    offsets: Array
    log_priors: Array

    def logit_terms(self, centres: Array, temperature: float) -> tuple[Array, Array]:
        """Return the slopes and intercepts of ``log_prior - |x - centre - offset|² / temperature``.

        They leave out the term in ``|x|²``, which is the same for all clusters.
        """
        own = centres + self.offsets
        intercepts = self.log_priors - np.square(own).sum(axis=1) / temperature
        return (2 / temperature * own).astype(np.float32), intercepts.astype(np.float32)


def memberships(
    X: Array, effects: Effects, centres: Array, temperature: float
) -> tuple[Array, Array]:
    """Return the rows' weights, in a column each, and about their least squared distances."""
    slopes, intercepts = effects.logit_terms(centres, temperature)
    logits = slopes @ X.T
    logits += intercepts[:, None]
    highest = logits.max(axis=0)
    logits -= highest
    weights = np.exp(np.maximum(logits, _LOWEST_LOGIT, out=logits), out=logits)
    weights *= 1 / weights.sum(axis=0)
    return weights, np.einsum("ij,ij->i", X, X) - temperature * highest


def corrections(X: Array, effects: Effects, centres: Array, temperature: float) -> Array:
    """Return what to subtract from each of these float32 rows of one batch."""
    slopes, intercepts = effects.logit_terms(centres, temperature)
    offsets = _padded(effects.offsets)
    found = np.empty((len(X), offsets.shape[1]), np.float32)
    intercepts = _padded(intercepts, -1e30)
    _mix_offsets(X, _padded(slopes.T), intercepts, offsets, np.empty_like(intercepts), found)
    return found[:, : X.shape[1]]


def _padded(values: Array, filler: float = 0) -> Array:
    """Return a float32 copy whose last axis holds whole vectors."""
    *others, length = values.shape
    padded = aligned_zeros((*others, length + -length % _WIDTH), np.float32)
    padded[..., :length], padded[..., length:] = values, filler
    return padded


@kernel(strict=True)
def _mix_offsets(
    X: Array, slopes: Array, intercepts: Array, offsets: Array, weights: Array, out: Array
) -> None:
    """Write ``softmax(X @ slopes + intercepts) @ offsets``. ``weights`` is scratch space."""
    places, columns = len(intercepts), offsets.shape[1]
    for row in range(len(X)):
        highest = load(intercepts, 0, _WIDTH) - np.inf
        for first in range(0, places, _WIDTH):
            logits = load(intercepts, first, _WIDTH)
            for j in range(X.shape[1]):
                logits += X[row, j] * load(slopes, j * places + first, _WIDTH)
            store(weights, first, logits)
            highest = maximum(highest, logits)
        top, mass = greatest(highest), np.float32(0)
        for first in range(0, places, _WIDTH):
            powers = exp(load(weights, first, _WIDTH) - top)
            store(weights, first, powers)
            mass += total(powers)
        for first in range(0, columns, _WIDTH):
            mixed = zeros(out, _WIDTH)
            for cluster in range(len(offsets)):
                if weights[cluster] > 1e-7:  # Less is lost in rounding, as the largest is 1.
                    mixed += weights[cluster] * load(offsets, cluster * columns + first, _WIDTH)
            store(out, row * columns + first, mixed / mass)
