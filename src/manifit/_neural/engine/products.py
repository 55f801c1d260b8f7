"""Matrix products with weights that are stored in panels; see ``stack`` for the layout.

A matrix is passed as a ``Strided`` pair: its offset in the buffer, and the distance between its
rows. Constants are wrapped in ``np.intp``, or Numba would compile a copy of the callee for each.
"""

import numpy as np

from manifit._neural.engine.stack import PANEL_BYTES, TILE_ROWS, Layer
from manifit._rows.storage import Storage
from manifit._runtime.arrays import Array
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import lanes_in, load, prefetch, prefetch_for_writing, store, zeros

Strided = tuple[int, int]
# A panel is used this many inputs at a time. They stay in the first-level cache for all the rows.
_DEPTH = 128


@subkernel
def prepare_to_write(buffer: Array, at: Strided, rows: int) -> None:
    """Start to take over the cache lines of one panel, in each of ``rows`` rows.

    Other cores have read them since they were last written, and must give up their copies. A store
    would wait for that, and hold up all the stores behind it.
    """
    for r in range(rows):
        for line in range(0, lanes_in(buffer, PANEL_BYTES), lanes_in(buffer, 64)):
            prefetch_for_writing(buffer, at[0] + r * at[1] + line)


@subkernel
def multiply_tile(
    buffer: Array,
    left: tuple[int, int, int],
    right: Strided,
    depth: int,
    upcoming: Strided,
    addend: Strided,
    out: Strided,
    rows: int,
) -> None:
    """Set ``out = addend + left @ right``, for up to ``TILE_ROWS`` rows and one panel.

    ``left`` is an offset, a row stride and a column stride, and has ``depth`` columns. An
    ``addend`` with a negative offset counts as zero. ``upcoming`` is prefetched meanwhile.
    """
    width = lanes_in(buffer, PANEL_BYTES)
    # a points at the first row of ``left``, and b at the fifth. a1 to a4 step down 1 to 4 rows.
    a, row_stride, column_stride = np.uint64(left[0]), np.uint64(left[1]), np.uint64(left[2])
    a1, a2 = row_stride, row_stride * np.uint64(2)
    a3, a4 = row_stride * np.uint64(3), row_stride * np.uint64(4)
    b, ahead, at = a + a4, upcoming[0], right[0]
    # Each row's sums have a variable of their own, so that they stay in registers.
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zeros(buffer, width)
    if rows <= 4:
        for _ in range(depth):
            x = load(buffer, at, width)
            prefetch(buffer, ahead)
            s0, s1 = s0 + x * buffer[a], s1 + x * buffer[a + a1]
            s2, s3 = s2 + x * buffer[a + a2], s3 + x * buffer[a + a3]
            a, at, ahead = a + column_stride, at + right[1], ahead + upcoming[1]
    else:
        for _ in range(depth):
            x = load(buffer, at, width)
            prefetch(buffer, ahead)
            s0, s1 = s0 + x * buffer[a], s1 + x * buffer[a + a1]
            s2, s3 = s2 + x * buffer[a + a2], s3 + x * buffer[a + a3]
            s4, s5 = s4 + x * buffer[b], s5 + x * buffer[b + a1]
            if TILE_ROWS == 8:
                s6, s7 = s6 + x * buffer[b + a2], s7 + x * buffer[b + a3]
            a, b = a + column_stride, b + column_stride
            at, ahead = at + right[1], ahead + upcoming[1]
    for r, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        if r < rows:
            if addend[0] >= 0:
                sums += load(buffer, addend[0] + r * addend[1], width)
            store(buffer, out[0] + r * out[1], sums)


@subkernel
def multiply(
    buffer: Array,
    source: Strided,
    rows: int,
    shape: tuple[int, int],
    panels: Strided,
    biases: Strided,
    out: Strided,
) -> None:
    """Set ``out = source @ panels + biases``, for weights of the given ``shape``.

    The strides of ``panels`` and ``biases`` are the distances from one panel to the next.
    """
    width = lanes_in(buffer, PANEL_BYTES)
    inputs, outputs = shape
    # Each tile of rows prefetches its share of the weights that will be used next.
    prefetch_stride = min(width // -(-rows // TILE_ROWS) + 1, width)
    prepare_to_write(buffer, out, rows)
    for panel in range(-(-outputs // width)):
        for k in range(0, inputs, _DEPTH):
            depth = min(_DEPTH, inputs - k)
            at = panels[0] + panel * panels[1] + k * width
            for r in range(0, rows, TILE_ROWS):
                tile = out[0] + r * out[1] + panel * width, out[1]
                # The first inputs are added to the biases, and later ones to the sums so far.
                addend = tile if k else (biases[0] + panel * biases[1], np.intp(0))
                upcoming = at + depth * (width + r // TILE_ROWS * prefetch_stride), prefetch_stride
                left = source[0] + r * source[1] + k, source[1], np.intp(1)
                right, count = (at, np.intp(width)), min(TILE_ROWS, rows - r)
                if k == 0 and (panel + 1) * width < outputs:
                    prepare_to_write(buffer, (tile[0] + width, out[1]), count)
                multiply_tile(buffer, left, right, depth, upcoming, addend, tile, count)


@subkernel
def biases_of(buffer: Array, layer: Layer) -> Strided:
    """Return the offset of the first panel's biases, and the distance to the next panel's."""
    width = lanes_in(buffer, PANEL_BYTES)
    return layer.weights + layer.inputs * width, (layer.inputs + 1) * width


@subkernel
def forward(buffer: Array, layer: Layer, source: Strided, rows: int, out: Strided) -> None:
    """Set ``out = source @ weights + biases``, with the layer's own biases."""
    biases, shape = biases_of(buffer, layer), (layer.inputs, layer.outputs)
    multiply(buffer, source, rows, shape, (layer.weights, biases[1]), biases, out)


@subkernel
def backward(
    buffer: Array, layer: Layer, source: Strided, rows: int, biases: Strided, out: Strided
) -> None:
    """Set ``out = source @ weights.T + biases``. Biases at ``(-1, 0)`` count as zero."""
    panels = layer.transpose, layer.outputs * lanes_in(buffer, PANEL_BYTES)
    multiply(buffer, source, rows, (layer.outputs, layer.inputs), panels, biases, out)


@subkernel
def forward_sparse(buffer: Array, layer: Layer, storage: Storage, row: int, out: int) -> None:
    """Write ``X[row] @ weights + biases`` at the offset ``out``, for a sparse X."""
    width = lanes_in(buffer, PANEL_BYTES)
    values, columns, starts = storage
    for panel in range(-(-layer.outputs // width)):
        at = layer.weights + panel * (layer.inputs + 1) * width
        sums = load(buffer, at + layer.inputs * width, width)
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            sums += load(buffer, at + np.intp(columns[k]) * width, width) * values[k]
        store(buffer, out + panel * width, sums)
