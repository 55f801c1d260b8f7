"""The members' held-out errors, scaled so that their squares stand for the metric's own loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manifit._core.predictions import Predictions, Truth
from manifit._losses.regression import Squared
from manifit._runtime.arrays import Array
from manifit._selection.blend.weights import blend_weights, errors_under, held_out_errors
from manifit._selection.correction import corrected_alone, needs_correction
from manifit._selection.metrics import Metric
from manifit._selection.scores import positive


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
        if metric.log_shift is not None:
            # A mean of similar numbers has about their mean logarithm.
            y, outputs = (np.log(positive(own + metric.log_shift)) for own in (y, outputs))
        if metric.loss == Squared():
            return cls(
                held_out_errors([*outputs], y, metric.classes) * np.sqrt(weight)[:, None, None]
            )
        is_shifted = metric.loss.is_robust and needs_correction(metric)
        errors = errors_under(metric.loss, outputs, y, weight, is_shifted)
        # Among rare events, the rows that err most are the events. Damping them would favour a
        # member that predicts too few.
        return cls(errors, not metric.loss.log_link)

    def weights(self, rows: Array | slice = slice(None), members: slice = slice(None)) -> Array:
        """Return the weights that some of the rows give to some of the members."""
        return blend_weights(self.errors[rows, members], self.damps_outliers)
