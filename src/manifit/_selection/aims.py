"""What the user says a good model is, and the target and the constraints that follow from that."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._core.candidate import CLASSIFICATION, REGRESSION
from manifit._core.predictions import Truth
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import by_caller, option
from manifit._selection.amounts import truth_of
from manifit._selection.classes import affirmative_class, class_called, costlier_class, rare_class
from manifit._selection.metrics import task_for
from manifit._selection.monotone import Monotone, monotone_of, warn_if_reversed
from manifit._selection.plan import FoldPlan
from manifit._selection.target import Target, read_target, without_lone_classes
from manifit._table.encode.survey import Survey
from manifit._table.table import Table, has_column


class Aims(NamedTuple):
    """The arguments of :func:`compare` that say what a good model is."""

    metric: Any = None
    sample_weight: Any = None
    exposure: Any = None
    quantile: float | None = None
    costs: Mapping[Any, float] | None = None
    monotonic: Mapping[Any, int] | None = None
    threshold: Any = None
    monotonic_class: Any = None

    def task(self, given: str | None) -> str | None:
        """Return the task that was given, or that these aims imply."""
        needs = {
            option("exposure"): self.exposure is not None and REGRESSION,
            option("quantile"): self.quantile is not None and REGRESSION,
            by_caller("costs=", "--cost"): self.costs is not None and CLASSIFICATION,
        }
        for name, task in needs.items():
            if task and given not in (None, task):
                raise InputError(f"{name} is for {task}, and the other arguments ask for {given}")
            given = task or given
        return given


def require_one_target(y: Any, table: Table) -> None:
    """Refuse a ``y`` that has several columns, or that lists several columns' names."""
    if isinstance(y, str) and not has_column(table, y):
        y = [name.strip() for name in y.split(",")]
    count = math.prod(getattr(y, "shape", ())[1:])
    if isinstance(y, list | tuple) and len(y) != len(table):
        count = len(y) * all(isinstance(own, str) and has_column(table, own) for own in y)
    if count > 1:
        raise InputError("there are several targets, and a model predicts one; fit each in turn")


def target_for(
    column: pl.Series,
    task: str | None,
    aims: Aims,
    not_missing: Sequence[str],
    weights: pl.Series | None,
    exposures: pl.Series | None,
) -> tuple[Target, Truth]:
    """Return the target of the rows that count, and their truth."""
    has_fractions = column.dtype.is_float() and (column != column.round()).any()
    if aims.costs is not None and task is None and has_fractions:
        name = by_caller("costs=", "--cost")
        raise InputError(f'{name} is for classes, and "{column.name}" is a number')
    task = aims.task(task)
    if task is None and column.dtype.is_numeric() and task_for(aims.metric) == REGRESSION:
        task = REGRESSION  # A few whole numbers would otherwise be classes.
    target, truth = truth_of(read_target(column, task, not_missing), weights, exposures)
    if len(target.rows) < len(column) and len(np.unique(target.values)) < 2:
        raise InputError(f'the rows that count all have the same "{target.name}"')
    kept = without_lone_classes(target)
    return kept, truth.at(np.searchsorted(target.rows, kept.rows))


def constraints_of(aims: Aims, plan: FoldPlan, survey: Survey, target: str) -> Monotone | None:
    """Return any monotone constraints. For two classes, they are of the class that matters."""
    if aims.monotonic is None:
        return None
    label = None
    if (classes := plan.classes) is not None and len(classes) == 2:
        named = [*aims.threshold] if isinstance(aims.threshold, Mapping) else []
        labels = [
            None if aims.monotonic_class is None else class_called(aims.monotonic_class, classes),
            affirmative_class(classes),
            costlier_class(plan.metric.costs, classes),
            *(class_called(name, classes) for name in named),
            rare_class(plan.y, classes, plan.truth.weight),
            classes.tolist()[1],
        ]
        label = next(own for own in labels if own is not None)
    monotone = monotone_of(aims.monotonic, survey, target, classes, label)
    outcome = plan.truth.rates()[0] if classes is None else (plan.y == classes[1]).astype(float)
    warn_if_reversed(monotone.directions, plan.X, plan.kinds, outcome)
    return monotone if monotone.directions else None
