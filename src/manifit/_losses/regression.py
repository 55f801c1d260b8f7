"""The losses whose score is the prediction itself: squared, Huber and quantile."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from manifit._losses import kinds
from manifit._losses.base import Loss
from manifit._losses.kinds import KernelLoss
from manifit._runtime.arrays import Array

_HUBER_SPREADS = 1.35  # On normal errors, this keeps 95% of the efficiency of least squares.
# A quantile is smoothed over one spread on so many rows or fewer. More rows need less, and would
# show its bias.
_SMOOTHED_ROWS, _SMOOTHING_POWER = 1000, 0.3
_LEAST_WIDTH = 1e-12


@dataclass(frozen=True)
class Squared(Loss):
    """Half the squared error."""

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        derivatives = scores - y
        return derivatives[0] ** 2 / 2, derivatives

    def curvature(self, scores: Array, y: Array) -> Array:
        return np.ones(scores.shape)

    def for_kernel(self) -> KernelLoss:
        return kinds.SQUARED, 0.0, 0.0

    def duality_gaps(self, losses: Array, shrink: float) -> Array:
        return (1 - shrink) ** 2 * losses


@dataclass(frozen=True)
class _Robust(Loss):
    """A loss that is quadratic within ``width`` of the target, and linear beyond.

    With None, a solver chooses the width from its residuals, by ``adapted_to``.
    """

    width: float | None = None

    is_robust = True

    def _spreads(self, rows: int) -> float:
        """Return how many spreads of the residuals make the width, in a fit to so many rows."""
        raise NotImplementedError

    @property
    def _width(self) -> float:
        return max(self.width or 0.0, _LEAST_WIDTH)

    def in_units_of(self, unit: float) -> Self:
        return self if self.width is None else replace(self, width=self.width / unit)

    def adapted_to(self, residuals: Array, rows: int | None = None) -> Self:
        if self.width is not None:
            return self
        return replace(self, width=self._spreads(rows or len(residuals)) * robust_spread(residuals))


@dataclass(frozen=True)
class Huber(_Robust):
    """Half the squared error up to ``width``, and a straight line beyond it (Huber, 1964)."""

    def _spreads(self, rows: int) -> float:
        return _HUBER_SPREADS

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        errors = scores - y
        derivatives = errors.clip(-self._width, self._width)
        return (derivatives * (errors - derivatives / 2))[0], derivatives

    def curvature(self, scores: Array, y: Array) -> Array:
        return self._width / np.maximum(np.abs(scores - y), self._width)

    def for_kernel(self) -> KernelLoss:
        return kinds.HUBER, 0.0, self._width

    def best_constant(self, y: Array, weight: Array) -> Array:
        centre = weighted_quantile(y, weight, 0.5)
        loss = self.adapted_to(y[weight > 0] - centre)
        for _ in range(20):  # Each of these weighted means lowers the loss.
            centre = np.average(y, weights=weight * loss.curvature(np.array(centre), y))
        return np.array([centre])


@dataclass(frozen=True)
class Quantile(_Robust):
    """The pinball loss, whose best constant is the quantile at ``level``.

    At a level of 0.5 it is half the absolute error. A ``width`` rounds off its kink, by averaging
    it over shifts of up to that size. The rows near the quantile then all inform it, which lowers
    its variance at a small cost in bias (He, Pan, Tan and Zhou, 2023).
    """

    level: float = 0.5

    def _spreads(self, rows: int) -> float:
        return min(_SMOOTHED_ROWS / rows, 1) ** _SMOOTHING_POWER

    @property
    def degree(self) -> float:
        return 1

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        errors, width = scores - y, self._width
        inside = np.maximum(width - np.abs(errors), 0)
        losses = np.abs(errors) / 2 + (0.5 - self.level) * errors + inside**2 / (4 * width)
        return losses[0], errors.clip(-width, width) / (2 * width) + (0.5 - self.level)

    def curvature(self, scores: Array, y: Array) -> Array:
        level, excess = self.level, self._ideal_scores(y) - scores
        return 1 / np.maximum(2 * self._width, np.maximum(excess / level, excess / (level - 1)))

    def as_squares(self, y: Array, means: Array) -> tuple[Array, Array]:
        return self._ideal_scores(y), self.curvature(means, y)

    def _ideal_scores(self, y: Array) -> Array:
        """Return the score at which each row's loss is least."""
        return y + (2 * self.level - 1) * self._width

    def for_kernel(self) -> KernelLoss:
        return kinds.QUANTILE, float(self.level), self._width

    def best_constant(self, y: Array, weight: Array) -> Array:
        return np.array([weighted_quantile(y, weight, self.level)])

    def for_judging(self, residuals: Array) -> Self:
        return replace(self, width=0.0)


def weighted_quantile(values: Array, weight: Array, level: float) -> float:
    """Return the least value that has this share of the weight at or below it."""
    return float(np.quantile(values, level, weights=weight, method="inverted_cdf"))


def robust_spread(values: Array) -> float:
    """Estimate a standard deviation in a way that far values do not sway.

    It is from the median distance to the median, among the values that are not the median.
    """
    distances = np.abs(values - np.median(values))
    return 1.4826 * float(np.median(distances[distances > 0])) if distances.any() else 0.0
