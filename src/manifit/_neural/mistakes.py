"""Rosenblatt's mistake-driven rule, for several outputs that each take one class against the rest.

    on a row with  sign · (w·x + b) ≤ 0:   w += rate · sign · x,   b += rate · sign

The sign is +1 for a row of the output's class, and otherwise -1. Each thread takes a group of
outputs, and reads the rows once an epoch for all of them. An output's weights are one row of a
matrix, with b last. ``Perceptron`` decides when to stop.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from manifit._rows.storage import Storage, add, fetch, storage_of
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import LANES, aligned_zeros, load, prefetch, total, widen, zeros
from manifit._runtime.threads import parallel_map, spans, thread_count

# Threads are used only if X has more values than this.
_MIN_THREADED_VALUES = 1 << 18
# A kernel returns to Python after about this many products, so that a fit can be interrupted.
_WORK_PER_CALL = 1 << 27
_VECTOR = LANES // 2  # float64 values in a vector register
# Each output's numbers start on a cache line of this many, so that no two threads share a line.
_LINE = 8
# The columns of an output's tallies. A run is a sequence of rows with no mistake.
_LOSS, _RUN_START, _LONGEST_RUN = range(3)


class Examples(NamedTuple):
    """The training rows, their class numbers, and each row's learning rates."""

    storage: Storage
    codes: Array
    positive_rates: Array  # for the output of the row's own class
    negative_rates: Array  # for the other outputs


def padded(weights: Array) -> Array:
    """Return a copy whose rows start on cache lines, with zeros between the weights and b."""
    wide = aligned_zeros((len(weights), -(-weights.shape[1] // _LINE) * _LINE))
    wide[:, : weights.shape[1] - 1] = weights[:, :-1]
    wide[:, -1] = weights[:, -1]
    return wide


class PerceptronTrainer:
    """The outputs of a perceptron in training.

    ``rates`` are the last three fields of ``Examples``. ``penalty`` is the L1 and the L2 shrinkage
    for each row that is seen. ``state`` gives these attributes, which are copied:

    - ``weights``, the current ones, which are kept padded;
    - ``correction``, the sum of each change in the weights times the rows seen before it. The mean
      of the weights over time is ``weights - correction / rows_seen``. It has no rows unless that
      mean is wanted;
    - ``rows_seen``, a count for each output.
    """

    def __init__(
        self,
        X: Matrix,
        rates: tuple[Array, Array, Array],
        state: tuple[Array, Array, Array],
        fit_intercept: bool,
        penalty: tuple[float, float],
    ) -> None:
        n_rows, self._n_columns = X.shape
        self.examples = Examples(storage_of(X), *rates)
        weights, correction, rows_seen = state
        self.weights, self.correction = padded(weights), padded(correction)
        self.rows_seen = rows_seen.copy()
        self._values_per_row = max(len(self.examples.storage[0]) // n_rows, 1)
        # Shrinking touches every weight, so with sparse rows it is done once for several of them.
        shrink_every = max(self._n_columns // self._values_per_row, 1)
        self._settings = *penalty, shrink_every, float(fit_intercept)
        is_large = self._values_per_row * n_rows > _MIN_THREADED_VALUES
        self._threads = thread_count() if is_large else 1

    def unpadded(self, weights: Array) -> Array:
        """Return padded weights in the form that the constructor takes."""
        return np.column_stack([weights[:, : self._n_columns], weights[:, -1]])

    def _groups(self, outputs: Array) -> list[Array]:
        """Return the outputs, divided among the threads."""
        count = min(self._threads, len(outputs))
        return [outputs[first::count].copy() for first in range(count)]

    def epoch(self, order: Array, outputs: Array, candidates: Array) -> tuple[Array, Array]:
        """Train the given ``outputs`` on the rows in ``order``.

        Return a mask of the mistakes, by output and position in ``order``, and each output's summed
        loss. If ``candidates`` has any rows, they receive the weights that had the longest run.
        """
        wrong = np.zeros((len(self.weights), len(order)), bool)
        tallies = aligned_zeros((len(self.weights), _LINE))
        state = self.weights, self.correction, self.rows_seen, candidates
        rows_per_call = _WORK_PER_CALL // (self._values_per_row * len(outputs)) + 1
        for span in spans(len(order), rows_per_call):
            common = tuple(self.examples), order, span, self._settings, state, (wrong, tallies)
            parallel_map(partial(_sweep, *common), self._groups(outputs))
        self.rows_seen[outputs] += len(order)
        return wrong, tallies[:, _LOSS]

    def errors(self, weights: Array, rows: Array, outputs: Array, enough: float = np.inf) -> Array:
        """Return each output's errors on ``rows``, in which a row counts for its learning rate.

        Only the given ``outputs`` are counted, and counting may stop once they exceed ``enough``.
        """
        errors = aligned_zeros((len(weights), _LINE))
        common = tuple(self.examples), weights, rows, float(enough), errors
        parallel_map(partial(_count_errors, *common), self._groups(outputs))
        return errors[:, 0]


class Pocket:
    """The weights that have made the fewest errors, of all that were tried (Gallant, 1990).

    After each epoch it tries the current weights, and the ``candidates`` that had the longest run
    of right answers. If it is not ``wanted``, it has no candidates and tries nothing.
    """

    def __init__(
        self, trainer: PerceptronTrainer, weights: Array, rows: Array, wanted: bool
    ) -> None:
        self._trainer, self._rows, self.weights = trainer, rows, weights
        self.candidates = (weights if wanted else weights[:0]).copy()
        self._errors = trainer.errors(weights, rows, np.arange(len(self.candidates)))

    def update(self, outputs: Array) -> None:
        """Try the last epoch's weights for these outputs, and keep any that are better."""
        if len(self.candidates) == 0:
            return
        for tried in (self.candidates, self._trainer.weights):
            errors = self._trainer.errors(tried, self._rows, outputs, self._errors[outputs].max())
            better = outputs[errors[outputs] < self._errors[outputs]]
            self.weights[better], self._errors[better] = tried[better], errors[better]


@subkernel
def _score_row(
    storage: Storage, i: int, upcoming: int, weights: Array, outputs: Array, scores: Array
) -> None:
    """Write each output's score for row ``i``, and prefetch the row ``upcoming``.

    ``scores`` needs four spare places, since the outputs are taken five at a time.
    """
    values, columns, starts = storage
    last, width = len(outputs) - 1, weights.shape[1]
    first, count, ahead = starts[i], starts[i + 1] - starts[i], starts[upcoming]
    # A dense row is read in whole vectors. Its remainder, or a sparse row, is read value by value.
    vectorised = 0 if len(columns) else count // _VECTOR * _VECTOR
    for g in range(0, len(outputs), 5):
        k0, k1, k2 = outputs[g], outputs[min(g + 1, last)], outputs[min(g + 2, last)]
        k3, k4 = outputs[min(g + 3, last)], outputs[min(g + 4, last)]
        s0 = s1 = s2 = s3 = s4 = zeros(weights, _VECTOR)
        for j in range(0, vectorised, _VECTOR):
            prefetch(values, ahead + j)
            x = widen(load(values, first + j, _VECTOR))
            s0 += x * load(weights, k0 * width + j, _VECTOR)
            if g < last:
                s1 += x * load(weights, k1 * width + j, _VECTOR)
                s2 += x * load(weights, k2 * width + j, _VECTOR)
                s3 += x * load(weights, k3 * width + j, _VECTOR)
                s4 += x * load(weights, k4 * width + j, _VECTOR)
        scores[g], scores[g + 1], scores[g + 2] = total(s0), total(s1), total(s2)
        scores[g + 3], scores[g + 4] = total(s3), total(s4)
    if vectorised == 0:
        fetch(storage, upcoming)
    for g in range(len(outputs)):
        k, rest = np.uint64(outputs[g]), 0.0
        for at in range(np.uint64(first + vectorised), np.uint64(first + count)):
            column = np.uint64(columns[at]) if len(columns) else at - np.uint64(first)
            rest += values[at] * weights[k, column]
        scores[g] += rest + weights[k, -1]


@kernel(allocates=True)
def _sweep(
    examples: tuple[Any, ...],
    order: Array,
    span: tuple[int, int],
    settings: tuple[float, float, int, float],
    state: tuple[Array, Array, Array, Array],
    out: tuple[Array, Array],
    outputs: Array,
) -> None:
    """Apply the rule to these ``outputs``, for each row in a ``span`` of ``order``."""
    storage, codes, positive_rates, negative_rates = examples
    l1, l2, shrink_every, intercept_input = settings  # That input is 1, or 0 with no intercept.
    weights, correction, rows_seen, candidates = state
    wrong, tallies = out
    scores = np.empty(len(outputs) + 4)
    first_class = 1 if len(weights) == 1 else 0  # A single output stands for the second class.
    for position in range(*span):
        i = order[position]
        _score_row(storage, i, order[min(position + 2, len(order) - 1)], weights, outputs, scores)
        for g, k in enumerate(outputs):
            if codes[i] == first_class + k:
                margin, rate = scores[g], positive_rates[i]
            else:
                margin, rate = -scores[g], -negative_rates[i]
            seen = rows_seen[k] + position
            if (l1 or l2) and seen % shrink_every == 0:
                threshold, factor = l1 * shrink_every, max(1 - l2, 0) ** shrink_every
                _shrink(weights[k], correction[k : k + 1], seen, threshold, factor)
            if margin > 0:
                continue
            if len(candidates) and position - tallies[k, _RUN_START] > tallies[k, _LONGEST_RUN]:
                tallies[k, _LONGEST_RUN] = position - tallies[k, _RUN_START]
                for j in range(weights.shape[1]):
                    candidates[k, j] = weights[k, j]
            wrong[k, position] = True
            tallies[k, _LOSS] -= margin
            tallies[k, _RUN_START] = position + 1
            add(storage, i, rate, weights[k])
            weights[k, -1] += rate * intercept_input
            if len(correction):
                add(storage, i, rate * seen, correction[k])
                correction[k, -1] += rate * seen * intercept_input


@subkernel
def _shrink(weights: Array, correction: Array, seen: int, threshold: float, factor: float) -> None:
    """Multiply one output's weights by ``factor``, and soft-threshold them. b is left alone."""
    for j in range(len(weights) - 1):
        shrunk = weights[j] * factor
        shrunk -= min(max(shrunk, -threshold), threshold)
        if len(correction):
            correction[0, j] += (shrunk - weights[j]) * seen
        weights[j] = shrunk


@kernel(allocates=True)
def _count_errors(
    examples: tuple[Any, ...],
    weights: Array,
    rows: Array,
    enough: float,
    errors: Array,
    outputs: Array,
) -> None:
    """Add each output's errors to the first column of ``errors``, until all exceed ``enough``."""
    storage, codes, positive_rates, negative_rates = examples
    scores = np.empty(len(outputs) + 4)
    first_class = 1 if len(weights) == 1 else 0
    for position, i in enumerate(rows):
        _score_row(storage, i, rows[min(position + 2, len(rows) - 1)], weights, outputs, scores)
        fewest = np.inf
        for g, k in enumerate(outputs):
            positive = codes[i] == first_class + k
            if (scores[g] > 0) != positive:
                errors[k, 0] += positive_rates[i] if positive else negative_rates[i]
            fewest = min(fewest, errors[k, 0])
        if fewest > enough:
            return
