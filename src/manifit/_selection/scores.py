"""The formulas of the commonest scores. Each takes the truth, the predictions and any weights.

A comparison scores hundreds of small folds, and the checks in scikit-learn's versions would take a
tenth of its time.
"""

import numpy as np
from sklearn import metrics

from manifit._losses.base import Loss
from manifit._runtime.arrays import Array

Weight = Array | None


def r2(y: Array, predicted: Array, weight: Weight) -> float:
    """Return the share of the variance that is explained."""
    error = squared_error(y, predicted, weight)
    spread = squared_error(y, np.average(y, weights=weight), weight)
    return 1 - error / spread if spread else float(error == 0)


def squared_error(y: Array, predicted: Array, weight: Weight) -> float:
    """Return the mean squared error."""
    return float(np.average((y - predicted) ** 2, weights=weight))


def root_squared_error(y: Array, predicted: Array, weight: Weight) -> float:
    """Return the root of the mean squared error."""
    return squared_error(y, predicted, weight) ** 0.5


def absolute_error(y: Array, predicted: Array, weight: Weight) -> float:
    """Return the mean absolute error."""
    return float(np.average(np.abs(y - predicted), weights=weight))


def percentage_error(y: Array, predicted: Array, weight: Weight) -> float:
    """Return the mean absolute error as a share of the truth."""
    return float(np.average(np.abs(1 - predicted / y), weights=weight))


def squared_log_error(y: Array, predicted: Array, weight: Weight) -> float:
    """Return the mean squared error of log(1 + y). A negative prediction counts as 0."""
    return squared_error(np.log1p(y), np.log1p(predicted.clip(0)), weight)


def root_squared_log_error(y: Array, predicted: Array, weight: Weight) -> float:
    """Return the root of ``squared_log_error``."""
    return squared_log_error(y, predicted, weight) ** 0.5


def mean_loss(loss: Loss, y: Array, predicted: Array, weight: Weight) -> float:
    """Return the mean of a loss, or with a log link the mean deviance, which is twice that."""
    if not loss.log_link:
        return float(np.average(loss.values(y, predicted), weights=weight))
    return 2 * float(np.average(loss.values(y, positive(predicted)), weights=weight))


def positive(predicted: Array) -> Array:
    """Raise predictions of 0 or less, which have no deviance, to a millionth of a usual one."""
    return np.where(predicted > 0, predicted, 1e-6 * np.abs(predicted).mean() or 1e-6)


def accuracy(y: Array, predicted: Array, weight: Weight) -> float:
    """Return the share of the rows that are right."""
    return float(np.average(y == predicted, weights=weight))


def balanced_accuracy(y: Array, predicted: Array, weight: Weight) -> float:
    """Return the mean recall of the classes in ``y``, with no warning if a fold lacks some."""
    labels = np.unique(y)
    return metrics.recall_score(y, predicted, labels=labels, average="macro", sample_weight=weight)


def f1_macro(y: Array, predicted: Array, weight: Weight) -> float:
    """Return the mean of the classes' F1 scores."""
    return metrics.f1_score(y, predicted, average="macro", sample_weight=weight)


def roc_auc(is_positive: Array, scores: Array, weight: Weight) -> float:
    """Return how often a positive row scores above a negative one."""
    hits, alarms = (np.append(0, own) for own in _weights_above(is_positive, scores, weight))
    return float(np.trapezoid(hits, alarms)) / (hits[-1] * alarms[-1] or 1)


def average_precision(is_positive: Array, scores: Array, weight: Weight) -> float:
    """Return the mean, over the positive rows, of the precision at their scores."""
    hits, alarms = _weights_above(is_positive, scores, weight)
    return float(np.diff(hits, prepend=0) @ (hits / (hits + alarms))) / (hits[-1] or 1)


def _weights_above(is_positive: Array, scores: Array, weight: Weight) -> tuple[Array, Array]:
    """Return the weight of the positive and of the negative rows that reach each distinct score."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    sizes, is_positive = 1 if weight is None else weight[order], is_positive[order]
    return np.cumsum(is_positive * sizes)[ends], np.cumsum(~is_positive * sizes)[ends]
