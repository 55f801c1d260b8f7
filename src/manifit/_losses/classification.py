"""The losses of classes: the log loss, and the squared hinge."""

import numpy as np
from scipy.special import expit, xlogy

from manifit._losses import kinds
from manifit._losses.base import Loss
from manifit._losses.kinds import KernelLoss
from manifit._losses.regression import Squared
from manifit._runtime.arrays import Array


class SquaredHinge(Squared):
    """The squared hinge, ``max(1 - sign·score, 0)²``. The sign is +1 where ``positive``, or -1."""

    def __init__(self, positive: Array) -> None:
        self._signs = np.where(positive, 1.0, -1.0)

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        shortfall = np.maximum(1 - self._signs * scores, 0)
        return shortfall[0] ** 2, -2 * self._signs * shortfall

    def curvature(self, scores: Array, y: Array) -> Array:
        return 2.0 * (self._signs * scores < 1)  # 2 inside the margin, and 0 outside


class LogLoss(Loss):
    """What the binary and the multinomial log loss share. ``y`` has the classes' codes."""

    def probabilities(self, scores: Array) -> Array:
        """Return the probabilities, with a row for each class."""
        raise NotImplementedError

    def scores_for(self, shares: Array) -> Array:
        """Return the scores that predict these shares of the classes."""
        raise NotImplementedError

    def best_constant(self, y: Array, weight: Array) -> Array:
        return self.scores_for(np.bincount(y, weight))

    def duality_gaps(self, losses: Array, shrink: float) -> Array:
        """Return each sample's part of the gap, at the dual point ``shrink · derivative``."""
        wrong = -np.expm1(-losses) * shrink  # the dual point's probability of a wrong class
        return xlogy(wrong, shrink) + xlogy(1 - wrong, 1 - wrong) + (1 - wrong) * losses


class BinaryLogistic(LogLoss):
    """The binary log loss, ``log(1 + exp(score)) - y·score``, for y of 0 or 1."""

    def for_kernel(self) -> KernelLoss:
        return kinds.LOGISTIC, 0.0, 0.0

    def means(self, scores: Array) -> Array:
        return expit(scores)

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        signs = 1.0 - 2.0 * y
        wrong_log_odds = scores * signs
        lesser_odds = np.exp(-np.abs(wrong_log_odds))
        derivatives = np.where(wrong_log_odds > 0, 1.0, lesser_odds) / (1 + lesser_odds) * signs
        return (np.log1p(lesser_odds) + np.maximum(wrong_log_odds, 0))[0], derivatives

    def curvature(self, scores: Array, y: Array) -> Array:
        lesser_odds = np.exp(-np.abs(scores))
        return lesser_odds / (1 + lesser_odds) ** 2

    def probabilities(self, scores: Array) -> Array:
        return Multinomial(2).probabilities(np.vstack([np.zeros_like(scores), scores]))

    def scores_for(self, shares: Array) -> Array:
        return np.log(shares[1:] / shares[0])


class Binomial(BinaryLogistic):
    """Half the binomial deviance: the log loss of a ``y`` that may be any share from 0 to 1."""

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        if_one = super().evaluate(scores, np.ones(1))
        if_zero = super().evaluate(scores, np.zeros(1))
        losses, derivatives = (y * a + (1 - y) * b for a, b in zip(if_one, if_zero, strict=True))
        return losses + xlogy(y, y) + xlogy(1 - y, 1 - y), derivatives

    def out_of_range(self, y: Array) -> tuple[int, str] | None:
        bad = (y < 0) | (y > 1)
        return (int(bad.argmax()), "a binomial outcome is from 0 to 1") if bad.any() else None


class Multinomial(LogLoss):
    """The log loss ``log Σ exp(scores) - scores[y]``, which ignores a shift of all the scores."""

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes

    def for_kernel(self) -> KernelLoss:
        return kinds.SOFTMAX, 0.0, 0.0

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        true_class = y, np.arange(len(y))
        shifted = scores - scores.max(axis=0)
        derivatives = np.exp(shifted)
        right = derivatives[true_class]
        derivatives[true_class] = 0
        wrong = derivatives.sum(axis=0)  # summed apart, so that a confident row keeps its digits
        derivatives[true_class] = -wrong
        derivatives /= right + wrong
        return np.log1p(wrong + (right - 1)) - shifted[true_class], derivatives

    def curvature(self, scores: Array, y: Array) -> Array:
        """Return the second derivative in each score. That in scores k and l is ``-p[k] p[l]``."""
        probabilities = self.probabilities(scores)
        return probabilities * (1 - probabilities)

    def probabilities(self, scores: Array) -> Array:
        odds = np.exp(scores - scores.max(axis=0))
        return odds / odds.sum(axis=0)

    def scores_for(self, shares: Array) -> Array:
        return np.log(shares) - np.log(shares).mean()


def logistic_loss(n_classes: int) -> LogLoss:
    """Return the log loss for this many classes."""
    return BinaryLogistic() if n_classes == 2 else Multinomial(n_classes)
