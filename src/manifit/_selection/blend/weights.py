"""Choose a blend's weights from its members' held-out errors.

    minimise  Σ ‖Σ weight · error‖²  over weights that are not negative, and sum to 1

For classes, a row's error is its probabilities less its true class, so this is the Brier score. On
few rows, or with a few huge errors, the minimum follows noise. So the weights are the mean of the
minima under many random reweightings of the rows, which shrinks them just where they are unsure.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from manifit._losses.base import Loss
from manifit._runtime.arrays import Array
from manifit._selection.scores import positive

_BLOCKS, _DRAWS = 64, 64  # The rows are reweighted in this many blocks, this many times.
_CONCENTRATION = 0.15  # At 1 the draws are Rubin's (1981) Bayesian bootstrap. Less shrinks more.
_TRUSTED_SHARE = 0.99  # The rest of the rows, which err most, count for less.
_LEAST_WEIGHT = 0.04  # A member with less is not worth its time and its room.
_ROUNDS = 4


def held_out_errors(outputs: Sequence[Array], y: Array, classes: Array | None) -> Array:
    """Return ``errors[row, member, output]``, from the members' predictions or probabilities."""
    truth = y[:, None] if classes is None else y[:, None] == classes
    return np.stack([output.reshape(len(y), -1) - truth for output in outputs], axis=1)


def errors_under(
    loss: Loss, outputs: Array, y: Array, weight: Array, is_shifted: bool = False
) -> Array:
    """Return such errors of predicted numbers, scaled so that their squares stand for the loss.

    Near the best blend, any loss has the slope of a weighted squared error. A few rounds of finding
    the best blend, and then those weights, reach it. This is iteratively reweighted least squares.
    If the blend ``is_shifted`` afterwards, an error that all the rows share does not count.
    """
    shares = np.full(len(outputs), 1 / len(outputs))
    for _ in range(_ROUNDS):
        pooled = positive(shares @ outputs) if loss.log_link else shares @ outputs
        ideal, factors = loss.adapted_to(y - pooled).as_squares(y, pooled)
        errors, factors = outputs - ideal, factors * weight
        if is_shifted:
            errors -= np.average(errors, axis=1, weights=factors)[:, None]
        errors *= np.sqrt(factors)
        shares = _least_error(errors @ errors.T) if errors.any() else shares
    return errors.T[:, :, None]


def blend_weights(errors: Array, damps_outliers: bool = True) -> Array:
    """Return a weight for each member, in hundredths. With no rows, the weights are equal."""
    members = errors.shape[1]
    weights = np.full(members, 1 / members)
    if errors.any():
        errors = errors / np.abs(errors).max()
        errors = _with_outliers_damped(errors) if damps_outliers else errors
        blocks = (errors[first::_BLOCKS] for first in range(min(_BLOCKS, len(errors))))
        grams = np.array([np.tensordot(block, block, ((0, 2), (0, 2))) for block in blocks])
        draws = np.random.default_rng(0).gamma(_CONCENTRATION, size=(_DRAWS, len(grams)))
        weights = np.mean([_least_error(gram) for gram in np.tensordot(draws, grams, 1)], axis=0)
    weights[weights < min(_LEAST_WEIGHT, weights.max())] = 0
    hundredths = np.diff(np.round(100 * weights.cumsum() / weights.sum()), prepend=0)
    return hundredths / 100


def _with_outliers_damped(errors: Array) -> Array:
    """Scale the worst rows' errors, so that their squares grow only as their sizes do."""
    sizes = np.sqrt(np.square(errors).sum(axis=(1, 2)))
    limit = np.quantile(sizes[sizes > 0], _TRUSTED_SHARE)
    return errors * np.sqrt(limit / np.maximum(sizes, limit))[:, None, None]


def _least_error(gram: Array) -> Array:
    """Return the best weights. They are a multiple of the v ≥ 0 with the least v·gram·v - 2 Σ v."""
    root = np.linalg.cholesky(gram / gram.max() + 1e-12 * np.eye(len(gram)))
    found = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))), maxiter=100 * len(gram))[0]
    return found / found.sum()
