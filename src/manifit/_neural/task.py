"""What a network is to learn, the settings that it learns under, and its division into batches."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._losses.regression import Squared
from manifit._neural.engine.backprop import Batches
from manifit._neural.engine.inputs import Inputs
from manifit._neural.engine.stack import Weights
from manifit._runtime.arrays import Array


class Settings(NamedTuple):
    """The estimator's parameters of these names, or a default for each one that it lacks."""

    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int = 200
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    anneal: bool = False
    max_iter: int = 200
    max_fun: int = 15_000
    shuffle: bool = True
    tol: float = 1e-4
    n_iter_no_change: int = 10
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    dropout: float = 0.0
    noise: float = 0.0
    corruption: str = "mask"
    verbose: bool = False


class Edges(NamedTuple):
    """Pairs of rows whose outputs should agree, and the factor of that penalty in the loss."""

    ends: Array  # of shape (n_edges, 2)
    cumulative_weights: Array
    smoothness: float


class Task(NamedTuple):
    """The data that a network learns from, and its layers' activations.

    ``targets`` is in the form that ``run_batches`` takes. ``rows`` indexes the training rows, and
    ``held_out`` the validation rows. ``weight`` has a sample weight for every row of the inputs.
    ``score`` returns the estimator's score for some weights on some rows.
    """

    inputs: Inputs
    targets: Array
    activations: list[int]
    rows: Array
    weight: Array
    held_out: Array = np.empty(0, np.intp)
    score: Callable[[Weights, Array], float] | None = None
    edges: Edges | None = None
    loss: Loss = Squared()  # unless the outputs are probabilities

    @classmethod
    def reconstruction(cls, inputs: Inputs, activations: list[int]) -> "Task":
        """Return the task of an autoencoder, whose targets are its inputs."""
        no_targets, count = np.empty((0, 0), inputs.shift.dtype), inputs.n_rows
        return cls(inputs, no_targets, activations, np.arange(count), np.ones(count))

    def reads_sparse(self, columns: int) -> bool:
        """Return whether the first layer should read sparse rows, and not dense copies of them.

        That pays if under a tenth of the values are stored. It is ruled out if the rows are
        shifted, or are their own targets.
        """
        values, _, starts = self.inputs.storage
        needs_copies = self.targets.shape[1] == 0 or len(self.inputs.shift) > 0
        is_mostly_zero = 10 * len(values) < len(starts) * columns
        return self.inputs.is_sparse and is_mostly_zero and not needs_copies

    def full_batch(self, rows: Array, size: int) -> Batches:
        """Return ``rows`` in parts of ``size``, whose losses add up to the rows' mean loss."""
        return Batches(size, rows, self.weight[rows] / self.weight[rows].sum())

    def minibatches(
        self, size: int, shuffle: bool, rng: np.random.Generator
    ) -> tuple[Batches, Array]:
        """Return one epoch's batches, and the total weight of each. A batch's loss is a mean."""
        if self.edges is not None:
            return self._minibatches_with_edges(self.edges, size, rng)
        rows = rng.permutation(self.rows) if shuffle else self.rows
        weight = self.weight[rows]
        totals = np.add.reduceat(weight, np.arange(0, len(rows), size))
        return Batches(size, rows, weight / totals.repeat(size)[: len(rows)]), totals

    def slots(self, size: int) -> int:
        """Return the number of rows in a batch of this size, counting both ends of any edges."""
        if self.edges is None:
            return size
        # The labelled rows are rounded up to an even number, so that each edge's ends are a pair.
        return 2 * size + (min(size, len(self.rows)) + 1) // 2 * 2

    def _minibatches_with_edges(
        self, edges: Edges, size: int, rng: np.random.Generator
    ) -> tuple[Batches, Array]:
        """Return batches of labelled rows and then the ends of ``size`` edges, drawn by weight."""
        n_batches, slots = -(-len(self.weight) // size), self.slots(size)
        n_labelled = slots - 2 * size
        labelled = np.resize(rng.permutation(self.rows), (n_batches, n_labelled))
        cumulative = edges.cumulative_weights
        drawn = cumulative.searchsorted(rng.random(n_batches * size) * cumulative[-1])
        rows = np.hstack([labelled, edges.ends[drawn].reshape(n_batches, -1)]).ravel()
        is_end = np.tile(np.arange(slots) >= n_labelled, n_batches)
        loss_weights = np.where(is_end, 0.0, 1 / n_labelled)
        pair_weights = np.where(is_end, edges.smoothness / size, 0.0)
        return Batches(slots, rows, loss_weights, pair_weights), np.full(n_batches, float(size))
