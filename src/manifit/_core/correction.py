"""What is done to an estimator's numbers. ``_selection/correction.py`` chooses it."""

from dataclasses import dataclass

import numpy as np

from manifit._core.stored import stored
from manifit._runtime.arrays import Array


@dataclass(frozen=True)
class Correction:
    """An estimator's prediction is multiplied by ``factor``, and then ``shift`` is added.

    If no training target was negative, the ``floor`` is 0, and no prediction is either.
    """

    factor: float = 1.0
    shift: float = 0.0
    floor: float = -np.inf

    _stored = stored("factor", "shift", "floor")

    def apply(self, predicted: Array) -> Array:
        """Return the corrected predictions."""
        return np.maximum(predicted * self.factor + self.shift, self.floor)
