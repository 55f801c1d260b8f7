"""How a column colours a map, on a page and in a figure alike."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._core.charts import PALETTE
from manifit._runtime.arrays import Array
from manifit._table.frames import workable


class Scale(NamedTuple):
    """Numbers, NaN if missing. The ramp's ``limits`` may fall short of the ``extremes``."""

    values: Array
    limits: list[float]
    extremes: list[float]


class Levels(NamedTuple):
    """Each row's position among the ``names``; a missing value is one past the last."""

    codes: Array
    names: list[str]


def coloring(column: pl.Series) -> Scale | Levels:
    """Return a scale for dates, in days, and for numbers but a few whole ones; or else levels."""
    column = workable(column)
    if column.dtype.is_numeric() or column.dtype in (pl.Date, pl.Datetime):
        numbers = column if column.dtype.is_numeric() else column.dt.epoch("ms") / 86_400e3
        if column.dtype == pl.Float32:  # The values are taken as they print, 0.1 as 0.1.
            numbers = column.cast(pl.String)
        values = numbers.cast(pl.Float64).to_numpy()
        finite = np.isfinite(values)
        known = np.unique(values[finite])
        many = len(known) > len(PALETTE) or (known != known.round()).any()
        if many and not (column.dtype.is_integer() and np.abs(known).max() > 2**53):
            extremes = known[[0, -1]].tolist()
            low = float(np.quantile(values[finite], 0.01, method="lower"))
            high = float(np.quantile(values[finite], 0.99, method="higher"))
            return Scale(values, [low, high] if low < high else extremes, extremes)
        if column.dtype == pl.Datetime:
            column = column.dt.date()  # All of these times are midnights.
        if column.dtype.is_float():
            column = pl.Series(np.where(finite, values, np.nan), nan_to_null=True)
    elif column.dtype.is_nested() or column.dtype == pl.Duration:
        column = pl.Series([v if v is None else str(v) for v in column.to_list()], dtype=pl.String)
    else:
        column = column.cast(pl.String)
    names = column.drop_nulls().unique().sort().cast(pl.String)
    names = names.str.strip_suffix(".0") if column.dtype.is_float() else names
    codes = (column.rank("dense").cast(pl.Int64) - 1).fill_null(len(names)).to_numpy()
    return Levels(codes, names.to_list())


def brief_text(value: float, is_date: bool = False) -> str:
    """Return a number, or a date in days, briefly. Four digits may be a year, and get no comma."""
    if is_date:
        return str(np.datetime64(math.floor(value), "D"))
    if not 999 < abs(value) < 1e15:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
