"""Networks of McCulloch-Pitts neurons."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.charts import Figure, Heatmap
from manifit._core.docstrings import shared_docs
from manifit._core.estimator import Estimator
from manifit._core.labels import check_labels
from manifit._core.lazy import row_by_row
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.supervised import Classifier
from manifit._core.validation import check_choice, check_number
from manifit._neural.classic.binary import check_patterns
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.errors import InputError
from manifit._runtime.threads import spans

_MAX_INPUTS = 20  # for a function whose truth table is to be listed


@shared_docs()
class ThresholdNetwork(Classifier, Estimator):
    """Layers of neurons that fire when their weighted inputs reach a threshold.

    ``fit`` wires a network for the rows of a truth table. Each class but the first has a hidden
    neuron that recognises each of its rows, and an output neuron that is the OR of those. The
    network does not generalise, so any other row gets the first class. :meth:`gate`,
    :meth:`from_truth_table` and :meth:`from_layers` also build a network.

    Parameters
    ----------
    binarize : float or None, default=None
        A threshold above which a value counts as 1. Rows that then have equal inputs get their
        commonest class. With None, the inputs must be binary, and the table must not contradict
        itself.

    Attributes
    ----------
    weights_ : list of ndarray
        Each layer's weights, as a matrix of inputs by neurons. The inputs count as 0 and 1.
    thresholds_ : list of ndarray
        The threshold of each neuron, for each layer.
    classes_, n_features_in_, feature_names_in_

    References
    ----------
    McCulloch and Pitts (1943). "A logical calculus of the ideas immanent in nervous activity".
    Bulletin of Mathematical Biophysics 5.

    Examples
    --------
    >>> from manifit import ThresholdNetwork
    >>> ThresholdNetwork.gate("xor").predict([[0, 0], [0, 1], [1, 0], [1, 1]])
    array([0, 1, 1, 0])
    """

    _stored = stored("weights_", "thresholds_", "classes_", is_one_hot="_is_one_hot")

    def __init__(self, *, binarize: float | None = None) -> None:
        self.binarize = binarize

    @classmethod
    def from_layers(cls, layers: Sequence[tuple[ArrayLike, ArrayLike]]) -> Self:
        """Return a network with the given weights and thresholds, which is ready to predict.

        Parameters
        ----------
        layers : sequence of (weights, thresholds)
            For each layer, a matrix of inputs by neurons and each neuron's threshold. A layer of
            one neuron may have a vector and a number.
        """
        model = cls()
        given = [np.array(weights, float, ndmin=1) for weights, _ in layers]
        model.weights_ = [weights[:, None] if weights.ndim == 1 else weights for weights in given]
        model.thresholds_ = [np.array(thresholds, float, ndmin=1) for _, thresholds in layers]
        if not layers:
            raise InputError("a network needs at least one layer")
        model.n_features_in_ = inputs = len(model.weights_[0])
        for number, (weights, thresholds) in enumerate(
            zip(model.weights_, model.thresholds_, strict=True)
        ):
            if weights.shape != (inputs, *thresholds.shape):
                raise InputError(
                    f"layer {number} has {inputs} inputs and {thresholds.size} thresholds, so its "
                    f"weights must have shape {inputs, thresholds.size}, not {weights.shape}"
                )
            inputs = len(thresholds)
        model.classes_, model._is_one_hot = np.array([0, 1]), False
        return model

    @classmethod
    def gate(cls, name: str, n_inputs: int | None = None) -> Self:
        """Return a logic gate. XOR takes two layers, and each of the others takes one neuron.

        Parameters
        ----------
        name : {"and", "or", "not", "nand", "nor", "xor"}
            The gate, in upper or lower case. XOR gives 1 when an odd number of its inputs are 1.
        n_inputs : int or None, default=None
            The number of inputs. None means 1 for ``"not"``, and 2 for the others.
        """
        name = str(name).lower()
        check_choice("gate", name, ("and", "or", "not", "nand", "nor", "xor"))
        default = 1 if name == "not" else 2
        count = default if n_inputs is None else n_inputs
        check_number("n_inputs", count, 1, 1 if name == "not" else 10_000, integer=True)
        if name == "xor":
            # Hidden neuron k fires when at least k inputs do. The output adds them with
            # alternating signs, which leaves 1 for an odd number of inputs.
            counts = np.arange(count)
            return cls.from_layers([(np.ones((count, count)), counts + 1), ((-1.0) ** counts, 1)])
        weight = 1 if name in ("and", "or") else -1
        threshold = {"and": count, "or": 1, "nand": 1 - count, "nor": 0, "not": 0}[name]
        return cls.from_layers([(np.full(count, weight), threshold)])

    @classmethod
    def from_truth_table(
        cls, table: ArrayLike | Callable[..., Any], n_inputs: int | None = None
    ) -> Self:
        """Return a network that computes a whole truth table, and is ready to predict.

        Parameters
        ----------
        table : array-like of shape (2 ** n_inputs,) or callable
            The outputs for the inputs 00…0, 00…1 and so on, in counting order. Or a function that
            takes each input bit as an argument, and returns the output.
        n_inputs : int or None, default=None
            The number of inputs, up to 20. It is needed only for a function.
        """
        if callable(table):
            check_number("n_inputs", n_inputs, 1, _MAX_INPUTS, integer=True)
        elif (size := np.size(table)) < 2 or size & (size - 1):
            raise InputError(
                f"a truth table needs 2, 4, 8 or another power of 2 outputs, not {size}"
            )
        else:
            n_inputs = size.bit_length() - 1
        rows = [*product((0, 1), repeat=n_inputs or 0)]
        return cls().fit(rows, [int(table(*row)) for row in rows] if callable(table) else table)

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Wire the network to give each row of binary inputs its class, as the output."""
        on, _ = check_patterns(X, self, fitted=False)
        self.classes_, codes = check_labels(y, len(on), self)
        patterns, pattern_of_row = np.unique(on, axis=0, return_inverse=True)
        votes = np.zeros((len(patterns), len(self.classes_)), int)
        np.add.at(votes, (pattern_of_row, codes), 1)
        chosen = votes.argmax(axis=1)
        if self.binarize is None and (clash := chosen[pattern_of_row] != codes).any():
            row = clash.argmax()
            other = ((pattern_of_row == pattern_of_row[row]) & ~clash).argmax()
            raise InputError(
                f"rows {other} and {row} (counting from 0) have equal inputs and unequal outputs"
            )
        # The first class needs no neuron: it is the answer when no output fires.
        patterns, chosen = patterns[chosen > 0], chosen[chosen > 0]
        outputs = chosen[:, None] == np.arange(1, max(len(self.classes_), 2))
        # With weights of ±1, only the pattern itself reaches its own count of ones.
        self.weights_ = [2.0 * patterns.T - 1, outputs.astype(float)]
        self.thresholds_ = [patterns.sum(axis=1, dtype=float), np.ones(outputs.shape[1])]
        self._is_one_hot = True
        return self

    def activations(self, X: MatrixLike) -> list[Array]:
        """Return a list of the neurons that fire in each layer, for these binary inputs.

        Each layer has an array of rows by neurons, with 1 where a neuron fires and 0 elsewhere.
        """
        on, _ = check_patterns(X, self, fitted=True)
        return [layer.astype(int) for layer in self._fire(on)]

    def _fire(self, on: Array) -> list[Array]:
        """Return a mask of the neurons that fire, for each layer."""
        layers = [on]
        for weights, thresholds in zip(self.weights_, self.thresholds_, strict=True):
            layers.append(layers[-1] @ weights >= thresholds)
        return layers[1:]

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Return the network's output for each row of binary inputs.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_neurons)
            Each row's class. If :meth:`from_layers` gave the last layer several neurons, it has a
            column of 0s and 1s for each.
        """
        on, _ = check_patterns(X, self, fitted=True)
        # The hidden layer can be very wide, so the rows are taken in blocks.
        size = (1 << 22) // max(map(len, self.thresholds_)) + 1
        fired = np.vstack([self._fire(on[a:b])[-1] for a, b in spans(len(on), size)]).astype(int)
        if self._is_one_hot:  # At most one output fires, and its position names the class.
            return self.classes_[fired @ np.arange(1, fired.shape[1] + 1)]
        return fired[:, 0] if fired.shape[1] == 1 else fired

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    def _figure(self) -> Figure:
        return Heatmap(self.weights_[0].T)
