"""Cells of text: their padding, the spellings of a missing value, and the levels of a category."""

from collections.abc import Callable, Sequence

import polars as pl

# What people and programs write for a missing value. "None" is left out: it is often a category.
USUAL_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "?")
SPREADSHEET_ERRORS = (
    "#calc!",
    "#div/0!",
    "#name?",
    "#null!",
    "#num!",
    "#ref!",
    "#spill!",
    "#value!",
)
MISSING_SPELLINGS = (*USUAL_MISSING, *SPREADSHEET_ERRORS)
ONLY_BLANKS = ("",)


def repeats(text: pl.Series) -> bool:
    """Return whether a column is long and its values repeat, so that it pays to take each once."""
    return len(text) >= 10_000 and text.head(5000).n_unique() <= 4000


def distinct_cells(text: pl.Series) -> pl.Series:
    """Return each value once if the column ``repeats``, and otherwise the column itself."""
    return text.unique() if repeats(text) else text


def places_among(text: pl.Series, distinct: pl.Series) -> pl.Series:
    """Return each cell's place among the column's ``distinct_cells``."""
    places = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
    return places if distinct is text else text.replace_strict(distinct, places)


def by_distinct(
    text: pl.Series, function: Callable[[pl.Series], pl.Series], distinct: pl.Series | None = None
) -> pl.Series:
    """Apply a function of each cell, but only once for each value where values repeat.

    A caller that has the ``distinct_cells`` already passes them, which saves a pass.
    """
    distinct = distinct_cells(text) if distinct is None else distinct
    if len(distinct) == len(text):
        return function(text)
    found = function(distinct)
    if found.dtype == text.dtype and found.equals(distinct):
        return text
    return text.replace_strict(distinct, found, return_dtype=found.dtype)


def as_text(column: pl.Series) -> pl.Series:
    """Return the cells as text, with null for a number that is NaN."""
    if column.dtype == pl.Duration:
        return column.dt.to_string("polars")
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)


def tidy_text(
    column: pl.Series, missing: Sequence[str] = MISSING_SPELLINGS, distinct: pl.Series | None = None
) -> pl.Series:
    """Return the cells as text without padding, and with null for ``missing`` in any case."""

    def tidy(cells: pl.Series) -> pl.Series:
        text = cells.str.strip_chars()
        return text.set(text.str.to_lowercase().is_in([*missing]).fill_null(False), None)

    return by_distinct(as_text(column), tidy, distinct)


def levels(column: pl.Series, missing: Sequence[str] = ONLY_BLANKS) -> pl.Series:
    """Return the cells as text, without regard to padding or case. 1 and 1.0 are one level."""

    def folded(cells: pl.Series) -> pl.Series:
        text = tidy_text(cells, missing).str.to_lowercase().str.normalize("NFKC")
        text = text.str.replace_all(r"\s+", " ")
        return text.str.replace(r"^(-?\d+)(?:\.0*|(\.\d*?)0+)$", "${1}${2}")

    return by_distinct(as_text(column), folded)


def counted_levels(column: pl.Series) -> pl.DataFrame:
    """Return each of a column's ``levels`` with its number of rows, in no order."""
    if not repeats(column):
        return levels(column).drop_nulls().alias("level").value_counts()
    cells, counts = column.alias("cell").value_counts()
    by_cell = pl.DataFrame({"level": levels(cells), "count": counts})
    return by_cell.drop_nulls().group_by("level").sum()


def differs_only_in_case(column: pl.Series) -> bool:
    """Return whether ``levels`` would make one of all the cells, although their case differs."""
    written = as_text(column.unique()).str.strip_chars().unique()
    has_cases = written.str.to_lowercase().n_unique() < len(written)
    return has_cases and levels(written).drop_nulls().n_unique() == 1


def value_text(cell: object) -> str:
    """Return a cell for a person to read: a number to six digits, and text cut to 80 characters."""
    if isinstance(cell, float) and cell == cell:
        return f"{cell:.0f}" if 1e5 <= abs(cell) < 1e15 else f"{cell:.6g}"
    text = "" if cell is None or cell != cell else str(cell)
    return text if len(text) <= 80 else f"{text[:79]}…"


def is_code(text: pl.Series) -> bool:
    """Return whether digits stand for labels here, as a leading zero shows: 007 is not 7."""
    return bool(text.str.contains(r"^0\d+$").any())
