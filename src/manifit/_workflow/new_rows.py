"""Bring a table of new rows into the form that a fitted model's first step takes."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.warning import warn
from manifit._table.columns import numbers
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.encode.encoder import TableEncoder
from manifit._table.frames import workable
from manifit._table.names import Names
from manifit._table.numbers import plainly
from manifit._table.table import Table, as_written, encodable_columns, matrix_places, reading_of
from manifit._workflow.steps import reading_of_model


class Pairing(NamedTuple):
    """The names of a model's columns and of a new matrix's, such as genes, and how they pair."""

    source: str  # the name of the new matrix's file
    wanted: list[str]
    given: list[str]
    places: list[int]  # of each wanted name among those given, or -1

    def missing(self) -> list[str]:
        """Return the model's columns that the new matrix lacks."""
        return [name for name, place in zip(self.wanted, self.places, strict=True) if place < 0]

    def require_all(self, remedy: str = "") -> None:
        """Refuse a matrix that lacks any of the model's columns."""
        if missing := self.missing():
            fault = f"{self.source} lacks columns that the model needs: {listing(missing)}"
            raise InputError(f"{fault}; {remedy}" if remedy else fault)

    def require_unambiguous(self) -> None:
        """Refuse a name that the new matrix repeats more often than the training file did."""
        left_over = {self.given[place] for place in {*range(len(self.given))} - {*self.places}}
        if unclear := sorted(left_over & {*self.wanted}):
            raise InputError(
                f"{self.source} has more columns called {listing(unclear)} than the model was "
                "fitted to, so they cannot be paired; give each a name of its own"
            )


def pairing_of(first: Any, table: Table) -> Pairing | None:
    """Pair the matrix's columns with the fitted ones, unless they agree or either has no names."""
    wanted, given = reading_of_model(first).matrix_columns, reading_of(table).matrix_columns
    if wanted is None or given is None or wanted == given:
        return None
    return Pairing(table.source, wanted, given, matrix_places(wanted, given))


def features_for(first: Any, table: Table) -> Any:
    """Return the table's matrix or columns, matched to those that ``first`` was fitted to."""
    names = getattr(first, "feature_names_in_", None)
    if table.matrix is not None and not (names is not None and {*names} <= {*table.frame.columns}):
        is_libsvm = reading_of(table).first_index is not None
        return _by_index(first, table) if is_libsvm else _by_name(first, table)
    if names is None:
        if table.frame.width != first.n_features_in_:
            raise InputError(
                f"the model was fitted to a matrix of {first.n_features_in_:,} columns, but "
                f"{table.source} has {table.frame.width:,}: {listing(table.frame.columns)}"
            )
        return np.column_stack([numbers(column) for column in table.frame])
    if isinstance(first, TableEncoder):
        return _with_known_levels(first, table)
    return pl.DataFrame({name: numbers(table.column(name)) for name in names})


def _by_name(first: Any, table: Table) -> Any:
    """Order the matrix's columns as the fitted ones, if both have names, such as genes."""
    if (pairing := pairing_of(first, table)) is None:
        return table.matrix
    pairing.require_all()
    pairing.require_unambiguous()
    return table.matrix[:, pairing.places]


def _by_index(first: Any, table: Table) -> Any:
    """Give a LIBSVM matrix the model's width, since such a file does not state its own."""
    X = table.matrix[:, : first.n_features_in_]
    X.resize(len(table), first.n_features_in_)
    if unseen := table.matrix.nnz - X.nnz:
        warn(f"left out {counted(unseen, 'value')} at indices that the fit did not see")
    return X


def _with_known_levels(encoder: TableEncoder, table: Table) -> pl.DataFrame:
    """Return the columns, with each category's cells in whichever reading the encoder knows.

    The reader sees one file at a time, so it may take a level such as 10% for a number, or "NA"
    for a gap, where in the training file it did not.
    """
    columns = encodable_columns(table)
    names, mark = Names(columns), encoder._reading.decimal or "."
    for category in encoder._encoders:
        name = names.find(category.name, encoder.kinds_)
        if not isinstance(category, CategoryEncoder) or name is None:
            continue
        read = workable(columns[name])
        if read.dtype.is_nested() or not (doubtful := ~category.knows(read)).any():
            continue
        if (written := workable(as_written(table).get_column(name))).dtype == pl.String:
            plain = plainly(written.str.strip_chars(), mark)
            # A gap stays one, unless what was written is a level.
            spelt = written.zip_with(
                read.is_not_null() | category.knows(written), read.cast(pl.String)
            )
            spelt = plain.zip_with(category.knows(plain) & ~category.knows(written), spelt)
            columns[name] = spelt.zip_with(doubtful, read.cast(pl.String))
    return pl.DataFrame(columns)
