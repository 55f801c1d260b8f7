"""An inverted-file index: dense rows sorted into k-means cells, and queries sorted into groups.

Queries from the same cell search together as a group. An exact search visits every cell that could
hold a neighbour. An approximate one visits ("probes") only the nearer cells. Where the rows have
codes the kernel is that of ``coded_scan``, and otherwise it is that of ``scan``.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from manifit._graph import coded_scan, scan
from manifit._graph.codes import Codes, codes_of, suits_codes
from manifit._graph.tiles import GROUP, tail_of
from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_spans

CELL_ROWS = 128
_CODED_CELL_ROWS = 192  # Codes make a row cheaper to compare than a centre.
# Cells need only be compact, so k-means takes a few steps on a few rows for each cell.
_TRAINING_ROWS, _KMEANS_STEPS = 24, 3
_FIRST_PROBES = 16  # An exact search starts with these, so that its limits tighten early.
_TASK_WORK, _CODED_TASK_WORK = 5e8, 2.6e9  # multiplications
_CODED_GROUP = 256  # queries, which share the fetching of a cell's codes
_FEWEST_TASKS, _MOST_IN_A_TASK = 16, 2048  # The second counts queries.
_EXACT_SHARE = 0.2  # of the codes, that an exact search compares on typical data
# With this many cells, comparing every row with every centre would cost more than the search.
_MANY_CELLS = 600
_CENTRES_IN_A_CELL, _CENTRE_PROBES = 48, 6
_CANDIDATES_PER_PROBE, _FEWEST_CANDIDATES = 8, 128


class Cells(NamedTuple):
    """The rows, sorted by cell. Cell c holds ``rows[starts[c] : starts[c + 1]]``."""

    rows: Array
    row_ids: Array  # each sorted row's number in the caller's order
    starts: Array
    centres: Array
    radii: Array
    codes: Codes | None = None


class Found(NamedTuple):
    """Each query's nearest rows, and their squared distances in float32."""

    indices: Array
    squared: Array


class Groups(NamedTuple):
    """Queries that search together. Group g is ``members[starts[g] : starts[g + 1]]``."""

    members: Array
    starts: Array
    homes: Array  # each group's own cell


def empty_result(queries: int, k: int) -> Found:
    return Found(np.empty((queries, k), np.int32), np.empty((queries, k), np.float32))


def search_cells(
    queries: Array,
    own: Array,
    groups: Groups,
    cells: Cells,
    k: int,
    probes: int | None = None,
    most_cost: float = 0.0,
    *,
    as_if_coded: bool = False,
) -> Found:
    """Return the neighbours found in ``probes`` cells for each group. None searches exactly.

    Given a ``most_cost``, the cells within it are probed, and ``probes`` is only their mean number.
    """
    found, count = empty_result(len(queries), k), len(cells.centres)
    candidates = _candidate_cells(cells, k, probes)
    if cells.codes is not None:
        work = cells.rows.size * (probes / count if probes else _EXACT_SHARE)
        in_a_group, size = _coded_sizes(len(queries), work)
        groups = _merged(groups, in_a_group, by_home=len(candidates) > 1)
        coded = queries, own, tuple(groups), cells[:-1], cells.codes, candidates
        cost = max(most_cost, 1.0) if probes else None
        parallel_spans(coded_scan.scan, len(groups.homes), size, *coded, cost, tuple(found))
        return found
    work = GROUP * cells.rows.size * (probes or count) / count
    size = int(np.clip(_TASK_WORK / work, 1, 256))
    fewest = 1 if most_cost else min(probes or _FIRST_PROBES, count)
    tail = tail_of(queries) if as_if_coded else np.empty(0, queries.dtype)
    arrays = queries, own, tuple(groups), cells[:-1], tail, candidates
    plan = fewest, most_cost, probes is None
    parallel_spans(scan.scan, len(groups.homes), size, *arrays, plan, tuple(found))
    return found


def _coded_sizes(queries: int, work: float) -> tuple[int, int]:
    """Return the queries in a group and the groups in a task, given one query's multiplications."""
    in_a_task = min(_CODED_TASK_WORK / work, queries / _FEWEST_TASKS, _MOST_IN_A_TASK)
    in_a_group = min(GROUP * math.ceil(in_a_task / GROUP), _CODED_GROUP)
    return in_a_group, max(int(in_a_task / in_a_group), 1)


def _merged(groups: Groups, size: int, by_home: bool) -> Groups:
    """Return larger groups, of up to ``size`` queries. If ``by_home``, none spans two cells."""
    if not by_home:
        return consecutive_groups(len(groups.members), size)._replace(members=groups.members)
    place = np.arange(len(groups.homes)) - np.searchsorted(groups.homes, groups.homes)
    is_first = place % (size // GROUP) == 0
    return Groups(groups.members, groups.starts[np.append(is_first, True)], groups.homes[is_first])


def _candidate_cells(cells: Cells, k: int, probes: int | None) -> Array:
    """Return, for each cell, the cells that its queries choose among, or one row of them all."""
    count = len(cells.centres)
    wanted = max(_CANDIDATES_PER_PROBE * (probes or count), _FEWEST_CANDIDATES)
    if count >= 2 * wanted:
        nearby = _nearest_centres(cells.centres, cells.centres, wanted).indices
        if np.diff(cells.starts)[nearby].sum(axis=1).min() > k:
            return nearby
    return np.arange(count, dtype=np.int32)[None]


def consecutive_groups(count: int, size: int = GROUP) -> Groups:
    """Return groups that take ``count`` queries in their given order."""
    starts = np.append(np.arange(0, count, size), count)
    return Groups(np.arange(count), starts, np.zeros(len(starts) - 1, np.int64))


def brute_force(
    queries: Array, own: Array, X: Array, k: int, *, as_if_coded: bool = False
) -> Found:
    """Return exact neighbours, by treating all the rows as one cell.

    If ``as_if_coded``, the distances are rounded as they are in a search through codes.
    """
    radius = np.array([np.inf], X.dtype)
    one_cell = Cells(X, np.arange(len(X)), np.array([0, len(X)]), X[:1], radius)
    groups = consecutive_groups(len(queries))
    return search_cells(queries, own, groups, one_cell, k, as_if_coded=as_if_coded)


def _nearest_centres(queries: Array, centres: Array, count: int = 2) -> Found:
    """Return the ``count`` cell centres that are nearest to each query."""
    return brute_force(queries, np.full(len(queries), -1), centres, min(count, len(centres)))


def _close_centres(queries: Array, centres: Array, rng: np.random.Generator) -> Found:
    """Return two centres for each query. They are its nearest, or nearly so if there are many."""
    if len(centres) < _MANY_CELLS:
        return _nearest_centres(queries, centres)
    coarse = _kmeans(centres, len(centres) // _CENTRES_IN_A_CELL, rng)
    cells = _sorted_into_cells(centres, coarse, _nearest_centres(centres, coarse))
    groups = _grouped(_nearest_centres(queries, coarse))
    return search_cells(queries, np.full(len(queries), -1), groups, cells, 2, _CENTRE_PROBES)


def _kmeans(X: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the centres of up to ``count`` cells."""
    sample = X[rng.choice(len(X), count * _TRAINING_ROWS, replace=False)]
    centres = sample[:count]
    for _ in range(_KMEANS_STEPS):
        assigned = _close_centres(sample, centres, rng).indices[:, 0]
        _, cell, sizes = np.unique(assigned, return_inverse=True, return_counts=True)
        shares = (1 / sizes[cell]).astype(X.dtype)
        centres = sparse.csr_array((shares, (cell, np.arange(len(sample))))) @ sample
    return centres


def _order_by_cell(cell: Array, within: Array) -> tuple[Array, Array]:
    """Return the rows' order by ``cell`` and then by ``within``, and their cells in that order."""
    keys = [key.astype(np.min_scalar_type(key.max())) for key in (within, cell)]
    order = np.lexsort(keys)  # Short keys are sorted by radix.
    return order, cell.astype(np.int64)[order]


def _sorted_into_cells(X: Array, centres: Array, nearest_centres: Found) -> Cells:
    """Return cells whose rows are sorted by their distance from the centre."""
    cell, squared = nearest_centres.indices[:, 0], nearest_centres.squared[:, 0]
    squares = np.zeros(len(centres), np.float32)
    np.maximum.at(squares, cell, squared)
    order, cell = _order_by_cell(cell, squared.view(np.uint32) >> 15)  # 16 bits are enough.
    starts, rows = np.searchsorted(cell, np.arange(len(centres) + 1)), np.empty_like(X)
    parallel_spans(lambda a, b: X.take(order[a:b], 0, rows[a:b], "clip"), len(X), 1 << 15)
    return Cells(rows, order, starts, centres, np.sqrt(squares).astype(X.dtype))


def _grouped(nearest_centres: Found) -> Groups:
    """Return groups of queries. None spans two cells, since its members share their probes."""
    order, cell = _order_by_cell(nearest_centres.indices[:, 0], nearest_centres.indices[:, -1])
    sizes = np.bincount(cell)
    place = np.arange(len(cell)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    starts = np.flatnonzero(place % GROUP == 0)
    return Groups(order, np.append(starts, len(cell)), cell[starts])


def groups_and_cells(
    queries: Array, X: Array, exact: bool, rng: np.random.Generator
) -> tuple[Groups, Cells]:
    """Cluster the rows, and return the queries in groups and the rows in cells."""
    # On very many rows the cells grow; sooner if every group is to look at every centre.
    most = (2 if exact else 8) * len(X) ** 0.5
    rows_in_a_cell = _CODED_CELL_ROWS if suits_codes(X) else CELL_ROWS
    centres = _kmeans(X, min(len(X) // rows_in_a_cell, int(most)), rng)
    # In the order of a tree's leaves, one group's rows are still in the cache for the next.
    centres = centres[KDTree(centres, leafsize=1).indices]
    nearest_centres = _close_centres(X, centres, rng)
    groups = _grouped(nearest_centres if queries is X else _close_centres(queries, centres, rng))
    cells = _sorted_into_cells(X, centres, nearest_centres)
    codes = codes_of(cells.rows, cells.starts, centres) if suits_codes(X) else None
    return groups, cells._replace(codes=codes)
