"""Backpropagation over a sequence of minibatches, with an update of the weights after each.

It runs through the batches that it is given. ``training`` decides when to stop.
"""

from typing import Any, NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._losses.regression import Squared
from manifit._neural.engine.inputs import Inputs, copy_row, fetch_ahead, rescale
from manifit._neural.engine.losses import output_loss, smoothness_loss, softmax_loss
from manifit._neural.engine.products import backward, forward, forward_sparse
from manifit._neural.engine.stack import Layer, Stack, layer_at
from manifit._neural.engine.units import SOFTMAX, activate, add_noise, drop, multiply_by_derivative
from manifit._neural.engine.update import scatter_gradient, update_slab
from manifit._runtime.arrays import Array, read_only
from manifit._runtime.draws import subkey
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.lockstep import finish_task, flush_subnormals, in_lockstep, next_task
from manifit._runtime.simd import prefetch
from manifit._runtime.threads import spans


class Batches(NamedTuple):
    """A sequence of *slots*, of which each ``size`` in turn make a batch.

    ``rows`` gives the row of X in each slot, and ``loss_weights`` its factor in the batch's loss.
    ``pair_weights``, if there are any, penalise the difference between the outputs of slots 0 and
    1, of slots 2 and 3, and so on.
    """

    size: int
    rows: Array
    loss_weights: Array
    pair_weights: Array = np.empty(0)


class Steps(NamedTuple):
    """A method from ``update``, with a learning rate and a weight decay for each batch."""

    method: int
    rates: Array
    decays: Array
    beta_1: float = 0.0  # or the momentum of SGD
    beta_2: float = 0.0
    epsilon: float = 0.0


class Noise(NamedTuple):
    """The random corruption of a network in training. ``key`` decides all of its draws."""

    dropout: float = 0.0  # the share of hidden units that are set to zero
    masking: float = 0.0  # the share of inputs that are set to zero
    input_std: float = 0.0  # of the noise that is added to the inputs, unless they are masked
    key: int = 0


_NO_NOISE, _SQUARED = Noise(), Squared()
_NO_STEPS = Steps(-1, np.empty(0), np.empty(0))


def run_batches(
    stack: Stack,
    inputs: Inputs,
    targets: Array,
    batches: Batches,
    steps: Steps = _NO_STEPS,
    noise: Noise = _NO_NOISE,
    loss: Loss = _SQUARED,
) -> tuple[Array, Array]:
    """Take a step on each batch in turn or, without ``steps``, only compute the losses.

    Return each batch's loss, and each layer's squared gradient norm summed over the batches.

    For a softmax, ``targets`` is one column of class numbers. If it has no columns, the inputs are
    their own targets, as in an autoencoder.
    """
    n_batches = -(-len(batches.rows) // batches.size)
    slabs = stack.slabs if steps.method >= 0 else stack.slabs[:0]
    data = tuple(inputs), (read_only(targets), loss.for_kernel()), tuple(batches), tuple(noise)
    slot_losses = np.empty(len(batches.rows))
    gradient_squares = np.zeros(len(slabs))
    penalties = np.zeros(n_batches)
    for span in spans(n_batches, stack.steps_per_call):
        start, stop = span
        slab_penalties = np.zeros((stop - start, len(slabs)))
        out = slot_losses, gradient_squares, slab_penalties
        in_lockstep(_work, stack.threads, stack.for_kernel(slabs), data, tuple(steps), span, out)
        penalties[start:stop] = slab_penalties.sum(axis=1)
    losses = np.add.reduceat(slot_losses, np.arange(n_batches) * batches.size) + penalties
    return losses, np.bincount(slabs[:, 0], gradient_squares)


@kernel
def _work(
    board: Array,
    thread: int,
    stack: tuple[Any, ...],
    data: tuple[Any, ...],
    steps: tuple[Any, ...],
    span: tuple[int, int],
    out: tuple[Array, Array, Array],
) -> None:
    """Do one thread's share of the steps in ``span``. A step has one block for each thread."""
    buffer, layers, slabs, section_size, scratch, n_blocks = stack
    (storage, _, _, _), _, (batch_size, order, _, _), (dropout, _, _, _) = data
    method, rates, decays, beta_1, beta_2, epsilon = steps
    losses, gradient_squares, penalties = out
    scratch += thread * ((len(buffer) - scratch) // n_blocks)
    was_flushing = flush_subnormals(True)
    while True:
        done, task = next_task(board, span[1] - span[0], n_blocks, len(slabs))
        if done < 0:
            break
        step = span[0] + done
        slot = step * batch_size
        count = min(batch_size, len(order) - slot)
        if task < n_blocks:
            block_size = -(-count // (2 * n_blocks)) * 2  # It is even, so that no pair is split.
            first, last = task * block_size, min((task + 1) * block_size, count)
            if first < last:
                _forward_pass(buffer, layers, data, slot, first, last)
                top = layer_at(layers, len(layers) - 1)
                _losses_and_deltas(buffer, top, data, slot, first, last, losses)
                if len(slabs):
                    _backward_pass(buffer, layers, first, last, 1 - dropout)
        else:
            slab = slabs[task - n_blocks]
            layer = layer_at(layers, slab[0])
            rule = method, section_size, rates[step], beta_1, beta_2, epsilon
            if layer.input_values < 0:
                batch = order[slot : slot + count]
                scatter_gradient(buffer, layer, slab[3], section_size, storage, batch)
            squares = update_slab(buffer, layer, slab, count, scratch, rule, decays[step])
            gradient_squares[task - n_blocks] += squares[0]
            penalties[done, task - n_blocks] = squares[1] * decays[step] / 2
        finish_task(board)
    flush_subnormals(was_flushing)


@subkernel
def _forward_pass(
    buffer: Array, layers: Array, data: tuple[Any, ...], slot: int, first: int, last: int
) -> None:
    """Compute each layer's values for the rows ``first:last`` of the batch that starts at ``slot``.

    The output layer is left with its scores, since the loss needs them before they are activated.
    """
    inputs, (targets, _), (_, order, _, _), (dropout, masking, input_std, key) = data
    storage, layer = inputs[0], layer_at(layers, np.intp(0))
    for r in range(first, last):
        fetch_ahead(storage, order, slot + r)
        prefetch(targets, order[slot + r] * targets.shape[1])
        if layer.input_values < 0:
            forward_sparse(buffer, layer, storage, order[slot + r], layer.values + r * layer.stride)
            continue
        row = buffer[layer.input_values + r * layer.input_stride :][: layer.inputs]
        copy_row(inputs, order[slot + r], row)
        # Each slot has one key for its inputs, and one for each hidden layer.
        if masking:
            drop(row, masking, 1.0, subkey(key, (slot + r) * len(layers)))
        elif input_std:
            add_noise(row, input_std, subkey(key, (slot + r) * len(layers)))
        rescale(inputs, row)
    for index in range(len(layers)):
        layer = layer_at(layers, index)
        if layer.input_values >= 0:
            source = layer.input_values + first * layer.input_stride, layer.input_stride
            out = layer.values + first * layer.stride, layer.stride
            forward(buffer, layer, source, last - first, out)
        if index == len(layers) - 1:
            break
        for r in range(first, last):
            at = layer.values + r * layer.stride
            activate(buffer, layer.activation, at, layer.outputs)
            if dropout:
                row_key = subkey(key, (slot + r) * len(layers) + index + 1)
                drop(buffer[at : at + layer.outputs], dropout, 1 / (1 - dropout), row_key)


@subkernel
def _losses_and_deltas(
    buffer: Array,
    top: Layer,
    data: tuple[Any, ...],
    slot: int,
    first: int,
    last: int,
    losses: Array,
) -> None:
    """Activate the output layer ``top``, and write its deltas and each slot's loss."""
    inputs, (targets, loss), (_, order, loss_weights, pair_weights), _ = data
    for r in range(first, last):
        row, weight, at = order[slot + r], loss_weights[slot + r], top.values + r * top.stride
        deltas = buffer[top.deltas + r * top.stride :][: top.outputs]
        if top.activation == SOFTMAX:
            label = max(np.intp(targets[row, 0]), 0)  # An unlabelled row has -1, and no weight.
            losses[slot + r] = softmax_loss(buffer, at, label, deltas, weight)
            continue
        # The targets are written where the deltas will be.
        if targets.shape[1] == 0:
            copy_row(inputs, row, deltas)
            rescale(inputs, deltas)
        else:
            for j in range(top.outputs):
                deltas[j] = targets[row, j]
        losses[slot + r] = output_loss(buffer, top.activation, loss, at, deltas, weight)
    if len(pair_weights):
        for r in range(first, last):
            own = buffer[top.values + r * top.stride :][: top.outputs]
            partner = buffer[top.values + (r ^ 1) * top.stride :]
            deltas = buffer[top.deltas + r * top.stride :]
            losses[slot + r] += smoothness_loss(own, partner, deltas, pair_weights[slot + r])


@subkernel
def _backward_pass(buffer: Array, layers: Array, first: int, last: int, keep: float) -> None:
    """Carry the deltas of the rows ``first:last`` from the output layer down to the first."""
    no_biases = np.intp(-1), np.intp(0)
    for index in range(len(layers) - 1, 0, -1):
        layer, lower = layer_at(layers, index), layer_at(layers, index - 1)
        source = layer.deltas + first * layer.stride, layer.stride
        out = lower.deltas + first * lower.stride, lower.stride
        backward(buffer, layer, source, last - first, no_biases, out)
        for at in range(first * lower.stride, last * lower.stride, lower.stride):
            values, deltas = lower.values + at, lower.deltas + at
            multiply_by_derivative(buffer, lower.activation, values, deltas, lower.outputs, keep)
