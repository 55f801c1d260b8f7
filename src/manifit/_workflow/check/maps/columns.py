"""What has changed in the columns of a map's new rows, which their points cannot show."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import bdtr

from manifit._core.candidate import FEWEST_SHARING
from manifit._report.check_page import Finding
from manifit._runtime.arrays import Array
from manifit._runtime.errors import counted, listing
from manifit._table.columns import flat
from manifit._table.encode.categories import EMPTY, distinct_levels
from manifit._table.frames import workable
from manifit._table.table import Table
from manifit._table.text import MISSING_SPELLINGS, as_text
from manifit._workflow.map.placing import NewPoints
from manifit._workflow.map.table_map import TableMap
from manifit._workflow.map.usual import empty_share

_FEWEST_ROWS = 10  # A few rows may all lack a cell by chance.
_CHANCE = 1e-4  # that a split would leave a level to the new rows; a table has hundreds of levels
_LARGEST_POOLED = 0.02  # the share of the rows that a level can have, and not be among the first 50


class ColumnChanges(NamedTuple):
    """Columns that are gone or empty, and those that were constant and now have another value."""

    absent: list[str]
    emptied: list[str]
    replaced: list[str]

    @classmethod
    def of(cls, mapped: TableMap, table: Table, points: NewPoints) -> "ColumnChanges":
        """Find the changes. A map from an older file tells only which columns are absent."""
        absent = sorted(mapped.schema_.absent(table))
        if mapped._novelty is None or not mapped.schema_.kinds:
            return cls(absent, [], [])
        usual, aligned = mapped._novelty.usual, mapped.schema_.align(table, True)
        emptied = [
            name
            for name in usual.filled
            if name not in absent and len(table) >= _FEWEST_ROWS and empty_share(aligned[name]) == 1
        ]
        replaced = [n for n, own in points.unseen.items() if n in usual.constants and own.all()]
        return cls(absent, emptied, replaced)

    def findings(self) -> list[Finding]:
        """Return one finding that names the changes, if there are any."""
        wordings = (
            "the rows lack {} of the map",
            "the rows have no values in {} of the map",
            "the rows have a new value in {} that never varied",
        )
        parts = [
            f"{wording.format(counted(len(names), 'column'))} ({listing(names, 3)})"
            for wording, names in zip(wordings, self, strict=True)
            if names
        ]
        count = sum(map(len, self))
        return [Finding("columns", 0, count, None, ", and ".join(parts), True)] if parts else []


def new_levels(mapped: TableMap, table: Table, points: NewPoints) -> dict[str, Array]:
    """Return the rows of each value that is too common among the new rows to have been missed.

    Each has a name such as ``town=Ely``, and no row is in two of them.
    """
    if mapped._novelty is None or not mapped.schema_.kinds:
        return {}
    aligned, fitted = mapped.schema_.align(table, True), len(mapped.points)
    # Each has a column, its rows that the map has no feature for, and how many fitted rows may
    # have had such a level, among the pooled ones.
    suspects: list[tuple[pl.Series, Array, float]] = [
        (table.column(name), own, 0)
        for name, own in points.unseen.items()
        if name in mapped._novelty.usual.constants
    ]
    for own in mapped.schema_.categories:
        pooled = min(own.rare_share, _LARGEST_POOLED) * fitted if own.has_pool else 0
        suspects.append((aligned[own.name], ~own.knows(aligned[own.name]).to_numpy(), pooled))
    found, is_free = {}, np.ones(len(table), bool)
    for column, is_unseen, pooled in suspects:
        column = workable(flat(column))
        of_cells, cells = distinct_levels(column, MISSING_SPELLINGS)
        names, of_levels = np.unique(of_cells, return_inverse=True)
        codes, is_counted = of_levels[cells], is_unseen & is_free
        counts, most = np.bincount(codes[is_counted], minlength=len(names)), int(np.ceil(pooled))
        chances = bdtr(most, counts + most, fitted / (fitted + len(table)))
        is_new = (counts >= FEWEST_SHARING) & (chances < _CHANCE) & (names != EMPTY)
        for code in np.flatnonzero(is_new):
            rows = is_counted & (codes == code)
            found[f"{column.name}={as_text(column)[int(rows.argmax())].strip()}"] = rows
            is_free &= ~rows
    return found
