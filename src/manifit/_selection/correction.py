"""Move a model's predictions of a number, so that on held-out rows they do what the metric asks.

A fitted quantile follows its training rows, and so covers fewer new ones than it says. A median of
logarithms is too high for the percentage error. One shift or one factor mends either.
"""

from dataclasses import dataclass

import numpy as np

from manifit._core.predictions import Predictions, Truth
from manifit._core.stored import stored
from manifit._losses.regression import weighted_quantile
from manifit._runtime.arrays import Array
from manifit._selection.metrics import MAPE, PINBALL, Metric
from manifit._selection.scores import positive


@dataclass(frozen=True)
class Correction:
    """An estimator's prediction is multiplied by ``factor``, and then ``shift`` is added."""

    factor: float = 1.0
    shift: float = 0.0

    _stored = stored("factor", "shift")

    def apply(self, predicted: Array) -> Array:
        """Return the corrected predictions."""
        return predicted * self.factor + self.shift


def needs_correction(metric: Metric) -> bool:
    """Return whether predictions are corrected before this metric scores them."""
    return metric.name in (PINBALL, MAPE) and not metric.is_given


def correction_for(metric: Metric, truth: Truth, predicted: Array) -> Correction:
    """Return the shift or the factor that suits these rows best."""
    y, weight = truth.rates()
    weight = np.ones(len(y)) if weight is None else weight
    if (level := metric.quantile) is None:
        ratios = y / positive(predicted)
        return Correction(factor=weighted_quantile(ratios, weight / ratios, 0.5))
    found = [Correction(shift=weighted_quantile(y - predicted, weight, level))]
    if predicted.min() > 0 and (factor := weighted_quantile(y / predicted, weight, level)) > 0:
        found.append(Correction(factor=factor))
    return max(found, key=lambda own: metric(truth, Predictions(own.apply(predicted))))


def corrected_alone(metric: Metric, truth: Truth, found: Predictions) -> Predictions:
    """Return predictions as their own rows correct them, which flatters all models alike."""
    if not needs_correction(metric):
        return found
    return Predictions(correction_for(metric, truth, found.predicted).apply(found.predicted))
