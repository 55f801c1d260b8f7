"""Scores of how faithful a map is to its data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.stats import rankdata
from sklearn.metrics import pairwise_distances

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
from manifit._runtime.simd import count_at_most, load
from manifit._runtime.threads import parallel_spans, use_threads

_DEFAULT_NEIGHBORS = 10
_GLOBAL_ROWS, _MOST_CANDIDATES = 500, 50_000
_BLOCK_VALUES, _RUN = 1 << 21, 16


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
        Each row's recall.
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
        return float(self.row_recall.mean())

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
        sample = np.sort(rng.choice(n, min(n, max_rows or n), replace=False))
        candidates = np.arange(n)
        if len(sample) < n and n > _MOST_CANDIDATES:
            candidates = np.sort(rng.choice(n, _MOST_CANDIDATES, replace=False))
        # A neighbour that is in both lists comes twice in a row once they are sorted together.
        both = np.sort(np.hstack([true, mapped]), axis=1)
        recall = (both[:, 1:] == both[:, :-1]).sum(axis=1) / k
        trust = _Ranking(X, metric, candidates).score(mapped, true, sample)
        continuity = _Ranking(Y, "euclidean", candidates).score(true, mapped, sample)
        return MapQuality(recall, trust, continuity, _distance_correlation(X, Y, metric, rng), k)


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

        It is 1 less the scaled sum of how far the neighbours' ranks exceed k (Venna and Kaski).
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
            scores[rows] = 1 - excess.sum(axis=1) * 2 / (k * (2 * n - 3 * k - 1))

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
    rows = np.sort(rng.choice(len(Y), min(len(Y), _GLOBAL_ROWS), replace=False))
    if metric == "precomputed":
        in_data = X[np.ix_(rows, rows)].clip(0)
    else:
        sample = _standardiser(X)(rows) if metric == "euclidean" else X[rows]
        in_data = distances_between(sample, sample, metric)
    pairs = np.triu_indices(len(rows), 1)
    ranks = [rankdata(D[pairs]) for D in (in_data, pairwise_distances(_standardiser(Y)(rows)))]
    return float(np.corrcoef(ranks)[0, 1]) if all(r.std() > 0 for r in ranks) else 0.0
