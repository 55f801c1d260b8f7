"""More features for the numeric columns: piecewise-linear ones, and flags for their missing values.

A column's pieces lie between its quantiles. Each feature rises across one piece, and is flat
outside it (Gorishniy, Rubachev and Babenko, 2022). A network or a kernel can then bend where the
rows are dense, however skewed the column is.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from manifit._core.stored import stored
from manifit._runtime.arrays import Array, read_only
from manifit._runtime.errors import InputError
from manifit._runtime.jit import kernel

MAX_PIECES = 64
_FEWEST_MISSING = 5  # With fewer, a flag would only single out those rows.
_SAMPLE_ROWS = 50_000
# Pieces are scaled so that a column's together weigh about as much as its standard score does.
_EQUAL_PIECES = 8

MissingMasks = Mapping[
    int, Array
]  # from a numeric feature's place to the mask of its missing values


@dataclass(frozen=True)
class Extras:
    """A piece's feature is ``(clip(x, low, high) - centre) * slope``, for x in its ``column``."""

    columns: Array
    pieces: Array  # its rows are low, high, centre and slope
    flagged: list[int]

    _stored = stored("columns", "pieces", "flagged")

    @classmethod
    def fit(cls, X: Array, count: int, flagged: list[int], fewest: int) -> "Extras":
        """Cut each column into up to ``count`` pieces. A column of two values gets none."""
        columns, pieces = [], []
        for j in range(X.shape[1] if count else 0):
            values = X[:: len(X) // _SAMPLE_ROWS + 1, j].astype(np.float64)
            for low, high in pairwise(knots := _knots(values, count, fewest)):
                slope = min(np.sqrt(_EQUAL_PIECES / (len(knots) - 1)), 1) / (high - low)
                columns.append(j)
                pieces.append([low, high, values.clip(low, high).mean(), slope])
        return cls(np.array(columns, np.intp), np.reshape(pieces, (-1, 4)).T.copy(), flagged)

    def sources(self) -> list[int]:
        """Return the numeric feature behind each of these features."""
        return [*self.columns.tolist(), *self.flagged]

    def names(self, numeric: Sequence[str]) -> list[str]:
        """Name these features after the numeric ones."""
        pieces = zip(self.columns, *self.pieces[:2], strict=True)
        ranges = [f"{numeric[j]}:{low:.4g} to {high:.4g}" for j, low, high in pieces]
        return ranges + [f"{numeric[j]}:empty" for j in self.flagged]

    def features(self, X: Array, missing_cells: MissingMasks, dtype: type) -> Array:
        """Return these features, from the numeric ones before they are scaled."""
        out: Array = np.empty((len(X), len(self.columns) + len(self.flagged)), dtype)
        self.write(X, missing_cells, out)
        return out

    def write(self, X: Array, missing_cells: MissingMasks, out: Array) -> None:
        """Write these features to the last columns of ``out``."""
        first_flag = out.shape[1] - len(self.flagged)
        if len(self.columns):
            columns, rows = read_only(self.columns), read_only(X.astype(float, copy=False))
            if (
                self.pieces.shape != (4, len(columns))
                or not 0 <= columns.min() <= columns.max() < X.shape[1]
            ):
                raise InputError("this model's pieces are damaged; fit it again")
            _write_pieces(rows, columns, read_only(self.pieces), out, first_flag - len(columns))
        for place, j in enumerate(self.flagged, first_flag):
            out[:, place] = missing_cells.get(j, False)


@kernel(strict=True, allocates=True)
def _write_pieces(X: Array, columns: Array, pieces: Array, out: Array, first: int) -> None:
    low, high, centre, slope = pieces[0], pieces[1], pieces[2], pieces[3]
    values = np.empty(len(columns))
    for i in range(len(X)):
        row, own = X[i], out[i, first:]
        for p in range(len(columns)):
            values[p] = row[np.uint64(columns[p])]
        for p in range(len(columns)):
            value, least, most = values[p], low[p], high[p]
            value = least if value < least else value
            own[p] = ((most if value > most else value) - centre[p]) * slope[p]


def _knots(values: Array, count: int, fewest: int) -> Array:
    """Return the quantiles. One that under ``fewest`` rows share is the mean of as many near it."""
    ranked = np.sort(values)
    knots = np.unique(np.quantile(ranked, np.linspace(0, 1, count + 1), method="nearest"))
    first, last = (np.searchsorted(ranked, knots, side) for side in ("left", "right"))
    starts = (first - fewest // 2).clip(0, max(len(ranked) - fewest, 0))
    means = [ranked[start : start + fewest].mean() for start in starts]
    return np.unique(np.where(last - first < fewest, means, knots)) if len(knots) > 2 else knots[:0]


def missing_to_flag(missing_cells: MissingMasks, already_shown: Iterable[Array]) -> list[int]:
    """Return the features with enough missing values, but one only of those that lack the same."""
    seen, flagged = {mask.tobytes() for mask in already_shown}, []
    for j, mask in missing_cells.items():
        if _FEWEST_MISSING <= mask.sum() < len(mask) and mask.tobytes() not in seen:
            seen.add(mask.tobytes())
            flagged.append(j)
    return flagged
