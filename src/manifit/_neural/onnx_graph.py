"""The pieces of an ONNX graph for the multilayer networks. A perceptron is a linear model."""

from typing import Any

from manifit._core.onnx_builder import Tensor, concatenate
from manifit._core.onnx_graph import Classes, Numbers, as_matrix, softmax, write_step
from manifit._neural.base import Network
from manifit._neural.engine.units import EXP, IDENTITY, LOGISTIC, RELU, SOFTMAX, TANH
from manifit._neural.mlp.classifier import MLPClassifier
from manifit._neural.mlp.regressor import MLPRegressor
from manifit._runtime.errors import InputError

_OPERATORS = {IDENTITY: "Identity", LOGISTIC: "Sigmoid", TANH: "Tanh", RELU: "Relu", EXP: "Exp"}


def _outputs(model: Network, X: Any) -> Tensor:
    values, layers = as_matrix(X), (model.coefs_, model.intercepts_, model._activations)
    for coef, intercept, activation in zip(*layers, strict=True):
        values = values @ coef + intercept
        values = softmax(values) if activation == SOFTMAX else values.op(_OPERATORS[activation])
    return values


@write_step.register
def _regressor(model: MLPRegressor, X: Any) -> Numbers:
    values = _outputs(model, X) * model.target_scale_ + model.target_mean_
    return Numbers(values, model.n_outputs_ if model.n_outputs_ > 1 else None)


@write_step.register
def _classifier(model: MLPClassifier, X: Any) -> Classes:
    if model.n_outputs_ > 1 and model.out_activation_ == "logistic":
        raise InputError(
            "a network that gives a row several labels cannot be exported; fit one for each label"
        )
    values = _outputs(model, X)
    is_binary = model.n_outputs_ == 1
    return Classes.of_probabilities(concatenate([1 - values, values]) if is_binary else values)
