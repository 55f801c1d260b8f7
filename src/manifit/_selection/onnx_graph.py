"""The pieces of an ONNX graph for the steps that hold other steps."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from manifit._core.onnx_graph import Classes, Numbers, write_step
from manifit._selection.blend.base import Blend
from manifit._selection.blend.encoder import BlendEncoder
from manifit._selection.blend.estimators import BlendClassifier, BlendRegressor
from manifit._selection.log_target import _LARGEST_LOG, LogTargetRegressor


@write_step.register
def _pipeline(pipeline: Pipeline, X: Any) -> Any:
    for _, step in pipeline.steps:
        X = X if step in (None, "passthrough") else write_step(step, X)
    return X


@write_step.register
def _log_target(model: LogTargetRegressor, X: Any) -> Numbers:
    logs = write_step(model.estimator_, X).values
    return Numbers((logs.op("Min", _LARGEST_LOG).op("Exp") - model.shift).op("Max", 0))


@write_step.register
def _blend_encoder(encoder: BlendEncoder, X: Any) -> dict[str, Any]:
    encoded = [(names, write_step(own, X)) for names, own in encoder.encoders_]
    return {name: features for names, features in encoded for name in names}


def _members(blend: Blend, X: Any) -> Iterator[tuple[Any, Any, float]]:
    """Yield each member with its answer and its weight."""
    for name, member in blend.estimators_.items():
        features = X[name] if isinstance(X, dict) else X
        yield member, write_step(member, features), blend.weights_[name]


@write_step.register
def _blend_regressor(blend: BlendRegressor, X: Any) -> Numbers:
    return Numbers(reduce(add, (own.values * weight for _, own, weight in _members(blend, X))))


@write_step.register
def _blend_classifier(blend: BlendClassifier, X: Any) -> Classes:
    parts = []
    for member, own, weight in _members(blend, X):
        places = np.searchsorted(member.classes_, blend.classes_).clip(0, len(member.classes_) - 1)
        is_known = np.isin(blend.classes_, member.classes_)
        parts.append(own.probabilities.take(places, axis=1) * (weight * is_known))
    return Classes.of_probabilities(reduce(add, parts))
