"""Turn a classifier's scores into probabilities, by what they meant on held-out rows.

    probabilities = softmax(slope · scores + offsets)

With two classes this is Platt's (1999) sigmoid. With no offsets it is temperature scaling (Guo,
Pleiss, Sun and Weinberger, 2017).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from manifit._core.stored import stored
from manifit._runtime.arrays import Array

_LEAST_SLOPE = 1e-3  # Scores that rank the classes backwards by chance are given almost no say.


@dataclass(frozen=True)
class Calibration:
    """A map from scores, which have a column for each class, to probabilities."""

    slope: float
    offsets: Array

    _stored = stored("slope", "offsets")

    def probabilities(self, scores: Array) -> Array:
        """Return each class's probability."""
        return softmax(self.slope * scores + self.offsets, axis=1)

    @classmethod
    def fit(cls, scores: Array, codes: Array, weight: Array, offsets: bool) -> "Calibration":
        """Minimise the log loss by Newton's method.

        The labels are smoothed as if about two rows had the wrong one. That keeps the slope finite
        when the scores make no mistake.
        """
        classes, weight = scores.shape[1], weight / weight.mean()
        totals = np.bincount(codes, weight, classes)
        doubt = (2 / classes / (totals + 2))[codes, None]
        wanted = np.where(codes[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))
        prior = np.log(totals + 1) if offsets else np.zeros(classes)
        free = slice(None) if offsets else slice(1)

        def loss(coef: Array) -> float:
            return -weight @ (wanted * log_softmax(coef[0] * scores + coef[1:], axis=1)).sum(axis=1)

        coef = np.append(0.0, prior)
        for _ in range(100):
            p = cls(coef[0], coef[1:]).probabilities(scores)
            centred, weighted = scores - (p * scores).sum(axis=1)[:, None], weight[:, None] * p
            errors = weighted - weight[:, None] * wanted
            gradient = np.append(np.sum(errors * centred), errors.sum(axis=0))
            hessian = np.diag(np.append(np.sum(weighted * centred**2), weighted.sum(axis=0)) + 1e-9)
            hessian[1:, 1:] -= weighted.T @ p
            hessian[0, 1:] = hessian[1:, 0] = (weighted * centred).sum(axis=0)
            step = np.zeros(classes + 1)
            step[free] = np.linalg.solve(hessian[free, free], gradient[free])
            if step @ gradient < 1e-10 * len(scores):
                break
            current = loss(coef)
            while loss(coef - step) > current:
                step /= 2
            coef -= step
        return cls(float(coef[0]), coef[1:]) if coef[0] > _LEAST_SLOPE else cls(_LEAST_SLOPE, prior)
