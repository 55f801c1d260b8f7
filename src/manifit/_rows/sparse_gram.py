"""The Gram matrix of a sparse block, whose common columns are multiplied as a dense block.

In counts of genes or of words, a few columns hold most of the values. Adding a product to a
scattered place takes about thirty times as long as BLAS takes over it, so it is left to the pairs
of rare columns.

Cancellation needs a column whose mean is large beside its spread, and such a column is mostly
filled. So the common columns are centred directly, and the rare ones by correcting the product.
"""

import numpy as np
from scipy import sparse

from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel
from manifit._runtime.simd import aligned_zeros, load, store

_COMMON_SHARE = 0.2  # of the rows. From here on, a column costs less as a dense one.
_STRIP_VALUES = 1 << 16
_PANEL = 16  # common columns, whose products with all the others stay in the second-level cache


def upper_sparse_gram(X: Matrix, centre: Array, weight: Array) -> Array:
    """Return ``(X - centre)ᵀ diag(weight) (X - centre)``. Only its upper triangle is valid."""
    (n, d), weight = X.shape, weight.astype(np.float64)
    is_common = np.bincount(X.indices, minlength=d) > _COMMON_SHARE * n
    common = np.flatnonzero(is_common)
    rare = sparse.csr_array(
        (X.data * ~is_common[X.indices], X.indices.copy(), X.indptr.copy()), (n, d)
    )
    rare.eliminate_zeros()
    rare.sum_duplicates()  # It sorts each row's columns.
    csr = (
        rare.data.astype(np.float64),
        rare.indices.astype(np.uint32),
        rare.indptr.astype(np.uint64),
    )

    halfway = weight @ rare - weight.sum() / 2 * centre
    upper = np.transpose([halfway, centre]) @ -np.array([centre, halfway])
    _add_rare_products(csr, weight, csr[2][:-1].copy(), upper)
    if len(common):
        roots = np.sqrt(weight)
        filled = X[:, common].toarray() - centre[common].astype(np.float64)
        filled *= roots[:, None]
        products = _rare_by_common(csr, roots, filled, d) - np.outer(centre, roots @ filled)
        products[common] = filled.T @ filled
        upper[:, common], upper[common] = products, products.T
    return upper


def _rare_by_common(csr: tuple[Array, ...], roots: Array, filled: Array, d: int) -> Array:
    """Return ``rareᵀ diag(roots) filled``, where ``csr`` holds the rare values in d columns."""
    panel, sums = aligned_zeros((len(filled), _PANEL)), aligned_zeros((d, _PANEL))
    products = np.empty((d, filled.shape[1]))
    for start in range(0, filled.shape[1], _PANEL):
        part = filled[:, start : start + _PANEL]
        width = part.shape[1]
        panel[:, :width], sums[:] = part, 0
        _add_panel_products(csr, roots, panel, sums)
        products[:, start : start + width] = sums[:, :width]
    return products


@kernel
def _add_panel_products(csr: tuple[Array, ...], roots: Array, panel: Array, sums: Array) -> None:
    values, columns, starts = csr
    for i in range(len(roots)):
        row = load(panel, i * _PANEL, _PANEL) * roots[i]
        for at in range(starts[i], starts[i + 1]):
            place = columns[at] * _PANEL
            store(sums, place, load(sums, place, _PANEL) + row * values[at])


@kernel
def _add_rare_products(csr: tuple[Array, ...], weight: Array, cursors: Array, upper: Array) -> None:
    """Add each row's products to the upper triangle, in strips that stay in the cache."""
    (values, columns, starts), strip = csr, max(_STRIP_VALUES // len(upper), 16)
    for stop in range(strip, len(upper) + strip, strip):
        for i in range(len(weight)):
            at, end = cursors[i], starts[i + 1]
            while at < end and columns[at] < stop:
                sums, value = upper[columns[at]], weight[i] * values[at]
                for other in range(at, end):
                    sums[columns[other]] += value * values[other]
                at += np.uint64(1)
            cursors[i] = at
