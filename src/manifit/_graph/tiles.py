"""Squared distances, for the kernels that search.

A *tile* holds a few queries as its columns. Each takes one lane of a vector, and rows are broadcast
against it. Distances come from differences, never from ``|x|² + |y|² - 2xy``, so data far from the
origin loses nothing.
"""

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import LANES, join, load, prefetch, store, totals, zeros

GROUP = 2 * LANES  # the columns of a tile
ROUNDING = 1.0001  # However a squared distance is summed, it is right to within this factor.


@subkernel
def fill_tile(queries: Array, members: Array, tile: Array) -> None:
    """Copy a group's queries into the columns of ``tile``. Spare lanes repeat the last one."""
    for lane in range(GROUP):
        query = queries[members[min(lane, len(members) - 1)]]
        ahead = members[min(lane + 4, len(members) - 1)] * len(query)
        for j in range(0, min(len(query), 128), 16):
            prefetch(queries, ahead + j)
        for j in range(len(query)):
            tile[j, lane] = query[j]


@subkernel
def squared_distances(tile: Array, rows: Array, picks: Array, count: int, out: Array) -> None:
    """Write the squared distances from the tile's queries to ``rows[picks[:count]]`` in ``out``.

    Three rows are compared at once, so ``out`` needs two spare rows at its end. With more, LLVM
    does not keep the sums in AVX2's registers.
    """
    last = count - 1
    # Only consecutive rows are worth fetching ahead.
    step = 3 if picks[last] - picks[0] == last else 0
    for r in range(0, count, 3):
        x0, x1 = rows[_pick(picks, r)], rows[_pick(picks, min(r + 1, last))]
        x2 = rows[_pick(picks, min(r + 2, last))]
        s0 = s1 = s2 = zeros(tile, GROUP)
        ahead = (picks[np.uint64(r)] + 4 * step) * len(tile)
        for j in range(0, step * len(tile), 16):
            prefetch(rows, ahead + j)
        for j in range(len(tile)):
            q = load(tile, j * GROUP, GROUP)
            d0, d1, d2 = q - x0[j], q - x1[j], q - x2[j]
            s0, s1, s2 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2
        store(out, r * GROUP, s0)
        store(out, (r + 1) * GROUP, s1)
        store(out, (r + 2) * GROUP, s2)


@subkernel
def _pick(picks: Array, at: int) -> np.uint64:
    """Return an entry, unsigned, so that Numba need not allow for negative indices."""
    return np.uint64(picks[np.uint64(at)])


def tail_of(rows: Array) -> Array:
    """Return ones for those of the last eight columns that earlier runs of eight leave out."""
    return (np.arange(8) >= -rows.shape[1] % 8).astype(rows.dtype)


@subkernel(strict=True)
def four_distances(query: Array, rows: Array, picks: tuple[int, ...], tail: Array) -> Array:
    """Return a vector of the squared distances of four rows from a query.

    They need eight columns or more. The rounding is the same in every kernel, but is not that of a
    tile.
    """
    width, last = rows.shape[1], rows.shape[1] - 8
    a, b, c, d = picks[0] * width, picks[1] * width, picks[2] * width, picks[3] * width
    q, ones = load(query, last, 8), load(tail, 0, 8)
    s0, s1 = _squares(q, rows, a + last) * ones, _squares(q, rows, b + last) * ones
    s2, s3 = _squares(q, rows, c + last) * ones, _squares(q, rows, d + last) * ones
    j = 0
    while j < last:
        q = load(query, j, 8)
        s0, s1 = s0 + _squares(q, rows, a + j), s1 + _squares(q, rows, b + j)
        s2, s3 = s2 + _squares(q, rows, c + j), s3 + _squares(q, rows, d + j)
        j += 8
    return totals(join(join(s0, s1), join(s2, s3)), 4)


@subkernel(strict=True)
def _squares(query: Array, rows: Array, at: int) -> Array:
    differences = query - load(rows, at, 8)
    return differences * differences
