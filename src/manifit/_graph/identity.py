"""A 64-bit hash of each row, which finds equal rows and tells one data set from another.

It depends only on the values: dense and sparse, float32 and float64 forms of a row hash alike.
Two of a million different rows collide with a probability of 3e-8. Model files hold these
hashes, so the function must never change.
"""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._rows.storage import storage_of
from manifit._runtime.arrays import Array, Matrix, read_only
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.threads import parallel_spans


@subkernel(strict=True)
def _mixed(column: int, value: float) -> np.uint64:
    """Return SplitMix64's finaliser of a value's bits and its column. A zero gives zero."""
    z = np.float64(value).view(np.uint64) + np.uint64(column + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31) if value != 0 else np.uint64(0)


@kernel(strict=True)
def _hash_dense(start: int, stop: int, X: Array, hashes: Array) -> None:
    for i in range(start, stop):
        row, mixed = X[i], np.uint64(0)
        for j in range(len(row)):
            mixed += _mixed(j, row[j])
        hashes[i] = mixed


@kernel(strict=True)
def _hash_sparse(start: int, stop: int, csr: tuple[Array, Array, Array], hashes: Array) -> None:
    values, columns, starts = csr
    for i in range(start, stop):
        for at in range(starts[i], starts[i + 1]):
            hashes[i] += _mixed(columns[at], values[at])


def row_hashes(X: Matrix) -> Array:
    """Return one uint64 hash for each row."""
    hashes = np.zeros(X.shape[0], np.uint64)
    if sparse.issparse(X):
        parallel_spans(_hash_sparse, len(hashes), 16_384, storage_of(X), hashes)
    else:
        parallel_spans(_hash_dense, len(hashes), 16_384, read_only(X), hashes)
    return hashes


def fingerprint(hashes: Array) -> str:
    """Return a digest of the rows and their order, given their hashes."""
    return hashlib.blake2b(hashes.astype("<u8").tobytes(), digest_size=16).hexdigest()


class Distinct(NamedTuple):
    """The first row of each set of equal rows, and each row's position among those."""

    first: Array
    inverse: Array

    @classmethod
    def of(cls, labels: Array) -> "Distinct":
        """Group the rows by their labels. ``first`` is in ascending order."""
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        order = np.argsort(first)
        return cls(first[order], np.argsort(order)[inverse])
