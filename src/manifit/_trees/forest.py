"""Prediction: the sum of many symmetric trees, for a tile of rows at a time.

All the rows of a tile take a tree's splits in the same order, so finding their leaves is one
vector comparison of bytes for each level. A row's trees are always added in order, so its sum does
not depend on its place in the tile.
"""

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.byte_tables import ROWS, SECTION, as_section, descend, leaf_values
from manifit._runtime.cpu import LEVEL
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import LANES, load, look_up, store, zeros

TILE = 1024  # rows
_MOST_SHUFFLED = 128  # leaves. With more, it is as quick to load each row's value.
_WIDE = 2 * ROWS  # rows that descend a tree together, in registers


def padded_rows(rows: int) -> int:
    """Return the width of a tile for so many rows. Only a very few take the narrowest vectors."""
    step = _WIDE if rows > 2 * LANES else LANES
    return -(-rows // step) * step


@subkernel
def _add_by_loads(values: Array, start: int, leaves: Array, scores: Array, output: int) -> None:
    """Add the values of one tree and output, which begin at ``values.flat[start]``."""
    rows = scores.shape[1]
    for i in range(0, rows, LANES):
        found = look_up(values, start, values.shape[2], leaves, i, LANES)
        store(scores, output * rows + i, load(scores, output * rows + i, LANES) + found)


@subkernel
def _add_by_shuffles(values: Array, start: int, leaves: Array, scores: Array, output: int) -> None:
    """Do the same with AVX2's byte tables, which are kept in ``leaves`` after the tile's rows."""
    rows, size = scores.shape[1], values.shape[2]
    if rows % ROWS or size < SECTION or size > _MOST_SHUFFLED:
        _add_by_loads(values, start, leaves, scores, output)
        return
    tables, before = leaves[rows:], zeros(values, SECTION)
    for first in range(0, size, SECTION):
        section = load(values, start + first, SECTION)
        store(tables, 4 * first, as_section(section, before))
        before = section
    for i in range(0, rows, ROWS):
        found = leaf_values(tables, size // SECTION, load(leaves, i, ROWS))
        store(scores, output * rows + i, load(scores, output * rows + i, ROWS) + found)


_add_values = _add_by_shuffles if LEVEL == "x86-64-v3" else _add_by_loads


@kernel(allocates=True)
def add_trees(bins: Array, features: Array, cuts: Array, values: Array, scores: Array) -> None:
    """Add the trees to ``scores[output, row]``, for rows that have ``bins[feature, row]``."""
    rows, depth, (outputs, size) = bins.shape[1], features.shape[1], values.shape[1:]
    leaves, most = np.empty(rows + 4 * size, np.uint8), rows - rows % _WIDE
    for tree in range(len(features)):
        for i in range(0, most, _WIDE):
            many = zeros(bins, _WIDE)
            for level in range(depth):
                own = load(bins, features[tree, level] * rows + i, _WIDE)
                many = descend(many, own, cuts[tree, level])
            store(leaves, i, many)
        for i in range(most, rows, LANES):
            few = zeros(bins, LANES)
            for level in range(depth):
                few = descend(
                    few, load(bins, features[tree, level] * rows + i, LANES), cuts[tree, level]
                )
            store(leaves, i, few)
        for output in range(outputs):
            _add_values(values, (tree * outputs + output) * size, leaves, scores, output)
