"""What kind of thing a column holds, and its cells as that kind."""

import re

import numpy as np
import polars as pl

from manifit._core.arrays import Array
from manifit._core.errors import CellError, listing
from manifit._core.frames import is_code, tidy_text

NUMBER, CATEGORY = "number", "category"
CONSTANT, IDENTIFIER, IGNORED = "constant", "identifier or free text", "ignore"

_MOSTLY = 0.9  # Text with this share of numbers is a numeric column with faults in it.
_ID_NAME = re.compile(r"(?i:^(id|index|row|column_1|unnamed.*)$|[ _.-]id$)|[a-z]I[Dd]$")


def kind_of(column: pl.Series) -> str:
    """A number, a category, or the reason to set the column aside."""
    if column.dtype.is_temporal() or column.dtype.is_nested():
        return IDENTIFIER
    values = (column if column.dtype.is_numeric() else levels(column)).drop_nulls()
    distinct = values.n_unique()
    if distinct <= 1:
        # One label and gaps is a tick box.
        return CATEGORY if values.dtype == pl.String and 0 < len(values) < len(column) else CONSTANT
    if column.dtype.is_numeric():
        numbers_rows = column.dtype.is_integer() and distinct == len(column)
        if numbers_rows and _ID_NAME.search(column.name):
            # The first column of a table with no names may be data, unless it just counts.
            counts = (values.diff().drop_nulls() == 1).all()
            return IDENTIFIER if counts or column.name != "column_1" else NUMBER
        return NUMBER
    numeric = values.cast(pl.Float64, strict=False).is_not_null().sum()
    if not is_code(values) and (numeric >= _MOSTLY * len(values) or numeric == len(values) - 1 > 2):
        return NUMBER
    return (
        IDENTIFIER
        if distinct > max(len(values) / 2, 10) or distinct == len(column) > 4
        else CATEGORY
    )


def set_aside(kinds: dict[str, str]) -> list[str]:
    """A note for each reason that columns were set aside."""
    names = {why: [n for n, kind in kinds.items() if kind == why] for why in (CONSTANT, IDENTIFIER)}
    return [f"set aside as {why}: {listing(found)}" for why, found in names.items() if found]


def levels(column: pl.Series) -> pl.Series:
    """The cells as text, without regard to padding or case; 1 and 1.0 are one level."""
    text = tidy_text(column).str.to_lowercase()
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def numbers(column: pl.Series) -> Array:
    """The cells as float64, with NaN for a gap."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64)
    else:
        text = tidy_text(column)
        values = text.cast(pl.Float64, strict=False)
        if len(stray := (values.is_null() & text.is_not_null()).arg_true()):
            fault = f'"{text[stray[0]]}" is not a number; fix it, or ignore the column (--ignore)'
            raise CellError(column.name, stray[0], fault)
    array = values.to_numpy()
    if np.isinf(array).any():
        fault = "the value is infinite; fix it, or leave the cell empty"
        raise CellError(column.name, int(np.isinf(array).argmax()), fault)
    return array
