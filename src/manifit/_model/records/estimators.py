"""For each fitted estimator, a function from the reader's rows to what it predicts.

A family is imported only if the model holds it. Coefficients and weights are read at each call, so
a user who edits them sees the effect at once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from manifit._core.linear_model import LinearModel
from manifit._core.predictions import Predictions
from manifit._core.registry import name_of
from manifit._model.records.cells import NoShortPathError
from manifit._model.records.features import FeatureTable, feature_table
from manifit._model.records.reader import RecordReader
from manifit._runtime.arrays import Array

Estimate = Callable[[Array], Predictions]
# It returns numbers or probabilities, or else the margins of a classifier that has only those.
Output = Callable[[Array], Array]
_BOTH_CLASSES = np.array([-1.0, 1.0])  # One score is for the second class, and against the first.


def estimate_for(encoder: Any, estimator: Any, reader: RecordReader) -> Estimate:
    """Return the function that does the work of an encoder and of the estimator after it."""
    output = _output_of(encoder, estimator, reader)
    if not hasattr(estimator, "classes_"):
        return lambda rows: Predictions(output(rows))
    if hasattr(estimator, "predict_proba"):
        return lambda rows: Predictions.of_probabilities(output(rows), estimator.classes_)

    def of_margins(rows: Array) -> Predictions:
        margins = output(rows)
        scores = 2 * margins[:, 1] if margins.shape[1] == 2 else None
        return Predictions(estimator.classes_[margins.argmax(axis=1)], scores, margins=margins)

    return of_margins


def _output_of(encoder: Any, estimator: Any, reader: RecordReader) -> Output:
    # A user's own class has no name here, even if it is a subclass of one that has.
    encoding, name = name_of(type(encoder)), name_of(type(estimator))
    if name == "log_target":
        logs = _output_of(encoder, estimator.estimator_, reader)
        return lambda rows: estimator.from_logs(logs(rows))
    if encoding == "blend_encoder" and name in ("BlendRegressor", "BlendClassifier"):
        return _blend(encoder, estimator, reader)
    if encoding == "tree_encoder" and name in ("BoostedTreesRegressor", "BoostedTreesClassifier"):
        return _trees(encoder, estimator, reader)
    if encoding != "TableEncoder" or name is None:
        raise NoShortPathError
    table = feature_table(encoder, reader)
    if table.width != getattr(estimator, "n_features_in_", None):
        raise NoShortPathError
    if name in ("kernel_regressor", "kernel_classifier"):
        return _centres(table, estimator)
    if name in ("MLPRegressor", "MLPClassifier"):
        return _network(table, estimator)
    if isinstance(estimator, LinearModel):
        return _linear(table, estimator)
    # An exact machine's own method does the rest.
    method = {"SVR": "predict", "SVC": "predict_proba"}.get(name, "")
    if encoder.keep_names or not hasattr(estimator, method):
        raise NoShortPathError
    return lambda rows: getattr(estimator, method)(table.features(rows))


def _blend(encoder: Any, blend: Any, reader: RecordReader) -> Output:
    members = dict(blend.estimators_)
    if len({len(getattr(own, "classes_", ())) for own in (blend, *members.values())}) > 1:
        raise NoShortPathError
    outputs = {
        name: _output_of(encoder.encoder_of(name), member, reader)
        for name, member in members.items()
    }

    def mean(rows: Array) -> Array:
        if blend.estimators_ != members:
            raise NoShortPathError
        parts = [own(rows) for own in outputs.values()]
        weights = np.array([blend.weights_[name] for name in outputs], float)
        return np.array(parts, float).T.dot(weights).T

    return mean


def _finite(scores: Array) -> Array:
    """Return the scores, unless they have overflowed, of which the long path tells."""
    if np.count_nonzero(np.isfinite(scores)) < scores.size:
        raise NoShortPathError
    return scores


def _probabilities(scores: Array) -> Array:
    return expit(scores * _BOTH_CLASSES) if scores.shape[1] == 1 else softmax(scores, axis=1)


def _trees(encoder: Any, trees: Any, reader: RecordReader) -> Output:
    from manifit._model.records.trees import TreeScores

    scores = TreeScores(encoder, trees, reader)
    if hasattr(trees, "classes_"):
        return lambda rows: _probabilities(scores(rows))

    def numbers(rows: Array) -> Array:
        values = scores(rows)[:, 0] * trees._scale + trees._mean
        return np.exp(values) if trees._log_link else values

    return numbers


def _centres(table: FeatureTable, machine: Any) -> Output:
    from manifit._model.records.centres import CentreScores

    scores = CentreScores(table, machine)

    def numbers(rows: Array) -> Array:
        values = _finite(scores(rows))[:, 0]
        return np.exp(values) if machine._log_link else values

    def probabilities(rows: Array) -> Array:
        among_fitted, shares = _probabilities(_finite(scores(rows))), machine.fixed_shares_
        if among_fitted.shape[1] == len(shares):
            return among_fitted
        of_all = np.tile(shares, (len(rows), 1))
        of_all[:, shares == 0] = (1 - shares.sum()) * among_fitted
        return of_all

    return probabilities if hasattr(machine, "classes_") else numbers


def _network(table: FeatureTable, network: Any) -> Output:
    from manifit._neural.outputs import _FUNCTIONS

    if network.n_outputs_ > 1 and network.out_activation_ != "softmax":
        raise NoShortPathError
    functions = [_FUNCTIONS[activation] for activation in network._activations]

    def last_layer(rows: Array) -> Array:
        values = table.features(rows)
        layers = zip(network.coefs_, network.intercepts_, functions, strict=True)
        for coef, intercept, function in layers:
            values = values.dot(coef)
            values += intercept
            values = function(values)
        return values

    def numbers(rows: Array) -> Array:
        values, scale, mean = last_layer(rows)[:, 0], network.target_scale_, network.target_mean_
        return values * scale + mean if mean[0] or scale[0] != 1 else values

    def probabilities(rows: Array) -> Array:
        values = last_layer(rows)
        return np.concatenate([1 - values, values], axis=1) if values.shape[1] == 1 else values

    return probabilities if hasattr(network, "classes_") else numbers


def _linear(table: FeatureTable, model: Any) -> Output:
    def scores(rows: Array) -> Array:
        X = table.features(rows).astype(float, copy=False)
        return _finite(X.dot(model.coef_.T) + model.intercept_)

    def margins(rows: Array) -> Array:
        own = scores(rows)
        return own * _BOTH_CLASSES / 2 if own.shape[1] == 1 else own

    if hasattr(model, "predict_proba"):
        return lambda rows: _probabilities(scores(rows))
    if hasattr(model, "classes_"):
        return margins
    if hasattr(model, "_linear_scores"):  # It has a link.
        return lambda rows: model._loss().means(scores(rows))
    return scores
