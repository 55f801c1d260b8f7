"""One row at a time, dense or sparse, about the columns' mean and with a feature for the offset.

Coordinate descent keeps ``u = Σ β x``, ``Σ β`` and ``u · mean``. A centred score follows from them,
so sparse rows stay sparse. The offset is the weight of a constant feature, penalised only about its
value after the last pass; as that settles, the penalty vanishes and ``Σ β`` goes to zero.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manifit._core.arrays import Array
from manifit._core.jit import kernel
from manifit._core.simd import prefetch
from manifit._core.validation import read_only
from manifit._optim.design import Design

_OFFSET_SHARE = 0.02  # The constant feature's square, as a share of a row's.


class Walk(NamedTuple):
    """``storage`` is a CSR matrix's three arrays; dense rows have no indices."""

    storage: tuple[Array, Array, Array]
    to_mean: Array  # x · mean
    squares: Array  # of the centred row, with the constant feature
    mean_square: float
    offset_square: float


def walk_of(design: Design) -> Walk:
    """For the design's rows."""
    X, mean = design.rows.whole, design.mean
    if sparse.issparse(X):
        parts = X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64)
    else:
        parts = X.ravel(), np.empty(0, np.int32), np.arange(len(X) + 1) * X.shape[1]
    storage: Any = tuple(map(read_only, parts))
    to_mean, squares = _lengths(storage, mean)
    squares = np.maximum(squares - 2 * to_mean + mean @ mean, 1e-14 * squares)
    extra = (_OFFSET_SHARE * float(squares @ design.shares) or 1.0) * design.fit_intercept
    return Walk(storage, to_mean, squares + extra, float(mean @ mean), extra)


@kernel
def _lengths(storage: tuple[Array, ...], mean: Array) -> tuple[Array, Array]:
    values, starts = storage[0], storage[2]
    to_mean, squares = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    for i in range(len(squares)):
        to_mean[i] = dot(storage, i, mean)
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            squares[i] += np.float64(values[at]) ** 2
    return to_mean, squares


@kernel
def dot(storage: tuple[Array, ...], i: int, vector: Array) -> float:
    """``X[i] @ vector``."""
    values, columns, starts = storage
    first, last, total = np.uint64(starts[i]), np.uint64(starts[i + 1]), 0.0
    if len(columns):
        for at in range(first, last):
            total += values[at] * vector[np.uint32(columns[at])]
    else:
        for j in range(last - first):
            total += values[first + j] * vector[j]
    return total


@kernel
def add(storage: tuple[Array, ...], i: int, factor: float, vector: Array) -> None:
    """``vector += factor * X[i]``."""
    values, columns, starts = storage
    first, last = np.uint64(starts[i]), np.uint64(starts[i + 1])
    if len(columns):
        for at in range(first, last):
            vector[np.uint32(columns[at])] += factor * values[at]
    else:
        for j in range(last - first):
            vector[j] += factor * values[first + j]


@kernel
def fetch(storage: tuple[Array, ...], i: int) -> None:
    """Start to load the head of a row, since rows in random order defeat the hardware's guess."""
    values, columns, starts = storage
    for at in range(starts[i], min(starts[i + 1], starts[i] + 128), 8):
        prefetch(values, at)
        prefetch(columns, at)
