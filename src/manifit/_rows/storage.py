"""Access to one row inside a kernel, so that one compiled loop serves dense and sparse data."""

import numpy as np
from scipy import sparse

from manifit._runtime.arrays import Array, Matrix, read_only
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import prefetch

# A CSR matrix's values, columns and row starts. Dense rows have an empty array of columns.
Storage = tuple[Array, Array, Array]


def storage_of(X: Matrix) -> Storage:
    """Return the arrays through which a kernel reads ``X``. Its values are not copied."""
    if sparse.issparse(X):
        parts = X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64)
    else:
        parts = X.ravel(), np.empty(0, np.int32), np.arange(len(X) + 1) * X.shape[1]
    return read_only(parts[0]), read_only(parts[1]), read_only(parts[2])


@subkernel
def dot(storage: Storage, i: int, vector: Array) -> float:
    """Return ``X[i] @ vector``."""
    values, columns, starts = storage
    first, last, total = np.uint64(starts[i]), np.uint64(starts[i + 1]), 0.0
    if len(columns):
        for at in range(first, last):
            total += values[at] * vector[np.uint32(columns[at])]
    else:
        for j in range(last - first):
            total += values[first + j] * vector[j]
    return total


@subkernel
def add(storage: Storage, i: int, factor: float, vector: Array) -> None:
    """Add ``factor * X[i]`` to ``vector``, in place."""
    values, columns, starts = storage
    first, last = np.uint64(starts[i]), np.uint64(starts[i + 1])
    if len(columns):
        for at in range(first, last):
            vector[np.uint32(columns[at])] += factor * values[at]
    else:
        for j in range(last - first):
            vector[j] += factor * values[first + j]


@subkernel
def fetch(storage: Storage, i: int) -> None:
    """Prefetch the start of row ``i``. The CPU cannot foresee rows that come in random order."""
    values, columns, starts = storage
    for at in range(starts[i], min(starts[i + 1], starts[i] + 128), 8):
        prefetch(values, at)
        if len(columns):  # Dense rows have none.
            prefetch(columns, at)
