"""A network's weights and a batch's values in one flat array, laid out for the kernels.

A layer's weights are cut into *panels*, each for as many outputs as fill two vector registers. A
panel holds the weights of the first input, then those of the second, and so on, with the biases
last. A matrix product therefore reads them in order, and never has to repack them. The backward
pass reads a transposed copy of the weights, which is cut into panels in the same way.

The buffer starts with up to four *sections* that have the same size and layout:

    0  the weights
    1  the optimiser's first moments, or its velocities
    2  the optimiser's second moments
    3  the gradient, only if the first layer reads sparse rows

Then come the batch's inputs; each layer's transpose, values and deltas; and a scratch area for each
thread. A *delta* is the derivative of the loss with respect to a unit's weighted input.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.simd import LANES, aligned_zeros, lanes_in
from manifit._runtime.threads import spans, thread_count

# A product is summed in tiles of TILE_ROWS rows by one panel, which stay in the vector registers.
PANEL_BYTES, TILE_ROWS = (128, 8) if LANES == 16 else (64, 6)
_SLAB_INPUTS = 4 * TILE_ROWS
# A step's work is its weights times its rows. With less than this, a thread would mostly wait.
_WORK_PER_THREAD = 1 << 19
# A kernel returns to Python after about this much work, so that a fit can be interrupted.
_WORK_PER_CALL = 1 << 30


class Weights(NamedTuple):
    """Each layer's matrix of inputs by outputs, and its biases, as scikit-learn keeps them."""

    coefs: list[Array]
    intercepts: list[Array]


class Layer(NamedTuple):
    """A layer's sizes and activation, and the offsets of its parts in the buffer.

    An offset of -1 means that the layer lacks that part. A stride is the distance between rows.
    """

    inputs: int
    outputs: int
    activation: int
    weights: int
    transpose: int
    input_values: int  # -1 in a layer that reads sparse rows
    input_stride: int
    values: int
    deltas: int
    stride: int  # of both the values and the deltas


@subkernel
def layer_at(layers: Array, index: int) -> Layer:
    """Return a row of ``Stack.layers`` with its fields named."""
    a, b, c, d, e, f, g, h, i, j = layers[index]
    return Layer(a, b, c, d, e, f, g, h, i, j)


class Stack:
    """A stack of layers in one ``buffer``, with room for a batch of ``rows`` rows.

    With ``sparse_input``, the first layer reads sparse rows where they lie, without a dense copy.
    Backpropagation stops at the first layer, so that has a transpose only with ``transpose_first``.
    """

    def __init__(
        self,
        weights: Weights,
        activations: Sequence[int],
        rows: int,
        *,
        sparse_input: bool = False,
        transpose_first: bool = False,
    ) -> None:
        dtype, shapes = weights.coefs[0].dtype, [coef.shape for coef in weights.coefs]
        self._width = PANEL_BYTES // dtype.itemsize  # the outputs in a panel
        sizes = [(inputs + 1) * self._padded(outputs) for inputs, outputs in shapes]
        starts = np.cumsum([0, *sizes]).tolist()
        self.section_size = starts[-1]
        self._end = self.section_size * (4 if sparse_input else 3)

        source = (-1, 0) if sparse_input else self._reserve_rows(rows, shapes[0][0])
        self._layers = []
        for index, (shape, activation) in enumerate(zip(shapes, activations, strict=True)):
            inputs, outputs = shape
            has_transpose = index > 0 or transpose_first
            transpose = self._reserve(outputs * self._padded(inputs)) if has_transpose else -1
            values, stride = self._reserve_rows(rows, outputs)
            deltas, _ = self._reserve_rows(rows, outputs)
            offsets = starts[index], transpose, *source, values, deltas, stride
            self._layers.append(Layer(inputs, outputs, activation, *offsets))
            source = values, stride

        work = self.section_size * max(rows, 16)
        is_large = work > _WORK_PER_THREAD
        self.threads = min(thread_count(), work // _WORK_PER_THREAD) if is_large else 1
        self.steps_per_call = _WORK_PER_CALL // work + 1
        # A thread has room for one tile of the gradient, and then for a slab's packed inputs.
        widest = max(map(self._slab_inputs, self._layers))
        scratch_size = TILE_ROWS * self._width + self._padded((rows + 1) * widest)
        self.scratch = self._reserve(self.threads * scratch_size)
        self.buffer = aligned_zeros((self._end,), dtype)
        self.layers = np.array(self._layers)
        self.slabs = np.array([slab for i in range(len(shapes)) for slab in self._slabs_of(i)])
        self.put(weights)

    def _padded(self, count: int) -> int:
        """Return ``count`` rounded up to whole panels."""
        return -(-count // self._width) * self._width

    def _reserve(self, count: int) -> int:
        """Add room for ``count`` numbers at the end of the buffer, and return its offset."""
        self._end += count
        return self._end - count

    def _reserve_rows(self, rows: int, columns: int) -> tuple[int, int]:
        """Add room for a matrix, and return its offset and stride."""
        # An odd number of cache lines spreads the rows over the cache's sets.
        line = 64 * self._width // PANEL_BYTES
        stride = (self._padded(columns) // line | 1) * line
        # The last tile may read past the last row.
        return self._reserve(self._padded((rows + TILE_ROWS) * stride)), stride

    def _slab_inputs(self, layer: Layer) -> int:
        """Return the inputs in a slab. No two slabs may write to one cache line of a transpose."""
        return math.lcm(_SLAB_INPUTS, self._width) if layer.transpose >= 0 else _SLAB_INPUTS

    def _slabs_of(self, index: int) -> list[tuple[int, ...]]:
        """Return a layer's slabs, each as the layer's index, a span of inputs and one of panels.

        The bias counts as one more input. A layer that reads sparse rows is divided by panels,
        since a row's entries may fall on any input. Other layers are divided by inputs.
        """
        layer = self._layers[index]
        panels = self._padded(layer.outputs) // self._width
        if layer.input_values < 0:
            return [(index, 0, layer.inputs + 1, *span) for span in spans(panels, 1)]
        return [
            (index, *span, 0, panels) for span in spans(layer.inputs + 1, self._slab_inputs(layer))
        ]

    def _panels(self, layer: Layer, section: int) -> Array:
        """Return a view of a layer's part of a section, indexed by input, panel and lane."""
        flat = self.buffer[section * self.section_size + layer.weights :]
        flat = flat[: (layer.inputs + 1) * self._padded(layer.outputs)]
        return flat.reshape(-1, layer.inputs + 1, self._width).swapaxes(0, 1)

    def put(self, weights: Weights, section: int = 0) -> None:
        """Set the weights or, with a ``section`` of 1 or 2, their moments."""
        for layer, coef, intercept in zip(self._layers, *weights, strict=True):
            panels = self._panels(layer, section)
            matrix = np.zeros((len(panels), self._padded(layer.outputs)), panels.dtype)
            matrix[:-1, : layer.outputs] = coef
            matrix[-1, : layer.outputs] = intercept
            panels[:] = matrix.reshape(panels.shape)
        if section == 0:
            self.refresh_transposes()

    def get(self, section: int = 0) -> Weights:
        """Return a copy of the weights or, with a ``section`` of 1 or 2, of their moments."""
        matrices = [
            self._panels(layer, section).reshape(layer.inputs + 1, -1)[:, : layer.outputs]
            for layer in self._layers
        ]
        return Weights([m[:-1].copy() for m in matrices], [m[-1].copy() for m in matrices])

    def refresh_transposes(self) -> None:
        """Bring the transposes up to date. Call this after writing weights to the buffer."""
        _transpose_all(self.buffer, self.layers)

    def for_kernel(self, slabs: Array) -> tuple[Array, Array, Array, int, int, int]:
        """Return the stack as the plain tuple that a kernel takes, with the slabs to update."""
        return self.buffer, self.layers, slabs, self.section_size, self.scratch, self.threads


@subkernel
def copy_to_transpose(buffer: Array, layer: Layer, panel: int, first: int, last: int) -> None:
    """Copy a panel's weights for the inputs ``first:last`` to the layer's transpose."""
    width = lanes_in(buffer, PANEL_BYTES)
    count = np.uint64(min(width, layer.outputs - panel * width))
    for k in range(first, last):
        source = np.uint64(layer.weights + (panel * (layer.inputs + 1) + k) * width)
        target = layer.transpose + (k // width * layer.outputs + panel * width) * width + k % width
        for j in range(count):
            buffer[np.uint64(target) + j * np.uint64(width)] = buffer[source + j]


@kernel
def _transpose_all(buffer: Array, layers: Array) -> None:
    """Copy all the weights to the transposes, in the layers that have one."""
    for index in range(len(layers)):
        layer = layer_at(layers, index)
        if layer.transpose >= 0:
            for panel in range(-(-layer.outputs // lanes_in(buffer, PANEL_BYTES))):
                copy_to_transpose(buffer, layer, panel, np.intp(0), layer.inputs)
