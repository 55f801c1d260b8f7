"""A network that learns to reproduce its input through a narrow code."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_choice, check_matrix, check_new_rows, check_number
from manifit._neural.base import NETWORK_DOCS, Network
from manifit._neural.engine.inputs import Inputs
from manifit._neural.engine.stack import Weights
from manifit._neural.engine.units import ACTIVATIONS, IDENTITY, LOGISTIC
from manifit._neural.outputs import outputs
from manifit._neural.pretraining import standardisation, train_denoising_autoencoder
from manifit._neural.task import Settings, Task
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.threads import use_threads


@shared_docs(NETWORK_DOCS, UNSUPERVISED)
class Autoencoder(Network):
    """A network that encodes each row in a few numbers, and decodes them again.

    It learns to reproduce its input, which may be dense or sparse, through a narrow layer that is
    called the *code*. With ``noise`` it learns to restore rows that were corrupted.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(32,)
        The number of units in each layer of the encoder. The last is the code. The decoder has the
        same layers in reverse.
    activation : {"tanh", "relu", "logistic", "identity"}, default="tanh"
        The function of the hidden units. If the encoder has several layers, the code itself is
        linear. With ``"identity"``, the code spans the same subspace as PCA.
    loss : {"squared_error", "log_loss"}, default="squared_error"
        How a reconstruction is compared with its row. ``"log_loss"`` is for values from 0 to 1.
    noise : float, default=0.0
        The amount of ``corruption`` that is applied in training. It cannot be used with L-BFGS.
    corruption : {"mask", "gaussian"}, default="mask"
        ``"mask"`` sets a share ``noise`` of the values to zero. ``"gaussian"`` adds noise with the
        standard deviation ``noise``, in the units of X.
    pretrain : "autoencoder" or None, default=None
        If given, each layer of the encoder is first trained alone with its layer of the decoder.
    batch_size : int or "auto", default="auto"
        The number of rows in a step. ``"auto"`` is a fiftieth of the rows, from 16 to 200.
    learning_rate_init : float, default=2e-3
        The learning rate of Adam or SGD.
    max_iter : int, default=1000
        The limit on epochs, or on the steps of L-BFGS.
    tol : float, default=1e-4
        The least fall in the monitored loss that counts as progress, as a share of the squared
        error of predicting the mean. L-BFGS stops when no element of the gradient exceeds it.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the starting weights, the shuffles, the noise and the held-out rows.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        Each column's mean, or 0 for the log loss. The layers work on ``(X - mean_) / scale_``.
    scale_ : float
        One scale for all the columns: the root of their mean variance, or 1 for the log loss.
    coefs_ : list of ndarray
        The weights of the encoder's layers and then the decoder's, each as inputs by outputs.
    intercepts_, loss_, best_loss_, loss_curve_, gradient_norms_, validation_loss_curve_
    validation_scores_ : list of float or None
        The negatives of ``validation_loss_curve_``. It is None without early stopping.
    best_validation_score_, n_iter_, t_, n_layers_
    n_outputs_ : int
        The number of output units, which is the number of columns.
    out_activation_ : str
        ``"identity"`` for squared error, or ``"logistic"`` for the log loss.
    n_features_in_, feature_names_in_

    References
    ----------
    Hinton and Salakhutdinov (2006). "Reducing the dimensionality of data with neural networks".
    Science 313.

    Vincent, Larochelle, Bengio and Manzagol (2008). "Extracting and composing robust features with
    denoising autoencoders". ICML.

    Examples
    --------
    >>> from manifit import Autoencoder
    >>> X = [[0, 0], [1, 2], [2, 4], [3, 6]]
    >>> model = Autoencoder(1, "identity", solver="lbfgs", random_state=0).fit(X)
    >>> model.reconstruct([[4, 8]]).round(1)
    array([[4., 8.]])
    """

    _stored = Network._stored | stored("mean_", "scale_")
    mean_: Array

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (32,),
        activation: str = "tanh",
        *,
        loss: str = "squared_error",
        noise: float = 0.0,
        corruption: str = "mask",
        pretrain: str | None = None,
        pretrain_iter: int = 10,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate_init: float = 2e-3,
        max_iter: int = 1000,
        tol: float = 1e-4,
        n_iter_no_change: int = 10,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_init: int = 1,
        warm_start: bool = False,
        verbose: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.loss = loss
        self.noise = noise
        self.corruption = corruption
        self.pretrain = pretrain
        self.pretrain_iter = pretrain_iter
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_init = n_init
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Train the network to reproduce the rows."""
        hidden = self._check_parameters()
        with use_threads(self.n_jobs):
            X = check_matrix(X, self, reset=not self._continues())
            is_log_loss = self.loss == "log_loss"
            if is_log_loss and not 0 <= X.min() <= X.max() <= 1:
                raise InputError(
                    f'loss="log_loss" needs values from 0 to 1, '
                    f"not {X.min():g} to {X.max():g}; scale them"
                )
            if not self._continues():
                unscaled = np.zeros(X.shape[1]), 1.0
                self.mean_, self.scale_ = unscaled if is_log_loss else standardisation(X)
            # The layers between the code and either end of the network.
            between = [ACTIVATIONS.index(self.activation)] * (len(hidden) - 1)
            code = IDENTITY if between else ACTIVATIONS.index(self.activation)
            activations = [*between, code, *between, LOGISTIC if is_log_loss else IDENTITY]
            task = Task.reconstruction(Inputs.of(X, self.mean_, 1 / self.scale_), activations)
            sizes = [X.shape[1], *hidden, *reversed(hidden[:-1]), X.shape[1]]
            prepare = partial(self._pretrained, X, task) if self.pretrain else None
            self._train(task, sizes, prepare=prepare)
        return self

    def _check_parameters(self) -> list[int]:
        """Check the autoencoder's own parameters, and return the sizes of the encoder's layers."""
        check_choice("loss", self.loss, ("squared_error", "log_loss"))
        check_number("noise", self.noise, 0, 0.99 if self.corruption == "mask" else np.inf)
        if self.pretrain is not None:
            check_choice("pretrain", self.pretrain, ("autoencoder",))
            check_number("pretrain_iter", self.pretrain_iter, 1, integer=True)
        if not (hidden := self._hidden_sizes()):
            raise InputError("hidden_layer_sizes needs at least one layer, which is the code")
        return hidden

    def _adjusted(self, settings: Settings, task: Task) -> Settings:
        """Make ``tol`` relative to the loss of predicting the mean, which is 1/2 for a column."""
        if settings.solver == "lbfgs":
            return settings
        return settings._replace(tol=settings.tol * (self.n_features_in_ / 2))

    def _pretrained(
        self, X: Matrix, task: Task, start: Weights, rng: np.random.Generator
    ) -> Weights:
        """Return weights from training each encoder layer with its decoder, outermost first."""
        coefs, intercepts = list(start.coefs), list(start.intercepts)
        inputs = task.inputs
        rescaling: Any = inputs.shift, inputs.scale
        for encoder in range(len(coefs) // 2):
            decoder, sizes = len(coefs) - 1 - encoder, coefs[encoder].shape
            activations = [task.activations[encoder], task.activations[decoder]]
            pair = train_denoising_autoencoder(inputs, sizes, activations, self.pretrain_iter, rng)
            coefs[encoder], coefs[decoder] = pair.coefs
            intercepts[encoder], intercepts[decoder] = pair.intercepts
            X = outputs(X, pair, activations[:1], rescaling)
            inputs, rescaling = Inputs.of(X), None
        return Weights(coefs, intercepts)

    @property
    def _n_features_out(self) -> int:
        return len(self.coefs_[len(self.coefs_) // 2])

    @row_by_row
    def transform(self, X: MatrixLike) -> Array:  # type: ignore[override]
        """Return each row's code: the value of each unit in the encoder's last layer."""
        with use_threads(self.n_jobs):
            X = check_new_rows(X, self)
            encoder = self._activations[: len(self.coefs_) // 2]
            return outputs(X, self._weights, encoder, (self.mean_, 1 / self.scale_))

    @row_by_row
    def inverse_transform(self, X: MatrixLike) -> Array:
        """Return the row that each code stands for, in the units of the training data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_code_units)
            The codes to decode.
        """
        check_is_fitted(self)
        X, half = check_matrix(X), len(self.coefs_) // 2
        if X.shape[1] != self._n_features_out:
            raise InputError(f"a code has {self._n_features_out} columns, not {X.shape[1]}")
        with use_threads(self.n_jobs):
            decoder = Weights(self.coefs_[half:], self.intercepts_[half:])
            decoded = outputs(X, decoder, self._activations[half:])
        return (decoded * self.scale_ + self.mean_).astype(decoded.dtype)

    @row_by_row
    def reconstruct(self, X: MatrixLike) -> Array:
        """Return each row encoded and decoded again, without the noise that was trained on."""
        return self.inverse_transform(self.transform(X))

    @row_by_row
    def score_samples(self, X: MatrixLike) -> Array:
        """Return the negative of each row's mean squared error of reconstruction."""
        errors = self.reconstruct(X) - dense(check_new_rows(X, self))
        return -np.square(errors, dtype=np.float64).mean(axis=1)

    def score(self, X: MatrixLike, y: None = None) -> float:
        """Return how well the rows are reconstructed: the mean of :meth:`score_samples`."""
        return float(self.score_samples(X).mean())
