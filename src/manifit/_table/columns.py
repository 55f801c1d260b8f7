"""A column's cells as numbers, truths, dates or vectors. A cell that is not one is an error."""

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array
from manifit._runtime.errors import CellError, InputError
from manifit._runtime.spelling import by_caller, option
from manifit._table.clock_times import parse_seconds
from manifit._table.dates import date_order, doubtful_dates, has_offsets, parse_dates
from manifit._table.frames import is_vector, workable
from manifit._table.text import MISSING_SPELLINGS, levels, tidy_text

TRUTHS = [("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("on", "off"), ("1", "0")]
TRUTH_VALUES = {word: 1.0 - place for pair in TRUTHS for place, word in enumerate(pair)}


def flat(column: pl.Series) -> pl.Series:
    """Return a column that is safe to compute with, and refuse one whose cells are lists."""
    if column.dtype.is_nested():
        raise InputError(f'column "{column.name}" holds lists, where single values are needed')
    return workable(column)


def _require_all(name: str, text: pl.Series, parsed: pl.Series, kind: str) -> pl.Series:
    if parsed.null_count() > text.null_count():
        row = (parsed.is_null() & text.is_not_null()).arg_true()[0]
        word = text[row][:60]
        as_missing = by_caller("read it with ", "pass ") + option("missing", word)
        for_column = by_caller("types=", "--type or --ignore")
        fault = f'"{word}" is not {kind}; fix it, or {as_missing} to take it for a missing value'
        raise CellError(name, row, f"{fault}, or pass {for_column} for the column")
    return parsed


def numbers(column: pl.Series) -> pl.Series:
    """Return the cells as float64. Times of day and durations are in seconds."""
    if column.dtype == pl.Float64:
        return workable(column)
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return workable(column).cast(pl.Float64)
    cells = flat(column)
    if cells.dtype == pl.Time:
        return cells.cast(pl.Int64) / 1e9
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    text = tidy_text(cells)
    parsed = text.cast(pl.Float64, strict=False)
    if parsed.null_count() == len(text):
        parsed = parse_seconds(text)
    return _require_all(column.name, text, parsed, "a number")


def require_bounded(name: str, values: Array) -> None:
    """Name the first row of a column's values that is infinite."""
    if (infinite := np.isinf(values).any(axis=tuple(range(1, values.ndim)))).any():
        fault = "the value is infinite; fix it, or leave the cell empty"
        raise CellError(name, int(infinite.argmax()), fault)


def truths(column: pl.Series) -> pl.Series:
    """Return 1 for true, yes or on, and 0 for their opposites."""
    if column.dtype == pl.Boolean:
        return column.cast(pl.Float64)
    text = levels(flat(column), MISSING_SPELLINGS)
    found = text.replace_strict(TRUTH_VALUES, default=None, return_dtype=pl.Float64)
    return _require_all(column.name, text, found, "true or false")


def date_text(column: pl.Series) -> pl.Series:
    """Return a column of text or digits in the form that ``parse_dates`` takes."""
    return tidy_text(flat(column)).str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")


def moments(
    column: pl.Series, order: str | None, last_year: int | None = None
) -> tuple[pl.Series, pl.Series]:
    """Return the cells as dates with times: in UTC, and as each row's own clock showed them.

    ``order`` and ``last_year`` settle what text leaves in doubt.
    """
    if column.dtype in (pl.Date, pl.Datetime):
        cells = workable(column)
        utc = cells.dt.epoch("us").cast(pl.Datetime("us"))
        zoned = getattr(column.dtype, "time_zone", None)
        return utc, cells.dt.replace_time_zone(None).cast(pl.Datetime("us")) if zoned else utc
    text = date_text(column)
    order = date_order(text) or order
    if order is None and len(doubtful := doubtful_dates(text).arg_true()):
        fault = f'"{text[doubtful[0]]}" may have the day or the month first'
        remedy = f"pass {option('dates', 'day-first')} or {option('dates', 'month-first')}"
        raise CellError(column.name, doubtful[0], f"{fault}; {remedy}")
    utc = _require_all(column.name, text, parse_dates(text, order, last_year), "a date")
    return utc, parse_dates(text, order, last_year, in_utc=False) if has_offsets(text) else utc


def _lists(column: pl.Series) -> pl.Series:
    if not is_vector(column):
        raise InputError(f'column "{column.name}" must hold lists of numbers, not {column.dtype}')
    return workable(column).arr.to_list() if column.dtype == pl.Array else workable(column)


def usual_width(column: pl.Series) -> int:
    """Return the commonest length of a column's vectors."""
    return max(_lists(column).list.len().drop_nulls().mode().to_list(), default=0)


def vectors(column: pl.Series, width: int | None = None) -> Array:
    """Return a row for each cell, NaN where it is empty. The default ``width`` is the usual one."""
    cells, width = _lists(column), width or usual_width(column)
    lengths = cells.list.len()
    if len(odd := (lengths != width).arg_true()):
        fault = f"the vector has {lengths[odd[0]]} values, where the others have {width}"
        raise CellError(column.name, odd[0], fault)
    elements = cells.drop_nulls().explode(empty_as_null=False)
    values = (elements if elements.dtype == pl.Float32 else elements.cast(pl.Float64)).to_numpy()
    matrix = np.full((len(cells), width), np.nan, values.dtype)
    matrix[cells.is_not_null().to_numpy()] = values.reshape(len(cells) - cells.null_count(), width)
    return matrix
