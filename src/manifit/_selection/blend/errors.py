"""The members' held-out errors, scaled so that their squares stand for the metric's own loss.

Near the best blend, any loss has the slope of a weighted squared error. A few rounds of finding the
best blend, and then those weights, reach it. This is iteratively reweighted least squares.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manifit._core.predictions import Predictions, Truth
from manifit._losses.regression import Squared
from manifit._runtime.arrays import Array
from manifit._selection.blend.weights import blend_weights, held_out_errors, least_error
from manifit._selection.correction import corrected_alone, needs_correction
from manifit._selection.metrics import Metric
from manifit._selection.scores import positive

_ROUNDS = 4


class BlendErrors(NamedTuple):
    """``errors[row, member, output]``, and whether the largest are to count for less."""

    errors: Array
    damps_outliers: bool = True

    @classmethod
    def of(cls, metric: Metric, truth: Truth, members: Sequence[Predictions]) -> "BlendErrors":
        """Return the errors of each member's predictions of the same rows."""
        outputs = np.array(
            [corrected_alone(metric, truth, own).blended_output() for own in members]
        )
        y, weight = truth.rates()
        weight = np.ones(len(y)) if weight is None else weight
        if (
            metric.log_shift is not None
        ):  # A mean of similar numbers has about their mean logarithm.
            y, outputs = (np.log(positive(own + metric.log_shift)) for own in (y, outputs))
        if metric.loss == Squared():
            return cls(
                held_out_errors([*outputs], y, metric.classes) * np.sqrt(weight)[:, None, None]
            )
        shares = np.full(len(outputs), 1 / len(outputs))
        for _ in range(_ROUNDS):
            pooled = positive(shares @ outputs) if metric.loss.log_link else shares @ outputs
            ideal, factors = metric.loss.adapted_to(y - pooled).as_squares(y, pooled)
            errors, factors = outputs - ideal, factors * weight
            if metric.loss.is_robust and needs_correction(metric):
                # An error that all the rows share will be corrected.
                errors -= np.average(errors, axis=1, weights=factors)[:, None]
            errors *= np.sqrt(factors)
            shares = least_error(errors @ errors.T) if errors.any() else shares
        # Among rare events, the rows that err most are the events. Damping them would favour a
        # member that predicts too few.
        return cls(errors.T[:, :, None], not metric.loss.log_link)

    def weights(self, rows: Array | slice = slice(None), members: slice = slice(None)) -> Array:
        """Return the weights that some of the rows give to some of the members."""
        return blend_weights(self.errors[rows, members], self.damps_outliers)
