"""What the principal components drop of a row. A map cannot show it, but it may be what is new."""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from manifit._graph.principal import project
from manifit._graph.weights import directed
from manifit._manifold.pca import PCA
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.threads import parallel_map, spans

_BLOCK_VALUES = 1 << 20


def squared_residuals(X: Matrix, components: Array, centre: Array) -> Array:
    """Return each row's squared distance from the space of its ``components`` about a centre."""
    if sparse.issparse(X):
        totals = row_norms(X, squared=True) - 2 * (X @ centre) + centre @ centre
    else:
        blocks = spans(len(X), _BLOCK_VALUES // X.shape[1] + 1)
        totals = np.concatenate(
            parallel_map(lambda span: row_norms(X[slice(*span)] - centre, squared=True), blocks)
        )
    return (totals - row_norms(components.astype(np.float64), squared=True)).clip(0)


def if_left_out(squares: Array, components: Array, reducer: PCA) -> Array:
    """Return about what fitted rows' squared residuals would be, had the axes not seen them.

    A row pulls the axes toward itself. Its residual grows without that pull, as in least squares,
    and so it does by the part of each component that only its own noise had put there.
    """
    scatters = reducer.explained_variance_.astype(np.float64) * (reducer.n_samples_ - 1)
    scatters[scatters == 0] = np.inf  # An empty axis holds nothing of any row.
    along, kept = components.astype(np.float64) ** 2, 1 - squares[:, None] / scatters
    leverages = along @ (1 / scatters) + 1 / reducer.n_samples_
    grown = squares / (1 - leverages).clip(1e-6) ** 2
    own_noise = (along * (1 - kept.clip(0) ** 2)).sum(axis=1)
    return np.minimum(grown + own_noise, squares + along.sum(axis=1))


def shared_shares(
    X: Matrix, groups: Array, axes: Array, centre: Array, floor: float
) -> tuple[Array, Array]:
    """Return how much of their squared residuals outside some ``axes`` a group's rows share.

    ``groups`` has a few numbers of rows in each line. Noise cancels in a group's mean, and a
    difference that they share stays. The second array has that share between a group's first row
    and its others alone. Squares far below ``floor`` are too small to matter.
    """
    used = np.unique(groups)
    X, groups, k = X[used], np.searchsorted(used, groups), groups.shape[1]

    def squares(rows: Matrix) -> Array:
        return squared_residuals(rows, project(rows, centre, axes), centre)

    def squared_sums(members: Array) -> Array:
        count = members.shape[1]
        means = directed(members, np.full(members.shape, 1 / count, X.dtype), len(used)) @ X
        return count**2 * squares(means)

    own = squares(X)[groups]
    whole, rest, typical = squared_sums(groups), squared_sums(groups[:, 1:]), own.mean(axis=1)
    among_all = (whole - own.sum(axis=1)) / (k * (k - 1))
    with_first = (whole - rest - own[:, 0]) / (2 * (k - 1))
    typical = (typical + floor / 10).clip(1e-300)
    return among_all / typical, with_first / typical
