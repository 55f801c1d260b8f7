"""The columns that a regression reads, as numbers or as factors."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from manifit._rows.cluster import collected
from manifit._runtime.arrays import Array
from manifit._runtime.errors import CellError, InputError, counted, nearest_name, unknown_name
from manifit._table.columns import numbers
from manifit._table.factors import Factor, compacted, factor_of
from manifit._table.frames import as_column, as_frame, require_one_index
from manifit._table.kinds import NUMBER, kind_of
from manifit._table.names import unused_name
from manifit._table.table import Table, place_of

GIVEN = " (as given)"  # ends the name of values that were passed beside the table
# Starts the name of a number's twin, where a formula takes it both as a factor and as a number.
AS_FACTOR = "\0"
Variable = Array | Factor  # Numbers have NaN for a missing value.


class Source:
    """A caller's table. Only the columns that are asked for are converted."""

    def __init__(self, data: Any) -> None:
        data = collected(data)
        self._table = data if isinstance(data, Table) else None
        given: Any = data.frame if isinstance(data, Table) else data
        if not (isinstance(given, Mapping) or nw.dependencies.is_pandas_like_dataframe(given)):
            given = (given if isinstance(given, pl.DataFrame) else as_frame(given)).to_dict()
        require_one_index(given)
        self._columns = {str(name): values for name, values in given.items()}
        self._repeated = {n for n, count in Counter(map(str, given)).items() if count > 1}
        self._index = getattr(given, "index", None)
        if not all(hasattr(values, "__len__") for values in self._columns.values()):
            raise InputError("each column of the data must have a value for each row")
        if not self._columns:
            raise InputError("a regression needs a table with named columns, and this has none")
        self.names = [*self._columns]
        self.n_rows = len(next(iter(self._columns.values())))

    def cell_error(self, name: str, row: int, fault: str) -> InputError:
        """Return the error for one cell, with its place in the file if there is one."""
        error = CellError(name, row, fault)
        if self._table is None:
            return error
        return InputError(f"{self._table.source}: {error.at(place_of(self._table, row))}")

    def _given(self, name: str) -> Any:
        name = name.removeprefix(AS_FACTOR)
        if name in self._repeated:
            raise InputError(f'more than one column is called "{name}"; rename them')
        if name not in self._columns:
            error = unknown_name("column", name, self.names)
            nearest = nearest_name(name, self.names)
            if nearest and not nearest.replace(".", "").isidentifier():
                raise InputError(f"{error} In a formula, write it in backticks: `{nearest}`")
            raise error
        if len(values := self._columns[name]) != self.n_rows:
            raise InputError(f'column "{name}" has {len(values):,} rows, not {self.n_rows:,}')
        return values

    def column(self, name: str) -> pl.Series:
        """Return a column by its exact name."""
        return _converted(self._given(name), name)

    def factor(self, name: str) -> Factor:
        """Return a column's levels: sorted, unless the column's type gives them an order."""
        given = self._given(name)
        found = factor_of(_converted(given, name))
        if (order := getattr(getattr(given, "dtype", None), "categories", None)) is None:
            return found
        if isinstance(order, pl.Categories):  # Of Polars' types, only an Enum has an order.
            return found
        ranks = {str(level).strip(): rank for rank, level in enumerate(order)}
        places = np.argsort([ranks.get(level, 0) for level in found.levels], kind="stable")
        codes = np.append(np.argsort(places), -1)[found.codes]
        return Factor(codes, [found.levels[at] for at in places])

    def numbers(self, name: str) -> Array:
        """Return a column as float64, or name the cell that is not a number."""
        try:
            return numbers(self.column(name)).to_numpy()
        except CellError as error:
            raise self.cell_error(name, error.row, error.fault.partition(", or pass")[0]) from error

    def variable(self, name: str, is_factor: bool = False) -> Variable:
        """Return numbers as numbers, even if they were written as text, and the rest as factors."""
        column = self.column(name)
        is_number = column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Duration, pl.Time)
        if not is_factor and (
            is_number or (column.dtype == pl.String and kind_of(column) == NUMBER)
        ):
            return self.numbers(name)
        return self.factor(name)

    def with_column(self, given: Any, role: str) -> str:
        """Return the name of the column that ``given`` names, or add it as one if it is values."""
        if isinstance(given, str):
            self._given(given)
            return given
        if (
            self._index is not None
            and hasattr(given, "iloc")
            and not given.index.equals(self._index)
        ):
            raise InputError(f"the index of {role} is not the data's; reindex it, or name a column")
        column = as_column(given, str(getattr(given, "name", None) or role))
        if len(column) != self.n_rows:
            raise InputError(f"{role} has {len(column):,} values for {counted(self.n_rows, 'row')}")
        name = unused_name(column.name + GIVEN, self._columns)
        self._columns[name] = column
        return name


def _converted(values: Any, name: str) -> pl.Series:
    """Return a Polars column. Each distinct text of a pandas column is converted only once."""
    if not nw.dependencies.is_pandas_like_series(values) or values.dtype.kind != "O":
        return as_column(values, name)
    codes, distinct = values.factorize()
    places = pl.Series(codes).set(pl.Series(codes < 0), None)
    return as_column(distinct.to_series(), name).gather(places)


def is_missing(variable: Variable) -> Array:
    """Return which rows have no value."""
    return variable.codes < 0 if isinstance(variable, Factor) else np.isnan(variable)


def at_rows(variable: Variable, rows: Array) -> Variable:
    """Return some rows, which have no missing value. A factor loses the levels that they lack."""
    if not isinstance(variable, Factor):
        return variable if len(rows) == len(variable) else variable[rows]
    if len(rows) == len(variable.codes):
        return variable
    codes, kept = compacted(variable.codes[rows])
    return Factor(codes, [variable.levels[at] for at in kept])
