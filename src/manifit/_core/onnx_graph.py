"""How a fitted step writes its piece of an ONNX graph, and the piece that linear models share.

Each package's ``onnx_graph.py`` registers its own classes with ``write_step``.
"""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from manifit._core.linear_model import LinearModel, ScoreClassifier, ScoreRegressor
from manifit._core.onnx_builder import Tensor, concatenate
from manifit._runtime.errors import InputError


class Numbers(NamedTuple):
    """A regressor's predictions, with a column for each of its ``targets``.

    If ``predict`` gives a vector, there is one column and ``targets`` is None.
    """

    values: Tensor
    targets: int | None = None


class Classes(NamedTuple):
    """The place of the class that a classifier chooses, and its probabilities or its scores.

    The ``scores`` are those of ``decision_function``, with one column for two classes.
    """

    chosen: Tensor
    probabilities: Tensor | None = None
    scores: Tensor | None = None

    @classmethod
    def of_probabilities(cls, probabilities: Tensor) -> "Classes":
        """Return these probabilities with the likeliest class."""
        return cls(probabilities.argmax(), probabilities)

    @classmethod
    def of_scores(cls, scores: Tensor, n_classes: int) -> "Classes":
        """Return these scores with the class that scores highest."""
        return cls((scores * [0, 1] if n_classes == 2 else scores).argmax(), scores=scores)


@singledispatch
def write_step(step: Any, X: Any) -> Any:
    """Add a fitted step to the graph of ``X``. Return its features, ``Numbers`` or ``Classes``."""
    raise InputError(
        f"a {type(step).__name__} cannot be exported; fit one of the models that `manifit fit` "
        "offers, such as trees, on the raw columns"
    )


def as_matrix(X: Any) -> Tensor:
    """Return a step's input as a matrix, if it is still a table's columns."""
    return X if isinstance(X, Tensor) else X.as_matrix()


def softmax(scores: Tensor) -> Tensor:
    """Return each row's probabilities, which are proportional to the exponentials of its scores."""
    return scores.op("Softmax", axis=1)


def class_probabilities(scores: Tensor, n_classes: int) -> Tensor:
    """Return the probabilities of a log loss's scores. Two classes have a single score."""
    return softmax(concatenate([scores * 0, scores]) if n_classes == 2 else scores)


def linear_scores(model: LinearModel, X: Any) -> Tensor:
    """Return a linear model's scores, with a column for each row of its coefficients."""
    return as_matrix(X) @ np.atleast_2d(model.coef_).T + model.intercept_


@write_step.register
def _linear_regressor(model: ScoreRegressor, X: Any) -> Numbers:
    return Numbers(linear_scores(model, X), len(model.coef_) if model.coef_.ndim == 2 else None)


@write_step.register
def _linear_classifier(model: ScoreClassifier, X: Any) -> Classes:
    return Classes.of_scores(linear_scores(model, X), len(model.classes_))
