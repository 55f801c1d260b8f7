"""Rows that their codes could not rule out, and whose distances are yet to be measured.

Most of the rows that are within a query's limit at first are overtaken by nearer ones later. So
each waits in a list, with the lower bound of its squared distance. A full list is *pruned*: if k
bounds are within some level, then so are k distances, but for the bounds' error, and that gives a
new limit. Rows are measured only at the end, or when the bounds are too loose to make room.
"""

from typing import NamedTuple

import numpy as np

from manifit._graph.codes import STEP
from manifit._graph.shortlists import Lists, pack_key, tighten
from manifit._graph.tiles import four_distances
from manifit._runtime.arrays import Array
from manifit._runtime.byte_products import append_lanes, append_set_bits
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import (
    at_most,
    count_at_most,
    greatest,
    least,
    load,
    maximum,
    minimum,
    prefetch,
    store,
    zeros,
)

_RUN = 32  # Bounds are counted this many at a time.
SPARE = STEP + _RUN  # the slots of a list beyond those that make it full
_MOST_TURNS = 6  # A level need not be the least that would do, and ties can make that slow to find.


class Pending(NamedTuple):
    """A list for each query of a group."""

    bounds: Array
    places: Array  # among the rows that are sorted by cell
    counts: Array
    errors: Array  # the most by which a distance in each list can exceed its bound
    squared: Array  # room for the distances of one list


@subkernel
def add_rows(
    pending: Pending, query: np.uint64, bounds: Array, plus: float, first: int, limit: float
) -> None:
    """Add the rows from the ``first`` on, if ``bounds + plus`` is within the limit."""
    start = np.int64(query) * pending.bounds.shape[1]
    end, limits = start + pending.counts[query], zeros(bounds, 8) + limit
    for at in range(0, len(bounds), 16):
        low, high = load(bounds, at, 8) + plus, load(bounds, at + 8, 8) + plus
        low_bits, high_bits = at_most(low, limits), at_most(high, limits)
        append_lanes(pending.bounds, end, low_bits, low)
        end = append_set_bits(pending.places, end, low_bits, first + at)
        append_lanes(pending.bounds, end, high_bits, high)
        end = append_set_bits(pending.places, end, high_bits, first + at + 8)
    pending.counts[query] = end - start


@subkernel
def _level(bounds: Array, size: int, wanted: int) -> np.float32:
    """Return a level that ``wanted`` of ``bounds[:size]`` are within, or a few more."""
    store(bounds, size, zeros(bounds, _RUN) + np.nan)  # NaN fails every comparison.
    lows = highs = zeros(bounds, _RUN) + bounds[0]
    for at in range(0, size, _RUN):
        run = load(bounds, at, _RUN)
        lows, highs = minimum(run, lows), maximum(run, highs)
    low, high, under, over = least(lows), greatest(highs), 0, size
    # Interpolate between ``low``, which has ``under`` bounds within it, and ``high`` with ``over``.
    for _ in range(_MOST_TURNS):
        if over <= wanted + wanted // 8 + 1:
            break
        share = np.float32(wanted + wanted // 16 + 1 - under) / np.float32(over - under)
        level, count = low + (high - low) * share, 0
        for at in range(0, size, _RUN):
            count += count_at_most(load(bounds, at, _RUN), level)
        low, under = (level, count) if count < wanted else (low, under)
        high, over = (high, over) if count < wanted else (level, count)
    return high


@subkernel
def prune(pending: Pending, lists: Lists, query: np.uint64) -> None:
    """Lower a query's limit as far as its bounds allow, and drop the rows that are beyond it."""
    bounds, places, size = pending.bounds[query], pending.places[query], pending.counts[query]
    wanted = len(lists.nearest)  # That is k + 1, since one of the rows may be the query itself.
    if size < wanted:
        return
    level = _level(bounds, size, wanted) + pending.errors[query]
    lists.limits[query] = min(max(level, np.float32(0)), lists.limits[query])
    end, limits = 0, zeros(bounds, 8) + lists.limits[query]
    for at in range(0, size, 8):
        eight = load(bounds, at, 8)
        bits = at_most(eight, limits)
        append_lanes(bounds, end, bits, eight)
        end = append_lanes(places, end, bits, load(places, at, 8))
    pending.counts[query] = end


@subkernel
def measure(
    pending: Pending,
    lists: Lists,
    query: np.uint64,
    values: Array,
    own: int,
    rows: tuple[Array, Array, Array],
) -> None:
    """Move the pending rows of a query with these ``values`` to its list, all but its ``own``."""
    (row_values, row_ids, tail), places, keys = rows, pending.places[query], lists.keys[query]
    size, count, width = pending.counts[query], lists.counts[query], row_values.shape[1]
    if size == 0:
        return
    for at in range(np.uint64(size)):
        prefetch(row_ids, places[at])
        for j in range(0, min(width, 64), 16):
            prefetch(row_values, places[at] * width + j)
    for spare in range(3):
        places[np.uint64(size + spare)] = places[0]
    for at in range(0, size, 4):
        picks = places[at : at + 4]
        four = np.int64(picks[0]), np.int64(picks[1]), np.int64(picks[2]), np.int64(picks[3])
        store(pending.squared, at, four_distances(values, row_values, four, tail))
    for at in range(np.uint64(size)):
        row = row_ids[np.uint64(places[at])]
        if row != own:
            keys[np.uint64(count)] = pack_key(pending.squared[at], row)
            count += 1
    lists.counts[query], pending.counts[query], pending.errors[query] = count, 0, 0
    if count >= len(lists.nearest) - 1:
        tighten(lists, query)
