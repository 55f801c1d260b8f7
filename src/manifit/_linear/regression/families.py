"""The distributions that an outcome may have. Each takes its usual link: none, logit or log."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import optimize, stats
from scipy.special import digamma, gammaln, logit, polygamma, xlogy

from manifit._core.validation import check_choice
from manifit._linear.inference import statistics
from manifit._losses import classification, tweedie
from manifit._losses.base import Loss
from manifit._losses.regression import Squared
from manifit._runtime.arrays import Array

_LEAST_ALPHA, _MOST_ALPHA = 1e-7, 1e6


@dataclass(frozen=True)
class Family:
    """The Gaussian family, which the others amend. A *score* is the link of a row's mean."""

    traits = statistics.GAUSSIAN
    ratio = ""  # what the exponential of a coefficient is called
    power = 0.0  # of the mean, in the variance
    absorbs = True  # whether fixed effects leave its other estimates consistent

    @property
    def is_least_squares(self) -> bool:
        """Whether the score is the mean itself, so that one linear solve gives the fit."""
        return self.traits.is_least_squares

    @property
    def loss(self) -> Loss:
        """Half the deviance, with its link."""
        return Squared()

    def out_of_range(self, y: Array) -> tuple[int, str] | None:
        """Return the first row that this family cannot fit, and why; or else None."""
        return self.loss.out_of_range(y)

    def means(self, scores: Array) -> Array:
        """Return the mean that each score stands for."""
        return self.loss.means(scores)

    def slopes(self, means: Array) -> Array:
        """Return the derivative of each mean in its score."""
        return np.ones(len(means))

    def variances(self, means: Array) -> Array:
        """Return each row's variance, apart from the dispersion and its weight."""
        return means**self.power

    def start(self, y: Array, mean: float) -> Array:
        """Return scores that are near the outcomes, and finite."""
        return y

    def half_deviances(self, y: Array, scores: Array) -> Array:
        """Return half of each row's deviance."""
        return self.loss.evaluate(scores[None], y)[0]

    def derivatives(self, y: Array, scores: Array) -> tuple[Array, Array]:
        """Return the first and the second derivative of each half deviance in its score."""
        return self.loss.evaluate(scores[None], y)[1][0], self.loss.curvature(scores, y)

    def information(self, y: Array, scores: Array) -> Array:
        """Return the curvature that classical errors are built on."""
        return self.derivatives(y, scores)[1]

    def boundaries(self, y: Array) -> Array:
        """Return -1 or 1 for a row that a score of that sign and infinite size fits, or else 0."""
        return np.zeros(len(y))

    def refitted(self, y: Array, scores: Array, weight: Array) -> Self:
        """Return the family with any parameter of its own fitted to these scores."""
        return self

    def log_likelihood(self, y: Array, scores: Array, weight: Array, dispersion: float) -> float:
        """Return the log-likelihood."""
        squares = weight @ (y - scores) ** 2
        return statistics.gaussian_log_likelihood(squares, len(y), np.log(weight).sum())

    def new_outcomes(self, means: Array, errors: Array, dispersion: float, df: float) -> Any:
        """Return the distribution of new outcomes, whose scores have these standard ``errors``."""
        return stats.t(df, means, np.sqrt(errors**2 + dispersion).clip(1e-300))


class _LogLink(Family):
    @property
    def loss(self) -> Loss:
        return tweedie.Tweedie(self.power)

    def slopes(self, means: Array) -> Array:
        return means

    def start(self, y: Array, mean: float) -> Array:
        return np.log((y + mean) / 2)

    def boundaries(self, y: Array) -> Array:
        return np.where(y == 0, -1.0, 0.0)

    def log_likelihood(self, y: Array, scores: Array, weight: Array, dispersion: float) -> float:
        means = self.means(scores)
        return statistics.tweedie_log_likelihood(self.power, y, means, weight, dispersion)


class Poisson(_LogLink):
    """Counts, or with robust errors any outcome from zero up."""

    traits, ratio, power = statistics.POISSON, "rate ratio", 1.0

    def new_outcomes(self, means: Array, errors: Array, dispersion: float, df: float) -> Any:
        """Return the negative binomial that has the outcomes' variance and that of their means."""
        excess = dispersion * self.variances(means) - means + means**2 * np.expm1(errors**2)
        size = means**2 / np.maximum(excess, 1e-9 * means)
        return stats.nbinom(size, size / (size + means))


class Gamma(_LogLink):
    """Positive amounts, whose spread is proportional to their mean."""

    traits, ratio, power = statistics.GAMMA, "ratio of means", 2.0
    absorbs = False

    def information(self, y: Array, scores: Array) -> Array:
        return np.ones(len(y))

    def new_outcomes(self, means: Array, errors: Array, dispersion: float, df: float) -> Any:
        relative_variance = (1 + dispersion) * np.exp(errors**2) - 1
        return stats.gamma(1 / relative_variance, scale=means * relative_variance)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts whose variance is ``mean + alpha · mean²``."""

    alpha: float = _LEAST_ALPHA

    traits = statistics.POISSON._replace(title="Negative binomial regression")
    absorbs = False

    @property
    def is_poisson(self) -> bool:
        """Whether ``alpha`` is as near to zero as it can be told to be."""
        return self.alpha <= _LEAST_ALPHA

    def variances(self, means: Array) -> Array:
        return means + self.alpha * means**2

    @property
    def loss(self) -> Loss:
        return tweedie.NegativeBinomial(alpha=self.alpha)

    def size_derivatives(self, y: Array, scores: Array) -> Array:
        """Return the loss's first and second derivative in 1 / alpha, and the mixed one."""
        means, size = self.means(scores), 1 / self.alpha
        total = size + means
        second = polygamma(1, size) - polygamma(1, y + size) - means / (size * total)
        first = _size_gradients(y, means, size)
        return np.array([first, second + (means - y) / total**2, means * (means - y) / total**2])

    def refitted(self, y: Array, scores: Array, weight: Array) -> Self:
        means = self.means(scores)

        def slope(log_alpha: float) -> float:
            return float(weight @ _size_gradients(y, means, np.exp(-log_alpha)))

        # Rounding hides the slope near Poisson's law. This is its limit there, times a constant.
        if weight @ ((y - means) ** 2 - y) <= 0:
            return replace(self, alpha=_LEAST_ALPHA)
        high = np.log(_MOST_ALPHA)
        for low in np.log(10.0 ** np.arange(1, np.log10(_LEAST_ALPHA), -1)):
            if slope(low) > 0:
                return replace(self, alpha=np.exp(optimize.brentq(slope, low, high, xtol=1e-13)))
            high = low
        return replace(self, alpha=_LEAST_ALPHA)

    def log_likelihood(self, y: Array, scores: Array, weight: Array, dispersion: float) -> float:
        if self.is_poisson:
            return super().log_likelihood(y, scores, weight, dispersion)
        means, size = self.means(scores), 1 / self.alpha
        ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        return float(
            weight @ (ways + xlogy(y, means / (size + means)) - size * np.log1p(means / size))
        )


def _size_gradients(y: Array, means: Array, size: float) -> Array:
    return digamma(size) - digamma(y + size) + np.log1p(means / size) + (y - means) / (size + means)


class Binomial(Family):
    """Outcomes of 0 or 1, or shares of as many trials as each row's weight."""

    traits, ratio = statistics.BINOMIAL, "odds ratio"
    absorbs = False

    @property
    def loss(self) -> Loss:
        return classification.Binomial()

    def slopes(self, means: Array) -> Array:
        return means * (1 - means)

    def variances(self, means: Array) -> Array:
        return means * (1 - means)

    def start(self, y: Array, mean: float) -> Array:
        return logit((y + 0.5) / 2)

    def boundaries(self, y: Array) -> Array:
        return np.where(y == 1, 1.0, np.where(y == 0, -1.0, 0.0))

    def log_likelihood(self, y: Array, scores: Array, weight: Array, dispersion: float) -> float:
        ways = gammaln(weight + 1) - gammaln(weight * y + 1) - gammaln(weight * (1 - y) + 1)
        saturated = xlogy(y, y) + xlogy(1 - y, 1 - y)
        return float(ways.sum() + weight @ (saturated - self.half_deviances(y, scores)))


FAMILIES = {
    "gaussian": Family(),
    "binomial": Binomial(),
    "poisson": Poisson(),
    "negative-binomial": NegativeBinomial(),
    "gamma": Gamma(),
}


def family_called(name: str) -> Family:
    """Return a family by its name, in which a space or an underscore may stand for the hyphen."""
    name = str(name).lower().replace("_", "-").replace(" ", "-")
    check_choice("family", name, FAMILIES)
    return FAMILIES[name]
