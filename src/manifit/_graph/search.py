"""Euclidean nearest neighbours of dense rows, exact or approximate, through the index of ``cells``.

A sample of exact searches shows the highest cost of a cell that an approximate search must probe.
A query among ill-defined cells then probes more of them than one in a clear clump. Wide rows are
searched through short sketches, if a sample shows that neighbours stay near in them.

An approximate result is accepted when its recall, on a fresh sample, is at least ``MIN_RECALL``.
Otherwise the search probes more cells, and in the end is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from manifit._graph import coded_scan, scan, sketch, underflow
from manifit._graph.cells import (
    CELL_ROWS,
    Cells,
    Found,
    Groups,
    brute_force,
    consecutive_groups,
    empty_result,
    groups_and_cells,
    search_cells,
)
from manifit._graph.codes import suits_codes
from manifit._runtime.arrays import Array, read_only
from manifit._runtime.threads import parallel_map, parallel_spans

MIN_RECALL = 0.95
# A sample measures recall to about 0.005, so aiming here keeps well above MIN_RECALL.
_TARGET_RECALL = 0.975
_SAMPLE = 512
_SPAN_VALUES = 1 << 20
# An exact search of this many multiplications takes about a tenth of a second on a core.
_CHEAP_WORK = 1e10
_FEW_DIMENSIONS = 4  # Up to here the triangle inequality rules out nearly every cell.
_SKETCH_TARGET_RECALL = 0.99  # It is higher because the search through cells loses a few more.


class Neighbors(NamedTuple):
    """Each query's nearest rows in ascending order, and the share of them that are right."""

    indices: Array
    distances: Array
    recall: float


def search(
    X: Array, queries: Array | None, k: int, method: str, rng: np.random.Generator
) -> Neighbors:
    """Return the ``k`` rows of ``X`` nearest to each query, or with none, to each of its rows."""
    # A row is not its own neighbour. A new query has no row to skip, which -1 marks.
    own = np.arange(len(X)) if queries is None else np.full(len(queries), -1)
    return _search(X, queries, own, k, method, rng)


def _search(
    X: Array, queries: Array | None, own: Array, k: int, method: str, rng: np.random.Generator
) -> Neighbors:
    """Search in the units that suit the largest value, and again where distances underflow."""
    exponent = _scale_exponent(X, queries)
    found = _search_scaled(X, queries, own, k, method, exponent, rng)
    targets = X if queries is None else queries
    lost = underflow.measure_again(targets, X, found.indices, found.distances, exponent)
    if len(lost):
        rows, lost_queries = underflow.without_huge_values(X, targets[lost], exponent)
        again = _search(rows, lost_queries, own[lost], k, "exact", rng)
        found.indices[lost], found.distances[lost] = again.indices, again.distances
    return found


def _search_scaled(
    X: Array,
    queries: Array | None,
    own: Array,
    k: int,
    method: str,
    exponent: int,
    rng: np.random.Generator,
) -> Neighbors:
    """Choose a way to search, and run it on the rows divided by ``2**exponent``."""
    X = _scaled(X, -exponent)
    targets = X if queries is None else _scaled(queries, -exponent)
    cheap = len(targets) * X.size <= _CHEAP_WORK or X.shape[1] <= _FEW_DIMENSIONS
    if method == "auto" and cheap:
        method = "exact"
    wide = X.shape[1] >= 4 * sketch.WIDTH and len(targets) >= 8 * _SAMPLE
    if len(X) < 16 * CELL_ROWS:
        found, recall = brute_force(targets, own, X, k), 1.0
    elif len(targets) < _SAMPLE:
        # A query gets the same bits here as it would among many others.
        found, recall = brute_force(targets, own, X, k, as_if_coded=suits_codes(X)), 1.0
    elif wide and method != "exact" and (quick := _through_sketches(targets, own, X, k, rng)):
        found, recall = quick
    else:
        groups, cells = groups_and_cells(targets, X, method == "exact", rng)
        if method == "exact":
            found, recall = search_cells(targets, own, groups, cells, k), 1.0
        else:
            found, recall = _approximate(targets, own, groups, cells, k, method, rng)
    indices = found.indices
    distances = found.squared if X.dtype == np.float32 else np.empty(indices.shape)

    def finish(start: int, stop: int) -> None:
        part = distances[start:stop]
        if X.dtype == np.float32:
            np.sqrt(part, out=part)
        else:
            scan.measure(start, stop, read_only(targets), read_only(X), indices, distances)
        _scale(part, exponent, part)

    parallel_spans(finish, len(targets), 2048)
    return Neighbors(indices, distances, recall)


def _scale_exponent(X: Array, queries: Array | None) -> int:
    """Return the power of two to divide by, so that squared distances just fit in float32."""

    def largest_in(start: int, stop: int, rows: Array) -> float:
        return max(rows[start:stop].max(), -rows[start:stop].min())

    parts, size = [X] if queries is None else [X, queries], _SPAN_VALUES // X.shape[1] + 1
    largest = max(max(parallel_spans(largest_in, len(part), size, part)) for part in parts)
    return int(np.frexp(largest)[1]) - 56 + X.shape[1].bit_length() // 2


def _scaled(X: Array, power: int) -> Array:
    """Return ``X * 2**power``."""
    out, size = np.empty(X.shape, X.dtype), _SPAN_VALUES // X.shape[1] + 1
    parallel_spans(lambda a, b: _scale(X[a:b], power, out[a:b]), len(X), size)
    return out


def _scale(X: Array, power: int, out: Array) -> None:
    """Write ``X * 2**power``. ``np.ldexp`` is slow, so it is kept for extreme powers."""
    if abs(power) < 120:
        np.multiply(X, X.dtype.type(2.0**power), out=out)
    else:
        np.ldexp(X, power, out=out)


def _recall(squared: Array, truth: Found) -> float:
    """Return the share of the found neighbours that are right.

    Any row as near as the true k-th neighbour counts, however ties and sums were rounded.
    """
    return float(np.mean(squared <= truth.squared[:, -1:] * (1 + 2e-6)))


def _through_sketches(
    queries: Array, own: Array, X: Array, k: int, rng: np.random.Generator
) -> tuple[Found, float] | None:
    """Return neighbours and their recall, or None if sketches do not suit this data.

    Candidates are found among the sketches, and then ranked by their true distances.
    """
    to_sketches = sketch.sketcher(X, rng)
    sketches = to_sketches(X)
    query_sketches = sketch.as_queries(sketches if queries is X else to_sketches(queries))

    def rerank(queries: Array, order: Array, candidates: Array) -> Found:
        found = empty_result(len(queries), k)
        arrays = order, read_only(queries), read_only(X), candidates, tuple(found)
        parallel_spans(sketch.keep_nearest, len(queries), 128, *arrays)
        return found

    # A sample gets long lists of candidates. Where its best ones stand in those lists shows how
    # many candidates every other query needs.
    picked, longest = rng.choice(len(queries), _SAMPLE, replace=False), 4 * k + 100
    if longest * 8 > len(X):
        return None
    listed = brute_force(query_sketches[picked], own[picked], sketches, longest).indices
    kept = rerank(queries[picked], np.arange(_SAMPLE), listed).indices
    ranks = np.concatenate(
        [np.flatnonzero(np.isin(*pair)) for pair in zip(listed, kept, strict=True)]
    )
    count = max(k, int(np.quantile(ranks, _SKETCH_TARGET_RECALL)) + 1)
    if count > 0.7 * longest:
        return None
    groups, cells = groups_and_cells(query_sketches, sketches, False, rng)
    candidates = _approximate(query_sketches, own, groups, cells, count, "auto", rng)[0].indices
    found = rerank(queries, groups.members, candidates)
    picked = rng.choice(len(queries), _SAMPLE, replace=False)
    recall = _recall(found.squared[picked], brute_force(queries[picked], own[picked], X, k))
    return (found, recall) if recall >= MIN_RECALL else None


def _approximate(
    queries: Array,
    own: Array,
    groups: Groups,
    cells: Cells,
    k: int,
    method: str,
    rng: np.random.Generator,
) -> tuple[Found, float]:
    """Return neighbours from as few probes as suffice, and their recall on a fresh sample."""

    def sample() -> tuple[Array, Found]:
        places = np.sort(rng.choice(len(queries), _SAMPLE, replace=False))
        picked = groups.members[places]
        return places, search_cells(
            queries[picked], own[picked], consecutive_groups(_SAMPLE), cells, k
        )

    count = len(cells.centres)
    all_costs, needed = _sample_costs(queries, groups, cells, *sample())
    most_cost = _cost_that_suffices(needed)
    while (probes := _mean_probes(all_costs, most_cost)) < count * (0.6 if method == "auto" else 1):
        places, truth = sample()
        fresh = _sample_costs(queries, groups, cells, places, truth)[1]
        needed = np.vstack([needed, fresh])
        if np.mean(fresh <= most_cost) < MIN_RECALL + 0.01:  # The search might be wasted.
            most_cost = max(_cost_that_suffices(needed), _cost_of(all_costs, 1.25 * probes + 1))
            continue
        found = search_cells(queries, own, groups, cells, k, probes, most_cost)
        recall = _recall(found.squared[groups.members[places]], truth)
        if recall >= MIN_RECALL:
            return found, recall
        most_cost = _cost_of(all_costs, 2 * probes)
    return search_cells(queries, own, groups, cells, k), 1.0


def _cost_that_suffices(needed: Array) -> float:
    """Return a cost that reaches enough of the neighbours, and each query's few nearest cells."""
    return max(float(np.quantile(needed, _TARGET_RECALL, method="higher")), 1.0)


def _mean_probes(all_costs: Array, most_cost: float) -> int:
    return math.ceil(np.count_nonzero(all_costs <= most_cost) / len(all_costs))


def _cost_of(all_costs: Array, mean_probes: float) -> float:
    """Return the cost up to which the queries probe this many cells, on average."""
    return float(np.quantile(all_costs, min(mean_probes / all_costs.shape[1], 1), method="higher"))


def _sample_costs(
    queries: Array, groups: Groups, cells: Cells, places: Array, truth: Found
) -> tuple[Array, Array]:
    """Return each sampled query's costs of all the cells, and of those of its true neighbours."""
    cell_of = np.empty(len(cells.row_ids), np.int64)
    cell_of[cells.row_ids] = np.repeat(np.arange(len(cells.centres)), np.diff(cells.starts))

    def of_group(group: int) -> Array:
        members = groups.members[groups.starts[group] : groups.starts[group + 1]]
        return scan.cell_costs(queries, members, cells.centres)

    if cells.codes is None:
        sampled = (np.searchsorted(groups.starts, places, side="right") - 1).tolist()
        costs = np.array(parallel_map(of_group, sampled))
    else:
        costs = coded_scan.cell_costs(queries[groups.members[places]], cells.centres)
    return costs, np.take_along_axis(costs, cell_of[truth.indices], axis=1)
