"""Losses of linear scores. Scores have a row for each output and a column for each sample."""

import numpy as np
from scipy.special import xlogy

from manifit._optim.tweedie import Tweedie
from manifit._runtime.arrays import Array


class Squared:
    """The squared error, ``(score - y)² / 2``."""

    n_outputs = 1

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """Return each sample's loss, and its derivative in the score."""
        derivatives = scores - y
        return derivatives[0] ** 2 / 2, derivatives

    def curvature(self, scores: Array, y: Array) -> Array:
        """Return the second derivative in each score."""
        return np.ones(scores.shape)

    def duality_gaps(self, losses: Array, shrink: float) -> Array:
        """Return each sample's part of the gap, at the dual point ``shrink · derivative``."""
        return (1 - shrink) ** 2 * losses


class SquaredHinge(Squared):
    """The squared hinge, ``max(1 - sign·score, 0)²``. The sign is +1 where ``positive``, or -1."""

    def __init__(self, positive: Array) -> None:
        self._signs = np.where(positive, 1.0, -1.0)

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """Return each sample's loss, and its derivative in the score."""
        shortfall = np.maximum(1 - self._signs * scores, 0)
        return shortfall[0] ** 2, -2 * self._signs * shortfall

    def curvature(self, scores: Array, y: Array) -> Array:
        """Return the second derivative in each score."""
        return 2.0 * (self._signs * scores < 1)  # 2 inside the margin, and 0 outside


class _LogLoss:
    """What the binary and the multinomial log loss share."""

    def duality_gaps(self, losses: Array, shrink: float) -> Array:
        """Return each sample's part of the gap, at the dual point ``shrink · derivative``."""
        wrong = -np.expm1(-losses) * shrink  # the dual point's probability of a wrong class
        return xlogy(wrong, shrink) + xlogy(1 - wrong, 1 - wrong) + (1 - wrong) * losses


class BinaryLogistic(_LogLoss):
    """The binary log loss, ``log(1 + exp(score)) - y·score``, for y of 0 or 1."""

    n_outputs = 1

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """Return each sample's loss, and its derivative in the score."""
        signs = 1.0 - 2.0 * y
        wrong_log_odds = scores * signs
        lesser_odds = np.exp(-np.abs(wrong_log_odds))
        derivatives = np.where(wrong_log_odds > 0, 1.0, lesser_odds) / (1 + lesser_odds) * signs
        return (np.log1p(lesser_odds) + np.maximum(wrong_log_odds, 0))[0], derivatives

    def curvature(self, scores: Array, y: Array) -> Array:
        """Return the second derivative in each score."""
        lesser_odds = np.exp(-np.abs(scores))
        return lesser_odds / (1 + lesser_odds) ** 2

    def probabilities(self, scores: Array) -> Array:
        """Return the probabilities, with a row for each class."""
        return Multinomial(2).probabilities(np.vstack([np.zeros_like(scores), scores]))

    def scores_for(self, shares: Array) -> Array:
        """Return the scores that predict these shares of the classes."""
        return np.log(shares[1:] / shares[0])


class Multinomial(_LogLoss):
    """The log loss ``log Σ exp(scores) - scores[y]``, which ignores a shift of all the scores."""

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """Return each sample's loss, and its derivative in each score."""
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
        """Return the probabilities, with a row for each class."""
        odds = np.exp(scores - scores.max(axis=0))
        return odds / odds.sum(axis=0)

    def scores_for(self, shares: Array) -> Array:
        """Return the scores that predict these shares of the classes."""
        return np.log(shares) - np.log(shares).mean()


LogLoss = BinaryLogistic | Multinomial
Loss = LogLoss | Tweedie


def logistic_loss(n_classes: int) -> LogLoss:
    """Return the log loss for this many classes."""
    return BinaryLogistic() if n_classes == 2 else Multinomial(n_classes)
