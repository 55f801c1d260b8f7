"""Rosenblatt's perceptron, with its averaged and pocket forms.

It looks for a plane that separates each class from the rest, by the rule in ``mistakes``. An output
stops after an epoch with no mistake, or once its loss has stalled for ``n_iter_no_change`` epochs.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from manifit._core.charts import Figure, steps_chart
from manifit._core.docstrings import shared_docs
from manifit._core.folds import hold_out
from manifit._core.labels import class_factors, class_weights, codes_in_batch, present_classes
from manifit._core.linear_model import ScoreClassifier
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import (
    check_choice,
    check_matrix,
    check_number,
    check_seed,
    check_weights,
)
from manifit._neural.mistakes import PerceptronTrainer, Pocket, padded
from manifit._runtime.arrays import Array, Matrix, MatrixLike, Seed
from manifit._runtime.errors import InputError, counted
from manifit._runtime.threads import serial_blas, use_threads
from manifit._runtime.warning import warn

# By default, an output stops after seeing this many rows without progress.
_PATIENCE_ROWS = 30_000


@shared_docs()
class Perceptron(ScoreClassifier):
    """A linear classifier that learns from its mistakes, one row at a time.

    Two classes have one output. With more, each class has an output that takes it against the rest.
    X may be dense or sparse.

    Parameters
    ----------
    variant : {"plain", "averaged", "pocket"}, default="plain"
        Which weights to keep: the last ones, their mean over the whole run, or those that made the
        fewest errors. If no plane separates the classes, the last weights are arbitrary and the
        other two are better.
    record : bool, default=False
        Whether to list every update in ``updates_``.
    penalty : {"l2", "l1", "elasticnet"} or None, default=None
        How the weights are shrunk at each row. With None they are not shrunk.
    alpha : float, default=1e-4
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The share of the L1 part in ``penalty="elasticnet"``.
    fit_intercept : bool, default=True
        Whether to learn an intercept. If False, the planes pass through the origin.
    max_iter : int, default=1000
        The limit on epochs. Without a penalty, an output stops as soon as an epoch has no mistake.
    tol : float or None, default=1e-3
        The least fall in an output's mean loss that counts as progress. With None, an output never
        stops for lack of progress.
    verbose : int, default=0
        If not 0, the number of mistakes is printed after each epoch.
    eta0 : float, default=1.0
        The learning rate, by which each update is multiplied.
    random_state : int, RandomState, Generator or None, default=0
        The seed of the shuffles and the held-out rows.
    early_stopping : bool, default=False
        Whether to judge progress by the error rate on held-out rows, in place of the loss.
    n_iter_no_change : int or None, default=None
        An output stops after this many epochs in a row without progress. None means as many as make
        30,000 rows, but no fewer than 5 and no more than 300.
    class_weight : dict, "balanced" or None, default=None
        A factor for the updates from each class's rows. ``"balanced"`` makes it inversely
        proportional to the size of the class.
    warm_start : bool, default=False
        Whether ``fit`` starts from the weights of the last fit.

    Attributes
    ----------
    classes_
    coef_ : ndarray of shape (n_outputs, n_features)
        Each output's weights.
    intercept_ : ndarray of shape (n_outputs,)
        Each output's intercept.
    converged_ : bool
        Whether the rule found weights that put every training row on its right side. The averaged
        weights may still make errors.
    mistakes_ : ndarray of shape (n_iter_,)
        The number of updates in each epoch, over all the outputs.
    updates_ : ndarray of shape (n_updates, 3) or None
        The epoch, the row and the output of each update, in order. It is None without ``record``.
    n_iter_ : int
        The number of epochs in the last call.
    t_ : float
        One more than the number of rows seen by the output that ran longest.
    n_features_in_, feature_names_in_

    References
    ----------
    Rosenblatt (1958). "The perceptron: a probabilistic model for information storage and
    organization in the brain". Psychological Review 65.

    Gallant (1990). "Perceptron-based learning algorithms". IEEE Transactions on Neural Networks 1.

    Freund and Schapire (1999). "Large margin classification using the perceptron algorithm".
    Machine Learning 37.

    Examples
    --------
    >>> from manifit import Perceptron
    >>> X, both = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> model = Perceptron().fit(X, both)
    >>> model.converged_
    True
    >>> model.predict(X)
    array([0, 0, 0, 1])
    """

    _stored = stored(
        "classes_",
        "coef_",
        "intercept_",
        "converged_",
        "mistakes_",
        "updates_",
        "n_iter_",
        "t_",
        current_weights="_current_weights",
        averaging_correction="_averaging_correction",
        rows_seen="_rows_seen",
    )

    def __init__(
        self,
        *,
        variant: str = "plain",
        record: bool = False,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        class_weight: Any = None,
        warm_start: bool = False,
    ) -> None:
        self.variant = variant
        self.record = record
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn to separate the classes ``y``, from weights of zero or from the given ones.

        Parameters
        ----------
        coef_init : array-like of shape (n_outputs, n_features), default=None
            The weights to start from.
        intercept_init : array-like of shape (n_outputs,), default=None
            The intercepts to start from.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor for each row's updates. A row with a weight of zero is left out.
        """
        self._check_parameters()
        continues = self.warm_start and hasattr(self, "coef_")
        with use_threads(self.n_jobs), serial_blas():
            X = check_matrix(X, self, reset=not continues)
            given = check_weights(sample_weight, X.shape[0])
            classes, codes, factors = class_factors(y, given > 0, self)
            weight = given * factors[codes]
            self.classes_, codes, _ = present_classes(classes, codes, weight)
            self._set_start(X.shape[1], continues, coef_init, intercept_init)
            self._train(X, codes, given, weight, self.max_iter)
        if not self.converged_ and self.variant == "plain":
            warn(
                f"Perceptron did not separate the classes in {counted(self.n_iter_, 'epoch')}, and "
                'perhaps no plane does; use variant="averaged" or "pocket", or a model with a '
                "hidden layer or a kernel",
                ConvergenceWarning,
            )
        return self

    @shared_docs(fit)
    @all_or_nothing
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on these rows, from the weights so far.

        It cannot be used with ``early_stopping``, or with ``class_weight="balanced"``.
        """
        self._check_parameters()
        if self.early_stopping or self.class_weight == "balanced":
            raise InputError('partial_fit cannot use early_stopping, or class_weight="balanced"')
        continues = hasattr(self, "coef_")
        with use_threads(self.n_jobs), serial_blas():
            X = check_matrix(X, self, reset=not continues)
            given = check_weights(sample_weight, X.shape[0])
            self.classes_, codes = codes_in_batch(y, len(given), classes, self)
            factors = class_weights(self.class_weight, self.classes_, np.bincount(codes))
            self._set_start(X.shape[1], continues, None, None)
            self._train(X, codes, given, given * factors[codes], 1)
        return self

    def _check_parameters(self) -> None:
        check_choice("variant", self.variant, ("plain", "averaged", "pocket"))
        if self.penalty is not None:
            check_choice("penalty", self.penalty, ("l2", "l1", "elasticnet"))
        check_number("alpha", self.alpha)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_number("eta0", self.eta0, above=True)
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_number("tol", self.tol or 0)
        if self.n_iter_no_change is not None:
            check_number("n_iter_no_change", self.n_iter_no_change, 1, integer=True)

    def _set_start(self, columns: int, continues: bool, coef: Any, intercept: Any) -> None:
        """Set the weights that training starts from. Each output's intercept comes last."""
        n_outputs = 1 if len(self.classes_) == 2 else len(self.classes_)
        if not continues:
            weights = np.zeros((n_outputs, columns + 1))
            self._averaging_correction = weights[:0]
            self._rows_seen = np.zeros(n_outputs, np.int64)
        elif len(self.coef_) != n_outputs:
            raise InputError("y has other classes than the last fit; pass warm_start=False")
        elif self.variant == "plain":
            weights = np.column_stack([self.coef_, self.intercept_])
        else:  # This is a copy, so that a fit that fails leaves the old weights as they were.
            weights = self._current_weights.copy()
        _overwrite(weights[:, :-1], coef, "coef_init")
        _overwrite(weights[:, -1], intercept, "intercept_init")
        self._current_weights: Array = weights
        if self.variant == "averaged" and not len(self._averaging_correction):
            self._averaging_correction = np.zeros_like(weights)
            self._rows_seen = np.zeros_like(self._rows_seen)
        if not continues:
            self.coef_, self.intercept_ = weights[:, :-1].copy(), weights[:, -1].copy()

    def _trainer(self, X: Matrix, codes: Array, given: Array, weight: Array) -> PerceptronTrainer:
        l1_ratio = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        strength = 0.0 if self.penalty is None else float(self.eta0 * self.alpha)
        penalty = strength * l1_ratio, strength * (1 - l1_ratio)
        # With several outputs, a row takes its class's weight only in that class's own output, as
        # in scikit-learn.
        negative_weight = weight if len(self._current_weights) == 1 else given
        rates = codes, self.eta0 * weight, self.eta0 * negative_weight
        state = self._current_weights, self._averaging_correction, self._rows_seen
        return PerceptronTrainer(X, rates, state, self.fit_intercept, penalty)

    def _train(self, X: Matrix, codes: Array, given: Array, weight: Array, epochs: int) -> None:
        """Run up to ``epochs`` epochs, and set the fitted attributes.

        ``given`` has the sample weights, and ``weight`` has those times the class weights.
        """
        trainer, rng = self._trainer(X, codes, given, weight), check_seed(self.random_state)
        rows, held_out = np.flatnonzero(weight), None
        if self.early_stopping:
            rows, held_out = hold_out(rows, codes, self.validation_fraction, rng)
        start = padded(np.column_stack([self.coef_, self.intercept_]))
        pocket = Pocket(trainer, start, rows, wanted=self.variant == "pocket")
        patience = self.n_iter_no_change or max(5, min(_PATIENCE_ROWS // len(rows), 300))
        active = np.arange(len(start))  # the outputs that are still learning
        best, stalled = np.full(len(start), np.inf), np.zeros(len(start), int)
        mistakes: list[int] = []
        updates = []
        while len(active) and len(mistakes) < epochs:
            order = rng.permutation(rows) if self.shuffle else rows
            wrong, losses = trainer.epoch(order, active, pocket.candidates)
            pocket.update(active)
            if self.record:
                positions, outputs = np.nonzero(wrong.T)
                epoch = np.full_like(positions, len(mistakes))
                updates.append(np.column_stack([epoch, order[positions], outputs]))
            mistakes.append(int(np.count_nonzero(wrong)))
            monitored = losses / len(rows)
            if held_out is not None:
                errors = trainer.errors(trainer.weights, held_out, active)
                monitored = errors / self.eta0 / given[held_out].sum()
            if self.tol is not None:
                stalled = np.where(monitored > best - self.tol, stalled + 1, 0)
                best = np.minimum(best, monitored)
            # A penalty goes on changing the weights after an epoch with no mistake.
            changing = wrong.any(axis=1) | (self.penalty is not None)
            active = active[(changing & (stalled < patience))[active]]
            if self.verbose:
                print(f"epoch {len(mistakes)}: {counted(mistakes[-1], 'mistake')}")
        chosen = pocket.weights if self.variant == "pocket" else trainer.weights
        self._set_weights(trainer, chosen, rows)
        self.mistakes_ = np.array(mistakes)
        self.updates_ = np.vstack(updates) if updates else None
        self.n_iter_, self.t_ = len(mistakes), float(trainer.rows_seen.max() + 1)

    def _set_weights(self, trainer: PerceptronTrainer, chosen: Array, rows: Array) -> None:
        """Keep the ``chosen`` weights, or their average, and the state to continue from."""
        if not np.isfinite(trainer.weights).all() or not np.isfinite(trainer.correction).all():
            raise InputError("the weights overflowed; scale the columns, or lower eta0")
        self.converged_ = not trainer.errors(chosen, rows, np.arange(len(chosen)), enough=0).any()
        if self.variant == "averaged":
            chosen = chosen - trainer.correction / trainer.rows_seen[:, None].clip(1)
        self.coef_, self.intercept_ = trainer.unpadded(chosen)[:, :-1].copy(), chosen[:, -1].copy()
        self._current_weights = trainer.unpadded(trainer.weights)
        self._averaging_correction = trainer.unpadded(trainer.correction)
        self._rows_seen = trainer.rows_seen

    def _figure(self) -> Figure:
        return steps_chart({"": self.mistakes_}, "epoch", "mistakes")

    def _findings(self) -> list[str]:
        return [f"it {'separated' if self.converged_ else 'did not separate'} the classes"]


def _overwrite(weights: Array, given: Any, name: str) -> None:
    """Write the starting values that the user has ``given``, if any, into ``weights``."""
    if given is None:
        return
    if np.size(given) != weights.size:
        raise InputError(f"{name} must have shape {weights.shape}, not {np.shape(given)}")
    weights[:] = np.reshape(given, weights.shape)
