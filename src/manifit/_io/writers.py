"""Output tables."""

from collections.abc import Mapping
from typing import Any, BinaryIO

import polars as pl

from manifit._core.frames import as_column, unused_name
from manifit._io.table import Table, as_written

# A spreadsheet runs a cell that starts like this, unless the whole cell is a number.
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
_NUMBER = r"^\s*[-+]?[\d.,' ]*(?:[eE][-+]?\d+)?\s*$"


def with_results(table: Table, results: Mapping[str, Any], *changed: pl.Series) -> pl.DataFrame:
    """The table's own columns as they were written, and then ``results`` under unused names."""
    columns = {column.name: column for column in (*as_written(table), *changed)}
    for name, values in results.items():
        name = unused_name(name, columns)
        columns[name] = as_column(values, name)
    return pl.DataFrame(columns)


def write_csv(frame: pl.DataFrame, stream: BinaryIO) -> None:
    """Write UTF-8 CSV, with an apostrophe before any text that a spreadsheet would run."""
    columns: dict[str, pl.Series] = {}
    for name, column in zip(_as_text(pl.Series(frame.columns)), frame, strict=True):
        columns[unused_name(name, columns)] = (
            _as_text(column) if column.dtype == pl.String else column
        )
    pl.DataFrame(columns).write_csv(stream)


def _as_text(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells) if risky.any() else cells
