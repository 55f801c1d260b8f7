"""How a classifier's probabilities become a decision, and how its threshold is chosen."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from sklearn.metrics import precision_recall_curve

from manifit._core.predictions import Predictions
from manifit._core.stored import stored
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, unknown_name
from manifit._runtime.spelling import by_caller, option
from manifit._table.columns import TRUTHS
from manifit._table.names import Names, unused_name
from manifit._table.text import levels

PREDICTION = "prediction"
_UNBALANCED = 0.7  # the larger class's share


@dataclass(frozen=True)
class Decision:
    """The rule by which a classifier decides. With no threshold, the likeliest class wins.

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
    """

    column: str = PREDICTION
    label: Any = None
    measure: str | None = None
    threshold: float | None = None
    takes_likeliest: bool = True

    _stored = stored("column", "label", "measure", "threshold", "takes_likeliest")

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
        if self.threshold is None or self.column != PREDICTION:
            return found
        is_second = self.flags(found, classes) == (self.label == classes[1])
        return found._replace(predicted=classes[is_second.astype(int)])

    def in_words(self, taken: Container[str] = ()) -> str:
        """Return the line that states the rule, for a table that has the ``taken`` columns."""
        opening = f"the decision is the column `{unused_name(self.column, taken)}`"
        if self.threshold is None:
            return f"{opening}: the class that scores highest"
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


def class_called(name: Any, classes: Array) -> Any:
    """Return a class, given itself or its text in any letter case."""
    known = {str(label): label for label in classes.tolist()}
    if (found := Names(known).find(str(name))) is None:
        raise unknown_name("class", str(name), known)
    return known[found]


def _positive_class(classes: Array, threshold: float) -> Any:
    """Return the class that is 1, true or yes. At a half, either class gives the same rule."""
    texts = levels(pl.Series(classes.tolist())).to_list()
    for yes, no in (*TRUTHS, ("1", "-1"), ("positive", "negative"), ("pos", "neg")):
        if {*texts} == {yes, no}:
            return classes.tolist()[texts.index(yes)]
    if threshold == 0.5:
        return classes.tolist()[1]
    first, second = (
        by_caller(f"threshold={{{own!r}: {threshold:g}}}", f'--threshold "{own}={threshold:g}"')
        for own in classes.tolist()
    )
    raise InputError(f"the threshold may be for either class; pass {first} or {second}")


def rare_class(y: Array, classes: Array | None) -> Any:
    """Return the rarer of two unbalanced classes, or else None."""
    if classes is None or len(classes) != 2:
        return None
    return next((own for own in classes.tolist() if np.mean(y != own) >= _UNBALANCED), None)


def choose_decision(y: Array, actual: Array, held_out: Predictions, given: Any) -> Decision:
    """Return the ``given`` rule, or for two unbalanced classes the threshold with the best F1.

    ``y`` is the whole target, and ``actual`` that of the held-out rows.
    """
    label = rare_class(y, classes := np.unique(y))
    if given is not None:
        return Decision.of(given, classes, label)
    if label is None or held_out.probabilities is None or label not in actual:
        return Decision()
    best = _best_threshold(actual == label, held_out.evidence_for(label == classes[1]))
    return Decision(PREDICTION, label, "probability", best)


def threshold_of(decision: Decision, actual: Array, decided: Array) -> Threshold | None:
    """Return a decision's threshold, if it has one, with its success on held-out rows."""
    if decision.threshold is None:
        return None
    positive, flagged = actual == decision.label, decided == decision.label
    hits = np.sum(flagged & positive)
    precision, recall = (float(hits / max(rows.sum(), 1)) for rows in (flagged, positive))
    return Threshold(decision.label, "probability", decision.threshold, precision, recall)


def optimism_of(positive: Array, probabilities: Array, folds: Array, threshold: float) -> float:
    """Return how far the best F1 falls if each fold takes the best threshold of the others."""
    others = (folds != fold for fold in np.unique(folds))
    thresholds = np.array([_best_threshold(positive[own], probabilities[own]) for own in others])
    chosen, fair = (
        2 * np.sum(flagged & positive) / (flagged.sum() + positive.sum())
        for flagged in (probabilities >= threshold, probabilities >= thresholds[folds])
    )
    return float(chosen - fair)


def _best_threshold(positive: Array, values: Array) -> float:
    """Return the threshold with the best F1: a short number between two rows' values."""
    if not positive.any():
        return np.inf
    precision, recall, cuts = precision_recall_curve(positive, values)
    at = int(np.argmax((precision * recall / (precision + recall).clip(1e-300))[:-1]))
    low, high = float(cuts[max(at - 1, 0)]), float(cuts[at])
    shortest = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(2, 18))
    return next((cut for cut in shortest if low < cut <= high), high)
