"""The kernel matrix of the training rows, computed on demand and cached in bounded memory.

Its columns are cut into blocks, one for each class, and each block has its own share of the cache.
A problem uses one or two blocks, so a row's values against its own class serve all of its pairs.
A pair of middling size keeps its own rows of K instead, and so needs nothing of the others.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import copy
from itertools import accumulate, combinations, pairwise
from typing import Any

import numpy as np

from manifit._runtime import short_products
from manifit._runtime.arrays import Array
from manifit._runtime.caching import cached_property
from manifit._runtime.simd import aligned_zeros
from manifit._runtime.threads import parallel_spans, use_threads
from manifit._svm import tiles
from manifit._svm.cache import CachedBlock
from manifit._svm.columns import Columns, DenseColumns, columns_of, padded_width
from manifit._svm.kernels import MAX_FLOAT32_ROUNDINGS, Kernel, Magnitude
from manifit._svm.quantised import QuantisedColumns, product_errors

SMALL_ROWS = 640  # A problem with up to this many rows holds its whole matrix, in float64.
# A pair with up to this many rows, and this many features in all of them, keeps its own rows of K.
# They are computed a few at a time, which is fast only while the features stay in the CPU's cache.
_MAX_HELD_ROWS, _MAX_HELD_FEATURES = 4096, 1 << 19
_MAX_SHARED_VALUES = 1 << 25  # Beyond this, small problems do not share one matrix.
# With up to this many features, computing a value is as fast as storing it and reading it back, so
# nothing is cached.
_FEW_FEATURES = 128
_PRECISIONS = np.int16, np.float32, np.float64


class KernelMatrix:
    """The kernel matrix of the rows of X that ``groups`` list, with a cache of ``megabytes``.

    It starts in float32 wherever that may be precise enough. Costly values of the RBF kernel start
    coarser still, from rows that are *quantised* to 16 bits.
    """

    def __init__(self, kernel: Kernel, X: Any, groups: list[Array], megabytes: float) -> None:
        self.kernel, self.X, self.groups = kernel, X, groups
        rows = np.concatenate(groups)
        self.layout = kernel.layout(X, rows)
        self.precision: Any = np.float64  # The features are multiplied in this type.
        self.is_cached = (
            kernel.is_user_supplied or self.layout.is_sparse or X.shape[1] > _FEW_FEATURES
        )
        if kernel.is_user_supplied:
            sample = rows[:: len(rows) // 64 + 1]
            largest = float(np.abs(self.among(sample, np.float64)).max())
            self.magnitude = Magnitude(largest, largest)
        else:
            self.magnitude = kernel.magnitude(X, rows, self.layout)
            largest, rounding, _ = self.magnitude
            in_range = 1e-20 < largest < 1e20 and 1e-20 < kernel.gamma < 1e20
            if in_range and rounding < MAX_FLOAT32_ROUNDINGS * largest:
                is_costly = self.is_cached and not self.layout.is_sparse
                quantises = is_costly and kernel.kind == "rbf" and short_products.IS_FAST
                self.precision = np.int16 if quantises else np.float32
        self._cache_bytes = megabytes * 2**20
        self._n_rows = int(rows.max()) + 1
        self._blocks: dict[int, CachedBlock] = {}
        self.whole: Array | None = None

    def share_among_small_pairs(self) -> None:
        """Compute all of the matrix in float64, as ``whole``, for small pairs of classes to copy.

        Nothing is done if it is too large, or has more values than they need between them.
        """
        rows, sizes = np.concatenate(self.groups), [len(group) for group in self.groups]
        needed = sum((a + b) ** 2 for a, b in combinations(sizes, 2) if a + b <= SMALL_ROWS)
        if len(rows) ** 2 <= min(needed, self._cache_bytes / 8, _MAX_SHARED_VALUES):
            self.whole = self.among(rows, np.float64)

    @cached_property
    def group_slices(self) -> list[slice]:
        """Where each group lies when the groups are laid end to end, as in ``whole``."""
        return [slice(*span) for span in pairwise(accumulate(map(len, self.groups), initial=0))]

    @property
    def is_quantised(self) -> bool:
        """Whether the values are computed from rows that are rounded to 16 bits."""
        return self.precision is np.int16

    @property
    def dtype(self) -> Any:
        """The type of the values."""
        return np.float32 if self.is_quantised else self.precision

    @property
    def rounding(self) -> float:
        """The likely size of the largest rounding error in a value."""
        return self.magnitude.rounding * float(np.finfo(self.dtype).epsneg)

    @property
    def has_used_float32(self) -> bool:
        """Whether a problem was large enough to be solved in float32."""
        largest = sum(sorted(map(len, self.groups))[-2:])
        return self.dtype == np.float32 and largest > SMALL_ROWS

    def of_pair(self, pair: tuple[int, int]) -> "Submatrix":
        """Return the part for two groups. It changes nothing here unless it ``shares_cache``."""
        a, b = (self.groups[group] for group in pair)
        n_rows = len(a) + len(b)
        if n_rows <= SMALL_ROWS:
            return Submatrix(self, pair)
        own = copy(self)  # The pair can then raise its precision, and leave that of the others.
        if self.shares_cache(n_rows):
            # A pair starts in the precision that earlier pairs of its classes have needed.
            needed = [self._blocks[group].precision for group in pair if group in self._blocks]
            own.precision = max([self.precision, *needed], key=_PRECISIONS.index)
            return Submatrix(own, pair)
        # With no cache to share, the two classes make one block, which is never quantised.
        own.groups, own._blocks, own.whole = [np.concatenate([a, b])], {}, None
        own.precision = self.dtype
        return (HeldSubmatrix if self.is_held(n_rows) else Submatrix)(own, (0,))

    def shares_cache(self, n_rows: int) -> bool:
        """Return whether a pair with so many rows uses the cache that all the pairs share."""
        return self.is_cached and n_rows > SMALL_ROWS and not self.is_held(n_rows)

    def is_held(self, n_rows: int) -> bool:
        """Return whether a pair with so many rows can keep every row of K that it computes."""
        if self.dtype != np.float32 or self.layout.is_sparse or n_rows > _MAX_HELD_ROWS:
            return False
        return n_rows * self.X.shape[1] <= _MAX_HELD_FEATURES and self.has_room_for(4 * n_rows**2)

    def raise_precision(self) -> None:
        """Go on in float32 if the rows were quantised, or else in float64."""
        self.precision = _PRECISIONS[_PRECISIONS.index(self.precision) + 1]

    def has_room_for(self, n_bytes: int) -> bool:
        """Return whether a problem may hold an array of this size, beside the cache."""
        return n_bytes <= self._cache_bytes / 4

    def columns(self, rows: Array, dtype: Any) -> Columns:
        """Return ``X[rows]``, prepared as columns with no cache. Int16 quantises them."""
        if dtype == np.int16:
            assert self.layout.origin is not None
            return QuantisedColumns(self.kernel, self.X, rows, self.layout.origin)
        return columns_of(self.kernel, self.X, rows, dtype, self.layout)

    def block(self, group: int) -> CachedBlock:
        """Return a group's block of columns, with its cache, in the present precision."""
        if group not in self._blocks or self._blocks[group].precision is not self.precision:
            columns = self.columns(self.groups[group], self.precision)
            n_bytes = self._cache_bytes / len(self.groups) if self.is_cached else 0.0
            self._blocks[group] = CachedBlock(columns, self.precision, self._n_rows, n_bytes)
        return self._blocks[group]

    def among(self, rows: Array, dtype: Any) -> Array:
        """Return the matrix between a few rows, padded on the right."""
        columns = self.columns(rows, dtype)
        result = aligned_zeros((len(rows), columns.width), columns.dtype)
        columns.write_square(self.X, rows, result)
        return result


class Submatrix:
    """The part of the matrix that one problem sees: that of one group of rows, or of two.

    A *position* is an index into ``rows``, which lists the rows of one group and then the other's.
    """

    def __init__(self, matrix: KernelMatrix, groups: tuple[int, ...]) -> None:
        self.matrix, self._groups = matrix, groups
        self.rows = np.concatenate([matrix.groups[group] for group in groups])
        self.sizes = [len(matrix.groups[group]) for group in groups]
        # Where problems run side by side, this says how many threads this one may use just now.
        self.thread_share: Callable[[], int] | None = None

    def own_threads(self) -> AbstractContextManager[None]:
        """Return the context for the next piece of work, which may use threads that are idle."""
        return use_threads(self.thread_share() if self.thread_share else None)

    @cached_property
    def whole(self) -> Array:
        """All of a small submatrix, in float64 and padded on the right."""
        shared = self.matrix.whole
        if shared is None:
            return self.matrix.among(self.rows, np.float64)
        a, b = (self.matrix.group_slices[group] for group in self._groups)
        split, n = self.sizes[0], len(self.rows)
        result = np.zeros((n, padded_width(n)))
        result[:split, :split], result[:split, split:n] = shared[a, a], shared[a, b]
        result[split:, :split], result[split:, split:n] = shared[b, a], shared[b, b]
        return result

    @cached_property
    def doubled(self) -> Array:
        """``whole`` repeated two by two, for a regression, which has two variables for each row."""
        n = len(self.rows)
        result = np.zeros((2 * n, padded_width(2 * n)))
        result[:n, :n] = result[:n, n : 2 * n] = self.whole[:, :n]
        result[n:] = result[:n]
        return result

    def product(self, beta: Array) -> Array:
        """Return ``K @ beta``, using the cache."""
        nonzero = np.flatnonzero(beta)
        parts = []
        for block in map(self.matrix.block, self._groups):
            sums = np.zeros(block.columns.width)
            block.add_product(self.matrix.X, self.rows[nonzero], beta[nonzero], sums)
            parts.append(sums[: block.columns.count])
        return np.concatenate(parts)

    def float64_product(self, beta: Array, positions: Array) -> Array:
        """Return ``(K @ beta)[positions]`` afresh, in float64. A position may repeat if β is 0."""
        X, rows = self.matrix.X, self.rows
        if not self.matrix.is_cached:
            nonzero = np.flatnonzero(beta)
            columns = self.matrix.columns(rows[positions], np.float64)
            return columns.product(X, rows[nonzero], beta[None, nonzero])[0]
        # Support vectors go first, since a costly value between two of them serves twice.
        order = np.argsort(beta[positions] == 0, kind="stable")
        leading = positions[order[: np.count_nonzero(beta[positions])]]
        others = np.setdiff1d(np.flatnonzero(beta), leading, assume_unique=True)
        columns = self.matrix.columns(rows[positions[order]], np.float64)
        result = np.empty(len(positions))
        result[order] = columns.leading_product(X, rows[leading], beta[leading])
        result[order] += columns.product(X, rows[others], beta[None, others])[0]
        return result

    def quantisation_errors(self, beta: Array, f: Array) -> Array:
        """Return the likely error at each position of ``f = K @ beta``, if rows are quantised."""
        parts: list[Any] = [self.matrix.block(group).columns for group in self._groups]
        units = np.concatenate([columns.units[: columns.count] for columns in parts])
        return product_errors(self.matrix.kernel.gamma, units, beta, f)

    def among(self, positions: Array) -> Array:
        """Return the matrix between a few positions, which must ascend if there are two groups.

        Costly values are copied from the cache where they can be.
        """
        matrix, rows = self.matrix, self.rows[positions]
        if not matrix.is_cached:
            return matrix.among(rows, matrix.dtype)
        blocks = [matrix.block(group) for group in self._groups]
        is_cached = np.all([block.slot_of[rows] >= 0 for block in blocks], axis=0)
        cached, missing = np.flatnonzero(is_cached), np.flatnonzero(~is_cached)
        result = aligned_zeros((len(rows), padded_width(len(rows))), matrix.dtype)
        first_column = start = 0
        for block, size in zip(blocks, self.sizes, strict=True):
            in_block = positions[(start <= positions) & (positions < start + size)] - start
            slots = block.slot_of[rows[cached]]
            arguments = block.values, slots, in_block, result, cached, first_column
            parallel_spans(tiles.copy_stored, len(cached), 128, *arguments)
            first_column += len(in_block)
            start += size
        if len(missing):
            tiles.fill_missing(result, missing, matrix.among(rows[missing], matrix.precision))
        return result

    def release(self) -> None:
        """Let the cache drop one class's rows against the other's, which no other pair needs."""
        if len(self._groups) == 2 and len(self.rows) > SMALL_ROWS:
            for group, other in (self._groups, self._groups[::-1]):
                self.matrix.block(group).release(self.matrix.groups[other])


class HeldSubmatrix(Submatrix):
    """The submatrix of a problem of middling size, which keeps every row that it computes.

    The row at a position is ``values[slots[position]]``, or has the slot -1 if it is yet to be
    computed. They are in float32, and are left unused once the matrix has turned to float64.
    """

    @cached_property
    def held(self) -> tuple[DenseColumns, Array, Array]:
        """The columns, the ``values`` and the ``slots``. Slots are filled in order."""
        matrix, n = self.matrix, len(self.rows)
        columns = DenseColumns(matrix.kernel, matrix.X, self.rows, np.float32, matrix.layout.origin)
        # Few of the rows may be needed, so their memory is not cleared.
        space = np.empty(n * columns.width + 16, np.float32)
        start = -space.ctypes.data % 64 // space.itemsize  # A cache line begins here.
        values = space[start : start + n * columns.width].reshape(n, -1)
        return columns, values, np.full(n, -1)

    def _slots_of(self, positions: Array) -> Array:
        """Return the slots of some positions, after computing any rows that are missing."""
        columns, values, slots = self.held
        missing = positions[slots[positions] < 0]
        if len(missing):
            slots[missing] = slots.max() + 1 + np.arange(len(missing))
            columns.write(self.matrix.X, self.rows[missing], values, slots[missing])
        return slots[positions]

    def product(self, beta: Array) -> Array:
        if self.matrix.dtype != np.float32:
            return super().product(beta)
        nonzero, sums = np.flatnonzero(beta), np.zeros(len(self.rows))
        if len(nonzero):
            slots = self._slots_of(nonzero)
            tiles.add_stored(0, len(sums), self.held[1], slots, beta[nonzero], sums)
        return sums

    def among(self, positions: Array) -> Array:
        if self.matrix.dtype != np.float32:
            return super().among(positions)
        n, slots = len(positions), self._slots_of(positions)
        result = aligned_zeros((n, padded_width(n)), np.float32)
        tiles.copy_stored(0, n, self.held[1], slots, positions, result, np.arange(n), 0)
        return result
