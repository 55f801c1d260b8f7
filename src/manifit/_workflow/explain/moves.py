"""Follow many walks, each of whose steps changes one column of a mixed row.

What depends on the row is updated at each step, and is not worked out again: its features, the
sums of a linear model or of a network's first layer, and the values of an RBF kernel.
"""

from typing import NamedTuple

import numpy as np

from manifit._runtime.arrays import Array, read_only
from manifit._runtime.jit import kernel

_FARTHEST = 600  # A squared distance whose exponential is well within float64's range.
_MOST_FACTORS = 1 << 25


class Moves(NamedTuple):
    """The steps that change anything, one walk after another.

    Each walk's last is left out, since it arrives at the explained row.
    """

    row: Array  # that is explained
    start: Array  # the background row that the walk began at
    column: Array  # that it takes from the explained row
    is_first: Array  # in its walk


class ColumnFeatures(NamedTuple):
    """The features of column j are ``places[bounds[j] : bounds[j + 1]]``."""

    places: Array
    bounds: Array

    @classmethod
    def of(cls, owners: Array, width: int) -> "ColumnFeatures":
        """Group the features, given the column that owns each."""
        places = np.argsort(owners, kind="stable")
        return cls(places, np.searchsorted(owners[places], np.arange(width + 1)))


def moves_of(
    rows: Array, background: Array, owners: Array, starts: Array, orders: Array
) -> tuple[Moves, Array, Array]:
    """Return every row's moves, each move's walk, and ``lasts[row, walk]``.

    That is the column of the walk's last move, or -1 if it begins at a copy of the row.
    """
    differs = np.zeros((len(rows), len(background), orders.shape[1]), bool)
    _mark_columns(rows[:, None] != background, owners.astype(np.intp), differs)
    most = len(rows) * orders.size
    listed, is_first = np.empty((4, most), np.intp), np.empty(most, bool)
    lasts = np.full((len(rows), len(starts)), -1)
    count = _list_moves(differs, starts, orders, listed, is_first, lasts)
    row, start, column, walk = listed[:, :count]
    return Moves(row, start, column, is_first[:count]), walk, lasts


@kernel
def _mark_columns(by_feature: Array, owners: Array, by_column: Array) -> None:
    for row in range(by_feature.shape[0]):
        for start in range(by_feature.shape[1]):
            for feature in range(len(owners)):
                by_column[row, start, owners[feature]] |= by_feature[row, start, feature]


@kernel
def _list_moves(
    differs: Array, starts: Array, orders: Array, out: Array, is_first: Array, lasts: Array
) -> int:
    count = 0
    for row in range(len(differs)):
        for walk in range(len(starts)):
            start, first = starts[walk], count
            for step in range(orders.shape[1]):
                # Every step is written, and the next overwrites one that changes nothing.
                column = orders[walk, step]
                out[0, count], out[1, count], out[2, count], out[3, count] = (
                    row,
                    start,
                    column,
                    walk,
                )
                is_first[count] = count == first
                count += differs[row, start, column]
            if count > first:
                count -= 1
                lasts[row, walk] = out[2, count]
    return count


def mixed_rows(rows: Array, background: Array, features: ColumnFeatures, moves: Moves) -> Array:
    """Return the features after each move."""
    mixed = np.empty((len(moves.row), rows.shape[1]), np.result_type(rows, background))
    # One kernel serves every type, by taking each feature as so many bytes.
    own, others = (read_only(X.astype(mixed.dtype)).view(np.uint8) for X in (rows, background))
    places = (features.places[:, None] * mixed.itemsize + np.arange(mixed.itemsize)).ravel()
    _mix(own, others, places, features.bounds * mixed.itemsize, *moves, mixed.view(np.uint8))
    return mixed


@kernel
def _mix(
    rows: Array,
    background: Array,
    places: Array,
    bounds: Array,
    row: Array,
    start: Array,
    column: Array,
    is_first: Array,
    out: Array,
) -> None:
    for move in range(len(out)):
        mixed, own = out[move], rows[row[move]]
        if is_first[move]:
            for at in range(np.uint64(len(mixed))):
                mixed[at] = background[start[move], at]
        else:
            before = out[move - 1]
            for at in range(np.uint64(len(mixed))):
                mixed[at] = before[at]
        for at in range(bounds[column[move]], bounds[column[move] + 1]):
            mixed[places[at]] = own[places[at]]


class RunningSums:
    """The mixed rows times some ``weights``, which have a row for each feature."""

    def __init__(self, background: Array, features: ColumnFeatures, weights: Array) -> None:
        self._background, self._weights = (
            read_only(own.astype(float)) for own in (background, weights)
        )
        self._features, self._origins = features, self._background @ self._weights

    def after(self, rows: Array, moves: Moves) -> Array:
        """Return the sums after each move."""
        sums = np.empty((len(moves.row), self._weights.shape[1]))
        tables = read_only(rows.astype(float)), self._background, self._weights, self._origins
        _update_sums(*tables, *self._features, *moves, sums)
        return sums


@kernel(allocates=True)
def _update_sums(
    rows: Array,
    background: Array,
    weights: Array,
    origins: Array,
    places: Array,
    bounds: Array,
    row: Array,
    start: Array,
    column: Array,
    is_first: Array,
    out: Array,
) -> None:
    units = np.uint64(out.shape[1])
    # A column's change is the same in all the walks between two rows, which come together.
    changes, known_for = np.empty((len(bounds) - 1, out.shape[1])), np.full(len(bounds) - 1, -1)
    sums = np.empty(units)
    for move in range(len(out)):
        i, b, j = row[move], start[move], column[move]
        if known_for[j] != i * len(background) + b:
            known_for[j] = i * len(background) + b
            for unit in range(units):
                changes[j, unit] = 0
            for at in range(bounds[j], bounds[j + 1]):
                feature = places[at]
                difference = rows[i, feature] - background[b, feature]
                for unit in range(units if difference != 0 else np.uint64(0)):
                    changes[j, unit] += difference * weights[feature, unit]
        if is_first[move]:
            for unit in range(units):
                sums[unit] = origins[b, unit]
        for unit in range(units):
            sums[unit] += changes[j, unit]
            out[move, unit] = sums[unit]


class RunningKernel:
    """The values ``exp(-‖mixed row - centre‖²)`` times ``coef[centre, output]``.

    Such a value is a product with one factor for each column. A move divides it by the background
    row's factor and multiplies it by the explained row's, and so takes no exponential.
    """

    def __init__(
        self, background: Array, owners: Array, width: int, centres: Array, coef: Array
    ) -> None:
        self._owners, self._width = owners.astype(np.intp), width
        self._centres, self._coef = (read_only(own.T.astype(float)) for own in (centres, coef))
        distances = self._distances(background)
        self._origins = np.exp(-distances.sum(axis=1))
        self._inverses = np.exp(distances, out=distances)

    @staticmethod
    def suits(background: Array, width: int, centres: Array) -> bool:
        """Return whether the factors fit in memory, and no background row's value underflows."""
        reach = sum(np.linalg.norm(own, axis=1).max() for own in (background, centres))
        return reach**2 < _FARTHEST and len(background) * width * len(centres) <= _MOST_FACTORS

    def _distances(self, rows: Array) -> Array:
        """Return the squared ``distances[row, column, centre]``."""
        distances = np.zeros((len(rows), self._width, self._centres.shape[1]))
        _add_distances(read_only(rows.astype(float)), self._centres, self._owners, distances)
        return distances

    def after(self, rows: Array, moves: Moves) -> Array:
        """Return the sums over the centres after each move."""
        sums, factors = np.empty((len(moves.row), len(self._coef))), np.exp(-self._distances(rows))
        _update_products(factors, self._inverses, self._origins, self._coef, *moves, sums)
        return sums


@kernel
def _add_distances(rows: Array, centres: Array, owners: Array, out: Array) -> None:
    for row in range(len(rows)):
        for feature in range(len(owners)):
            value, own, distances = rows[row, feature], centres[feature], out[row, owners[feature]]
            for centre in range(len(own)):
                distances[centre] += (value - own[centre]) ** 2


@kernel(allocates=True)
def _update_products(
    factors: Array,
    inverses: Array,
    origins: Array,
    coef: Array,
    row: Array,
    start: Array,
    column: Array,
    is_first: Array,
    out: Array,
) -> None:
    count = np.uint64(origins.shape[1])
    values = np.empty(count)
    for move in range(len(out)):
        i, b, j = row[move], start[move], column[move]
        if is_first[move]:
            for centre in range(count):
                values[centre] = origins[b, centre]
        for centre in range(count):
            values[centre] *= inverses[b, j, centre] * factors[i, j, centre]
        for output in range(len(coef)):
            total = 0.0
            for centre in range(count):
                total += values[centre] * coef[output, centre]
            out[move, output] = total
