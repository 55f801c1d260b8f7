"""Polars as the one form of a table. Narwhals brings in the frames of other libraries."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
import polars as pl

from manifit._core.validation import in_memory
from manifit._rows.cluster import collected
from manifit._runtime.errors import InputError, listing
from manifit._runtime.threads import parallel_map
from manifit._table.forking import using_polars
from manifit._table.zones import in_zone, is_known_zone

Result = TypeVar("Result")
_WORK_PER_CELL = 100  # Polars takes about as long over a cell as this many multiplications do.


def is_frame(X: object) -> bool:
    """Return whether ``X`` has named columns. One of SciPy's sparse formats is a mapping too."""
    return hasattr(type(X), "columns") or (isinstance(X, Mapping) and not hasattr(X, "nnz"))


def as_frame(X: Any) -> pl.DataFrame:
    """Return a Polars frame, from any library's frame or from a mapping of columns."""
    using_polars()
    if isinstance(X := collected(X), Mapping) or nw.dependencies.is_pandas_like_dataframe(X):
        require_one_index(X)
        # Converting a whole pandas frame would need PyArrow, and would refuse mixed columns.
        return frame_of([as_column(values, str(name)) for name, values in X.items()])
    if not isinstance(X, pl.DataFrame):
        frame = nw.from_native(X, pass_through=True)
        if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
            raise InputError(
                f"a data frame or a dict of columns is needed, not a {type(X).__name__}"
            )
        frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        X = frame.to_polars()
        if frame.implementation.is_pyarrow():
            X = in_arrow_order(X, frame.to_native())
    return X if all(map(_is_plain, X.dtypes)) else frame_of([*map(plain_column, X)])


def require_one_index(columns: Any) -> None:
    """Refuse a mapping of pandas series whose rows would be paired with the wrong ones."""
    given = columns.items() if isinstance(columns, Mapping) else ()
    indexed = [(name, own.index) for name, own in given if hasattr(own, "iloc")]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f'the series "{indexed[0][0]}" and "{name}" have different indexes; pair their '
                "rows by label with pandas.DataFrame(...), or by position with .to_numpy()"
            )


def in_arrow_order(frame: Any, table: Any) -> Any:
    """Give a Polars frame, lazy or not, the ordered categories of the same PyArrow table.

    Polars itself forgets their order.
    """
    places = {name: at for at, name in enumerate(frame.collect_schema())}
    for name, own in zip(table.column_names, table.columns, strict=True):
        if getattr(own.type, "ordered", False):
            levels = own.combine_chunks().dictionary.cast("string").to_pylist()
            frame = frame.with_columns(pl.nth(places[name]).cast(pl.String).cast(pl.Enum(levels)))
    return frame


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
    has_masked_integers = np.ma.is_masked(values) and values.dtype.kind in "biu"
    values = values.tolist() if has_masked_integers else in_memory(values, name)
    values = values.to_series() if nw.dependencies.is_pandas_index(values) else values
    array = np.fromiter(values, object) if _has_lists(values) else np.asarray(values)
    if array.ndim != 1:
        raise InputError(f'"{name}" must have one dimension, not shape {array.shape}')
    if str(getattr(values, "dtype", "")) == "category":
        return _categories(getattr(values, "array", values), name)
    series = nw.from_native(values, series_only=True, pass_through=True)
    is_series = isinstance(series, nw.Series)
    categorical = is_series and series.dtype in (nw.Categorical, nw.Enum)
    if array.dtype.kind in "mM" and not categorical:
        return pl.Series(name, array.astype(f"{array.dtype.kind}8[us]"))
    # NumPy makes floats of whole numbers if one is missing, which rounds long ones.
    if array.dtype.kind == "f" and is_series and series.dtype.is_integer():
        whole = pl.Series(name, series.fill_null(0).to_numpy())
        return whole.scatter(np.flatnonzero(np.isnan(array)), None)
    if isinstance(values, list | tuple) and (array.dtype.kind == "U" or _has_long_floats(array)):
        array = np.fromiter(values, object)
    if array.dtype.kind in "biuf" and not categorical:
        kind = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
        # Polars panics on numbers that are not aligned in memory, as those from Dask may not be.
        return pl.Series(name, np.require(array, kind, "A"), nan_to_null=True)
    if is_series and not categorical and (text := _only_text(series, array)) is not None:
        return text.alias(name)
    missing_cells = series.is_null().to_numpy() if is_series else map(_is_missing, array)
    cells = [None if gap else value for value, gap in zip(array, missing_cells, strict=True)]
    if categorical:
        return pl.Series(name, [*map(_as_text, cells)], pl.Categorical)
    return _of_objects(cells).alias(name)


def _only_text(series: Any, array: Any) -> pl.Series | None:
    """Return a series as it is if all its cells are text or missing, with no loop in Python."""
    if array.dtype != object:
        return None
    types = {*map(type, cells := array.tolist())} - {type(None)}
    if types > {str}:  # The others may be NaN or pandas' NA.
        cells = np.where(series.is_null().to_numpy(), np.array(None), array).tolist()
        types = {*map(type, cells)} - {type(None)}
    return pl.Series(cells, dtype=pl.String) if types == {str} else None


def _has_long_floats(array: Any) -> bool:
    return array.dtype == float and bool((abs(array) >= 2**53).any())


def _categories(values: Any, name: str) -> pl.Series:
    """Return a pandas category, as an ``Enum`` if its levels have an order."""
    levels = [str(_as_text(level)) for level in np.asarray(values.categories)]
    kind = pl.Enum([*dict.fromkeys(levels)]) if values.ordered else pl.Categorical
    return pl.Series(name, [*levels, None], kind)[values.codes.astype(np.int64) % (len(levels) + 1)]


def _of_objects(cells: list[Any]) -> pl.Series:
    """Return Python's objects in the type that they share, or else as text."""
    known = [cell for cell in cells if cell is not None]
    types = {*map(type, known)}

    def all_are(wanted: Any) -> bool:
        return bool(types) and all(issubclass(own, wanted) for own in types)

    def as_type(convert: Callable[[Any], Any], dtype: Any) -> pl.Series:
        return pl.Series([None if cell is None else convert(cell) for cell in cells], dtype=dtype)

    if all_are(bool | np.bool_):
        return as_type(bool, pl.Boolean)
    if all_are(int | np.integer):
        fits = min(known) >= -(2**63) and max(known) < 2**63
        return as_type(int, pl.Int64) if fits else as_type(str, pl.String)
    if all_are(int | float | np.integer | np.floating):
        return as_type(float, pl.Float64)
    zones = {str(cell.tzinfo) for cell in known} if all_are(datetime) else set()
    if len(zones) == 1 and is_known_zone(zone := zones.pop()):
        ticks = as_type(lambda cell: round(cell.timestamp() * 1e6), pl.Int64)
        return in_zone(ticks.cast(pl.Datetime("us")), zone)
    if _has_lists(known) and all(np.asarray(cell).dtype.kind in "iuf" for cell in known):
        return as_type(lambda cell: np.ravel(cell).astype(float).tolist(), pl.List(pl.Float64))
    return as_type(_as_text, pl.String)


def _is_missing(value: Any) -> bool:
    if isinstance(value, str | int | float):
        return value != value
    return np.ndim(value) == 0 and (value is None or str(value) == "<NA>" or value != value)


def _as_text(cell: Any) -> str | None:
    if cell is None:
        return None
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _has_lists(values: Any) -> bool:
    first = next((v for v in values if v is not None), None) if isinstance(values, list) else None
    return isinstance(first, list | tuple | np.ndarray)


def _is_plain(dtype: Any) -> bool:
    if isinstance(dtype, pl.Datetime):
        return dtype.time_zone is None or is_known_zone(dtype.time_zone)
    rare = (pl.Decimal, pl.Binary, pl.Null, pl.Object, pl.BaseExtension)
    return not isinstance(dtype, rare)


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
    if getattr(column.dtype, "scale", None) == 0:  # Databases keep long identifiers as decimals.
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == column.null_count() else column.cast(pl.String)
    return column.cast(pl.Float64)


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
