"""The ONNX graph of a ``TableModel``, from its raw columns to those that ``predict`` adds."""

import json
from typing import Any

import numpy as np

import manifit._linear.onnx_graph  # Each of these registers its family's steps.
import manifit._neural.onnx_graph
import manifit._selection.onnx_graph
import manifit._svm.onnx_graph
import manifit._trees.onnx_graph  # noqa: F401
from manifit._core.onnx_builder import Graph, Tensor, concatenate
from manifit._core.onnx_graph import Classes, Numbers, softmax, write_step
from manifit._model.decision import PREDICTION, Decision
from manifit._model.intervals import Intervals
from manifit._model.parts import column_encoders, steps_of
from manifit._model.table_model import TableModel
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import option
from manifit._table.encode.numeric import NumberEncoder, VectorEncoder
from manifit._table.encode.onnx_columns import Columns, input_name, without_gaps
from manifit._table.kinds import NUMBER
from manifit._table.names import unused_name
from manifit._table.read.single_cell import _TOTAL
from manifit._trees.base import BoostedTrees

MATRIX = "X"  # the name of the input of a model that was fitted to a matrix
Outputs = dict[str, Tensor]


def input_names(model: TableModel) -> list[str]:
    """Return the names of a model's inputs, in their order."""
    exposure = [] if model.exposure_ is None else [model.exposure_]
    return [*dict.fromkeys(map(input_name, [*(model.schema_.columns or [MATRIX]), *exposure]))]


def onnx_file(model: TableModel, level: float | None, description: str) -> bytes:
    """Return the model as ONNX, with its intervals at this ``level`` if there is one."""
    graph = Graph(taken := input_names(model))
    columns = Columns(graph, model.reading_)
    X = _declared_inputs(model, columns)
    found = write_step(model.estimator_, write_step(model.encoder_, X))
    if isinstance(found, Classes):
        outputs = _class_outputs(model, found, level)
    else:
        outputs = _number_outputs(model, found, X, _exposures(model, columns), level)
    renamed: Outputs = {}
    for name, values in outputs.items():  # As in the files of predict, an input keeps its name.
        renamed[unused_name(name, [*taken, *renamed])] = values
    metadata = {"target": model.target, "interval": level}
    if model.schema_.names:
        metadata["columns"] = json.dumps(model.schema_.names, ensure_ascii=False)
    return graph.serialised(renamed, description, {k: str(v) for k, v in metadata.items() if v})


def _declared_inputs(model: TableModel, columns: Columns) -> Columns | Tensor:
    """Declare what the encoder reads, and return it."""
    schema = model.schema_
    if model.reading_.normalize and (model.features or schema.kinds):
        raise InputError(
            f"with {option('normalize', True)}, this model needs the totals of genes that it does "
            "not use, so it cannot be exported; fit it to all of them, or to normalised values"
        )
    if schema.kinds:
        encoders = [*column_encoders(model.encoder_), *column_encoders(model.estimator_)]
        shapes = {own.name: [own.width] for own in encoders if isinstance(own, VectorEncoder)}
        for name, kind in schema.columns.items():
            columns.declare(name, kind, shapes.get(name, ()))
        return columns
    if not schema.width:
        raise InputError("this model's rows have no columns, so it cannot be exported")
    X = columns.graph.input(MATRIX, np.float64, [schema.width], "a row of numbers")
    if model.reading_.normalize:
        return _normalized(without_gaps(X))
    return X if matrix_may_have_gaps(model) else without_gaps(X)


def matrix_may_have_gaps(model: TableModel) -> bool:
    """Return whether a model of a matrix takes NaN, as only trees do that have no encoder."""
    return isinstance(steps_of(model.encoder_, model.estimator_)[0], BoostedTrees)


def _normalized(counts: Tensor) -> Tensor:
    """Normalise each row of counts, and leave any row that holds logarithms already."""
    counts = counts.refusing(counts < 0, "a count is negative")
    totals = counts.reduce("Sum", keepdims=True)
    logs = (counts * _TOTAL / totals.replaced(totals.equals(0), 1) + 1).op("Log")
    has_fractions = (counts % 1).reduce("Max", keepdims=True) > 0
    is_small = counts.reduce("Max", keepdims=True) < np.log(_TOTAL + 2)
    return logs.rounded_to(np.float32).replaced(has_fractions & is_small, counts)


def _exposures(model: TableModel, columns: Columns) -> Tensor | None:
    if (name := model.exposure_) is None:
        return None
    if name not in columns.names:
        columns.declare(name, NUMBER)
    values = columns.numbers([NumberEncoder(name)])
    return values.refusing(~(values >= 0), f'the exposure "{name}" is missing or negative')


def _number_outputs(
    model: TableModel, found: Numbers, X: Any, exposures: Tensor | None, level: float | None
) -> Outputs:
    values = found.values
    if found.targets:
        return {f"{PREDICTION}_{k + 1}": values.take(k, axis=1) for k in range(found.targets)}
    if model.correction_ is not None:
        values = values * model.correction_.factor + model.correction_.shift
        values = values.op("Max", model.correction_.floor)
    outputs = {PREDICTION: values}
    if exposures is not None:
        outputs = {PREDICTION: values * exposures, "rate": values}
    if level and model.intervals_:
        outputs["lower"], outputs["upper"] = _bounds(
            model.intervals_, X, outputs[PREDICTION], level
        )
        if exposures is not None:
            outputs["upper"] *= (exposures > 0).astype(float)
    return {name: own.take(0, axis=1) for name, own in outputs.items()}


def _bounds(intervals: Intervals, X: Any, predicted: Tensor, level: float) -> list[Tensor]:
    """Return what ``intervals.bounds`` does."""
    widths, rank = _widths(intervals, X, predicted), intervals._rank(level, tails=2)
    widths = widths * (predicted * (1 / intervals.reach)).op("Max", 1)
    factors = min(intervals.scores[rank], 0), max(intervals.scores[-1 - rank], 0)
    bounds = [predicted + widths * factor for factor in factors]
    return [own.op("Max", 0) for own in bounds] if intervals.is_never_negative else bounds


def _widths(intervals: Intervals, X: Any, predicted: Tensor) -> Tensor:
    if intervals.widths is None:
        return predicted.graph.tensor(1.0)
    if intervals.columns is None:
        inputs = concatenate([X, predicted])
    elif intervals.columns:
        name = unused_name(PREDICTION, intervals.columns)
        inputs = X.with_number(name, predicted.take(0, axis=1))
    else:
        inputs = predicted
    roots = write_step(intervals.widths, inputs).values.op("Max", intervals.floor)
    return roots * roots


def _class_outputs(model: TableModel, found: Classes, level: float | None) -> Outputs:
    classes, decision = model.classes_, model.decision_ or Decision()
    if model.calibration_ is not None and found.scores is not None:
        margins = found.scores * [-0.5, 0.5] if len(classes) == 2 else found.scores
        calibrated = softmax(margins * model.calibration_.slope + model.calibration_.offsets)
        found = Classes(
            calibrated.argmax() if decision.takes_likeliest else found.chosen, calibrated
        )
    decided, probabilities, flags = found.chosen, found.probabilities, None
    if decision.threshold is not None:
        is_second = bool(decision.label == classes[1])
        flags = _evidence(found, is_second) >= decision.threshold
        if decision.column == PREDICTION:
            decided = (flags if is_second else ~flags).astype(np.int64)
    elif decision.costs is not None and probabilities is not None:
        decided = (probabilities * decision.costs).argmax()
    outputs = {PREDICTION: _labels(decided.graph, classes).take(decided)}
    if probabilities is not None:
        for k, label in enumerate(classes):
            outputs[f"probability_{label}"] = probabilities.take(k, axis=1)
    if flags is not None:
        outputs[f"flagged_{decision.label}"] = flags
    if level and (intervals := model.intervals_) and probabilities is not None:
        members = probabilities >= intervals.scores[intervals._rank(level, tails=1)]
        members |= decided.with_axis().equals(np.arange(len(classes)))
        outputs["classes"] = _sets_in_words(members, classes)
    return outputs


def _evidence(found: Classes, for_second: bool) -> Tensor:
    """Return what a threshold is compared with: a class's probability, or else its score."""
    if found.probabilities is not None:
        return found.probabilities.take(int(for_second), axis=1)
    assert found.scores is not None
    return (found.scores if for_second else -found.scores).take(0, axis=1)


def _labels(graph: Graph, classes: Array) -> Tensor:
    """Return the classes as truths, integers or doubles if they are such, and otherwise as text."""
    values = np.array(classes.tolist())
    if dtype := {"b": bool, "i": np.int64, "f": np.float64}.get(values.dtype.kind):
        return graph.tensor(values, dtype)
    return graph.tensor([*map(str, classes)], object)


def _sets_in_words(members: Tensor, classes: Array) -> Tensor:
    """Join each row's classes with bars. Each adds nothing, its name, or a bar and its name."""
    counted = members.astype(np.int64)
    forms = counted * counted.cumsum().op("Min", 2) + 3 * np.arange(len(classes))
    words = [word for label in map(str, classes) for word in ("", label, f" | {label}")]
    pieces = members.graph.tensor(words, object).take(forms)
    return sum((pieces.take(k, axis=1) for k in range(1, len(classes))), pieces.take(0, axis=1))
