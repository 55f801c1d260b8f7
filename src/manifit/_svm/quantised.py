"""Values of the RBF kernel between rows that are rounded to 16-bit integers, at twice the speed.

Each row has its own unit, which makes its length just under √(2³¹) units, so that no dot product
overflows. The values are those of the true kernel on rows that have moved a little. Their errors
are some tens of times those of float32, so the solver finishes in float64.
"""

import numpy as np

from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel
from manifit._runtime.short_products import add_products, as_float32
from manifit._runtime.simd import aligned_zeros, lanes_in, load, store
from manifit._runtime.threads import parallel_spans
from manifit._svm import tiles
from manifit._svm.columns import Columns, panels_per_pack, panels_per_task, source_of
from manifit._svm.kernels import Kernel
from manifit._svm.tiles import PANEL_BYTES, finish_tile, left_rows, tile_sums

_MAX_LENGTH, _MAX_ENTRY = 46_340, 32_767  # These are √(2³¹) and the largest 16-bit integer.


class QuantisedColumns(Columns):
    """Columns packed into panels of words, each of which holds two features."""

    def __init__(self, kernel: Kernel, X: Matrix, rows: Array, origin: Array) -> None:
        super().__init__(kernel, len(rows), np.float32)
        self._origin = origin.astype(np.float64)
        n_words, width = -(-X.shape[1] // 2), PANEL_BYTES // 4
        self._panels = aligned_zeros((self.width // width, n_words, width), np.int32)
        self.units, self._norms = np.empty((2, self.width), np.float32)
        rows = np.resize(rows, self.width)  # The padding repeats the rows.

        def pack(first: int, last: int) -> None:
            part = slice(first * width, last * width)
            words, self.units[part], self._norms[part] = self._quantised(X, rows[part])
            self._panels[first:last] = words.reshape(-1, width, n_words).mT

        parallel_spans(pack, len(self._panels), panels_per_pack(self._panels))

    def _quantised(self, X: Matrix, rows: Array) -> tuple[Array, Array, Array]:
        """Return ``X[rows]`` as words, and each row's unit and squared length."""
        words = np.zeros((len(rows), self._panels.shape[1]), np.int32)
        units, norms = np.empty((2, len(rows)), np.float32)
        _quantise(source_of(X, rows, self._origin), words.view(np.int16), units, norms)
        return words, units, norms

    def _compute(self, Z: Matrix, z_rows: Array, outputs: tiles.Outputs) -> None:
        columns, left = (self._panels, self.units, self._norms), self._quantised(Z, z_rows)
        step = panels_per_task(self._panels, len(z_rows))
        arguments = columns, left, self.kernel.parameters, outputs
        parallel_spans(_quantised_values, len(self._panels), step, *arguments)


def product_errors(gamma: float, units: Array, beta: Array, f: Array) -> Array:
    """Return, for each row, a bound on the standard deviation of the error in ``f = K β``.

    Each feature is off by a uniform share of its row's unit. A support vector's move changes its
    term by at most √(2γ/e) |β| times the distance, and a row's own changes f by √(2γ βᵀKβ) times.
    """
    from_support = np.linalg.norm(beta * units) / np.sqrt(np.e)
    return np.sqrt(2 * gamma / 12) * (from_support + units * np.sqrt(abs(beta @ f)))


@kernel
def _quantise(source: tiles.Source, out: Array, units: Array, norms: Array) -> None:
    """Round ``X[rows] - origin`` into ``out``, and find the rounded rows' squared lengths."""
    X, rows, origin = source
    length = _MAX_LENGTH - np.sqrt(len(origin)) / 2  # Rounding may add half a unit to each feature.
    for r in range(len(out)):
        row, destination, squares, fourth_powers = X[rows[r]], out[r], 0.0, 0.0
        for j in range(len(origin)):
            square = (row[j] - origin[j]) ** 2
            squares, fourth_powers = squares + square, fourth_powers + square * square
        # The 4-norm bounds the largest feature, and unlike a maximum it vectorises.
        unit = max(np.sqrt(squares) / length, np.sqrt(np.sqrt(fourth_powers)) / _MAX_ENTRY, 1e-30)
        squares = 0.0
        for j in range(len(origin)):
            whole = np.rint((row[j] - origin[j]) / unit)
            destination[j] = np.int32(whole)
            squares += whole * whole
        units[r], norms[r] = unit, squares * unit * unit


@kernel(allocates=True)
def _quantised_values(
    first: int,
    last: int,
    columns: tuple[Array, Array, Array],
    left: tuple[Array, Array, Array],
    parameters: tiles.Parameters,
    outputs: tiles.Outputs,
) -> None:
    """Do as ``tiles.dense_values`` does. Each side comes as its words, units and norms."""
    (panels, units, norms), (words, left_units, left_norms) = columns, left
    width, n_rows = lanes_in(panels, PANEL_BYTES), len(words)
    rows, tile = left_rows(words, panels), np.empty((6, width), np.float32)
    for p in range(first, last):
        for r in range(0, n_rows, 6):
            for k, sums in enumerate(tile_sums(add_products, panels, p, rows, r)):
                both_units = load(units, p * width, width) * left_units[min(r + k, n_rows - 1)]
                store(tile, k * width, as_float32(sums) * both_units)
            count = min(6, n_rows - r)
            finish_tile(tile, r, count, p * width, norms, left_norms, parameters, outputs)
