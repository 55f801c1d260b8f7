"""The folds that every model is judged on."""

from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from manifit._core.candidate import CLASSIFICATION, Grouping
from manifit._runtime.arrays import Array
from manifit._runtime.errors import CellError, InputError
from manifit._runtime.spelling import by_caller
from manifit._runtime.warning import warn
from manifit._selection.target import Target
from manifit._table.columns import date_text, flat, moments, numbers
from manifit._table.dates import last_year_of
from manifit._table.kinds import DATE, kind_of
from manifit._table.text import levels

FOLDS = 5
Split = tuple[Array, Array]


class Folds(NamedTuple):
    """The rows to fit and to test, counted among those with a target; and how they were cut."""

    splits: list[Split]
    note: str
    grouping: Grouping | None = None


def folds_for(
    target: Target, groups: pl.Series | None = None, time: pl.Series | None = None, *, seed: int
) -> Folds:
    """Cut the rows into folds. ``groups`` and ``time`` have a cell for each row of the table."""
    y, classes = target.values, target.task == CLASSIFICATION
    if groups is not None and time is not None:
        either = by_caller("groups= or time=", "--group or --time")
        raise InputError(f"pass {either}, and not both")
    count = min(FOLDS, int(np.unique(y, return_counts=True)[1].min()) if classes else len(y) // 2)
    if count < 2:
        raise InputError(f"cross-validation needs 4 rows with a target, and there are {len(y)}")
    grouping = None
    if time is not None:
        grouping = Grouping(_ranks(sortable_times(time), time.name, target), is_time=True)
        splits = _forward(grouping.keys)
        how = f'each tested after its training rows in "{time.name}"'
    elif groups is not None:
        codes = _ranks(levels(flat(groups)), groups.name, target)
        grouping = Grouping(codes, is_time=False, name=groups.name)
        kind = StratifiedGroupKFold if classes else GroupKFold
        if codes.max() < 1:
            raise InputError(f'column "{groups.name}" has one group, and folds need at least two')
        splitter = kind(min(count, codes.max() + 1), shuffle=True, random_state=seed)
        splits, how = [*splitter.split(y, y, codes)], f'that keep each "{groups.name}" together'
    else:
        splitter = (StratifiedKFold if classes else KFold)(count, shuffle=True, random_state=seed)
        splits, how = [*splitter.split(y, y)], "of shuffled rows"
    fewest = 1 if classes else 2  # R² needs two test rows.
    usable = [s for s in splits if len(s[1]) >= fewest and len(np.unique(y[s[0]])) > 1]
    check_folds(len(usable), len(splits), "too few rows, or only one class")
    return Folds(usable, f"{len(usable)} folds {how}", grouping)


def check_folds(kept: int, made: int, fault: str) -> None:
    """Say if some of the folds that were ``made`` had to go, and require two."""
    if kept < 2:
        raise InputError(
            f"{made - kept} of the {made} folds have {fault}, so there is no score to give"
        )
    if kept < made:
        warn(f"{made - kept} of the {made} folds have {fault}, and are left out")


def sortable_times(column: pl.Series, order: str | None = None) -> pl.Series:
    """Return numbers that rise with a column of dates or numbers."""
    dated = column.dtype in (pl.Date, pl.Datetime) or kind_of(column) == DATE
    return _moments_in_utc(column, order) if dated else numbers(column)


def _moments_in_utc(column: pl.Series, order: str | None) -> pl.Series:
    last_year = None if column.dtype.is_temporal() else last_year_of(date_text(column))
    return moments(column, order, last_year)[0].dt.epoch("us")


def _ranks(keys: pl.Series, name: str, target: Target) -> Array:
    own = keys.fill_nan(None)[target.rows] if keys.dtype.is_float() else keys[target.rows]
    if len(empty := own.is_null().arg_true()):
        fault = "the cell is empty, so the row has no fold; fill it in"
        raise CellError(name, int(target.rows[empty[0]]), fault)
    return own.rank("dense").to_numpy().astype(np.intp) - 1


def _forward(times: Array) -> list[Split]:
    """Cut six stretches of time, and test each of the last five on all before it.

    Rows of one time stay together.
    """
    starts = np.unique(np.sort(times)[np.arange(1, FOLDS + 1) * len(times) // (FOLDS + 1)])
    stretch = np.searchsorted(starts[starts > 0], times, side="right")
    later = range(1, stretch.max() + 1)
    if len(later) < 2:
        raise InputError("folds by time need at least three different times")
    return [(np.flatnonzero(stretch < k), np.flatnonzero(stretch == k)) for k in later]
