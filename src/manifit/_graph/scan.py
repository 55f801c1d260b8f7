"""Kernels that compare a group of queries with cells of rows and keep each query's nearest.

The queries of a group share a tile, so they vote on which cells to visit. These kernels serve rows
that have no codes, and searches that are too small for an index.
"""

import numpy as np

from manifit._graph.shortlists import (
    ROW_BITS,
    RUN,
    Lists,
    empty_lists,
    pack_key,
    room_for,
    tighten,
    write_least,
    write_nearest,
)
from manifit._graph.tiles import GROUP, ROUNDING, fill_tile, four_distances, squared_distances
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import (
    aligned_zeros,
    at_most,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
    store,
    total,
    zeros,
)

_BATCH = 96  # rows between looks at the limits; a multiple of the 3 that are compared at once

Arrays = tuple[Array, ...]


@kernel(allocates=True)
def cell_costs(queries: Array, members: Array, centres: Array) -> Array:
    """Return the cost of each cell for one group of queries, as ``scan`` reckons it."""
    tile = np.empty((queries.shape[1], GROUP), queries.dtype)
    to_centres = np.empty((len(centres) + 2, GROUP), queries.dtype)
    costs = np.empty(len(centres), np.float32)
    every = np.arange(len(centres), dtype=np.int32)
    _cell_costs(queries, members, centres, every, tile, to_centres, costs)
    return costs


@subkernel
def _cell_costs(
    queries: Array,
    members: Array,
    centres: Array,
    nearby: Array,
    tile: Array,
    to_centres: Array,
    costs: Array,
) -> None:
    """Let a group vote on the ``nearby`` cells: the lower a cost, the sooner it is worth a probe.

    A query's vote falls with the sixteenth power of a centre's distance, measured against its
    second nearest centre (the nearest may be the query itself).
    """
    fill_tile(queries, members, tile)
    squared_distances(tile, centres, nearby, len(nearby), to_centres)
    nearest = second = zeros(tile, GROUP) + 1e37
    for cell in range(len(nearby)):
        squared = load(to_centres, cell * GROUP, GROUP)
        second = minimum(second, maximum(nearest, squared))
        nearest = minimum(nearest, squared)
    second = maximum(second, 1e-30)
    for cell in range(len(nearby)):
        vote = maximum(second / maximum(load(to_centres, cell * GROUP, GROUP), second), 1e-4)
        vote *= vote
        vote *= vote
        costs[cell] = 1 / total(vote * vote)


@subkernel
def _offer(
    batch: Array,
    first: int,
    size: int,
    queries: tuple[Array, Array, Array],
    rows: tuple[Array, Array, Array],
    lists: Lists,
) -> None:
    """Offer each query ``size`` rows from the ``first``, at the squared distances in ``batch``."""
    (query_values, group, own), (values, row_ids, tail) = queries, rows
    margin = ROUNDING if len(tail) else 1
    for r in range(np.uint64(size)):
        at = first + np.int64(r)
        limits = load(lists.limits, 0, GROUP) * margin
        hits = at_most(load(batch, r * np.uint64(GROUP), GROUP), limits)
        while hits:
            lane, row = np.uint64(lowest_bit(hits)), row_ids[np.uint64(at)]
            hits &= hits - 1
            distance, count = batch[r, lane], lists.counts[lane]
            if len(tail):
                query = query_values[group[lane]]
                distance = least(four_distances(query, values, (at, at, at, at), tail))
            lists.keys[lane, np.uint64(count)] = pack_key(distance, row)
            if row != own[lane]:
                lists.counts[lane] = count + 1
                if count + 1 == lists.keys.shape[1] - RUN:
                    tighten(lists, lane)


@subkernel
def _limit_to_two(batch: Array, size: int, limits: Array) -> None:
    """Lower each limit to the second least distance in ``batch``, so that few rows are offered."""
    nearest = second = load(limits, 0, GROUP)
    for r in range(size):
        squared = load(batch, r * GROUP, GROUP)
        second = minimum(second, maximum(nearest, squared))
        nearest = minimum(nearest, squared)
    store(limits, 0, minimum(second * ROUNDING, load(limits, 0, GROUP)))


def scan(
    start: int,
    stop: int,
    queries: Array,
    own_rows: Array,
    groups: Arrays,
    cells: Arrays,
    tail: Array,
    candidates: Array,
    plan: tuple[int, float, bool],
    found: tuple[Array, Array],
) -> None:
    """Write the nearest rows and their squared distances, ascending, for a span of groups.

    A group probes the best of its home cell's ``candidates``, of which all cells may share one row.
    ``plan`` has the fewest to probe, the cost up to which to probe more, and whether to go on to
    every other that the triangle inequality cannot rule out. No query finds its entry in
    ``own_rows``. Unless ``tail`` is empty, the distances that are kept are ``four_distances``.
    """
    k, width, dtype = found[0].shape[1], candidates.shape[1], queries.dtype
    tiles = (aligned_zeros((size, GROUP), dtype) for size in (queries.shape[1], width + 2, _BATCH))
    order = np.empty(width + RUN, np.int64), np.empty(width + 1, np.int64), room_for(width)
    others = np.empty(width, np.float32), np.empty(_BATCH, np.int32), np.empty(GROUP, np.int64)
    room, lists = (*tiles, *order, *others), tuple(empty_lists(GROUP, k, 2 * k + 4, dtype))
    _scan(start, stop, queries, own_rows, groups, cells, tail, candidates, plan, room, lists, found)


@kernel
def _scan(
    start: int,
    stop: int,
    queries: Array,
    own_rows: Array,
    groups: Arrays,
    cells: Arrays,
    tail: Array,
    candidates: Array,
    plan: tuple[int, float, bool],
    room: Arrays,
    lists_room: Arrays,
    found: tuple[Array, Array],
) -> None:
    (members, group_starts, homes), (fewest_probes, most_cost, exhaustive) = groups, plan
    rows, row_ids, cell_starts, centres, radii = cells
    tile, to_centres, batch, by_cost, best, bits, costs, picks, own = room
    k, width, lists = found[0].shape[1], candidates.shape[1], Lists(*lists_room)
    counts, limits = lists.counts, lists.limits
    for g in range(start, stop):
        group = members[group_starts[g] : group_starts[g + 1]]
        nearby = candidates[homes[g] if len(candidates) > 1 else 0]
        _cell_costs(queries, group, centres, nearby, tile, to_centres, costs)
        probes = 0
        for cell in range(width):
            by_cost[cell] = pack_key(costs[cell], cell)
            probes += costs[cell] <= most_cost
        probes = max(probes, fewest_probes)
        write_least(by_cost, width, bits, best[: probes + 1])
        for lane in range(GROUP):
            counts[lane] = 0
            limits[lane] = np.inf if lane < len(group) else -1
            own[lane] = own_rows[group[min(lane, len(group) - 1)]]
        wants_two = k <= 2 and own_rows[group[0]] < 0  # as in the search for each row's cell
        for visit in range(probes + width):
            cell = best[visit] & ROW_BITS if visit < probes else visit - probes
            if visit >= probes and not exhaustive and _fewest_found(counts, len(group)) >= k:
                break
            # Spare lanes have a negative limit. Its root is NaN, which fails every comparison.
            reach = (sqrt(load(limits, 0, GROUP)) + radii[nearby[cell]]) * ROUNDING
            if costs[cell] >= 0 and at_most(load(to_centres, cell * GROUP, GROUP), reach * reach):
                first, last = cell_starts[nearby[cell]], cell_starts[nearby[cell] + 1]
                for at in range(first, last, _BATCH):
                    size = min(_BATCH, last - at)
                    for r in range(size):
                        picks[r] = at + r
                    squared_distances(tile, rows, picks, size, batch)
                    if wants_two:
                        _limit_to_two(batch, size, limits)
                    _offer(batch, at, size, (queries, group, own), (rows, row_ids, tail), lists)
            costs[cell] = -1  # visited
        for lane in range(len(group)):
            write_nearest(lists, lane, found, group[lane])


@subkernel
def _fewest_found(counts: Array, members: int) -> int:
    fewest = counts[0]
    for lane in range(members):
        fewest = min(fewest, counts[lane])
    return fewest


@kernel
def measure(
    start: int, stop: int, queries: Array, rows: Array, indices: Array, distances: Array
) -> None:
    """Recompute the kept distances in float64, and mend the order where rounding upset it."""
    for i in range(start, stop):
        for slot in range(indices.shape[1]):
            row = indices[i, slot]
            squared = 0.0
            for j in range(rows.shape[1]):
                squared += (queries[i, j] - rows[row, j]) ** 2
            distance, at = np.sqrt(squared), slot
            while at > 0 and distances[i, at - 1] > distance:
                distances[i, at], indices[i, at] = distances[i, at - 1], indices[i, at - 1]
                at -= 1
            distances[i, at], indices[i, at] = distance, row
