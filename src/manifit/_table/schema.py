"""The columns that a model takes, and the one way in which new rows are matched to them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from manifit._core.stored import stored
from manifit._core.validation import matched_places
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.spelling import option
from manifit._runtime.threads import spans
from manifit._runtime.warning import warn
from manifit._table.columns import numbers
from manifit._table.encode.base import ColumnEncoder
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.frames import as_column, workable
from manifit._table.in_memory import table_of
from manifit._table.kinds import NUMBER, USED
from manifit._table.names import Names
from manifit._table.numbers import plainly, proven_mark
from manifit._table.table import Table, as_written, encodable_columns, reading_of

_LEAST_SHARE = 0.1  # With fewer of the columns, all rows get about the same answer.
_BLOCK_VALUES = 1 << 23  # Means fill in a sparse matrix, so only this many are held at once.


@dataclass(frozen=True, eq=False)
class Schema:
    """What a model was fitted to: a table whose columns have ``kinds``, or else a matrix.

    Attributes
    ----------
    kinds : dict
        What each column of the table was taken for, those that were set aside included.
    categories : list
        The known ``levels`` of each category, by its ``name``.
    width : int or None
        The number of the matrix's columns.
    names : list of str or None
        Their names, such as genes, if they had any.
    means : ndarray or None
        What stands in for each of those columns if it is missing. With none, that is zero.
    """

    kinds: dict[str, str] = field(default_factory=dict)
    categories: list[CategoryEncoder] = field(default_factory=list)
    width: int | None = None
    names: list[str] | None = None
    means: Array | None = None

    _stored = stored("kinds", "categories", "width", "names", "means")

    @property
    def columns(self) -> dict[str, str]:
        """The kind of each column of the table that the model uses."""
        return {name: kind for name, kind in self.kinds.items() if kind in USED}

    def __repr__(self) -> str:
        return f"Schema({self.columns if self.kinds else f'a matrix of {self.width} columns'})"

    def with_levels(self, encoders: Sequence[ColumnEncoder]) -> Self:
        """Return the schema with the levels of whichever encoder knows most of each category."""
        categories = [encoder for encoder in encoders if isinstance(encoder, CategoryEncoder)]
        by_name = {own.name: own for own in sorted(categories, key=lambda own: len(own.levels))}
        return replace(self, categories=[*by_name.values()])

    def align(self, data: Any, allow_missing: bool = False) -> Any:
        """Return the used columns under their fitted names and in their order, or else the matrix.

        Columns are found by name, in any order and letter case, and by position only where they
        have no names. A missing one is an error, unless ``allow_missing`` is set.
        """
        table = table_of(data)
        if not len(table) and (table.frame.width or table.matrix is not None):
            raise InputError("X has no rows")
        return (self._frame if self.kinds else self._matrix)(table, allow_missing)

    def absent(self, table: Table) -> set[str]:
        """Return the used columns that a table lacks. Unnamed ones are matched by position."""
        given = [*table.frame.columns, *(table._matrix_columns or ())]
        if table.matrix is not None and table._matrix_columns is None:
            return set()
        if not self.kinds:
            lacking = {*(self.names or ())} - {*given}
            return lacking if len(lacking) < len({*(self.names or ())}) else set()
        names = Names(given)
        return {name for name in self.columns if names.find(name, self.kinds) is None}

    def warn_of_absent_keys(self, data: Any) -> None:
        """Warn if only some of a list of records have a key, since that may be a slip."""
        if not (isinstance(data, list | tuple) and data and isinstance(data[0], Mapping)):
            return
        counts = Counter(chain.from_iterable(row for row in data if isinstance(row, Mapping)))
        if partial := [name for name in self.columns if 0 < counts[name] < len(data)]:
            warn(f"some records lack {listing(partial)}, so those cells count as empty")

    def blocks(self, table: Table) -> Iterator[Table]:
        """Yield the table in parts that stay small once their missing columns are filled in."""
        missing = len(set(self.names or ()) - set(table._matrix_columns or ()))
        if self.kinds or not missing or table._matrix_columns is None:
            yield table
            return
        for start, stop in spans(len(table), max(_BLOCK_VALUES // missing, 1)):
            yield replace(table, matrix=table.matrix[start:stop])

    def _frame(self, table: Table, allow_missing: bool) -> pl.DataFrame:
        wanted, given = self.columns, encodable_columns(table)
        if table._written is None and [*wanted] == [*given]:  # They have been aligned already.
            return self._with_numbers_read(table.frame, table)
        names = Names(given)
        if table.matrix is not None and not all(names.find(name, self.kinds) for name in wanted):
            given |= self._columns_of_matrix(table)
            names = Names(given)
        found = {name: names.find(name, self.kinds) for name in wanted}
        if missing := [name for name, match in found.items() if match is None]:
            _check_missing(table, missing, len(wanted), [*given], allow_missing)
            warn(f"{_shortfall(table, missing, len(wanted))}; their cells count as empty")
        empty = pl.repeat(None, len(table), dtype=pl.String, eager=True)
        columns = {name: empty if match is None else given[match] for name, match in found.items()}
        if table._written is not None:
            for category in self.categories:
                if (match := found[category.name]) in table.frame.columns:
                    columns[category.name] = _with_known_levels(category, given[str(match)], table)
        frame = pl.DataFrame(columns)
        return self._with_numbers_read(frame, table) if table._written is None else frame

    def _with_numbers_read(self, frame: pl.DataFrame, table: Table) -> pl.DataFrame:
        """Rewrite text such as "$1,550" in the columns of numbers, as a file's reader would."""
        mark, rewritten = reading_of(table).decimal or ".", []
        for name, dtype in frame.schema.items():
            if dtype == pl.String and self.kinds[name] == NUMBER:
                text = workable(frame.get_column(name)).str.strip_chars()
                if mark == "," or text.cast(float, strict=False).null_count() > text.null_count():
                    rewritten.append(plainly(text, proven_mark(text) or mark).alias(name))
        return frame.with_columns(rewritten) if rewritten else frame

    def _columns_of_matrix(self, table: Table) -> Mapping[str, pl.Series]:
        """Return those of a matrix's columns that a model of a table may want."""
        matrix, names = table.matrix, table._matrix_columns
        if names is None and sparse.issparse(matrix):
            raise InputError("the model was fitted to a table, but X is a sparse matrix")
        if names is None and matrix.shape[1:] != (len(self.kinds),):
            raise InputError(
                f"the model was fitted to the columns {listing([*self.kinds])}, but "
                f"{table.source} is an array of shape {matrix.shape}; pass a table with those names"
            )
        wanted = Names(self.kinds)
        places = {name: at for at, name in enumerate(names or self.kinds) if wanted.find(name)}
        values = dense(matrix[:, [*places.values()]]).T
        return {name: as_column(own, name) for name, own in zip(places, values, strict=True)}

    def _matrix(self, table: Table, allow_missing: bool) -> Matrix:
        matrix, given = table.matrix, table._matrix_columns
        if matrix is None:
            matrix, given = self._matrix_of_columns(table)
        elif reading_of(table).first_index is not None and self.width:
            return _with_width(matrix, self.width)
        if self.names is None or given is None or given == self.names:
            return matrix
        places = np.array(matched_places(self.names, given, table.source))
        if not (missing := [self.names[at] for at in np.flatnonzero(places < 0)]):
            return matrix[:, places]
        _check_missing(table, missing, len(places), given, allow_missing)
        filling = "counts as zero" if self.means is None else "takes its mean in the training rows"
        warn(f"{_shortfall(table, missing, len(places))}; each {filling}")
        return _filled(matrix, places, np.zeros(len(places)) if self.means is None else self.means)

    def _matrix_of_columns(self, table: Table) -> tuple[Array, list[str] | None]:
        """Return a frame's values for a model of a matrix, and their names if it knows any."""
        known = set(self.names or ())
        if not (columns := [column for column in table.frame if column.name in known]):
            columns = table.frame.get_columns()
            if len(columns) != self.width:
                raise InputError(
                    f"the model was fitted to a matrix of {self.width or 0:,} columns, but "
                    f"{table.source} has {len(columns):,}: {listing(table.frame.columns)}"
                )
        names = [column.name for column in columns] if columns[0].name in known else None
        return np.column_stack([numbers(column) for column in columns]), names


def _shortfall(table: Table, missing: Sequence[str], wanted: int) -> str:
    count = f"{len(missing):,} of the model's {wanted:,} columns"
    return f"{table.source} lacks {count} ({listing(missing, 3)})"


def _check_missing(
    table: Table, missing: Sequence[str], wanted: int, given: Sequence[str], allowed: bool
) -> None:
    """Refuse missing columns, unless they are ``allowed`` and enough of the others are left."""
    allowing, too_many = (
        option("allow_missing", True),
        wanted - len(missing) < _LEAST_SHARE * wanted,
    )
    if too_many and (allowed or table._matrix_columns):
        raise InputError(
            f"{_shortfall(table, missing, wanted)}, too many even for {allowing}; its own are "
            f"{listing(given, 3)}, so check that both files name them in the same way"
        )
    if not allowed:
        fault = f"{table.source} lacks columns that the model needs: {listing(missing)}"
        remedy = f"; {allowing} goes on without these {len(missing):,} of the {wanted:,}"
        raise InputError(fault + (remedy if table._matrix_columns else ""))


def _with_known_levels(category: CategoryEncoder, column: pl.Series, table: Table) -> pl.Series:
    """Return a category's cells, each as it was read or as it was written, whichever is a level.

    The reader sees one file at a time, so it may take a level such as 10% for a number, or "NA"
    for a missing value, where in the training file it did not.
    """
    read = workable(column)
    if read.dtype.is_nested() or not (doubtful := ~category.knows(read)).any():
        return column
    if (written := workable(as_written(table).get_column(column.name))).dtype != pl.String:
        return column
    plain = plainly(written.str.strip_chars(), reading_of(table).decimal or ".")
    # A missing value stays one, unless what was written is a level.
    spelt = written.zip_with(read.is_not_null() | category.knows(written), read.cast(pl.String))
    spelt = plain.zip_with(category.knows(plain) & ~category.knows(written), spelt)
    return spelt.zip_with(doubtful, read.cast(pl.String))


def _with_width(matrix: Matrix, width: int) -> Matrix:
    """Give a LIBSVM matrix the model's width, since such a file does not state its own."""
    resized = matrix[:, :width]
    resized.resize(matrix.shape[0], width)
    if unseen := matrix.nnz - resized.nnz:
        warn(f"left out {counted(unseen, 'value')} at indices that the fit did not see")
    return resized


def _filled(rows: Matrix, places: Array, values: Array) -> Matrix:
    """Return the rows' columns at these ``places``, and those of ``values`` where a place is -1.

    A training mean keeps more of a cell's true neighbours than zero does.
    """
    present, absent = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
    known = rows[:, places[present]].astype(np.result_type(rows.dtype, np.float32))
    filling = values[None, absent].astype(known.dtype)
    order, each_row = np.argsort(np.concatenate([present, absent])), np.zeros(rows.shape[0], int)
    if sparse.issparse(known):
        return sparse.hstack([known, sparse.csr_array(filling)[each_row]], "csr")[:, order]
    return np.hstack([known, filling[each_row]])[:, order]
