"""A metric that the caller gives as a function, or as one of scikit-learn's scorers."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from manifit._core.predictions import Predictions, Scorer, Truth, weighted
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
    """It has only the methods whose answers the model gave."""

    @available_if(lambda model: model.found.probabilities is not None)
    def predict_proba(self, X: Any) -> Any:
        return self.found.probabilities

    @available_if(lambda model: model.found.margins is not None)
    def decision_function(self, X: Any) -> Any:
        return self.found.margins if self.found.scores is None else self.found.scores


def scorer_from(
    function: Callable[..., Any], truth: Truth, classes: Array | None
) -> tuple[str, Scorer]:
    """Return a name, and a scorer for which higher is better.

    A function takes the truth and the predictions, and a scorer a model, X and the truth. If it
    gives the truth itself less than it gives shuffled answers, it is an error, and is negated.
    """
    name = getattr(getattr(function, "_score_func", function), "__name__", "metric").strip("<>")
    call = _caller_of(function, name, classes, truth.weight is not None)

    def value(rows: Truth, found: Predictions) -> float:
        try:
            with np.errstate(all="ignore"):
                score = float(call(rows, found))
        except (ValueError, AttributeError) as error:  # The second is for a lack of probabilities.
            raise InputError(f"the metric {name} refused the predictions: {error}") from error
        if np.isnan(score):
            raise InputError(f"the metric {name} gave NaN")
        return score

    sample = truth.at(np.random.default_rng(0).permutation(len(truth.y))[:_CHECKED_ROWS])
    with silenced():
        answers = (_nearly(own, classes) for own in (sample.y, np.roll(sample.y, 1)))
        right, wrong = (value(sample, own) for own in answers)
    if right == wrong:
        raise InputError(
            f"the metric {name} gives {right:g} both to the truth and to shuffled answers, so it "
            "cannot rank models"
        )
    is_negated = right < wrong or getattr(function, "_sign", 1) < 0
    sign = 1 if right > wrong else -1
    return f"neg_{name}" if is_negated else name, lambda rows, found: sign * value(rows, found)


def _nearly(y: Array, classes: Array | None) -> Predictions:
    """Return predictions that are all but these values. A deviance would refuse an exact zero."""
    if classes is None:
        return Predictions(np.where(y == 0, 1e-9 * np.abs(y).mean(), y))
    return Predictions.of_probabilities(
        0.99 * (y[:, None] == classes) + 0.01 / len(classes), classes
    )


def _caller_of(
    function: Callable[..., Any], name: str, classes: Array | None, has_weights: bool
) -> Scorer:
    """Return a call of the function with what its signature asks for."""
    parameters = inspect.signature(function).parameters
    weights = parameters.get("sample_weight")
    if has_weights and not (weights or any(p.kind == p.VAR_KEYWORD for p in parameters.values())):
        raise InputError(f"the rows have weights, so the metric {name} must take sample_weight")
    required = [
        p for p in parameters.values() if p.default is p.empty and p.kind < p.VAR_POSITIONAL
    ]
    is_scorer = sum(p is not weights for p in required) == 3
    # These are scikit-learn's names for a second argument that is not the decided class.
    wants_evidence = classes is not None and any(
        own.startswith(("y_score", "y_prob")) for own in parameters
    )

    def call(rows: Truth, found: Predictions) -> Any:
        weight = (
            np.ones(len(rows.y)) if rows.weight is None and weights in required else rows.weight
        )
        if is_scorer:
            model = (_Predicted if classes is None else _Classified)(found, classes)
            return function(model, np.zeros((len(rows.y), 1)), rows.y, **weighted(weight))
        if not wants_evidence or classes is None:
            return function(rows.y, found.predicted, **weighted(weight))
        if found.probabilities is None and ("y_score" not in parameters or found.scores is None):
            raise ValueError("the model gives no probabilities")
        evidence = found.scores if len(classes) == 2 else found.probabilities
        return function(np.searchsorted(classes, rows.y), evidence, **weighted(weight))

    return call
