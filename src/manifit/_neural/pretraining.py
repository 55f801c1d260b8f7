"""Greedy layer-wise pretraining: each hidden layer in turn learns to model its own inputs.

A layer is trained as a denoising autoencoder (Vincent et al., 2008) or as a restricted Boltzmann
machine (Hinton et al., 2006), for a fixed number of epochs. Its outputs are then the data for the
next layer.
"""

from collections.abc import Sequence

import numpy as np

from manifit._neural.engine.contrastive import RBMTrainer
from manifit._neural.engine.inputs import Inputs
from manifit._neural.engine.stack import Weights
from manifit._neural.engine.units import IDENTITY, LOGISTIC, TANH
from manifit._neural.outputs import outputs
from manifit._neural.task import Settings, Task
from manifit._neural.training import Optimiser, random_weights, train
from manifit._rows.moments import column_moments
from manifit._rows.rows import HeldRows, dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.draws import new_key

METHODS = ("autoencoder", "rbm")
_MASKING = 0.2  # the share of its inputs that an autoencoder sets to zero
# The inputs of the upper layers vary little. An RBM learns nothing from them at a lower rate than
# this, or from smaller starting weights than it is given here.
_RBM_RATE = 0.3
# An epoch has at least this many steps, so it passes over small data several times.
_MIN_STEPS = 100


def _schedule(rows: int, epochs: int) -> tuple[int, int]:
    """Return the batch size, and the number of passes over the rows."""
    batch_size = min(max(rows // _MIN_STEPS, 16), 100, rows)
    steps_per_pass = -(-rows // batch_size)
    passes_per_epoch = -(-_MIN_STEPS // steps_per_pass)
    return batch_size, epochs * passes_per_epoch


def standardisation(X: Matrix) -> tuple[Array, float]:
    """Return each column's mean, and one scale: the root of their mean variance, or else 1."""
    columns = column_moments(HeldRows(X))
    return columns.mean, float(np.sqrt(np.mean(columns.spread**2))) or 1.0


def range_to_rescale(X: Matrix) -> Array | None:
    """Return the values in each column that an RBM is to see as 0 and as 1, as two rows.

    Return None if all the values lie from 0 to 1 already.
    """
    if X.min() >= 0 and X.max() <= 1:
        return None
    low, high = (dense(ends).astype(float) for ends in (X.min(axis=0), X.max(axis=0)))
    return np.array([low, np.where(high > low, high, low + 1 + abs(low))])


def train_denoising_autoencoder(
    inputs: Inputs,
    sizes: tuple[int, int],
    activations: list[int],
    epochs: int,
    rng: np.random.Generator,
) -> Weights:
    """Return the encoder and the decoder of an autoencoder with one hidden layer.

    ``sizes`` counts its inputs and its hidden units. ``activations`` are those of its two layers.
    """
    task = Task.reconstruction(inputs, activations)
    start = random_weights([*sizes, sizes[0]], activations[0], task.targets.dtype.type, rng)
    size, passes = _schedule(inputs.n_rows, epochs)
    settings = Settings(batch_size=size, max_iter=passes, n_iter_no_change=passes, noise=_MASKING)
    return train(task, start, Optimiser(new_key(rng)), settings).weights


def _layer_from_autoencoder(
    X: Matrix, size: int, activation: int, epochs: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the weights and biases of an encoder that was trained on the standardised rows."""
    mean, spread = standardisation(X)
    inputs, sizes = Inputs.of(X, mean, 1 / spread), (X.shape[1], size)
    trained = train_denoising_autoencoder(inputs, sizes, [activation, IDENTITY], epochs, rng)
    return _for_unscaled_rows(inputs, trained.coefs[0], trained.intercepts[0])


def _layer_from_rbm(
    X: Matrix, size: int, activation: int, epochs: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return an RBM's weights and hidden biases, adapted to units with this ``activation``.

    The RBM sees each column's range as 0 to 1, unless all the values lie there already.
    """
    ends = range_to_rescale(X)
    low, high = (np.zeros(X.shape[1]), np.ones(X.shape[1])) if ends is None else ends
    inputs = Inputs.of(X, low, 1 / (high - low))
    # The visible biases start at the log odds of each column's mean.
    means = ((standardisation(X)[0] - low) * inputs.scale).clip(0.01, 0.99)
    batch_size, passes = _schedule(X.shape[0], epochs)
    coef = rng.normal(0, np.sqrt(2 / (X.shape[1] + size)), (X.shape[1], size)).astype(X.dtype)
    chains = np.zeros((batch_size, size), X.dtype)
    trainer = RBMTrainer(coef, np.zeros(size), np.log(means / (1 - means)), chains)
    for _ in range(passes):
        trainer.epoch(inputs, _RBM_RATE, sweeps=1, persistent=False, rng=rng)
    coef, intercept, _ = trainer.weights()
    coef, intercept = _for_unscaled_rows(inputs, coef, intercept)
    if activation == LOGISTIC:
        return coef, intercept
    if activation == TANH:  # tanh(z / 2) is the logistic function, stretched to run from -1 to 1.
        return coef / 2, intercept / 2
    return coef / 4, intercept / 4 + 0.5  # z / 4 + 1/2 is the logistic function's tangent at 0.


def _for_unscaled_rows(inputs: Inputs, coef: Array, intercept: Array) -> tuple[Array, Array]:
    """Return a layer's weights and biases with the inputs' shift and scale folded into them."""
    coef = coef * inputs.scale[:, None]
    return coef, intercept - inputs.shift @ coef


def pretrained(
    X: Matrix,
    start: Weights,
    activations: Sequence[int],
    method: str,
    epochs: int,
    rng: np.random.Generator,
) -> Weights:
    """Return ``start`` with its hidden layers replaced by pretrained ones."""
    coefs, intercepts = list(start.coefs), list(start.intercepts)
    train_layer = _layer_from_rbm if method == "rbm" else _layer_from_autoencoder
    for i, activation in enumerate(activations[:-1]):
        if i > 0:
            X = outputs(X, Weights([coefs[i - 1]], [intercepts[i - 1]]), [activations[i - 1]])
        coefs[i], intercepts[i] = train_layer(X, len(intercepts[i]), activation, epochs, rng)
    return Weights(coefs, intercepts)
