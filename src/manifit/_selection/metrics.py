"""The scores that models are compared by, and the loss that suits each. Higher is better."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

from manifit._core.candidate import CLASSIFICATION, REGRESSION
from manifit._core.predictions import Predictions, Truth
from manifit._core.validation import check_choice
from manifit._losses.base import Loss
from manifit._losses.names import check_quantile
from manifit._losses.regression import Quantile, Squared
from manifit._losses.tweedie import Tweedie
from manifit._runtime.arrays import Array
from manifit._runtime.errors import CellError, InputError
from manifit._runtime.spelling import by_caller, option
from manifit._selection import scores
from manifit._selection.callables import scorer_from
from manifit._selection.classes import costs_of
from manifit._selection.target import Target

_DOMINANT = 0.8  # Past this share for one class, accuracy flatters a model that ignores the rest.
MAE, MAPE = "neg_mean_absolute_error", "neg_mean_absolute_percentage_error"
PINBALL, POISSON, COST = "neg_mean_pinball_loss", "neg_mean_poisson_deviance", "neg_mean_cost"
OF_DECISIONS = ("accuracy", "balanced_accuracy", "f1_macro")  # A threshold changes these.
OF_EACH_CLASS = ("balanced_accuracy", "f1_macro")  # These count every class alike.
RANKING = ("average_precision", "roc_auc")  # These judge how well the rare class is ranked.


@dataclass(frozen=True, eq=False)
class Metric:
    """Call it with the ``Truth`` and the ``Predictions`` of some rows, for their score."""

    formula: Callable[..., float]
    loss: Loss = Squared()  # that serves it best, for a number  # noqa: RUF009
    log_shift: float | None = None  # if that loss is of log(y + this)
    name: str = ""
    classes: Array | None = None
    rare: int = 0  # the place of the rarest class
    costs: Array | None = None  # of missing a row of each class
    is_callable: bool = False  # whether the formula is the caller's, and takes what this does

    def __call__(self, truth: Truth, found: Predictions) -> float:
        y, weight, classes = truth.y, truth.weight, self.classes
        found = found._replace(predicted=truth.totals(found.predicted))
        if self.is_callable:
            return self.formula(truth, found)
        if self.name == COST:
            return -self.mean_cost(truth, self.cheapest(found))
        if self.name == "neg_log_loss":
            if found.probabilities is None:  # only in a search, before calibration
                return scores.accuracy(y, found.predicted, weight)
            return -log_loss(y, found.probabilities, labels=classes, sample_weight=weight)
        if self.name in RANKING and classes is not None and found.scores is not None:
            evidence = found.scores * (1 if self.rare else -1)
            return float(self.formula(y == classes[self.rare], evidence, weight))
        sign = -1 if self.name.startswith("neg_") else 1
        return sign * float(self.formula(y, found.predicted, weight))

    @property
    def quantile(self) -> float | None:
        """The level of the quantile that is to be predicted, if one is."""
        return self.loss.level if self.name == PINBALL and isinstance(self.loss, Quantile) else None

    def cheapest(self, found: Predictions) -> Array:
        """Return the classes whose expected costs are least. Without probabilities, none moves."""
        if found.probabilities is None or self.classes is None:
            return found.predicted
        return self.classes[(found.probabilities * self.costs).argmax(axis=1)]

    def mean_cost(self, truth: Truth, decided: Array) -> float:
        """Return what these decisions cost for each row."""
        costs, classes = np.asarray(self.costs), np.asarray(self.classes)
        return truth.mean(costs[np.searchsorted(classes, truth.y)] * (decided != truth.y))


def _of_loss(loss: Loss) -> Metric:
    return Metric(partial(scores.mean_loss, loss), loss)


# The first for each task is its default.
METRICS: dict[str, dict[str, Metric]] = {
    REGRESSION: {
        "r2": Metric(scores.r2),
        "neg_mean_squared_error": Metric(scores.squared_error),
        "neg_root_mean_squared_error": Metric(scores.root_squared_error),
        MAE: Metric(scores.absolute_error, Quantile()),
        MAPE: Metric(scores.percentage_error, Quantile(), log_shift=0.0),
        "neg_mean_squared_log_error": Metric(scores.squared_log_error, log_shift=1.0),
        "neg_root_mean_squared_log_error": Metric(scores.root_squared_log_error, log_shift=1.0),
        POISSON: _of_loss(Tweedie(1.0)),
        "neg_mean_tweedie_deviance": _of_loss(Tweedie(1.5)),
        "neg_mean_gamma_deviance": _of_loss(Tweedie(2.0)),
        PINBALL: _of_loss(Quantile()),
    },
    CLASSIFICATION: {
        "accuracy": Metric(scores.accuracy),
        "balanced_accuracy": Metric(scores.balanced_accuracy),
        "f1_macro": Metric(scores.f1_macro),
        "average_precision": Metric(scores.average_precision),
        "roc_auc": Metric(scores.roc_auc),
        "neg_log_loss": Metric(log_loss),
        COST: Metric(scores.accuracy),
    },
}
_SHORT_NAMES = {
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "mae": MAE,
    "mape": MAPE,
    "msle": "neg_mean_squared_log_error",
    "rmsle": "neg_root_mean_squared_log_error",
    "poisson": POISSON,
    "tweedie": "neg_mean_tweedie_deviance",
    "gamma": "neg_mean_gamma_deviance",
}


def task_for(metric: Any) -> str | None:
    """Return the task that a metric's name is for, or None if it is no such name."""
    name = _full_name(metric) if isinstance(metric, str) else None
    return next((task for task, known in METRICS.items() if name in known), None)


def _full_name(name: str) -> str:
    return _SHORT_NAMES.get(name.lower(), name)


def metric_for(target: Target, truth: Truth, given: Any, quantile: Any, costs: Any) -> Metric:
    """Return the metric that was given or the default, once the target is known to suit it."""
    classes, rare, share = None, 0, 0.0
    if target.task == CLASSIFICATION:
        classes, codes = np.unique(truth.y, return_inverse=True)
        totals = np.bincount(codes, truth.weight)
        rare, share = int(totals.argmin()), totals.max() / totals.sum()
    if given is None and classes is None:
        given = PINBALL if quantile is not None else "r2" if truth.exposure is None else POISSON
    elif given is None and classes is not None:
        unbalanced = "average_precision" if len(classes) == 2 else "f1_macro"
        given = COST if costs is not None else unbalanced if share > _DOMINANT else "accuracy"
    if callable(given):
        name, formula = scorer_from(given, truth, classes)
        metric = Metric(formula, name=name, is_callable=True)
    else:
        name = _full_name(given) if isinstance(given, str) else given
        check_choice(f"{target.task} metric", name, METRICS[target.task])
        metric = replace(METRICS[target.task][name], name=name)
    if quantile is not None or name == PINBALL:
        metric = _for_quantile(metric, quantile)
    if name == COST and costs is None:
        raise InputError(f"{name} needs {by_caller('costs=', '--cost')}")
    if name in RANKING and classes is not None and len(classes) > 2:
        raise InputError(f"{name} needs two classes, and there are {len(classes)}; try f1_macro")
    if classes is None:
        require_in_range(metric, target, truth)
        return metric
    each = None if costs is None else costs_of(costs, classes)
    return replace(metric, classes=classes, rare=rare, costs=each)


def _for_quantile(metric: Metric, quantile: Any) -> Metric:
    if metric.name != PINBALL or metric.is_callable:
        raise InputError(f"a quantile is scored by the pinball loss; drop {option('metric')}")
    if quantile is None:
        raise InputError(f"{metric.name} needs {option('quantile')}")
    return replace(_of_loss(Quantile(level=check_quantile(quantile))), name=PINBALL)


def needs_positive_targets(metric: Metric) -> bool:
    """Return whether the metric takes the logarithm of the target itself, and so refuses zero."""
    return metric.log_shift == 0 or (isinstance(metric.loss, Tweedie) and metric.loss.power == 2)


def refuses_negative_targets(metric: Metric) -> bool:
    """Return whether the metric has no value for a target below zero."""
    return metric.loss.log_link or metric.log_shift is not None


def require_in_range(metric: Metric, target: Target, truth: Truth) -> None:
    """Name the first cell of the target that the metric cannot score."""
    if metric.log_shift is not None and truth.exposure is not None:
        raise InputError(f"{metric.name} does not suit an exposure; drop {option('metric')}")
    if needs_positive_targets(metric):
        bad, rule = truth.y <= 0, "only targets above zero"
    elif refuses_negative_targets(metric):
        bad, rule = truth.y < 0, "no negative target"
    else:
        return
    if bad.any():
        fault = f"the value is {truth.y[bad.argmax()]:g}, but {metric.name} takes {rule}"
        raise CellError(target.name, int(target.rows[bad.argmax()]), fault)
