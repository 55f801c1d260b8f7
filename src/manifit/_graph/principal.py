"""Principal axes: the leading eigenvectors of the covariance matrix C.

The data's shape chooses among three methods. With few columns, C is formed and decomposed. If that
would lose a wanted variance to rounding, or if most axes of wide data are wanted, a QR factor of
the centred rows is decomposed instead. A few axes of many columns come from Lanczos, which never
forms C, and stops when each residual ``|Cv - λv|`` is below a tenth of ``tol · λ``.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from manifit._graph.eigen import largest_eigenpairs, with_fixed_signs
from manifit._rows.moments import Columns, column_moments, gram, gram_root, scatter_product
from manifit._rows.rows import Block, HeldRows, Rows, dense, row_range
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.threads import serial_blas, spans

_EPS = np.finfo(np.float64).eps
# C holds a variance to about 1e-16 of the largest, so a smaller share has under 7 good digits.
_RESOLVED = 1e-9
_MOST_FOR_LAPACK = 1500
_MOST_SPARSE_COLUMNS = 4000  # Past this, C could take far more memory than the rows do.


class Axes(NamedTuple):
    """Principal axes as rows, and the variance along each. An empty direction has exactly 0."""

    mean: Array
    axes: Array
    variances: Array
    total_variance: float
    residual: float  # the largest |Cv - λv|, over the largest λ
    n_iter: int


def principal_axes(rows: Rows, count: int, tol: float, rng: np.random.Generator) -> Axes:
    """Return the first ``count`` principal axes of the rows."""
    n, d = rows.n_rows, rows.n_columns
    columns = column_moments(rows)
    mean, n_iter = columns.mean, 1
    total = float(columns.spread @ columns.spread) * n
    if total == 0:
        return Axes(mean, np.eye(count, d), np.zeros(count), 0.0, 0.0, 0)

    def product(vectors: Array) -> Array:
        return scatter_product(rows, mean, vectors)[0]

    if _suits_lanczos(rows, count):
        start = rng.normal(size=(min(count + 2, 16), d))
        squares, axes, n_iter = largest_eigenpairs(product, start, count, tol / 10)
        images, floor = product(axes), 100 * _EPS * squares[0]
    else:
        squares, axes, images, floor = _decomposed(rows, columns, count, tol, rng)
    residual = np.linalg.norm((images - squares[:, None] * axes) / squares[0], axis=1).max()
    # Rounding the input to its type gives an empty direction about this much variance.
    noise = n * np.finfo(rows.dtype).eps ** 2 * (axes**2 @ columns.size**2) / 4
    variances = np.where(squares > noise + floor, squares, 0) / (n - 1)
    return Axes(mean, with_fixed_signs(axes), variances, total / (n - 1), float(residual), n_iter)


def _suits_lanczos(rows: Rows, count: int) -> bool:
    """Return whether Lanczos, at about 12 products an axis, is cheaper than a decomposition."""
    small, large = sorted((rows.n_rows, rows.n_columns))
    if rows.n_columns <= 1000 or count * 5 > small:
        return False
    if not rows.is_sparse:
        return 50 * max(count, 8) * rows.n_values < small**2 * (large + 10 * small)
    if rows.n_columns > min(rows.n_rows - 1, _MOST_SPARSE_COLUMNS):
        return True
    return 30 * count * rows.n_values < rows.n_values**2 / rows.n_rows + rows.n_columns**3 / 6


def _decomposed(
    rows: Rows, columns: Columns, count: int, tol: float, rng: np.random.Generator
) -> tuple[Array, Array, Array, float]:
    """Decompose the scatter matrix, which is C times ``n - 1``.

    Return its eigenvalues, its eigenvectors, its products with those, and the level below which an
    eigenvalue is only rounding.
    """
    n, d = rows.n_rows, rows.n_columns
    if n > d:
        scatter = gram(rows, columns.mean)
        squares, axes = _leading(scatter, count, tol, rng)
        varying = min(count, int(np.count_nonzero(columns.spread)))
        if squares[varying - 1] > _RESOLVED * squares[0]:
            return squares, axes, axes @ scatter, 100 * _EPS * squares[0]
    root = gram_root(rows, columns.mean)
    _, singular, axes = np.linalg.svd(root, full_matrices=False)
    floor = (singular[0] * _EPS * (np.sqrt(n) + np.sqrt(d))) ** 2
    return singular[:count] ** 2, axes[:count], axes[:count] @ root.T @ root, floor


def _leading(
    scatter: Array, count: int, tol: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return a symmetric matrix's largest eigenvalues, and their eigenvectors as rows."""
    d = len(scatter)
    # Lanczos on one thread is as quick here as LAPACK on several, which a busy machine slows badly.
    if d > _MOST_FOR_LAPACK and count * 20 < d:
        start = rng.normal(size=(min(count + 2, 16), d))
        with serial_blas():
            return largest_eigenpairs(lambda vectors: vectors @ scatter, start, count, tol / 10)[:2]
    subset = (d - count, d - 1) if count * 4 < d else None
    squares, axes = linalg.eigh(scatter, subset_by_index=subset, check_finite=False)
    return squares[::-1][:count], axes.T[::-1][:count]


def variance_left(rows: Rows, found: Axes) -> float:
    """Return the variance outside the axes that were found.

    If they hold nearly all of it, subtracting from the total would keep no digit. It is then
    summed from the rows' residuals.
    """
    if (rest := found.total_variance - found.variances.sum()) > _RESOLVED * found.total_variance:
        return float(rest)
    mean, axes = found.mean, found.axes

    def squares(block: Block) -> float:
        cuts = spans(len(block.weight), (1 << 20) // len(mean) + 1)
        parts = (dense(row_range(block.X, a, b)) - mean for a, b in cuts)
        return sum(float(((part - part @ axes.T @ axes) ** 2).sum()) for part in parts)

    rest = rows.reduce(squares) / (rows.n_rows - 1)
    precision = float(np.finfo(rows.dtype).eps) + 1000 * _EPS
    return rest if rest > precision**2 * (found.total_variance + mean @ mean) else 0.0


def project(X: Matrix, mean: Array, axes: Array) -> Array:
    """Return ``(X - mean) @ axes.T`` in the type of ``X``.

    Dense rows are centred first, so that a large offset costs no digits.
    """
    rounded, cast = mean.astype(X.dtype), axes.T.astype(X.dtype)

    def block_scores(block: Block) -> Array:
        if isinstance(block.X, np.ndarray):
            along = (block.X - rounded) @ cast - (mean - rounded) @ axes.T
        else:
            along = dense(block.X @ axes.T) - mean @ axes.T
        return along.astype(X.dtype, copy=False)

    return HeldRows(X).stack(block_scores)
