"""From a table to what is to be predicted from what: the target, the schema and the folds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from manifit._core.candidate import CLASSIFICATION
from manifit._runtime.errors import InputError, counted
from manifit._runtime.spelling import by_caller, option
from manifit._selection.copies import originals_of
from manifit._selection.folds import (
    Keys,
    check_folds,
    folds_for,
    folds_needed,
    group_keys,
    time_keys,
)
from manifit._selection.metrics import RANKING, metric_for
from manifit._selection.plan import FoldPlan
from manifit._selection.probe import Flattery, flattery_of
from manifit._selection.structure import suspects_of
from manifit._selection.target import Target, read_target, target_column, without_lone_classes
from manifit._table.encode.survey import Survey, survey_of
from manifit._table.frames import frame_of
from manifit._table.kinds import IGNORED
from manifit._table.read.sources import with_column
from manifit._table.table import Table, naming_places, reading_of


class Problem(NamedTuple):
    """``groups`` and ``time`` name columns of the ``table``, that the folds follow."""

    table: Table
    target: Target
    groups: str | None
    time: str | None
    survey: Survey
    metric: str
    plan: FoldPlan
    folds_note: str
    flattery: Flattery | None = None  # if that is why they follow one


def problem_of(
    table: Table,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    ignore: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    task: str | None = None,
    metric: str | None = None,
    shuffle: bool = False,
    seed: int = 0,
    **encoding: Any,
) -> Problem:
    """Read the target, decide the columns' kinds, check every cell, and cut the folds.

    ``y``, ``groups`` and ``time`` are each a column's name or its values. With neither of the last
    two, the folds follow any column that shuffling would flatter, unless ``shuffle`` is set. The
    ``encoding`` is parameters of ``TableEncoder`` that all models share.
    """
    if shuffle and (groups is not None or time is not None):
        others = by_caller("groups= or time=", "--group or --time")
        raise InputError(f"pass {option('shuffle', True)} or {others}, and not both")
    table, y = with_column(table, y, "y")
    table, groups = with_column(table, groups, "groups")
    table, time = with_column(table, time, "time")
    column, reading = target_column(table, y), reading_of(table)
    with naming_places(table):
        target = without_lone_classes(read_target(column, task, reading.not_missing))
    unused = [column.name, *ignore, *filter(None, [groups])]
    survey = survey_of(table, unused, types, **encoding)
    with naming_places(table):
        by_group = group_keys(table.column(groups), target) if groups else None
        by_time = time_keys(table.column(time), target, reading.dates) if time else None
    problem = _with_folds(table, target, survey, metric, by_group, by_time, seed)
    if shuffle or groups or time or not (flattery := _flattery(problem, types, seed)):
        return problem
    found = Keys(*flattery.suspect[:2])
    if not flattery.suspect.is_time and found.name in survey.schema.columns:
        # A new entity has a new name, so a model that leans on the name has learnt nothing.
        survey = survey_of(table, [*unused, found.name], types, **encoding)
    by_group, by_time = (None, found) if flattery.suspect.is_time else (found, None)
    return _with_folds(table, target, survey, metric, by_group, by_time, seed)._replace(
        flattery=flattery
    )


def _with_folds(
    table: Table,
    target: Target,
    survey: Survey,
    metric: str | None,
    groups: Keys | None,
    time: Keys | None,
    seed: int,
) -> Problem:
    X = survey.columns if len(target.rows) == len(table) else survey.columns[target.rows]
    classes = np.unique(target.values) if target.task == CLASSIFICATION else None
    originals = originals_of(X, survey.schema.columns, target.values, classes is not None)
    splits, note, grouping = folds_for(target, groups, time, originals, seed)
    metric, scorer = metric_for(target, metric)
    if metric in RANKING:
        mixed = [split for split in splits if len(np.unique(target.values[split[1]])) > 1]
        check_folds(len(mixed), len(splits), "only one class to test")
        splits = mixed
    needed = folds_needed(splits, target, grouping, metric)
    used, spare = splits[-needed:], splits[:-needed]
    plan = FoldPlan(X, target.values, classes, used, scorer, survey.encoder, grouping, spare)
    if spare:
        tested = counted(len(plan.tested_rows()), "row")
        note += f"; only {needed} of them had to run, since {tested} pin the score"
    group_name, time_name = (keys.name if keys else None for keys in (groups, time))
    return Problem(table, target, group_name, time_name, survey, metric, plan, note)


def _flattery(problem: Problem, types: Mapping[str, str] | None, seed: int) -> Flattery | None:
    """Look among all the columns, since one that is no feature can still give rows away."""
    table, target, survey = problem.table, problem.target, problem.survey
    columns = [column for column in table.frame if column.name != target.name]
    if not columns:
        return None
    kinds, frame = survey.schema.columns, frame_of(columns)[target.rows]
    # The user has said what a column with a type is, and the only feature cannot be given up.
    kept = {table.column(n).name for n, kind in (types or {}).items() if kind != IGNORED}
    kept |= {*kinds} if len(kinds) == 1 else set()
    suspects = suspects_of(frame, kinds, target.values, reading_of(table).dates)
    suspects = [own for own in suspects if own.is_time or own.name not in kept]
    if not suspects:
        return None
    return flattery_of(suspects, problem.plan, survey.features[target.rows], seed)
