"""From distances to the joint probabilities P that the map must reproduce.

Each row's Gaussian is widened until its entropy is log(perplexity). Then
``P = (C + Cᵀ) / 2n`` for the matrix C of those conditional probabilities.
"""

from typing import NamedTuple

import numpy as np

from manifit._graph.search import Neighbors
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import LANES, equal_to, load, lowest_bit, prefetch
from manifit._runtime.threads import parallel_spans, spans

_ROWS = 2048
_TINY = np.float32(1e-30)  # A minus sign marks a one-way edge, so its value must not be zero.
_SCAN = 32  # neighbours that are compared at once


class Affinities(NamedTuple):
    """``n P`` in CSR form. Rows are padded to whole vectors with zeros on the diagonal."""

    starts: Array
    columns: Array
    values: Array


def conditional_probabilities(distances: Array, perplexity: float) -> Array:
    """Return Gaussian weights that sum to 1, for each row of ascending distances."""
    probabilities = np.empty(distances.shape, np.float32)
    parallel_spans(_calibrate, len(distances), _ROWS, distances, np.log(perplexity), probabilities)
    return probabilities


def joint_probabilities(found: Neighbors, perplexity: float, order: Array) -> Affinities:
    """Return P, with the rows renumbered so that row ``order[i]`` comes i-th.

    The result's own arrays are the only large ones. They first hold C, with k entries a row, and
    then grow in place to take the one-way edges, which only the other end chose.
    """
    n, k = found.indices.shape
    position = np.empty(n, np.int32)
    position[order] = np.arange(n)
    # The search of the last row's neighbours reads past its end.
    columns, values = np.empty(n * k + _SCAN, np.int32), np.empty(n * k, np.float32)

    def fill(start: int, stop: int) -> None:
        rows, own = order[start:stop], slice(start * k, stop * k)
        position.take(found.indices[rows].ravel(), out=columns[own], mode="clip")
        conditional = values[own].reshape(-1, k)
        _calibrate(0, len(rows), found.distances[rows], np.log(perplexity), conditional)
        conditional *= -0.5  # Every edge counts as one-way until its reverse is found.
        np.minimum(conditional, -_TINY, out=conditional)

    parallel_spans(fill, n, _ROWS)
    parallel_spans(_join_mutual, n, _ROWS, k, columns, values)
    lengths = np.full(n, k)
    for span in spans(n, 16 * _ROWS):
        _count_one_way(*span, k, columns, values, lengths)
    starts = row_starts(lengths)
    columns.resize(starts[-1], refcheck=False)
    values.resize(starts[-1], refcheck=False)
    joint, ends = Affinities(starts, columns, values), starts[:-1] + k
    for span in reversed(spans(n, 16 * _ROWS)):
        _spread(*span, k, tuple(joint))
    for span in spans(n, 16 * _ROWS):
        _return_one_way(*span, k, tuple(joint), ends)
    return joint


def row_starts(lengths: Array) -> Array:
    """Return where each row starts, once padded to whole vectors. Offsets may pass 2³¹."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(-(-lengths // LANES) * LANES, dtype=np.int64, out=starts[1:])
    return starts


@subkernel
def _exp_minus(x: np.float32) -> np.float32:
    """Return exp(-x) for x ≥ 0, to within 1e-5.

    It is the 64th power of a polynomial, which vectorises as ``np.exp`` does not.
    """
    t = np.float32(-1 / 64) * (x if x < np.float32(60) else np.float32(60))
    y = np.float32(1 / 120) + t * (np.float32(1 / 720) + t * np.float32(1 / 5040))
    y = np.float32(1 / 2) + t * (np.float32(1 / 6) + t * (np.float32(1 / 24) + t * y))
    y = np.float32(1) + t * (np.float32(1) + t * y)
    for _ in range(6):
        y *= y
    return y


@kernel(allocates=True)
def _calibrate(start: int, stop: int, distances: Array, entropy: float, out: Array) -> None:
    """Write each row's Gaussian weights, at the precision that gives them this ``entropy``.

    Newton's method works on the log of the precision, and falls back on bisection if a step leaves
    the bracket. It stops when the entropy is within 2e-5, or the bracket is narrower than 1e-5.
    """
    k = distances.shape[1]
    excess_squares = np.empty(k, np.float32)
    for i in range(start, stop):
        # Squared distances beyond the nearest, in a unit of the row's own: the data's scale drops
        # out, and a far row still tells its neighbours apart.
        first = np.float64(distances[i, 0])
        middle = np.float64(distances[i, min(int(np.exp(entropy)), k - 1)])
        middle = middle if middle > first else np.float64(distances[i, k - 1])
        for j in range(k):
            gap = (distances[i, j] - first) / (middle - first) if middle > first else 0.0
            excess_squares[j] = min(
                gap * (distances[i, j] + first) / (middle + first + 1e-300), 1e15
            )
        row, log_precision, low, high = out[i], 1.0, -30.0, 30.0
        for _ in range(60):
            precision = np.float32(np.exp(log_precision))
            mass = mean = square = np.float32(0)
            for j in range(k):
                x = precision * excess_squares[j]
                x = x if x < np.float32(60) else np.float32(60)
                row[j] = _exp_minus(x)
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


@kernel(allocates=True)
def _join_mutual(start: int, stop: int, k: int, columns: Array, values: Array) -> None:
    """Give each edge that has a reverse the sum of their two values, and drop their minus signs.

    The pair's first row does both, so no two threads touch one entry. Which edges those are cannot
    be predicted, so they are listed without a branch: each is written, and the count may move on.
    """
    edges, reverses = np.empty(k + 1, np.int64), np.empty(k + 1, np.int64)
    for i in range(start, stop):
        n_later = n_mutual = 0
        for at in range(i * k, i * k + k):
            edges[np.uint64(n_later)] = at
            n_later += columns[np.uint64(at)] > i
        for entry in range(n_later):
            upcoming = np.int64(columns[edges[min(entry + 4, n_later - 1)]]) * k
            for line in range(0, k + 15, 16):
                prefetch(columns, upcoming + line)
            at, slot = edges[entry], k
            theirs = np.int64(columns[at]) * k
            for run in range(0, k, _SCAN):  # A match in the next row has a slot of k or more.
                matches = equal_to(load(columns, theirs + run, _SCAN), i)
                match = run + lowest_bit(matches | 1 << _SCAN)
                slot = min(slot, match + k * (matches == 0))
            edges[np.uint64(n_mutual)], reverses[np.uint64(n_mutual)] = at, theirs + slot
            n_mutual += slot < k
        for entry in range(n_mutual):
            forth, back = np.uint64(edges[entry]), np.uint64(reverses[entry])
            values[forth] = values[back] = -(values[forth] + values[back])


@kernel
def _count_one_way(
    start: int, stop: int, k: int, columns: Array, values: Array, lengths: Array
) -> None:
    """Add to ``lengths`` the one-way edges that end at each row."""
    for at in range(np.uint64(start * k), np.uint64(stop * k)):
        lengths[np.uint32(columns[at])] += values[at] < 0


@kernel
def _spread(start: int, stop: int, k: int, joint: tuple[Array, ...]) -> None:
    """Move each row to its final start and pad it, last first so that none is overwritten."""
    starts, columns, values = joint
    for i in range(stop - 1, start - 1, -1):
        for slot in range(k - 1, -1, -1):
            source, target = np.uint64(i * k + slot), np.uint64(starts[i] + slot)
            columns[target], values[target] = columns[source], values[source]
        for spare in range(np.uint64(starts[i] + k), np.uint64(starts[i + 1])):
            columns[spare], values[spare] = i, 0


@kernel(allocates=True)
def _return_one_way(start: int, stop: int, k: int, joint: tuple[Array, ...], ends: Array) -> None:
    """Unmark each one-way edge, and append its reverse to the row where it ends."""
    starts, columns, values = joint
    marked = np.empty(k + 1, np.uint64)
    for i in range(start, stop):
        n_marked = 0
        for at in range(np.uint64(starts[i]), np.uint64(starts[i] + k)):
            marked[np.uint64(n_marked)] = at
            n_marked += values[at] < 0
        for entry in range(n_marked):
            at = marked[entry]
            j, values[at] = np.uint32(columns[at]), -values[at]
            end = np.uint64(ends[j])
            columns[end], values[end] = i, values[at]
            ends[j] += 1
