"""The scores that models are compared by. Higher is better for all of them.

The commonest are written out here, since a comparison scores hundreds of small folds, and the
checks in scikit-learn's would take a tenth of its time.
"""

from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from manifit._core.candidate import CLASSIFICATION, REGRESSION
from manifit._core.predictions import Predictions, Scorer
from manifit._core.validation import check_choice
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._selection.target import Target

_DOMINANT = 0.8  # Past this share for one class, accuracy flatters a model that ignores the rest.


def _r2(y: Array, predicted: Array) -> float:
    error, spread = np.sum((y - predicted) ** 2), np.sum((y - y.mean()) ** 2)
    return 1 - error / spread if spread else float(error == 0)


def _balanced_accuracy(y: Array, predicted: Array) -> float:
    """Return the mean recall of the classes in ``y``, with no warning if a fold lacks some."""
    return metrics.recall_score(y, predicted, labels=np.unique(y), average="macro")


def _counts_above(positive: Array, scores: Array) -> tuple[Array, Array]:
    """Return how many positive and negative rows reach each distinct score, from the highest."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    hits = np.cumsum(positive[order])[ends]
    return hits, ends + 1 - hits


def _roc_auc(positive: Array, scores: Array) -> float:
    hits, false_alarms = (np.append(0, counts) for counts in _counts_above(positive, scores))
    return float(np.trapezoid(hits, false_alarms)) / max(hits[-1] * false_alarms[-1], 1)


def _average_precision(positive: Array, scores: Array) -> float:
    hits, false_alarms = _counts_above(positive, scores)
    return float(np.diff(hits, prepend=0) @ (hits / (hits + false_alarms))) / max(hits[-1], 1)


# The first for each task is its default.
METRICS: dict[str, dict[str, Any]] = {
    REGRESSION: {
        "r2": _r2,
        "neg_root_mean_squared_error": metrics.root_mean_squared_error,
        "neg_mean_absolute_error": metrics.mean_absolute_error,
    },
    CLASSIFICATION: {
        "accuracy": lambda y, predicted: np.mean(y == predicted),
        "balanced_accuracy": _balanced_accuracy,
        "f1_macro": partial(metrics.f1_score, average="macro"),
        "average_precision": _average_precision,
        "roc_auc": _roc_auc,
        "neg_log_loss": metrics.log_loss,
    },
}
OF_DECISIONS = ("accuracy", "balanced_accuracy", "f1_macro")  # A threshold changes these.
OF_EACH_CLASS = ("balanced_accuracy", "f1_macro")  # These count every class alike.
RANKING = ("average_precision", "roc_auc")  # These judge how well the rare class is ranked.


def metric_for(target: Target, metric: str | None) -> tuple[str, Scorer]:
    """Return the name of the chosen or the default metric, and its scorer."""
    classes, counts = np.unique(target.values, return_counts=True)
    if metric is None:
        metric = next(iter(METRICS[target.task]))
        if target.task == CLASSIFICATION and counts.max() > _DOMINANT * counts.sum():
            metric = "average_precision" if len(classes) == 2 else "f1_macro"
    check_choice(f"{target.task} metric", metric, METRICS[target.task])
    if metric in RANKING and len(classes) > 2:
        raise InputError(f"{metric} needs two classes, and there are {len(classes)}; try f1_macro")
    return metric, partial(_score, target.task, metric, classes, int(counts.argmin()))


def _score(
    task: str, metric: str, classes: Array, rare: int, y: Array, predictions: Predictions
) -> float:
    function = METRICS[task][metric]
    if metric == "neg_log_loss":
        if predictions.probabilities is None:  # only in a search, before calibration
            return float(np.mean(y == predictions.predicted))
        return -function(y, predictions.probabilities, labels=classes)
    if metric in RANKING and predictions.scores is not None:
        return float(function(y == classes[rare], predictions.scores * (1 if rare else -1)))
    return float(function(y, predictions.predicted)) * (-1 if metric.startswith("neg_") else 1)
