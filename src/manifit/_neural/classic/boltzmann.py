"""The Boltzmann machine of Ackley, Hinton and Sejnowski (1985).

    maximise  the mean log probability of the patterns,  less a weight decay

The gradient is the correlation of each two units while the visible ones are clamped to the data,
less their correlation while all run free. Persistent Gibbs chains estimate both. Training takes
``n_iter`` steps in the manner of Adam, and has no other stopping rule.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logsumexp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from manifit._core.charts import Figure, Heatmap
from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.estimator import Estimator
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import (
    check_matrix,
    check_number,
    check_seed,
    in_memory,
    rounding_tolerance,
)
from manifit._neural.classic.binary import as_rows, check_patterns
from manifit._runtime.arrays import Array, MatrixLike, Seed, read_only
from manifit._runtime.draws import child_key, new_key, subkey, uniform
from manifit._runtime.errors import InputError
from manifit._runtime.jit import kernel
from manifit._runtime.threads import parallel_spans, serial_blas, spans

# Each phase of a learning step, clamped or free, takes so many sweeps of so many chains.
_CHAINS, _SWEEPS = 128, 3
# ``transform`` discards the first sweeps, and averages the rest.
_BURN_IN_SWEEPS, _AVERAGED_SWEEPS = 20, 200
_MAX_ENUMERATED_UNITS = 22


@shared_docs(UNSUPERVISED)
class BoltzmannMachine(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Stochastic binary units, all joined to all, that learn a distribution over patterns.

    A state s of 0s and 1s, with the visible units first, has the energy ``-sᵀWs / 2 - b·s``, and a
    probability in proportion to ``exp(-energy / temperature)``. Learning raises each weight by how
    much more often its two units are on together when the data is clamped than when all run free.

    Parameters
    ----------
    n_hidden : int, default=4
        The number of hidden units.
    learning_rate : float, default=0.1
        The size of a step, before it is divided by the number of units. It falls to zero over the
        second half of training.
    n_iter : int, default=1000
        The number of steps. Each uses 128 clamped chains and 128 free ones.
    alpha : float, default=1e-4
        The weight decay, which keeps the chains able to move. Raise it if a few patterns with no
        noise are learnt with very unequal probabilities.
    binarize : float or None, default=None
        A threshold above which a value counts as 1. With None, the patterns must be binary.
    random_state : int, RandomState, Generator or None, default=None
        The seed of training, and the default seed of :meth:`sample` and :meth:`anneal`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_units, n_units)
        The weight between each two units. It is symmetric, with a zero diagonal.
    biases_ : ndarray of shape (n_units,)
        Each unit's bias.
    n_features_in_, feature_names_in_

    References
    ----------
    Ackley, Hinton and Sejnowski (1985). "A learning algorithm for Boltzmann machines". Cognitive
    Science 9.

    Examples
    --------
    The machine learns that two units usually agree.

    >>> import numpy as np
    >>> from manifit import BoltzmannMachine
    >>> X = [[0, 0], [1, 1]] * 4 + [[0, 1], [1, 0]]
    >>> model = BoltzmannMachine(n_hidden=0, random_state=0).fit(X)
    >>> np.exp(model.score_samples([[0, 0], [0, 1], [1, 0], [1, 1]])).round(1)
    array([0.4, 0.1, 0.1, 0.4])
    """

    _stored = stored("weights_", "biases_", off_value="_off_value", noise_key="_noise_key")

    def __init__(
        self,
        n_hidden: int = 4,
        *,
        learning_rate: float = 0.1,
        n_iter: int = 1000,
        alpha: float = 1e-4,
        binarize: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.learning_rate = learning_rate
        self.n_iter = n_iter
        self.alpha = alpha
        self.binarize = binarize
        self.random_state = random_state

    @classmethod
    def from_weights(cls, weights: ArrayLike, biases: ArrayLike = 0, n_hidden: int = 0) -> Self:
        """Return a machine with the given weights, which is ready to sample.

        Parameters
        ----------
        weights : array-like of shape (n_units, n_units)
            The weight between each two units. It must be symmetric, with a zero diagonal.
        biases : float or array-like of shape (n_units,), default=0
            Each unit's bias.
        n_hidden : int, default=0
            The number of hidden units, which come last.
        """
        W, model = np.array(check_matrix(weights, name="weights"), float), cls(n_hidden)
        slack = rounding_tolerance(np.abs(W))
        is_symmetric = W.shape == W.T.shape and np.allclose(W, W.T, atol=max(slack, 1e-8))
        if not is_symmetric or np.abs(W.diagonal()).max() > slack:
            raise InputError("weights must be a symmetric matrix with zeros on its diagonal")
        np.fill_diagonal(W, 0)
        if np.shape(biases) not in ((), (len(W),)) or not np.isfinite(biases).all():
            raise InputError(f"biases must be {len(W)} finite numbers, one for each unit")
        check_number("n_hidden", n_hidden, 0, len(W) - 1, integer=True)
        model.weights_, model.biases_ = W, np.full(len(W), biases, float)
        model.n_features_in_ = len(W) - n_hidden
        model._off_value, model._noise_key = 0.0, 0
        return model

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Learn the distribution of the rows, which are binary patterns."""
        check_number("n_hidden", self.n_hidden, 0, 10_000, integer=True)
        check_number("n_iter", self.n_iter, 1, integer=True)
        check_number("learning_rate", self.learning_rate, above=True)
        check_number("alpha", self.alpha)
        on, self._off_value = check_patterns(X, self, fitted=False)
        rng, n_visible = check_seed(self.random_state), on.shape[1]
        n_units = n_visible + self.n_hidden
        self._noise_key = new_key(rng)
        # Training uses the weights for states of ±1, on which the gradient is far better
        # conditioned. Their diagonal holds the biases.
        upper = np.triu(rng.normal(0, 0.5 / np.sqrt(n_units), (n_units, n_units)), 1)
        spin_weights = upper + upper.T
        mean, square = np.zeros((2, n_units, n_units))  # the gradient's running moments
        clamped = np.hstack([on, rng.random((len(on), self.n_hidden)) < 0.5])
        free = (rng.random((_CHAINS, n_units)) < 0.5).astype(float)
        with serial_blas():
            for step in range(1, self.n_iter + 1):
                self._set_weights(spin_weights)
                rows = np.resize(rng.choice(len(on), min(len(on), _CHAINS), replace=False), _CHAINS)
                batch = clamped[rows].astype(float)
                self._gibbs(batch, np.ones(_SWEEPS), n_visible, new_key(rng))
                self._gibbs(free, np.ones(_SWEEPS), 0, new_key(rng))
                clamped[rows] = batch
                gradient = _correlations(batch) - _correlations(free) - self.alpha * spin_weights
                mean = 0.9 * mean + 0.1 * gradient
                square = 0.99 * square + 0.01 * gradient**2
                rate = self.learning_rate / n_units * min(1, 2 - 2 * step / (self.n_iter + 1))
                spin_weights += rate * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-3)
        self._set_weights(spin_weights)
        return self

    def _set_weights(self, spin_weights: Array) -> None:
        """Set the weights and biases for states of 0 and 1, from those for states of ±1."""
        couplings = spin_weights - np.diag(spin_weights.diagonal())
        self.weights_ = 4 * couplings
        self.biases_ = 2 * (spin_weights.diagonal() - couplings.sum(axis=1))

    def _gibbs(
        self, states: Array, temperatures: Array, first: int, key: int, same_draws: bool = False
    ) -> None:
        """Sweep each chain in place, once at each temperature. Units before ``first`` are clamped.

        With ``same_draws``, a chain's result does not depend on its position among the others.
        """
        for start, stop in spans(len(temperatures), (1 << 24) // self.weights_.size + 1):
            size = (1 << 20) // (self.weights_.size * (stop - start)) + 1  # chains in a task
            model = read_only(self.weights_), read_only(self.biases_)
            noise = child_key(key, start), same_draws
            parallel_spans(
                _sweeps, len(states), size, model, temperatures[start:stop], first, noise, states
            )

    def _run_chains(
        self, n_samples: int, temperatures: Array, random_state: Seed, hidden: bool
    ) -> Array:
        """Return the last states of chains that start at random, and follow ``temperatures``."""
        check_number("n_samples", n_samples, 1, integer=True)
        rng = check_seed(self.random_state if random_state is None else random_state)
        states = (rng.random((n_samples, len(self.weights_))) < 0.5).astype(float)
        self._gibbs(states, temperatures, 0, new_key(rng))
        if not hidden:
            states = states[:, : self.n_features_in_]
        return np.where(states > 0, 1, self._off_value)

    def _cooling_schedule(self, last: float, n_sweeps: int) -> Array:
        """Return temperatures that fall to ``last``, from one at which every unit moves freely."""
        check_is_fitted(self)
        check_number("n_sweeps", n_sweeps, 1, integer=True)
        return np.geomspace(max(np.abs(self.weights_).max(), last), last, n_sweeps)

    def sample(
        self,
        n_samples: int = 1,
        *,
        temperature: float = 1.0,
        n_sweeps: int = 200,
        hidden: bool = False,
        random_state: Seed = None,
    ) -> Array:
        """Draw patterns from the machine's distribution, by independent Gibbs chains.

        Parameters
        ----------
        n_samples : int, default=1
            The number of chains. Each gives one pattern.
        temperature : float, default=1.0
            The temperature to sample at. The distribution was learnt at 1.
        n_sweeps : int, default=200
            The number of sweeps. A chain cools to ``temperature`` over the first half of them.
        hidden : bool, default=False
            Whether to return the hidden units too, after the visible ones.
        random_state : int, RandomState, Generator or None, default=None
            The seed of the chains. None means the machine's own ``random_state``.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_units)
            Each chain's last state, in the two values that the training patterns had.
        """
        check_number("temperature", temperature, above=True)
        cooling = self._cooling_schedule(temperature, n_sweeps)[::2]
        temperatures = np.append(cooling, np.full(n_sweeps // 2, temperature))
        return self._run_chains(n_samples, temperatures, random_state, hidden)

    @shared_docs(sample)
    def anneal(
        self,
        n_samples: int = 1,
        *,
        n_sweeps: int = 1000,
        hidden: bool = False,
        random_state: Seed = None,
    ) -> Array:
        """Find states of low energy, by cooling Gibbs chains slowly to zero.

        Parameters
        ----------
        n_sweeps : int, default=1000
            The number of sweeps over which a chain cools. Ten more follow, at almost zero.
        """
        hottest = self._cooling_schedule(1e-9, n_sweeps)[0]
        cooling = self._cooling_schedule(hottest / 100, n_sweeps)
        temperatures = np.append(cooling, np.full(10, hottest * 1e-9))
        return self._run_chains(n_samples, temperatures, random_state, hidden)

    def energy(self, states: MatrixLike) -> Any:
        """Return the energy ``-sᵀWs / 2 - b·s`` of one state as a float, or of each row.

        Parameters
        ----------
        states : array-like of shape (n_samples, n_units) or (n_units,)
            The binary value of each visible unit, and then of each hidden one.
        """
        check_is_fitted(self)
        states = in_memory(states, "states")
        rows = check_matrix(as_rows(states), name="states")
        if rows.shape[1] != len(self.weights_) or not np.isin(rows, (-1, 0, 1)).all():
            raise InputError(f"a state has a binary value for each of {len(self.weights_)} units")
        energies = self._energies(rows > 0)
        return energies[0] if np.ndim(states) == 1 else energies

    def _energies(self, on: Array) -> Array:
        return -((on @ self.weights_ / 2 + self.biases_) * on).sum(axis=1)

    @row_by_row
    def score_samples(self, X: MatrixLike) -> Array:
        """Return the natural logarithm of each binary row's exact probability at temperature 1.

        It sums over all the states, so the machine may have at most 22 units.
        """
        on, _ = check_patterns(X, self, fitted=True)
        n_visible, n_units = on.shape[1], len(self.weights_)
        if n_units > _MAX_ENUMERATED_UNITS:
            raise InputError(
                f"exact probabilities need at most {_MAX_ENUMERATED_UNITS} units, not {n_units}; "
                "use sample"
            )
        # A state's number has a bit for each unit, and the visible units are the lowest bits.
        bits = 1 << np.arange(n_units)
        blocks = [(np.arange(*span)[:, None] & bits) > 0 for span in spans(1 << n_units, 1 << 16)]
        log_joint = -np.concatenate([self._energies(block) for block in blocks])
        log_marginal = logsumexp(log_joint.reshape(-1, 1 << n_visible), axis=0)
        return log_marginal[on @ bits[:n_visible]] - logsumexp(log_marginal)

    @row_by_row
    def transform(self, X: MatrixLike) -> Array:
        """Return the probability that each hidden unit is on while a row is clamped.

        The visible units are clamped to the binary row, and the estimate takes 200 Gibbs sweeps.
        """
        on, _ = check_patterns(X, self, fitted=True)
        n_visible, shape = on.shape[1], (len(on), self._n_features_out)
        states, total = np.hstack([on, np.zeros(shape)]), np.zeros(shape)
        for sweep in range(-_BURN_IN_SWEEPS, _AVERAGED_SWEEPS):
            key = child_key(self._noise_key, sweep)
            self._gibbs(states, np.ones(1), n_visible, key, same_draws=True)
            if sweep >= 0:
                total += expit(states @ self.weights_[:, n_visible:] + self.biases_[n_visible:])
        return total / _AVERAGED_SWEEPS

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_) - self.n_features_in_

    def _figure(self) -> Figure:
        return Heatmap(self.weights_)


def _correlations(states: Array) -> Array:
    """Return the mean product of each two units as ±1, with each unit's mean on the diagonal."""
    signs = 2 * states - 1
    products = signs.T @ signs / len(signs)
    np.fill_diagonal(products, signs.mean(axis=0))
    return products


@kernel
def _sweeps(
    start: int,
    stop: int,
    model: tuple[Array, Array],
    temperatures: Array,
    first: int,
    noise: tuple[int, bool],
    states: Array,
) -> None:
    """Sweep the chains ``start:stop`` once at each temperature, over the units from ``first`` on.

    ``noise`` is a key for the random draws, and whether all the chains share the same ones.
    """
    weights, biases = model
    root_key, same_draws = noise
    for chain in range(start, stop):
        state, key = states[chain], subkey(root_key, 0 if same_draws else chain)
        for sweep in range(len(temperatures)):
            for i in range(first, len(state)):
                field = biases[i]
                for j in range(len(state)):
                    field += weights[i, j] * state[j]
                probability = 1 / (1 + np.exp(-field / temperatures[sweep]))
                state[i] = uniform(key, sweep * len(state) + i) < probability
