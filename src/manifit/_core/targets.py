"""Prepare a target of numbers for a model that takes any loss: its offset, wild values and unit."""

from typing import Any

import numpy as np

from manifit._core.candidate import FEWEST_SHARING
from manifit._core.validation import offset_vector
from manifit._losses.base import Loss
from manifit._losses.regression import robust_spread
from manifit._losses.tweedie import exposure_of
from manifit._rows.cluster import collected_together
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError

_FEWEST_ROWS = 50
_JUMP = 20  # Even in a tail as heavy as that of incomes, the largest value seldom leads by this.
_FARTHEST = 1e12  # units. Sums of float32 stay finite, and a robust loss does not notice.


def without_offset(loss: Loss, y: Array, weight: Array, offset: Any) -> tuple[Array, Array]:
    """Return the target, which may have several columns, and its weights, with no offset."""
    if offset is None:
        return y, weight
    by_output, weight = loss.without_offset(y.T, weight, offset_vector(offset, len(y)))
    return by_output.T, weight


def offset_by(predicted: Any, offset: Any, log_link: bool) -> Any:
    """Return predictions as they are once an offset is added to their scores."""
    if offset is None:
        return predicted
    predicted, offset = collected_together(predicted, offset)
    offset = offset_vector(offset, len(predicted))
    return (predicted.T * exposure_of(offset) if log_link else predicted.T + offset).T


def scaled_target(loss: Loss, y: Array, weight: Array) -> tuple[Array, float, float]:
    """Return ``(y - origin) / unit``, which is of a size near 1, with that origin and that unit."""
    y = y if loss.is_robust else without_wild_values(y, weight)
    counted, mean = weight > 0, float(np.average(y, weights=weight / weight.max()))
    if loss.log_link and not mean:
        raise InputError("every y is zero, so a model with a log link has no best fit")
    if loss.log_link:
        return np.where(counted, y / mean, 1), 0.0, mean
    origin = float(np.median(y[counted])) if loss.is_robust else mean
    deviations = np.where(counted, y - origin, 0)
    largest = np.abs(deviations).max() or 1.0  # Their squares could overflow.
    spread = robust_spread if loss.is_robust else np.std
    unit = float(largest * spread(deviations[counted] / largest)) or 1.0
    return in_units(deviations, unit), origin, unit


def in_units(deviations: Array, unit: float) -> Array:
    """Return targets' distances from their origin in this unit, with the farthest clipped."""
    return (deviations / unit).clip(-_FARTHEST, _FARTHEST)


def without_wild_values(target: Array, weight: Array) -> Array:
    """Clip up to four values that lie 20 times as far from the median as all the others do.

    Under the squared error, one typing error of a million among a thousand values near 100 moves
    every prediction by a thousand. So few rows teach nothing of when such values come, and the fit
    is better without them. A light row, such as a rate from a short exposure, may lie farther out.
    """
    counted = weight > 0
    middle, lightness = np.median(target[counted]), (weight / np.median(weight[counted])).clip(0, 1)
    distances = np.abs(target / 2 - middle / 2) * lightness  # Halves cannot overflow.
    # Where nearly all the rows are equal, as with claims of 0, the others show no usual size.
    if np.count_nonzero(distances) < _FEWEST_ROWS:
        return target
    farthest = np.sort(np.partition(distances, -FEWEST_SHARING)[-FEWEST_SHARING:])
    jumps = farthest[1:] / _JUMP > farthest[:-1]
    if not jumps.any():
        return target
    reach = 2 * farthest[jumps.argmax()] / np.where(counted, lightness, 1)
    return target.clip(middle - reach, middle + reach)
