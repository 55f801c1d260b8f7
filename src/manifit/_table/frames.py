"""Polars as the one form of a table. Narwhals brings in the frames of other libraries."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np
import polars as pl

from manifit._core.validation import in_memory
from manifit._rows.cluster import collected
from manifit._runtime.errors import InputError, listing
from manifit._runtime.threads import parallel_map
from manifit._table.forking import using_polars

Result = TypeVar("Result")
_WORK_PER_CELL = 100  # Polars takes about as long over a cell as this many multiplications do.


def is_frame(X: object) -> bool:
    """Return whether ``X`` has named columns. One of SciPy's sparse formats is a mapping too."""
    return hasattr(type(X), "columns") or (isinstance(X, Mapping) and not hasattr(X, "nnz"))


def as_frame(X: Any) -> pl.DataFrame:
    """Return a Polars frame, from any library's frame or from a mapping of columns."""
    using_polars()
    if isinstance(X := collected(X), Mapping) or nw.dependencies.is_pandas_like_dataframe(X):
        # Converting a whole pandas frame would need PyArrow, and would refuse mixed columns.
        return frame_of([as_column(values, str(name)) for name, values in X.items()])
    if not isinstance(X, pl.DataFrame):
        frame = nw.from_native(X, pass_through=True)
        if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
            raise InputError(
                f"a data frame or a dict of columns is needed, not a {type(X).__name__}"
            )
        X = (frame.collect() if isinstance(frame, nw.LazyFrame) else frame).to_polars()
    return X if all(map(_is_plain, X.dtypes)) else frame_of([*map(plain_column, X)])


def frame_of(columns: list[pl.Series]) -> pl.DataFrame:
    """Return the columns side by side, each under its own name."""
    counts = Counter(column.name for column in columns)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"more than one column is called {listing(repeated)}; rename them")
    if len({len(column) for column in columns}) > 1:
        raise InputError(f"the columns differ in length: {listing([len(c) for c in columns])}")
    return pl.DataFrame({column.name: column for column in columns})


def as_column(values: Any, name: str) -> pl.Series:
    """Return numbers, booleans, dates, categories and vectors as such, and all else as text."""
    using_polars()
    if isinstance(values, pl.Series):
        return plain_column(values).alias(name)
    values = in_memory(values, name)
    array = np.fromiter(values, object) if _has_lists(values) else np.asarray(values)
    if array.ndim != 1:
        raise InputError(f'"{name}" must have one dimension, not shape {array.shape}')
    series = nw.from_native(values, series_only=True, pass_through=True)
    is_series = isinstance(series, nw.Series)
    categorical = is_series and series.dtype in (nw.Categorical, nw.Enum)
    if array.dtype.kind in "mM" and not categorical:
        return pl.Series(name, array.astype(f"{array.dtype.kind}8[us]"))
    if array.dtype.kind in "biuf" and not categorical:
        kind = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
        return pl.Series(name, array.astype(kind, copy=False), nan_to_null=True)
    missing_cells = series.is_null().to_numpy() if is_series else map(_is_missing, array)
    cells = [None if gap else value for value, gap in zip(array, missing_cells, strict=True)]
    if _has_lists(cells) and all(c is None or np.asarray(c).dtype.kind in "iuf" for c in cells):
        vectors = [
            None if cell is None else np.ravel(cell).astype(float).tolist() for cell in cells
        ]
        return pl.Series(name, vectors, pl.List(pl.Float64))
    return pl.Series(name, [*map(_as_text, cells)], pl.Categorical if categorical else pl.String)


def _is_missing(value: Any) -> bool:
    return np.ndim(value) == 0 and (value is None or value != value)


def _as_text(cell: Any) -> str | None:
    if cell is None:
        return None
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _has_lists(values: Any) -> bool:
    first = next((v for v in values if v is not None), None) if isinstance(values, list) else None
    return isinstance(first, list | tuple | np.ndarray)


def _is_plain(dtype: Any) -> bool:
    if isinstance(dtype, pl.Datetime):
        return dtype.time_zone is None or _is_known_zone(dtype.time_zone)
    rare = (pl.Decimal, pl.Enum, pl.Binary, pl.Null, pl.Object, pl.BaseExtension)
    return not isinstance(dtype, rare)


@cache
def _is_known_zone(name: str) -> bool:
    try:
        return name == "UTC" or bool(ZoneInfo(name))
    except (KeyError, ValueError, OSError):
        return False


def _with_offset(column: pl.Series) -> pl.Series:
    """Return times as text that ends in their zone's offset, or in UTC if the zone has none."""
    dtype: Any = column.dtype
    utc = workable(column).to_physical().cast(pl.Datetime(dtype.time_unit))
    if not (offset := re.fullmatch(r"([-+])(\d\d):?(\d\d)", dtype.time_zone)):
        return utc.alias(column.name)
    local = utc.dt.offset_by(f"{offset[1].strip('+')}{offset[2]}h{offset[3]}m")
    return (local.dt.to_string("iso") + dtype.time_zone).alias(column.name)


def plain_column(column: pl.Series) -> pl.Series:
    """Return the column with any of Polars' rarer types turned into the nearest usual one."""
    if _is_plain(column.dtype):
        return column
    if isinstance(column.dtype, pl.BaseExtension):
        return plain_column(workable(column).ext.storage().alias(column.name))
    if column.dtype == pl.Datetime:
        return _with_offset(column)
    if column.dtype == pl.Binary:
        return workable(column).bin.encode("hex").alias(column.name)
    if column.dtype == pl.Object:
        return as_column(column.to_list(), column.name)
    return column.cast(pl.Categorical if column.dtype == pl.Enum else pl.Float64)


def workable(column: pl.Series) -> pl.Series:
    """Return the column under a name that is safe to compute with.

    Polars takes a name such as ``^GSPC in $`` for a regular expression, even in a method of the
    column itself. Such a name gets a space at its end.
    """
    name = column.name
    return column.alias(f"{name} ") if name.startswith("^") and name.endswith("$") else column


def is_vector(column: pl.Series) -> bool:
    """Return whether each cell is a list of numbers."""
    return isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric()


def by_column(
    function: Callable[[str], Result], columns: Mapping[str, pl.Series]
) -> dict[str, Result]:
    """Return ``function(name)`` for each column's name. Long columns are taken on the threads."""
    names, rows = list(columns), max(map(len, columns.values()), default=0)
    results = parallel_map(function, names, step_work=_WORK_PER_CELL * rows)
    return dict(zip(names, results, strict=True))
