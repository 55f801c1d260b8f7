"""What follows an estimator: probabilities for its scores, or a correction of its numbers."""

from typing import Any

import numpy as np

from manifit._core.calibration import Calibration
from manifit._core.correction import Correction
from manifit._core.linear_model import LinearModel
from manifit._core.predictions import Predictions
from manifit._linear.tweedie.base import TweedieModel
from manifit._runtime.arrays import Array
from manifit._runtime.warning import silenced
from manifit._selection.correction import correction_for, floor_of, needs_correction
from manifit._selection.plan import FoldPlan

_SPREAD_ROWS = 20_000


def fit_calibration(model: Any, margins: Array, plan: FoldPlan) -> tuple[Calibration, Array]:
    """Return the calibration of the final ``model``, and the held-out rows' probabilities.

    The level and the scale of the scores differ from one fit to the next, so each fit's are first
    standardised.
    """
    folds, standardised = plan.fold_numbers(), np.empty(margins.shape)
    for fold in np.unique(folds):
        level, spread = _level_and_spread(margins[folds == fold])
        standardised[folds == fold] = (margins[folds == fold] - level) / spread
    codes = np.unique(plan.y, return_inverse=True)[1][plan.tested_rows()]
    weight = np.ones(len(codes)) if plan.tested.weight is None else plan.tested.weight
    found = Calibration.fit(standardised, codes, weight, offsets=True)
    with silenced():  # The fit has given its warnings.
        final = Predictions.of(model, plan.X[:: len(plan.y) // _SPREAD_ROWS + 1]).margins
    level, spread = _level_and_spread(final)
    slope = found.slope / spread
    return Calibration(slope, found.offsets - slope * level), found.probabilities(standardised)


def fit_correction(model: Any, held_out: Predictions, plan: FoldPlan) -> Correction | None:
    """Return what the final ``model``'s numbers need: a quantile's coverage, a total, or a floor.

    A linear model's own predictions follow from its coefficients, and so are left alone if they can
    be.
    """
    if not needs_correction(plan.metric):
        floor = floor_of(plan.truth)
        return None if isinstance(model[-1], LinearModel) or floor < 0 else Correction(floor=floor)
    if not plan.metric.loss.log_link:
        return correction_for(plan.metric, plan.tested, held_out.predicted)
    if isinstance(model[-1], TweedieModel) and model[-1]._gives_p_values():
        return None
    with silenced():  # The fit has given its warnings.
        return correction_for(plan.metric, plan.truth, model.predict(plan.X))


def _level_and_spread(margins: Any) -> tuple[Array, float]:
    """Return each class's mean score, and how far the classes' scores vary about those means."""
    level = margins.mean(axis=0)
    return level, float(np.sqrt((margins - level).var(axis=1).mean())) or 1.0
