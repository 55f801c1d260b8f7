"""The pieces of an ONNX graph for the kernel machines. The linear machines are linear models."""

from typing import Any

import numpy as np
from scipy import sparse

from manifit._core.onnx_builder import Tensor, concatenate
from manifit._core.onnx_graph import (
    Classes,
    Numbers,
    as_matrix,
    class_probabilities,
    softmax,
    write_step,
)
from manifit._rows.rows import dense
from manifit._runtime.errors import InputError
from manifit._svm import one_vs_one
from manifit._svm.base import KernelMachine
from manifit._svm.centres.basis import with_pieces
from manifit._svm.centres.estimators import CentreMachine, KernelClassifier, KernelRegressor
from manifit._svm.kernels import Kernel
from manifit._svm.probability import _MIN_PROBABILITY
from manifit._svm.regressors import SVR, NuSVR
from manifit._table.encode.onnx_graph import piece_features


def _kernel_values(kernel: Kernel, X: Tensor, points: Tensor) -> Tensor:
    """Return the kernel between each row and each of the points."""
    if kernel.kind == "laplacian":
        distances = (X.with_axis(1) - points).op("Abs").reduce("Sum", axis=2)
        return (distances * -kernel.gamma).op("Exp")
    products = X @ points.op("Transpose")
    if kernel.kind == "linear":
        return products
    if kernel.kind == "rbf":
        halves = X.reduce("SumSquare", keepdims=True) / 2 + points.reduce("SumSquare") / 2
        return ((products - halves).op("Min", 0) * (2 * kernel.gamma)).op("Exp")
    base = products * kernel.gamma + kernel.coef0
    return base.op("Tanh") if kernel.kind == "sigmoid" else base.op("Pow", kernel.degree)


def _centre_scores(model: CentreMachine, X: Tensor) -> Tensor:
    graph, centres, count = X.graph, model.centres_, model.centres_.shape[0]
    if not count:
        return graph.zeros(X.row_count(), 1) + model.intercept_
    origin = 0 if sparse.issparse(centres) else with_pieces(centres, model.pieces_).mean(0, float)

    def scaled(rows: Tensor) -> Tensor:
        if model.pieces_ is not None:
            pieces = piece_features(model.pieces_, rows).rounded_to(centres.dtype)
            rows = concatenate([rows, pieces])
        return (rows - origin) * model.scales_

    # The file holds only the centres. A runtime works out their pieces once, as it loads.
    points, coef = scaled(graph.tensor(centres)), model.feature_coef_

    def block(rows: Tensor) -> Tensor:
        rows = scaled(rows)
        scores = _kernel_values(Kernel("rbf", 1.0, 0, 0), rows, points) @ coef[:count]
        return scores + rows @ coef[count:] if len(coef) > count else scores

    return graph.by_blocks(X, block, max(count, len(model.scales_))) + model.intercept_


@write_step.register
def _centre_regressor(model: KernelRegressor, X: Any) -> Numbers:
    scores = _centre_scores(model, as_matrix(X))
    return Numbers(scores.op("Exp") if model._log_link else scores)


@write_step.register
def _centre_classifier(model: KernelClassifier, X: Any) -> Classes:
    X, shares = as_matrix(X), model.fixed_shares_
    if not (fitted := shares == 0).any():
        return Classes.of_probabilities(X.graph.zeros(X.row_count(), 1) + shares)
    among_fitted = class_probabilities(_centre_scores(model, X), int(fitted.sum()))
    placed = among_fitted.take((np.cumsum(fitted) - 1).clip(0), axis=1)
    return Classes.of_probabilities(placed * (fitted * (1 - shares.sum())) + shares)


def _machine_scores(model: KernelMachine, X: Tensor) -> Tensor:
    """Return an exact machine's scores, with a column for each pair of classes or just one."""
    graph, kernel, vectors = X.graph, model._kernel(), model.support_vectors_
    if kernel.is_user_supplied:
        raise InputError(
            'a precomputed or callable kernel cannot be exported; fit a named one, such as "rbf"'
        )
    if not len(model.support_):
        return graph.zeros(X.row_count(), 1) + model.intercept_
    # Distances are measured from amid the rows, so that few digits cancel.
    is_centred = kernel.kind == "rbf" and not sparse.issparse(vectors)
    origin: Any = kernel.origin(vectors, np.arange(len(vectors))).astype(float) if is_centred else 0
    coef, groups = dense(model.dual_coef_), model._group_slices()
    points = [graph.tensor(vectors[group]) - origin for group in groups]

    def block(rows: Tensor) -> Tensor:
        pairs = zip(points, groups, strict=True)
        sums = concatenate([_kernel_values(kernel, rows, z) @ coef[:, own].T for z, own in pairs])
        if len(groups) == 1:
            return sums
        a, b = np.triu_indices(len(groups), 1)
        return sums.take(a * len(coef) + b - 1, axis=1) + sums.take(b * len(coef) + a, axis=1)

    values = vectors.shape[0] * (vectors.shape[1] if kernel.kind == "laplacian" else 1)
    return graph.by_blocks(X - origin, block, values) + model.intercept_


@write_step.register
def _machine_regressor(model: SVR | NuSVR, X: Any) -> Numbers:
    return Numbers(_machine_scores(model, as_matrix(X)))


@write_step.register
def _machine_classifier(model: one_vs_one.KernelClassifier, X: Any) -> Classes:
    scores, n_classes = _machine_scores(model, as_matrix(X)), len(model.classes_)
    if len(model.probA_):
        return Classes.of_probabilities(_machine_probabilities(model, scores))
    if n_classes == 2:
        return Classes.of_scores(scores, 2)
    first, second = (np.eye(n_classes)[own] for own in np.triu_indices(n_classes, 1))
    votes = (scores > 0).astype(float) @ (first - second) + second.sum(axis=0)
    confidence = scores @ (first - second)
    by_class = votes + confidence / ((confidence.op("Abs") + 1) * 3)
    chosen = (by_class if model.break_ties else votes).argmax()
    return Classes(chosen, scores=scores if model.decision_function_shape == "ovo" else by_class)


def _machine_probabilities(model: one_vs_one.KernelClassifier, scores: Tensor) -> Tensor:
    n_classes = len(model.classes_)
    slopes = model.probA_ if n_classes == 2 else -model.probA_
    pairwise = (scores * slopes - model.probB_).op("Sigmoid")
    pairwise = pairwise.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    if n_classes == 2:
        shares = concatenate([pairwise, 1 - pairwise])
    else:
        shares = scores.graph.by_blocks(
            pairwise, lambda own: _coupled(own, n_classes), n_classes**2
        )
    return softmax(shares.op("Log") / model.temperature_)


def _coupled(pairwise: Tensor, n_classes: int) -> Tensor:
    """Return the solutions of the systems that ``couple`` states, before they are normalised.

    ONNX has no solver. The systems are definite, so Gauss-Jordan elimination needs no pivoting.
    """
    first, second = np.triu_indices(n_classes, 1)
    places, identity = np.zeros((n_classes, n_classes), int), np.eye(n_classes)
    places[first, second] = np.arange(len(first))
    places[second, first] = np.arange(len(first)) + len(first)
    beats = concatenate([pairwise, 1 - pairwise]).take(places, axis=1) * (1 - identity)
    system = 1 - beats * beats.op("Transpose", perm=[0, 2, 1])
    system += beats.reduce("SumSquare", axis=1, keepdims=True) * identity
    system = concatenate([system, pairwise.graph.zeros(pairwise.row_count(), n_classes, 1) + 1], 2)
    for k in range(n_classes):
        row = system.take([k], axis=1)
        system -= (system.take([k], axis=2) - identity[:, [k]]) * (row / row.take([k], axis=2))
    return system.take(n_classes, axis=2).op("Max", 1e-300)
