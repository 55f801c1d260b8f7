"""The compiled loops that compute kernel values, in float32 or float64.

The rows of K belong to some rows of data on the *left*, and its columns to rows that
``columns.py`` has prepared. The loops fill a small tile of K at a time, and use it at once: row r
is added to each row of ``sums`` with the weights ``coef[:, r]``, and is stored in ``out[slots[r]]``
unless that slot is negative.
"""

from typing import Any

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.exp_log import exp
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import (
    LANES,
    absolute,
    lanes_in,
    load,
    maximum,
    prefetch,
    store,
    widen,
    zeros,
)

LINEAR, POLY, RBF, SIGMOID, LAPLACIAN = range(5)
# A tile has six rows, each of which fills four vector registers or, on a narrower CPU, two.
PANEL_BYTES = 256 if LANES == 16 else 64
# The RBF kernel takes ‖x - z‖² as ‖x‖² + ‖z‖² - 2 x·z, which loses digits if both rows are far from
# the origin. So where gamma ‖x‖² is above this, dense rows sum their squared differences instead.
FAR = 16.0
Parameters = tuple[int, float, float, int]  # kind, gamma, coef0, degree
Source = tuple[Array, Array, Array]  # X, rows, origin
LeftRows = tuple[Array, int, int]  # their values in one run, their count, the prefetch step
Outputs = tuple[Array, Array, Array, Array]  # coef, sums, out, slots


@kernel
def gather(source: Source, out: Array, norms: Array) -> None:
    """Fill ``out`` with rows of ``X[rows] - origin``, and ``norms`` with their squared lengths."""
    _gather(source, out, norms)


@subkernel
def _gather(source: Source, out: Array, norms: Array) -> None:
    X, rows, origin = source
    for r in range(len(out)):
        row, destination, square = X[rows[r]], out[r], 0.0
        for j in range(len(origin)):
            destination[j] = row[j] - origin[j]
        # A loop that also stores has a scalar version, which runs if its arrays happen to lie close
        # in memory. That would add the squares in another order.
        for j in range(len(origin)):
            square += np.float64(destination[j]) ** 2
        norms[r] = square


@kernel(allocates=True)
def pack(source: Source, panels: Array, norms: Array) -> None:
    """Gather rows as ``gather`` does, and transpose each run of them into a panel."""
    X, rows, origin = source
    width = lanes_in(panels, PANEL_BYTES)
    part = np.empty((width, len(origin)), panels.dtype)
    for p in range(len(panels)):
        _gather((X, rows[p * width :], origin), part, norms[p * width :])
        for j in range(np.uint64(len(origin))):
            for c in range(width):
                panels[p, j, c] = part[c, j]


@kernel(allocates=True)
def dense_values(
    first: int,
    last: int,
    panels: Array,
    norms: Array,
    left: Array,
    left_norms: Array,
    parameters: Parameters,
    outputs: Outputs,
) -> None:
    """Compute K between the ``left`` rows and the panels from ``first`` up to ``last``.

    ``panels[p, j]`` holds feature j of the p-th run of columns.
    """
    fill_tiles(first, last, panels, norms, left, left_norms, parameters, outputs)


@subkernel
def fill_tiles(
    first: int,
    last: int,
    panels: Array,
    norms: Array,
    left: Array,
    left_norms: Array,
    parameters: Parameters,
    outputs: Outputs,
) -> None:
    """Do the work of ``dense_values``, for it or for another kernel."""
    kind, gamma, coef0, degree = parameters
    width, rows = lanes_in(panels, PANEL_BYTES), left_rows(left, panels)
    tile = np.empty((6, width), panels.dtype)
    is_far = np.zeros(len(left) // 6 + 1, np.bool_)  # for each tile
    for r in range(len(left) if kind == RBF else 0):
        is_far[r // 6] |= gamma * left_norms[r] > FAR
    for p in range(first, last):
        for number, r in enumerate(range(0, len(left), 6)):
            count, form = min(6, len(left) - r), kind
            if kind == LAPLACIAN:
                six = tile_sums(_add_absolute_difference, panels, p, rows, r)
            elif is_far[number]:
                # These sums are whole distances, so they are finished as the Laplacian's are.
                six, form = tile_sums(_add_squared_difference, panels, p, rows, r), LAPLACIAN
            else:
                six = tile_sums(_add_product, panels, p, rows, r)
            for k, sums in enumerate(six):
                store(tile, k * width, sums)
            finishing = form, gamma, coef0, degree
            finish_tile(tile, r, count, p * width, norms, left_norms, finishing, outputs)


@subkernel
def left_rows(left: Array, panels: Array) -> LeftRows:
    """Return what ``tile_sums`` needs of the left rows, which is slow to work out for each tile."""
    # The next panel is prefetched at a pace that finishes together with the work on this one.
    width, n_tiles = lanes_in(panels, PANEL_BYTES), max(-(-len(left) // 6), 1)
    return left.reshape(-1), len(left), min(-(-width // n_tiles), lanes_in(panels, 64))


@subkernel(counts_references=False)
def tile_sums(add_term: Any, panels: Array, p: int, rows: LeftRows, r: int) -> tuple[Any, ...]:
    """Return six vectors of sums over the features, between panel p and the left rows from r on.

    ``add_term(sums, x, z)`` adds the term of one feature. Rows past the end repeat the last one.
    """
    flat, count, fetch_step = rows
    width, d = lanes_in(panels, PANEL_BYTES), panels.shape[1]
    r0, r1 = np.uint64(r * d), np.uint64(min(r + 1, count - 1) * d)
    r2, r3 = np.uint64(min(r + 2, count - 1) * d), np.uint64(min(r + 3, count - 1) * d)
    r4, r5 = np.uint64(min(r + 4, count - 1) * d), np.uint64(min(r + 5, count - 1) * d)
    at, fetch_at = p * d * width, (p + 1) * d * width + r // 6 * d * fetch_step
    s0 = s1 = s2 = s3 = s4 = s5 = zeros(panels, width)
    for j in range(np.uint64(d)):
        prefetch(panels, fetch_at)
        x, at, fetch_at = load(panels, at, width), at + width, fetch_at + fetch_step
        s0, s1 = add_term(s0, x, flat[r0 + j]), add_term(s1, x, flat[r1 + j])
        s2, s3 = add_term(s2, x, flat[r2 + j]), add_term(s3, x, flat[r3 + j])
        s4, s5 = add_term(s4, x, flat[r4 + j]), add_term(s5, x, flat[r5 + j])
    return s0, s1, s2, s3, s4, s5


@subkernel
def _add_product(sums: Any, x: Any, z: Any) -> Any:
    return sums + x * z


@subkernel
def _add_absolute_difference(sums: Any, x: Any, z: Any) -> Any:
    return sums + absolute(x - z)


@subkernel
def _add_squared_difference(sums: Any, x: Any, z: Any) -> Any:
    return sums + (x - z) * (x - z)


@kernel(allocates=True)
def sparse_values(
    first: int,
    last: int,
    by_feature: tuple[Array, ...],
    norms: Array,
    left: tuple[Array, ...],
    left_norms: Array,
    parameters: Parameters,
    outputs: Outputs,
) -> None:
    """Compute K between the ``left`` rows from ``first`` up to ``last`` and all the columns.

    ``by_feature`` holds the arrays of the columns' CSC matrix, and ``left`` those of a CSR matrix.
    """
    (values, columns, starts), (left_values, features, left_starts) = by_feature, left
    tile = np.empty((1, len(norms)), norms.dtype)
    line = tile[0]
    for r in range(first, last):
        # An L1 distance starts as the sum of two L1 norms, and each shared feature corrects it.
        for c in range(len(line)):
            line[c] = norms[c] + left_norms[r] if parameters[0] == LAPLACIAN else 0
        for at in range(left_starts[r], left_starts[r + 1]):
            x, j = left_values[at], features[at]
            for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                z = values[k]
                term = abs(x - z) - abs(x) - abs(z) if parameters[0] == LAPLACIAN else x * z
                line[np.uint32(columns[k])] += term
        finish_tile(tile, r, 1, 0, norms, left_norms, parameters, outputs)


@subkernel(counts_references=False)
def finish_tile(
    tile: Array,
    row: int,
    count: int,
    column: int,
    norms: Array,
    left_norms: Array,
    parameters: Parameters,
    outputs: Outputs,
) -> None:
    """Turn a tile of dot products, or of L1 distances, into kernel values, and output them.

    The tile has ``count`` rows, and its first value is ``K[row, column]``.
    """
    coef, sums, out, slots = outputs
    width = lanes_in(tile, PANEL_BYTES)
    for start in range(0, tile.shape[1], width):
        at = column + start
        for r in range(count):
            value = load(tile, r * tile.shape[1] + start, width)
            value = kernel_value(value, load(norms, at, width) + left_norms[row + r], parameters)
            store(tile, r * tile.shape[1] + start, value)
            if slots[row + r] >= 0:
                store(out, slots[row + r] * out.shape[1] + at, value)
        for k in range(len(sums)):
            running = load(sums, k * sums.shape[1] + at, width)
            for r in range(count):
                running += widen(load(tile, r * tile.shape[1] + start, width)) * coef[k, row + r]
            store(sums, k * sums.shape[1] + at, running)


@subkernel
def kernel_value(product: Any, squares: Any, parameters: Parameters) -> Any:
    """Return kernel values from dot products, and from the sums of the two rows' squared lengths.

    For the Laplacian kernel, ``product`` holds L1 distances.
    """
    kind, gamma, coef0, degree = parameters
    if kind == LINEAR:
        return product
    if kind == RBF:
        return exp(maximum(squares - product * 2, 0) * -gamma)
    if kind == LAPLACIAN:
        return exp(product * -gamma)
    base = product * gamma + coef0
    if kind == SIGMOID:
        return 1 - 2 / (exp(base * 2) + 1)
    power = base * 0 + 1
    for _ in range(degree):
        power *= base
    return power


@kernel
def add_stored(first: int, last: int, cache: Array, slots: Array, coef: Array, sums: Array) -> None:
    """Add ``coef @ cache[slots]`` to ``sums`` in float64, for a span of the columns."""
    running, end = sums[first:last], len(slots) - 1
    for r in range(0, len(slots), 4):
        # Four rows are added at a time. Those past the end repeat the last, with no weight.
        r1, r2, r3 = min(r + 1, end), min(r + 2, end), min(r + 3, end)
        a, b = cache[slots[r], first:last], cache[slots[r1], first:last]
        c, d = cache[slots[r2], first:last], cache[slots[r3], first:last]
        wa, wb, wc, wd = coef[r], coef[r1] * (r1 > r), coef[r2] * (r2 > r1), coef[r3] * (r3 > r2)
        for j in range(len(running)):
            running[j] += wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]


@kernel
def copy_stored(
    first: int,
    last: int,
    cache: Array,
    slots: Array,
    columns: Array,
    result: Array,
    rows: Array,
    first_column: int,
) -> None:
    """Copy ``cache[slots][:, columns]`` to ``result[rows, first_column:]``, for a span of rows."""
    for r in range(first, last):
        source, destination = cache[slots[r]], result[rows[r], first_column:]
        next_row = slots[min(r + 1, last - 1)] * cache.shape[1]
        for c in range(len(columns)):
            prefetch(cache, next_row + columns[c])
            destination[c] = source[np.uint64(columns[c])]


@kernel
def fill_missing(result: Array, missing: Array, among: Array) -> None:
    """Complete a symmetric matrix that lacks some rows, given the matrix ``among`` those rows."""
    # Columns are read from eight rows at a time, which stay in the CPU's first cache.
    for start in range(0, len(result), 8):
        for a in missing:
            for b in range(np.uint64(start), np.uint64(min(start + 8, len(result)))):
                result[np.uint64(a), b] = result[b, np.uint64(a)]
    for a in range(len(missing)):
        row = result[missing[a]]
        for b in range(len(missing)):
            row[missing[b]] = among[a, b]
