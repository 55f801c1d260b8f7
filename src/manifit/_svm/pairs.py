"""One against one: a problem for each pair of classes, and the pairs' scores put together.

Pairs are always in the order (0, 1), (0, 2), ..., (1, 2), ..., and a positive score favours the
first class of its pair.
"""

import threading
from collections.abc import Callable
from itertools import combinations
from typing import TypeVar

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel
from manifit._runtime.threads import parallel_map, serial_blas, thread_count, use_threads
from manifit._svm.matrix import SMALL_ROWS, KernelMatrix, Submatrix

Result = TypeVar("Result")
Pair = tuple[int, int]

# A pair with fewer rows spends most of its time in Python, so threads would not speed it up.
_MIN_THREADED_ROWS = 350
_SIGNS = np.array([1.0, -1.0])


def class_groups(codes: Array, weight: Array) -> list[Array]:
    """Return, for each class, the indices of its rows that have any weight."""
    rows = np.flatnonzero(weight > 0)
    by_class = rows[np.argsort(codes[rows], kind="stable")]
    return np.split(by_class, np.cumsum(np.bincount(codes[rows]))[:-1])


def map_pairs(matrix: KernelMatrix, work: Callable[[Submatrix, Array], Result]) -> list[Result]:
    """Return ``work(submatrix, signs)`` for each pair. The first class's rows have the sign +1.

    Pairs run side by side on threads, and those that share a cache do so as their classes allow.
    Large pairs that are too few to fill the threads run in turn, and each spreads its own work.
    """
    sizes = [len(group) for group in matrix.groups]
    pairs = {(a, b): sizes[a] + sizes[b] for a, b in combinations(range(len(sizes)), 2)}

    def run(pair: Pair, thread_share: Callable[[], int] | None = None) -> Result:
        submatrix = matrix.of_pair(pair)
        submatrix.thread_share = thread_share
        result = work(submatrix, _SIGNS.repeat([sizes[pair[0]], sizes[pair[1]]]))
        submatrix.release()
        return result

    sharing, threaded, fills_threads = [], [], len(pairs) >= thread_count()
    for pair, rows in pairs.items():
        if callable(matrix.kernel.kind) or rows <= _MIN_THREADED_ROWS:
            continue  # The user's function may not be thread-safe.
        if matrix.shares_cache(rows):
            sharing.append(pair)
        elif fills_threads or rows <= SMALL_ROWS or matrix.is_held(rows):
            threaded.append(pair)
    threaded.sort(key=lambda pair: -pairs[pair])
    # This makes the rounds of a tournament, in each of which no class has two pairs.
    sharing.sort(key=lambda pair: sum(pair) % len(sizes))
    with serial_blas():
        if len(pairs) > 1:
            matrix.share_among_small_pairs()
        done = dict(zip(threaded, parallel_map(run, threaded), strict=True))
        if sharing and len(sizes) > 3:  # Any two pairs of three classes have one in common.
            done |= _map_disjoint_pairs(run, sharing, len(sizes))
        return [done[pair] if pair in done else run(pair) for pair in pairs]


def _map_disjoint_pairs(
    run: Callable[[Pair, Callable[[], int]], Result], pairs: list[Pair], n_classes: int
) -> dict[Pair, Result]:
    """Run pairs side by side, each as soon as the earlier pairs of both its classes have ended.

    So each class's cache goes through the same states on any number of threads. ``run`` also gets
    a function that divides the threads among the pairs that are running at that moment.
    """
    unfinished, changed, threads = list(pairs), threading.Condition(), thread_count()
    running: set[Pair] = set()
    results: dict[Pair, Result] = {}
    failed = threading.Event()

    def first_ready() -> Pair | None:
        busy: set[int] = set()
        for pair in unfinished:
            if pair not in running and busy.isdisjoint(pair):
                return pair
            busy.update(pair)
        return None

    def claim() -> Pair | None:
        """Wait for a pair that can start, or return None once another thread has failed."""
        with changed:
            while not failed.is_set():
                if (pair := first_ready()) is not None:
                    running.add(pair)
                    return pair
                changed.wait(0.1)  # On Windows, Ctrl-C is only noticed between two waits.
        return None

    def run_next(_: int) -> None:
        try:
            if (pair := claim()) is not None:
                results[pair] = run(pair, lambda: threads // len(running))
                with changed:
                    running.remove(pair)
                    unfinished.remove(pair)
                    changed.notify_all()
        except BaseException:  # Ctrl-C may come anywhere, and no thread must wait for this one.
            failed.set()
            raise

    with use_threads(min(threads, n_classes // 2)):
        parallel_map(run_next, range(len(pairs)))
    return results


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
