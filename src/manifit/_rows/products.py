"""Products of a block of rows with a few vectors, in float64 whatever the block's type.

BLAS would need a float64 copy of the block, and spends most of so thin a product on packing it.
These kernels convert as they load, a stripe of rows at a time (``stripes.py``). With a single
vector only the speed of memory matters, so that case reads one row after another, which is the
quickest order.
"""

import numpy as np
from scipy import sparse

from manifit._rows.rows import transposed
from manifit._rows.stripes import (
    fewest_columns,
    in_fives,
    packed_vectors,
    padded_sums,
    stripe_combinations,
    stripe_scores,
    unpadded_sums,
    widened,
)
from manifit._runtime.arrays import Array, Matrix, read_only
from manifit._runtime.jit import kernel

_STRIPE = 16  # The number of rows that are multiplied together.
_MAX_VECTORS = 40  # With more vectors, BLAS's packing pays for itself.
_MIN_VALUES = 1 << 17  # A smaller block is not worth compiling a kernel for.
_MAX_SUMS = 1 << 15  # More sums spill from the cache, and BLAS then wins on float64 data.


def suits_kernel(X: Array, vectors: Array) -> bool:
    """Return whether a kernel beats BLAS on this dense block."""
    if X.dtype == np.float64 and len(vectors) > 10 and len(vectors) * X.shape[1] > _MAX_SUMS:
        return False
    is_large = X.size >= _MIN_VALUES and X.shape[1] >= fewest_columns(np.float64)
    return is_large and len(vectors) <= _MAX_VECTORS


def scores(X: Matrix, vectors: Array) -> Array:
    """Return ``vectors @ X.T``, which has a row of scores for each vector."""
    if sparse.issparse(X):
        return np.ascontiguousarray((X @ vectors.T).T)
    if not suits_kernel(X, vectors):
        return np.ascontiguousarray(vectors @ X.T)
    if (count := len(vectors)) == 1:
        result = np.empty((1, len(X)))
        _single_scores(read_only(X), read_only(vectors[0]), result[0])
        return result
    result = np.empty((in_fives(count), len(X) + len(X) % 2))  # The kernel takes rows in pairs.
    _scores(read_only(X), packed_vectors(vectors, np.float64), count, result)
    return np.ascontiguousarray(result[:count, : len(X)])


def combinations(X: Matrix, weights: Array) -> Array:
    """Return ``weights @ X``, which has a weighted sum of the rows for each row of weights."""
    if sparse.issparse(X):
        return np.ascontiguousarray((transposed(X) @ weights.T).T)
    if not suits_kernel(X, weights):
        return np.ascontiguousarray(weights @ X)
    if (count := len(weights)) == 1:
        result = np.zeros((1, X.shape[1]))
        _single_combination(read_only(X), read_only(weights[0]), result[0])
        return result
    sums = padded_sums(count, X.shape[1], np.float64)
    _combinations(read_only(X), read_only(weights), sums)
    return unpadded_sums(sums, count, X.shape[1], np.float64)


@kernel
def _single_scores(X: Array, vector: Array, result: Array) -> None:
    for i in range(len(X)):
        total = 0.0
        for j in range(len(vector)):
            total += X[i, j] * vector[j]
        result[i] = total


@kernel
def _single_combination(X: Array, weights: Array, result: Array) -> None:
    for i in range(len(X)):
        weight = weights[i]
        for j in range(len(result)):
            result[j] += weight * X[i, j]


@kernel
def _scores(X: Array, vectors: Array, count: int, result: Array) -> None:
    size = _STRIPE * X.shape[1]
    for first in range(0, len(X), _STRIPE):
        stripe = X[first : first + _STRIPE]
        stripe_scores(stripe, widened, vectors, count, result, first, (size, 2 * size))


@kernel
def _combinations(X: Array, weights: Array, sums: Array) -> None:
    size = _STRIPE * X.shape[1]
    for first in range(0, len(X), _STRIPE):
        stripe = X[first : first + _STRIPE]
        stripe_combinations(stripe, widened, weights, first, sums, (size, 2 * size))
