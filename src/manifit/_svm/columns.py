"""Rows of X, prepared once as the columns of a kernel matrix.

The matrix K then has a row for each of some other rows, ``Z[z_rows]``. Its values are multiplied
by coefficients as they are computed, and are stored only on request.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from manifit._rows.rows import dense
from manifit._rows.storage import storage_of
from manifit._runtime.arrays import Array, Matrix, read_only
from manifit._runtime.errors import InputError
from manifit._runtime.simd import aligned_zeros
from manifit._runtime.threads import (
    parallel_map,
    parallel_reduce,
    parallel_spans,
    spans,
    thread_count,
)
from manifit._svm import tiles
from manifit._svm.kernels import Kernel, Layout

_BATCH_ROWS = 1020  # This many rows of Z are prepared at a time.
_TASK_MULTIPLICATIONS = 40_000_000  # These take about 0.4 ms. Fewer are not worth a thread.
_FINISHING_COST = 24  # Turning a dot product into a kernel value costs this many multiplications.
_PACKED_VALUES = 1 << 17  # A thread packs this many values of X at a time.
_MIN_MIRRORED_FEATURES = 64  # With fewer, computing a value is as fast as copying its mirror image.
_STRIP_ROWS = 192  # This is a whole number of tiles, and of panels.
_MAX_SUPPLIED_VALUES = 1 << 22  # The user's kernel is asked for about this many values at a time.


def padded_width(count: int) -> int:
    """Return ``count`` columns rounded up to whole panels, of either float32 or float64."""
    return -(-count // 64) * 64


def panels_per_pack(panels: Array) -> int:
    """Return how many panels a thread packs at a time."""
    return _PACKED_VALUES // panels[0].size + 1


def panels_per_task(panels: Array, n_rows: int) -> int:
    """Return how many panels a thread multiplies by ``n_rows`` rows at a time."""
    _, depth, panel_width = panels.shape
    return _TASK_MULTIPLICATIONS // (n_rows * (depth + _FINISHING_COST) * panel_width) + 1


def source_of(X: Matrix, rows: Array, origin: Array) -> tiles.Source:
    """Return ``X[rows] - origin`` in the form that the compiled loops take."""
    if sparse.issparse(X):
        X, rows = dense(X[rows]), np.arange(len(rows))
    return read_only(X), rows.astype(np.intp), origin


class Columns:
    """The ``count`` columns of a kernel matrix, whose values are computed in ``dtype``.

    An array ``out`` must have that type. Both it and ``sums`` must have ``width`` columns.
    """

    def __init__(self, kernel: Kernel, count: int, dtype: Any) -> None:
        self.kernel = kernel
        self.count = count
        self.width = padded_width(count)
        self.dtype = dtype

    def add_product(
        self,
        Z: Matrix,
        z_rows: Array,
        coef: Array,
        sums: Array,
        out: Array | None = None,
        slots: Array | None = None,
    ) -> None:
        """Add ``coef @ K`` to ``sums``, where K is between ``Z[z_rows]`` and the columns.

        The rows of K are also stored in ``out[slots]``, except where the slot is negative.
        """
        if out is None or slots is None:
            out, slots = np.empty((0, 0), self.dtype), np.full(len(z_rows), -1)
        for start, stop in spans(len(z_rows), self._batch_rows()):
            outputs = read_only(coef[:, start:stop]), sums, out, slots[start:stop]
            self._compute(Z, z_rows[start:stop], outputs)

    def product(self, Z: Matrix, z_rows: Array, coef: Array) -> Array:
        """Return ``coef @ K``."""
        sums = np.zeros((len(coef), self.width))
        self.add_product(Z, z_rows, coef, sums)
        return sums[:, : self.count]

    def products_by_group(
        self, Z: Matrix, z_rows: Array, coef: Array, groups: list[slice]
    ) -> Array:
        """Return ``coef[:, group] @ K[group]`` for each group of the rows of K."""
        sums = np.zeros((len(groups), len(coef), self.width))

        def add(number: int) -> None:
            group = groups[number]
            self.add_product(Z, z_rows[group], coef[:, group], sums[number])

        # A few groups are taken in turn, and each spreads its own work over the threads.
        in_turn = self.kernel.is_user_supplied or len(groups) < 2 * thread_count()
        n_values = len(z_rows) / len(groups) * self.width
        work = 0 if in_turn else 4 * n_values * (Z.shape[1] + _FINISHING_COST)
        parallel_map(add, range(len(groups)), step_work=work)
        return sums[:, :, : self.count]

    def write(self, Z: Matrix, z_rows: Array, out: Array, slots: Array) -> None:
        """Store the rows of K in ``out[slots]``."""
        no_coef, no_sums = np.empty((0, len(z_rows))), np.empty((0, self.width))
        self.add_product(Z, z_rows, no_coef, no_sums, out, slots)

    def write_square(self, X: Matrix, rows: Array, out: Array) -> None:
        """Store in ``out`` the symmetric K between the columns, ``X[rows]``, and themselves."""
        self.write(X, rows, out, np.arange(len(rows)))

    def leading_product(self, X: Matrix, rows: Array, coef: Array) -> Array:
        """Return ``coef @ K`` for a vector ``coef``, where the columns start with ``rows``."""
        return self.product(X, rows, coef[None])[0]

    def _batch_rows(self) -> int:
        return _BATCH_ROWS

    def _compute(self, Z: Matrix, z_rows: Array, outputs: tiles.Outputs) -> None:
        """Compute one batch of the rows of K, and pass them to ``outputs``."""
        raise NotImplementedError


class DenseColumns(Columns):
    """Columns packed into panels, so that a vector register holds one feature of several."""

    def __init__(
        self, kernel: Kernel, X: Matrix, rows: Array, dtype: Any, origin: Array | None
    ) -> None:
        super().__init__(kernel, len(rows), dtype)
        n_features = X.shape[1]
        panel_width = tiles.PANEL_BYTES // np.dtype(dtype).itemsize
        self._origin = np.zeros(n_features) if origin is None else origin.astype(np.float64)
        self.panels = aligned_zeros((self.width // panel_width, n_features, panel_width), dtype)
        self.norms = np.zeros(self.width, dtype)
        rows = np.resize(rows, self.width)  # The padding repeats the rows.

        def pack(first: int, last: int) -> None:
            part = slice(first * panel_width, last * panel_width)
            source = source_of(X, rows[part], self._origin)
            tiles.pack(source, self.panels[first:last], self.norms[part])

        parallel_spans(pack, len(self.panels), panels_per_pack(self.panels))

    def write_square(self, X: Matrix, rows: Array, out: Array) -> None:
        """Compute the upper triangle, a strip of rows at a time, and mirror it."""
        if not self._mirrors(len(rows)):
            super().write_square(X, rows, out)
            return

        def write_strip(start: int, stop: int) -> None:
            no_coef, no_sums = read_only(np.empty((0, stop - start))), np.empty((0, self.width))
            outputs = no_coef, no_sums, out, np.arange(start, stop)
            self._compute(X, rows[start:stop], outputs, start)
            out[stop:, start:stop] = out[start:stop, stop : len(rows)].T

        parallel_spans(write_strip, len(rows), _STRIP_ROWS)

    def leading_product(self, X: Matrix, rows: Array, coef: Array) -> Array:
        """Compute only the upper triangle among the ``rows``, and use each value twice."""
        if not self._mirrors(len(rows)):
            return super().leading_product(X, rows, coef)

        def strip_sums(span: tuple[int, int]) -> Array:
            (start, stop), sums = span, np.zeros((1, self.width))
            strip = np.empty((stop - start, self.width), self.dtype)
            outputs = read_only(coef[None, start:stop]), sums, strip, np.arange(len(strip))
            self._compute(X, rows[start:stop], outputs, start)
            sums[0, start:stop] += strip[:, stop : len(rows)] @ coef[stop:]
            return sums

        return parallel_reduce(strip_sums, spans(len(rows), _STRIP_ROWS))[0, : self.count]

    def _mirrors(self, n_rows: int) -> bool:
        """Return whether it pays to use the symmetry of K among so many rows."""
        return n_rows > 2 * _STRIP_ROWS and self.panels.shape[1] >= _MIN_MIRRORED_FEATURES

    def _compute(
        self, Z: Matrix, z_rows: Array, outputs: tiles.Outputs, first_column: int = 0
    ) -> None:
        n_panels, n_features, panel_width = self.panels.shape
        left = np.empty((len(z_rows), n_features), self.dtype)
        left_norms = np.empty(len(z_rows), self.dtype)
        tiles.gather(source_of(Z, z_rows, self._origin), left, left_norms)
        arguments = self.panels, self.norms, left, left_norms, self.kernel.parameters, outputs
        skipped = first_column // panel_width

        def compute(first: int, last: int) -> None:
            tiles.dense_values(skipped + first, skipped + last, *arguments)

        parallel_spans(compute, n_panels - skipped, panels_per_task(self.panels, len(z_rows)))


class _SparseColumns(Columns):
    """Columns indexed by feature, so that a row of Z meets only those that share its features."""

    def __init__(self, kernel: Kernel, X: Matrix, rows: Array, dtype: Any) -> None:
        super().__init__(kernel, len(rows), dtype)
        part = sparse.csr_array(X[rows], dtype=dtype)
        self._norms = np.zeros(self.width, dtype)
        self._norms[: len(rows)] = kernel.norms(part)
        self._by_feature = storage_of(part.tocsc())

    def _compute(self, Z: Matrix, z_rows: Array, outputs: tiles.Outputs) -> None:
        left = Z[z_rows].astype(self.dtype)
        arguments = self._by_feature, self._norms, storage_of(left), self.kernel.norms(left)
        coef, sums, out, slots = outputs

        def partial_sums(span: tuple[int, int]) -> Array:
            part = np.zeros_like(sums)
            tiles.sparse_values(*span, *arguments, self.kernel.parameters, (coef, part, out, slots))
            return part

        sums += parallel_reduce(partial_sums, spans(len(z_rows), max(16, (1 << 18) // self.width)))


class _SuppliedColumns(Columns):
    """Columns of a kernel that the user supplies.

    For a precomputed kernel, ``z_rows`` are columns of X, and Z is not used.
    """

    def __init__(self, kernel: Kernel, X: Any, rows: Array) -> None:
        super().__init__(kernel, len(rows), np.float64)
        self._X = take_rows(X, rows) if callable(kernel.kind) else X
        self._rows = rows

    def _batch_rows(self) -> int:
        return _MAX_SUPPLIED_VALUES // self.width + 1

    def _compute(self, Z: Any, z_rows: Array, outputs: tiles.Outputs) -> None:
        coef, sums, out, slots = outputs
        if callable(self.kernel.kind):
            returned = self.kernel.kind(self._X, take_rows(Z, z_rows))
            values = np.asarray(dense(returned), np.float64).T
            if values.shape != (len(z_rows), self.count):
                raise InputError(
                    f"the kernel function got {self.count:,} and {len(z_rows):,} rows, and must "
                    f"return that shape, not {values.T.shape}"
                )
            if not np.isfinite(values).all():
                raise InputError("the kernel function's values overflow or are NaN; scale the data")
        else:
            values = self._X[np.ix_(self._rows, z_rows)].T
        sums[:, : self.count] += coef @ values
        if len(out):
            out[slots[slots >= 0], : self.count] = values[slots >= 0]


def take_rows(X: Any, rows: Array) -> Any:
    """Return some rows of whatever a kernel function accepts, such as a list of strings."""
    return [X[row] for row in rows] if isinstance(X, Sequence) else getattr(X, "iloc", X)[rows]


def columns_of(kernel: Kernel, X: Any, rows: Array, dtype: Any, layout: Layout) -> Columns:
    """Return ``X[rows]`` as columns. ``layout`` is that of the rows Z that will meet them."""
    if kernel.is_user_supplied:
        return _SuppliedColumns(kernel, X, rows)
    if layout.is_sparse:
        return _SparseColumns(kernel, X, rows, dtype)
    return DenseColumns(kernel, X, rows, dtype, layout.origin)
