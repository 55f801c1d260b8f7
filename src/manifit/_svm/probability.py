"""Class probabilities from the scores of a one-against-one classifier.

Each pair of classes gets a sigmoid, fitted to cross-validated scores (Platt, 1999). The pairs'
probabilities are then coupled into one for each class (Wu, Lin and Weng, 2004).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from manifit._runtime.arrays import Array
from manifit._runtime.threads import spans
from manifit._svm.solver import Solution

_FOLDS = 5
_MIN_PROBABILITY = 1e-7  # A pair's probability is kept this far from 0 and 1.
_MIN_SLOPE = 1e-3  # A sigmoid rises at least this steeply, for scores whose mean size is 1.


def held_out_scores(
    refit: Callable[[Array], Solution], fitted: Solution, signs: Array, shuffle_keys: Array
) -> Array:
    """Return each row's score from a fit without it. ``refit`` takes a mask of the rows to keep.

    Each class's rows are dealt to the folds in the order of their ``shuffle_keys``. A class's only
    row cannot be left out, and keeps its score from the whole fit. A weighted row is held out
    whole: spreading its repeats over the folds would score it with a model that has seen it.
    For the same reason, rows with one key share a fold.
    """
    fold = np.full(len(signs), -1)
    for members in (np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)):
        distinct, ranks = np.unique(shuffle_keys[members], return_inverse=True)
        if len(distinct) > 1:
            fold[members] = ranks % _FOLDS
    scores = fitted.scores.copy()
    for number in range(fold.max() + 1):
        scores[fold == number] = refit(fold != number).scores[fold == number]
    return scores


def fit_sigmoid(scores: Array, signs: Array, weight: Array, repeats: Array) -> tuple[float, float]:
    """Return A and B of ``P(+) = 1 / (1 + exp(A·score + B))``, found by Newton's method.

    ``weight`` is each row's part in the loss, and ``repeats`` is how many rows it stands for.

    The labels are smoothed as if each class had one more row of each label, which keeps A finite
    when the scores separate the classes. On few rows, held-out scores can rank the classes
    backwards by chance. The sigmoid is then made almost flat, at the classes' shares.
    """
    weight = weight / weight.mean()
    positive, negative = weight[signs > 0].sum(), weight[signs < 0].sum()
    # The extra row weighs as much as one repeat. Small sample weights, such as those that sum to
    # 1, do not mean that there are fewer rows.
    extra = 1 / max(repeats.mean(), 1)
    high, low = (positive + extra) / (positive + 2 * extra), extra / (negative + 2 * extra)
    labels = np.where(signs > 0, high, low)
    prior_log_odds = np.log((positive + extra) / (negative + extra))
    unit = float(np.average(np.abs(scores), weights=repeats)) or 1.0
    design = np.array([scores / unit, np.ones(len(scores))])

    def loss(coef: Array) -> float:
        log_odds = coef @ design
        return float(weight @ (np.logaddexp(0, log_odds) - labels * log_odds))

    coef = np.array([0, prior_log_odds])
    for _ in range(100):
        p = expit(coef @ design)
        gradient = design @ (weight * (p - labels))
        hessian = design * weight * p * (1 - p) @ design.T
        step = np.linalg.solve(hessian + 1e-10 * np.eye(2), gradient)
        if step @ gradient < 1e-12 * len(scores):
            break
        current_loss = loss(coef)
        while loss(coef - step) > current_loss:
            step /= 2
        coef -= step
    slope, intercept = coef if coef[0] >= _MIN_SLOPE else (_MIN_SLOPE, prior_log_odds)
    return -slope / unit, -intercept


def couple(pairwise: Array, n_classes: int) -> Array:
    """Return the class probabilities that agree best with those of the pairs.

    ``pairwise`` has a column for each pair, which holds the probability of its first class.
    """
    pairwise = pairwise.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    if n_classes == 2:
        return np.column_stack([pairwise, 1 - pairwise])
    first, second = np.triu_indices(n_classes, 1)
    diagonal = np.arange(n_classes)
    batches = []
    for start, stop in spans(len(pairwise), (1 << 20) // n_classes**2 + 1):
        # beats[row, a, b] is the probability of class a, given that the class is a or b.
        beats = np.zeros((stop - start, n_classes, n_classes))
        beats[:, first, second] = pairwise[start:stop]
        beats[:, second, first] = 1 - pairwise[start:stop]
        # Adding a matrix of ones leaves the constrained minimum alone, and makes this definite.
        system = 1 - beats * beats.mT
        system[:, diagonal, diagonal] += (beats**2).sum(axis=1)
        batches.append(np.linalg.solve(system, np.ones(n_classes)).clip(1e-300))
    unnormalised = np.concatenate(batches)
    return unnormalised / unnormalised.sum(axis=1, keepdims=True)
