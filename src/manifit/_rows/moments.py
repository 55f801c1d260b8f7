"""Weighted means, spreads and second moments of the columns, accumulated in float64."""

from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manifit._rows.gram import upper_gram
from manifit._rows.products import combinations
from manifit._rows.rows import Block, PerRow, Rows, add_each, dense, row_range
from manifit._rows.sparse_gram import upper_sparse_gram
from manifit._rows.storage import storage_of
from manifit._runtime.arrays import Array, Matrix, read_only
from manifit._runtime.errors import InputError
from manifit._runtime.jit import kernel
from manifit._runtime.threads import spans

_KERNEL_VALUES = 1 << 17  # A smaller block is not worth compiling a kernel for.


class Columns(NamedTuple):
    """Each column's mean and standard deviation. A constant column's spread is exactly zero."""

    mean: Array
    spread: Array

    @property
    def size(self) -> Array:
        """Each column's root mean square, to which its rounding errors are proportional."""
        return np.hypot(self.mean, self.spread)

    @property
    def varying(self) -> Array:
        """A mask of the columns that vary by more than their rounding errors."""
        return self.spread > 4 * np.finfo(np.float64).eps * self.size


def column_moments(rows: Rows, centre: bool = True) -> Columns:
    """Return the columns' weighted means and spreads, in one pass over the rows.

    The sums are of differences from one row of the data, so that a large mean causes no
    cancellation. For a model that does not ``centre``, the means are returned as zero and the
    spreads are measured from zero.
    """
    origin = dense(rows.specimen.X)[0].astype(np.float64)
    shift, square = rows.reduce(_sums_about, origin) / rows.total_weight
    if not np.isfinite(square).all():
        column = int(np.argmin(np.isfinite(square)))
        raise InputError(f"column {column} holds values too large to square; rescale it")
    columns = Columns(origin + shift, np.sqrt(np.maximum(square - shift**2, 0)))
    return columns if centre else Columns(np.zeros_like(shift), columns.size)


@np.errstate(over="ignore", invalid="ignore")
def _sums_about(block: Block, origin: Array) -> Array:
    """Return the weighted column sums of ``X - origin`` and of its square, as two rows."""
    X, weight = block.X, block.weight
    sums = np.zeros((2, len(origin)))
    if sparse.issparse(X):
        _sparse_sums(storage_of(X), read_only(weight), origin, sums)
        return sums
    if X.size < _KERNEL_VALUES or len(origin) < 8:
        return np.array([weight @ (X - origin), weight @ (X - origin) ** 2])
    _dense_sums(read_only(X), read_only(weight), origin, sums[0], sums[1])
    return sums


@kernel
def _dense_sums(X: Array, weight: Array, origin: Array, first: Array, second: Array) -> None:
    for i in range(len(X)):
        row, row_weight = X[i], weight[i]
        for j in range(len(row)):
            offset = row[j] - origin[j]
            first[j] += row_weight * offset
            second[j] += row_weight * offset * offset


@kernel(allocates=True)
def _sparse_sums(csr: tuple[Array, ...], weight: Array, origin: Array, sums: Array) -> None:
    values, columns, starts = csr
    stored = np.zeros((len(origin), 2))  # For each column, its stored rows and their weight.
    count, total = 0, 0.0
    for i in range(len(weight)):
        if weight[i] > 0:
            count, total = count + 1, total + weight[i]
            for at in range(starts[i], starts[i + 1]):
                j = columns[at]
                offset = values[at] - origin[j]
                sums[0, j] += weight[i] * offset
                sums[1, j] += weight[i] * offset * offset
                stored[j, 0] += 1
                stored[j, 1] += weight[i]
    # The rows that a column does not store are zeros, so their offset is -origin.
    for j in range(len(origin)):
        if stored[j, 0] < count:
            sums[0, j] -= (total - stored[j, 1]) * origin[j]
            sums[1, j] += (total - stored[j, 1]) * origin[j] ** 2


def centred(X: Matrix, centre: Array, weight: Array) -> Array:
    """Return ``sqrt(weight) * (X - centre)`` for one block, as a dense float64 array."""
    result = dense(X) - centre
    if (weight != 1).any():
        result *= np.sqrt(weight)[:, None]
    return result


def block_gram(X: Matrix, centre: Array, weight: Array, dtype: Any = np.float64) -> Array:
    """Return ``(X - centre)ᵀ diag(weight) (X - centre)`` for a block with no negative weight.

    A ``dtype`` of float32 allows the products of a large block to be that rough, for speed.
    """
    upper = _upper_gram_of_block(X, centre, weight, dtype)
    return _mirrored(upper) if _suits_kernel(X) or sparse.issparse(X) else upper


def bordered_gram(X: Matrix, mean: Array, weight: Array, dtype: Any = np.float64) -> Array:
    """Return the weighted Gram matrix of the centred columns, followed by a column of ones."""
    result = np.empty((len(mean) + 1, len(mean) + 1))
    result[:-1, :-1] = block_gram(X, mean, weight, dtype)
    result[-1, :-1] = result[:-1, -1] = combinations(X, weight[None])[0] - weight.sum() * mean
    result[-1, -1] = weight.sum()
    return result


def _mirrored(upper: Array) -> Array:
    """Return the symmetric matrix that has this upper triangle."""
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)


def _suits_kernel(X: Matrix) -> bool:
    return not sparse.issparse(X) and X.shape[1] >= 32 and X.size >= _KERNEL_VALUES


def _upper_gram_of_block(X: Matrix, centre: Array, weight: Array, dtype: Any) -> Array:
    """Return ``block_gram``, except that the lower triangle may not be filled in."""
    rows, columns = X.shape
    if _suits_kernel(X):
        return upper_gram(X, centre, weight, dtype)
    if not sparse.issparse(X) or X.nnz * 8 >= rows * columns:
        scaled = centred(X, centre, weight)
        return scaled.T @ scaled
    return upper_sparse_gram(X, centre, weight)


def gram(rows: Rows, centre: Array, dtype: Any = np.float64) -> Array:
    """Return the weighted Gram matrix of all the rows, after subtracting ``centre``."""

    def of_block(block: Block) -> Array:
        return _upper_gram_of_block(block.X, centre, block.weight, dtype)

    return _mirrored(rows.reduce(of_block, combine=iadd, coarse=True))


def standard_lengths(rows: Rows, columns: Columns) -> Array:
    """Return the squared length of each dense row, once the columns are standardised.

    A sample that favours long rows holds those that are far out, or alone make a column vary.
    """
    units = 1 / np.where(columns.varying, columns.spread, np.inf)
    mean, units = columns.mean.astype(rows.dtype), units.astype(rows.dtype)

    @np.errstate(over="ignore", invalid="ignore")  # A row of no weight may hold anything.
    def of_block(block: Block) -> Array:
        lengths = np.empty(len(block.X))
        for start, stop in spans(len(lengths), max(_KERNEL_VALUES // len(mean), 1)):
            standard = block.X[start:stop] - mean
            standard *= units
            lengths[start:stop] = np.einsum("ij,ij->i", standard, standard)
        return np.where(np.isfinite(lengths), lengths, 0)

    return rows.stack(of_block)


def sampled_gram(rows: Rows, centre: Array, leverage: Array, size: int) -> Array:
    """Return a float32 estimate of ``gram`` from about ``size`` rows, drawn by their leverage."""
    expected = rows.weight * leverage
    chances = np.minimum(expected * (size / expected.sum()), 1)

    def of_block(block: Block, chances: Array) -> Array:
        picked = np.flatnonzero(systematic_sample(chances))
        weight = block.weight[picked] / chances[picked]
        return _upper_gram_of_block(block.X[picked], centre, weight, np.float32)

    return _mirrored(rows.reduce(of_block, PerRow(chances), combine=iadd, coarse=True))


def systematic_sample(expected: Array) -> Array:
    """Return how often each row is picked, given how often it is ``expected`` to be."""
    running = np.cumsum(expected)
    # An arbitrary start gives a fair chance to a block that is due less than one pick.
    return np.diff(np.floor(running + running[-1] * 1e6 % 1), prepend=0)


def scatter_product(rows: Rows, centre: Array, vectors: Array) -> tuple[Array, Array]:
    """Return ``v @ G`` and ``v @ G @ v`` for each row v of ``vectors``.

    G is ``gram(rows, centre)``, which is never formed.
    """
    return rows.reduce(_block_scatter, centre, vectors, combine=add_each)


def _block_scatter(block: Block, centre: Array, vectors: Array) -> tuple[Array, Array]:
    X = block.X
    if not sparse.issparse(X):
        X, centre = X - centre, np.zeros_like(centre)
    projections = vectors @ X.T - (vectors @ centre)[:, None]
    weighted = projections * block.weight
    products = weighted @ X - np.outer(weighted.sum(axis=1), centre)
    return products, (weighted * projections).sum(axis=1)


def gram_root(rows: Rows, centre: Array) -> Array:
    """Return a matrix R with ``RᵀR = gram(rows, centre)``, by a blocked QR factorisation.

    Unlike the Gram matrix, it keeps its accuracy in the directions where the data barely varies.
    """
    return rows.reduce(_block_root, centre, combine=_stacked_root)


def _stacked_root(first: Array, second: Array) -> Array:
    """Return an R with ``RᵀR = firstᵀ first + secondᵀ second``, and no more rows than columns."""
    both = np.vstack([first, second])
    return np.asarray(np.linalg.qr(both, mode="r")) if len(both) > both.shape[1] else both


def _block_root(block: Block, centre: Array) -> Array:
    root = np.empty((0, len(centre)))
    # A sparse block might not fit in memory once it is dense, so it is taken in parts.
    for start, stop in spans(len(block.weight), max(2048, 4 * len(centre))):
        part = row_range(block.X, start, stop)
        root = _stacked_root(root, centred(part, centre, block.weight[start:stop]))
    return root
