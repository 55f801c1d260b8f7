"""A metric that the caller gives as a function, or as one of scikit-learn's scorers."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from manifit._core.predictions import Predictions, Scorer, Truth
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.warning import silenced

_CHECKED_ROWS = 5000


class _Predicted(RegressorMixin, BaseEstimator):
    """Stands for a fitted model, to a scorer that wants to ask one. It knows its answers."""

    def __init__(self, found: Predictions, classes_: Array | None) -> None:
        self.found, self.classes_ = found, classes_

    def predict(self, X: Any) -> Array:
        return self.found.predicted


class _Classified(ClassifierMixin, _Predicted):
    def predict_proba(self, X: Any) -> Array:
        if self.found.probabilities is None:
            return (self.found.predicted[:, None] == self.classes_).astype(float)
        return self.found.probabilities


def scorer_from(
    function: Callable[..., Any], truth: Truth, classes: Array | None
) -> tuple[str, Scorer]:
    """Return a name, and a scorer for which higher is better.

    A function takes the truth and the predictions, and a scorer a model, X and the truth. If it
    gives the truth itself less than it gives shuffled answers, it is an error, and is negated.
    """
    parameters = inspect.signature(function).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    name = getattr(getattr(function, "_score_func", function), "__name__", "metric").strip("<>")
    takes_weights = any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in parameters)
    if truth.weight is not None and not takes_weights:
        raise InputError(f"the rows have weights, so the metric {name} must take sample_weight")

    def value(rows: Truth, found: Predictions) -> float:
        weights = {} if rows.weight is None else {"sample_weight": rows.weight}
        if sum(p.name != "sample_weight" for p in required) == 3:
            model = (_Predicted if classes is None else _Classified)(found, classes)
            return float(function(model, np.zeros((len(rows.y), 1)), rows.y, **weights))
        if any(p.name == "sample_weight" for p in required):
            weights.setdefault("sample_weight", np.ones(len(rows.y)))
        return float(function(rows.y, found.predicted, **weights))

    rng = np.random.default_rng(0)
    sample = truth.at(rng.permutation(len(truth.y))[:_CHECKED_ROWS])
    with silenced(), np.errstate(all="ignore"):
        answers = sample.y, np.roll(sample.y, 1)
        right, wrong = (value(sample, Predictions(own)) for own in answers)
    if not (right < wrong or right > wrong):
        raise InputError(
            f"the metric {name} gives {right:g} to the truth and {wrong:g} to shuffled answers, so "
            "it cannot rank models"
        )
    if right < wrong or getattr(function, "_sign", 1) < 0:
        name = f"neg_{name}"
    return name, lambda rows, found: value(rows, found) * (1 if right > wrong else -1)
