"""The numeric features' scale, the range that they were fitted on, and their products."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from manifit._core.stored import stored
from manifit._rows.moments import column_moments
from manifit._rows.rows import HeldRows
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.threads import parallel_spans
from manifit._runtime.warning import warn
from manifit._table.encode.base import ColumnEncoder, Scaled
from manifit._table.encode.powers import plan_products, with_products
from manifit._table.kinds import NUMBER

_SERIES_COLUMNS = 10  # This many columns named like pixel1, pixel2 may share a unit.
_SPREAD_RATIO = 30  # Columns whose spreads differ by more do not share a unit.
_THIN = 0.2  # The spread of a column this empty shows how rare it is, and not its unit.
_WORDS = {"columns": "each standardised", "common": "on one scale", "none": "as they are"}


def extremes(X: Matrix) -> tuple[Array, Array]:
    """Return each column's least and greatest value, or for sparse rows those of the whole."""
    if sparse.issparse(X):
        return np.array([X.data.min(initial=0)], float), np.array([X.data.max(initial=0)], float)

    def block(start: int, stop: int) -> tuple[Array, Array]:
        # NumPy reduces long rows faster, so 16 are laid end to end.
        fold = math.gcd(stop - start, 16)
        rows = X[start:stop].reshape((stop - start) // fold, fold, X.shape[1])
        return rows.min(axis=0).min(axis=0), rows.max(axis=0).max(axis=0)

    ends = parallel_spans(block, len(X), _block(X))
    lows, highs = np.array(ends, float).swapaxes(0, 1)
    return lows.min(axis=0), highs.max(axis=0)


def _block(X: Array) -> int:
    return 16 * ((1 << 13) // max(X.shape[1], 1) + 1)


class Group(NamedTuple):
    """Neighbouring features that are scaled in one way. ``source`` describes them in the notes."""

    places: slice
    may_share_unit: bool
    source: str = ""


def groups_of(encoders: Sequence[ColumnEncoder], kinds: Mapping[str, str]) -> list[Group]:
    """Return the places of a table's single numbers, and of each column scaled on its own.

    The ``encoders`` are those whose features are scaled, in the order of those features.
    """
    shared = [e for e in encoders if e.scaled is Scaled.WITH_THE_TABLE]
    start = sum(len(encoder.feature_names()) for encoder in shared)
    stems = Counter(re.sub(r"\d+", "", name) for name, kind in kinds.items() if kind == NUMBER)
    is_series = max(stems.values(), default=0) >= max(_SERIES_COLUMNS, start)
    groups = [Group(slice(0, start), is_series)] if start else []
    for encoder in encoders[len(shared) :]:
        stop = start + len(encoder.feature_names())
        groups.append(Group(slice(start, stop), True, f' from the vectors in "{encoder.name}"'))
        start = stop
    return groups


@dataclass(frozen=True)
class Scaling:
    """A value outside ``low`` to ``high`` is further from the fitted range than that is wide."""

    shift: Array
    scale: Array
    low: Array
    high: Array
    products: Array
    product_moments: Array

    _stored = stored("shift", "scale", "low", "high", "products", "product_moments")

    @classmethod
    def of(
        cls, X: Matrix, ends: tuple[Array, Array], groups: Sequence[Group], how: str
    ) -> tuple["Scaling", list[str]]:
        """Return the scaling of ``X``, whose ``extremes`` are given, and a note on each group."""
        shift, scale, notes = np.zeros(X.shape[1]), np.ones(X.shape[1]), []
        columns, (low, high) = column_moments(HeldRows(X)) if X.shape[1] else None, np.array(ends)
        thin = sparse.issparse(X) and X.nnz < _THIN * X.shape[0] * X.shape[1]
        for own, alike, source in groups:
            assert columns is not None
            varying = columns.varying[own]
            spreads, method = columns.spread[own][varying], how
            if how == "auto":
                alike &= (
                    thin or not len(spreads) or spreads.max() <= _SPREAD_RATIO * np.median(spreads)
                )
                method = "common" if alike else "columns"
            if method == "columns":
                shift[own] = 0 if sparse.issparse(X) else columns.mean[own]
                scale[own][varying] = spreads
            elif method == "common" and len(spreads):
                scale[own] = np.sqrt(np.mean(spreads**2))
            if alike:  # A pixel that was always dark may well light up.
                low[own], high[own] = low[own].min(), high[own].max()
            notes.append(f"{counted(len(varying), 'numeric column')}{source}, {_WORDS[method]}")
        width = np.where(high > low, high - low, np.inf)
        # The ends are rounded outwards, since each is a single row's own value.
        step = np.where(high > low, 2 ** np.floor(np.log2(width) - 4), 1)
        low, high = np.floor((low - width) / step) * step, np.ceil((high + width) / step) * step
        no_products = np.empty((0, 2), np.intp), np.empty((2, 0))
        return cls(shift, scale, low, high, *no_products), notes

    def with_degree(self, X: Matrix, degree: int, standardise: bool) -> "Scaling":
        """Return a scaling that also forms the products of the scaled columns."""
        if sparse.issparse(X):
            raise InputError("products would fill in sparse data; use degree 1, or pass an array")
        X = self.apply(X)
        two_valued = ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)
        products = plan_products(two_valued, degree, len(X))
        moments = np.array([[0.0], [1.0]]).repeat(len(products), axis=1)
        if standardise and len(products):
            found = column_moments(HeldRows(with_products(X, products)))
            spreads = np.where(found.varying, found.spread, 1)
            moments = np.array([found.mean, spreads])[:, X.shape[1] :]
        return replace(self, products=products, product_moments=moments)

    def apply(self, X: Matrix, in_place: bool = False) -> Matrix:
        """Return the scaled columns, and then their products."""
        shift, scale = self.shift.astype(X.dtype), self.scale.astype(X.dtype)
        if sparse.issparse(X) and not shift.any():
            return X @ sparse.diags_array(1 / scale)
        X, in_place = (X.toarray(), True) if sparse.issparse(X) else (X, in_place)
        out = X if in_place else np.empty_like(X)

        def block(start: int, stop: int) -> None:
            np.subtract(X[start:stop], shift, out=out[start:stop])
            out[start:stop] /= scale

        parallel_spans(block, len(X), _block(X))
        if len(self.products):
            out = with_products(out, self.products)
            out[:, len(scale) :] -= self.product_moments[0]
            out[:, len(scale) :] /= self.product_moments[1]
        return out

    def warn_if_far(self, X: Matrix, ends: tuple[Array, Array], names: Sequence[object]) -> None:
        """Warn if new rows, whose ``extremes`` are given, lie far outside the fitted range."""
        whole = sparse.issparse(X) or len(self.low) != X.shape[1]
        low, high = (self.low.min(), self.high.max()) if whole else (self.low, self.high)
        if not ((ends[0] < low) | (ends[1] > high)).any():
            return
        far = (high < X) + (low > X)
        rows, columns = (np.flatnonzero(far.sum(axis=axis)) for axis in (1, 0))
        warn(
            f"new data lies far outside what was fitted, in {counted(len(rows), 'row')} and the "
            f"columns {listing([names[j] for j in columns.tolist()])}; check its units, as answers "
            "there are guesses"
        )
