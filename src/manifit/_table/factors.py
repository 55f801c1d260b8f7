"""A column as a factor: a code for each cell, with no level merged or pooled."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array
from manifit._table.columns import flat
from manifit._table.text import ONLY_BLANKS, levels, tidy_text


class Factor(NamedTuple):
    """Each row's place among the ``levels``, or -1 for a missing value."""

    codes: Array
    levels: list[Any]


def factor_of(column: pl.Series) -> Factor:
    """Return a column's factor, with its levels in order. Only the padding of text is ignored."""
    cells = flat(column)
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        is_whole = ((cells == cells.round()) & (cells.abs() < 2**53)).all()
        cells = cells.cast(pl.Int64) if is_whole else cells
    elif not cells.dtype.is_integer():
        cells = tidy_text(cells, ONLY_BLANKS)
    if cells.null_count() == len(cells):
        return Factor(np.full(len(cells), -1), [])
    if cells.dtype.is_integer() and not cells.null_count():
        values = cells.to_numpy()
        least, most = int(values.min()), int(values.max())
        if most - least < 4 * len(values) and most < 2**63:  # Counting is quicker than sorting.
            codes, kept = compacted(values.astype(np.intp) - least)
            return Factor(codes, (kept + least).tolist())
    distinct = cells.drop_nulls().unique().sort()
    places = pl.Series(np.arange(len(distinct)))
    found = cells.replace_strict(distinct, places, default=-1, return_dtype=pl.Int64)
    return Factor(found.to_numpy(), distinct.to_list())


def lookalikes(factor: Factor) -> list[str]:
    """Return the levels that differ from another only in case, spacing or a last full stop."""
    if not factor.levels or not isinstance(factor.levels[0], str):
        return []
    written = pl.Series(factor.levels)
    return written.filter(levels(written).str.strip_suffix(".").is_duplicated()).to_list()


def compacted(codes: Array) -> tuple[Array, Array]:
    """Renumber codes from 0 with none skipped. Return them, and what each stood for."""
    present = np.bincount(codes) > 0
    return codes if present.all() else (np.cumsum(present) - 1)[codes], np.flatnonzero(present)


def crossed(first: Array, second: Array) -> Array:
    """Return a code for each pair of codes that occurs."""
    return factor_of(pl.Series(first * (second.max() + 1) + second)).codes
