"""The restricted Boltzmann machine. Its training is described in ``engine.contrastive``."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.utils import check_random_state

from manifit._core.charts import Figure
from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.estimator import Transformer
from manifit._core.lazy import row_by_row
from manifit._core.model_charts import components_heatmap
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import (
    check_matrix,
    check_new_rows,
    check_number,
    check_seed,
    in_memory,
)
from manifit._neural.engine.contrastive import RBMTrainer
from manifit._neural.engine.inputs import Inputs
from manifit._neural.engine.stack import Weights
from manifit._neural.engine.units import IDENTITY, LOGISTIC
from manifit._neural.outputs import outputs
from manifit._neural.pretraining import range_to_rescale
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.threads import serial_blas, use_threads
from manifit._runtime.warning import warn


@shared_docs(UNSUPERVISED)
class BernoulliRBM(Transformer):
    """A restricted Boltzmann machine, whose binary hidden units model binary rows.

    A row may also hold probabilities from 0 to 1, and X may be dense or sparse. If the first X
    has values beyond those, the machine sees each column's range in that X as 0 to 1. It is trained
    by contrastive divergence, which approximates the gradient of the log-likelihood.

    Parameters
    ----------
    n_components : int, default=256
        The number of hidden units.
    learning_rate : float, default=0.1
        The learning rate, which stays constant.
    batch_size : int, default=10
        The number of rows in a step, which is also the number of Gibbs chains.
    n_iter : int, default=10
        The number of epochs. Each takes the rows in a new random order.
    persistent : bool, default=True
        Whether the chains continue from step to step, which gives the better model of the data. If
        False, they start again at each batch, which is plain contrastive divergence.
    n_sweeps : int, default=1
        The number of Gibbs sweeps in each step.
    verbose : int, default=0
        If not 0, the mean of :meth:`score_samples` is printed after each epoch.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the starting weights, the shuffles and the Gibbs sampling. It also chooses the
        features that :meth:`score_samples` flips, for which it cannot be a Generator.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The weight between each hidden unit and each feature.
    intercept_hidden_ : ndarray of shape (n_components,)
        The biases of the hidden units.
    intercept_visible_ : ndarray of shape (n_features,)
        The biases of the visible units.
    h_samples_ : ndarray of shape (batch_size, n_components)
        The hidden states of the Gibbs chains.
    data_range_ : ndarray of shape (2, n_features) or None
        The values that stand for 0 and for 1 in each column, or None if X is taken as it is.
    random_state_ : RandomState
        The generator that :meth:`partial_fit` and :meth:`gibbs` go on drawing from.
    n_features_in_, feature_names_in_

    References
    ----------
    Hinton (2002). "Training products of experts by minimizing contrastive divergence". Neural
    Computation 14.

    Tieleman (2008). "Training restricted Boltzmann machines using approximations to the likelihood
    gradient". ICML.

    Examples
    --------
    The machine finds a pattern that it was trained on more likely than another.

    >>> from manifit import BernoulliRBM
    >>> X = [[1, 1, 0, 0], [0, 0, 1, 1]] * 50
    >>> model = BernoulliRBM(2, n_iter=100, random_state=0).fit(X)
    >>> model.transform(X).shape
    (100, 2)
    >>> model.score_samples([[1, 1, 0, 0]]) > model.score_samples([[1, 0, 1, 0]])
    array([ True])
    """

    _stored = stored(
        "components_",
        "intercept_hidden_",
        "intercept_visible_",
        "h_samples_",
        "data_range_",
        "random_state_",
    )

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        persistent: bool = True,
        n_sweeps: int = 1,
        verbose: int = 0,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.persistent = persistent
        self.n_sweeps = n_sweeps
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Learn the distribution of the rows, in ``n_iter`` epochs."""
        check_number("n_iter", self.n_iter, integer=True)
        return self._train(X, self.n_iter, fresh=True)

    @all_or_nothing
    def partial_fit(self, X: MatrixLike, y: None = None) -> Self:
        """Train for one epoch on these rows, from the weights so far."""
        return self._train(X, 1, fresh=not hasattr(self, "components_"))

    def _train(self, X: MatrixLike, epochs: int, fresh: bool) -> Self:
        """Run some epochs, from new weights if ``fresh``, and otherwise from the fitted ones."""
        for name in ("n_components", "batch_size", "n_sweeps"):
            check_number(name, getattr(self, name), 1, integer=True)
        check_number("learning_rate", self.learning_rate, above=True)
        with use_threads(self.n_jobs), serial_blas():
            X = check_matrix(X, self, reset=fresh)
            if fresh:
                self._initialise(X)
            elif self.data_range_ is None and (X.min() < 0 or X.max() > 1):
                warn(
                    f"BernoulliRBM has taken its values to lie from 0 to 1, but X runs from "
                    f"{X.min():g} to {X.max():g}; scale every batch, for example with MinMaxScaler"
                )
            # ``batch_size`` may have changed since the last call.
            chains = np.resize(self.h_samples_, (self.batch_size, len(self.components_)))
            biases = self.intercept_hidden_, self.intercept_visible_
            trainer = RBMTrainer(
                self.components_.T.astype(X.dtype), *biases, chains.astype(X.dtype)
            )
            inputs = Inputs.of(X, *self._rescaling() or ())
            for epoch in range(1, epochs + 1):
                rng = check_seed(self.random_state_)
                trainer.epoch(inputs, self.learning_rate, self.n_sweeps, self.persistent, rng)
                if self.verbose or epoch == epochs:
                    self._set_fitted(trainer)
                if self.verbose:
                    score = self._log_pseudo_likelihoods(X).mean()
                    print(f"epoch {epoch}: pseudo-likelihood {score:.2f}")
        return self

    def _initialise(self, X: Matrix) -> None:
        """Set small random weights, with biases and chains of zero, and note any need to scale."""
        self.data_range_ = range_to_rescale(X)
        rng = check_seed(self.random_state)
        self.random_state_ = np.random.RandomState(rng.integers(2**32))
        self.components_ = rng.normal(0, 0.01, (self.n_components, X.shape[1])).astype(X.dtype)
        self.intercept_hidden_ = np.zeros(self.n_components, X.dtype)
        self.intercept_visible_ = np.zeros(X.shape[1], X.dtype)
        self.h_samples_ = np.zeros((self.batch_size, self.n_components), X.dtype)

    def _set_fitted(self, trainer: RBMTrainer) -> None:
        """Take the trainer's weights and chains, unless they have overflowed."""
        coef, hidden, visible = trainer.weights()
        if not all(np.isfinite(part).all() for part in (coef, hidden, visible)):
            raise InputError("training diverged; lower learning_rate")
        self.components_, self.intercept_hidden_, self.intercept_visible_ = coef.T, hidden, visible
        self.h_samples_ = trainer.chains

    def _rescaling(self) -> tuple[Array, Array] | None:
        """Return the shift and the scale that take the columns to 0 to 1, if they need any."""
        if self.data_range_ is None:
            return None
        low, high = self.data_range_
        return low, 1 / (high - low)

    def _hidden(self, X: Matrix, activation: int) -> Array:
        """Return the hidden units' scores (``IDENTITY``) or their probabilities (``LOGISTIC``)."""
        weights = Weights([self.components_.T], [self.intercept_hidden_])
        return outputs(X, weights, [activation], self._rescaling())

    @row_by_row
    def transform(self, X: MatrixLike) -> Array:
        """Return the probability that each hidden unit is on, given each row of visible states."""
        with use_threads(self.n_jobs):
            return self._hidden(check_new_rows(X, self), LOGISTIC)

    def gibbs(self, v: Any) -> Array:
        """Take one Gibbs sweep from each row: draw the hidden states, and then the visible ones.

        It returns the new visible states as booleans, in the shape of ``v``. If the columns are
        scaled, it returns the values in ``data_range_`` that stand for those states.

        Parameters
        ----------
        v : array-like or sparse matrix of shape (n_samples, n_features) or (n_features,)
            The visible states to start from.
        """
        v = in_memory(v, "v")
        is_single = np.ndim(v) == 1
        rows = check_new_rows(np.atleast_2d(v) if is_single else v, self)
        probabilities = self._hidden(rows, LOGISTIC)
        hidden = self.random_state_.random_sample(probabilities.shape) < probabilities
        probabilities = expit(hidden @ self.components_ + self.intercept_visible_)
        visible = self.random_state_.random_sample(probabilities.shape) < probabilities
        if self.data_range_ is not None:
            visible = np.where(visible, self.data_range_[1], self.data_range_[0])
        return visible[0] if is_single else visible

    @row_by_row
    def score_samples(self, X: MatrixLike) -> Array:
        """Return an estimate of each binary row's log pseudo-likelihood. Higher is more likely.

        Each row is compared with a copy in which one random feature is flipped. The result is
        therefore repeatable only if ``random_state`` is an integer. The estimate is the log
        probability of that feature given the others, times the number of features.
        """
        with use_threads(self.n_jobs):
            return self._log_pseudo_likelihoods(check_new_rows(X, self))

    def _log_pseudo_likelihoods(self, X: Matrix) -> Array:
        n_rows, n_features = X.shape
        flipped = check_random_state(self.random_state).randint(0, n_features, n_rows)
        values = X[np.arange(n_rows), flipped].astype(np.float64)
        if rescaling := self._rescaling():
            shift, scale = rescaling
            values = (values - shift[flipped]) * scale[flipped]
        change = 1 - 2 * values
        before = self._hidden(X, IDENTITY).astype(np.float64)
        after = before + change[:, None] * self.components_.T[flipped]
        # The flip lowers the free energy by the hidden units' gain, plus that of the visible bias.
        gain = (np.logaddexp(0, after) - np.logaddexp(0, before)).sum(axis=1)
        return n_features * log_expit(-gain - change * self.intercept_visible_[flipped])

    def _figure(self) -> Figure:
        return components_heatmap(self)
