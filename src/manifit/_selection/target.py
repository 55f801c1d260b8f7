"""The column to predict: its task, its values and the rows that have one."""

from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._core.candidate import CLASSIFICATION, REGRESSION
from manifit._core.validation import check_choice
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.spelling import by_caller, option
from manifit._runtime.warning import warn
from manifit._table.columns import numbers, require_bounded
from manifit._table.frames import workable
from manifit._table.kinds import NUMBER, kind_of, looks_like_classes
from manifit._table.table import Table, label_names
from manifit._table.text import as_text, levels

MAX_CLASSES = 1000


class Target(NamedTuple):
    """``values`` belong to the table's ``rows``, which leave out those whose cell is empty."""

    name: str
    task: str
    values: Array
    rows: Array
    notes: list[str]


def target_column(table: Table, name: str | None) -> pl.Series:
    """Return the named column, or by default the one that came from a file of labels."""
    if name is None and len(label_names(table)) != 1:
        naming = by_caller("y", "--target")
        raise InputError(
            f"name the column to predict with {naming}, or give it with {option('labels')}"
        )
    return table.column(label_names(table)[0] if name is None else name)


def read_target(column: pl.Series, task: str | None) -> Target:
    """Read ``column`` for ``task``, or for the task that its values suggest."""
    name, guessed = column.name, task is None
    if task is not None:
        check_choice("task", task, (CLASSIFICATION, REGRESSION))
    is_date = column.dtype in (pl.Date, pl.Datetime)
    if column.dtype.is_nested() or (is_date and task != CLASSIFICATION):
        raise InputError(f'column "{name}" holds dates or lists; a target is numbers or classes')
    task, values, rows = _values(column, task)
    if not len(rows):
        raise InputError(f'column "{name}" is empty, so there is nothing to learn from')
    count = pl.Series(values).n_unique()
    if count < 2:
        noun = "class" if task == CLASSIFICATION else "value"
        raise InputError(
            f'column "{name}" has only one {noun}, {listing(values[:1].tolist())}, so there is '
            "nothing to tell apart"
        )
    if task == CLASSIFICATION and count > MAX_CLASSES:
        raise InputError(
            f'column "{name}" has {count:,} different values, too many for classes; the limit is '
            f"{MAX_CLASSES:,}, so merge the rare ones or choose another target"
        )
    kind = counted(count, "class") if task == CLASSIFICATION else "a number"
    notes = [f'target "{name}": {kind}, so {task}']
    if guessed and column.dtype.is_numeric() and 2 < count <= 20:
        notes[0] += f"; {option('task')} overrides that"
    if values.dtype == object and (merged := workable(column)[rows].n_unique() - count) > 0:
        notes.append(f"{counted(merged, 'spelling')} of a class merged with a like one")
    if empty := len(column) - len(rows):
        notes.append(f"{counted(empty, 'row')} with no target, left out of the fit")
    return Target(name, task, values, rows, notes)


def _values(column: pl.Series, task: str | None) -> tuple[str, Array, Array]:
    """Return the task, the values that are not missing values, and their rows."""
    cells = workable(column)
    is_numeric = cells.dtype.is_numeric() or (task != CLASSIFICATION and kind_of(cells) == NUMBER)
    if not (is_numeric or task == REGRESSION):
        is_boolean = cells.dtype == pl.Boolean
        rows = _rows_with_values(cells if is_boolean else levels(cells))
        values = cells[rows].to_numpy() if is_boolean else _one_spelling(cells[rows])
        return CLASSIFICATION, values, rows
    rows, values = _numbers(column)
    task = task or (CLASSIFICATION if looks_like_classes(values) else REGRESSION)
    if task == REGRESSION:
        return task, values, rows
    if cells.dtype.is_integer():
        return task, cells[rows].cast(pl.Int64).to_numpy(), rows
    if (values == values.round()).all() and not cells.dtype.is_temporal():
        return task, values.astype(np.int64), rows
    return task, cells[rows].cast(pl.String).to_numpy(), rows


def without_lone_classes(target: Target) -> Target:
    """Leave out each class of only one row, which could not be both fitted and tested."""
    if target.task != CLASSIFICATION:
        return target
    classes, inverse, counts = np.unique(target.values, return_inverse=True, return_counts=True)
    if counts.min() > 1:
        return target
    lone, kept = classes[counts == 1].tolist(), counts[inverse] > 1
    fault = (
        f'column "{target.name}" has {counted(len(lone), "class")} with only one row, too few to '
        f"both fit and test: {listing(lone)}"
    )
    if len(classes) - len(lone) < 2 or 2 * len(lone) > len(kept):
        raise InputError(f"{fault}; that leaves too little to learn from, so choose another target")
    warn(f"{fault}; such rows are left out, and the model will never predict those classes")
    return target._replace(values=target.values[kept], rows=target.rows[kept])


def truth_like(column: pl.Series, classes: Array | None) -> tuple[Array, Array]:
    """Return the rows of a new table that have a target, and their numbers or classes.

    A class is given as its place among the fitted ``classes``, or as -1 if it is none of them.
    """
    if classes is None:
        return _numbers(column)
    found, known = levels(workable(column)), levels(pl.Series(classes.tolist())).to_list()
    rows = _rows_with_values(found)
    return rows, found.replace_strict(known, range(len(known)), default=-1).to_numpy()[rows]


def _rows_with_values(column: pl.Series) -> Array:
    return np.flatnonzero(column.is_not_null().to_numpy())


def _numbers(column: pl.Series) -> tuple[Array, Array]:
    """Return the rows that hold a number, and those numbers."""
    values = numbers(column).to_numpy()
    require_bounded(column.name, values)
    rows = np.flatnonzero(~np.isnan(values))
    return rows, values[rows]


def _one_spelling(column: pl.Series) -> Array:
    """Return the labels, giving those that differ only in case their commonest spelling."""
    frame = pl.DataFrame({"text": as_text(column), "level": levels(column)})
    return frame.select(pl.col("text").mode().min().over("level"))["text"].to_numpy()
