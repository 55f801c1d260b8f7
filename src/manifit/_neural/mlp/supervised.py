"""What the classifier and the regressor share: a task with targets, and pretraining."""

from typing import Any

import numpy as np
from scipy import sparse

from manifit._core.validation import check_choice, check_matrix, check_number
from manifit._losses.base import Loss
from manifit._losses.regression import Squared
from manifit._neural.base import Network
from manifit._neural.engine.inputs import Inputs
from manifit._neural.engine.stack import Weights
from manifit._neural.outputs import outputs
from manifit._neural.pretraining import METHODS, pretrained
from manifit._neural.task import Task
from manifit._runtime.arrays import Array, Matrix, MatrixLike
from manifit._runtime.errors import InputError

_WIDE_COLUMNS = 150
_SQUARED = Squared()


def has_minibatch_solver(model: Any) -> bool:
    """Return True if ``model`` has ``partial_fit``. Otherwise raise an error that says why."""
    if model.solver == "lbfgs":
        raise AttributeError('partial_fit is only available with solver "adam" or "sgd"')
    return True


class SupervisedNetwork(Network):
    """A network with targets. A subclass encodes y, and passes it to ``_fit_targets``."""

    pretrain: str | None
    pretrain_iter: int

    def _auto_batch_size(self, rows: int) -> int:
        return 200  # as in scikit-learn

    def _fit_targets(
        self,
        X: Matrix,
        targets: Array,
        output_activation: str,
        weight: Array,
        X_unlabeled: MatrixLike,
        incremental: bool,
        strata: Array | None = None,
        loss: Loss = _SQUARED,
    ) -> None:
        """Train on ``targets``, which have a column for each output.

        A softmax takes one column of class numbers in their place. ``strata`` are the rows' class
        numbers, if there are any, by which early stopping holds out rows.
        """
        activations = self._layer_activations(output_activation)
        n_outputs = len(self.classes_) if output_activation == "softmax" else targets.shape[1]
        sizes = [X.shape[1], *self._hidden_sizes(), n_outputs]
        training_rows = np.flatnonzero(weight)
        if self.pretrain is not None:
            check_choice("pretrain", self.pretrain, METHODS)
            check_number("pretrain_iter", self.pretrain_iter, 1, integer=True)
        elif X_unlabeled is not None:
            raise InputError(
                'X_unlabeled is used in pretraining; pass pretrain="autoencoder" or "rbm"'
            )

        def score(weights: Weights, rows: Array) -> float:
            predicted = outputs(X[rows], weights, activations)
            return self._score_outputs(predicted, targets[rows], weight[rows])

        def prepare(start: Weights, rng: np.random.Generator) -> Weights:
            if self.pretrain is None:
                return start
            rows = self._with_unlabelled(X if weight.all() else X[training_rows], X_unlabeled)
            return pretrained(rows, start, activations, self.pretrain, self.pretrain_iter, rng)

        inputs = Inputs.of(_sparse_if_mostly_zero(X))
        task = Task(
            inputs,
            targets.astype(X.dtype),
            activations,
            training_rows,
            weight,
            score=score,
            loss=loss,
        )
        self._train(task, sizes, incremental=incremental, strata=strata, prepare=prepare)

    def _with_unlabelled(self, X: Matrix, X_unlabeled: MatrixLike) -> Matrix:
        """Return the rows of ``X`` and then any unlabelled ones. It is sparse if either is."""
        if X_unlabeled is None:
            return X
        more = check_matrix(X_unlabeled, self, reset=False, name="X_unlabeled")
        if sparse.issparse(X) or sparse.issparse(more):
            return sparse.csr_array(sparse.vstack([X, sparse.csr_array(more)], "csr", X.dtype))
        return np.concatenate([X, more], dtype=X.dtype)

    def _score_outputs(self, predicted: Array, targets: Array, weight: Array) -> float:
        """Return what ``score`` would, from the output layer's values and the encoded targets."""
        raise NotImplementedError


def _sparse_if_mostly_zero(X: Matrix) -> Matrix:
    """Return wide rows of indicators in sparse form, in which the first layer skips their zeros."""
    if sparse.issparse(X) or X.shape[1] < _WIDE_COLUMNS:
        return X
    sample = X[:: len(X) // 1000 + 1]
    return sparse.csr_array(X) if 12 * np.count_nonzero(sample) < sample.size else X
