"""The cache of rows of a kernel matrix, for one block of its columns."""

from typing import Any

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.simd import aligned_zeros
from manifit._runtime.threads import parallel_spans
from manifit._svm import tiles
from manifit._svm.columns import Columns


class CachedBlock:
    """A block of columns, with a cache of the most recently used rows of K against them."""

    def __init__(self, columns: Columns, precision: Any, n_rows: int, n_bytes: float) -> None:
        capacity = int(min(n_rows, n_bytes / columns.width / np.dtype(columns.dtype).itemsize))
        self.columns, self.precision = columns, precision
        self.values = aligned_zeros((capacity, columns.width), columns.dtype)
        # An empty slot holds row -1, so evicting from it writes to a spare last entry of slot_of.
        self.row_in = np.full(capacity, -1)
        self.slot_of = np.full(n_rows + 1, -1)
        # Untouched slots cost no memory yet, so they are taken after released ones, and in order.
        self.last_used = np.arange(-capacity, 0)
        self.clock = 0

    def add_product(self, X: Any, rows: Array, coef: Array, sums: Array) -> None:
        """Add ``coef @ K[rows]`` to ``sums``, computing the rows that are not in the cache."""
        if not len(self.values):
            self.columns.add_product(X, rows, coef[None], sums[None])
            return
        self.clock += 1
        slots = self.slot_of[rows]
        cached = slots >= 0
        if n_cached := np.count_nonzero(cached):
            self.last_used[slots[cached]] = self.clock
            step = max(1024, (1 << 20) // int(n_cached))
            arguments = self.values, slots[cached], coef[cached], sums
            parallel_spans(tiles.add_stored, self.columns.count, step, *arguments)
        if n_cached < len(rows):
            rows = rows[~cached]
            slots = self._assign_slots(rows)
            self.columns.add_product(X, rows, coef[None, ~cached], sums[None], self.values, slots)

    def _assign_slots(self, rows: Array) -> Array:
        """Return a slot for each row, or -1 if there is no room, evicting the oldest rows."""
        slots = np.full(len(rows), -1)
        admitted = rows[: len(self.values)]
        oldest = np.argsort(self.last_used, kind="stable")[: len(admitted)]
        self.slot_of[self.row_in[oldest]] = -1
        self.row_in[oldest] = admitted
        self.slot_of[admitted] = slots[: len(admitted)] = oldest
        self.last_used[oldest] = self.clock
        return slots

    def release(self, rows: Array) -> None:
        """Make these rows the first to be evicted."""
        slots = self.slot_of[rows]
        self.last_used[slots[slots >= 0]] = -len(self.values) - 1
