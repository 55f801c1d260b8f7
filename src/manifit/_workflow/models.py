"""Whatever a caller passes as a model, as a ``TableModel`` or a ``TableMap``."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from manifit._core.estimator import Estimator
from manifit._core.registry import resolve
from manifit._model.parts import steps_of
from manifit._model.table_model import TableModel
from manifit._runtime.errors import InputError
from manifit._table.read.sources import is_path


def loaded(model: Any) -> Any:
    """Return the model, or what its file holds."""
    from manifit._store.model_file import load  # A fit need not wait for this import.

    return load(model) if is_path(model) else model


def is_fitted(step: Any) -> bool:
    """Return whether a step is one of manifit's own estimators, and is fitted."""
    return isinstance(step, Estimator) and step._is_fitted()


def whole(model: Any) -> Any:
    """Return a fitted estimator or pipeline as a table model or, if it only transforms, a map."""
    predicts = hasattr(steps_of(model)[-1], "predict")
    return (TableModel if predicts else resolve("TableMap"))._around(model)


def predicting(model: Any) -> TableModel:
    """Return a table model, if the model is fitted and predicts."""
    if not hasattr(last := (steps_of(model) or [model])[-1], "predict"):
        raise InputError(f"this needs a model that predicts, and not a {type(last).__name__}")
    check_is_fitted(last)
    return TableModel._around(model)
