"""Move a model's predictions of a number, so that on held-out rows they do what the metric asks.

A fitted quantile follows its training rows, and so covers fewer new ones than it says. A median of
logarithms is too high for the percentage error. Under a log link, the predictions may fall short of
the true total. One shift or one factor mends each.
"""

import numpy as np

from manifit._core.correction import Correction
from manifit._core.predictions import Predictions, Truth
from manifit._losses.regression import weighted_quantile
from manifit._runtime.arrays import Array
from manifit._selection.metrics import MAPE, PINBALL, Metric
from manifit._selection.scores import positive


def needs_correction(metric: Metric) -> bool:
    """Return whether predictions are corrected before this metric scores them."""
    return (metric.name in (PINBALL, MAPE) or metric.loss.log_link) and not metric.is_callable


def floor_of(truth: Truth) -> float:
    """Return the least prediction that suits these targets."""
    return 0.0 if truth.y.min() >= 0 else -np.inf


def correction_for(metric: Metric, truth: Truth, predicted: Array) -> Correction:
    """Return the shift or the factor that suits these rows best."""
    y, floor = truth.rates()[0], floor_of(truth)
    weight = np.ones(len(y)) if truth.weight is None else truth.weight  # It is a share of the rows.
    if metric.loss.log_link:
        total = truth.mean(truth.totals(predicted.clip(0)))
        return Correction(truth.mean(truth.y) / total if total and y.any() else 1.0, floor=floor)
    if (level := metric.quantile) is None:
        ratios = y / positive(predicted)
        return Correction(weighted_quantile(ratios, weight / ratios, 0.5), floor=floor)
    found = [Correction(1.0, weighted_quantile(y - predicted, weight, level), floor)]
    if predicted.min() > 0 and (factor := weighted_quantile(y / predicted, weight, level)) > 0:
        found.append(Correction(factor, floor=floor))
    return max(found, key=lambda own: metric(truth, Predictions(own.apply(predicted))))


def corrected_alone(metric: Metric, truth: Truth, found: Predictions) -> Predictions:
    """Return predictions as their own rows correct them, which flatters all models alike."""
    if not needs_correction(metric):
        return found
    return Predictions(correction_for(metric, truth, found.predicted).apply(found.predicted))
