"""What a fitted model says of some rows, in the form that every metric takes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from manifit._runtime.arrays import Array


class Predictions(NamedTuple):
    """A model's output for some rows. With two classes, ``scores`` rise with the second.

    A classifier that gives no probabilities may give ``margins``, with a column for each class.
    """

    predicted: Array
    scores: Array | None = None
    probabilities: Array | None = None
    margins: Array | None = None

    @classmethod
    def of(cls, model: Any, X: Any) -> "Predictions":
        """Return all that a fitted scikit-learn estimator can say of the rows ``X``."""
        if hasattr(model, "predict_proba"):
            return cls.of_probabilities(model.predict_proba(X), np.asarray(model.classes_))
        predicted = np.ravel(model.predict(X))
        if not hasattr(model, "classes_") or not hasattr(model, "decision_function"):
            return cls(predicted)
        scores = model.decision_function(X)
        if scores.ndim == 1:
            return cls(predicted, scores, margins=scores[:, None] * [-0.5, 0.5])
        return cls(predicted, margins=scores)

    @classmethod
    def of_probabilities(cls, probabilities: Array, classes: Array) -> "Predictions":
        """Return the predictions that follow from each class's probability."""
        scores = probabilities[:, 1] if len(classes) == 2 else None
        return cls(classes[probabilities.argmax(axis=1)], scores, probabilities)

    @classmethod
    def of_blended_output(cls, output: Array, classes: Array | None) -> "Predictions":
        """Return the predictions that follow from a mean of ``blended_output``."""
        return cls(output) if classes is None else cls.of_probabilities(output, classes)

    def at(self, rows: Array | slice) -> "Predictions":
        """Return the predictions for some of the rows."""
        return Predictions._make(None if field is None else field[rows] for field in self)

    def blended_output(self) -> Array:
        """Return what a blend averages: the probabilities, or else the predicted numbers."""
        return self.predicted if self.probabilities is None else self.probabilities

    def evidence_for(self, second_class: bool) -> Array:
        """Return the probability of one of two classes, or else a score that rises with it."""
        if self.probabilities is not None:
            return self.probabilities[:, int(second_class)]
        assert self.scores is not None
        return self.scores if second_class else -self.scores


class Truth(NamedTuple):
    """Some rows' targets, and any weights and exposures. With exposures, models predict rates."""

    y: Array
    weight: Array | None = None
    exposure: Array | None = None

    def at(self, rows: Array | slice) -> "Truth":
        """Return that of some of the rows."""
        return Truth._make(None if field is None else field[rows] for field in self)

    def rates(self) -> tuple[Array, Array | None]:
        """Return the target and the weights to fit to.

        Rates that are weighted by their exposures give the Poisson fit that an offset would.
        """
        if self.exposure is None:
            return self.y, self.weight
        return self.y / self.exposure, self.exposure * (1 if self.weight is None else self.weight)

    def totals(self, predicted: Array) -> Array:
        """Return what a model's predictions come to, over each row's exposure."""
        return predicted if self.exposure is None else predicted * self.exposure

    def mean(self, values: Array) -> float:
        """Return the weighted mean of a value for each row."""
        return float(np.average(values, weights=self.weight))


# It returns the score of some predictions. Higher is better.
Scorer = Callable[[Truth, Predictions], float]


def weighted(weight: Array | None, rows: Array | slice = slice(None)) -> dict[str, Any]:
    """Return the argument that gives ``fit`` the weights of some rows, if there are any."""
    return {} if weight is None else {"sample_weight": weight[rows]}


def concatenated(parts: Sequence[Predictions]) -> Predictions:
    """Return the predictions for several sets of rows, one after another."""
    fields = zip(*parts, strict=True)
    return Predictions._make(
        None if any(one is None for one in each) else np.concatenate(each) for each in fields
    )
