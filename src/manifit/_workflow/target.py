"""The column to predict: its task, its usable rows and its metric."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn import metrics

from manifit._core.arrays import Array
from manifit._core.candidate import CLASSIFICATION, REGRESSION
from manifit._core.errors import InputError, counted, listing
from manifit._core.validation import check_choice
from manifit._workflow.columns import NUMBER, kind_of, levels, numbers

_MAX_CODES = 20  # Whole numbers with no more distinct values than this are taken for classes.
_DOMINANT = 0.8  # Past this share for one class, accuracy flatters a model that ignores the rest.

# Higher is better for all of them.
METRICS = {
    REGRESSION: ("r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"),
    CLASSIFICATION: (
        "accuracy",
        "balanced_accuracy",
        "f1_macro",
        "average_precision",
        "roc_auc",
        "neg_log_loss",
    ),
}


class Target(NamedTuple):
    """``values`` belong to the table's ``rows``: those whose cell is not empty."""

    name: str
    task: str
    values: Array
    rows: Array
    notes: list[str]


def read_target(column: pl.Series, task: str | None) -> Target:
    """Read ``column`` for ``task``, or for the task that its values suggest."""
    name = column.name
    if task is not None:
        check_choice("task", task, METRICS)
    rows = column.is_not_null().arg_true().to_numpy().astype(np.intp)
    if not len(rows):
        raise InputError(f'column "{name}" is empty, so there is nothing to learn from')
    numeric = column.dtype.is_numeric() or (task != CLASSIFICATION and kind_of(column) == NUMBER)
    if numeric or task == REGRESSION:
        values = numbers(column)[rows]
        whole = bool((values == values.round()).all())
        few = len(np.unique(values)) <= max(2, min(_MAX_CODES, len(values) // 4))
        task = task or (CLASSIFICATION if whole and few else REGRESSION)
        if task == CLASSIFICATION:
            values = column[rows].cast(pl.Int64 if whole else pl.String).to_numpy()
    else:
        task, values = CLASSIFICATION, _one_spelling(column[rows])
    distinct = np.unique(values)
    if len(distinct) < 2:
        noun = "class" if task == CLASSIFICATION else "value"
        raise InputError(
            f'column "{name}" has only one {noun}, {listing(distinct.tolist())}, so there is '
            "nothing to tell apart"
        )
    kind = f"{counted(len(distinct), 'class')}" if task == CLASSIFICATION else "a number"
    notes = [f'target "{name}": {kind}, so {task}']
    if len(rows) < len(column):
        notes.append(f"{counted(len(column) - len(rows), 'row')} with no target")
    return Target(name, task, values, rows, notes)


def _one_spelling(column: pl.Series) -> Array:
    """Labels that differ only in case take their commonest spelling."""
    frame = pl.DataFrame({"text": column.cast(pl.String), "level": levels(column)})
    return frame.select(pl.col("text").mode().min().over("level"))["text"].to_numpy()


def metric_for(target: Target, metric: str | None) -> tuple[str, Any]:
    """The metric's name and its scikit-learn scorer."""
    classes, counts = np.unique(target.values, return_counts=True)
    if metric is None:
        metric = METRICS[target.task][0]
        if target.task == CLASSIFICATION and counts.max() > _DOMINANT * counts.sum():
            metric = "average_precision" if len(classes) == 2 else "f1_macro"
    check_choice(f"{target.task} metric", metric, METRICS[target.task])
    if metric in ("average_precision", "roc_auc") and len(classes) > 2:
        raise InputError(f"{metric} needs two classes, and there are {len(classes)}; try f1_macro")
    if metric != "average_precision":
        return metric, metrics.get_scorer(metric)
    return metric, metrics.make_scorer(
        metrics.average_precision_score,
        response_method=("decision_function", "predict_proba"),
        pos_label=classes[counts.argmin()],  # The rare class is the one being looked for.
    )
