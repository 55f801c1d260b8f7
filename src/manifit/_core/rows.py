"""A data set as blocks of rows. Solvers see their data only through sums over these blocks."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from manifit._core.arrays import Array, Matrix
from manifit._core.threads import parallel_map, parallel_reduce, spans

Result = TypeVar("Result")

# A block stays in the last-level cache between the two products of a gradient, and is large
# enough that Python's share of the time is small.
_BLOCK_VALUES = 1 << 20
_MIN_ROWS, _MAX_ROWS = 512, 16_384
_MIN_BLOCKS = 8  # Fewer would share badly among threads.


class Block(NamedTuple):
    """Consecutive rows, with their targets and weights, and their place among all the rows."""

    X: Matrix
    y: Array
    weight: Array
    span: slice


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    """``X[start:stop]`` without the copy that SciPy would make of sparse rows."""
    if not sparse.issparse(X):
        return X[start:stop]
    first, last = X.indptr[start], X.indptr[stop]
    view = sparse.csr_array((stop - start, X.shape[1]), dtype=X.dtype)
    view.data, view.indices = X.data[first:last], X.indices[first:last]
    view.indptr = X.indptr[start : stop + 1] - first
    return view


def dense(X: Matrix) -> Array:
    """A small matrix, or one block of a large one, as an array."""
    return X.toarray() if sparse.issparse(X) else X


class Rows:
    """Rows with optional targets and weights, cut into blocks that depend only on their shape."""

    def __init__(
        self, X: Matrix, y: Array | None = None, weight: Array | None = None, growth: int = 1
    ) -> None:
        self._X, self._y = X, y
        self._forms: dict[str, Matrix] = {}  # shared with reweighted copies
        self.n_rows, self.n_columns = X.shape
        self.dtype = X.dtype
        self.is_sparse = sparse.issparse(X)
        self.n_values = X.nnz if self.is_sparse else X.size
        y = np.empty((self.n_rows, 0)) if y is None else y
        weight = np.ones(self.n_rows) if weight is None else weight
        self.weight, self.total_weight = weight, float(weight.sum())
        size = _BLOCK_VALUES * self.n_rows // max(self.n_values, 1)
        count = math.ceil(self.n_rows / min(max(size, _MIN_ROWS), _MAX_ROWS))
        size = math.ceil(self.n_rows / max(count // growth, min(count, _MIN_BLOCKS), 1) / 16) * 16
        self.blocks = [
            Block(row_range(X, start, stop), y[start:stop], weight[start:stop], slice(start, stop))
            for start, stop in spans(self.n_rows, max(size, 1))
        ]

    def reduce(
        self,
        function: Callable[..., Result],
        *args: Any,
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """The sum of ``function(block, *args)`` over the blocks, or another combination."""
        return parallel_reduce(lambda block: function(block, *args), self.blocks, combine)

    def stack(self, function: Callable[..., Array], *args: Any) -> Array:
        """The rows of ``function(block, *args)``, block after block."""
        return np.concatenate(parallel_map(lambda block: function(block, *args), self.blocks))

    @property
    def whole(self) -> Matrix:
        """All the rows at once, for a solver that works among them."""
        return self._X

    def take(self, indices: Array) -> Matrix:
        """A few rows, as one matrix."""
        return self._X[indices]

    @property
    def by_column(self) -> Matrix:
        """Sparse rows as one CSC matrix, for a solver that visits a column at a time."""
        if "csc" not in self._forms:
            self._forms["csc"] = self._X.tocsc()
        return self._forms["csc"]

    def coarser(self) -> "Rows":
        """In larger blocks, for work that returns a large result from each."""
        return Rows(self._X, self._y, self.weight, 4)

    def weighted(self, weight: Array) -> "Rows":
        """The same rows, under other weights."""
        other = Rows(self._X, self._y, weight)
        other._forms = self._forms
        return other


def add_each(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Combine blocks whose results are tuples of sums."""
    return tuple(a + b for a, b in zip(first, second, strict=True))
