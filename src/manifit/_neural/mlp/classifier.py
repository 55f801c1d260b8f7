"""A multilayer perceptron for classes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from manifit._core.docstrings import shared_docs
from manifit._core.labels import check_classes, codes_in_batch
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.supervised import Classifier
from manifit._core.validation import check_matrix, check_targets, check_weights, in_memory
from manifit._neural.base import NETWORK_DOCS
from manifit._neural.mlp.supervised import SupervisedNetwork, has_minibatch_solver
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.threads import use_threads


@shared_docs(NETWORK_DOCS)
class MLPClassifier(Classifier, SupervisedNetwork):
    """A multilayer network that predicts a class, or several yes-or-no labels at once.

    It minimises the log loss, with weight decay, by backpropagation. X may be dense or sparse, and
    its columns should be on one scale.

    Parameters
    ----------
    batch_size : int or "auto", default="auto"
        The number of rows in a step. ``"auto"`` is 200, or all the rows if they are fewer.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        How the rate of SGD changes. ``"invscaling"`` divides it by the number of rows seen, to the
        power ``power_t``. ``"adaptive"`` divides it by 5 whenever training would otherwise stop,
        until it is no more than 1e-6.
    learning_rate_init : float, default=1e-3
        The learning rate of Adam, or the first rate of SGD.
    power_t : float, default=0.5
        The exponent for ``learning_rate="invscaling"``.
    max_iter : int, default=200
        The limit on epochs, or on the steps of L-BFGS.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the starting weights, the shuffles, the dropout and the held-out rows.
    tol : float, default=1e-4
        The least fall in the monitored loss that counts as progress. L-BFGS stops when no element
        of the gradient exceeds it.
    momentum : float, default=0.9
        The momentum of SGD, from 0 to 1.
    nesterovs_momentum : bool, default=True
        Whether SGD uses Nesterov's form of momentum.
    beta_1 : float, default=0.9
        The share of its running mean of the gradient that Adam keeps at each step.
    beta_2 : float, default=0.999
        The share of its running mean of the squared gradient that Adam keeps at each step.
    epsilon : float, default=1e-8
        What Adam adds to its divisor, so that it never divides by zero.
    max_fun : int, default=15000
        L-BFGS takes no further step after this many evaluations of the loss.
    dropout : float, default=0.0
        The share of hidden units that is set to zero for each row in training. It cannot be used
        with L-BFGS.
    anneal : bool, default=False
        Whether to train for just ``max_iter`` epochs, while the learning rate rises quickly to
        ``learning_rate_init`` and then falls to zero along a cosine. L-BFGS ignores it.
    pretrain : {"autoencoder", "rbm"} or None, default=None
        If given, each hidden layer first learns to model its own inputs, as a denoising autoencoder
        or as a restricted Boltzmann machine.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in sorted order. If y had several columns, these are their positions.
    coefs_, intercepts_, loss_, best_loss_, loss_curve_, gradient_norms_, validation_loss_curve_
    validation_scores_ : list of float or None
        The accuracy on the held-out rows after each epoch. It is None without early stopping.
    best_validation_score_, n_iter_, t_, n_layers_
    n_outputs_ : int
        The number of output units: 1 for two classes, and otherwise one for each class or label.
    out_activation_ : str
        ``"logistic"`` for two classes or for several labels, and otherwise ``"softmax"``.
    n_features_in_, feature_names_in_

    References
    ----------
    Rumelhart, Hinton and Williams (1986). "Learning representations by back-propagating errors".
    Nature 323.

    Kingma and Ba (2015). "Adam: a method for stochastic optimization". ICLR.

    Srivastava, Hinton, Krizhevsky, Sutskever and Salakhutdinov (2014). "Dropout: a simple way to
    prevent neural networks from overfitting". Journal of Machine Learning Research 15.

    Bengio, Lamblin, Popovici and Larochelle (2007). "Greedy layer-wise training of deep networks".
    Advances in Neural Information Processing Systems 19.

    Examples
    --------
    >>> from manifit import MLPClassifier
    >>> X, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> model = MLPClassifier(4, "tanh", solver="lbfgs", n_init=5, random_state=0).fit(X, xor)
    >>> model.predict(X)
    array([0, 1, 1, 0])
    """

    _stored = SupervisedNetwork._stored | stored("classes_")

    def __init__(
        self,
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
        n_jobs: int | None = None,
    ) -> None:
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
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_unlabeled: MatrixLike = None,
    ) -> Self:
        """Train the network to predict the classes ``y``.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Each row's class, or a column of 0s and 1s for each label.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the loss. A row with a weight of zero is left out.
        X_unlabeled : array-like or sparse matrix of shape (n_more, n_features), default=None
            More rows, without targets, for pretraining to learn from. It needs ``pretrain``.
        """
        return self._fit(X, y, sample_weight, X_unlabeled=X_unlabeled)

    @shared_docs(fit)
    @available_if(has_minibatch_solver)
    @all_or_nothing
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: Any = None,
    ) -> Self:
        """Train for one epoch on these rows, from the weights so far.

        It needs ``early_stopping=False``, and is not available with L-BFGS.
        """
        return self._fit(X, y, sample_weight, classes=classes, incremental=True)

    def _fit(
        self,
        X: MatrixLike,
        y: Any,
        sample_weight: Any,
        *,
        classes: Any = None,
        X_unlabeled: MatrixLike = None,
        incremental: bool = False,
    ) -> Self:
        """Encode ``y`` for the output layer, and train."""
        with use_threads(self.n_jobs):
            X = check_matrix(X, self, reset=not self._continues(incremental))
            weight = check_weights(sample_weight, X.shape[0])
            if y is not None:
                y = np.asarray(dense(in_memory(y, "y")))
            if np.ndim(y) == 2 and y.shape[1] > 1:
                targets = check_targets(y, len(weight), self)
                if not np.isin(targets, (0, 1)).all():
                    raise InputError("y has several columns, so each must be a label's 0 or 1")
                self.classes_ = np.arange(targets.shape[1])
                codes, activation = None, "logistic"
            else:
                if incremental or self._continues():
                    self.classes_, codes = codes_in_batch(y, len(weight), classes, self)
                else:
                    self.classes_, codes, _ = check_classes(y, weight, len(weight), self)
                targets = codes[:, None]
                activation = "softmax" if len(self.classes_) > 2 else "logistic"
            self._fit_targets(X, targets, activation, weight, X_unlabeled, incremental, codes)
        return self

    def _score_outputs(self, predicted: Array, targets: Array, weight: Array) -> float:
        """Return the accuracy. With several labels, a row counts only if all of them are right."""
        is_logistic = predicted.shape == targets.shape
        chosen = predicted > 0.5 if is_logistic else predicted.argmax(axis=1)[:, None]
        return float(np.average((chosen == targets).all(axis=1), weights=weight))

    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return each class's probability.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``. With several labels, each column is one
            label's probability, and a row need not add up to 1.
        """
        probabilities = self._outputs(X)
        if self.n_outputs_ == 1:
            return np.hstack([1 - probabilities, probabilities])
        return probabilities

    @row_by_row
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """Return the logarithm of each class's probability. That of zero is minus infinity."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Return each row's most probable class.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            The classes. With several labels, it has 1 for each label that is more likely than not.
        """
        probabilities = self.predict_proba(X)
        if self.n_outputs_ > 1 and self.out_activation_ == "logistic":
            return (probabilities > 0.5).astype(int)
        return self.classes_[probabilities.argmax(axis=1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
