"""The rows that a network learns from, and how a kernel reads one."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manifit._rows.storage import Storage, fetch, storage_of
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import prefetch

_ROWS_AHEAD = 6  # Copying so many short rows takes about as long as a read from memory.


class Inputs(NamedTuple):
    """Dense or sparse rows, which the network sees as ``(x - shift) * scale``.

    If ``shift`` and ``scale`` are empty, it sees them as they are. Kernels take this as a plain
    tuple, and so read its fields by position.
    """

    storage: Storage
    shift: Array
    scale: Array
    is_sparse: bool

    @classmethod
    def of(cls, X: Matrix, shift: Any = (), scale: Any = ()) -> "Inputs":
        """Return the rows of ``X`` as inputs, without copying them."""
        shift, scale = (np.array(part, X.dtype) for part in np.broadcast_arrays(shift, scale))
        return cls(storage_of(X), shift, scale, sparse.issparse(X))

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        _, _, starts = self.storage
        return len(starts) - 1


@subkernel
def fetch_ahead(storage: Storage, order: Array, slot: int) -> None:
    """Prefetch for the rows that follow ``slot`` in ``order``, which the CPU cannot foresee.

    Where a row starts is fetched first, since its values cannot be asked for until that is known.
    """
    _, _, starts = storage
    prefetch(starts, order[min(slot + 2 * _ROWS_AHEAD, len(order) - 1)])
    fetch(storage, order[min(slot + _ROWS_AHEAD, len(order) - 1)])


@subkernel
def copy_row(inputs: tuple[Any, ...], row: int, out: Array) -> None:
    """Copy a row to the dense vector ``out``, without its shift and scale."""
    (values, columns, starts), _, _, is_sparse = inputs
    first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
    if is_sparse:
        for j in range(len(out)):
            out[j] = 0
        for at in range(first, last):
            out[np.uint32(columns[at])] = values[at]
    else:
        for j in range(last - first):
            out[j] = values[first + j]


@subkernel
def rescale(inputs: tuple[Any, ...], row: Array) -> None:
    """Apply the inputs' shift and scale to a copied row, in place."""
    _, shift, scale, _ = inputs
    for j in range(len(shift)):
        row[j] = (row[j] - shift[j]) * scale[j]
