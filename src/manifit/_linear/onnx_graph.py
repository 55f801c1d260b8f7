"""The pieces of an ONNX graph for the linear models that have a link."""

from typing import Any

from manifit._core.onnx_graph import (
    Classes,
    Numbers,
    class_probabilities,
    linear_scores,
    write_step,
)
from manifit._linear.logistic_model import LogisticModel
from manifit._linear.tweedie.base import TweedieModel
from manifit._losses.tweedie import _LARGEST_LOG


@write_step.register
def _logistic(model: LogisticModel, X: Any) -> Classes:
    scores = linear_scores(model, X)
    return Classes.of_probabilities(class_probabilities(scores, len(model.classes_)))


@write_step.register
def _tweedie(model: TweedieModel, X: Any) -> Numbers:
    scores = linear_scores(model, X)
    return Numbers(scores.op("Min", _LARGEST_LOG).op("Exp") if model._loss().log_link else scores)
