"""An inverted-file index: dense rows sorted into k-means cells, and queries sorted into groups.

Queries from the same cell search together as a group. An exact search visits every cell that could
hold a neighbour. An approximate one visits ("probes") only the cells that the group votes for.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._graph import scan
from manifit._graph.codes import GROUP, Codes, codes_of, no_codes
from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_spans

CELL_ROWS = 128
# Cells need only be compact, so k-means takes a few steps on a few rows for each cell.
_TRAINING_ROWS, _KMEANS_STEPS = 24, 3
_FIRST_PROBES = 16  # An exact search starts with these, so that its limits tighten early.
_TASK_WORK = 5e8  # multiplications
# With this many cells, comparing every row with every centre would cost more than the search.
_MANY_CELLS = 1000
_CENTRES_IN_A_CELL, _CENTRE_PROBES = 48, 6
_CANDIDATES_PER_PROBE, _FEWEST_CANDIDATES = 8, 128


class Cells(NamedTuple):
    """The rows, sorted by cell. Cell c holds ``rows[starts[c] : starts[c + 1]]``."""

    rows: Array
    row_ids: Array  # each sorted row's number in the caller's order
    starts: Array
    centres: Array
    radii: Array
    codes: Codes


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
) -> Found:
    """Return the neighbours found in ``probes`` cells for each group. None searches exactly.

    Given a ``most_cost``, each group probes the cells within it, and ``probes`` is only their mean.
    """
    found, count = empty_result(len(queries), k), len(cells.centres)
    work = GROUP * cells.rows.size * (probes or count) / count
    size = int(np.clip(_TASK_WORK / work, 1, 256))
    fewest = 1 if most_cost else min(probes or _FIRST_PROBES, count)
    plan = (fewest, most_cost, probes is None)
    index = cells[:-1], tuple(cells.codes), _candidate_cells(cells, k, probes)
    arrays = (queries, own, tuple(groups), *index)
    parallel_spans(scan.scan, len(groups.starts) - 1, size, *arrays, *plan, tuple(found))
    return found


def _candidate_cells(cells: Cells, k: int, probes: int | None) -> Array:
    """Return, for each cell, the cells that its groups vote among; or else one row of them all."""
    count = len(cells.centres)
    wanted = max(_CANDIDATES_PER_PROBE * (probes or count), _FEWEST_CANDIDATES)
    if count >= max(_MANY_CELLS, 4 * wanted):
        nearby = _nearest_centres(cells.centres, cells.centres, wanted).indices
        if np.diff(cells.starts)[nearby].sum(axis=1).min() > k:
            return nearby
    return np.arange(count, dtype=np.int32)[None]


def consecutive_groups(count: int) -> Groups:
    """Return groups that take ``count`` queries in their given order."""
    starts = np.append(np.arange(0, count, GROUP), count)
    return Groups(np.arange(count), starts, np.zeros(len(starts) - 1, np.int64))


def brute_force(queries: Array, own: Array, X: Array, k: int) -> Found:
    """Return exact neighbours, by treating all the rows as one cell."""
    radius = np.array([np.inf], X.dtype)
    one_cell = Cells(X, np.arange(len(X)), np.array([0, len(X)]), X[:1], radius, no_codes(X))
    return search_cells(queries, own, consecutive_groups(len(queries)), one_cell, k)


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


def _order_by_cell(nearest_centres: Found) -> tuple[Array, Array]:
    """Return the rows' order by cell and then by next nearest cell, and their cells in it."""
    numbers = nearest_centres.indices
    order = np.lexsort(numbers.T[::-1].astype(np.min_scalar_type(numbers.max())))  # by radix
    return order, numbers[:, 0].astype(np.int64)[order]


def _sorted_into_cells(X: Array, centres: Array, nearest_centres: Found) -> Cells:
    order, cell = _order_by_cell(nearest_centres)
    squares = np.zeros(len(centres), np.float32)
    np.maximum.at(squares, nearest_centres.indices[:, 0], nearest_centres.squared[:, 0])
    starts, rows = np.searchsorted(cell, np.arange(len(centres) + 1)), np.empty_like(X)
    parallel_spans(lambda a, b: X.take(order[a:b], 0, rows[a:b], "clip"), len(X), 1 << 15)
    radii = np.sqrt(squares).astype(X.dtype)
    return Cells(rows, order, starts, centres, radii, codes_of(rows, centres, cell))


def _grouped(nearest_centres: Found) -> Groups:
    """Return groups of queries. None spans two cells, since its members share their probes."""
    order, cell = _order_by_cell(nearest_centres)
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
    centres = _kmeans(X, min(len(X) // CELL_ROWS, int(most)), rng)
    nearest_centres = _close_centres(X, centres, rng)
    groups = _grouped(nearest_centres if queries is X else _close_centres(queries, centres, rng))
    return groups, _sorted_into_cells(X, centres, nearest_centres)
