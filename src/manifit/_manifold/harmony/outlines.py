"""A few k-means centres that sum up many rows, and how far the rows lie from them."""

from typing import NamedTuple

import numpy as np

from manifit._runtime.arrays import Array

_FEWEST_CENTRES, _MOST_CENTRES, _ROWS_FOR_A_CENTRE, _MOST_ROWS = 8, 20, 15, 2000
FEWEST_ROWS = 3  # A centre of fewer rows is an outlier, and says nothing about a kind of row.


class Outline(NamedTuple):
    """Centres and their numbers of rows.

    ``spread`` is the usual squared distance of a row from its centre, and ``noise`` is the variance
    of that offset along one of its main directions.
    """

    centres: Array
    sizes: Array
    spread: float
    noise: float

    @property
    def shares(self) -> Array:
        return self.sizes / self.sizes.sum()

    @property
    def mean(self) -> Array:
        return self.shares @ self.centres

    @property
    def variance(self) -> float:
        """The mean squared distance of the centres from their mean."""
        squares = np.square(self.centres - self.mean).sum(axis=1)
        return float(self.shares @ squares)

    @property
    def width(self) -> float:
        """The squared distance within which two centres may well be of one kind."""
        return self.spread + 4 * self.noise


def squared_distances(A: Array, B: Array) -> Array:
    """Return the squared distance from each row of ``A`` to each row of ``B``."""
    squares = A @ (-2 * B.T)
    squares += np.einsum("ij,ij->i", A, A)[:, None]
    squares += np.einsum("ij,ij->i", B, B)
    return np.maximum(squares, 0, out=squares)


def nearest_centres(X: Array, centres: Array) -> Array:
    """Return the index of the centre that is nearest to each row."""
    centres = centres.astype(X.dtype, copy=False)
    products = X @ centres.T
    products -= np.square(centres).sum(axis=1) / 2
    return products.argmax(axis=1)


def group_means(X: Array, groups: Array) -> tuple[Array, Array, Array]:
    """Return the means and sizes of the groups that have rows, and each row's place among them."""
    sizes = np.bincount(groups)
    present = np.flatnonzero(sizes)
    means = (groups == present[:, None]).astype(X.dtype) @ X / sizes[present, None]
    return means, sizes[present], np.searchsorted(present, groups)


def sample_of(X: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to ``count`` of the rows, in their order."""
    return X if len(X) <= count else X[np.sort(rng.choice(len(X), count, replace=False))]


def _far_apart(X: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the rows that k-means++ starts from."""
    lengths = np.einsum("ij,ij->i", X, X)
    chosen, nearest = [int(rng.integers(len(X)))], np.full(len(X), np.inf)
    for draw in rng.random(count - 1):
        last = chosen[-1]
        nearest = np.minimum(nearest, np.abs(lengths - 2 * (X @ X[last]) + lengths[last]))
        odds = np.cumsum(nearest)
        chosen.append(int(np.searchsorted(odds, draw * odds[-1])))
    return X[chosen]


def _overlooked(X: Array, centres: Array, count: int, rng: np.random.Generator) -> Array:
    """Return more centres, among the rows that are furthest from theirs, as a rare kind is.

    Each is halfway to such a row, since the row's own noise would keep its like from joining it.
    """
    own = centres[nearest_centres(X, centres)]
    furthest = np.argsort(-np.square(X - own).sum(axis=1), kind="stable")
    chosen = sample_of(furthest[: max(len(X) // 25, count)], count, rng)
    return (X[chosen] + own[chosen]) / 2


def kmeans(X: Array, count: int, rng: np.random.Generator) -> Outline:
    """Return up to ``count`` centres of the rows."""
    centres = _far_apart(X, count - count // 5, rng)
    for step in range(6):
        if step == 2 and count >= 5:
            centres = np.vstack([centres, _overlooked(X, centres, count // 5, rng)])
        centres, sizes, groups = group_means(X, nearest_centres(X, centres))
    kept = sizes >= min(FEWEST_ROWS, sizes.max())
    offsets = (X - centres[groups])[kept[groups]]
    squares = np.einsum("ij,ij->i", offsets, offsets)
    spread = float(np.median(squares))
    usual = offsets[squares <= 10 * spread]
    covariance = usual.T @ usual / len(usual)
    # This is the mean of the eigenvalues, weighted by themselves. Constant columns do not lower it.
    noise = np.square(covariance).sum() / max(np.trace(covariance), 1e-300)
    return Outline(centres[kept], sizes[kept], spread, float(noise))


def outline_of(X: Array, rng: np.random.Generator) -> Outline:
    """Return a few centres for the rows. A few rows are their own centres."""
    X = sample_of(X, _MOST_ROWS, rng)
    if len(X) <= FEWEST_ROWS * _FEWEST_CENTRES:
        return Outline(X.astype(np.float64), np.ones(len(X)), 0.0, 0.0)
    count = np.clip(len(X) // _ROWS_FOR_A_CENTRE, _FEWEST_CENTRES, _MOST_CENTRES)
    return kmeans(X, int(count), rng)
