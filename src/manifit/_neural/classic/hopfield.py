"""Hopfield's associative memory.

    store    W = Σ s sᵀ / n  over the patterns s of ±1, with a zero diagonal, for n neurons
    recall   flip each neuron whose state opposes its local field, W s

Recall stops when no neuron opposes its field, or after ``max_sweeps`` sweeps.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from manifit._core.charts import Figure, Heatmap
from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.estimator import Estimator
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_choice, check_number, check_seed, in_memory
from manifit._neural.classic.binary import as_rows, check_patterns
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.errors import InputError, counted
from manifit._runtime.jit import kernel
from manifit._runtime.threads import parallel_spans
from manifit._runtime.warning import warn

# The random patterns that can be held for each neuron (Amit, Gutfreund and Sompolinsky, 1985).
_CAPACITY = 0.138


@shared_docs(UNSUPERVISED)
class HopfieldNetwork(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Store binary patterns by Hebb's rule, and recall them from damaged copies.

    Patterns are of 0 and 1 or of -1 and +1, and come back as they were stored. In the energy,
    ``-sᵀWs / 2``, the states are ±1.

    Parameters
    ----------
    update : {"asynchronous", "synchronous"}, default="asynchronous"
        Whether neurons change one at a time in random order, which never raises the energy, or all
        at once, which can swing between two states for ever.
    max_sweeps : int, default=1000
        The limit on sweeps over the neurons in a recall.
    binarize : float or None, default=None
        A threshold above which a value counts as 1. With None, the patterns must be binary.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the order in which neurons change. That order is fixed by ``fit``.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features, n_features)
        The weight between each two neurons. It is symmetric, with a zero diagonal.
    n_patterns_ : int
        The number of patterns that are stored.
    stable_ : ndarray of bool, of shape (n_samples,)
        Whether each pattern of the last call is a fixed point of recall.
    n_features_in_, feature_names_in_

    References
    ----------
    Hopfield (1982). "Neural networks and physical systems with emergent collective computational
    abilities". Proceedings of the National Academy of Sciences 79.

    Amit, Gutfreund and Sompolinsky (1985). "Storing infinite numbers of patterns in a spin-glass
    model of neural networks". Physical Review Letters 55.

    Examples
    --------
    >>> from manifit import HopfieldNetwork
    >>> HopfieldNetwork().fit([[1, 1, 1, 1, 0, 0, 0, 0]]).recall([1, 0, 1, 1, 0, 0, 0, 0])
    array([1., 1., 1., 1., 0., 0., 0., 0.])
    """

    _stored = stored(
        "weights_", "n_patterns_", "stable_", off_value="_off_value", update_seed="_update_seed"
    )

    def __init__(
        self,
        *,
        update: str = "asynchronous",
        max_sweeps: int = 1000,
        binarize: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.update = update
        self.max_sweeps = max_sweeps
        self.binarize = binarize
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Store the rows as binary patterns, and forget any others."""
        on, self._off_value = check_patterns(X, self, fitted=False)
        self.weights_, self.n_patterns_ = np.zeros((on.shape[1], on.shape[1])), 0
        self._update_seed = int(check_seed(self.random_state).integers(2**32))
        return self._store(2.0 * on - 1)

    @all_or_nothing
    def partial_fit(self, X: MatrixLike, y: None = None) -> Self:
        """Store the rows as binary patterns, beside those that are already stored."""
        return self._store(self._states(X)) if hasattr(self, "weights_") else self.fit(X)

    def _store(self, states: Array) -> Self:
        """Add patterns of ±1 to the weights, and warn if the network can no longer hold them."""
        n_neurons = len(self.weights_)
        weights = self._integer_weights + states.T @ states
        np.fill_diagonal(weights, 0)
        self.weights_ = weights / n_neurons
        self.n_patterns_ += len(states)
        self.stable_ = (states * (states @ weights) >= 0).all(axis=1)
        if self.n_patterns_ > _CAPACITY * n_neurons and not self.stable_.all():
            warn(
                f"{counted(self.n_patterns_, 'pattern')} are more than {n_neurons:,} neurons can "
                f"hold, which is about {_CAPACITY * n_neurons:.0f}; recall will make errors"
            )
        return self

    @property
    def _integer_weights(self) -> Array:
        """The weights times the number of neurons. With these, a field of zero is exactly zero."""
        return (self.weights_ * len(self.weights_)).round(6)

    def _states(self, X: MatrixLike) -> Array:
        """Return new rows as states of ±1."""
        on, _ = check_patterns(X, self, fitted=True)
        return 2.0 * on - 1

    def energy(self, X: MatrixLike) -> Any:
        """Return the energy ``-sᵀWs / 2`` of one pattern as a float, or of each row.

        A stable pattern lies at a local minimum of it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features,)
            The binary patterns.
        """
        X = in_memory(X)
        states = self._states(as_rows(X))
        energies = -(states @ self._integer_weights * states).sum(axis=1) / (2 * len(self.weights_))
        return energies[0] if np.ndim(X) == 1 else energies

    @row_by_row
    def transform(self, X: MatrixLike) -> Array:
        """Return the state that each row settles in, in the stored patterns' two values.

        The rows are binary cues, such as damaged copies of stored patterns.
        """
        return np.where(self._settle(self._states(X)) > 0, 1, self._off_value)

    @row_by_row
    def recall(self, X: MatrixLike) -> Array:
        """Return the state that one cue settles in, or that each of several does.

        Unlike :meth:`transform`, it takes a single pattern and never returns a data frame. The
        result has the shape of ``X``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features,)
            The binary cues.
        """
        X = in_memory(X)
        recalled = np.asarray(self.transform(as_rows(X)))
        return recalled[0] if np.ndim(X) == 1 else recalled

    def trajectory(self, pattern: MatrixLike) -> Array:
        """Return a row for the cue, and one for the state after each change as it settles.

        Parameters
        ----------
        pattern : array-like of shape (n_features,)
            The binary cue.
        """
        states = self._states(as_rows(pattern))
        if len(states) > 1:
            raise InputError(f"a trajectory starts from one pattern, not {len(states):,}")
        path = [states[0].copy()]
        self._settle(states, path)
        return np.where(np.array(path) > 0, 1, self._off_value)

    def _settle(self, states: Array, path: list[Array] | None = None) -> Array:
        """Return the settled ``states``. The first row's changes are appended to any ``path``."""
        check_choice("update", self.update, ("asynchronous", "synchronous"))
        check_number("max_sweeps", self.max_sweeps, 1, integer=True)
        weights, rng = self._integer_weights, np.random.default_rng(self._update_seed)
        is_synchronous = self.update == "synchronous"
        fields, previous = states @ weights, states
        for _ in range(self.max_sweeps):
            unstable = states * fields < 0
            if not unstable.any():
                break
            if is_synchronous:
                before_previous, previous = previous, states
                states = np.where(unstable, -states, states)
                fields = states @ weights
                if path is not None:
                    path.append(states[0])
                if np.array_equal(states, before_previous):  # It swings between two states.
                    break
            else:
                order = rng.permutation(len(weights))
                parallel_spans(_sweep, len(states), 64, weights, order, states, fields)
                if path is not None:
                    _append_flips(path, states[0], order)
        if count := int((states * fields < 0).any(axis=1).sum()):
            remedy = 'use update="asynchronous"' if is_synchronous else "raise max_sweeps"
            warn(f"{counted(count, 'pattern')} did not settle; {remedy}", ConvergenceWarning)
        return states

    def _figure(self) -> Figure:
        return Heatmap(self.weights_)


def _append_flips(path: list[Array], state: Array, order: Array) -> None:
    """Extend ``path`` to ``state`` one flip at a time, in the ``order`` of the sweep."""
    flipped = state != path[-1]
    for neuron in order[flipped[order]]:
        path.append(path[-1].copy())
        path[-1][neuron] = state[neuron]


@kernel
def _sweep(
    start: int, stop: int, weights: Array, order: Array, states: Array, fields: Array
) -> None:
    """Update each neuron in ``order``, for the rows ``start:stop``, and keep ``fields`` current."""
    for row in range(start, stop):
        for i in order:
            if states[row, i] * fields[row, i] < 0:
                states[row, i] = -states[row, i]
                change = 2 * states[row, i]
                for j in range(len(order)):
                    fields[row, j] += change * weights[i, j]
