"""What the multilayer estimators share: parameter checks, restarts, attributes and warnings."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from manifit._core.charts import Figure, steps_chart
from manifit._core.docstrings import shared_docs
from manifit._core.estimator import Transformer
from manifit._core.folds import hold_out
from manifit._core.lazy import row_by_row
from manifit._core.stored import stored
from manifit._core.validation import check_choice, check_new_rows, check_number, check_seed
from manifit._neural.engine.stack import Weights
from manifit._neural.engine.units import ACTIVATIONS, HIDDEN_ACTIVATIONS
from manifit._neural.outputs import outputs
from manifit._neural.task import Settings, Task
from manifit._neural.training import Optimiser, TrainingResult, random_weights, train
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.draws import new_key
from manifit._runtime.errors import InputError, counted, listing, owner_name
from manifit._runtime.threads import serial_blas, use_threads
from manifit._runtime.warning import warn

_CHOICES = {
    "solver": ("adam", "sgd", "lbfgs"),
    "learning_rate": ("constant", "invscaling", "adaptive"),
    "corruption": ("mask", "gaussian"),
}
_UPPER_LIMITS = {"beta_1": 0.999999, "beta_2": 0.999999, "dropout": 0.999999, "momentum": 1}
_POSITIVE = ("learning_rate_init", "epsilon")
_MAX_WEIGHTS = 500_000_000
# The gradients vanish if the first layer's norm is below this share of the last layer's.
_VANISHING_RATIO = 1e-3
# The steps are too long if the final loss is above this multiple of the best one.
_DIVERGING_RATIO = 10

# What the docstrings of the multilayer networks share.
NETWORK_DOCS = """
Parameters
----------
hidden_layer_sizes : int or sequence of int, default=(100,)
    The number of units in each hidden layer. An empty sequence gives a linear model.
activation : {"relu", "logistic", "tanh", "identity"}, default="relu"
    The function that each hidden unit applies to its weighted inputs.
solver : {"adam", "sgd", "lbfgs"}, default="adam"
    The optimiser. Adam and SGD take a step for each batch. L-BFGS uses all the rows in every
    step, and suits small data.
alpha : float, default=1e-4
    The weight decay. The mean loss of a batch of m rows gains ``alpha ‖W‖² / 2m``.
verbose : bool, default=False
    Whether to print the loss after each epoch.
warm_start : bool, default=False
    Whether ``fit`` continues from the last fit, with its weights, its optimiser's state and its
    sequence of shuffles.
early_stopping : bool, default=False
    Whether to monitor the loss on held-out rows, in place of the training loss, and keep the
    weights of the best epoch. L-BFGS ignores it.
n_iter_no_change : int, default=10
    Training stops after more than this many epochs in a row without progress.
n_init : int, default=1
    The number of random starts. The one that reaches the lowest monitored loss is kept.
pretrain_iter : int, default=10
    The number of epochs of pretraining for each layer.

Attributes
----------
coefs_ : list of ndarray
    Each layer's weights, as a matrix of inputs by outputs, in the floating-point type of X.
intercepts_ : list of ndarray
    Each layer's biases.
n_layers_ : int
    The number of layers, counting the input and the output.
n_iter_ : int
    The number of epochs, or of L-BFGS steps, in the last call.
t_ : int
    The number of rows that Adam or SGD has seen, over all epochs.
loss_ : float
    The training loss in the last epoch, with the weight decay.
best_loss_ : float or None
    The lowest value in ``loss_curve_``. It is None with early stopping.
loss_curve_ : list of float
    The training loss in each epoch, or after each step of L-BFGS. A warm start extends it.
gradient_norms_ : ndarray of shape (len(loss_curve_), len(coefs_))
    The norm of each layer's gradient without the weight decay, as a root mean square over each
    epoch's batches.
validation_loss_curve_ : list of float or None
    The loss on the held-out rows after each epoch. It is None without early stopping.
best_validation_score_ : float or None
    The held-out score of the weights that were kept. It is None without early stopping.
"""


@shared_docs()
class Network(Transformer):
    """A multilayer network. A subclass's ``fit`` builds a ``Task``, and passes it to ``_train``."""

    _stored = stored(
        "coefs_",
        "intercepts_",
        "n_layers_",
        "n_outputs_",
        "out_activation_",
        "n_iter_",
        "t_",
        "loss_",
        "best_loss_",
        "loss_curve_",
        "gradient_norms_",
        "validation_loss_curve_",
        "validation_scores_",
        "best_validation_score_",
        layer_activations="_activations",
        optimiser_state="_optimiser",
    )

    hidden_layer_sizes: Any
    activation: str
    batch_size: int | str
    random_state: Seed
    n_jobs: int | None
    # These values apply to a subclass that does not take the parameter.
    n_init = 1
    warm_start = False
    anneal = False
    early_stopping = False
    validation_fraction = 0.1

    def _hidden_sizes(self) -> list[int]:
        """Check the hidden layers' parameters, and return their sizes."""
        given = self.hidden_layer_sizes
        sizes = list(given) if np.iterable(given) else [given]
        if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
            raise InputError(
                f"hidden_layer_sizes must be whole numbers above 0, like (100, 50), not {given!r}"
            )
        check_choice("activation", self.activation, HIDDEN_ACTIVATIONS)
        return [int(size) for size in sizes]

    def _layer_activations(self, output_activation: str) -> list[int]:
        """Return the number of each hidden layer's activation, and then the output layer's."""
        names = [self.activation] * len(self._hidden_sizes()) + [output_activation]
        return [ACTIVATIONS.index(name) for name in names]

    def _auto_batch_size(self, rows: int) -> int:
        """Return the size for ``batch_size="auto"``. Even small data gets many steps an epoch."""
        return min(max(rows // 50, 16), 200)

    def _settings(self, rows: int) -> Settings:
        """Return the checked parameters, with a batch size of no more than ``rows``."""
        given = {name: getattr(self, name) for name in Settings._fields if hasattr(self, name)}
        if self.batch_size == "auto":
            given["batch_size"] = self._auto_batch_size(rows)
        checked = {name: _checked_setting(name, value) for name, value in given.items()}
        checked["batch_size"] = min(checked["batch_size"], rows)
        settings = Settings(**checked)
        if settings.solver == "lbfgs" and (settings.dropout or settings.noise):
            raise InputError('solver="lbfgs" needs a loss with no noise or dropout; use "adam"')
        return settings

    def _adjusted(self, settings: Settings, task: Task) -> Settings:
        """Return the settings to train with. A subclass may adapt them to its task."""
        return settings

    def _continues(self, incremental: bool = False) -> bool:
        """Return whether this fit starts from the last. ``incremental`` marks a ``partial_fit``."""
        return (incremental or self.warm_start) and hasattr(self, "coefs_")

    def _train(
        self,
        task: Task,
        sizes: list[int],
        *,
        incremental: bool = False,
        strata: Array | None = None,
        prepare: Callable[[Weights, np.random.Generator], Weights] | None = None,
    ) -> None:
        """Train a network with these layer ``sizes``, and set the fitted attributes.

        Early stopping holds out the same share of each class in ``strata``. ``prepare`` takes each
        set of random starting weights, and returns better ones.
        """
        check_number("n_init", self.n_init, 1, integer=True)
        _check_weight_count(sizes)
        continues, dtype = self._continues(incremental), task.targets.dtype.type
        seed = self._optimiser.seed if continues else new_key(check_seed(self.random_state))
        if incremental and (self.early_stopping or self._settings(1).solver == "lbfgs"):
            raise InputError('partial_fit needs early_stopping=False, and solver "adam" or "sgd"')
        if incremental and self.anneal:
            raise InputError("partial_fit needs anneal=False, since it cannot know the last epoch")
        # The last number of each seed keeps its draws apart from those of the epochs.
        if self.early_stopping and self._settings(1).solver != "lbfgs":
            rng = np.random.default_rng([seed, 0, 1])
            rows, held_out = hold_out(task.rows, strata, self.validation_fraction, rng)
            task = task._replace(rows=rows, held_out=held_out)
        epoch_rows = len(task.weight) if task.edges else len(task.rows)
        settings = self._adjusted(self._settings(epoch_rows), task)
        if incremental:
            settings = settings._replace(max_iter=1)

        def from_random_start(number: int) -> TrainingResult:
            rng = np.random.default_rng([seed, number, 2])
            start = random_weights(sizes, task.activations[0], dtype, rng)
            return train(task, prepare(start, rng) if prepare else start, Optimiser(seed), settings)

        with serial_blas():
            if continues:
                result = train(task, self._warm_weights(sizes, dtype), self._optimiser, settings)
            else:
                results = map(from_random_start, range(self.n_init))
                result = min(results, key=lambda result: result.monitored_loss)
        self._set_fitted(result, task, continues)
        if not incremental and (problem := self._training_problem(result, task, settings)):
            warn(problem, ConvergenceWarning)

    def _warm_weights(self, sizes: list[int], dtype: type) -> Weights:
        """Return the fitted weights in ``dtype``, after checking that they have these sizes."""
        if self._layer_sizes != sizes:
            raise InputError(
                f"the fitted layers have sizes {self._layer_sizes}, but this fit needs {sizes}; "
                "start afresh, with warm_start=False"
            )
        coefs: list[Array] = [np.asarray(coef, dtype) for coef in self.coefs_]
        return Weights(coefs, [np.asarray(intercept, dtype) for intercept in self.intercepts_])

    def _set_fitted(self, result: TrainingResult, task: Task, continues: bool) -> None:
        """Set the fitted attributes. A fit that ``continues`` extends the last one's curves."""
        self.coefs_, self.intercepts_ = result.weights
        self._activations = task.activations
        self.n_layers_ = len(task.activations) + 1
        self.n_outputs_ = len(self.intercepts_[-1])
        self.out_activation_ = ACTIVATIONS[task.activations[-1]]
        self.n_iter_, self.t_ = len(result.history), result.optimiser.rows_seen

        losses, norms, held_losses, held_scores = map(list, zip(*result.history, strict=True))
        if continues:  # These are new lists, so that a fit that fails leaves the old ones whole.
            losses = self.loss_curve_ + losses
            norms = [*self.gradient_norms_, *norms]
            held_losses = (self.validation_loss_curve_ or []) + held_losses
            held_scores = (self.validation_scores_ or []) + held_scores
        validates = len(task.held_out) > 0
        self.loss_ = losses[-1]
        self.best_loss_ = None if validates else min(losses)
        self.loss_curve_: list[float] = losses
        self.gradient_norms_: Array = np.asarray(norms)
        self.validation_loss_curve_: Any = held_losses if validates else None
        self.validation_scores_: Any = held_scores if validates else None
        self.best_validation_score_ = None
        if validates and task.score:
            self.best_validation_score_ = task.score(result.weights, task.held_out)
        elif validates:
            self.best_validation_score_ = -result.monitored_loss

        self._optimiser: Optimiser = result.optimiser
        if result.converged:  # The next fit may have new data, so it need not beat this loss.
            self._optimiser = replace(result.optimiser, best_loss=np.inf)

    def _training_problem(
        self, result: TrainingResult, task: Task, settings: Settings
    ) -> str | None:
        """Return a warning about the worst sign of trouble in training, or None if all is well."""
        name, losses = owner_name(self), [epoch.loss for epoch in result.history]
        if losses[-1] > max(_DIVERGING_RATIO * min(losses), losses[0]):
            return (
                f"{name} is diverging: its loss rose from {min(losses):.3g} to {losses[-1]:.3g}; "
                "lower learning_rate_init, or scale the columns and the target"
            )
        first, last = result.history[-1].gradient_norms[[0, -1]]
        vanishes = first < _VANISHING_RATIO * last and (first == 0 or len(self.coefs_) > 2)
        # An annealed fit settles. On a target of noise, its decay rightly leaves a constant.
        if vanishes and not self.anneal:
            remedy = 'use activation="relu", fewer layers or pretraining'
            if first == 0 or self.activation in ("relu", "identity"):
                remedy = "its units are stuck, so scale the data or lower learning_rate_init"
            return (
                f"the gradients of {name} vanish: the first layer's is {first / last:.0e} of the "
                f"last's; {remedy}"
            )
        if not result.converged:
            return (
                f"{name} was still improving after {counted(self.n_iter_, 'iteration')}; "
                "raise max_iter or learning_rate_init, or scale the data"
            )
        # On few rows, an annealed fit's loss is mostly its penalty, which is no sign of trouble.
        penalty = self._penalty(task, settings) if self.anneal else 0
        if losses[-1] - penalty > 2 * self._loss_of_guessing():
            return (
                f"the loss of {name} ended at {losses[-1]:.3g}, far above that of a blind guess; "
                "scale the columns, or lower learning_rate_init or alpha"
            )
        return None

    def _penalty(self, task: Task, settings: Settings) -> float:
        """Return the fitted weights' part of an epoch's loss, which each batch pays once."""
        batches = -(-len(task.rows) // settings.batch_size)
        squares = sum(float(np.vdot(coef, coef)) for coef in self.coefs_)
        return settings.alpha * squares / 2 * batches / float(task.weight[task.rows].sum())

    def _loss_of_guessing(self) -> float:
        """Return about the log loss of equal probabilities, or infinity for any other loss."""
        losses = {"logistic": self.n_outputs_ * np.log(2), "softmax": np.log(self.n_outputs_ + 1)}
        return losses.get(self.out_activation_, np.inf)

    @property
    def _weights(self) -> Weights:
        return Weights(self.coefs_, self.intercepts_)

    @property
    def _layer_sizes(self) -> list[int]:
        return [len(self.coefs_[0]), *map(len, self.intercepts_)]

    @property
    def _n_features_out(self) -> int:
        return len(self.coefs_[-1])

    def _outputs(self, X: MatrixLike) -> Array:
        """Return the output layer's values for new rows."""
        with use_threads(self.n_jobs):
            return outputs(check_new_rows(X, self), self._weights, self._activations)

    @row_by_row
    def transform(self, X: MatrixLike, layer: int = -1) -> Array:
        """Return the values of a hidden layer, as features for a map or for another model.

        Parameters
        ----------
        layer : int, default=-1
            The index of the hidden layer. The first is 0, and the last is -1.

        Returns
        -------
        ndarray of shape (n_samples, n_units)
            The value of each of that layer's units, after its activation.
        """
        with use_threads(self.n_jobs):
            rows: Matrix = check_new_rows(X, self)
            n_hidden = len(self._activations) - 1
            if n_hidden == 0:
                raise InputError("this network has no hidden layer to transform to")
            check_number("layer", layer, -n_hidden, n_hidden - 1, integer=True)
            return outputs(rows, self._weights, self._activations[: layer % n_hidden + 1])

    def _figure(self) -> Figure:
        curves = {"training": self.loss_curve_}
        if self.validation_loss_curve_:
            curves["held out"] = self.validation_loss_curve_
        return steps_chart(curves, "iteration", "loss")

    def _findings(self) -> list[str]:
        return [f"layers of {listing(self._layer_sizes)}", f"loss {self.loss_:.4g}"]


def _checked_setting(name: str, value: Any) -> Any:
    """Check a parameter, and return it in the type that its default has in ``Settings``."""
    kind = type(Settings._field_defaults[name])
    if kind is str:
        check_choice(name, value, _CHOICES[name])
    elif kind is int:
        if name == "n_iter_no_change" and value == np.inf:  # as scikit-learn allows
            value = 2**62
        check_number(name, value, 1, integer=True)
    elif kind is float:
        check_number(name, value, 0, _UPPER_LIMITS.get(name, np.inf), above=name in _POSITIVE)
    return kind(value)


def _check_weight_count(sizes: list[int]) -> None:
    """Refuse a network that is too large, before any memory is taken for it."""
    count = sum(inputs * outputs for inputs, outputs in pairwise(sizes))
    if count > _MAX_WEIGHTS:
        raise InputError(
            f"layers of sizes {sizes} need {count:,} weights, and the limit is {_MAX_WEIGHTS:,}; "
            "lower hidden_layer_sizes"
        )
