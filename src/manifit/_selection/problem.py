"""From a table to what is to be predicted from what: the target, the schema and the folds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from manifit._core.candidate import CLASSIFICATION
from manifit._selection.folds import check_folds, folds_for
from manifit._selection.metrics import RANKING, metric_for
from manifit._selection.plan import FoldPlan
from manifit._selection.target import Target, read_target, target_column, without_lone_classes
from manifit._table.encode.survey import Survey, survey_of
from manifit._table.read.sources import with_column
from manifit._table.table import Table, naming_places


class Problem(NamedTuple):
    """``groups`` and ``time`` name columns of the ``table``, which are not features."""

    table: Table
    target: Target
    groups: str | None
    time: str | None
    survey: Survey
    metric: str
    plan: FoldPlan
    folds_note: str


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
    seed: int = 0,
    **encoding: Any,
) -> Problem:
    """Read the target, decide the columns' kinds, check every cell, and cut the folds.

    ``y``, ``groups`` and ``time`` are each a column's name or its values. The ``encoding`` is
    parameters of ``TableEncoder`` that all models share.
    """
    table, y = with_column(table, y, "y")
    table, groups = with_column(table, groups, "groups")
    table, time = with_column(table, time, "time")
    column = target_column(table, y)
    with naming_places(table):
        target = without_lone_classes(read_target(column, task))
    not_features = [column.name, *ignore, *filter(None, (groups, time))]
    survey = survey_of(table, not_features, types, **encoding)
    keys = (table.column(name) if name else None for name in (groups, time))
    with naming_places(table):
        splits, note, grouping = folds_for(target, *keys, seed=seed)
    classes = np.unique(target.values) if target.task == CLASSIFICATION else None
    metric, scorer = metric_for(target, metric)
    if metric in RANKING:
        mixed = [split for split in splits if len(np.unique(target.values[split[1]])) > 1]
        check_folds(len(mixed), len(splits), "only one class to test")
        splits = mixed
    X = survey.columns if len(target.rows) == len(table) else survey.columns[target.rows]
    plan = FoldPlan(X, target.values, classes, splits, scorer, survey.encoder, grouping)
    return Problem(table, target, groups, time, survey, metric, plan, note)
