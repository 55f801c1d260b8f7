"""From a table to a matrix of features."""

import re
from collections import Counter
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from manifit._core.arrays import Array, Matrix, MatrixLike
from manifit._core.errors import InputError, counted, listing, unknown_name, warn
from manifit._core.frames import as_frame, is_frame, unused_name
from manifit._core.moments import column_moments
from manifit._core.rows import Rows
from manifit._core.validation import check_choice, check_matrix, check_number
from manifit._workflow.columns import CATEGORY, IGNORED, NUMBER, kind_of, levels, numbers, set_aside
from manifit._workflow.powers import MAX_DEGREE, plan_products, product_names, with_products

_GAP, _OTHER = "(empty)", "(other)"
# This many columns named like pixel1, pixel2, with spreads within this ratio, share a unit.
_SERIES_COLUMNS, _SERIES_RATIO = 10, 30


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table into numbers: scale, fill gaps, and give each category's levels a column.

    Constants, identifiers and free text are set aside. ``transform`` finds a frame's columns by
    name, in any order. A matrix is all numbers, must be finite, and stays sparse if it is.

    Parameters
    ----------
    scale : {"auto", "columns", "common", "none"}
        ``"columns"`` standardises each numeric column. ``"common"`` divides all by one number,
        which suits pixels and principal components. ``"auto"`` takes that for a matrix, or for
        ten or more columns whose names differ only by a number, unless their spreads are far apart.
    types : dict, optional
        ``"number"``, ``"category"`` or ``"ignore"`` by column name, in place of the guess.
    drop_first : bool
        Leave out each category's commonest level, as an unpenalised model needs.
    max_categories : int
        The most columns for one category. Rarer levels share the last.
    degree : int
        Add the products of the numeric columns up to this degree. They are formed after scaling
        and then standardised, unless ``scale`` is ``"none"``.
    keep_names : bool
        Turn a table into a Polars frame, so that the next step can name the features.

    Attributes
    ----------
    kinds_ : dict
        What each column was taken for.
    notes_ : list of str
        Those decisions, in a few lines.

    Examples
    --------
    >>> import polars as pl
    >>> from manifit import TableEncoder
    >>> frame = pl.DataFrame({"age": [20, None, 40], "town": ["Ely", "Rye", "ely"]})
    >>> TableEncoder(scale="none").fit_transform(frame)
    array([[20.,  1.,  0.],
           [30.,  0.,  1.],
           [40.,  1.,  0.]])
    """

    _state = (
        "kinds_",
        "notes_",
        "_fill",
        "_shift",
        "_scale",
        "_levels",
        "_products",
        "_product_moments",
        "_first_index",
    )

    _first_index: int | None = None  # of the LIBSVM file that a command fitted it to

    def __init__(
        self,
        *,
        scale: str = "auto",
        types: dict[str, str] | None = None,
        drop_first: bool = False,
        max_categories: int = 50,
        degree: int = 1,
        keep_names: bool = False,
    ) -> None:
        self.scale = scale
        self.types = types
        self.drop_first = drop_first
        self.max_categories = max_categories
        self.degree = degree
        self.keep_names = keep_names

    def fit(self, X: MatrixLike, y: ArrayLike | None = None) -> Self:
        """Decide each column's kind, and learn its scale or its levels."""
        check_choice("scale", self.scale, ("auto", "columns", "common", "none"))
        check_number("max_categories", self.max_categories, 2, integer=True)
        check_number("degree", self.degree, 1, MAX_DEGREE, integer=True)
        self._products = np.empty((0, 2), np.intp)
        self.kinds_: dict[str, str] = {}
        self.notes_: list[str] = []
        self._levels: dict[str, list[str]] = {}
        if not is_frame(X):
            matrix = check_matrix(_compact(X), self)
            self._fill = np.zeros(matrix.shape[1])
            self._fit_scale(matrix, alike=True)
            return self
        frame = as_frame(X)
        self._fit_kinds(frame)
        names = self._named(NUMBER)
        matrix = _numeric(frame, names)
        gaps = np.isnan(matrix)
        self._fill = np.nansum(matrix, axis=0) / np.maximum(len(matrix) - gaps.sum(axis=0), 1)
        if names:
            stems = Counter(re.sub(r"\d+", "", name) for name in names)
            alike = max(stems.values()) >= max(_SERIES_COLUMNS, len(names))
            self._fit_scale(np.where(gaps, self._fill, matrix), alike)
        else:
            self._shift = self._scale = np.empty(0)
        if gaps.any():
            where = listing([names[j] for j in np.flatnonzero(gaps.any(axis=0))])
            self.notes_.append(
                f"{counted(int(gaps.sum()), 'empty cell')} given the mean, in {where}"
            )
        self._levels = {name: self._commonest(frame[name]) for name in self._named(CATEGORY)}
        if self._levels:
            self.notes_.append(f"categories, a column for each level: {listing([*self._levels])}")
        self.notes_ += set_aside(self.kinds_)
        if not names and not self._levels:
            raise InputError("; ".join(["no column is left to use as a feature", *self.notes_]))
        return self

    def _fit_kinds(self, frame: pl.DataFrame) -> None:
        if frame.width and not frame.height:
            raise InputError("X has no rows")
        types = self.types or {}
        for name, kind in types.items():
            check_choice("column type", kind, (NUMBER, CATEGORY, IGNORED))
            if name not in frame.columns:
                raise unknown_name("column", name, frame.columns)
        self.kinds_ = {column.name: types.get(column.name) or kind_of(column) for column in frame}
        self.n_features_in_ = frame.width
        self.feature_names_in_ = np.array(frame.columns, dtype=object)

    def _named(self, kind: str) -> list[str]:
        return [name for name, found in self.kinds_.items() if found == kind]

    def _fit_scale(self, matrix: Matrix, alike: bool) -> None:
        columns = column_moments(Rows(matrix))
        spreads, scale = columns.spread[columns.varying], self.scale
        if scale == "auto":
            alike = alike and (
                not len(spreads) or spreads.max() <= _SERIES_RATIO * np.median(spreads)
            )
            scale = "common" if alike else "columns"
        self._shift, self._scale = np.zeros(matrix.shape[1]), np.ones(matrix.shape[1])
        if scale == "columns":
            self._shift = self._shift if sparse.issparse(matrix) else columns.mean
            self._scale[columns.varying] = spreads
        elif scale == "common" and len(spreads):
            self._scale *= np.sqrt(np.mean(spreads**2))
        how = {"columns": "each standardised", "common": "on one scale", "none": "as they are"}
        self.notes_.append(f"{counted(matrix.shape[1], 'numeric column')}, {how[scale]}")
        if self.degree > 1:
            self._fit_products(matrix)

    def _fit_products(self, matrix: Matrix) -> None:
        if sparse.issparse(matrix):
            raise InputError("products would fill in sparse data; use degree 1, or pass an array")
        X = self._scaled(matrix)
        two_valued = ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)
        self._products = plan_products(two_valued, self.degree, len(X))
        self._product_moments = np.array([[0.0], [1.0]]).repeat(len(self._products), axis=1)
        if self.scale != "none" and len(self._products):
            found = column_moments(Rows(with_products(X, self._products)))
            moments = np.array([found.mean, np.where(found.varying, found.spread, 1)])
            self._product_moments = moments[:, X.shape[1] :]
        self.notes_.append(
            f"{counted(len(self._products), 'product')} of them, up to degree {self.degree}"
        )

    def _commonest(self, column: pl.Series) -> list[str]:
        counts = levels(column).fill_null(_GAP).alias("level").value_counts(name="rows")
        found = counts.sort(["rows", "level"], descending=[True, False])["level"].to_list()
        return (
            found
            if len(found) <= self.max_categories
            else [*found[: self.max_categories - 1], _OTHER]
        )

    def transform(self, X: MatrixLike) -> Matrix:
        """The features: numeric columns, their products, and then each category's levels."""
        check_is_fitted(self)
        if not self.kinds_:
            return self._scaled(check_matrix(_compact(X), self, reset=False))
        frame = self._matched(X)
        matrix = _numeric(frame, self._named(NUMBER))
        parts = [self._scaled(np.where(np.isnan(matrix), self._fill, matrix))]
        parts += [self._indicators(frame[name], known) for name, known in self._levels.items()]
        features = np.hstack(parts) if self._levels else parts[0]
        if self.keep_names:
            return pl.DataFrame(features, self.get_feature_names_out().tolist(), orient="row")
        return features

    def _matched(self, X: MatrixLike) -> pl.DataFrame:
        if not is_frame(X):
            array = np.asarray(X)
            if array.shape[1:] != (self.n_features_in_,):
                raise InputError(
                    f"the encoder was fitted to the columns {listing([*self.kinds_])}, "
                    f"but X is an array of shape {array.shape}; pass a table with those names"
                )
            X = dict(zip(self.kinds_, array.T, strict=True))
        frame = as_frame(X)
        needed = [*self._named(NUMBER), *self._levels]
        if missing := [name for name in needed if name not in frame.columns]:
            raise InputError(f"the table lacks columns that the model needs: {listing(missing)}")
        return frame

    def _scaled(self, matrix: Matrix) -> Matrix:
        shift, scale = self._shift.astype(matrix.dtype), self._scale.astype(matrix.dtype)
        if sparse.issparse(matrix) and not shift.any():
            return matrix @ sparse.diags_array(1 / scale)
        scaled = matrix - shift
        scaled /= scale
        if len(self._products):
            scaled = with_products(scaled, self._products)
            scaled[:, len(scale) :] -= self._product_moments[0]
            scaled[:, len(scale) :] /= self._product_moments[1]
        return scaled

    def _indicators(self, column: pl.Series, known: list[str]) -> Array:
        found = levels(column).fill_null(_GAP)
        other = len(known) - 1 if known[-1] == _OTHER else -1
        codes = found.replace_strict(known, range(len(known)), default=other).to_numpy()
        if (codes < 0).any():
            unseen = listing(found.filter(codes < 0).unique(maintain_order=True).to_list())
            warn(f'column "{column.name}" has levels that the fit did not see: {unseen}')
        return codes[:, None] == np.arange(self.drop_first, len(known))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """A name for each feature, such as ``age`` or ``town=ely``."""
        check_is_fitted(self)
        names = dict.fromkeys(self._named(NUMBER))
        if not self.kinds_:
            given = (f"x{j}" for j in range(self.n_features_in_))
            names = dict.fromkeys(given if input_features is None else np.asarray(input_features))
        for name in product_names([*names], self._products):
            names[unused_name(name, names)] = None
        for name, known in self._levels.items():
            for level in known[self.drop_first :]:
                names[unused_name(f"{name}={level}", names)] = None
        return np.array([*names], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _numeric(frame: pl.DataFrame, names: list[str]) -> Array:
    matrix = np.empty((frame.height, len(names)), order="F")
    for j, name in enumerate(names):
        matrix[:, j] = numbers(frame[name])
    return np.ascontiguousarray(matrix)


def _compact(X: MatrixLike) -> MatrixLike:
    """Pixels and other small integers fit float32 exactly, at half the memory."""
    small = isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.dtype.itemsize <= 2
    return X.astype(np.float32) if small else X
