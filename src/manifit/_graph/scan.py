"""Kernels that compare a group of queries with cells of rows and keep each query's nearest.

Each query takes one lane of a vector, and rows are broadcast against it. Distances come from
differences, never from ``|x|² + |y|² - 2xy``, so data far from the origin loses nothing. Rows that
their ``codes`` rule out are skipped.
"""

import numpy as np

from manifit._graph.codes import GROUP, encode_queries, list_candidates
from manifit._graph.shortlists import ROW_BITS, RUN, cut_back, key_distance, pack_key, write_least
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import (
    at_most,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    sqrt,
    store,
    total,
    zeros,
)

_BATCH = 96  # rows between looks at the limits; a multiple of the 6 that are compared at once
_PLAIN_VISITS = 3  # In the first few cells, most rows are near enough to one query or another.


@subkernel
def _fill_tile(queries: Array, members: Array, tile: Array) -> None:
    """Copy a group's queries into the columns of ``tile``. Spare lanes repeat the last one."""
    for lane in range(GROUP):
        query = queries[members[min(lane, len(members) - 1)]]
        ahead = members[min(lane + 4, len(members) - 1)] * len(query)
        for j in range(0, min(len(query), 128), 16):
            prefetch(queries, ahead + j)
        for j in range(len(query)):
            tile[j, lane] = query[j]


@subkernel
def _squared_distances(tile: Array, rows: Array, picks: Array, count: int, out: Array) -> None:
    """Write the squared distances from the tile's queries to ``rows[picks[:count]]`` in ``out``.

    Six rows are compared at once, so ``out`` needs five spare rows at its end.
    """
    last = count - 1
    for r in range(0, count, 6):
        x0, x1 = rows[picks[r]], rows[picks[min(r + 1, last)]]
        x2, x3 = rows[picks[min(r + 2, last)]], rows[picks[min(r + 3, last)]]
        x4, x5 = rows[picks[min(r + 4, last)]], rows[picks[min(r + 5, last)]]
        s0 = s1 = s2 = s3 = s4 = s5 = zeros(tile, GROUP)
        # Only consecutive rows are worth fetching ahead.
        ahead, step = (picks[r] + 12) * len(tile), 6 if picks[last] - picks[0] == last else 0
        for j in range(len(tile)):
            prefetch(rows, ahead + step * j)
            q = load(tile, j * GROUP, GROUP)
            d0, d1, d2 = q - x0[j], q - x1[j], q - x2[j]
            s0, s1, s2 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2
            d3, d4, d5 = q - x3[j], q - x4[j], q - x5[j]
            s3, s4, s5 = s3 + d3 * d3, s4 + d4 * d4, s5 + d5 * d5
        at = r * GROUP
        store(out, at, s0)
        store(out, at + GROUP, s1)
        store(out, at + 2 * GROUP, s2)
        store(out, at + 3 * GROUP, s3)
        store(out, at + 4 * GROUP, s4)
        store(out, at + 5 * GROUP, s5)


@kernel(allocates=True)
def cell_costs(queries: Array, members: Array, centres: Array) -> Array:
    """Return the cost of each cell for one group of queries, as ``scan`` reckons it."""
    tile = np.empty((queries.shape[1], GROUP), queries.dtype)
    to_centres = np.empty((len(centres) + 5, GROUP), queries.dtype)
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
    _fill_tile(queries, members, tile)
    _squared_distances(tile, centres, nearby, len(nearby), to_centres)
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
    picks: Array,
    size: int,
    row_ids: Array,
    own: Array,
    lists: tuple[Array, Array, Array, int],
) -> None:
    """Offer the rows ``picks[:size]``, at the squared distances in ``batch``, to each query's list.

    ``lists`` has the keys, with an equal part for each query; how many each has; the squared
    distance beyond which it wants no more; and the number that it needs.
    """
    keys, counts, limits, k = lists
    stride = len(keys) // GROUP
    for r in range(np.uint64(size)):
        hits = at_most(load(batch, r * np.uint64(GROUP), GROUP), load(limits, 0, GROUP))
        while hits:
            lane, row = np.uint64(lowest_bit(hits)), row_ids[np.uint64(picks[r])]
            hits &= hits - 1
            at, count = np.int64(lane) * stride, counts[lane]
            keys[np.uint64(at + count)] = pack_key(batch[r, lane], row)
            count += row != own[lane]
            if count == stride - RUN:
                end, greatest = cut_back(keys, at, at + count, k)
                # The margin lets a float64 tie through, though its key was rounded down.
                count, limits[lane] = end - at, key_distance(greatest) * (1 + 2e-7)
            counts[lane] = count


@kernel(allocates=True)
def scan(
    start: int,
    stop: int,
    queries: Array,
    own_rows: Array,
    groups: tuple[Array, Array, Array],
    cells: tuple[Array, Array, Array, Array, Array],
    codes: tuple[Array, Array],
    candidates: Array,
    fewest_probes: int,
    most_cost: float,
    exhaustive: bool,
    found: tuple[Array, Array],
) -> None:
    """Write the nearest rows and their squared distances, ascending, for a span of groups.

    A group probes the best of its home cell's ``candidates``, of which all cells may share one row:
    those that cost up to ``most_cost``, and at least ``fewest_probes``. If ``exhaustive``, it goes
    on to every other that the triangle inequality cannot rule out. No query finds its entry in
    ``own_rows``.
    """
    members, group_starts, homes = groups
    indices, squared = found
    rows, row_ids, cell_starts, centres, radii = cells
    k, width = indices.shape[1], candidates.shape[1]
    tile = np.empty((rows.shape[1], GROUP), rows.dtype)
    to_centres = np.empty((width + 5, GROUP), rows.dtype)
    batch, picks = np.empty((_BATCH, GROUP), rows.dtype), np.empty(_BATCH + 3, np.int32)
    query_words = np.empty((codes[0].shape[1] - 1, GROUP), np.int32)
    query_codes = query_words, np.empty((3, GROUP), rows.dtype)
    limits, costs = np.empty(GROUP, rows.dtype), np.empty(width, np.float32)
    stride = 2 * k + 4 + RUN
    keys, nearest = np.empty(GROUP * stride, np.int64), np.empty(k + 1, np.int64)
    by_cost, best = np.empty(width + RUN, np.int64), np.empty(width + 1, np.int64)
    own, counts = np.empty(GROUP, np.int64), np.empty(GROUP, np.int64)
    for g in range(start, stop):
        group = members[group_starts[g] : group_starts[g + 1]]
        nearby = candidates[homes[g] if len(candidates) > 1 else 0]
        _cell_costs(queries, group, centres, nearby, tile, to_centres, costs)
        probes = 0
        for cell in range(width):
            by_cost[cell] = pack_key(costs[cell], cell)
            probes += costs[cell] <= most_cost
        probes = max(probes, fewest_probes)
        write_least(by_cost, np.int64(0), width, best[: probes + 1])
        for lane in range(GROUP):
            counts[lane] = 0
            limits[lane] = np.inf if lane < len(group) else -1
            own[lane] = own_rows[group[min(lane, len(group) - 1)]]
        for visit in range(probes + width):
            cell = best[visit] & ROW_BITS if visit < probes else visit - probes
            if visit >= probes and not exhaustive and _fewest_found(counts, len(group)) >= k:
                break
            # Spare lanes have a negative limit. Its root is NaN, which fails every comparison.
            reach = (sqrt(load(limits, 0, GROUP)) + radii[nearby[cell]]) * 1.0001
            if costs[cell] >= 0 and at_most(load(to_centres, cell * GROUP, GROUP), reach * reach):
                first, last = cell_starts[nearby[cell]], cell_starts[nearby[cell] + 1]
                by_codes = len(codes[0]) > 0 and visit >= _PLAIN_VISITS
                if by_codes:
                    encode_queries(tile, centres[nearby[cell]], to_centres[cell], query_codes)
                for at in range(first, last, _BATCH):
                    size = min(_BATCH, last - at)
                    if by_codes:
                        size = list_candidates(query_codes, codes, at, at + size, limits, picks)
                    else:
                        for r in range(size):
                            picks[r] = at + r
                    _squared_distances(tile, rows, picks, size, batch)
                    _offer(batch, picks, size, row_ids, own, (keys, counts, limits, k))
            costs[cell] = -1  # visited
        for lane in range(len(group)):
            write_least(keys, lane * stride, lane * stride + counts[lane], nearest)
            for slot in range(k):
                indices[group[lane], slot] = nearest[slot] & ROW_BITS
                squared[group[lane], slot] = key_distance(nearest[slot])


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
