"""Exact neighbours from blocks of distances: sparse rows, other metrics and given distances."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import distance_metrics

from manifit._core.validation import rounding_tolerance
from manifit._graph.search import Neighbors
from manifit._rows.rows import dense, row_range
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, counted
from manifit._runtime.threads import parallel_spans, spans
from manifit._runtime.warning import warn

_BLOCK_VALUES = 1 << 21
# umap-learn's names for metrics that SciPy calls otherwise.
_SYNONYMS = {"taxicab": "manhattan"} | dict.fromkeys(["linf", "linfty", "linfinity"], "chebyshev")


def _smallest_by_row(
    block: Callable[[int, int], Array], shape: tuple[int, int], k: int, skip_own: bool
) -> tuple[Array, Array]:
    """Return the columns and the values of each row's ``k`` smallest entries, in no order.

    Of equal entries, the first are taken. ``block(start, stop)`` makes those rows of the matrix,
    which is never held whole.
    """
    indices, values = np.empty((shape[0], k), np.int32), np.empty((shape[0], k))

    def select(start: int, stop: int) -> None:
        part = block(start, stop)
        if skip_own:
            part[np.arange(stop - start), np.arange(start, stop)] = np.inf
        chosen = np.argpartition(part, k - 1, axis=1)[:, :k]
        largest = np.take_along_axis(part, chosen[:, -1:], axis=1)
        for row in np.flatnonzero(np.count_nonzero(part <= largest, axis=1) > k):
            is_tied = part[row, chosen[row]] == largest[row]
            chosen[row, is_tied] = np.flatnonzero(part[row] == largest[row])[: is_tied.sum()]
        indices[start:stop], values[start:stop] = chosen, np.take_along_axis(part, chosen, axis=1)

    parallel_spans(select, shape[0], max(1, _BLOCK_VALUES // shape[1]))
    return indices, values


def _ascending(indices: Array, distances: Array, dtype: Any) -> Neighbors:
    """Return exact neighbours, sorted by distance and then by row number."""
    order = np.lexsort((indices, distances))
    distances = np.take_along_axis(distances, order, axis=1).astype(dtype, copy=False)
    return Neighbors(np.take_along_axis(indices, order, axis=1), distances, 1.0)


def sparse_origin(X: Matrix) -> Matrix:
    """Return the columns' medians as a sparse row, to subtract before taking products.

    Products lose the digits of a column that lies far from zero, such as a time. Only a mostly
    filled column has a median other than zero, so the shifted rows stay sparse.
    """
    origin = np.zeros((1, X.shape[1]))
    if len(filled := np.flatnonzero(2 * np.bincount(X.indices) > X.shape[0])):
        origin[0, filled] = np.median(X[:: X.shape[0] // 1000 + 1][:, filled].toarray(), axis=0)
    return sparse.csr_array(origin)


def shifted(X: Matrix, origin: Matrix) -> Matrix:
    """Return ``X - origin``, sparse and in float64."""
    return X - origin[np.zeros(X.shape[0], int)] if origin.nnz else X.astype(np.float64)


def sparse_euclidean(X: Matrix, queries: Matrix | None, k: int) -> Neighbors:
    """Return the exact Euclidean neighbours of sparse rows.

    Sparse products in float64 choose the neighbours. Their distances are then measured from their
    differences, which lose no digits.
    """
    largest = max(abs(X).max(), 0 if queries is None else abs(queries).max())
    unit = 2.0 ** int(np.frexp(largest)[1])
    origin = sparse_origin(X)
    rows = shifted(X, origin) / unit
    targets = rows if queries is None else shifted(queries, origin) / unit
    half_norms = rows.multiply(rows).sum(axis=1) / 2
    columns = rows.T.tocsr()

    def ranking(start: int, stop: int) -> Array:
        products = (row_range(targets, start, stop) @ columns).toarray()
        return np.subtract(half_norms, products, out=products)

    indices, distances = _smallest_by_row(
        ranking, (targets.shape[0], X.shape[0]), k, queries is None
    )

    def measure(start: int, stop: int) -> None:
        repeated = np.repeat(np.arange(start, stop), k)
        differences = targets[repeated] - rows[indices[start:stop].ravel()]
        squared = differences.multiply(differences).sum(axis=1)
        distances[start:stop] = np.sqrt(squared).reshape(-1, k) * unit

    size = max(1, _BLOCK_VALUES * X.shape[0] // max(k * X.nnz, 1))
    parallel_spans(measure, len(indices), min(size, 1024))
    return _ascending(indices, distances, X.dtype)


def square_roots(X: Matrix) -> Matrix:
    """Return rows whose cosine distances are the squared Hellinger distances of ``X``."""
    if (least := X.min()) < 0:
        raise InputError(
            f"the metric 'hellinger' is for counts or shares, but row {X.argmin() // X.shape[1]} "
            f"holds {least:g}; use 'cosine'"
        )
    return X.sqrt() if sparse.issparse(X) else np.sqrt(X)


def distances_between(A: Matrix, B: Matrix, metric: Any, **params: Any) -> Array:
    """Return the distance of each row of ``A`` from each of ``B``. Either may be sparse."""
    metric = _SYNONYMS.get(metric, metric)
    if metric == "hellinger":
        return np.sqrt(distances_between(square_roots(A), square_roots(B), "cosine", **params))
    if metric in ("jaccard", "dice") and not params:
        A, B = (A != 0).astype(float), (B != 0).astype(float)
        both, sizes = dense(B @ A.T).T, np.add.outer(A.sum(axis=1), B.sum(axis=1))
        return (sizes - 2 * both) / (sizes - both if metric == "jaccard" else sizes).clip(1)
    parts: Iterable[Matrix] = [B]
    if isinstance(metric, str) and metric not in distance_metrics():  # SciPy's need dense rows.
        size = max(1, _BLOCK_VALUES // B.shape[1]) if sparse.issparse(B) else B.shape[0]
        A, parts = dense(A), (dense(B[start:stop]) for start, stop in spans(B.shape[0], size))
    try:
        return np.hstack([pairwise_distances(A, part, metric=metric, **params) for part in parts])
    except (TypeError, ValueError) as error:
        raise InputError(f"the metric {metric!r} cannot be used: {error}") from error


def any_metric(
    X: Matrix, queries: Matrix | None, k: int, metric: Any, params: dict[str, Any]
) -> Neighbors:
    """Return exact neighbours under any metric of ``distances_between``."""
    targets = X if queries is None else queries

    def distances(start: int, stop: int) -> Array:
        return distances_between(targets[start:stop], X, metric, **params)

    indices, values = _smallest_by_row(
        distances, (targets.shape[0], X.shape[0]), k, queries is None
    )
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values).all(axis=1)))
        raise InputError(f"the metric {metric!r} is not defined for row {row}; drop the row")
    return _ascending(indices, values, X.dtype)


def check_distances(D: Matrix, fitted: Array | None = None) -> None:
    """Require distances that are not negative, except by rounding.

    Without ``fitted``, they are among the rows themselves, and must be square. For new rows,
    ``fitted`` holds distances from the fit. ``D`` is too large to copy, so whatever reads it must
    take a negative entry as zero.
    """
    square = fitted is None
    if square and D.shape[0] != D.shape[1]:
        raise InputError(f'metric="precomputed" needs a square matrix of distances, not {D.shape}')
    if (least := D.min()) < 0 and least < -rounding_tolerance(D, fitted):
        row, column = divmod(int(D.argmin()), D.shape[1])
        raise InputError(
            f"Negative values in data: the distance from row {row} to row {column} is {least:g}"
        )
    if square and not sparse.issparse(D):
        emptier, fuller = sorted([D[0, 1:].max(), D[1:, 0].max()])
        if emptier <= 0 and fuller > rounding_tolerance(D):
            raise InputError("only one triangle of the distances is filled; pass D + D.T")
        if (D.diagonal() > D.mean(axis=1)).all():
            warn("the diagonal is large, as for similarities; distances are 0 from a row to itself")


def stored_neighbors(D: Matrix, skip_own: bool = True) -> int:
    """Return the most neighbours that given distances hold for every row."""
    if not sparse.issparse(D):
        return D.shape[1] - 1 if skip_own else D.shape[1]
    counts = np.bincount(_stored_entries(D, skip_own)[0], minlength=D.shape[0])
    if not counts.all():
        raise InputError(f"the sparse distances give row {np.argmin(counts)} no neighbour")
    return int(counts.min())


def _stored_entries(D: Matrix, skip_own: bool) -> tuple[Array, Array, Array]:
    """Return the rows, columns and distances, of at least zero, that a CSR matrix stores."""
    rows = np.repeat(np.arange(D.shape[0]), np.diff(D.indptr))
    keep = rows != D.indices if skip_own else slice(None)
    return rows[keep], D.indices[keep], D.data[keep].clip(0)


def precomputed(D: Matrix, k: int, skip_own: bool = True) -> Neighbors:
    """Return the neighbours under given distances.

    In a sparse matrix only the stored entries count, and a stored zero is a distance of zero.
    """
    if k > (stored := stored_neighbors(D, skip_own)):
        raise InputError(
            f"the given distances hold {counted(stored, 'neighbour')} for some rows, but {k} are "
            "needed; store more, or lower n_neighbors"
        )
    if not sparse.issparse(D):
        indices, distances = _smallest_by_row(lambda a, b: D[a:b].clip(0), D.shape, k, skip_own)
        return _ascending(indices, distances, D.dtype)
    rows, columns, values = _stored_entries(D, skip_own)
    order = np.lexsort((values, rows))
    nearest = order[np.searchsorted(rows, np.arange(D.shape[0]))[:, None] + np.arange(k)]
    return Neighbors(columns[nearest].astype(np.int32), values[nearest], 1.0)
