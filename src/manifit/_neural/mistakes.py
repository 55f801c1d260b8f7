"""Rosenblatt's rule, for several outputs that each take one class against the rest.

    on a row with  sign · (w·x + b) ≤ 0:   w += rate · sign · x,   b += rate · sign

The rows are read once an epoch for a whole group of outputs. A row of weights ends with its b.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from manifit._core.arrays import Array, Matrix
from manifit._core.jit import kernel, subkernel
from manifit._core.storage import add, dot, fetch, storage_of
from manifit._core.threads import parallel_map, spans, thread_count

_THREAD_VALUES, _CALL_VALUES = 1 << 18, 1 << 25


class Examples(NamedTuple):
    """A row's rate is ``own`` for its class's output, and ``other`` for the rest."""

    storage: Any
    codes: Array
    own: Array
    other: Array


class Rule:
    """``weights`` is kept up in place, and so is ``lag`` if it has any rows.

    The lag is the sum of each change times the rows seen before it, so the mean of the weights
    over time is ``weights - lag / seen``. ``penalty`` is the L1 and L2 shrinkage for each row seen.
    """

    def __init__(
        self,
        X: Matrix,
        rates: tuple[Array, ...],
        state: tuple[Array, ...],
        intercept: bool,
        penalty: tuple[float, float],
    ) -> None:
        self.examples = Examples(storage_of(X), *rates)
        self.weights, self.lag, self.seen = state
        self._values = max(len(self.examples.storage[0]) // X.shape[0], 1)
        # Shrinking touches every weight, so for sparse rows it is saved up.
        self._shrinkage = *penalty, max(X.shape[1] // self._values, 1), float(intercept)
        self._threads = thread_count() if self._values * X.shape[0] > _THREAD_VALUES else 1

    def _groups(self, outputs: Array) -> list[Array]:
        return [
            outputs[first :: self._threads] for first in range(min(self._threads, len(outputs)))
        ]

    def epoch(self, order: Array, outputs: Array, pocket: Array) -> tuple[Array, Array]:
        """Where each output erred, and its summed loss.

        If ``pocket`` has any rows, they receive the weights with the longest run of right answers.
        """
        wrong = np.zeros((len(self.weights), len(order)), bool)
        tallies = np.zeros((len(self.weights), 8))  # a cache line for each
        state, found = (self.weights, self.lag, self.seen, pocket), (wrong, tallies)
        for start, stop in spans(len(order), _CALL_VALUES // (self._values * len(outputs)) + 1):
            common = tuple(self.examples), order, (start, stop), self._shrinkage, state, found
            parallel_map(partial(_sweep, *common), self._groups(outputs))
        self.seen[outputs] += len(order)
        return wrong, tallies[:, 0]

    def errors(self, weights: Array, rows: Array, outputs: Array, enough: float = np.inf) -> Array:
        """The rates of the rows that each output gets wrong, summed until they pass ``enough``."""
        found = np.zeros(len(weights))
        common = tuple(self.examples), weights, rows, float(enough), found
        parallel_map(partial(_count_errors, *common), self._groups(outputs))
        return found


@subkernel
def _margin(examples: tuple[Any, ...], i: int, weights: Array, k: int) -> tuple[float, float]:
    """And the signed rate. A single output stands for the second of two classes."""
    storage, codes, own, other = examples
    score = dot(storage, i, weights[k]) + weights[k, -1]
    return (score, own[i]) if codes[i] == k + (len(weights) == 1) else (-score, -other[i])


@kernel
def _sweep(
    examples: tuple[Any, ...],
    order: Array,
    span: tuple[int, int],
    shrinkage: tuple[float, float, int, float],
    state: tuple[Array, Array, Array, Array],
    found: tuple[Array, Array],
    outputs: Array,
) -> None:
    """A row of tallies is the loss, the present run's start, and the longest run."""
    (weights, lag, seen, pocket), (wrong, tallies), (l1, l2, stride, unit) = state, found, shrinkage
    for place in range(*span):
        i = order[place]
        fetch(examples[0], order[min(place + 1, len(order) - 1)])
        for k in outputs:
            margin, rate = _margin(examples, i, weights, k)
            before = seen[k] + place
            if (l1 or l2) and before % stride == 0:
                _shrink(weights[k], lag[k : k + 1], before, l1 * stride, max(1 - l2, 0) ** stride)
            if margin > 0:
                continue
            if len(pocket) and place - tallies[k, 1] > tallies[k, 2]:
                tallies[k, 2] = place - tallies[k, 1]
                for j in range(weights.shape[1]):
                    pocket[k, j] = weights[k, j]
            wrong[k, place], tallies[k, 0], tallies[k, 1] = True, tallies[k, 0] - margin, place + 1
            add(examples[0], i, rate, weights[k])
            weights[k, -1] += rate * unit
            if len(lag):
                add(examples[0], i, rate * before, lag[k])
                lag[k, -1] += rate * before * unit


@subkernel
def _shrink(weights: Array, lag: Array, before: int, cut: float, factor: float) -> None:
    for j in range(len(weights) - 1):
        shrunk = weights[j] * factor
        shrunk -= min(max(shrunk, -cut), cut)
        if len(lag):
            lag[0, j] += (shrunk - weights[j]) * before
        weights[j] = shrunk


@kernel
def _count_errors(
    examples: tuple[Any, ...],
    weights: Array,
    rows: Array,
    enough: float,
    found: Array,
    outputs: Array,
) -> None:
    sums, left = np.zeros(len(weights)), len(outputs)
    for i in rows:
        for k in outputs:
            if sums[k] <= enough:
                margin, rate = _margin(examples, i, weights, k)
                sums[k] += 0.0 if margin > 0 else abs(rate)
                left -= sums[k] > enough
        if not left:
            break
    for k in outputs:
        found[k] = sums[k]
