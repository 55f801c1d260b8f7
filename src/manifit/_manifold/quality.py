"""Scores of how faithful a map is to its data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.stats import rankdata
from sklearn.metrics import pairwise_distances
from sklearn.utils.extmath import row_norms

from manifit._core.stored import stored
from manifit._core.validation import check_matrix, check_number, check_seed
from manifit._graph.identity import row_hashes
from manifit._graph.neighborhoods import check_graph
from manifit._graph.neighbors import NeighborGraph, nearest
from manifit._graph.pairwise import check_distances, distances_between, shifted, sparse_origin
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.jit import kernel
from manifit._runtime.simd import count_at_most, load, store
from manifit._runtime.threads import parallel_spans, spans, use_threads

_DEFAULT_NEIGHBORS = 10
_GLOBAL_ROWS, _MOST_CANDIDATES = 500, 50_000
_BLOCK_VALUES = 1 << 21
_RUN = 16  # values that are compared with a limit at once
_PANEL = 64  # dense rows that share one pass over the wide rows
# Wide rows get this many multiplications, a sparse one counting as several. The fewest rows that
# are scored give the recall to about 0.01.
_WIDE_WORK, _SPARSE_COST, _FEWEST_SCORED = 10**10, 4, 256
# Products in float32 can order squared distances down to this share of a row's squared length.
_FLOAT32_RESOLUTION = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class MapQuality:
    """The scores that :func:`map_quality` returns. For every one, 1 is perfect.

    Attributes
    ----------
    recall : float
        The share of each row's nearest neighbours that are among its nearest on the map.
    trustworthiness : float
        Falls when rows that are far apart are drawn together. A random map scores 0.5.
    continuity : float
        Falls when neighbours are drawn far apart. A random map scores 0.5.
    distance_correlation : float
        The rank correlation of distances in the data and on the map, among up to 500 sampled rows.
        It measures global structure.
    row_recall : ndarray of shape (n_rows,)
        Each row's recall. Only ``map_table`` may leave some NaN, for a large and wide table.
    row_trustworthiness : ndarray of shape (n_rows,)
        Each row's trustworthiness, or NaN if the row was not sampled.
    row_continuity : ndarray of shape (n_rows,)
        Each row's continuity, or NaN if the row was not sampled.
    n_neighbors : int
        The size of the neighbourhoods that were compared.
    """

    row_recall: Array
    row_trustworthiness: Array
    row_continuity: Array
    distance_correlation: float
    n_neighbors: int

    _stored = stored(
        "row_recall", "row_trustworthiness", "row_continuity", "distance_correlation", "n_neighbors"
    )

    @property
    def recall(self) -> float:
        """The mean of ``row_recall``."""
        return float(np.nanmean(self.row_recall))

    @property
    def trustworthiness(self) -> float:
        """The mean of ``row_trustworthiness``."""
        return float(np.nanmean(self.row_trustworthiness))

    @property
    def continuity(self) -> float:
        """The mean of ``row_continuity``."""
        return float(np.nanmean(self.row_continuity))

    def __repr__(self) -> str:
        return (
            f"MapQuality(recall={self.recall:.3f}, trustworthiness={self.trustworthiness:.3f}, "
            f"continuity={self.continuity:.3f}, distance_correlation="
            f"{self.distance_correlation:.3f}, n_neighbors={self.n_neighbors})"
        )


def map_quality(
    X: MatrixLike,
    embedding: ArrayLike,
    *,
    n_neighbors: int | None = None,
    metric: str = "euclidean",
    graph: NeighborGraph | None = None,
    max_rows: int | None = 10_000,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> MapQuality:
    """Score any map of ``X``, in memory that grows only linearly with the rows.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_rows, n_features)
        The rows or, with ``metric="precomputed"``, the dense square matrix of their distances.
    embedding : array of shape (n_rows, n_components)
        The rows' coordinates on the map, from any method or library.
    n_neighbors : int, default=None
        The size of a neighbourhood, which must be below half the rows. None means 10, or as many
        as fit.
    metric : str, default="euclidean"
        The distance in ``X``, as for :func:`neighbor_graph`. That on the map is Euclidean.
    graph : NeighborGraph, default=None
        A graph of ``X``. It saves the search, and its metric overrides ``metric``.
    max_rows : int or None, default=10000
        Trustworthiness and continuity rank all the rows from each row, so beyond this many they
        score a sample. Beyond 50,000 rows the ranks are also estimated from 50,000, which moves a
        row's score by a few thousandths at most. None scores every row exactly.
    random_state : int, RandomState or None, default=0
        Seeds the samples, and the neighbour search of large data.
    n_jobs : int, default=None
        The number of threads. None means as many as BLAS may use, and -1 means every core.

    Returns
    -------
    MapQuality
        The scores of the whole map, and of each row.

    References
    ----------
    Venna and Kaski (2001). Neighborhood preservation in nonlinear projection methods: an
    experimental study. ICANN.

    Examples
    --------
    >>> import numpy as np
    >>> from manifit import map_quality
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> quality = map_quality(X, 3 * X[:, ::-1])
    >>> quality.recall, quality.trustworthiness
    (1.0, 1.0)
    """
    rng = check_seed(random_state)
    with use_threads(n_jobs):
        X, Y = check_matrix(X, min_rows=3), dense(check_matrix(embedding, name="embedding"))
        n = X.shape[0]
        metric = getattr(graph, "metric", metric)
        k = _checked_count(X, Y, n_neighbors, metric)
        if max_rows is not None:
            check_number("max_rows", max_rows, 1, integer=True)
        if graph is not None:
            check_graph(graph, row_hashes(X), k)
        true = nearest(X, None, k, metric, rng).indices if graph is None else graph.indices[:, :k]
        mapped = nearest(Y, None, k, "euclidean", rng).indices
        sample = _sample(n, max_rows or n, rng)
        candidates = np.arange(n)
        if len(sample) < n and n > _MOST_CANDIDATES:
            candidates = _sample(n, _MOST_CANDIDATES, rng)
        recall = _recalls(true, mapped)
        trust = _Ranking(X, metric, candidates).score(mapped, true, sample)
        continuity = _Ranking(Y, "euclidean", candidates).score(true, mapped, sample)
        return MapQuality(recall, trust, continuity, _distance_correlation(X, Y, metric, rng), k)


def quality_of_wide_rows(X: Matrix, Y: Array, seed: int) -> MapQuality:
    """Score a map against Euclidean distances in ``X``, for as many rows as take little time.

    Searching wide rows would take longer than mapping their components. So one product gives some
    rows' distances to all the others, and with them their neighbours and their ranks.
    """
    n, rng = X.shape[0], check_seed(seed)
    k = _checked_count(X, Y, None, "euclidean")
    cost = _SPARSE_COST * X.nnz if sparse.issparse(X) else X.size
    sample = _sample(n, max(_FEWEST_SCORED, _WIDE_WORK // max(cost, 1)), rng)
    found = nearest(Y, Y[sample], k + 1, "euclidean", rng).indices
    others = np.argsort(found == sample[:, None], axis=1, kind="stable")[:, :k]
    mapped, true = np.zeros((2, n, k), np.intp)
    mapped[sample] = np.take_along_axis(found, others, axis=1)
    rows = _near_the_origin(X)
    halves, (recall, trust) = row_norms(rows, squared=True) / 2, np.full((2, n), np.nan)

    def score(start: int, stop: int, chosen: Array, in_float64: bool) -> Array:
        """Score some rows, and return those whose neighbours are too near for float32."""
        own = chosen[start:stop]
        if in_float64:
            keys = _keys_in_float64(rows, own)
        else:  # |z|² / 2 - x·z orders the rows z as their distances from x do.
            products = _products(dense(rows[own]), rows)
            keys = np.subtract(halves, products, dtype=np.float64, order="C")
        true[own] = _nearest_others(keys, own, k)
        limits = np.nextafter(np.take_along_axis(keys, mapped[own], axis=1), -np.inf)
        trust[own] = _rank_score((1 + _count_up_to(keys, limits) - k).clip(0), n)
        half_squares = keys[np.arange(len(own)), true[own, -1]] + halves[own]
        return own[half_squares < _FLOAT32_RESOLUTION * halves[own]]

    size = int(np.clip(4 * _BLOCK_VALUES // n, 16, _PANEL))
    too_near = np.concatenate(parallel_spans(score, len(sample), size, sample, False))
    if rows.dtype == np.float32 and len(too_near):
        parallel_spans(score, len(too_near), size, too_near, True)
    recall[sample] = _recalls(true[sample], mapped[sample])
    continuity = _Ranking(Y, "euclidean", np.arange(n)).score(true, mapped, sample)
    return MapQuality(recall, trust, continuity, _distance_correlation(X, Y, "euclidean", rng), k)


def _sample(n: int, most: int, rng: np.random.Generator) -> Array:
    """Return up to ``most`` of n rows, in their order."""
    return np.sort(rng.choice(n, min(n, most), replace=False))


def _nearest_others(keys: Array, own: Array, k: int) -> Array:
    """Set each row's ``own`` key to infinity, and return the places of its k least, in order.

    Of equal keys the first is taken, as the search on the map does. Otherwise copies of a row would
    seem to have lost their neighbours.
    """
    keys[np.arange(len(own)), own] = np.inf
    found = np.empty((len(own), k), np.intp)
    for places, values in zip(found, keys, strict=True):
        is_beyond = values > np.partition(values, k - 1)[k - 1]  # False for NaN, so k are left.
        near = np.flatnonzero(~is_beyond)
        places[:] = near[np.argsort(values[near], kind="stable")[:k]]
    return found


def _keys_in_float64(rows: Matrix, own: Array) -> Array:
    """Return ``|z|² / 2 - x·z`` for the ``own`` rows x and all rows z, with no whole copy."""
    some, n = dense(rows[own]).astype(np.float64), rows.shape[0]
    blocks = spans(n, max(n * _BLOCK_VALUES // rows.size, 1))
    parts = (rows[start:stop].astype(np.float64) for start, stop in blocks)
    keys = [row_norms(part, squared=True) / 2 - _products(some, part) for part in parts]
    return np.ascontiguousarray(np.hstack(keys))


def _products(some: Array, rows: Matrix) -> Array:
    """Return ``some @ rows.T``, for at most ``_PANEL`` dense rows."""
    if not (sparse.issparse(rows) and rows.dtype == np.float32):
        return (rows @ some.T).T
    panel, products = (np.zeros((count, _PANEL), np.float32) for count in rows.shape[::-1])
    panel[:, : len(some)] = some.T
    columns, starts = rows.indices.astype(np.int32, copy=False), rows.indptr.astype(np.int64)
    _multiply_by_panel((rows.data, columns, starts), panel, products)
    return products[:, : len(some)].T


@kernel
def _multiply_by_panel(rows: tuple[Array, Array, Array], panel: Array, products: Array) -> None:
    """Add the product of the sparse ``rows`` and the dense ``panel`` to ``products``."""
    values, columns, starts = rows
    for i in range(len(products)):
        total = load(products, i * _PANEL, _PANEL)
        for at in range(starts[i], starts[i + 1]):
            total = total + load(panel, np.int64(columns[at]) * _PANEL, _PANEL) * values[at]
        store(products, i * _PANEL, total)


def _near_the_origin(X: Matrix) -> Matrix:
    """Return rows whose products keep the digits of their distances. Most need no copy."""
    some = dense(X[:: X.shape[0] // 100 + 1]).astype(np.float64)
    spread, size = some.var(axis=0).sum(), (some**2).mean(axis=0).sum()
    return X if 1e-10 < size < min(100 * spread, 1e20) else _standardiser(X)(slice(None))


def _recalls(true: Array, mapped: Array) -> Array:
    # A neighbour that is in both lists comes twice in a row once they are sorted together.
    both = np.sort(np.hstack([true, mapped]), axis=1)
    return (both[:, 1:] == both[:, :-1]).sum(axis=1) / true.shape[1]


def _rank_score(excess: Array, n: int) -> Array:
    """Return 1 less the scaled sum of how far k neighbours' ranks exceed k (Venna and Kaski)."""
    k = excess.shape[1]
    return 1 - excess.sum(axis=1) * 2 / (k * (2 * n - 3 * k - 1))


def _checked_count(X: Matrix, Y: Array, wanted: int | None, metric: str) -> int:
    """Check that the data and the map go together, and return the size of a neighbourhood."""
    n, most = X.shape[0], (X.shape[0] - 1) // 2
    if len(Y) != n:
        raise InputError(f"X has {n:,} rows but the embedding has {len(Y):,}")
    if metric == "precomputed":
        check_distances(X)
        if sparse.issparse(X):
            raise InputError("map_quality ranks all the distances, so they cannot be sparse")
    if wanted is not None:
        check_number("n_neighbors", wanted, 1, most, integer=True)
    return wanted or min(_DEFAULT_NEIGHBORS, most)


def _standardiser(X: Matrix) -> Callable[[Array | slice], Matrix]:
    """Return a function that gives some rows in float64, near the origin and of size at most 1.

    Products lose least there.
    """
    if sparse.issparse(X):
        X = shifted(X, sparse_origin(X))
        return (X / 2.0 ** np.frexp(abs(X).max())[1]).__getitem__
    origin = np.median(X[:: max(1, len(X) // 1000)].astype(np.float64), axis=0)
    unit = 2.0 ** np.frexp(float(max(X.max(), -X.min())))[1]
    return lambda rows: (X[rows] - origin) / unit


class _Ranking:
    """Ranks given neighbours among the ``candidates``: all the rows, or a sample of them."""

    def __init__(self, X: Matrix, metric: str, candidates: Array) -> None:
        self._rows = _standardiser(X) if metric == "euclidean" else X.__getitem__
        self._metric, self._candidates = metric, candidates
        self._to_candidates = self._sort_keys(
            candidates if len(candidates) < X.shape[0] else slice(None)
        )

    def _sort_keys(self, others: Array | slice) -> Callable[[Array], Array]:
        """Return a function of some rows, whose values sort ``others`` by distance from each."""
        take, metric = self._rows, self._metric
        if metric == "precomputed":
            return lambda rows: np.maximum(take(rows)[:, others], 0, dtype=np.float64)
        Z = take(others)
        if metric != "euclidean":
            return lambda rows: distances_between(take(rows), Z, metric).astype(float)
        # |z|² / 2 - x·z orders the rows z as their distances from x do, in one product.
        stack = sparse.hstack if sparse.issparse(Z) else np.hstack
        right = stack([Z, (Z * Z).sum(axis=1)[:, None] / 2]).T
        right = sparse.csr_array(right) if sparse.issparse(Z) else np.ascontiguousarray(right)
        return lambda rows: dense(stack([-take(rows), np.ones((len(rows), 1))]) @ right)

    def score(self, neighbors: Array, nearest: Array, sample: Array) -> Array:
        """Return a score for each row of ``sample``, and NaN for the others.

        ``nearest`` are the rows of the first k ranks, which a sample of candidates could not tell.
        """
        (n, k), candidates = neighbors.shape, self._candidates
        scores = np.full(n, np.nan)

        def block(start: int, stop: int) -> None:
            rows, every = sample[start:stop], np.arange(stop - start)
            values = np.ascontiguousarray(self._to_candidates(rows))
            wanted = np.column_stack([neighbors[rows], rows])
            if len(candidates) == n:
                keys = np.take_along_axis(values, wanted, axis=1)
            else:
                keys = self._sort_keys(wanted.ravel())(rows).reshape(-1, *wanted.shape)
                keys = keys[every, every]
            # The margin keeps rounding from ranking one of two tied rows before the other.
            limits = keys[:, :-1] - 1e-14 * (np.abs(keys[:, :-1]) + np.abs(keys[:, -1:]))
            limits = np.nextafter(limits, -np.inf)
            places = np.searchsorted(candidates, rows).clip(max=len(candidates) - 1)
            is_candidate = candidates[places] == rows
            values[every[is_candidate], places[is_candidate]] = np.inf
            excess = (1 + _count_up_to(values, limits) * (n / len(candidates)) - k).clip(0)
            if len(candidates) < n:
                excess[(neighbors[rows][:, :, None] == nearest[rows][:, None]).any(axis=2)] = 0
            scores[rows] = _rank_score(excess, n)

        parallel_spans(block, len(sample), max(16, _BLOCK_VALUES // len(candidates)))
        return scores


@kernel(allocates=True)
def _count_up_to(values: Array, limits: Array) -> Array:
    """Return, for each of a row's limits, how many of that row's values are at most it."""
    counts = np.zeros(limits.shape, np.int64)
    for i in range(len(values)):
        greatest, whole = -np.inf, values.shape[1] // _RUN * _RUN
        for limit in limits[i]:
            greatest = max(greatest, limit)
        for first in range(0, whole, _RUN):
            run = load(values, i * values.shape[1] + first, _RUN)
            if count_at_most(run, greatest):  # On a good map, few runs have any.
                for j in range(limits.shape[1]):
                    counts[i, j] += count_at_most(run, limits[i, j])
        for value in values[i, whole:]:
            for j in range(limits.shape[1]):
                counts[i, j] += value <= limits[i, j]
    return counts


def _distance_correlation(X: Matrix, Y: Array, metric: str, rng: np.random.Generator) -> float:
    """Return Spearman's correlation of distances in ``X`` and ``Y``, among a sample of rows."""
    rows = _sample(len(Y), _GLOBAL_ROWS, rng)
    if metric == "precomputed":
        in_data = X[np.ix_(rows, rows)].clip(0)
    else:
        sample = _standardiser(X[rows])(slice(None)) if metric == "euclidean" else X[rows]
        in_data = distances_between(sample, sample, metric)
    pairs = np.triu_indices(len(rows), 1)
    ranks = [rankdata(D[pairs]) for D in (in_data, pairwise_distances(_standardiser(Y)(rows)))]
    return float(np.corrcoef(ranks)[0, 1]) if all(r.std() > 0 for r in ranks) else 0.0
