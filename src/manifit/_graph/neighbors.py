"""The neighbour graph that every neighbour method shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from manifit._core.docstrings import shared_docs
from manifit._core.stored import stored
from manifit._core.validation import check_choice, check_matrix, check_number, check_seed
from manifit._graph import pairwise
from manifit._graph.identity import fingerprint, row_hashes
from manifit._graph.search import Neighbors, search
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.errors import InputError, counted
from manifit._runtime.spelling import by_caller, neighbors_option
from manifit._runtime.threads import use_threads

_DEFAULT_NEIGHBORS = 90  # what t-SNE needs at its default perplexity; other methods need fewer
_NARROW = 64  # Sparse rows this short take no more room as dense rows than their graph does.

# What the docstrings of the estimators on a neighbour graph share.
GRAPH_DOCS = """
Parameters
----------
n_components : int, default=2
    The number of dimensions of the map.
metric : str, default="euclidean"
    The distance between rows, as for :func:`neighbor_graph`. A graph passed to ``fit`` brings
    its own metric.
X : array, sparse matrix or data frame of shape (n_rows, n_features)
    The rows. After a fit to precomputed distances, their distances to every fitted row.
graph : NeighborGraph, default=None
    A graph of ``X`` from :func:`neighbor_graph`. It saves the search, and sets the metric.

Parameters of fit
-----------------
X : array, sparse matrix or data frame of shape (n_rows, n_features)
    The rows or, with ``metric="precomputed"``, the square matrix of their distances.

Returns of transform
--------------------
ndarray of shape (n_rows, n_components)
    The coordinates. Each row's are independent of the other new rows.

Returns of novelty
------------------
ndarray of shape (n_rows,)
    Each row's score.

Attributes
----------
n_neighbors_ : int
    The number of neighbours that was used.
embedding_ : ndarray of shape (n_rows, n_components)
    The rows' coordinates. Equal rows have equal coordinates.
n_pieces_ : int
    The number of connected pieces of the graph. Each is mapped alone.
n_iter_ : int
    The steps that the eigensolver took.
certificate_ : Certificate
    The largest eigen residual, and whether it is within ``tol``.
"""


@dataclass(frozen=True, eq=False, repr=False)
class NeighborGraph:
    """Each row's nearest other rows, as :func:`neighbor_graph` returns them.

    Pass it as ``graph=`` to the ``fit`` of a map, or to :func:`map_quality`, to save their search.

    Attributes
    ----------
    indices : ndarray of shape (n_rows, n_neighbors)
        The neighbours' row numbers, nearest first. A row is not its own neighbour.
    distances : ndarray of shape (n_rows, n_neighbors)
        The distances to those neighbours, not squared.
    metric : str
        The distance that was used.
    recall : float
        The share of the true neighbours that were found, in a fresh sample of rows. It is 1 after
        an exact search.
    fingerprint : str
        A digest of the data, by which an estimator refuses a graph of other rows.

    Examples
    --------
    >>> from manifit import neighbor_graph
    >>> neighbor_graph([[0.0], [1.0], [3.0], [7.0]], 2)
    NeighborGraph(4 rows, 2 neighbours, euclidean, recall 1.000)
    """

    indices: Array
    distances: Array
    metric: str
    recall: float
    fingerprint: str

    _stored = stored("indices", "distances", "metric", "recall", "fingerprint")

    @property
    def n_neighbors(self) -> int:
        """The number of neighbours that each row has."""
        return int(self.indices.shape[1])

    def __repr__(self) -> str:
        return (
            f"NeighborGraph({counted(len(self.indices), 'row')}, "
            f"{counted(self.n_neighbors, 'neighbour')}, {self.metric}, recall {self.recall:.3f})"
        )


@shared_docs()
def neighbor_graph(
    X: MatrixLike,
    n_neighbors: int | None = None,
    *,
    metric: str = "euclidean",
    method: str = "auto",
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> NeighborGraph:
    """Find each row's nearest neighbours once, for any number of maps.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_rows, n_features)
        The rows or, with ``metric="precomputed"``, the square matrix of their distances. A sparse
        matrix of distances need hold only each row's nearest.
    n_neighbors : int, default=None
        The neighbours to find for each row. None means 90, or as many as the data has, which is
        enough for every estimator's defaults.
    metric : str, default="euclidean"
        ``"euclidean"``, ``"cosine"``, ``"hellinger"`` or ``"precomputed"``. Any other metric of
        ``sklearn.metrics.pairwise_distances`` that needs no parameter works too, by a slower,
        exact search.
    method : {"auto", "exact", "approximate"}, default="auto"
        An approximate search widens until its recall is at least 0.95. ``"auto"`` is exact where
        that is as cheap. Small data and wide sparse data are always searched exactly.
    random_state : int, RandomState or None, default=None
        Seeds the approximate search.

    Returns
    -------
    NeighborGraph
        The neighbours' row numbers and distances, and the recall of the search.

    References
    ----------
    Jégou, Douze and Schmid (2011). Product quantization for nearest neighbor search. IEEE
    Transactions on Pattern Analysis and Machine Intelligence 33(1). The search uses its inverted
    file of k-means cells. It quantises the rows only to rule some out, and never to rank them.

    Examples
    --------
    >>> from manifit import neighbor_graph
    >>> graph = neighbor_graph([[0.0], [1.0], [3.0], [7.0]], 2)
    >>> graph.indices[3], graph.distances[3]
    (array([2, 1], dtype=int32), array([4., 6.]))
    """
    check_choice("method", method, ("auto", "exact", "approximate"))
    with use_threads(n_jobs):
        X = check_matrix(X, min_rows=2)
        if metric == "precomputed":
            pairwise.check_distances(X)
        if n_neighbors is None:
            n_neighbors = min(_DEFAULT_NEIGHBORS, available_neighbors(X, metric))
        check_neighbor_count(n_neighbors, X.shape[0])
        found = nearest(X, None, n_neighbors, metric, check_seed(random_state), method=method)
        digest = fingerprint(row_hashes(X))
        return NeighborGraph(found.indices, found.distances, metric, found.recall, digest)


def available_neighbors(X: Matrix, metric: Any) -> int:
    """Return the most neighbours that a search of ``X`` can give every row."""
    return pairwise.stored_neighbors(X) if metric == "precomputed" else X.shape[0] - 1


def check_neighbor_count(k: int, rows: int, noun: str = "row") -> None:
    """Require a whole number of neighbours, from 1 to ``rows - 1``."""
    check_number("n_neighbors", k, 1, integer=True)
    if k >= rows:
        raise InputError(
            f"{neighbors_option()} is {k}, but {by_caller('X', 'the table')} has only "
            f"{counted(rows, noun)}; use {rows - 1} or fewer"
        )


def nearest(
    X: Matrix,
    queries: Matrix | None,
    k: int,
    metric: Any,
    rng: np.random.Generator,
    *,
    method: str = "auto",
    metric_params: dict[str, Any] | None = None,
) -> Neighbors:
    """Return the ``k`` rows of ``X`` nearest to each query, or with none, to each of its rows."""
    if metric == "precomputed":
        return pairwise.precomputed(X if queries is None else queries, k, queries is None)
    if metric == "hellinger" and not metric_params:
        roots = None if queries is None else pairwise.square_roots(queries)
        found = nearest(pairwise.square_roots(X), roots, k, "cosine", rng, method=method)
        return found._replace(distances=np.sqrt(found.distances))
    if metric not in ("euclidean", "l2", "cosine") or metric_params:
        return pairwise.any_metric(X, queries, k, metric, metric_params or {})
    parts = [X] if queries is None else [X, queries]
    dtype = np.result_type(*(part.dtype for part in parts))
    stays_sparse = sparse.issparse(X) and X.shape[1] > _NARROW
    form = sparse.csr_array if stays_sparse else dense
    parts = [form(part).astype(dtype, copy=False) for part in parts]
    if metric == "cosine":
        parts = [_on_unit_sphere(part) for part in parts]
    X = parts[0]
    queries = None if queries is None else parts[1]
    if stays_sparse:
        found = pairwise.sparse_euclidean(X, queries, k)
    else:
        found = search(X, queries, k, method, rng)
    return found._replace(distances=found.distances**2 / 2) if metric == "cosine" else found


def _on_unit_sphere(X: Matrix) -> Matrix:
    """Return rows whose squared Euclidean distances are twice the cosine distances of ``X``.

    A row of zeros has no direction. It gets a new axis, and so a distance of 1 from the rest.
    """
    if sparse.issparse(X):
        X, lengths = X.copy(), np.diff(X.indptr)
        largest = abs(X).max(axis=1).toarray().ravel()
        X.data /= np.repeat(np.where(largest > 0, largest, 1), lengths)
        X.data /= np.repeat(np.sqrt(X.multiply(X).sum(axis=1)).clip(1), lengths)
        return sparse.hstack([X, sparse.csr_array((largest == 0)[:, None], dtype=X.dtype)], "csr")
    largest = np.maximum(X.max(axis=1), -X.min(axis=1))
    rows = np.column_stack([X, largest == 0])
    rows /= np.where(largest > 0, largest, 1)[:, None]  # so that no square overflows
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows
