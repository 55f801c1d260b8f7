"""How a classifier's probabilities become a decision, and how its threshold is chosen."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.metrics import precision_recall_curve

from manifit._core.predictions import Predictions, Truth
from manifit._core.stored import stored
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import by_caller, option
from manifit._selection.classes import affirmative_class, class_called, costlier_class, rare_class
from manifit._selection.plan import FoldPlan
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


class Threshold(NamedTuple):
    """A row is called ``label`` when its ``measure`` reaches ``value``, with this success."""

    label: Any
    measure: str
    value: float
    precision: float
    recall: float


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


def given_decision(plan: FoldPlan, threshold: Any) -> Decision | None:
    """Return the rule that follows from a threshold or from costs, if there is either."""
    classes, costs = plan.classes, plan.metric.costs
    label = rare_class(plan.y, classes, plan.truth.weight)
    if costs is None or classes is None:
        return None if threshold is None else Decision.of(threshold, classes, label)
    if threshold is not None:
        both = by_caller("costs= or threshold=", "--cost or --threshold")
        raise InputError(f"costs set the threshold, so pass {both}, and not both")
    if len(classes) > 2:
        return Decision(costs=costs)
    label = next(
        own
        for own in (costlier_class(costs, classes), label, classes.tolist()[1])
        if own is not None
    )
    return Decision(PREDICTION, label, "probability", float(costs.min() / costs.sum()), costs=costs)


def choose_decision(plan: FoldPlan, held_out: Predictions, threshold: Any) -> Decision:
    """Return the given rule, or for two unbalanced classes the threshold with the best F1."""
    if given := given_decision(plan, threshold):
        return given
    label, (actual, weight, _) = rare_class(plan.y, plan.classes, plan.truth.weight), plan.tested
    if (
        label is None
        or plan.classes is None
        or held_out.probabilities is None
        or label not in actual
    ):
        return Decision()
    evidence = held_out.evidence_for(label == plan.classes[1])
    return Decision(
        PREDICTION, label, "probability", _best_threshold(Truth(actual == label, weight), evidence)
    )


def threshold_of(decision: Decision, truth: Truth, decided: Array) -> Threshold | None:
    """Return a decision's threshold, if it has one, with its success on held-out rows."""
    if decision.threshold is None:
        return None
    positive, flagged = truth.y == decision.label, decided == decision.label
    precision, recall = (
        truth.at(rows).mean((flagged & positive)[rows]) if rows.any() else 0.0
        for rows in (flagged, positive)
    )
    return Threshold(decision.label, "probability", decision.threshold, precision, recall)


def optimism_of(positive: Truth, probabilities: Array, folds: Array, threshold: float) -> float:
    """Return how far the best F1 falls if each fold takes the best threshold of the others."""
    others = (folds != fold for fold in np.unique(folds))
    thresholds = np.array([_best_threshold(positive.at(own), probabilities[own]) for own in others])
    chosen, fair = (
        2
        * positive.mean(flagged & positive.y)
        / (positive.mean(flagged) + positive.mean(positive.y))
        for flagged in (probabilities >= threshold, probabilities >= thresholds[folds])
    )
    return chosen - fair


def _best_threshold(positive: Truth, values: Array) -> float:
    """Return the threshold with the best F1: a short number between two rows' values."""
    if not positive.y.any():
        return np.inf
    precision, recall, cuts = precision_recall_curve(
        positive.y, values, sample_weight=positive.weight
    )
    at = int(np.argmax((precision * recall / (precision + recall).clip(1e-300))[:-1]))
    low, high = float(cuts[max(at - 1, 0)]), float(cuts[at])
    shortest = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(2, 18))
    return next((cut for cut in shortest if low < cut <= high), high)
