"""Probabilities for a classifier that gives only scores, from what those meant on held-out rows."""

from typing import Any

import numpy as np

from manifit._core.calibration import Calibration
from manifit._core.predictions import Predictions
from manifit._runtime.arrays import Array
from manifit._runtime.warning import silenced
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
    found = Calibration.fit(standardised, codes, np.ones(len(codes)), offsets=True)
    with silenced():  # The fit has given its warnings.
        final = Predictions.of(model, plan.X[:: len(plan.y) // _SPREAD_ROWS + 1]).margins
    level, spread = _level_and_spread(final)
    slope = found.slope / spread
    return Calibration(slope, found.offsets - slope * level), found.probabilities(standardised)


def _level_and_spread(margins: Any) -> tuple[Array, float]:
    """Return each class's mean score, and how far the classes' scores vary about those means."""
    level = margins.mean(axis=0)
    return level, float(np.sqrt((margins - level).var(axis=1).mean())) or 1.0
