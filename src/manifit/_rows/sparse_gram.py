"""The Gram matrix of a sparse block, whose common columns are multiplied as a dense block.

In counts of genes or of words, a few columns hold most of the values. Adding a product to a
scattered place takes about thirty times as long as BLAS takes over it, so it is left to the pairs
of rare columns.

Cancellation needs a column whose mean is large beside its spread, and such a column is mostly
filled. So the common columns are centred directly, and the rare ones by correcting the product.
"""

import numpy as np

from manifit._rows.rows import transposed
from manifit._rows.storage import Storage, storage_of
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel
from manifit._runtime.simd import aligned_zeros, load, store

_COMMON_SHARE = 0.2  # of the rows. From here on, a column costs less as a dense one.
_STRIP_VALUES = 1 << 16
_PANEL = 16  # common columns, whose products with all the others stay in the second-level cache


def upper_sparse_gram(X: Matrix, centre: Array, weight: Array) -> Array:
    """Return ``(X - centre)ᵀ diag(weight) (X - centre)``. Only its upper triangle is valid."""
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()  # It sorts each row's columns.
    (n, d), counts = X.shape, np.bincount(X.indices, minlength=X.shape[1])
    common = np.flatnonzero(counts > _COMMON_SHARE * n)
    centre, roots = centre.astype(np.float64), np.sqrt(weight, dtype=np.float64)
    places = np.full(d, len(common), np.uint32)
    places[common] = np.arange(len(common))
    filled = np.outer(roots, -np.append(centre[common], 0))  # The last column is spare.
    room = X.nnz - counts[common].sum() + 1
    rare = np.empty(room), np.empty(room, np.uint32), np.zeros(n + 1, np.uint64)
    _split(storage_of(X), places, centre, roots, filled, rare)

    halfway = transposed(X) @ weight - weight.sum() / 2 * centre
    upper = np.transpose([halfway, centre]) @ -np.array([centre, halfway])
    _add_rare_products(rare, rare[2][:-1].copy(), upper)
    if len(common):
        filled = filled[:, :-1]
        products = _rare_by_common(rare, filled, d) - np.outer(centre, roots @ filled)
        products[common] = filled.T @ filled
        upper[:, common], upper[common] = products, products.T
    return upper


@kernel
def _split(
    X: Storage, places: Array, centre: Array, roots: Array, filled: Array, rare: Storage
) -> None:
    """Scale each row by its root. Centre its common values into ``filled``, and list the others.

    Every value is written to both, since a branch could not be predicted. ``places`` has each
    column's place in ``filled``, and a rare one's is spare.
    """
    (values, columns, starts), (rare_values, rare_columns, rare_starts) = X, rare
    count, spare = np.uint64(0), filled.shape[1] - 1
    for i in range(len(roots)):
        row, root = filled[i], roots[i]
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            column = np.uint32(columns[at])
            row[places[column]] = (values[at] - centre[column]) * root
            rare_values[count], rare_columns[count] = values[at] * root, column
            count += np.uint64(places[column] == spare)
        rare_starts[i + 1] = count


def _rare_by_common(rare: Storage, filled: Array, d: int) -> Array:
    """Return ``rareᵀ filled``, where ``rare`` has d columns."""
    panel, sums = aligned_zeros((len(filled), _PANEL)), aligned_zeros((d, _PANEL))
    products = np.empty((d, filled.shape[1]))
    for start in range(0, filled.shape[1], _PANEL):
        part = filled[:, start : start + _PANEL]
        width = part.shape[1]
        panel[:, :width], sums[:] = part, 0
        _add_panel_products(rare, panel, sums)
        products[:, start : start + width] = sums[:, :width]
    return products


@kernel
def _add_panel_products(rare: Storage, panel: Array, sums: Array) -> None:
    values, columns, starts = rare
    for i in range(len(panel)):
        row = load(panel, i * _PANEL, _PANEL)
        for at in range(starts[i], starts[i + 1]):
            place = columns[at] * _PANEL
            store(sums, place, load(sums, place, _PANEL) + row * values[at])


@kernel
def _add_rare_products(rare: Storage, cursors: Array, upper: Array) -> None:
    """Add each row's products to the upper triangle, in strips that stay in the cache."""
    (values, columns, starts), strip = rare, max(_STRIP_VALUES // len(upper), 16)
    for stop in range(strip, len(upper) + strip, strip):
        for i in range(len(cursors)):
            at, end = cursors[i], starts[i + 1]
            while at < end and columns[at] < stop:
                sums, value = upper[columns[at]], values[at]
                for other in range(at, end):
                    sums[columns[other]] += value * values[other]
                at += np.uint64(1)
            cursors[i] = at
