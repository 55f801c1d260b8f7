"""The multinomial log loss of a dense block and its gradient, in one pass over the rows.

Each stripe of rows is scored, turned into derivatives and summed while it is in the cache. The two
products may be *rough*: in float32, which halves their time. The loss is always in float64.
"""

import math
from typing import Any

import numpy as np

from manifit._rows.rows import Block
from manifit._rows.stripes import (
    in_fives,
    packed_vectors,
    padded_sums,
    stripe_combinations,
    stripe_scores,
    unchanged,
    unpadded_sums,
    widened,
)
from manifit._runtime.arrays import Array, read_only
from manifit._runtime.exp_log import exp
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import aligned_zeros, load, maximum, store

_STRIPE_BYTES = 128  # of one column. Two stripes of 1,000 columns fit in the second-level cache.
_ROWS_AT_ONCE = 16  # in an exponential, whose series needs several registers' work to overlap


def softmax_sums(
    block: Block, coef: Array, intercept: Array, dtype: Any
) -> tuple[float, Array, Array]:
    """Return the summed loss, and its gradients in the coefficients and the intercepts.

    The products are in ``dtype``, which can be float32 only if the block is.
    """
    count, d = coef.shape
    vectors, sums = packed_vectors(coef, dtype), padded_sums(count, d, dtype)
    stripe = _STRIPE_BYTES // block.X.itemsize
    scores, odds = aligned_zeros((2, in_fives(count), stripe))
    scratch = scores, odds, np.zeros((count, stripe), dtype)
    unit = float(block.weight.max()) or 1.0  # Weights of any size then fit in float32.
    rows = read_only(block.X), read_only(block.y.astype(np.int64, copy=False)), block.weight / unit
    in_intercept = np.zeros(count)
    add_rows = _add_rough if dtype == np.float32 else _add_exact
    loss = add_rows(rows, (vectors, read_only(intercept)), scratch, (sums, in_intercept))
    return loss * unit, unpadded_sums(sums, count, d, dtype) * unit, in_intercept * unit


@kernel
def _add_exact(rows: Any, model: Any, scratch: Any, gradient: Any) -> float:
    return _add_rows(rows, widened, model, scratch, gradient)


@kernel
def _add_rough(rows: Any, model: Any, scratch: Any, gradient: Any) -> float:
    return _add_rows(rows, unchanged, model, scratch, gradient)


@subkernel
def _add_rows(rows: Any, read: Any, model: Any, scratch: Any, gradient: Any) -> float:
    """Add the rows' gradient to ``gradient``, and return their summed loss."""
    (X, y, weight), (vectors, intercept) = rows, model
    (scores, odds, derivatives), (sums, in_intercept) = scratch, gradient
    stripe, loss = scores.shape[1], 0.0
    size = stripe * X.shape[1]
    halfway = size + size // 2  # Each product prefetches half of the next stripe.
    for first in range(0, len(X), stripe):
        own = slice(first, first + stripe)
        stripe_scores(X[own], read, vectors, len(intercept), scores, 0, (size, halfway))
        _exponentiate(scores, intercept, odds)
        loss += _differentiate(scores, odds, y[own], weight[own], derivatives, in_intercept)
        stripe_combinations(X[own], read, derivatives, 0, sums, (halfway, 2 * size))
    return loss


@subkernel(strict=True)
def _exponentiate(scores: Array, intercept: Array, odds: Array) -> None:
    """Add the intercepts, measure each row's scores from its highest, and exponentiate them."""
    stripe = scores.shape[1]
    for i in range(0, stripe, _ROWS_AT_ONCE):
        highest = load(scores, i, _ROWS_AT_ONCE) + intercept[0]
        for k in range(1, len(intercept)):
            highest = maximum(highest, load(scores, k * stripe + i, _ROWS_AT_ONCE) + intercept[k])
        for k in range(len(intercept)):
            shifted = load(scores, k * stripe + i, _ROWS_AT_ONCE) + intercept[k] - highest
            store(scores, k * stripe + i, shifted)
            store(odds, k * stripe + i, exp(shifted))


@subkernel(strict=True)
def _differentiate(
    scores: Array, odds: Array, y: Array, weight: Array, derivatives: Array, in_intercept: Array
) -> float:
    """Set the weighted derivatives in the scores, and return the summed loss."""
    # A derivative below this is dropped, since its products could be subnormal, which is slow.
    negligible = math.sqrt(np.finfo(derivatives.dtype).tiny)
    loss = 0.0
    for i in range(len(y)):
        right = odds[y[i], i]
        odds[y[i], i] = 0.0
        wrong = 0.0  # summed apart, so that a confident row keeps its digits
        for k in range(len(derivatives)):
            wrong += odds[k, i]
        odds[y[i], i] = -wrong
        loss += weight[i] * (math.log1p(wrong + (right - 1)) - scores[y[i], i])
        scale = weight[i] / (right + wrong)
        for k in range(len(derivatives)):
            derivative = odds[k, i] * scale
            in_intercept[k] += derivative
            derivatives[k, i] = 0.0 if abs(derivative) < negligible else derivative
    return loss
