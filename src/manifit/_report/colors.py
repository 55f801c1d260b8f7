"""How a column colours a map, on a page and in a figure alike."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._core.charts import PALETTE
from manifit._runtime.arrays import Array
from manifit._table.dates import date_order, doubtful_dates, parse_dates
from manifit._table.frames import workable
from manifit._table.zones import are_zoned

_SKEWED = 20  # A scale is logarithmic if its upper limit is over so many times the median.


class Scale(NamedTuple):
    """Numbers, NaN if missing. Values beyond the ramp's ``limits`` take the colours of its ends."""

    values: Array
    limits: list[float]
    is_logarithmic: bool = False
    is_date: bool = False  # Dates are in days, on each row's own clock.
    offsets: Array | None = None  # of those clocks from UTC, in minutes


class Levels(NamedTuple):
    """Each row's position among the ``names``; a missing value is one past the last."""

    codes: Array
    names: list[str]


def coloring(column: pl.Series) -> Scale | Levels:
    """Return a scale for dates, in days, and for numbers but a few whole ones; or else levels."""
    column, offsets = _clocks_and_offsets(workable(column))
    if (is_date := column.dtype in (pl.Date, pl.Datetime)) or column.dtype.is_numeric():
        numbers = column.dt.epoch("ms") / 86_400e3 if is_date else column
        if column.dtype == pl.Float32:  # The values are taken as they print, 0.1 as 0.1.
            numbers = column.cast(pl.String)
        values = numbers.cast(pl.Float64).to_numpy()
        known = np.unique(values[np.isfinite(values)])
        many = len(known) > len(PALETTE) or (known != known.round()).any()
        if many and is_date:
            return Scale(values, _limits(values), is_date=True, offsets=offsets)
        if many and not (column.dtype.is_integer() and np.abs(known).max() > 2**53):
            return _number_scale(values)
        if column.dtype == pl.Datetime:
            column = column.dt.date()  # All of these times are midnights.
        if column.dtype.is_float():
            column = pl.Series(values, nan_to_null=True)
    elif column.dtype.is_nested() or column.dtype == pl.Duration:
        column = pl.Series([v if v is None else str(v) for v in column.to_list()], dtype=pl.String)
    else:
        column = column.cast(pl.String)
    names = column.drop_nulls().unique().sort().cast(pl.String)
    names = names.str.strip_suffix(".0") if column.dtype.is_float() else names
    codes = (column.rank("dense").cast(pl.Int64) - 1).fill_null(len(names)).to_numpy()
    return Levels(codes, names.to_list())


def _limits(values: Array) -> list[float]:
    """Return the range of the finite values, less the lowest and highest 1% if any is left."""
    finite = values[np.isfinite(values)]
    low = float(np.quantile(finite, 0.01, method="lower"))
    high = float(np.quantile(finite, 0.99, method="higher"))
    return [low, high] if low < high else [float(finite.min()), float(finite.max())]


def _number_scale(values: Array) -> Scale:
    """Return an even scale, unless that would give most rows the colour of its lower end."""
    (low, high), median = _limits(values), float(np.median(values[np.isfinite(values)]))
    if low >= 0 and 0 < _SKEWED * median < high:
        return Scale(values, [max(low, median / _SKEWED), high], is_logarithmic=True)
    return Scale(values, [low, high])


def _clocks_and_offsets(column: pl.Series) -> tuple[pl.Series, Array | None]:
    """Return times in a zone as their own clocks showed them, and their offsets in minutes.

    Only text can hold times with several offsets. Any other column is returned as it is.
    """
    if getattr(column.dtype, "time_zone", None):
        local = column.dt.replace_time_zone(None)
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif column.dtype == pl.String and are_zoned(column.drop_nulls().head(1)).any():
        text = column.str.strip_chars().str.to_lowercase()
        order = date_order(text)
        local, utc = parse_dates(text, order, in_utc=False), parse_dates(text, order)
        is_doubtful = order is None and doubtful_dates(text).any()
        if is_doubtful or not (are_zoned(text) & local.is_not_null() | text.is_null()).all():
            return column, None
    else:
        return column, None
    return local, (local - utc).dt.total_minutes().fill_null(0).to_numpy()


def brief_text(value: float, is_date: bool = False) -> str:
    """Return a number, or a date in days, briefly. Four digits may be a year, and get no comma."""
    if is_date:
        return str(np.datetime64(math.floor(value), "D"))
    if not 999 < abs(value) < 1e15:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
