"""From a table to what is to be predicted from what: the target, the schema and the folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from manifit._core.predictions import Truth
from manifit._core.validation import require_rows
from manifit._runtime.errors import InputError, counted
from manifit._runtime.spelling import by_caller, option
from manifit._selection.aims import Aims, constraints_of, require_one_target, target_for
from manifit._selection.copies import originals_of
from manifit._selection.folds import (
    Keys,
    check_folds,
    folds_for,
    folds_needed,
    group_keys,
    time_keys,
)
from manifit._selection.metrics import RANKING, Metric, metric_for
from manifit._selection.monotone import Monotone
from manifit._selection.plan import FoldPlan
from manifit._selection.probe import Flattery, flattery_of
from manifit._selection.structure import suspects_of
from manifit._selection.target import Target, target_column
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.encode.survey import Survey, survey_of
from manifit._table.frames import frame_of
from manifit._table.kinds import IGNORED
from manifit._table.read.sources import with_column
from manifit._table.table import Table, has_column, naming_places, reading_of


class Problem(NamedTuple):
    """``groups`` and ``time`` name columns of the ``table``, that the folds follow."""

    table: Table
    target: Target
    groups: str | None
    time: str | None
    survey: Survey
    plan: FoldPlan
    folds_note: str
    weight: str | None = None  # These two name columns too.
    exposure: str | None = None
    monotone: Monotone | None = None
    flattery: Flattery | None = None  # if that is why the folds follow a column
    # If the table is a sample of a large one, these took their levels from all of that.
    categories_of_all_rows: Sequence[CategoryEncoder] = ()


_USUAL_AIMS = Aims()


def problem_of(
    table: Table,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    ignore: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    task: str | None = None,
    aims: Aims = _USUAL_AIMS,
    shuffle: bool = False,
    seed: int = 0,
    **encoding: Any,
) -> Problem:
    """Read the target, decide the columns' kinds, check every cell, and cut the folds.

    ``y``, ``groups``, ``time`` and any weights and exposures are each a column's name or values.
    With no groups or time, the folds follow any column that shuffling would flatter, unless
    ``shuffle`` is set. The ``encoding`` is parameters of ``TableEncoder`` that all models share.
    """
    if shuffle and (groups is not None or time is not None):
        others = by_caller("groups= or time=", "--group or --time")
        raise InputError(f"pass {option('shuffle', True)} or {others}, and not both")
    require_rows(len(table))
    require_one_target(y, table)
    table, y = with_column(table, y, "y")
    table, groups = with_column(table, groups, "groups")
    table, time = with_column(table, time, "time")
    table, weight = with_column(table, aims.sample_weight, "sample_weight")
    table, exposure = with_column(table, aims.exposure, "exposure")
    column, reading = target_column(table, y), reading_of(table)
    with naming_places(table):
        amounts = (table.column(name) if name else None for name in (weight, exposure))
        target, truth = target_for(column, task, aims, reading.not_missing, *amounts)
        metric = metric_for(target, truth, aims.metric, aims.quantile, aims.costs)
    unused = [column.name, *ignore, *filter(None, [groups, weight, exposure])]
    survey = survey_of(table, unused, types, **encoding)
    with naming_places(table):
        by_group = group_keys(table.column(groups), target) if groups else None
        by_time = time_keys(table.column(time), target, reading.dates) if time else None
    problem = _with_folds(table, target, truth, survey, metric, (by_group, by_time), seed)
    problem = problem._replace(weight=weight, exposure=exposure)
    if not (shuffle or groups or time) and (flattery := _flattery(problem, types, aims, seed)):
        found = Keys(*flattery.suspect[:2])
        if not flattery.suspect.is_time and found.name in survey.schema.columns:
            # A new entity has a new name, so a model that leans on the name has learnt nothing.
            survey = survey_of(table, [*unused, found.name], types, **encoding)
        keys = (None, found) if flattery.suspect.is_time else (found, None)
        problem = _with_folds(table, target, truth, survey, metric, keys, seed)
        problem = problem._replace(weight=weight, exposure=exposure, flattery=flattery)
    if monotone := constraints_of(aims, problem.plan, problem.survey, target.name):
        plan = replace(problem.plan, directions=monotone.directions)
        problem = problem._replace(plan=plan, monotone=monotone)
    return problem


def _with_folds(
    table: Table,
    target: Target,
    truth: Truth,
    survey: Survey,
    metric: Metric,
    keys: tuple[Keys | None, Keys | None],
    seed: int,
) -> Problem:
    """Cut the folds, which follow the ``keys`` of any groups and of any time."""
    X = survey.columns if len(target.rows) == len(table) else survey.columns[target.rows]
    originals = originals_of(X, survey.schema.columns, target.values, metric.classes is not None)
    splits, note, grouping = folds_for(target, *keys, originals, seed)
    if metric.name in RANKING:
        mixed = [split for split in splits if len(np.unique(target.values[split[1]])) > 1]
        check_folds(len(mixed), len(splits), "only one class to test")
        splits = mixed
    needed = folds_needed(splits, truth, grouping, metric)
    used, spare = splits[-needed:], splits[:-needed]
    plan = FoldPlan(X, truth, metric.classes, used, metric, survey.encoder, grouping, spare)
    if spare:
        tested = counted(len(plan.tested_rows()), "row")
        note += f"; only {needed} of them had to run, since {tested} pin the score"
    group_name, time_name = (own.name if own else None for own in keys)
    return Problem(table, target, group_name, time_name, survey, plan, note)


def _flattery(
    problem: Problem, types: Mapping[str, str] | None, aims: Aims, seed: int
) -> Flattery | None:
    """Look among all the columns, since one that is no feature can still give rows away."""
    table, target, survey = problem.table, problem.target, problem.survey
    given = target.name, problem.weight, problem.exposure
    columns = [column for column in table.frame if column.name not in given]
    if not columns:
        return None
    kinds, frame = survey.schema.columns, frame_of(columns)[target.rows]
    # The user has said what a column with a type is, and the only feature cannot be given up.
    kept = {table.column(n).name for n, kind in (types or {}).items() if kind != IGNORED}
    constrained = aims.monotonic if isinstance(aims.monotonic, Mapping) else {}
    kept |= {table.column(name).name for name in constrained if has_column(table, str(name))}
    kept |= {*kinds} if len(kinds) == 1 else set()
    suspects = suspects_of(frame, kinds, target.values, reading_of(table).dates)
    suspects = [own for own in suspects if own.is_time or own.name not in kept]
    if not suspects:
        return None
    return flattery_of(suspects, problem.plan, survey.features[target.rows], seed)
