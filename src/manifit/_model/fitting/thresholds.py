"""Choose a classifier's decision: from costs, as it was given, or for the best F1."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_curve

from manifit._core.predictions import Predictions, Truth
from manifit._model.decision import PREDICTION, Decision
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import by_caller
from manifit._selection.classes import costlier_class, rare_class
from manifit._selection.plan import FoldPlan


class Threshold(NamedTuple):
    """A row is called ``label`` when its ``measure`` reaches ``value``, with this success."""

    label: Any
    measure: str
    value: float
    precision: float
    recall: float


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
