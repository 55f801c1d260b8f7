"""The inner loops of a dense block's products with a few vectors, for a *stripe* of its rows.

A stripe stays in the second-level cache while it is multiplied by five vectors at a time, whose
sums stay in registers. Meanwhile the loops prefetch the rows that come next.

The arithmetic is in the type of the vectors. ``read`` brings the values of X to that type, and is
either ``widened`` or ``unchanged``.

A row is read in runs of equal length, so its last run overlaps the one before. Arrays that have a
value for each column are *padded* to match, with zeros for the columns that are read twice.
"""

from typing import Any

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import (
    LANES,
    aligned_zeros,
    join,
    lanes_in,
    load,
    prefetch,
    store,
    totals,
    widen,
    zeros,
)

_SCORE_BYTES = 4 * LANES  # A run is one register for the scores, and two for the combinations.
_SUM_BYTES = 2 * _SCORE_BYTES


def fewest_columns(dtype: Any) -> int:
    """Return the number of columns that X needs for products in this type."""
    return _SUM_BYTES // np.dtype(dtype).itemsize


def in_fives(count: int) -> int:
    """Return the number of rows that the results for ``count`` vectors take up."""
    return count + -count % 5


def packed_vectors(vectors: Array, dtype: Any) -> Array:
    """Return the padded vectors in the order that ``stripe_scores`` reads them.

    The axes are the group of five vectors, the run of columns, the vector and the column.
    """
    (count, d), run = vectors.shape, _SCORE_BYTES // np.dtype(dtype).itemsize
    padded, whole = np.zeros((in_fives(count), d + -d % run)), d - d % run
    padded[:count, :whole] = vectors[:, :whole]
    padded[:count, whole + -d % run :] = vectors[:, whole:]
    by_run = padded.reshape(len(padded) // 5, 5, -1, run).swapaxes(1, 2)
    packed = aligned_zeros(by_run.shape, dtype)
    packed[:] = by_run
    return packed


def padded_sums(count: int, n_columns: int, dtype: Any) -> Array:
    """Return the zeros to which ``stripe_combinations`` adds, for weights of this type."""
    return aligned_zeros((in_fives(count), n_columns + -n_columns % fewest_columns(dtype)))


def unpadded_sums(sums: Array, count: int, n_columns: int, dtype: Any) -> Array:
    """Return the ``padded_sums`` without their padding."""
    run = fewest_columns(dtype)
    whole = n_columns - n_columns % run
    return np.hstack([sums[:count, :whole], sums[:count, whole + -n_columns % run :]])


@subkernel
def widened(values: Any) -> Any:
    """Return the values in float64."""
    return widen(values)


@subkernel
def unchanged(values: Any) -> Any:
    """Return the values as they are."""
    return values


@subkernel
def stripe_scores(
    X: Array, read: Any, vectors: Array, count: int, result: Array, at: int, ahead: tuple[int, int]
) -> None:
    """Write the scores of ``count`` packed vectors to ``result``, from its column ``at``.

    After an odd number of rows, one more column is overwritten. ``ahead`` is the range of values
    to prefetch, counted from the start of X.
    """
    n, d = X.shape
    run, n_runs, stride = lanes_in(vectors, _SCORE_BYTES), vectors.shape[1], result.shape[1]
    prefetch_at, prefetch_end = ahead
    n_steps = len(vectors) * n_runs * ((n + 1) // 2)
    prefetch_step = (prefetch_end - prefetch_at + n_steps - 1) // n_steps
    for k in range(0, count, 5):
        for i in range(0, n, 2):
            row, next_row = i * d, min(i + 1, n - 1) * d
            s0 = s1 = s2 = s3 = s4 = join(zeros(vectors, run), zeros(vectors, run))
            column, position = 0, k * n_runs * run
            while True:  # LLVM would unroll a counted loop, and then run out of registers.
                prefetch(X, prefetch_at)
                x = join(read(load(X, row + column, run)), read(load(X, next_row + column, run)))
                s0 += x * _run_twice(vectors, position)
                if k + 1 < count:
                    s1 += x * _run_twice(vectors, position + run)
                    s2 += x * _run_twice(vectors, position + 2 * run)
                    s3 += x * _run_twice(vectors, position + 3 * run)
                    s4 += x * _run_twice(vectors, position + 4 * run)
                position, prefetch_at = position + 5 * run, prefetch_at + prefetch_step
                if column == d - run:
                    break
                column = min(column + run, d - run)
            out = k * stride + at + i
            store(result, out, widen(totals(s0, 2)))
            store(result, out + stride, widen(totals(s1, 2)))
            store(result, out + 2 * stride, widen(totals(s2, 2)))
            store(result, out + 3 * stride, widen(totals(s3, 2)))
            store(result, out + 4 * stride, widen(totals(s4, 2)))


@subkernel
def _run_twice(vectors: Array, at: int) -> Any:
    """Return a run of ``vectors`` twice over, to multiply the runs of two rows."""
    values = load(vectors, at, lanes_in(vectors, _SCORE_BYTES))
    return join(values, values)


@subkernel
def stripe_combinations(
    X: Array, read: Any, weights: Array, at: int, sums: Array, ahead: tuple[int, int]
) -> None:
    """Add ``weights[:, at : at + len(X)] @ X`` to ``sums``, which are float64.

    ``ahead`` is the range of values to prefetch, counted from the start of X.
    """
    n, d = X.shape
    run, width, count = lanes_in(weights, _SUM_BYTES), sums.shape[1], len(weights)
    prefetch_at, prefetch_end = ahead
    n_steps = len(sums) // 5 * n * (width // run)
    prefetch_step = (prefetch_end - prefetch_at + n_steps - 1) // n_steps
    for k in range(0, count, 5):
        # Rows past the end repeat the last one, which costs less than a second loop.
        w0, w1, w2 = weights[k], weights[min(k + 1, count - 1)], weights[min(k + 2, count - 1)]
        w3, w4 = weights[min(k + 3, count - 1)], weights[min(k + 4, count - 1)]
        for j in range(0, width, run):
            s0 = s1 = s2 = s3 = s4 = zeros(weights, run)
            position = min(j, d - run)
            for i in range(np.uint64(at), np.uint64(at + n)):
                prefetch(X, prefetch_at)
                x = read(load(X, position, run))
                position, prefetch_at = position + d, prefetch_at + prefetch_step
                s0 += x * w0[i]
                if k + 1 < count:
                    s1 += x * w1[i]
                    s2 += x * w2[i]
                    s3 += x * w3[i]
                    s4 += x * w4[i]
            out = k * width + j
            store(sums, out, load(sums, out, run) + widen(s0))
            store(sums, out + width, load(sums, out + width, run) + widen(s1))
            store(sums, out + 2 * width, load(sums, out + 2 * width, run) + widen(s2))
            store(sums, out + 3 * width, load(sums, out + 3 * width, run) + widen(s3))
            store(sums, out + 4 * width, load(sums, out + 4 * width, run) + widen(s4))
