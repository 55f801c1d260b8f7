"""What the cells of a map's table were like, so that a value which the map cannot encode is seen.

A new level gets no feature, and a column that never varied has none. So a row with such a value is
placed just as if it were ordinary.
"""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np
import polars as pl

from manifit._core.stored import stored
from manifit._runtime.arrays import Array
from manifit._table.columns import flat
from manifit._table.frames import workable
from manifit._table.kinds import CONSTANT
from manifit._table.schema import Schema
from manifit._table.table import Table, has_column
from manifit._table.text import MISSING_SPELLINGS, levels

# Any other constant mostly labels its file, as a year or a site does.
_NEVER = ("0", "false", "no")


@dataclass(frozen=True)
class UsualCells:
    """What was usual in the columns of a map's table."""

    columns: list[str]  # all those that may name a group of rows, whether they are features or not
    filled: list[str]  # the used columns in which most cells had a value
    constants: dict[str, str]  # the value of each column that was always 0, false or no
    closed: list[str]  # the categories that had too few rare levels for a new one to be expected

    _stored = stored("columns", "filled", "constants", "closed")

    @classmethod
    def of(cls, table: Table, schema: Schema, hidden: Container[str]) -> "UsualCells":
        """Describe the fitted rows. The ``hidden`` columns are to name nothing."""
        filled = [name for name in schema.columns if empty_share(table.column(name)) < 0.5]
        constants = {}
        for name in (name for name, kind in schema.kinds.items() if kind == CONSTANT):
            if _is_plain(table.column(name)):
                value = _values(table.column(name).head(1))
                if value[0] in _NEVER:
                    constants[name] = value[0]
        closed = [own.name for own in schema.categories if not (own.has_pool or own.rare_share)]
        columns = [name for name in table.frame.columns if name not in hidden]
        return cls(columns, filled, constants, closed)

    def unseen(self, schema: Schema, table: Table, aligned: pl.DataFrame) -> dict[str, Array]:
        """Return, for each column that has any, the new rows with a value that was not fitted."""
        found = {}
        for own in (own for own in schema.categories if own.name in self.closed):
            column = workable(aligned[own.name])
            if not (is_known := own.knows(column) | column.is_null()).all():
                found[own.name] = ~is_known & _values(column).is_not_null()
        for name, value in self.constants.items():
            if has_column(table, name) and _is_plain(table.column(name)):
                found[name] = _differs(_values(table.column(name)), value)
        return {name: own.to_numpy() for name, own in found.items() if own.any()}

    def unseen_if_left_out(self, schema: Schema, aligned: pl.DataFrame) -> dict[str, Array]:
        """Return, for each category, the fitted rows that have a level to themselves."""
        found = {}
        for own in (own for own in schema.categories if own.name in self.closed):
            column = workable(aligned[own.name])
            codes = own.codes(column)
            found[own.name] = (np.bincount(codes)[codes] == 1) & column.is_not_null().to_numpy()
        return found


def empty_share(column: pl.Series) -> float:
    """Return the share of a column's cells that are null or NaN."""
    column = workable(column)
    return (column.fill_nan(None) if column.dtype.is_float() else column).null_count() / len(column)


def _is_plain(column: pl.Series) -> bool:
    kind = column.dtype
    return kind.is_numeric() or kind in (pl.Boolean, pl.String, pl.Categorical, pl.Enum)


def _differs(cells: pl.Series, value: str) -> pl.Series:
    """Return which cells have another value. A number may be spelt in any way."""
    numbers, number = (own.cast(pl.Float32, strict=False) for own in (cells, pl.Series([value])))
    return ((cells != value) & (numbers != number).fill_null(True)).fill_null(False)


def _values(column: pl.Series) -> pl.Series:
    return levels(workable(flat(column)), MISSING_SPELLINGS)
