"""A saved model as a plain list of its steps."""

from typing import Any

from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from manifit._core.estimator import Estimator
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import by_caller, option
from manifit._selection.record import TrainingRecord
from manifit._table.encode.encoder import TableEncoder
from manifit._table.encode.prose import SentenceEncoder
from manifit._table.encode.sentence_model import load_model
from manifit._table.reading import Reading


def steps_of(model: Any) -> list[Any]:
    """Return a pipeline's steps, without any that do nothing; or a lone estimator as one step."""
    if not isinstance(model, Pipeline):
        return [model]
    given = (step for _, step in model.steps if step not in (None, "passthrough"))
    return [part for step in given for part in steps_of(step)] or [None]


def is_fitted_estimator(step: Any) -> bool:
    """Return whether a step is one of manifit's own estimators, and is fitted."""
    return isinstance(step, Estimator) and step._is_fitted()


def predicts_classes(step: Any) -> bool:
    """Return whether a step is a classifier that can label new rows."""
    return hasattr(step, "predict") and is_classifier(step)


def reading_of_model(model: Any) -> Reading:
    """Return how a model's training file was read, if a command fitted it."""
    first = steps_of(model)[0]
    return first._reading if isinstance(first, TableEncoder) else Reading()


def find_record(step: Any) -> TrainingRecord | None:
    """Return what a model's last step kept of its training, if it won a comparison.

    A winner from a release that kept no record holds that release's number, and gives None too.
    """
    record = getattr(step, "_training_record", None)
    return record if isinstance(record, TrainingRecord) else None


def record_of(model: Any, wanted: str) -> TrainingRecord:
    """Return what a model kept of its training, or say how to get what is ``wanted``."""
    if isinstance(record := getattr(steps_of(model)[-1], "_training_record", None), TrainingRecord):
        return record
    command = by_caller("compare", "`manifit fit`")
    origin = f"was saved by manifit {record}" if record else f"is not from {command}"
    raise InputError(
        f"this model {origin}, and has kept nothing for {wanted}; refit it with {command}"
    )


def use_text_model(model: Any, text_model: str) -> None:
    """Load the sentence model that a saved model needs from this folder, or fetch it by name.

    Its checksum must be the recorded one. The saved model then finds it by that checksum.
    """
    if not (checksums := _text_checksums(model)):
        raise InputError(f"this model was fitted without a text model; drop {option('text_model')}")
    for checksum in checksums:
        load_model(text_model, download=True, checksum=checksum)


def _text_checksums(model: Any) -> set[str]:
    found = set()
    for step in steps_of(model):
        if isinstance(step, TableEncoder) and step._is_fitted():
            found |= {e.checksum for e in step._encoders if isinstance(e, SentenceEncoder)}
        for member in step.estimators_.values() if hasattr(step, "estimators_") else ():
            found |= _text_checksums(member)
    return found
