"""The folds that every model is judged on."""

from itertools import cycle
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from manifit._core.candidate import CLASSIFICATION, Grouping
from manifit._core.predictions import Truth
from manifit._runtime.arrays import Array
from manifit._runtime.errors import CellError, InputError, counted
from manifit._runtime.warning import warn
from manifit._selection.amounts import effective_rows
from manifit._selection.metrics import OF_EACH_CLASS, Metric
from manifit._selection.target import Target
from manifit._table.columns import date_text, flat, moments, numbers
from manifit._table.dates import last_year_of
from manifit._table.kinds import DATE, kind_of
from manifit._table.text import levels

FOLDS = 5
_MANY_COPIES = 0.1  # of the rows, with equal targets too. Fewer would not mislead the tuning.
# So many tested rows pin a score, if they have so many groups and rare rows: those outside the
# largest class, those beyond a quantile, or the counts that are not zero.
_ENOUGH_ROWS, _ENOUGH_GROUPS, _ENOUGH_RARE_ROWS = 6000, 500, 1000
_ENOUGH_OF_A_CLASS = 50  # for a metric to which the rarest class matters as much as any
_FEWEST_IN_TIME = 3  # Stretches of time differ by more than their rows' noise.
Split = tuple[Array, Array]


class Keys(NamedTuple):
    """A column's name, and for each row with a target its group, or its rank in time."""

    name: str
    keys: Array


class Folds(NamedTuple):
    """The rows to fit and to test, counted among those with a target; and how they were cut."""

    splits: list[Split]
    note: str
    grouping: Grouping | None = None


def folds_for(
    target: Target, groups: Keys | None, time: Keys | None, originals: Array, seed: int
) -> Folds:
    """Cut the rows into folds. A copy shares the fold of its row among the ``originals``."""
    y, classes = target.values, target.task == CLASSIFICATION
    count = min(FOLDS, int(np.unique(y, return_counts=True)[1].min()) if classes else len(y) // 2)
    if count < 2:
        raise InputError(f"cross-validation needs 4 rows with a target, and there are {len(y)}")
    copies, ways = int(np.sum(originals != np.arange(len(y)))), []
    grouping: Grouping | None
    if groups is not None:
        if groups.keys.max() < 1:
            raise InputError(f'column "{groups.name}" has one group, and folds need at least two')
        units, kind = (
            _joined(groups.keys, originals),
            StratifiedGroupKFold if classes else GroupKFold,
        )
        splitter = kind(min(count, units.max() + 1), shuffle=True, random_state=seed)
        splits, grouping = [*splitter.split(y, y, units)], Grouping(groups.keys, False, groups.name)
        ways.append(f'that keep each "{groups.name}" together')
    elif time is not None:
        grouping = Grouping(time.keys, is_time=True)
    else:
        splits = _shuffled(y, classes, count, originals, seed)
        are_many = np.sum(y == y[originals]) - (len(y) - copies) > _MANY_COPIES * len(y)
        grouping = Grouping(originals, False, "copies") if are_many else None
        repeats = (
            f", with {counted(copies, 'repeated row')} in the fold of the first" if copies else ""
        )
        ways.append(f"of shuffled rows{repeats}")
    if time is not None:
        forward = _forward(time.keys)
        splits = forward if groups is None else _of_new_groups(forward, splits, groups.keys)
        ways.append(f'each tested after its training rows in "{time.name}"')
    fewest = 1 if classes else 2  # R² needs two test rows.
    usable = [s for s in splits if len(s[1]) >= fewest and len(np.unique(y[s[0]])) > 1]
    check_folds(len(usable), len(splits), "too few rows, or only one class")
    return Folds(usable, f"{len(usable)} folds {', '.join(ways)}", grouping)


def folds_needed(
    splits: list[Split], truth: Truth, grouping: Grouping | None, metric: Metric
) -> int:
    """Return how many of the last folds test enough rows to pin a score."""
    is_time = grouping is not None and grouping.is_time
    for count in range(_FEWEST_IN_TIME if is_time else 1, len(splits)):
        rows = np.concatenate([test for _, test in splits[-count:]])
        tested = truth.at(rows)
        if (len(rows) if tested.weight is None else effective_rows(tested.weight)) < _ENOUGH_ROWS:
            continue
        if grouping and not is_time and len(np.unique(grouping.keys[rows])) < _ENOUGH_GROUPS:
            continue
        if metric.classes is None:
            level = metric.quantile or 0.5
            nonzero = np.count_nonzero(tested.y) if metric.loss.log_link else len(rows)
            if min(nonzero, len(rows) * min(level, 1 - level)) >= _ENOUGH_RARE_ROWS:
                return count
            continue
        codes = np.searchsorted(metric.classes, tested.y)
        counts = np.bincount(codes, minlength=len(metric.classes))
        if metric.name in OF_EACH_CLASS and counts.min() < _ENOUGH_OF_A_CLASS:
            continue
        if len(rows) - counts.max() >= _ENOUGH_RARE_ROWS:
            return count
    return len(splits)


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


def group_keys(column: pl.Series, target: Target) -> Keys:
    """Return the groups that a column of the table names."""
    return _ranks(levels(flat(column)), column.name, target)


def time_keys(column: pl.Series, target: Target, order: str | None) -> Keys:
    """Return the ranks in time that a column of the table gives."""
    return _ranks(sortable_times(column, order), column.name, target)


def _ranks(keys: pl.Series, name: str, target: Target) -> Keys:
    own = keys.fill_nan(None)[target.rows] if keys.dtype.is_float() else keys[target.rows]
    if len(empty := own.is_null().arg_true()):
        fault = "the cell is empty, so the row has no fold; fill it in"
        raise CellError(name, int(target.rows[empty[0]]), fault)
    return Keys(name, own.rank("dense").to_numpy().astype(np.intp) - 1)


def _shuffled(y: Array, classes: bool, count: int, originals: Array, seed: int) -> list[Split]:
    """Deal out the original rows, class by class, and give each copy the fold of its original."""
    if len(firsts := np.unique(originals)) == len(y):
        splitter = (StratifiedKFold if classes else KFold)(count, shuffle=True, random_state=seed)
        return [*splitter.split(y, y)]
    order, folds = np.random.default_rng(seed).permutation(firsts), np.empty(len(y), int)
    folds[order[np.argsort(y[order], kind="stable")] if classes else order] = np.arange(len(order))
    return splits_of(folds[originals] % count, count)


def splits_of(folds: Array, count: int) -> list[Split]:
    """Return the rows to fit and to test in each of so many folds, given each row's fold."""
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(count)]


def _joined(groups: Array, originals: Array) -> Array:
    """Join the groups that share a copied row, unless that would chain them into a large one."""
    links = sparse.coo_array(
        (np.ones(len(groups)), (groups, groups[originals])), [groups.max() + 1] * 2
    )
    joined = connected_components(links, directed=False)[1][groups]
    largest = max(np.bincount(groups).max(), len(groups) / (2 * FOLDS))
    return joined if np.bincount(joined).max() <= largest else groups


def _of_new_groups(forward: list[Split], grouped: list[Split], groups: Array) -> list[Split]:
    """Test each stretch of time on the groups that are new in it, and on one fold of the others."""
    splits = []
    for (train, test), (_, held_out) in zip(forward, cycle(grouped)):
        train = train[~np.isin(groups[train], np.intersect1d(groups[held_out], groups[test]))]
        splits.append((train, test[~np.isin(groups[test], groups[train])]))
    return splits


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
