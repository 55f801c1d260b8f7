"""A data set as blocks of rows. Solvers see their data only through sums over these blocks."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.caching import cached_property
from manifit._runtime.threads import parallel_reduce, spans

Result = TypeVar("Result")

# A block stays in the last-level cache between the two products of a gradient, and is large
# enough that Python's share of the time is small.
_BLOCK_VALUES = 1 << 20
_MIN_ROWS, _MAX_ROWS = 512, 16_384
_MIN_BLOCKS = 8  # Fewer blocks would be shared unevenly among the threads.


class Block(NamedTuple):
    """Consecutive rows, with their targets and weights."""

    X: Matrix
    y: Array
    weight: Array


class PerRow(NamedTuple):
    """An argument of ``Rows.reduce`` that has a value for each row along its last axis.

    The function of a block is given only the values for that block's rows.
    """

    values: Array


def slice_per_row(args: Sequence[Any], start: int, stop: int) -> list[Any]:
    """Return the arguments, with each ``PerRow`` cut down to the rows from start to stop."""
    return [PerRow(a.values[..., start:stop]) if isinstance(a, PerRow) else a for a in args]


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    """Return ``X[start:stop]``, without the copy that SciPy would make of sparse rows."""
    if not sparse.issparse(X):
        return X[start:stop]
    first, last = X.indptr[start], X.indptr[stop]
    view = sparse.csr_array((stop - start, X.shape[1]), dtype=X.dtype)
    view.data, view.indices = X.data[first:last], X.indices[first:last]
    view.indptr = X.indptr[start : stop + 1] - first
    return view


def transposed(X: Matrix) -> Matrix:
    """Return ``X.T``, without the copy that SciPy would make of a ``row_range``."""
    if not sparse.issparse(X) or X.format != "csr":
        return X.T
    view = sparse.csc_array(X.shape[::-1], dtype=X.dtype)
    view.data, view.indices, view.indptr = X.data, X.indices, X.indptr
    return view


def dense(X: Matrix) -> Array:
    """Return a small matrix, or one block of a large one, as a dense array."""
    return X.toarray() if sparse.issparse(X) else X


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """Return one matrix with the rows of all the ``parts``, which are all dense or all sparse."""
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


class Rows(ABC):
    """Rows with targets and weights, in memory, in a file or on a cluster.

    A function of a block may run in another process, so it should capture nothing large. The
    attributes ``whole`` (all of X), ``y`` and ``weight`` bring every row into this process, so a
    solver avoids them if it can.
    """

    n_rows: int
    n_columns: int
    n_values: int  # The stored values, which leave out the zeros of sparse rows.
    n_outputs: int
    dtype: np.dtype
    is_sparse: bool
    in_memory: bool
    total_weight: float
    whole: Matrix
    y: Array
    weight: Array
    specimen: Block  # One row whose weight is positive.

    @abstractmethod
    def reduce(
        self,
        function: Callable[..., Result],
        *args: Any,
        combine: Callable[[Result, Result], Result] = operator.add,
        coarse: bool = False,
    ) -> Result:
        """Return ``function(block, *args)`` for all the blocks, combined in their order.

        By default the results are added. ``coarse`` asks for larger blocks, which suits work that
        returns a large result from each.
        """

    def stack(self, function: Callable[..., Array], *args: Any) -> Array:
        """Return the rows of ``function(block, *args)`` for all the blocks, as one matrix."""
        return stacked(self.reduce(_in_a_list, function, *args, combine=operator.iadd))

    def thinned(self, step: int) -> "HeldRows":
        """Return about one row in ``step``, in memory."""
        parts = self.reduce(_in_a_list, _every, step, combine=operator.iadd)
        return HeldRows(*map(stacked, zip(*parts, strict=True)))

    @cached_property
    def by_column(self) -> Matrix:
        """Sparse rows as one CSC matrix, for a solver that visits a column at a time."""
        return self.whole.tocsc()


def _every(block: Block, step: int) -> Block:
    return Block._make(values[::step] for values in block)


def _in_a_list(block: Block, function: Callable[..., Any], *args: Any) -> list[Any]:
    return [function(block, *args)]


class HeldRows(Rows):
    """Rows in memory. Their blocks depend on the data's size, never on the number of threads."""

    in_memory = True

    def __init__(self, X: Matrix, y: Array | None = None, weight: Array | None = None) -> None:
        self.whole, self.dtype, self.is_sparse = X, X.dtype, sparse.issparse(X)
        self.n_rows, self.n_columns = X.shape
        self.n_values = X.nnz if self.is_sparse else X.size
        self.y = np.empty((self.n_rows, 0)) if y is None else y
        self.weight = np.ones(self.n_rows) if weight is None else weight
        self.n_outputs, self.total_weight = math.prod(self.y.shape[1:]), float(self.weight.sum())
        self._original: HeldRows | None = None
        self._blocks: dict[bool, list[tuple[Block, int, int]]] = {}

    def _block(self, start: int, stop: int) -> Block:
        X = row_range(self.whole, start, stop)
        return Block(X, self.y[start:stop], self.weight[start:stop])

    def blocks(self, coarse: bool = False) -> list[tuple[Block, int, int]]:
        """Return each block, with the index of its first row and of the row after its last."""
        if coarse not in self._blocks:
            size = _BLOCK_VALUES * self.n_rows // max(self.n_values, 1)
            count = math.ceil(self.n_rows / min(max(size, _MIN_ROWS), _MAX_ROWS))
            if coarse:
                count = max(count // 4, min(count, _MIN_BLOCKS))
            # The blocks get nearly equal sizes, in multiples of 16 rows.
            size = max(math.ceil(self.n_rows / max(count, 1) / 16) * 16, 1)
            self._blocks[coarse] = [(self._block(a, b), a, b) for a, b in spans(self.n_rows, size)]
        return self._blocks[coarse]

    def reduce(
        self,
        function: Callable[..., Result],
        *args: Any,
        combine: Callable[[Result, Result], Result] = operator.add,
        coarse: bool = False,
    ) -> Result:
        """Compute the blocks' results on the pool's threads, and combine them in order."""

        def visit(item: tuple[Block, int, int]) -> Result:
            block, start, stop = item
            sliced = (a.values[..., start:stop] if isinstance(a, PerRow) else a for a in args)
            return function(block, *sliced)

        return parallel_reduce(visit, self.blocks(coarse), combine)

    @cached_property
    def specimen(self) -> Block:
        """The row with the largest weight."""
        at = int(self.weight.argmax())
        return self._block(at, at + 1)

    @cached_property
    def by_column(self) -> Matrix:
        """The rows as a CSC matrix, which the copies made by ``weighted`` share."""
        return self._original.by_column if self._original else self.whole.tocsc()

    def weighted(self, weight: Array) -> "HeldRows":
        """Return the same rows and targets with other weights."""
        other = HeldRows(self.whole, self.y, weight)
        other._original = self
        return other


def add_each(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add two tuples item by item. It combines blocks whose results are tuples of sums."""
    return tuple(a + b for a, b in zip(first, second, strict=True))
