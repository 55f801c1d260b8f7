"""One against one: a problem for each pair of classes, and the pairs' scores put together.

Pairs are always in the order (0, 1), (0, 2), ..., (1, 2), ..., and a positive score favours the
first class of its pair.
"""

from collections.abc import Callable
from itertools import combinations
from typing import TypeVar

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel
from manifit._runtime.threads import parallel_map, serial_blas, thread_count
from manifit._svm.matrix import SMALL_ROWS, KernelMatrix, Submatrix

Result = TypeVar("Result")

# A pair with fewer rows spends most of its time in Python, so threads would not speed it up.
_MIN_THREADED_ROWS = 350


def class_groups(codes: Array, weight: Array) -> list[Array]:
    """Return, for each class, the indices of its rows that have any weight."""
    rows = np.flatnonzero(weight > 0)
    by_class = rows[np.argsort(codes[rows], kind="stable")]
    return np.split(by_class, np.cumsum(np.bincount(codes[rows]))[:-1])


def map_pairs(matrix: KernelMatrix, work: Callable[[Submatrix, Array], Result]) -> list[Result]:
    """Return ``work(submatrix, signs)`` for each pair. The first class's rows have the sign +1.

    Pairs run side by side on threads, the largest first, unless they share a cache or are too few
    to fill the threads. Then they run one after another, and each spreads its own work.
    """
    sizes = [len(group) for group in matrix.groups]
    pairs = {(a, b): sizes[a] + sizes[b] for a, b in combinations(range(len(sizes)), 2)}

    def run(pair: tuple[int, int]) -> Result:
        submatrix = matrix.of_pair(pair)
        result = work(submatrix, np.repeat([1.0, -1.0], [sizes[group] for group in pair]))
        submatrix.release()
        return result

    most = SMALL_ROWS if matrix.is_cached or len(pairs) < thread_count() else np.inf
    threaded = []
    if not callable(matrix.kernel.kind):  # The user's function may not be thread-safe.
        threaded = [pair for pair, rows in pairs.items() if _MIN_THREADED_ROWS < rows <= most]
        threaded.sort(key=lambda pair: -pairs[pair])
    with serial_blas():
        if len(pairs) > 1:
            matrix.share_among_small_pairs()
        done = dict(zip(threaded, parallel_map(run, threaded), strict=True))
        return [done[pair] if pair in done else run(pair) for pair in pairs]


def stack_coefficients(coefs: list[Array], sizes: list[int]) -> Array:
    """Return the pairs' coefficients in LIBSVM's layout, given the size of each class.

    Each training row has a column, which holds its coefficient against each of the other classes.
    """
    starts = np.cumsum([0, *sizes]).tolist()
    result = np.zeros((len(sizes) - 1, starts[-1]))
    for (a, b), coef in zip(combinations(range(len(sizes)), 2), coefs, strict=True):
        result[b - 1, starts[a] : starts[a + 1]] = coef[: sizes[a]]
        result[a, starts[b] : starts[b + 1]] = coef[sizes[a] :]
    return result


def sums_by_pair(sums: Array) -> Array:
    """Return a row for each pair, where ``sums[a, k]`` is class a's sum against the k-th other."""
    a, b = np.triu_indices(len(sums), 1)
    return sums[a, b - 1] + sums[b, a]


def count_votes(scores: Array, n_classes: int) -> tuple[Array, Array]:
    """Return how many pairs each class wins, and the sum of the scores in its favour.

    ``scores`` has a column for each pair. A score of zero is a win for the second class.
    """
    votes = np.zeros((len(scores), n_classes), np.intp)
    confidence = np.zeros(votes.shape)
    _add_votes(np.ascontiguousarray(scores, np.float64), votes, confidence)
    return votes, confidence


@kernel(strict=True)
def _add_votes(scores: Array, votes: Array, confidence: Array) -> None:
    for row in range(len(scores)):
        pair = 0
        for a in range(votes.shape[1]):
            for b in range(a + 1, votes.shape[1]):
                score, pair = scores[row, pair], pair + 1
                votes[row, a] += score > 0
                votes[row, b] += not score > 0
                confidence[row, a] += score
                confidence[row, b] -= score


def class_scores(scores: Array, n_classes: int) -> Array:
    """Return each class's votes, plus a tie-breaker of under half a vote, as scikit-learn does."""
    votes, confidence = count_votes(scores, n_classes)
    return votes + confidence / (3 * (np.abs(confidence) + 1))
