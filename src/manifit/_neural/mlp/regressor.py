"""A multilayer perceptron for numbers."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from manifit._core.docstrings import shared_docs
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.supervised import Regressor
from manifit._core.targets import offset_by, scaled_target, without_offset
from manifit._core.validation import check_matrix, check_targets, check_weights, require_in_range
from manifit._losses.base import Loss
from manifit._losses.names import LOSS_DOCS, loss_of
from manifit._neural.mlp.classifier import MLPClassifier
from manifit._neural.mlp.supervised import SupervisedNetwork, has_minibatch_solver
from manifit._neural.task import Settings, Task
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.threads import use_threads

_ERROR_SHARE = 0.2  # Before training, the errors are taken to be this share of the targets.


@shared_docs(MLPClassifier, LOSS_DOCS)
class MLPRegressor(MultiOutputMixin, Regressor, SupervisedNetwork):
    """A multilayer network that predicts one or more numbers.

    It minimises ``loss``, with weight decay, by backpropagation. X may be dense or sparse, and its
    columns should be on one scale.

    Parameters
    ----------
    delta : float, default=None
        The size of error, in the target's units, at which the Huber loss turns from squared to
        absolute. The absolute and the quantile loss are rounded off within it. By default it is a
        small share of the target's spread.
    tol : float, default=1e-4
        The least fall in the monitored loss that counts as progress. With early stopping and
        squared error, it is multiplied by the target's variance if that is below 1. L-BFGS stops
        when no element of the gradient exceeds it.
    scale_target : bool, default=False
        Whether to learn each target in units of its spread and, unless the loss has a log link,
        about its centre. Predictions are in the original units either way.

    Attributes
    ----------
    target_mean_ : ndarray of shape (n_outputs_,)
        What is added to the scaled output to make a prediction. It is 0 without ``scale_target``.
    target_scale_ : ndarray of shape (n_outputs_,)
        What the last layer's output is multiplied by. It is 1 without ``scale_target``.
    coefs_, intercepts_, loss_, best_loss_, loss_curve_, gradient_norms_, validation_loss_curve_
    validation_scores_ : list of float or None
        R² on the held-out rows after each epoch. It is None without early stopping.
    best_validation_score_, n_iter_, t_, n_layers_
    n_outputs_ : int
        The number of output units.
    out_activation_ : str
        ``"exp"`` for a loss with a log link, and otherwise ``"identity"``.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from manifit import MLPRegressor
    >>> X = np.linspace(-2, 2, 50).reshape(-1, 1)
    >>> model = MLPRegressor(hidden_layer_sizes=8, activation="tanh", solver="lbfgs")
    >>> model = model.set_params(max_iter=2000, random_state=0).fit(X, 1 + X[:, 0] ** 2)
    >>> model.predict([[0], [1]]).round(1)
    array([1., 2.])
    """

    _stored = SupervisedNetwork._stored | stored("target_mean_", "target_scale_")

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Seed = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15_000,
        dropout: float = 0.0,
        anneal: bool = False,
        n_init: int = 1,
        pretrain: str | None = None,
        pretrain_iter: int = 10,
        scale_target: bool = False,
        quantile: float | None = None,
        power: float = 1.5,
        delta: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.dropout = dropout
        self.anneal = anneal
        self.n_init = n_init
        self.pretrain = pretrain
        self.pretrain_iter = pretrain_iter
        self.scale_target = scale_target
        self.quantile = quantile
        self.power = power
        self.delta = delta
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        X_unlabeled: MatrixLike = None,
    ) -> Self:
        """Train the network to predict the numbers ``y``.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        """
        return self._fit(X, y, sample_weight, offset, X_unlabeled=X_unlabeled)

    @shared_docs(fit, MLPClassifier.fit, LOSS_DOCS)
    @available_if(has_minibatch_solver)
    @all_or_nothing
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on these rows, from the weights so far.

        It needs ``early_stopping=False``, and is not available with L-BFGS. With ``scale_target``,
        the first batch decides the scale.
        """
        return self._fit(X, y, sample_weight, offset, incremental=True)

    def _fit(
        self,
        X: MatrixLike,
        y: Any,
        sample_weight: Any,
        offset: Any,
        *,
        X_unlabeled: MatrixLike = None,
        incremental: bool = False,
    ) -> Self:
        """Scale ``y`` for the output layer, and train."""
        loss, is_new = loss_of(self), not self._continues(incremental)
        with use_threads(self.n_jobs):
            X = check_matrix(X, self, reset=is_new)
            targets = check_targets(y, X.shape[0], self).reshape(X.shape[0], -1)
            weight = check_weights(sample_weight, len(targets))
            for column in targets.T:
                require_in_range(loss, column)
            targets, weight = without_offset(loss, targets, weight, offset)
            if is_new:
                self._set_target_scaling(targets[weight > 0], weight[weight > 0], loss)
            # A warm start with another number of targets is refused later, by its layers' sizes.
            if targets.shape[1] == len(self.target_mean_):
                targets = (targets - self.target_mean_) / self.target_scale_
            loss = loss.in_units_of(float(self.target_scale_.mean()))
            loss = loss.adapted_to(_ERROR_SHARE * targets[weight > 0])
            activation = "exp" if loss.log_link else "identity"
            self._fit_targets(X, targets, activation, weight, X_unlabeled, incremental, loss=loss)
        return self

    def _adjusted(self, settings: Settings, task: Task) -> Settings:
        """Shrink ``tol`` for a small target, or early stopping would never see any progress."""
        if not len(task.held_out) or task.loss.log_link:
            return settings
        variance = float(task.targets[task.rows].var(axis=0).sum())
        return settings._replace(tol=settings.tol * min(variance or 1, 1) ** (task.loss.degree / 2))

    def _set_target_scaling(self, targets: Array, weight: Array, loss: Loss) -> None:
        origins, units = np.zeros(targets.shape[1]), np.ones(targets.shape[1])
        if self.scale_target and loss.log_link:
            units = np.average(targets, axis=0, weights=weight)
        elif self.scale_target and loss.is_robust:
            origins, units = np.array([scaled_target(loss, own, weight)[1:] for own in targets.T]).T
        elif self.scale_target:
            origins, units = targets.mean(axis=0), targets.std(axis=0)
        self.target_mean_, self.target_scale_ = origins.copy(), np.where(units > 0, units, 1)

    def _score_outputs(self, predicted: Array, targets: Array, weight: Array) -> float:
        """Return R², or minus infinity if an output has overflowed."""
        if not np.isfinite(predicted).all():
            return -np.inf
        return float(r2_score(targets, predicted, sample_weight=weight))

    def predict(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """Return the predicted targets.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, in the units of y. A single target gives a vector.
        """
        return offset_by(self._predictions(X), offset, self.out_activation_ == "exp")

    @row_by_row
    def _predictions(self, X: MatrixLike) -> Array:
        predicted = self._outputs(X)
        if self.target_mean_.any() or (self.target_scale_ != 1).any():
            predicted = predicted * self.target_scale_ + self.target_mean_
        return predicted[:, 0] if self.n_outputs_ == 1 else predicted
