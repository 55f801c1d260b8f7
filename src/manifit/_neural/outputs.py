"""The forward pass of a fitted network, in NumPy.

It reads the public weights, so a user who edits ``coefs_`` sees the effect at once.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from manifit._neural.engine.stack import Weights
from manifit._neural.engine.units import EXP, IDENTITY, LOGISTIC, RELU, SOFTMAX, TANH
from manifit._rows.rows import dense, row_range
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.threads import parallel_spans

_FUNCTIONS = {
    IDENTITY: lambda z: z,
    LOGISTIC: lambda z: special.expit(z, out=z),
    TANH: lambda z: np.tanh(z, out=z),
    RELU: lambda z: np.maximum(z, 0, out=z),
    EXP: lambda z: np.exp(z, out=z),
    SOFTMAX: lambda z: special.softmax(z, axis=1),
}


def outputs(
    X: Matrix,
    weights: Weights,
    activations: Sequence[int],
    rescaling: tuple[Array, Array | float] | None = None,
) -> Array:
    """Return the values of the rows of ``X`` after as many layers as there are ``activations``.

    ``rescaling`` is a shift and a scale. With it, the network sees ``(X - shift) * scale``.
    """

    def block(start: int, stop: int) -> Array:
        values = row_range(X, start, stop)
        if rescaling is not None:
            shift, scale = rescaling
            values = ((dense(values) - shift) * scale).astype(X.dtype, copy=False)
        for coef, intercept, activation in zip(*weights, activations, strict=False):
            values = values @ coef
            values = _FUNCTIONS[activation](np.add(values, intercept, out=values))
        return values

    # Rescaling makes a block dense, so wide data then gets shorter blocks.
    size = 1024 if rescaling is None else min((1 << 22) // X.shape[1] + 1, 1024)
    return np.concatenate(parallel_spans(block, X.shape[0], size))


def outputs_from_sums(sums: Array, weights: Weights, activations: Sequence[int]) -> Array:
    """Return the same values, from the rows' products with the first layer's weights."""
    coefs, intercepts = weights
    values = sums.astype(coefs[0].dtype)
    values = _FUNCTIONS[activations[0]](np.add(values, intercepts[0], out=values))
    return outputs(values, Weights(coefs[1:], intercepts[1:]), activations[1:])
