"""A group's visit to one cell, for the kernel of ``coded_scan``.

The cell is taken a few blocks at a time. With q and x measured from its centre, a query whose limit
is r² skips the blocks that either of two tests rules out:

    |q| - |x| > r        the triangle inequality, which works since the rows are sorted by |x|
    (q - x)·a > r|a|     the same along the direction of an *anchor* a, the mean of nearby queries

In many dimensions a cell is much thinner along one direction than its radius. So the second test
rules out far more, at the price of comparing the group's four anchors with the blocks.
"""

from typing import NamedTuple

import numpy as np

from manifit._graph.codes import (
    STEP,
    bound_four,
    encode_query,
    fetch_blocks,
    greatest_product,
    multiply_four,
)
from manifit._graph.pending import SPARE, Pending, add_rows, measure, prune
from manifit._graph.shortlists import Lists
from manifit._graph.tiles import GROUP, ROUNDING
from manifit._runtime.arrays import Array
from manifit._runtime.byte_products import append_set_bits
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import at_most, load, lowest_bit, sqrt, store, zeros

ANCHORS = 4
_BLOCKS = STEP // GROUP


class Group(NamedTuple):
    """The queries that search together."""

    queries: Array  # padded with zeros, and followed by the anchors
    own: Array  # the row that each must not find
    to_centres: Array  # the squared distances, by tile, cell and lane
    rounds: Array  # the squared distances of centres at which each query's rounds start and stop
    anchors: Array  # their numbers among ``queries``
    anchor_of: Array  # each tile's anchor
    to_anchors: Array  # each query's squared distance from its anchor
    tile: Array  # room for one tile of the queries


class Visit(NamedTuple):
    """What is known of the cell at hand."""

    centre: Array  # padded with zeros
    visitors: Array  # a bit for each query, by tile
    encoded: Array  # the same for those that have their codes
    words: Array  # of each query's code
    terms: Array  # each query's |q|² and |q|
    needs: Array  # the least |x|, and the least 2x·a, that put a row within each query's reach
    extents: Array  # the greatest 2x·a in the blocks at hand, for each anchor
    active: Array  # the queries that can reach those blocks, and those of them that need a code
    sums: Array  # of four queries and those blocks
    bounds: Array  # of the same


@subkernel
def squared_distance(first: Array, second: Array) -> float:
    """Return the squared distance between two rows."""
    total = first.dtype.type(0)
    for j in range(len(first)):
        total += (first[j] - second[j]) * (first[j] - second[j])
    return total


@subkernel
def mark_visitors(
    group: Group, tiles: int, turn: int, place: int, radius: float, limits: Array, visit: Visit
) -> bool:
    """Mark the queries that visit a cell in this round, and return whether there are any."""
    starts, stops, anyone = group.rounds[turn], group.rounds[turn + 1], 0
    for tile in range(np.uint64(tiles)):
        at, squared = np.int64(tile) * GROUP, load(group.to_centres[tile], place * GROUP, GROUP)
        bits = at_most(squared, load(stops, at, GROUP))
        if bits:
            # Spare lanes have a negative limit. Its root is NaN, which fails every comparison.
            needs = sqrt(squared) * (1 / ROUNDING) - sqrt(load(limits, at, GROUP)) * ROUNDING
            store(visit.needs[0], at, needs)
            bits &= at_most(needs, zeros(limits, GROUP) + radius)
            bits &= ~at_most(squared, load(starts, at, GROUP))
        visit.visitors[tile], visit.encoded[tile] = bits, 0
        anyone |= bits
    return anyone != 0


@subkernel
def visit_cell(
    cell: tuple[int, int, Array, int],
    plan: tuple[int, int, float, bool],
    codes: tuple[Array, ...],
    rows: tuple[Array, Array, Array],
    group: Group,
    visit: Visit,
    pending: Pending,
    lists: Lists,
) -> None:
    """Add a cell's rows to the pending lists of the visitors whose limits they may be within.

    ``cell`` has its number, its place among the group's cells, its centre and its first row.
    ``plan`` has the number of tiles, the bounds' slack and error, and whether anchors are used.
    """
    (number, place, centre, first_row), (tiles, slack, error, has_anchors) = cell, plan
    words, terms, radii, starts = codes
    fetch_blocks(words, terms, starts[number], starts[number] + _BLOCKS // 2)
    for j in range(len(centre)):
        visit.centre[j] = centre[j]
    if has_anchors:
        _encode_anchors(group, tiles, place, lists.limits, visit)
    for first in range(starts[number], starts[number + 1], _BLOCKS):
        last, radius = min(first + _BLOCKS, starts[number + 1]), np.float32(0)
        row = first_row + (first - starts[number]) * GROUP
        step_words, step_terms = words[first:last], terms[first:last]
        for block_radius in radii[first:last]:
            radius = max(radius, block_radius)
        if has_anchors:
            fetch_blocks(words, terms, last, last + _BLOCKS)
            multiply_four(visit.words, group.anchors, step_words, slack, visit.sums)
            for i in range(ANCHORS):
                length = visit.terms[1, group.anchors[i]]
                visit.extents[i] = greatest_product(visit.sums[i], step_terms, length)
        size = _list_active(group, tiles, place, radius, has_anchors, visit)
        for at in range(0, size, 4):
            if at < 4 * _BLOCKS:  # Later blocks are fetched one by one, between the products.
                ahead = last + has_anchors * _BLOCKS + at // 4
                fetch_blocks(words, terms, ahead, ahead + 1)
            four = visit.active[0, at : at + 4]
            multiply_four(visit.words, four, step_words, slack, visit.sums)
            hits = bound_four(visit.terms, four, lists.limits, visit.sums, step_terms, visit.bounds)
            hits &= (1 << min(size - at, 4)) - 1  # Spare queries are dropped.
            while hits:
                hit = np.uint64(lowest_bit(hits))
                hits &= hits - 1
                q, bounds = np.uint64(four[hit]), visit.bounds[hit][: (last - first) * GROUP]
                extent = visit.terms[1, q] + radius
                pending.errors[q] = max(pending.errors[q], np.float32(error) * extent * extent)
                add_rows(pending, q, bounds, visit.terms[0, q], row, lists.limits[q])
                if pending.counts[q] >= pending.bounds.shape[1] - SPARE:
                    _make_room(q, group, rows, pending, lists)


@subkernel
def _make_room(
    query: np.uint64, group: Group, rows: tuple[Array, Array, Array], pending: Pending, lists: Lists
) -> None:
    """Prune a query's full list, and measure its rows if that frees less than a fifth of it."""
    prune(pending, lists, query)
    if 5 * pending.counts[query] > 4 * (pending.bounds.shape[1] - SPARE):
        measure(pending, lists, query, group.queries[query], group.own[query], rows)


@subkernel
def _encode_anchors(group: Group, tiles: int, place: int, limits: Array, visit: Visit) -> None:
    """Encode the anchors, and find what ``2x·a`` each query needs."""
    for anchor in group.anchors:
        squared = squared_distance(group.queries[anchor], visit.centre)
        out = visit.words, visit.terms
        encode_query(group.queries, np.uint64(anchor), visit.centre, squared, out)
    for tile in range(tiles):
        at, anchor = tile * GROUP, group.anchors[group.anchor_of[tile]]
        # The product 2q·a is |q|² + |a|² - |q - a|², and is rounded down here.
        squares = load(group.to_centres[tile], place * GROUP, GROUP) * (1 / ROUNDING)
        products = squares + visit.terms[0, anchor] - load(group.to_anchors, at, GROUP) * ROUNDING
        reach = sqrt(load(limits, at, GROUP)) * (2 * ROUNDING * visit.terms[1, anchor])
        store(visit.needs[1], at, products - reach)


@subkernel
def _list_active(
    group: Group, tiles: int, place: int, radius: float, has_anchors: bool, visit: Visit
) -> int:
    """List and encode the visitors that can reach the blocks at hand, and return their count."""
    radii, active, fresh = zeros(visit.needs, GROUP) + radius, visit.active[0], visit.active[1]
    size = to_encode = 0
    for tile in range(np.uint64(tiles)):
        at = np.int64(tile) * GROUP
        bits = visit.visitors[tile] & at_most(load(visit.needs[0], at, GROUP), radii)
        if has_anchors:
            extent = zeros(visit.needs, GROUP) + visit.extents[np.uint64(group.anchor_of[tile])]
            bits &= at_most(load(visit.needs[1], at, GROUP), extent)
        new = bits & ~visit.encoded[tile]
        visit.encoded[tile] |= bits
        for lane in range(0, GROUP, 8):
            size = append_set_bits(active, size, bits >> lane, at + lane)
        if new:
            for lane in range(0, GROUP, 8):
                to_encode = append_set_bits(fresh, to_encode, new >> lane, at + lane)
    for spare in range(3):
        active[np.uint64(size + spare)] = 0
    for query in fresh[:to_encode]:
        q = np.uint64(query)
        squared = group.to_centres[q // np.uint64(GROUP), np.uint64(place), q % np.uint64(GROUP)]
        encode_query(group.queries, q, visit.centre, squared, (visit.words, visit.terms))
    return size
