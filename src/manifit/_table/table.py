"""A file's content, as the commands and their users see it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import polars as pl

from manifit._core.validation import matched_places
from manifit._runtime.caching import cached_property
from manifit._runtime.errors import CellError, InputError, counted, listing, unknown_name
from manifit._runtime.spelling import option
from manifit._table.forking import using_polars
from manifit._table.frames import frame_of, is_vector
from manifit._table.names import Names
from manifit._table.reading import ReadCall, Reading


def place_by_number(row: int) -> str:
    """Return where a row stands in a file that has no lines."""
    return f"row {row} (counting from 0)"


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What :func:`read_table` returns.

    Attributes
    ----------
    frame : polars.DataFrame
        The named columns, with numbers, dates and vectors as such, and missing values as nulls.
        Times that were written with one offset keep it, and those with several are in UTC.
    matrix : ndarray, sparse matrix or None
        The values of a file that holds a matrix. ``frame`` then holds only its labels.
    source : str
        The file's name.
    notes : tuple of str
        What the reader assumed or left out.
    """

    frame: pl.DataFrame
    matrix: Any = None
    source: str = "the table"
    notes: tuple[str, ...] = ()
    _written: Callable[[], pl.DataFrame] | None = None  # gives the cells as they were written
    _labels: tuple[str, ...] = ()  # the columns that came from a file of labels
    _chosen: tuple[str, ...] | None = None  # the features, if not the matrix or all the columns
    _with_offsets: Mapping[str, pl.Series] = field(default_factory=dict)  # such times, as text
    _matrix_columns: list[str] | None = None  # their names, such as genes, if they have any
    _has_genes: bool = False  # whether the matrix is that of an AnnData, and not its components
    _dropped: tuple[str, ...] = ()  # the names in ``drop`` that were found
    _from_spreadsheet: bool = False  # as a workbook, a code page or a byte order mark shows
    _reading: Reading = field(default_factory=Reading)
    _index: Any = None  # that of a pandas frame, which is written before its columns
    _origin: ReadCall | None = None  # if it was read from a file
    _place: Callable[[int], str] = field(default=place_by_number)

    def __len__(self) -> int:
        return self.frame.height if self.matrix is None else self.matrix.shape[0]

    def __repr__(self) -> str:
        width = self.frame.width + (0 if self.matrix is None else self.matrix.shape[1])
        return f"Table({self.source}: {counted(len(self), 'row')}, {counted(width, 'column')})"

    @cached_property
    def _names(self) -> Names:
        return Names(self.frame.columns)

    def column(self, name: str) -> pl.Series:
        """Return one column of ``frame``, as a Polars series.

        Parameters
        ----------
        name : str
            The column's name, in any letter case.
        """
        if not self.frame.width:
            raise InputError(
                f'{self.source} is a bare matrix, with no column "{name}"; '
                f"add one with {option('labels')}"
            )
        if (found := self._names.find(name := str(name))) is None:
            raise InputError(f"{self.source}: {unknown_name('column', name, self.frame.columns)}")
        return self.frame.get_column(found)

    def features(self, without: Iterable[str] = ()) -> Any:
        """Pick what a model should learn from.

        Parameters
        ----------
        without : sequence of str, default=()
            Columns to leave out, such as the target.

        Returns
        -------
        polars.DataFrame, ndarray or sparse matrix
            The matrix, or a frame of the columns that are features. Times with an offset from UTC
            stay text here, so that :class:`TableEncoder` sees each row's own hour and weekday.
        """
        using_polars()
        left_out = {self.column(name).name for name in without}
        if self.matrix is not None and self._chosen is None:
            return self.matrix
        columns = encodable_columns(self)
        chosen = columns if self._chosen is None else self._chosen
        return frame_of([columns[name] for name in chosen if name not in left_out])


def encodable_columns(table: Table) -> dict[str, pl.Series]:
    """Return all the named columns, in the form that ``Table.features`` gives them."""
    return {c.name: table._with_offsets.get(c.name, c) for c in table.frame.get_columns()}


def as_written(table: Table) -> pl.DataFrame:
    """Return the named columns as the file gave them, for passing through."""
    return table.frame if table._written is None else table._written()


def has_column(table: Table, name: str) -> bool:
    """Return whether ``Table.column`` would find this name."""
    return table._names.find(name) is not None


def place_of(table: Table, row: int) -> str:
    """Return where a row stands in the file, such as "line 18"."""
    return table._place(row)


def label_names(table: Table) -> tuple[str, ...]:
    """Return the columns that were joined from a second file."""
    return table._labels


def reading_of(table: Table) -> Reading:
    """Return what it takes to read new rows as this table was read."""
    return table._reading


def with_reading(table: Table, **settings: Any) -> Table:
    """Return the table with these fields of its ``Reading`` changed."""
    return replace(table, _reading=replace(table._reading, **settings))


def with_notes(table: Table, *notes: str) -> Table:
    """Return the table with more notes."""
    return replace(table, notes=(*table.notes, *notes))


def with_features(table: Table, wanted: Sequence[str] | None) -> Table:
    """Choose the features by name or pattern; by default the vectors, if there are any."""
    if not wanted:
        vectors = [c.name for c in table.frame if is_vector(c) and c.name not in table._labels]
        if not vectors or table.matrix is not None:
            return table
        note = (
            f"the features are the vectors in {listing(vectors)}; {option('features')} picks others"
        )
        return with_notes(replace(table, _chosen=tuple(vectors)), note)
    in_frame, in_matrix = table.frame.columns, table._matrix_columns or []
    names, known = Names([*in_frame, *in_matrix]), {*in_frame, *in_matrix}
    chosen: dict[str, None] = {}
    for item in (
        part for name in wanted for part in ([name] if name in known else name.split(","))
    ):
        if (name := names.find(item if item in known else item.strip())) is not None:
            chosen[name] = None
            continue
        # A pattern that fits any of the matrix's columns, such as genes, means only those.
        matches = _fitting(in_matrix, item) or _fitting(in_frame, item)
        chosen |= dict.fromkeys(matches or [table.column(item).name])
    if chosen.keys() <= {*in_matrix}:
        counts = Counter(in_matrix)
        picked = [name for name in chosen for _ in range(counts[name])]
        matrix = table.matrix[:, matched_places(picked, in_matrix, table.source)]
        return replace(table, matrix=matrix, _matrix_columns=picked)
    return replace(table, _chosen=tuple(table.column(name).name for name in chosen))


def _fitting(names: Sequence[str], pattern: str) -> list[str]:
    return [name for name in names if fnmatchcase(name, pattern.strip())]


def without_columns(table: Table, names: Sequence[str]) -> Table:
    """Return the table without those of the named columns that it has, in any form."""
    found = {name: own for name in names if (own := table._names.find(name)) is not None}
    if not found:
        return table
    if table.matrix is None and len({*found.values()}) == table.frame.width:
        raise InputError(f"{option('drop')} leaves no column")

    def rest(frame: pl.DataFrame) -> pl.DataFrame:
        return frame_of([column for column in frame if column.name not in found.values()])

    return replace(
        table,
        frame=rest(table.frame),
        _written=table._written and (lambda: rest(as_written(table))),
        _labels=tuple(name for name in table._labels if name not in found.values()),
        _chosen=table._chosen and tuple(n for n in table._chosen if n not in found.values()),
        _dropped=(*table._dropped, *found),
    )


def with_labels(table: Table, labels: Table) -> Table:
    """Join a second file's columns by row."""
    if labels.matrix is not None:
        raise InputError(f"{labels.source} is a matrix, not one label a row")
    if len(labels) != len(table):
        raise InputError(
            f"{table.source} has {counted(len(table), 'row')} but {labels.source} has "
            f"{len(labels):,}; they are joined by row, so they must match"
        )
    if shared := sorted({*labels.frame.columns} & {*table.frame.columns}):
        raise InputError(f"{table.source} and {labels.source} both have {listing(shared)}")
    return replace(
        with_notes(table, *labels.notes),
        frame=frame_of([*table.frame, *labels.frame]),
        _written=lambda: frame_of([*as_written(table), *as_written(labels)]),
        _labels=tuple(labels.frame.columns),
        _dropped=(*table._dropped, *labels._dropped),
        _with_offsets={**table._with_offsets, **labels._with_offsets},
    )


@contextmanager
def naming_places(table: Table) -> Iterator[None]:
    """Restate a fault in a cell of ``table`` by its file and line."""
    try:
        yield
    except CellError as error:
        raise InputError(f"{table.source}: {error.at(table._place(error.row))}") from error
