"""From distances to the joint probabilities P that the map must reproduce.

Each row's Gaussian is widened until its entropy is log(perplexity). Then
``P = (C + Cᵀ) / 2n`` for the matrix C of those conditional probabilities.
"""

from typing import NamedTuple

import numpy as np

from manifit._graph.search import Neighbors
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import LANES, prefetch
from manifit._runtime.threads import parallel_spans, spans

_ROWS = 2048
_TINY = np.float32(1e-30)  # A minus sign marks a one-way edge, so its value must not be zero.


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
    columns, values = np.empty(n * k, np.int32), np.empty(n * k, np.float32)

    def fill(start: int, stop: int) -> None:
        rows, own = order[start:stop], slice(start * k, stop * k)
        columns[own] = position[found.indices[rows]].ravel()
        conditional = values[own].reshape(-1, k)
        _calibrate(0, len(rows), found.distances[rows], np.log(perplexity), conditional)

    parallel_spans(fill, n, _ROWS)
    parallel_spans(_mark_one_way, n, _ROWS, k, columns, values)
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


def strong_edges(joint: Affinities) -> Affinities:
    """Return each row's edges to the nearest third of its neighbours, to stand in for them all.

    A row's weights are scaled up halfway to its whole total, by the geometric mean.
    """
    n, shortest = len(joint.starts) - 1, int(np.diff(joint.starts).min())
    width = -(-shortest // (3 * LANES)) * LANES
    columns, values = np.empty(n * width, np.int32), np.empty(n * width, np.float32)
    strong = Affinities(np.arange(n + 1) * width, columns, values)
    parallel_spans(_copy_first_edges, n, 8 * _ROWS, tuple(joint), tuple(strong))
    return strong


@kernel
def _copy_first_edges(
    start: int, stop: int, joint: tuple[Array, ...], strong: tuple[Array, ...]
) -> None:
    (starts, columns, values), (new_starts, new_columns, new_values) = joint, strong
    for i in range(start, stop):
        row, width, whole, part = values[starts[i] : starts[i + 1]], new_starts[1], 0.0, 0.0
        for slot in range(len(row)):
            whole, part = whole + row[slot], part + row[slot] * (slot < width)
        for slot in range(width):
            new_columns[new_starts[i] + slot] = columns[starts[i] + slot]
            new_values[new_starts[i] + slot] = row[slot] * np.sqrt(whole / part)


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


@kernel
def _mark_one_way(start: int, stop: int, k: int, columns: Array, values: Array) -> None:
    """Give each edge and its reverse the mean of their two values.

    An edge with no reverse gets half its own value, with a minus sign to mark it.
    """
    for i in range(start, stop):
        for at in range(i * k, i * k + k):
            j, back = np.int64(columns[at]), np.int32(0)
            their_neighbors = columns[j * k : j * k + k]
            upcoming = np.int64(columns[min(at + 6, len(columns) - 1)]) * k
            for line in range(0, k + 15, 16):
                prefetch(columns, upcoming + line)
            for slot in range(k):
                back = np.int32(
                    back
                    + (np.int32(slot + 1) if their_neighbors[slot] == np.int32(i) else np.int32(0))
                )
            if not back:
                values[at] = -max(values[at] / 2, _TINY)
            elif i < j:  # The pair's first row does both, so no two threads touch one entry.
                values[at] = values[j * k + back - 1] = (values[at] + values[j * k + back - 1]) / 2


@kernel
def _count_one_way(
    start: int, stop: int, k: int, columns: Array, values: Array, lengths: Array
) -> None:
    """Add to ``lengths`` the one-way edges that end at each row."""
    for at in range(start * k, stop * k):
        lengths[columns[at]] += values[at] < 0


@kernel
def _spread(start: int, stop: int, k: int, joint: tuple[Array, ...]) -> None:
    """Move each row to its final start and pad it, last first so that none is overwritten."""
    starts, columns, values = joint
    for i in range(stop - 1, start - 1, -1):
        for slot in range(k - 1, -1, -1):
            columns[starts[i] + slot] = columns[i * k + slot]
            values[starts[i] + slot] = values[i * k + slot]
        for spare in range(starts[i] + k, starts[i + 1]):
            columns[spare], values[spare] = i, 0


@kernel
def _return_one_way(start: int, stop: int, k: int, joint: tuple[Array, ...], ends: Array) -> None:
    """Unmark each one-way edge, and append its reverse to the row where it ends."""
    starts, columns, values = joint
    for i in range(start, stop):
        for at in range(starts[i], starts[i] + k):
            if values[at] < 0:
                j, values[at] = columns[at], -values[at]
                columns[ends[j]], values[ends[j]] = i, values[at]
                ends[j] += 1
