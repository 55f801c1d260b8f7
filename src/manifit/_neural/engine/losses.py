"""The loss at the output layer, whose activation is the loss's link."""

import math

import numpy as np

from manifit._losses import kinds
from manifit._losses.kernels import descent, loss_value, reweighting
from manifit._losses.kinds import KernelLoss
from manifit._neural.engine.stack import PANEL_BYTES
from manifit._neural.engine.units import LOGISTIC, activate
from manifit._runtime.arrays import Array
from manifit._runtime.exp_log import exp
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import lanes_in, load, store

_SQUARED, _LOG_LOSS = (kinds.SQUARED, 0.0, 0.0), (kinds.LOGISTIC, 0.0, 0.0)
# One logarithm serves a product of this many factors. Each is at least 1/2, so it cannot underflow.
_FACTORS_PER_LOG = 512


@subkernel
def output_loss(
    buffer: Array, activation: int, loss: KernelLoss, at: int, deltas: Array, weight: float
) -> float:
    """Activate one row's scores at the offset ``at``, and return its loss times ``weight``.

    ``deltas`` holds the row's targets on entry, and its weighted deltas on return. A logistic
    layer has the log loss, and any other has ``loss``. For a softmax, see ``softmax_loss``.

    Only pretraining has tanh or ReLU outputs. Their delta is ``output - target``, as if they had no
    activation.
    """
    count, total, one = len(deltas), 0.0, buffer.dtype.type(1)
    out = buffer[at : at + count]
    if activation == LOGISTIC:
        total = _log_loss(buffer, at, deltas)
        for j in range(count):
            deltas[j] = -descent(_LOG_LOSS, out[j], deltas[j], one)[0] * weight
        return total * weight
    activate(buffer, activation, at, count)
    if loss[0] == _SQUARED[0]:  # A loop of its own vectorises, which autoencoders need.
        for j in range(count):
            total += loss_value(_SQUARED, out[j], deltas[j])
            deltas[j] = -descent(_SQUARED, out[j], deltas[j], one)[0] * weight
        return total * weight
    for j in range(count):
        total += loss_value(loss, out[j], deltas[j])
        factor = weight * out[j] ** reweighting(loss) if reweighting(loss) else weight
        deltas[j] = -descent(loss, out[j], deltas[j], one)[0] * factor
    return total * weight


@subkernel
def _log_loss(buffer: Array, at: int, targets: Array) -> float:
    """Turn scores into probabilities. The loss is partly from the scores, lest it overflow."""
    count, loss = len(targets), 0.0
    out = buffer[at : at + count]
    for j in range(count):
        loss += max(out[j], 0) - targets[j] * out[j]
    activate(buffer, np.intp(LOGISTIC), at, count)
    for first in range(0, count, _FACTORS_PER_LOG):
        product, part = 1.0, out[first : first + _FACTORS_PER_LOG]
        for j in range(len(part)):
            product *= max(part[j], 1 - part[j])
        loss -= math.log(product)
    return loss


@subkernel
def softmax_loss(buffer: Array, at: int, label: int, deltas: Array, weight: float) -> float:
    """Turn one row's scores at the offset ``at`` into probabilities, and write its ``deltas``.

    Return the log loss of the class ``label``. It and the deltas are multiplied by ``weight``.
    """
    width, count, number = lanes_in(buffer, PANEL_BYTES), len(deltas), buffer.dtype.type
    out = buffer[at : at + count]
    largest, total = out[0], number(0)
    for j in range(count):
        largest = max(largest, out[j])
    shortfall = largest - out[label]
    for j in range(at, at + count, width):
        store(buffer, j, exp(load(buffer, j, width) - largest))
    for j in range(count):
        total += out[j]
    for j in range(count):
        out[j] /= total
        deltas[j] = (out[j] - number(j == label)) * number(weight)
    return (shortfall + math.log(total)) * weight


@subkernel
def smoothness_loss(own: Array, other: Array, deltas: Array, weight: float) -> float:
    """Return half of the penalty ``weight · ‖own - other‖²``, and add its deltas for this row.

    ``own`` and ``other`` are the softmax outputs of a pair of rows. The call for the other row
    returns the other half.
    """
    loss = mean = 0.0
    for j in range(len(own)):
        loss += (own[j] - other[j]) ** 2
        mean += own[j] * (own[j] - other[j])
    for j in range(len(own)):
        deltas[j] += 2 * weight * own[j] * (own[j] - other[j] - mean)
    return weight * loss / 2
