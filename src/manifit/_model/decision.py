"""How a classifier's probabilities become a decision."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

from manifit._core.predictions import Predictions
from manifit._core.stored import stored
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import by_caller, option
from manifit._selection.classes import affirmative_class, class_called
from manifit._table.names import unused_name

PREDICTION = "prediction"


@dataclass(frozen=True)
class Decision:
    """The rule by which a classifier decides. With no threshold or costs, the likeliest class wins.

    Attributes
    ----------
    column : str
        The column of :func:`predict` that follows the threshold.
    label : object
        The one of two classes that the threshold is for.
    measure : {"probability", "score"} or None
        What is compared with the threshold.
    threshold : float or None
        A row is flagged as ``label`` when its ``measure`` reaches this.
    takes_likeliest : bool
        Whether, threshold aside, the likeliest class is predicted, or the estimator's own choice.
    costs : ndarray or None
        The cost of missing a row of each class. The class with the least expected cost is decided,
        which for two classes is what the threshold does.
    """

    column: str = PREDICTION
    label: Any = None
    measure: str | None = None
    threshold: float | None = None
    takes_likeliest: bool = True
    costs: Array | None = field(default=None, compare=False)

    _stored = stored("column", "label", "measure", "threshold", "takes_likeliest", "costs")

    @classmethod
    def of(cls, given: Any, classes: Array | None, label: Any) -> Self:
        """Return the rule that a user gave: a probability of the class that it names.

        If it names none, it is for ``label``, or else for a class that is plainly the positive one.
        """
        name = option("threshold").strip("=")
        if classes is None or len(classes) != 2:
            has = "is a number" if classes is None else f"has {len(classes):,}"
            raise InputError(f"{name} is for two classes, and the target {has}")
        if isinstance(given, Mapping) and len(given) == 1:
            ((wanted, given),) = given.items()
            label = class_called(wanted, classes)
        if isinstance(given, bool) or not (isinstance(given, Real) and 0 <= float(given) <= 1):
            raise InputError(f"{name} must be a probability from 0 to 1, not {given!r}")
        if label is None:
            label = _positive_class(classes, float(given))
        return cls(PREDICTION, label, "probability", float(given))

    def positive_class(self, classes: Array) -> Any:
        """Return the one of two classes that the threshold is for, or else the second."""
        return classes.tolist()[-1] if self.threshold is None else self.label

    def positive_place(self, classes: Array) -> int:
        """Return the place of that class among the two."""
        return int(self.positive_class(classes) == classes[1])

    def flags(self, found: Predictions, classes: Array) -> Array:
        """Return which rows reach the threshold."""
        return found.evidence_for(self.label == classes[1]) >= self.threshold

    def apply(self, found: Predictions, classes: Array) -> Predictions:
        """Return the predictions with the decided class in place of the likeliest."""
        if self.threshold is None and self.costs is not None and found.probabilities is not None:
            return found._replace(
                predicted=classes[(found.probabilities * self.costs).argmax(axis=1)]
            )
        if self.threshold is None or self.column != PREDICTION:
            return found
        is_second = self.flags(found, classes) == (self.label == classes[1])
        return found._replace(predicted=classes[is_second.astype(int)])

    def in_words(self, taken: Container[str] = ()) -> str:
        """Return the line that states the rule, for a table that has the ``taken`` columns."""
        opening = f"the decision is the column `{unused_name(self.column, taken)}`"
        if self.threshold is None:
            best = "that scores highest" if self.costs is None else "whose expected cost is least"
            return f"{opening}: the class {best}"
        rule = f'where the {self.measure} of "{self.label}" is at least {self.threshold:g}'
        if self.column == PREDICTION:
            return f'{opening}: it is "{self.label}" {rule}'
        remedy = f"unless you pass {option('threshold')}"
        return f"{opening}: it is true {rule}. In this model `prediction` ignores that, {remedy}"


def _positive_class(classes: Array, threshold: float) -> Any:
    """Return the class that is 1, true or yes. At a half, either class gives the same rule."""
    if (found := affirmative_class(classes)) is not None:
        return found
    if threshold == 0.5:
        return classes.tolist()[1]
    first, second = (
        by_caller(f"threshold={{{own!r}: {threshold:g}}}", f'--threshold "{own}={threshold:g}"')
        for own in classes.tolist()
    )
    raise InputError(f"the threshold may be for either class; pass {first} or {second}")
