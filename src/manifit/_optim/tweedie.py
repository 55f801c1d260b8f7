"""The Tweedie deviance with its link: the loss of Poisson, gamma and Tweedie regression.

A target's variance is proportional to its mean to a ``power``: 0 is least squares, 1 is Poisson and
2 is gamma. The link of the mean is the score plus the row's offset. The offset is the second column
of ``y``, so that it goes wherever the targets go.
"""

from dataclasses import dataclass

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_spans

_CACHED_ROWS = 16_384  # The arrays of so many rows stay in the cache.
_LARGEST_LOG = 300.0  # The square of its exponential is still finite.


@dataclass(frozen=True)
class Tweedie:
    """Half the deviance, times ``scale``. It is huge where a mean is out of bounds."""

    power: float
    log_link: bool = True
    scale: float = 1.0
    expected: bool = False  # whether the curvature is averaged over y, as in Fisher's information

    n_outputs = 1

    def means(self, predictors: Array) -> Array:
        """Return the means that these sums of a score and an offset stand for."""
        return np.exp(np.minimum(predictors, _LARGEST_LOG)) if self.log_link else predictors

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """Return each sample's loss, and its derivative in the score."""
        if len(y) <= _CACHED_ROWS:
            return self._evaluate(scores, y)
        parts = parallel_spans(
            lambda a, b: self._evaluate(scores[:, a:b], y[a:b]), len(y), _CACHED_ROWS
        )
        losses, derivatives = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
        return losses, derivatives

    @np.errstate(all="ignore")
    def _evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        target, means = y[:, 0], self.means(scores[0] + y[:, 1])
        losses = self.half_deviances(target, means) * self.scale
        derivatives = (means - target) * (_raised(means, self.log_link - self.power) * self.scale)
        # The limit keeps the sums finite, and still makes a line search turn back.
        if (wild := ~(losses + np.abs(derivatives) < 1e100)).any():
            losses[wild], derivatives[wild] = 1e100, 0
        return losses, derivatives[None]

    @np.errstate(all="ignore")
    def curvature(self, scores: Array, y: Array) -> Array:
        """Return the second derivative in each score or, if that may be negative, its mean."""
        means = self.means(scores + y[:, 1])
        curvature = _raised(means, 2 * self.log_link - self.power) * self.scale
        if self.log_link and 1 < self.power <= 2 and not self.expected:
            curvature = curvature * (2 - self.power + (self.power - 1) * y[:, 0] / means)
        # Only a row with no weight can have a mean that is out of bounds.
        return np.where(curvature < np.inf, curvature, np.zeros(means.shape))

    def duality_gaps(self, losses: Array, shrink: float) -> Array:
        """Bound each sample's part of the gap, at the dual point ``shrink · derivative``.

        That part is convex in ``shrink``. It is the loss itself at 0, and nothing at 1.
        """
        return (1 - shrink) * losses

    @np.errstate(all="ignore")
    def half_deviances(self, target: Array, means: Array) -> Array:
        """Return half of each sample's deviance. It keeps its digits as the mean nears y."""
        p = self.power
        if p == 0:
            return (target - means) ** 2 / 2
        if not self.log_link:
            means = np.where(means > 0, means, np.nan)
        is_positive = target > 0
        ratios = means / np.where(is_positive, target, 1)
        logs = np.log(ratios)
        if p == 1:
            return np.where(is_positive, target * (ratios - 1 - logs), means)
        if p == 2:
            return logs + np.expm1(-logs)
        positive = np.expm1((2 - p) * logs) / (2 - p) - np.expm1((1 - p) * logs) / (1 - p)
        cross = np.where(target, target * means ** (1 - p), 0)
        others = means ** (2 - p) / (2 - p) - cross / (1 - p)
        return np.where(is_positive, target ** (2 - p) * positive, others)


def _raised(means: Array, power: float) -> Array:
    """Return the means to a power, with no work for the powers that Poisson regression needs."""
    return means if power == 1 else np.ones(1) if power == 0 else means**power
