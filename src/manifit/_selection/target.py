"""The column to predict: its task, its values and the rows that have one."""

import re
from collections.abc import Sequence
from itertools import product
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
from manifit._table.text import ONLY_BLANKS, as_text, levels, tidy_text

MAX_CLASSES = 1000
_MANY_VALUES = 10
_COMMON_SPELLING, _LONGEST_CODE = 0.25, 4  # a share of a class's rows, and a number of letters
_NINES = re.compile(r"-9|-?9+[789]|-?99+\.9+")  # Surveys also use 97 and 98.
_FAR, _VERY_FAR = 3, 20  # times the range of the other values
# How many of the lowest and of the highest values to try as codes, the most first.
_ENDS = sorted(product(range(4), range(4)), key=sum, reverse=True)[:-1]


class Target(NamedTuple):
    """``values`` belong to the table's ``rows``, which leave out those whose cell is empty."""

    name: str
    task: str
    values: Array
    rows: Array
    notes: list[str]
    codes: Sequence[float] = ()  # numbers such as 99999 that stand for a missing target


def target_column(table: Table, name: str | None) -> pl.Series:
    """Return the named column, or by default the one that came from a file of labels."""
    if name is None and len(label_names(table)) != 1:
        naming = by_caller("y", "--target")
        raise InputError(
            f"name the column to predict with {naming}, or give it with {option('labels')}"
        )
    return table.column(label_names(table)[0] if name is None else name)


def read_target(column: pl.Series, task: str | None, not_missing: Sequence[str] = ()) -> Target:
    """Read ``column`` for ``task``, or for the task that its values suggest."""
    name, guessed = column.name, task is None
    if task is not None:
        check_choice("task", task, (CLASSIFICATION, REGRESSION))
    is_date = column.dtype in (pl.Date, pl.Datetime)
    if column.dtype.is_nested() or (is_date and task != CLASSIFICATION):
        raise InputError(f'column "{name}" holds dates or lists; a target is numbers or classes')
    codes = [] if task == CLASSIFICATION else missing_codes(column, not_missing)
    task, values, rows = _values(column, task, codes)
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
    if values.dtype == object:
        _warn_of_merged_classes(column[rows], values)
    for code in (f"{own:.15g}" for own in codes):
        remedy = option("not_missing", code)
        notes.append(
            f'{code} is far from the rest of "{name}", and is taken as missing; {remedy} keeps it'
        )
    if empty := len(column) - len(rows):
        notes.append(f"{counted(empty, 'row')} with no target, left out of the fit")
    return Target(name, task, values, rows, notes, codes)


def missing_codes(column: pl.Series, not_missing: Sequence[str]) -> list[float]:
    """Return the numbers that stand for a missing target, as 99999 does among values near 50.

    Such a number is far beyond all the others. It is all nines, or else it recurs and is very far.
    """
    cells = workable(column)
    if not (cells.dtype.is_numeric() or (cells.dtype == pl.String and kind_of(cells) == NUMBER)):
        return []
    values, counts = np.unique(_numbers(column)[1], return_counts=True)
    kept = pl.Series(not_missing, dtype=pl.String).cast(pl.Float64, strict=False).to_list()
    for low, high in _ENDS:
        rest = values[low : len(values) - high]
        ends = np.r_[:low, len(values) - high : len(values)]
        if (
            len(rest) < 2
            or counts[ends].sum() > counts.sum() / 2
            or np.isin(values[ends], kept).any()
        ):
            continue
        distances = np.maximum(rest[0] - values[ends], values[ends] - rest[-1]) / np.ptp(rest)
        is_alone = (values[ends] < 0) & (rest[0] >= 0) & (len(rest) >= _MANY_VALUES)
        recurs = (counts[ends] > 2) & (distances > _VERY_FAR) & (len(rest) >= _MANY_VALUES)
        is_nines = np.array([bool(_NINES.fullmatch(f"{own:.15g}")) for own in values[ends]])
        if np.all(is_nines & ((distances > _FAR) | is_alone) | recurs):
            return values[ends].tolist()
    return []


def _warn_of_merged_classes(cells: pl.Series, values: Array) -> None:
    written = as_text(workable(cells)).str.strip_chars()
    pairs = dict(zip(written, pl.Series(values.tolist()).str.strip_chars(), strict=True))
    if merged := [f'"{own}" as "{label}"' for own, label in pairs.items() if own != label]:
        warn(
            f'column "{cells.name}" has classes that differ only in case or spacing, and counts '
            f"{', '.join(merged[:3])}{' and so on' if merged[3:] else ''}; rename any that differ"
        )


def _is_a_quantity(values: Array) -> bool:
    """Return whether a few whole numbers are amounts or counts, and not the codes of classes."""
    distinct, counts = np.unique(values, return_counts=True)
    # Codes run on from about 0, while prices, sizes and years do not.
    are_spaced = len(distinct) >= 6 and np.ptp(distinct) > 3 * len(distinct)
    if are_spaced or (len(distinct) >= _MANY_VALUES and distinct[0] > 2):
        return True
    if len(distinct) < 3 or distinct[0] != 0 or distinct[1] != 1:
        return False
    # A count rises to its commonest value, and then thins out to almost nothing.
    tail = counts[counts.argmax() :]
    thins = len(tail) > 2 and (np.diff(tail) <= np.sqrt(tail[1:])).all()
    return bool(thins and tail[-1] < tail[0] / 20 and tail[-2] < tail[0] / 3)


def _values(
    column: pl.Series, task: str | None, codes: Sequence[float]
) -> tuple[str, Array, Array]:
    """Return the task, the values that are not missing values, and their rows."""
    cells = workable(column)
    if isinstance(cells.dtype, pl.Categorical | pl.Enum) and task != REGRESSION:
        cells, task = _in_their_own_type(cells.cast(pl.String)), CLASSIFICATION
        column = cells
    is_numeric = cells.dtype.is_numeric() or (task != CLASSIFICATION and kind_of(cells) == NUMBER)
    if not (is_numeric or task == REGRESSION):
        is_boolean = cells.dtype == pl.Boolean
        rows = _rows_with_values(cells if is_boolean else levels(cells))
        values = cells[rows].to_numpy() if is_boolean else _one_spelling(cells[rows])
        return CLASSIFICATION, values, rows
    rows, values = _numbers(column, codes)
    are_classes = looks_like_classes(values) and not _is_a_quantity(values)
    task = task or (CLASSIFICATION if are_classes else REGRESSION)
    if task == REGRESSION:
        return task, values, rows
    if cells.dtype.is_integer():
        return task, cells[rows].cast(pl.Int64).to_numpy(), rows
    if (values == values.round()).all() and not cells.dtype.is_temporal():
        return task, values.astype(np.int64), rows
    return task, cells[rows].cast(pl.String).to_numpy(), rows


def _in_their_own_type(texts: pl.Series) -> pl.Series:
    """Return the levels of a declared category as whole numbers or truths, if they are such."""
    whole = texts.cast(pl.Int64, strict=False)
    if whole.cast(pl.String).equals(texts):
        return whole
    return texts == "True" if texts.is_in(["True", "False"]).all() else texts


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


def truth_like(
    column: pl.Series, classes: Array | None, codes: Sequence[float]
) -> tuple[Array, Array]:
    """Return the rows of a new table that have a target, and their numbers or classes.

    A class is given as its place among the fitted ``classes``, or as -1 if it is none of them.
    """
    if classes is None:
        return _numbers(column, codes)
    found, known = levels(workable(column)), levels(pl.Series(classes.tolist())).to_list()
    if len({*known}) < len(known):
        found, known = tidy_text(workable(column), ONLY_BLANKS), classes.tolist()
    rows = _numbers(column, codes)[0] if codes else _rows_with_values(found)
    return rows, found.replace_strict(known, range(len(known)), default=-1).to_numpy()[rows]


def _rows_with_values(column: pl.Series) -> Array:
    return np.flatnonzero(column.is_not_null().to_numpy())


def _numbers(column: pl.Series, codes: Sequence[float] = ()) -> tuple[Array, Array]:
    """Return the rows that hold a number but for the ``codes``, and those numbers."""
    values = numbers(column).to_numpy()
    require_bounded(column.name, values)
    rows = np.flatnonzero(~np.isnan(values) & ~np.isin(values, codes))
    return rows, values[rows]


def _one_spelling(column: pl.Series) -> Array:
    """Return the labels, giving those that differ only in case their commonest spelling."""
    frame = pl.DataFrame({"text": as_text(column), "level": levels(column)})
    if _case_has_meaning(frame):
        return frame["text"].str.strip_chars().to_numpy()
    return frame.select(pl.col("text").mode().min().over("level"))["text"].to_numpy()


def _case_has_meaning(labels: pl.DataFrame) -> bool:
    """Return whether case tells the classes apart, given each row's ``text`` and its ``level``.

    It does if nothing else does. It also does if several short codes are each common in two
    spellings that careless typing would not give: "hid" and "hId", or many letters in both cases.
    """
    if labels["level"].n_unique() == 1:
        return True
    text, rows = pl.col("text"), pl.col("len")
    spellings = labels.group_by("level", "text").len()
    spellings = spellings.group_by("level", text.str.strip_chars()).sum()
    common = spellings.filter(rows >= _COMMON_SPELLING * rows.sum().over("level"), rows > 1)
    rivals = common.filter(pl.len().over("level") > 1, text.str.len_chars() <= _LONGEST_CODE)
    codes = rivals.filter(text.str.contains(r"\p{Ll}\p{Lu}"))["level"].n_unique()
    letters = rivals.filter(text.str.len_chars() == 1)["level"].n_unique()
    return codes > 1 or letters >= _MANY_VALUES
