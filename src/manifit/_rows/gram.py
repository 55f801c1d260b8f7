"""The Gram matrix of a dense block, with its centring, weighting and conversion fused in.

BLAS would need a centred float64 copy of the block, and would then pack that copy again. Here a
*tile* of rows is packed once, into *panels* of columns. The sums for six rows of the result, one
panel wide, then stay in registers while the loop runs down the tile.
"""

from typing import Any

import numpy as np

from manifit._runtime.arrays import Array, read_only
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import (
    LANES,
    aligned_zeros,
    lanes_in,
    load,
    prefetch,
    store,
    widen,
    zeros,
)

_PANEL_BYTES = 256 if LANES == 16 else 64  # A panel's columns fill four registers or two.
_TILE = 112  # The rows in a tile. With so few, a panel stays in the first-level cache.


def upper_gram(X: Array, centre: Array, weight: Array, dtype: Any = np.float64) -> Array:
    """Return ``(X - centre)ᵀ diag(weight) (X - centre)``. Only its upper triangle is valid.

    Each tile is multiplied in ``dtype``, and the tiles' results are added in float64.
    """
    d, width = X.shape[1], _PANEL_BYTES // np.dtype(dtype).itemsize
    panels = -(-d // width)
    result = aligned_zeros((panels * width + 6, panels * width + 8))
    tile = aligned_zeros((panels + 1, _TILE + 1, width), dtype)
    _accumulate(read_only(X), read_only(centre), np.sqrt(weight), tile, result)
    return result[:d, :d]


@kernel
def _accumulate(X: Array, centre: Array, sqrt_weight: Array, tile: Array, result: Array) -> None:
    """Add the Gram matrix to the upper triangle of ``result``. ``tile`` is scratch space."""
    n, d = X.shape
    width = lanes_in(tile, _PANEL_BYTES)
    flat, stride, panel_size = tile.reshape(-1), result.shape[1], tile[0].size
    # The next tile's rows are prefetched during the work on this one, this many values at a time.
    prefetch_step = -(-12 * width // (d + width))
    for first in range(0, n, _TILE):
        count = min(_TILE, n - first)
        # Pack the tile: centre and weight its rows, and lay them out a panel at a time.
        for i in range(count):
            row, scale = X[first + i], sqrt_weight[first + i]
            for start in range(0, d, width):
                packed = tile[start // width, i]
                for j in range(np.uint64(min(width, d - start))):
                    at = np.uint64(start) + j
                    packed[j] = (row[at] - centre[at]) * scale
        prefetch_at = (first + _TILE) * d
        # Multiply each panel by the columns up to its end, six columns at a time.
        for start in range(0, d, width):
            panel_start = start // width * panel_size
            for c in range(0, min(start + width, d), 6):
                out = c * stride + start
                for r in range(6):
                    for line in range(0, width, 8):
                        prefetch(result, out + r * stride + line)
                c0 = _packed_offset(c, width, panel_size)
                c1 = _packed_offset(c + 1, width, panel_size)
                c2 = _packed_offset(c + 2, width, panel_size)
                c3 = _packed_offset(c + 3, width, panel_size)
                c4 = _packed_offset(c + 4, width, panel_size)
                c5 = _packed_offset(c + 5, width, panel_size)
                s0 = s1 = s2 = s3 = s4 = s5 = zeros(tile, width)
                for i in range(np.uint64(count)):
                    prefetch(X, prefetch_at)
                    at, prefetch_at = i * np.uint64(width), prefetch_at + prefetch_step
                    x = load(flat, np.uint64(panel_start) + at, width)
                    s0 += x * flat[c0 + at]
                    s1 += x * flat[c1 + at]
                    s2 += x * flat[c2 + at]
                    s3 += x * flat[c3 + at]
                    s4 += x * flat[c4 + at]
                    s5 += x * flat[c5 + at]
                for sums in (s0, s1, s2, s3, s4, s5):
                    store(result, out, load(result, out, width) + widen(sums))
                    out += stride


@subkernel
def _packed_offset(column: int, width: int, panel_size: int) -> np.uint64:
    """Return where a column starts in the packed tile."""
    return np.uint64(column // width * panel_size + column % width)
