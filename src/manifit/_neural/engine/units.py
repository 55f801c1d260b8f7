"""What is done to each unit's value: activations, their derivatives, dropout and noise."""

from typing import Any

from manifit._neural.engine.stack import PANEL_BYTES
from manifit._runtime.arrays import Array
from manifit._runtime.draws import normal, uniform
from manifit._runtime.exp_log import exp
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import absolute, lanes_in, load, minimum, store

# Model files hold these numbers, so their order must not change.
ACTIVATIONS = ("identity", "logistic", "tanh", "relu", "exp", "softmax")
IDENTITY, LOGISTIC, TANH, RELU, EXP, SOFTMAX = range(6)
HIDDEN_ACTIVATIONS = ACTIVATIONS[:4]


@subkernel
def activate(buffer: Array, activation: int, at: int, count: int) -> None:
    """Apply an activation, other than the softmax, to ``count`` values from the offset ``at``."""
    if activation == IDENTITY:
        return
    width = lanes_in(buffer, PANEL_BYTES)
    for j in range(at, at + count, width):
        z = load(buffer, j, width)
        if activation == RELU:
            # A maximum would be compiled to a masked store, which is very slow on AMD's CPUs.
            z = (z + absolute(z)) * 0.5
        else:
            z = exp(z * (-1.0 if activation == LOGISTIC else -2.0 if activation == TANH else 1.0))
            if activation == LOGISTIC:
                z = 1.0 / (z + 1.0)
            elif activation == TANH:
                z = (1.0 - z) / (z + 1.0)
        store(buffer, j, z)


@subkernel
def _nonzero(value: Any) -> Any:
    """Return 0 in each lane that is zero, and 1 in the others, without a branch."""
    return minimum(absolute(value) * 1e30, 1.0)


@subkernel
def multiply_by_derivative(
    buffer: Array, activation: int, values: int, deltas: int, count: int, keep: float
) -> None:
    """Multiply one row's deltas by the derivative of its activation, in place.

    ``keep`` is the share of units that dropout keeps. The kept values were divided by it, which is
    undone here. A dropped unit is recognised by its value of zero.
    """
    width = lanes_in(buffer, PANEL_BYTES)
    for j in range(0, count, width):
        value, delta = load(buffer, values + j, width) * keep, load(buffer, deltas + j, width)
        if activation == LOGISTIC:
            delta *= value * (1.0 - value)
        elif activation == TANH:
            delta *= 1.0 - value * value
        if activation == RELU or keep < 1:
            delta *= _nonzero(value) * (1 / keep)
        store(buffer, deltas + j, delta)


@subkernel
def drop(row: Array, share: float, factor: float, key: int) -> None:
    """Set a random ``share`` of the values to zero, and multiply the rest by ``factor``."""
    share, factor = row.dtype.type(share), row.dtype.type(factor)
    for j in range(len(row)):
        row[j] = row[j] * factor if uniform(key, j) >= share else 0


@subkernel
def add_noise(row: Array, std: float, key: int) -> None:
    """Add nearly Gaussian noise with the standard deviation ``std``."""
    for j in range(len(row)):
        row[j] += row.dtype.type(std) * normal(key, j)


@subkernel
def sample_bernoulli(probabilities: Array, out: Array, key: int) -> None:
    """Set each element of ``out`` to 1 with its probability, and otherwise to 0."""
    for j in range(len(out)):
        out[j] = uniform(key, j) < probabilities[j]
