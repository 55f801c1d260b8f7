"""From distances to the joint probabilities P that the map must reproduce.

Each row's Gaussian is widened until its entropy is log(perplexity). Then
``P = (C + Cᵀ) / 2n`` for the matrix C of those conditional probabilities.
"""

from typing import NamedTuple

import numpy as np

from manifit._core.arrays import Array
from manifit._core.jit import kernel, subkernel
from manifit._core.simd import LANES
from manifit._core.threads import parallel_spans, spans

_ROWS = 2048


class Affinities(NamedTuple):
    """``n P`` in CSR form. Rows are padded to whole vectors with zeros on the diagonal."""

    starts: Array
    columns: Array
    values: Array


def conditional_probabilities(distances: Array, perplexity: float) -> Array:
    """For each row of ascending distances, Gaussian weights that sum to 1."""
    probabilities = np.empty(distances.shape, np.float32)
    parallel_spans(_calibrate, len(distances), _ROWS, distances, np.log(perplexity), probabilities)
    return probabilities


def joint_probabilities(indices: Array, conditional: Array, order: Array) -> Affinities:
    """Symmetrise, and renumber the rows so that row ``order[i]`` comes i-th."""
    n, k = indices.shape
    position = np.empty(n, np.int32)
    position[order] = np.arange(n)
    slots = np.empty((n, k), np.int16 if k < 2**15 else np.int32)
    parallel_spans(_find_returns, n, _ROWS, order, indices, slots)
    lengths = np.full(n, k)
    for span in spans(n, 16 * _ROWS):
        _count_one_way(*span, indices, slots, position, lengths)
    starts = np.append(0, np.cumsum(-(-lengths // LANES) * LANES))
    joint = Affinities(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))
    edges = (order, position, indices, conditional, slots)
    parallel_spans(_fill_own, n, _ROWS, edges, tuple(joint))
    ends = starts[:-1] + k
    for span in spans(n, 16 * _ROWS):
        _fill_one_way(*span, edges, tuple(joint), ends)
    return joint


@subkernel
def _decay(x: np.float32) -> np.float32:
    """exp(-x) for x ≥ 0, to 1e-5, as the 64th power of a polynomial. Unlike exp, it vectorises."""
    t = np.float32(-1 / 64) * (x if x < np.float32(60) else np.float32(60))
    y = np.float32(1 / 120) + t * (np.float32(1 / 720) + t * np.float32(1 / 5040))
    y = np.float32(1 / 2) + t * (np.float32(1 / 6) + t * (np.float32(1 / 24) + t * y))
    y = np.float32(1) + t * (np.float32(1) + t * y)
    for _ in range(6):
        y *= y
    return y


@kernel
def _calibrate(start: int, stop: int, distances: Array, entropy: float, out: Array) -> None:
    """Newton's method on the log of each row's precision, kept inside a bracket."""
    k = distances.shape[1]
    gaps = np.empty(k, np.float32)
    for i in range(start, stop):
        # Squared distances beyond the nearest, in a unit of the row's own: the data's scale drops
        # out, and a far row still tells its neighbours apart.
        first = np.float64(distances[i, 0])
        middle = np.float64(distances[i, min(int(np.exp(entropy)), k - 1)])
        middle = middle if middle > first else np.float64(distances[i, k - 1])
        for j in range(k):
            gap = (distances[i, j] - first) / (middle - first) if middle > first else 0.0
            gaps[j] = min(gap * (distances[i, j] + first) / (middle + first + 1e-300), 1e15)
        row, log_precision, low, high = out[i], 1.0, -30.0, 30.0
        for _ in range(60):
            precision = np.float32(np.exp(log_precision))
            mass = mean = square = np.float32(0)
            for j in range(k):
                x = precision * gaps[j]
                x = x if x < np.float32(60) else np.float32(60)
                row[j] = _decay(x)
                mass, mean, square = mass + row[j], mean + row[j] * x, square + row[j] * x * x
            excess = np.log(mass) + mean / mass - entropy
            if abs(excess) < 2e-5 or high - low < 1e-5:
                break
            low, high = (log_precision, high) if excess > 0 else (low, log_precision)
            log_precision += min(max(excess / (square / mass - (mean / mass) ** 2 + 1e-6), -3), 3)
            if not low < log_precision < high:
                log_precision = (low + high) / 2
        for j in range(k):
            row[j] /= mass


@kernel
def _find_returns(start: int, stop: int, order: Array, indices: Array, slots: Array) -> None:
    """Where each edge's way back stands in its neighbour's list, or -1."""
    k = indices.shape[1]
    for at in range(start, stop):
        i = np.int32(order[at])
        for slot in range(k):
            theirs, found = indices[indices[i, slot]], np.int32(0)
            for other in range(k):
                found = np.int32(
                    found + (np.int32(other + 1) if theirs[other] == i else np.int32(0))
                )
            slots[i, slot] = found - 1


@kernel
def _count_one_way(
    start: int, stop: int, indices: Array, slots: Array, position: Array, lengths: Array
) -> None:
    for i in range(start, stop):
        for slot in range(indices.shape[1]):
            lengths[position[indices[i, slot]]] += slots[i, slot] < 0


@kernel
def _fill_own(start: int, stop: int, edges: tuple[Array, ...], joint: tuple[Array, ...]) -> None:
    order, position, indices, conditional, slots = edges
    starts, columns, values = joint
    k = indices.shape[1]
    for row in range(start, stop):
        i, at = order[row], starts[row]
        for slot in range(k):
            j, back = indices[i, slot], slots[i, slot]
            columns[at + slot] = position[j]
            values[at + slot] = (conditional[i, slot] + (back >= 0) * conditional[j, back]) / 2
        for spare in range(at + k, starts[row + 1]):
            columns[spare], values[spare] = row, 0


@kernel
def _fill_one_way(
    start: int, stop: int, edges: tuple[Array, ...], joint: tuple[Array, ...], ends: Array
) -> None:
    order, position, indices, conditional, slots = edges
    _, columns, values = joint
    for row in range(start, stop):
        i = order[row]
        for slot in range(indices.shape[1]):
            if slots[i, slot] < 0:
                other = position[indices[i, slot]]
                columns[ends[other]], values[ends[other]] = row, conditional[i, slot] / 2
                ends[other] += 1
