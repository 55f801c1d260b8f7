"""A file's content, as the commands and their users see it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from manifit._core.errors import CellError, InputError, counted, listing, unknown_name


def _by_number(row: int) -> str:
    return f"row {row} (counting from 0)"


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What :func:`read_table` returns.

    Attributes
    ----------
    frame : polars.DataFrame
        The named columns, with numbers as numbers and gaps as nulls.
    matrix : ndarray or None
        The values of a file that is a bare matrix. ``frame`` then holds only its labels.
    source : str
        The file's name.
    notes : tuple of str
        What the reader decided that the file did not say.
    """

    frame: pl.DataFrame
    matrix: Any = None
    source: str = "the table"
    notes: tuple[str, ...] = ()
    _text: pl.DataFrame | None = None  # the cells as they were written
    _joined: tuple[str, ...] = ()  # the columns that came from a file of labels
    _first_index: int | None = None  # of a file whose matrix has no stated width
    _place: Callable[[int], str] = field(default=_by_number)

    def __len__(self) -> int:
        return self.frame.height if self.matrix is None else self.matrix.shape[0]

    def __repr__(self) -> str:
        width = self.frame.width + (0 if self.matrix is None else self.matrix.shape[1])
        return f"Table({self.source}: {counted(len(self), 'row')}, {counted(width, 'column')})"

    def column(self, name: str) -> pl.Series:
        """The column called ``name``."""
        if not self.frame.width:
            raise InputError(
                f'{self.source} is a bare matrix, with no column "{name}"; add one with --labels'
            )
        if name not in self.frame.columns:
            raise InputError(f"{self.source}: {unknown_name('column', name, self.frame.columns)}")
        return self.frame[name]

    def features(self, without: Iterable[str] = ()) -> Any:
        """The matrix if there is one, and otherwise the frame without the named columns."""
        names = {self.column(name).name for name in without}
        return self.frame.drop(names) if self.matrix is None else self.matrix


def as_written(table: Table) -> pl.DataFrame:
    """The named columns with the text that the file gave them, for passing through."""
    return table.frame if table._text is None else table._text


def place_of(table: Table, row: int) -> str:
    """Where a row stands in the file."""
    return table._place(row)


def label_names(table: Table) -> tuple[str, ...]:
    """The columns that were joined from a second file."""
    return table._joined


def first_index(table: Table) -> int | None:
    """The number that a LIBSVM file gives its matrix's first column. Other files have None."""
    return table._first_index


def with_labels(table: Table, labels: Table) -> Table:
    """Join a second file's columns by row."""
    if labels.matrix is not None:
        raise InputError(f"{labels.source} is a matrix, not one label a row")
    if len(labels) != len(table):
        raise InputError(
            f"{table.source} has {counted(len(table), 'row')} but {labels.source} has "
            f"{len(labels):,}; they are joined by row, so they must match"
        )
    if shared := [name for name in labels.frame.columns if name in table.frame.columns]:
        raise InputError(f"{table.source} and {labels.source} both have {listing(shared)}")
    frame = pl.DataFrame([*table.frame, *labels.frame])
    text = pl.DataFrame([*as_written(table), *as_written(labels)])
    notes, joined = table.notes + labels.notes, tuple(labels.frame.columns)
    return replace(table, frame=frame, notes=notes, _text=text, _joined=joined)


@contextmanager
def naming_places(table: Table) -> Iterator[None]:
    """Restate a fault in a cell of ``table`` by its file and line."""
    try:
        yield
    except CellError as error:
        raise InputError(f"{table.source}: {error.at(table._place(error.row))}") from error
