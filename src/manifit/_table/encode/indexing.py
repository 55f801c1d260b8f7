"""A column's distinct cells, and each row's place among them.

A long column of text is *indexed* as an ``Enum``, so that its cells are compared as text only once.
"""

from collections import Counter
from typing import cast

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array
from manifit._table.columns import flat
from manifit._table.text import as_text, levels

_FEW_ROWS = 3000  # Python looks up this many cells in less time than one call to Polars takes.
_FEW_WORDS = 10  # A column with no more levels is never taken for identifiers or free text.


def indexed(column: pl.Series) -> pl.Series:
    """Return a long column of text as an ``Enum``, in which its levels are quick to find again."""
    if len(column) <= _FEW_ROWS or column.dtype not in (pl.String, pl.Categorical):
        return column
    text = as_text(flat(column))
    return text.cast(pl.Enum(text.unique().drop_nulls().sort())).alias(column.name)


def indexed_if_few_words(column: pl.Series) -> pl.Series:
    """Return a long column of a few words ``indexed``, in one pass, and any other as it is.

    Without digits they cannot spell numbers or dates, so the ``Enum`` has the same kind.
    """
    if len(column) <= _FEW_ROWS or column.dtype != pl.String:
        return column
    words = _sample(text := flat(column)).unique().drop_nulls().sort()
    if not 0 < len(words) <= _FEW_WORDS or levels(words).str.contains(r"\d").any():
        return column
    # A word that the sample lacks becomes a null.
    coded = text.cast(pl.Enum(words), strict=False)
    return coded.alias(column.name) if coded.null_count() == text.null_count() else column


def _sample(column: pl.Series) -> pl.Series:
    return column.gather_every(len(column) // _FEW_ROWS + 1)


def cells_and_places(column: pl.Series) -> tuple[tuple[str | None, ...], Array]:
    """Return the distinct cells as text, in order, and each row's place among them.

    The places of a long column may be as narrow as one byte, so they are fit only for indexing.
    """
    if len(column) > _FEW_ROWS:
        return _of_enum(flat(column if column.dtype == pl.Enum else indexed(as_text(flat(column)))))
    cells = as_text(flat(column)).to_list()
    places = {cell: at for at, cell in enumerate(sorted({*cells}, key=lambda cell: cell or ""))}
    return tuple(places), np.array([places[cell] for cell in cells])


def _of_enum(column: pl.Series) -> tuple[tuple[str | None, ...], Array]:
    """Return the ``cells_and_places`` of an ``Enum``, from the integers that it holds."""
    names, physical = [*cast(pl.Enum, column.dtype).categories, None], column.to_physical()
    n_possible = len(names) if column.has_nulls() else len(names) - 1
    if column.has_nulls():
        physical = physical.cast(pl.Int64).fill_null(len(names) - 1)
    codes, used = physical.to_numpy(), _sample(physical).unique().to_list()
    if len(used) < n_possible:  # The other rows may hold a name that the sample lacks.
        used = physical.unique().to_list()
    used.sort(key=lambda at: (names[at] or "", at))
    if used != [*range(len(used))]:
        ranks = np.zeros(len(names), np.min_scalar_type(len(used)))
        ranks[used] = np.arange(len(used))
        codes = ranks[codes]
    return tuple(names[at] for at in used), codes


def cell_counts(column: pl.Series) -> dict[str | None, int]:
    """Return the number of rows of each distinct cell, as text."""
    if column.dtype == pl.Enum:
        cells, inverse = cells_and_places(column)
        return dict(zip(cells, np.bincount(inverse).tolist(), strict=True))
    text = as_text(flat(column))
    if len(text) > _FEW_ROWS:
        return dict(text.alias("cell").value_counts().iter_rows())
    return Counter(text.to_list())
