"""The Tweedie deviance with its link: the loss of Poisson, gamma and Tweedie regression.

A target's variance is proportional to its mean to a ``power``: 0 is least squares, 1 is Poisson and
2 is gamma. The link of the mean is the score plus the row's offset. Any offset is a second column
of ``y``, so that it goes wherever the targets go.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from manifit._losses import kinds
from manifit._losses.base import Loss
from manifit._losses.kinds import KernelLoss
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.threads import parallel_spans

_CACHED_ROWS = 16_384  # The arrays of so many rows stay in the cache.
_LARGEST_LOG = 300.0  # The square of its exponential is still finite.
LARGEST_OFFSET = 100  # A larger one is an exposure that was given without its logarithm.


@dataclass(frozen=True)
class Tweedie(Loss):
    """Half the deviance, times ``scale``. It is huge where a mean is out of bounds."""

    power: float
    log_link: bool = True
    scale: float = 1.0
    expected: bool = False  # whether the curvature is averaged over y, as in Fisher's information

    @property
    def degree(self) -> float:
        return 2 - self.power

    def for_kernel(self) -> KernelLoss:
        assert self.log_link
        return kinds.TWEEDIE, float(self.power), 0.0

    def means(self, scores: Array) -> Array:
        """Return the means that these sums of a score and an offset stand for."""
        return np.exp(np.minimum(scores, _LARGEST_LOG)) if self.log_link else scores

    def best_constant(self, y: Array, weight: Array) -> Array:
        mean = super().best_constant(y, weight)
        return np.log(mean.clip(1e-300)) if self.log_link else mean

    def as_squares(self, y: Array, means: Array) -> tuple[Array, Array]:
        return y, means**-self.power

    def out_of_range(self, y: Array) -> tuple[int, str] | None:
        power = self.power
        if power < 1 or not (bad := y < 0 if power < 2 else y <= 0).any():
            return None
        name = {1.0: "a model of counts", 2.0: "a gamma model"}.get(power, "this model")
        rule = "no negative target" if power < 2 else "only targets above zero"
        return int(bad.argmax()), f"{name} takes {rule}"

    def without_offset(self, y: Array, weight: Array, offset: Array) -> tuple[Array, Array]:
        """Return the rates, and weights that grow with the exposure."""
        exposure = exposure_of(offset)
        return y / exposure, weight * exposure ** (2 - self.power)

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        if len(y) <= _CACHED_ROWS:
            return self._evaluate(scores, y)
        parts = parallel_spans(
            lambda a, b: self._evaluate(scores[:, a:b], y[a:b]), len(y), _CACHED_ROWS
        )
        losses, derivatives = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
        return losses, derivatives

    @np.errstate(all="ignore")
    def _evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        target, means = self._targets_and_means(scores[0], y)
        losses = self.values(target, means) * self.scale
        derivatives = (means - target) * (_raised(means, self.log_link - self.power) * self.scale)
        # The limit keeps the sums finite, and still makes a line search turn back.
        if (wild := ~(losses + np.abs(derivatives) < 1e100)).any():
            losses[wild], derivatives[wild] = 1e100, 0
        return losses, derivatives[None]

    @np.errstate(all="ignore")
    def curvature(self, scores: Array, y: Array) -> Array:
        """Return the second derivative in each score or, if that may be negative, its mean."""
        target, means = self._targets_and_means(scores, y)
        curvature = _raised(means, 2 * self.log_link - self.power) * self.scale
        if self.log_link and 1 < self.power <= 2 and not self.expected:
            curvature = curvature * (2 - self.power + (self.power - 1) * target / means)
        # Only a row with no weight can have a mean that is out of bounds.
        return np.where(curvature < np.inf, curvature, np.zeros(means.shape))

    def _targets_and_means(self, scores: Array, y: Array) -> tuple[Array, Array]:
        return (y, self.means(scores)) if y.ndim == 1 else (y[:, 0], self.means(scores + y[:, 1]))

    @np.errstate(all="ignore")
    def values(self, y: Array, means: Array) -> Array:
        """Return half of each sample's deviance. It keeps its digits as the mean nears y."""
        p, target = self.power, y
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


@dataclass(frozen=True)
class NegativeBinomial(Tweedie):
    """Half the deviance of counts whose variance is ``mean + alpha · mean²``."""

    power: float = 1.0
    alpha: float = 1.0

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        means = self.means(scores)
        return self.values(y, means[0]), (means - y) / (1 + self.alpha * means)

    def curvature(self, scores: Array, y: Array) -> Array:
        means = self.means(scores)
        inflation = 1 + self.alpha * means
        return means / inflation * (1 + self.alpha * y) / inflation

    def values(self, y: Array, means: Array) -> Array:
        size = 1 / self.alpha
        return xlogy(y, y / means.clip(1e-300)) - (y + size) * np.log1p(
            (y - means) / (means + size)
        )


def exposure_of(offset: Array) -> Array:
    """Return the exposures whose logarithms these are."""
    if (largest := np.abs(offset).max()) > LARGEST_OFFSET:
        raise InputError(f"an offset of {largest:g} is too large; pass its logarithm")
    return np.exp(offset)


def _raised(means: Array, power: float) -> Array:
    """Return the means to a power, with no work for the powers that Poisson regression needs."""
    return means if power == 1 else np.ones(1) if power == 0 else means**power
