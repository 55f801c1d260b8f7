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
from manifit._table.dates import date_order, doubtful_dates, last_year_of, parse_dates
from manifit._table.factors import Factor, compacted, factor_of
from manifit._table.frames import as_column, as_frame, require_one_index
from manifit._table.kinds import DATE, NUMBER, kind_of
from manifit._table.names import unused_name
from manifit._table.table import Table, place_of, reading_of
from manifit._table.text import tidy_text

GIVEN = " (as given)"  # ends the name of values that were passed beside the table
# Starts the name of a number's twin, where a formula takes it both as a factor and as a number.
AS_FACTOR = "\0"
Variable = Array | Factor  # Numbers have NaN for a missing value.
# For each column of dates, the order and the last year that it is read by, if it comes as text.
Dated = dict[str, tuple[str | None, int | None]]


class Source:
    """A caller's table. Only the columns that are asked for are converted."""

    def __init__(self, data: Any, dated: Dated | None = None) -> None:
        self.dated = dated or {}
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
            if name in self.dated:
                return _days(self.column(name), *self.dated[name])
            return numbers(self.column(name)).to_numpy()
        except CellError as error:
            raise self.cell_error(name, error.row, error.fault.partition(", or pass")[0]) from error

    def variable(self, name: str, is_factor: bool = False, dates_as_text: bool = False) -> Variable:
        """Return numbers and dates as numbers, even if they are text, and the rest as factors."""
        if is_factor:
            return self.factor(name)
        column = self.column(name)
        is_text = column.dtype == pl.String
        kind = (
            kind_of(column) if is_text else DATE if column.dtype in (pl.Date, pl.Datetime) else ""
        )
        if kind == DATE and not dates_as_text:
            self.dated[name] = self._date_rules(column)
        elif not (
            kind == NUMBER
            or column.dtype.is_numeric()
            or column.dtype in (pl.Boolean, pl.Duration, pl.Time)
        ):
            return self.factor(name)
        return self.numbers(name)

    def _date_rules(self, column: pl.Series) -> tuple[str | None, int | None]:
        if column.dtype == pl.String:
            return date_order(text := tidy_text(column)), last_year_of(text)
        if self._table is None:
            return None, None
        reading = reading_of(self._table)
        return reading.dates, reading.last_years.get(column.name)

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


def _days(column: pl.Series, order: str | None, last_year: int | None) -> Array:
    """Return dates as days from 1970, or name the cell that is not plainly a date."""
    if column.dtype not in (pl.Date, pl.Datetime):
        text = tidy_text(column.cast(pl.String))
        order, name = order or date_order(text), column.name
        column = parse_dates(text, order, last_year)
        bad = column.is_null() & text.is_not_null()
        if len(rows := (bad if order else bad | doubtful_dates(text)).arg_true()):
            fault = f'"{text[rows[0]]}" is not plainly one date; write it as year-month-day'
            raise CellError(name, rows[0], fault)
    return (column.dt.epoch("us") / 86_400e6).to_numpy()


def is_missing(variable: Variable) -> Array:
    """Return which rows have no value."""
    return variable.codes < 0 if isinstance(variable, Factor) else np.isnan(variable)


def picked(variables: Mapping[str, Variable], rows: Array) -> dict[str, Variable]:
    """Return some rows. Unlike ``at_rows``, a factor keeps all its levels, as the terms need."""
    return {
        name: Factor(own.codes[rows], own.levels) if isinstance(own, Factor) else own[rows]
        for name, own in variables.items()
    }


def places_among(levels: list[Any], given: list[Any]) -> list[int]:
    """Return the place of each given level, or -1. A number matches however it is stored."""

    def loosely(level: Any) -> Any:
        try:
            number = float(level)
        except (TypeError, ValueError):
            return None
        # A float32 matches the float64 that prints as it does. A whole number must be exact.
        return number if number.is_integer() and abs(number) < 2**53 else f"{number:.7g}"

    by_text = {str(level): at for at, level in enumerate(levels)}
    by_value = {
        loosely(level): at
        for at, level in enumerate(levels)
        if not isinstance(level, str) and abs(level) < 2**53
    }
    return [by_text.get(str(level), by_value.get(loosely(level), -1)) for level in given]


def at_rows(variable: Variable, rows: Array) -> Variable:
    """Return some rows, which have no missing value. A factor loses the levels that they lack."""
    if not isinstance(variable, Factor):
        return variable if len(rows) == len(variable) else variable[rows]
    if len(rows) == len(variable.codes):
        return variable
    codes, kept = compacted(variable.codes[rows])
    return Factor(codes, [variable.levels[at] for at in kept])
