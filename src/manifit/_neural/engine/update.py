"""The second phase of a step: compute the gradient of a slab of weights, and update them."""

import numpy as np

from manifit._neural.engine.products import multiply_tile, prepare_to_write
from manifit._neural.engine.stack import PANEL_BYTES, TILE_ROWS, Layer, copy_to_transpose
from manifit._rows.storage import Storage
from manifit._runtime.arrays import Array
from manifit._runtime.jit import subkernel
from manifit._runtime.simd import lanes_in, load, sqrt, store, total, zeros

# The methods of updating. Model files hold these numbers, so their order must not change.
# ACCUMULATE is for L-BFGS: it adds the gradient to section 1, and leaves the weights as they are.
SGD, MOMENTUM, NESTEROV, ADAM, ACCUMULATE = range(5)
# The method, the size of a section, the learning rate, and Adam's beta_1, beta_2 and epsilon.
# For MOMENTUM and NESTEROV, beta_1 is the momentum.
UpdateRule = tuple[int, int, float, float, float, float]
_MOST_TILE_ROWS = 8  # on any CPU. Inputs are packed with vectors of this many lanes.


@subkernel
def _apply_gradient(
    buffer: Array, weights_at: int, gradient_at: int, count: int, rule: UpdateRule, decay: float
) -> tuple[float, float]:
    """Update a panel's weights for ``count`` inputs.

    Return the sums of squares of the gradient, without the decay, and of the old weights.
    """
    width = lanes_in(buffer, PANEL_BYTES)
    method, section_size, rate, beta_1, beta_2, epsilon = rule
    gradient_squares = weight_squares = zeros(buffer, width)
    for offset in range(0, count * width, width):
        at = weights_at + offset
        first_moment_at, second_moment_at = at + section_size, at + 2 * section_size
        weight, gradient = load(buffer, at, width), load(buffer, gradient_at + offset, width)
        gradient_squares += gradient * gradient
        weight_squares += weight * weight
        gradient += weight * decay
        if method == ADAM:
            mean = load(buffer, first_moment_at, width) * beta_1 + gradient * (1 - beta_1)
            square = load(buffer, second_moment_at, width) * beta_2
            square += gradient * gradient * (1 - beta_2)
            store(buffer, first_moment_at, mean)
            store(buffer, second_moment_at, square)
            store(buffer, at, weight - mean * rate / (sqrt(square) + epsilon))
        elif method == SGD:
            store(buffer, at, weight - gradient * rate)
        elif method == ACCUMULATE:
            store(buffer, first_moment_at, load(buffer, first_moment_at, width) + gradient)
        else:
            velocity = load(buffer, first_moment_at, width) * beta_1 - gradient * rate
            store(buffer, first_moment_at, velocity)
            step = velocity * beta_1 - gradient * rate if method == NESTEROV else velocity
            store(buffer, at, weight + step)
    return np.float64(total(gradient_squares)), np.float64(total(weight_squares))


@subkernel
def _pack_inputs(buffer: Array, layer: Layer, first: int, last: int, rows: int, out: int) -> None:
    """Copy the inputs ``first:last`` to ``out``, with each tile's rows one after another.

    Where they lie, each row of a tile is on another cache line, and often on another page.
    """
    for k in range(first, last, TILE_ROWS):
        for r in range(rows):
            # If a tile is narrower than the vector, the next row overwrites the excess.
            inputs = load(buffer, layer.input_values + r * layer.input_stride + k, _MOST_TILE_ROWS)
            store(buffer, out + (k - first) * rows + r * TILE_ROWS, inputs)


@subkernel
def update_slab(
    buffer: Array,
    layer: Layer,
    slab: Array,
    rows: int,
    scratch: int,
    rule: UpdateRule,
    decay: float,
) -> tuple[float, float]:
    """Update a slab from the first ``rows`` rows of the layer's inputs and deltas.

    Return the sums of squares of its gradient and of its old weights. Biases do not decay, and are
    left out of the second sum. If the layer reads sparse rows, call ``scatter_gradient`` first.
    """
    width, method, section_size = lanes_in(buffer, PANEL_BYTES), rule[0], rule[1]
    first, last = slab[1], min(slab[2], layer.inputs)
    has_biases, is_dense = slab[2] > layer.inputs, layer.input_values >= 0
    gradient_squares = weight_squares = 0.0
    packed = scratch + TILE_ROWS * width
    if is_dense:
        _pack_inputs(buffer, layer, first, last, rows, packed)
    for panel in range(slab[3], slab[4]):
        base = layer.weights + panel * (layer.inputs + 1) * width
        deltas = layer.deltas + panel * width, layer.stride
        for k in range(first, last, TILE_ROWS):
            at, count = base + k * width, min(TILE_ROWS, last - k)
            if is_dense:
                # The weights and their moments are fetched while the gradient is computed.
                for section in range(1 if method == SGD else 3 if method == ADAM else 2):
                    prepare_to_write(buffer, (at + section * section_size, np.intp(width)), count)
                # The gradient is inputs.T @ deltas. Swapping the strides transposes the inputs.
                left = packed + (k - first) * rows, np.intp(1), np.intp(TILE_ROWS)
                upcoming = deltas[0] + width, deltas[1]  # those of the next panel
                no_addend, out = (np.intp(-1), np.intp(0)), (scratch, np.intp(width))
                multiply_tile(buffer, left, deltas, rows, upcoming, no_addend, out, count)
            gradient_at = scratch if is_dense else at + 3 * section_size
            squares = _apply_gradient(buffer, at, gradient_at, count, rule, decay)
            gradient_squares += squares[0]
            weight_squares += squares[1]
            if not is_dense:  # The next step adds its gradient to these zeros.
                for j in range(count):
                    store(buffer, gradient_at + j * width, zeros(buffer, width))
        if layer.transpose >= 0 and method != ACCUMULATE:
            copy_to_transpose(buffer, layer, panel, first, last)
        if has_biases:
            sums = zeros(buffer, width)
            for r in range(rows):
                sums += load(buffer, deltas[0] + r * deltas[1], width)
            store(buffer, scratch, sums)
            at = base + layer.inputs * width
            gradient_squares += _apply_gradient(buffer, at, scratch, np.intp(1), rule, 0.0)[0]
    return gradient_squares, weight_squares


@subkernel
def scatter_gradient(
    buffer: Array, layer: Layer, panel: int, section_size: int, storage: Storage, batch: Array
) -> None:
    """Add one panel of ``X[batch].T @ deltas`` to section 3 of the buffer, for a sparse X."""
    width = lanes_in(buffer, PANEL_BYTES)
    values, columns, starts = storage
    base = 3 * section_size + layer.weights + panel * (layer.inputs + 1) * width
    for r in range(len(batch)):
        delta = load(buffer, layer.deltas + r * layer.stride + panel * width, width)
        for k in range(np.uint64(starts[batch[r]]), np.uint64(starts[batch[r] + 1])):
            at = base + np.intp(columns[k]) * width
            store(buffer, at, load(buffer, at, width) + delta * values[k])
