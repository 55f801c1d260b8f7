"""Which column of a classifier's output is the decision, and at what threshold."""

from collections.abc import Container
from typing import Any, NamedTuple

from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import option
from manifit._selection.decisions import flagged_class, parse_threshold
from manifit._table.names import unused_name
from manifit._workflow.steps import find_record


class Decision(NamedTuple):
    """With no ``threshold``, the decision is the model's own choice among all the classes."""

    column: str
    label: Any = None
    measure: str | None = None
    threshold: float | None = None

    def in_words(self, taken: Container[str] = ()) -> str:
        """Return the line that states it, for a table that has the ``taken`` columns."""
        opening = f"the decision is the column `{unused_name(self.column, taken)}`"
        if self.threshold is None:
            return f"{opening}: the class that scores highest"
        rule = f'where the {self.measure} of "{self.label}" is at least {self.threshold:g}'
        if self.column == "prediction":
            return f'{opening}: it is "{self.label}" {rule}'
        return (
            f"{opening}: it is true {rule}. In a model of release "
            f"0.1.0, `prediction` ignores that unless you pass {option('threshold')}"
        )


def decision_of(model: Any, given: Any = None) -> Decision:
    """Return the decision of a fitted classifier, at its own threshold or a ``given`` one."""
    has_probabilities = hasattr(model, "predict_proba") or getattr(model, "_calibration", None)
    if given is not None:
        default = flagged_class(model) if len(model.classes_) == 2 else None
        label, value = parse_threshold(given, model.classes_, default)
        if not has_probabilities:
            raise InputError("a threshold is a probability, and this model gives none; refit it")
        return Decision("prediction", label, "probability", value)
    # A file of release 0.1.0 may hold the threshold of an earlier fit, to other classes.
    if not (cut := getattr(model, "_threshold", None)) or cut.label not in model.classes_.tolist():
        return Decision("prediction")
    column = "prediction" if find_record(model) else f"flagged_{cut.label}"
    return Decision(column, cut.label, "probability" if has_probabilities else "score", cut.value)


def likeliest_classes(model: Any, predicted: Array, probabilities: Array | None) -> Array:
    """Return the classes that a classifier decides for when it has no threshold.

    Calibration can reorder a row's scores, and a winner's decision must agree with the
    probabilities beside it. Any other model, or one of release 0.1.0, keeps what it ``predicted``.
    """
    if find_record(model) and probabilities is not None:
        return model.classes_[probabilities.argmax(axis=1)]
    return predicted
