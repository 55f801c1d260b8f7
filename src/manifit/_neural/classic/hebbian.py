"""Linear neurons that learn by Hebb's rule, or by Oja's.

    hebb   w += rate · y · x
    oja    w += rate · y · (x - y w)

Here x is each centred row in turn, and y = w·x is the neuron's output. Under Oja's rule, a later
neuron sees x less the parts that the earlier ones explain (Sanger, 1989).

Stops when each direction's eigen residual, relative to the largest variance, is below ``tol``.
Under Oja's rule, each length must also be within ``tol`` of 1.
"""

from typing import Self

import numpy as np

from manifit._core.charts import Figure, steps_chart
from manifit._core.docstrings import UNSUPERVISED, shared_docs
from manifit._core.estimator import Transformer
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import (
    check_choice,
    check_matrix,
    check_new_rows,
    check_number,
    check_seed,
)
from manifit._optim.design import Design
from manifit._rows.rows import HeldRows, dense
from manifit._rows.storage import Storage, add, storage_of
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.jit import kernel, subkernel
from manifit._runtime.threads import serial_blas, spans

_MAX_NORM = 1e100  # Hebb's weights grow without end, and are stopped here.
# In setting its rate, a neuron's variance counts as at least this share of the largest.
_MIN_VARIANCE_SHARE = 1e-3


@shared_docs(UNSUPERVISED)
class HebbianNetwork(Transformer):
    """Linear neurons that find principal components, by learning from one row at a time.

    Parameters
    ----------
    n_components : int, default=1
        The number of neurons. With Oja's rule, the later neurons find the later components. A
        component with a thousandth of the first one's variance takes thousands of epochs.
    rule : {"oja", "hebb"}, default="oja"
        The learning rule. Both turn the weights towards the first component. Hebb's also lets them
        grow without limit, while Oja's brings them to length 1.
    learning_rate : float, default=2.0
        The sum of the rates in an epoch, times the neuron's variance so far. It is halved whenever
        an epoch gains nothing, and then recovers slowly. It is also held low enough for the longest
        row.
    max_iter : int, default=2000
        The limit on epochs.
    tol : float, default=1e-3
        Training stops when the eigen residual, relative to the largest variance, is below this.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the starting weights and the shuffles.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Each neuron's weights, at the length that the rule left them.
    norm_curve_ : ndarray of shape (n_iter_, n_components)
        The length of each neuron's weights after each epoch.
    explained_variance_ : ndarray of shape (n_components,)
        The variance of the rows along each neuron's direction.
    mean_ : ndarray of shape (n_features,)
        Each column's mean, which is subtracted from the rows.
    n_iter_ : int
        The number of epochs.
    certificate_ : Certificate
        The final eigen residual, and whether it is within ``tol``.
    n_features_in_, feature_names_in_

    References
    ----------
    Hebb (1949). The Organization of Behavior. Wiley.

    Oja (1982). "A simplified neuron model as a principal component analyzer". Journal of
    Mathematical Biology 15.

    Sanger (1989). "Optimal unsupervised learning in a single-layer linear feedforward neural
    network". Neural Networks 2.

    Examples
    --------
    >>> from manifit import HebbianNetwork
    >>> X = [[0, 0], [3, 4], [6, 8], [9, 12]]
    >>> abs(HebbianNetwork(random_state=0).fit(X).components_).round(2)
    array([[0.6, 0.8]])
    """

    _stored = stored(
        "components_", "norm_curve_", "explained_variance_", "mean_", "n_iter_", "certificate_"
    )

    def __init__(
        self,
        n_components: int = 1,
        *,
        rule: str = "oja",
        learning_rate: float = 2.0,
        max_iter: int = 2000,
        tol: float = 1e-3,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.rule = rule
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Learn from the rows, in a new random order in each epoch."""
        X = check_matrix(X, self, min_rows=2)
        check_choice("rule", self.rule, ("oja", "hebb"))
        check_number("n_components", self.n_components, 1, X.shape[1], integer=True)
        check_number("learning_rate", self.learning_rate, above=True)
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_number("tol", self.tol)
        with serial_blas():
            design = Design(HeldRows(X), True)
            if not design.varying.any():
                raise InputError("all the rows are equal, so there is no direction to find")
            residual = self._train(design, storage_of(X), check_seed(self.random_state))
        self.mean_, self.n_iter_ = design.mean, len(self.norm_curve_)
        remedy = "raise max_iter or tol, or use PCA"
        self._set_certificate("eigen residual", residual, self.tol, self.n_iter_, remedy)
        return self

    def _train(self, design: Design, storage: Storage, rng: np.random.Generator) -> float:
        """Run the epochs, set the fitted weights, and return the last eigen residual."""
        n_rows, oja = design.rows.n_rows, self.rule == "oja"
        weights = rng.normal(size=(self.n_components, len(design.mean)))
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        max_rate = 0.5 / _max_squared_norm(storage, design.mean)  # The longest row stays stable.
        epoch_rate = float(self.learning_rate)
        mean_variance = np.mean(design.columns.spread**2)
        # The variance that each neuron explains, beyond what the earlier ones do.
        explained = np.full(len(weights), mean_variance)
        norms = []
        for epoch in range(self.max_iter):
            # A later neuron sees only the variance that is left to it, so its steps are longer.
            floor = _MIN_VARIANCE_SHARE * max(explained.max(), mean_variance)
            scales = n_rows * explained.clip(floor)
            order, rates = rng.permutation(n_rows), np.minimum(epoch_rate / scales, max_rate)
            for start, stop in spans(n_rows, (1 << 25) // weights.size + 1):
                _sweep(storage, design.mean, order[start:stop], rates, oja, weights)
            norms.append(np.linalg.norm(weights, axis=1))
            directions = weights / norms[-1][:, None].clip(1e-300)
            variances, residual = _variances_and_residual(design, directions)
            if oja:
                residual = max(residual, np.abs(norms[-1] - 1).max())
            if residual <= self.tol or norms[-1].max() > _MAX_NORM:
                break
            basis = np.linalg.qr(directions.T)[0].T if oja else directions
            explained_before, explained = explained, design.scores(basis) ** 2 @ design.shares
            # Every running sum of the explained variances is greatest at the principal components.
            if epoch == 0 or (explained - explained_before).cumsum().sum() > 0:
                epoch_rate = min(1.2 * epoch_rate, self.learning_rate)
            else:
                epoch_rate = (rates * scales).max() / 2
        self.components_, self.norm_curve_ = weights, np.array(norms)
        self.explained_variance_ = variances * n_rows / (n_rows - 1)
        return residual

    @row_by_row
    def transform(self, X: MatrixLike) -> Array:
        """Return each centred row's coordinates along the neurons' directions.

        These are the neurons' outputs, with their weights scaled to length 1.
        """
        X = check_new_rows(X, self)
        directions = self.components_.T / self.norm_curve_[-1].clip(1e-300)
        scores = HeldRows(X).stack(lambda block: (dense(block.X) - self.mean_) @ directions)
        return scores.astype(X.dtype)

    def _figure(self) -> Figure:
        curves = {f"neuron {k}": curve for k, curve in enumerate(self.norm_curve_.T, 1)}
        return steps_chart(curves, "epoch", "length of the weights")


def _variances_and_residual(design: Design, directions: Array) -> tuple[Array, float]:
    """Return the variance λ along each direction v, and the eigen residual.

    That is the largest ``‖Cv - λv‖`` for the covariance C, divided by the largest λ.
    """
    products = design.average(design.scores(directions))  # Cv
    variances = (products * directions).sum(axis=1)
    errors = np.linalg.norm(products - variances[:, None] * directions, axis=1)
    return variances, errors.max() / variances.max()


@subkernel
def _centred_row(storage: Storage, i: int, mean: Array, row: Array) -> float:
    """Write row ``i`` less the ``mean`` into ``row``, and return its squared length."""
    for j in range(len(row)):
        row[j] = -mean[j]
    add(storage, i, 1.0, row)
    return _inner(row, row)


@subkernel
def _inner(first: Array, second: Array) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@kernel(allocates=True)
def _max_squared_norm(storage: Storage, mean: Array) -> float:
    """Return the squared length of the longest centred row."""
    row, longest = np.empty_like(mean), 0.0
    for i in range(len(storage[2]) - 1):
        longest = max(longest, _centred_row(storage, i, mean, row))
    return longest


@kernel(allocates=True)
def _sweep(
    storage: Storage, mean: Array, order: Array, rates: Array, oja: bool, weights: Array
) -> None:
    """Update each neuron's ``weights`` in place, for each row in ``order``."""
    row = np.empty_like(mean)
    for i in order:
        _centred_row(storage, i, mean, row)
        for k in range(len(weights)):
            neuron = weights[k]
            output = _inner(neuron, row)
            # Oja's rule takes this neuron's part out of the row, for itself and for later neurons.
            for j in range(len(row)):
                row[j] -= oja * output * neuron[j]
                neuron[j] += rates[k] * output * row[j]
