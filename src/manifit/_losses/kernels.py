"""The losses as compiled code, for trees and networks. Each has a class beside this file.

These take a row's *mean*: its score, the exponential of that, or a class's probability. The caller
applies that link to many rows at once, with vector instructions.
"""

import math
from typing import Any

import numpy as np

from manifit._losses.kinds import HUBER, QUANTILE, SQUARED, TWEEDIE, KernelLoss
from manifit._runtime.jit import subkernel


@subkernel
def descent(loss: KernelLoss, mean: Any, target: Any, one: Any) -> tuple[Any, Any]:
    """Return the loss's negative derivative in the score, and the curvature to step by.

    Both are still to be multiplied by ``exp(reweighting(loss) * score)``. The arithmetic is in the
    type of ``one``, which is the number 1.
    """
    kind, parameter, width = loss
    residual, level, width = target - mean, type(one)(parameter), type(one)(width)
    if kind == SQUARED:
        return residual, one
    if kind == TWEEDIE:
        return residual, mean
    if kind == HUBER:
        curvature = width / max(abs(residual), width)
        return residual * curvature, curvature
    if kind == QUANTILE:
        excess = residual + (level + level - one) * width
        curvature = one / max(width + width, max(excess / level, excess / (level - one)))
        return excess * curvature, curvature
    return residual, mean * (one - mean)


@subkernel
def reweighting(loss: KernelLoss) -> float:
    """Return a power of the mean. Weights of it give Poisson's derivatives those of any Tweedie."""
    return 1 - loss[1] if loss[0] == TWEEDIE else 0.0


@subkernel
def loss_value(loss: KernelLoss, mean: float, target: float) -> float:
    """Return one row's loss. For classes, ``mean`` is the probability that the target is 1."""
    kind, parameter, width = loss
    size = abs(np.float64(target) - mean)
    if kind == SQUARED:
        return size * size / 2
    if kind == HUBER:
        return min(size, width) * (size - min(size, width) / 2)
    if kind == QUANTILE:
        rounding = max(width - size, 0.0) ** 2 / (4 * width)
        return size / 2 + (0.5 - parameter) * (mean - target) + rounding
    if kind == TWEEDIE:
        return _half_deviance(parameter, max(np.float64(mean), 1e-300), target)
    return -math.log(1 - size + 1e-7)


@subkernel
def _half_deviance(power: float, mean: float, target: float) -> float:
    ratio = target / mean
    if power == 1:
        return mean - target + (target * math.log(ratio) if target else 0.0)
    if power == 2:
        return ratio - 1 - math.log(ratio)
    if power == 1.5:  # This is the usual power, and roots are far quicker than other powers.
        return 2 * math.sqrt(mean) * (math.sqrt(ratio) - 1) ** 2
    own = ratio ** (2 - power) if target else 0.0
    return mean ** (2 - power) * (own - ratio * (2 - power) + 1 - power) / (1 - power) / (2 - power)
