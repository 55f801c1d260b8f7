"""What every loss says of itself.

A model gives a *score*, and the loss's link turns that into a *mean*, which is the prediction.
Scores have a row for each output and a column for each sample.
"""

from typing import Self

import numpy as np

from manifit._losses.kinds import KernelLoss
from manifit._runtime.arrays import Array


class Loss:
    """A subclass gives ``evaluate``, ``curvature`` and ``for_kernel``, and amends the rest."""

    n_outputs = 1
    log_link = False
    is_robust = False  # whether a far target pulls no harder than a near one

    @property
    def degree(self) -> float:
        """The power of the target's unit that the loss is in."""
        return 2

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """Return each sample's loss, and its derivative in each score."""
        raise NotImplementedError

    def curvature(self, scores: Array, y: Array) -> Array:
        """Return the second derivative in each score or, at a kink, a bound that stands for it."""
        raise NotImplementedError

    def for_kernel(self) -> KernelLoss:
        """Return the loss in the form that the functions of ``kernels.py`` take."""
        raise NotImplementedError

    def duality_gaps(self, losses: Array, shrink: float) -> Array:
        """Bound each sample's part of the gap, at the dual point ``shrink · derivative``.

        That part is convex in ``shrink``. It is the loss itself at 0, and nothing at 1.
        """
        return (1 - shrink) * losses

    def means(self, scores: Array) -> Array:
        """Return the predictions that these scores stand for."""
        return scores

    def values(self, y: Array, means: Array) -> Array:
        """Return the loss of each of these predictions of a number."""
        return self.evaluate(means[None], y)[0]

    def best_constant(self, y: Array, weight: Array) -> Array:
        """Return the best score for each output, if the columns are ignored."""
        return np.array([np.average(y, weights=weight / weight.max())])

    def as_squares(self, y: Array, means: Array) -> tuple[Array, Array]:
        """Return targets and weights whose squared error has this loss's slope at these means."""
        return y, self.curvature(means, y)

    def out_of_range(self, y: Array) -> tuple[int, str] | None:
        """Return the first row that this loss cannot take, and why; or else None."""
        return None

    def without_offset(self, y: Array, weight: Array, offset: Array) -> tuple[Array, Array]:
        """Return a target and weights that, with no offset, give every score the same loss."""
        return y - offset, weight

    def in_units_of(self, unit: float) -> Self:
        """Return the same loss for a target that has been divided by ``unit``."""
        return self

    def for_judging(self, residuals: Array) -> Self:
        """Return the loss by which to compare fits that start from these residuals."""
        return self.adapted_to(residuals)

    def adapted_to(self, residuals: Array, rows: int | None = None) -> Self:
        """Return the loss with any width that was left open set to suit the residuals of a fit.

        If they are a sample, ``rows`` says of how many.
        """
        return self
