"""A search of cells through their ``codes``, in which each query chooses its own cells.

A cell's *cost* for a query is the squared distance of its centre, over that of the query's third
nearest centre. A group of queries goes over the cells in rounds of rising cost, so that their
limits tighten early. A cell is compared with all the queries that want it at once, while its codes
are in the cache.

The rounds take each query's nearest cell, its next two, and those up to a given cost. A last round
takes all that the tests of ``visits`` cannot rule out. It is only for an exact search, and for
queries that have found too few rows.
"""

import numpy as np
from scipy.spatial.distance import cdist

from manifit._graph.codes import QUERY_RUN, STEP, USUAL_SLACK, Codes, bound_error
from manifit._graph.pending import SPARE, Pending, measure, prune
from manifit._graph.shortlists import Lists, empty_lists, write_nearest
from manifit._graph.tiles import GROUP, fill_tile, squared_distances, tail_of
from manifit._graph.visits import (
    ANCHORS,
    Group,
    Visit,
    mark_visitors,
    squared_distance,
    visit_cell,
)
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import aligned_zeros, load, maximum, minimum, store, zeros
from manifit._runtime.threads import parallel_spans

_ROUNDS = 4
_EARLY_COST = 1.3  # Before its last round, an exact search goes up to this cost.
_FEWEST_FOR_ANCHORS = 96  # A smaller group would not repay them.
_TINY = 1e-30  # A query may lie on its third nearest centre, and costs must not divide by zero.

Arrays = tuple[Array, ...]


def cell_costs(queries: Array, centres: Array) -> Array:
    """Return the cost of each cell for each query."""
    third = min(2, len(centres) - 1)

    def of_span(start: int, stop: int) -> Array:
        squared = cdist(queries[start:stop], centres, "sqeuclidean")
        return squared / np.partition(squared, third, axis=1)[:, third, None].clip(_TINY)

    return np.concatenate(parallel_spans(of_span, len(queries), 128))


def scan(
    start: int,
    stop: int,
    queries: Array,
    own_rows: Array,
    groups: Arrays,
    cells: Arrays,
    codes: Codes,
    candidates: Array,
    most_cost: float | None,
    found: tuple[Array, Array],
) -> None:
    """Write the nearest rows and their squared distances, ascending, for a span of groups.

    The queries choose among their home cell's ``candidates``, of which all cells may share one row.
    With no ``most_cost`` the search is exact. No query finds its entry in ``own_rows``.
    """
    # A plan has the third round's cost, the bounds' slack and error, and whether it is exact.
    if most_cost is None:
        plan = _EARLY_COST, codes.slack, bound_error(2 * codes.slack), True
    else:
        plan = most_cost, USUAL_SLACK, bound_error(USUAL_SLACK), False
    tiles = -(-int(np.diff(groups[1][start : stop + 1]).max()) // GROUP)
    room = _room(queries, tiles, candidates.shape[1], found[0].shape[1])
    index = cells, codes[:-1], tail_of(queries), candidates
    _scan(start, stop, queries, own_rows, groups, *index, plan, *map(tuple, room), found)


def _room(queries: Array, tiles: int, cells: int, k: int) -> tuple[Group, Visit, Pending, Lists]:
    """Return the arrays that a thread works in."""
    size, columns, dtype = tiles * GROUP, queries.shape[1], queries.dtype
    width = -(-columns // QUERY_RUN) * QUERY_RUN
    slots = 2 * k + 32 + SPARE  # Pruning a full list then frees about half of it.
    group = Group(
        queries=aligned_zeros((size + ANCHORS, width), dtype),
        own=np.empty(size, np.int64),
        to_centres=aligned_zeros((tiles, cells + 2, GROUP), dtype),
        rounds=np.zeros((_ROUNDS + 1, size), dtype),
        anchors=np.arange(size, size + ANCHORS, dtype=np.int32),
        anchor_of=np.empty(tiles, np.int64),
        to_anchors=np.zeros(size, dtype),
        tile=aligned_zeros((columns, GROUP), dtype),
    )
    visit = Visit(
        centre=aligned_zeros((width,), dtype),
        visitors=np.empty(tiles, np.int64),
        encoded=np.empty(tiles, np.int64),
        words=np.zeros((size + ANCHORS, width // 4), np.int32),
        terms=np.zeros((2, size + ANCHORS), np.float32),
        needs=np.zeros((2, size), dtype),
        extents=np.empty(ANCHORS, dtype),
        active=np.empty((2, size + 8), np.int32),
        sums=aligned_zeros((4, STEP), np.int32),
        bounds=aligned_zeros((4, STEP), np.float32),
    )
    pending = Pending(
        bounds=np.empty((size, slots), np.float32),
        places=np.empty((size, slots), np.int32),
        counts=np.zeros(size, np.int64),
        errors=np.zeros(size, np.float32),
        squared=np.empty(slots, dtype),
    )
    return group, visit, pending, empty_lists(size + ANCHORS, k, 2 * k + slots, dtype)


@kernel
def _scan(
    start: int,
    stop: int,
    queries: Array,
    own_rows: Array,
    groups: Arrays,
    cells: Arrays,
    codes: Arrays,
    tail: Array,
    candidates: Array,
    plan: tuple[float, int, float, bool],
    group_room: Arrays,
    visit_room: Arrays,
    pending_room: Arrays,
    lists_room: Arrays,
    found: tuple[Array, Array],
) -> None:
    group, visit = Group(*group_room), Visit(*visit_room)
    pending, lists = Pending(*pending_room), Lists(*lists_room)
    (everyone, group_starts, homes), (most_cost, slack, error, is_exact) = groups, plan
    values, row_ids, cell_starts, centres, radii = cells
    rows = values, row_ids, tail
    for g in range(start, stop):
        members = everyone[group_starts[g] : group_starts[g + 1]]
        nearby = candidates[homes[g] if len(candidates) > 1 else 0]
        _plan_rounds(queries, members, centres, nearby, most_cost, group)
        for q in range(len(group.own)):
            lists.counts[q], lists.limits[q] = 0, np.inf if q < len(members) else -1
            group.own[q] = own_rows[members[min(q, len(members) - 1)]]
        tiles = (len(members) + GROUP - 1) // GROUP
        for turn in range(_ROUNDS):
            has_anchors = turn == _ROUNDS - 1 and is_exact and len(members) >= _FEWEST_FOR_ANCHORS
            if has_anchors:
                _place_anchors(group, len(members))
            for place in range(len(nearby)):
                at = nearby[place]
                if mark_visitors(group, tiles, turn, place, radii[at], lists.limits, visit):
                    cell = at, place, centres[at], cell_starts[at]
                    how = tiles, slack, error, has_anchors
                    visit_cell(cell, how, codes, rows, group, visit, pending, lists)
            if turn >= _ROUNDS - 2 and _settle(len(members), is_exact, rows, group, pending, lists):
                break
        for q in range(len(members)):
            write_nearest(lists, q, found, members[q])


@subkernel
def _plan_rounds(
    queries: Array, members: Array, centres: Array, nearby: Array, most_cost: float, group: Group
) -> None:
    """Copy the group's queries, and find their distances from the centres and the rounds' ends."""
    for at in range(0, len(members), GROUP):
        to_centres = group.to_centres[at // GROUP]
        fill_tile(queries, members[at : at + GROUP], group.tile)
        squared_distances(group.tile, centres, nearby, len(nearby), to_centres)
        first = second = third = zeros(to_centres, GROUP) + np.inf
        for place in range(len(nearby)):
            squared = load(to_centres, place * GROUP, GROUP)
            third = minimum(third, maximum(second, squared))
            second = minimum(second, maximum(first, squared))
            first = minimum(first, squared)
        store(group.rounds[0], at, zeros(to_centres, GROUP) - 1)
        store(group.rounds[1], at, first)
        store(group.rounds[2], at, third)
        store(group.rounds[3], at, maximum(third, _TINY) * most_cost)
    for q in range(len(members)):
        query = queries[members[q]]
        for j in range(len(query)):
            group.queries[q, j] = query[j]


@subkernel
def _place_anchors(group: Group, size: int) -> None:
    """Put an anchor at the mean of each quarter of the group's tiles."""
    tiles = (size + GROUP - 1) // GROUP
    for anchor in range(ANCHORS):
        first, last = tiles * anchor // ANCHORS, tiles * (anchor + 1) // ANCHORS
        start, stop = first * GROUP, min(last * GROUP, size)
        mean = group.queries[group.anchors[anchor]]
        for j in range(len(mean)):
            mean[j] = 0
        for q in range(start, stop):
            for j in range(len(mean)):
                mean[j] += (group.queries[q, j] - mean[j]) / np.float32(q - start + 1)
        for q in range(start, stop):
            group.anchor_of[q // GROUP] = anchor
            group.to_anchors[q] = squared_distance(group.queries[q], mean)


@subkernel
def _settle(
    size: int,
    is_exact: bool,
    rows: tuple[Array, Array, Array],
    group: Group,
    pending: Pending,
    lists: Lists,
) -> bool:
    """Measure the pending rows, and return whether no query needs the last round."""
    is_done = True
    for q in range(np.uint64(size)):
        prune(pending, lists, q)
        measure(pending, lists, q, group.queries[q], group.own[q], rows)
        goes_on = is_exact or lists.counts[q] < len(lists.nearest) - 1
        group.rounds[_ROUNDS, q] = np.inf if goes_on else -1
        is_done &= not goes_on
    return is_done
