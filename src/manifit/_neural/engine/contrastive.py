"""Train a restricted Boltzmann machine by contrastive divergence.

The gradient of the log-likelihood is the mean of ``visible · hiddenᵀ`` over the data (the *positive
phase*), less its mean over the model's own samples (the *negative phase*). Those samples come from
a few sweeps of Gibbs chains, which either start at the batch (Hinton, 2002) or persist from step to
step (Tieleman, 2008). There is no stopping rule: the caller asks for each epoch.

The machine is held as a stack of two layers. The first has the weights and the hidden biases. The
second has no inputs, and only holds the visible biases. Rows of data and samples alternate in the
buffer, with deltas of opposite signs, so that one matrix product gives the whole gradient.
"""

from typing import Any

import numpy as np

from manifit._neural.engine.inputs import Inputs, copy_row, fetch_ahead, rescale
from manifit._neural.engine.products import Strided, backward, biases_of, forward
from manifit._neural.engine.stack import Stack, Weights, layer_at
from manifit._neural.engine.units import LOGISTIC, activate, sample_bernoulli
from manifit._neural.engine.update import SGD, update_slab
from manifit._runtime.arrays import Array
from manifit._runtime.draws import new_key, subkey
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.lockstep import finish_task, flush_subnormals, in_lockstep, next_task
from manifit._runtime.threads import spans


class RBMTrainer:
    """A restricted Boltzmann machine in training.

    ``coef`` is a matrix of visible by hidden units. ``chains`` has the hidden states of one Gibbs
    chain for each row of a batch, so its length is the batch size. It is updated in place.
    """

    def __init__(
        self, coef: Array, hidden_biases: Array, visible_biases: Array, chains: Array
    ) -> None:
        no_weights = np.empty((0, len(visible_biases)), coef.dtype)
        weights = Weights([coef, no_weights], [hidden_biases, visible_biases])
        self._stack = Stack(weights, [LOGISTIC] * 2, 2 * len(chains) + 8, transpose_first=True)
        self.chains = chains

    def weights(self) -> tuple[Array, Array, Array]:
        """Return copies of the weights, the hidden biases and the visible biases."""
        coefs, (hidden_biases, visible_biases) = self._stack.get()
        return coefs[0], hidden_biases, visible_biases

    def epoch(
        self, inputs: Inputs, rate: float, sweeps: int, persistent: bool, rng: np.random.Generator
    ) -> None:
        """Pass over the rows once, in random order, with ``sweeps`` Gibbs sweeps for each batch."""
        stack, batch_size = self._stack, len(self.chains)
        order = rng.permutation(inputs.n_rows)
        data = tuple(inputs), order, self.chains, int(sweeps), bool(persistent), new_key(rng)
        row_rate = float(rate) / min(len(order), batch_size)
        n_batches = -(-len(order) // batch_size)
        for span in spans(n_batches, stack.steps_per_call // sweeps + 1):
            in_lockstep(_work, stack.threads, stack.for_kernel(stack.slabs), data, row_rate, span)


@kernel
def _work(
    board: Array,
    thread: int,
    stack: tuple[Any, ...],
    data: tuple[Any, ...],
    rate: float,
    span: tuple[int, int],
) -> None:
    """Do one thread's share of the steps in ``span``. A step has one block for each thread."""
    buffer, layers, slabs, section_size, scratch, n_blocks = stack
    _, order, chains, _, _, _ = data
    scratch += thread * ((len(buffer) - scratch) // n_blocks)
    was_flushing = flush_subnormals(True)
    while True:
        done, task = next_task(board, span[1] - span[0], n_blocks, len(slabs))
        if done < 0:
            break
        slot = (span[0] + done) * len(chains)
        count = min(len(chains), len(order) - slot)
        if task < n_blocks:
            block_size = -(-count // n_blocks)
            first, last = task * block_size, min((task + 1) * block_size, count)
            if first < last:
                _both_phases(buffer, layers, data, slot, first, last)
        else:
            slab = slabs[task - n_blocks]
            rule = np.intp(SGD), section_size, rate, 0.0, 0.0, 0.0
            update_slab(buffer, layer_at(layers, slab[0]), slab, 2 * count, scratch, rule, 0.0)
        finish_task(board)
    flush_subnormals(was_flushing)


@subkernel
def _both_phases(
    buffer: Array, layers: Array, data: tuple[Any, ...], slot: int, first: int, last: int
) -> None:
    """Run both phases for the rows ``first:last`` of a batch, and write their deltas."""
    inputs, order, chains, sweeps, persistent, key = data
    hidden, visible = layer_at(layers, np.intp(0)), layer_at(layers, np.intp(1))
    n_visible, n_hidden, logistic = hidden.inputs, hidden.outputs, np.intp(LOGISTIC)
    count, first_slot, block_chains = last - first, slot + first, chains[first:last]
    # The visible states, and the hidden probabilities that follow from them. The positive phase
    # has the even rows, and the negative phase has the odd ones.
    data_rows = hidden.input_values + 2 * first * hidden.input_stride, 2 * hidden.input_stride
    samples = data_rows[0] + hidden.input_stride, data_rows[1]
    positive = hidden.deltas + 2 * first * hidden.stride, 2 * hidden.stride
    negative = positive[0] + hidden.stride, positive[1]
    states = hidden.values + first * hidden.stride, hidden.stride  # a copy of the chains
    for r in range(count):
        fetch_ahead(inputs[0], order, first_slot + r)
        row = buffer[data_rows[0] + r * data_rows[1] :][:n_visible]
        copy_row(inputs, order[first_slot + r], row)
        rescale(inputs, row)
    if not persistent:
        forward(buffer, hidden, data_rows, count, positive)
        _sample_hidden(buffer, positive, block_chains, subkey(key, 2 * sweeps), first_slot)
    for sweep in range(sweeps):
        for r in range(count):
            row, chain = buffer[states[0] + r * states[1] :], block_chains[r]
            for j in range(n_hidden):
                row[j] = chain[j]
        backward(buffer, hidden, states, count, biases_of(buffer, visible), samples)
        for r in range(count):
            row = buffer[samples[0] + r * samples[1] :][:n_visible]
            activate(buffer, logistic, samples[0] + r * samples[1], n_visible)
            sample_bernoulli(row, row, subkey(subkey(key, 2 * sweep), first_slot + r))
        if persistent and sweep == 0:
            # One product serves both phases, so that the weights are read only once.
            all_rows = data_rows[0], hidden.input_stride
            forward(buffer, hidden, all_rows, 2 * count, (positive[0], hidden.stride))
            for r in range(count):
                activate(buffer, logistic, positive[0] + r * positive[1], n_hidden)
        else:
            forward(buffer, hidden, samples, count, negative)
        _sample_hidden(buffer, negative, block_chains, subkey(key, 2 * sweep + 1), first_slot)
    # The update subtracts the gradient, so the deltas are the negative phase less the positive.
    for r in range(count):
        deltas = buffer[positive[0] + r * positive[1] :][:n_hidden]
        for j in range(n_hidden):
            deltas[j] = -deltas[j]
        deltas = buffer[visible.deltas + 2 * (first + r) * visible.stride :][:n_visible]
        row = buffer[data_rows[0] + r * data_rows[1] :]
        sample = buffer[samples[0] + r * samples[1] :]
        for j in range(n_visible):
            deltas[j] = sample[j] - row[j]


@subkernel
def _sample_hidden(buffer: Array, scores: Strided, chains: Array, key: int, slot: int) -> None:
    """Turn the hidden units' scores into probabilities, and draw the chains' states from them."""
    for r in range(len(chains)):
        at = scores[0] + r * scores[1]
        activate(buffer, np.intp(LOGISTIC), at, chains.shape[1])
        sample_bernoulli(buffer[at:], chains[r], subkey(key, slot + r))
