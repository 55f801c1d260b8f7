"""Neighbours whose squared distances are too small for float32, beside the data's largest value.

A search divides the rows by ``2**exponent``, so that the greatest squared distance just fits. A
huge value, such as the -3.4e38 that marks "no data" in a raster, then makes ordinary distances
underflow, and ordinary rows look like copies of each other.
"""

import math

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_spans

# These are powers of two, in the units of the search. The square of a distance that is *tiny* may
# have lost digits. A value that is *huge* is more than a tiny distance from any other float64.
_TINY, _HUGE = -60, -5
_SPAN_VALUES = 1 << 20


def measure_again(
    queries: Array, X: Array, indices: Array, distances: Array, exponent: int
) -> Array:
    """Correct the tiny distances and their order, in place.

    Return the queries that may have the wrong neighbours, since all their distances were tiny.
    """
    tiny = math.ldexp(1, exponent + _TINY)
    suspects, is_lost = np.flatnonzero(distances[:, 0] <= tiny), np.zeros(len(queries), bool)

    def of_span(start: int, stop: int) -> None:
        picked = suspects[start:stop]
        at, slots = np.nonzero(distances[picked] <= tiny)
        owners = picked[at]
        differences = queries[owners] - X[indices[owners, slots]]
        differs = differences.any(axis=1)  # The rest are true copies.
        changed = np.unique(owners[differs])
        is_lost[changed] = distances[changed, -1] <= tiny
        lengths = np.hypot.reduce(differences[differs], axis=1, dtype=np.float64, initial=0)
        distances[owners[differs], slots[differs]] = lengths
        order = changed[:, None], np.argsort(distances[changed], axis=1, kind="stable")
        indices[changed], distances[changed] = indices[order], distances[order]

    parallel_spans(of_span, len(suspects), _SPAN_VALUES // (indices.shape[1] * X.shape[1]) + 1)
    return np.flatnonzero(is_lost)


def without_huge_values(X: Array, queries: Array, exponent: int) -> tuple[Array, Array]:
    """Return the rows and the queries in float64, with a modest stand-in for each huge value.

    Rows at a tiny distance have the same huge values, so they keep that distance. Different huge
    values get stand-ins that are further apart than any two such rows.
    """
    both = np.vstack([X, queries], dtype=np.float64)
    is_huge = np.abs(both) > math.ldexp(1, exponent + _HUGE)
    spacing = 4 * math.sqrt(X.shape[1]) * np.abs(both[~is_huge]).max()
    both[is_huge] = (np.unique(both[is_huge], return_inverse=True)[1] + 2) * spacing
    return both[: len(X)], both[len(X) :]
