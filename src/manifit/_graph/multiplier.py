"""Products of a sparse matrix with a few vectors.

The vectors are *packed*: interleaved, in a multiple of four columns, so that an edge fetches its
entry of every vector from one place in memory.
"""

import numpy as np

from manifit._graph.eigen import Operator
from manifit._rows.storage import storage_of
from manifit._runtime.arrays import Array, Matrix, read_only
from manifit._runtime.jit import kernel
from manifit._runtime.simd import aligned_zeros, load, prefetch, store, zeros
from manifit._runtime.threads import parallel_spans

_BLOCK_EDGES, _BLOCK_ROWS = 250_000, 1 << 16
_RUN = 4
_AHEAD = 24  # edges


class Workspace:
    """Packed arrays that are kept between calls, since new memory is slow to touch first."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[str, int, int], Array] = {}

    def __call__(self, name: str, rows: int, width: int) -> Array:
        """Return the array of this name and shape, which holds whatever was last written to it."""
        if (key := (name, rows, width)) not in self._arrays:
            self._arrays[key] = aligned_zeros((rows, width))
        return self._arrays[key]


class PackedMatrix:
    """A float64 CSR matrix A, which multiplies packed vectors."""

    def __init__(self, A: Matrix) -> None:
        self._csr, self._n = storage_of(A), A.shape[0]
        self._span = max(1, _BLOCK_EDGES * self._n // max(A.nnz, 1))

    def __call__(
        self, x: Array, out: Array, times: float = 1, shift: float = 0, plus: Array | None = None
    ) -> Array:
        """Write ``(times · A + shift · I) x + plus`` to ``out``, which may be ``plus`` itself."""
        terms = float(times), float(shift), out[:0] if plus is None else plus
        parallel_spans(_multiply, self._n, self._span, self._csr, x, terms, out)
        return out


def on_rows(operator: Operator) -> Operator:
    """Turn an operator on packed vectors into one on the rows of a block."""
    space = Workspace()

    def apply(block: Array) -> Array:
        count, n = block.shape
        x = space("x", n, -(-count // _RUN) * _RUN)
        parallel_spans(_pack, n, _BLOCK_ROWS, read_only(np.asarray(block, np.float64)), x)
        image = operator(x)
        result = np.empty((count, len(image)))
        parallel_spans(_unpack, len(image), _BLOCK_ROWS, image, result)
        return result

    return apply


def multiplier(A: Matrix) -> Operator:
    """Return a function that applies the float64 CSR matrix ``A`` to each row of a block."""
    matrix, space, n = PackedMatrix(A), Workspace(), A.shape[0]
    return on_rows(lambda x: matrix(x, space("image", n, x.shape[1])))


@kernel
def _pack(start: int, stop: int, block: Array, packed: Array) -> None:
    """Interleave the vectors as columns of ``packed``. Spare columns repeat the last."""
    for j in range(np.uint64(start), np.uint64(stop)):
        for k in range(packed.shape[1]):
            packed[j, k] = block[np.uint64(min(k, len(block) - 1)), j]


@kernel
def _unpack(start: int, stop: int, packed: Array, block: Array) -> None:
    for first in range(start, stop, 256):  # These rows stay in the first-level cache.
        for k in range(len(block)):
            for j in range(np.uint64(first), np.uint64(min(first + 256, stop))):
                block[k, j] = packed[j, k]


@kernel
def _multiply(
    start: int,
    stop: int,
    csr: tuple[Array, ...],
    x: Array,
    terms: tuple[float, float, Array],
    out: Array,
) -> None:
    values, columns, starts = csr
    (times, shift, plus), width, last = terms, x.shape[1], np.uint64(len(columns) - 1)
    for i in range(start, stop):
        for first in range(0, width, 3 * _RUN):
            # Three runs are summed at once. Those past the end repeat the last.
            second, third = min(first + _RUN, width - _RUN), min(first + 2 * _RUN, width - _RUN)
            a = b = c = zeros(x, _RUN)
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                row, ahead = width * columns[at], width * columns[min(at + np.uint64(_AHEAD), last)]
                prefetch(x, ahead + first)
                a += load(x, row + first, _RUN) * values[at]
                if second > first:
                    prefetch(x, ahead + third)
                    b += load(x, row + second, _RUN) * values[at]
                    c += load(x, row + third, _RUN) * values[at]
            for run, sums in enumerate((a, b, c)):
                if first + run * _RUN < width:
                    place, result = i * width + first + run * _RUN, sums * times
                    if shift:
                        result += load(x, place, _RUN) * shift
                    if len(plus):
                        result += load(plus, place, _RUN)
                    store(out, place, result)
