"""What the held-out scores of a classifier teach: where to cut them, and what they are worth."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_curve

from manifit._core.calibration import Calibration
from manifit._core.predictions import Predictions
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, unknown_name
from manifit._runtime.spelling import option
from manifit._runtime.warning import silenced
from manifit._selection.plan import FoldPlan
from manifit._selection.trials import Trial
from manifit._table.names import Names

_UNBALANCED = 0.7  # the larger class's share
_SPREAD_ROWS = 20_000


class Threshold(NamedTuple):
    """Call a row ``label`` when its ``measure``, the probability, reaches ``value``."""

    label: Any
    measure: str
    value: float
    precision: float
    recall: float


def threshold_for(
    actual: Array, probabilities: Array | None, plan: FoldPlan, given: Any
) -> Threshold | None:
    """Return the ``given`` cut, or for two unbalanced classes the one with the best F1.

    ``actual`` and ``probabilities`` are those of the tested rows.
    """
    if plan.classes is None or probabilities is None or len(plan.classes) != 2:
        return None
    label, value = _default_label(plan.y, plan.classes), None
    if given is not None:
        label, value = parse_threshold(given, plan.classes, label)
    rare, evidence = actual == label, probabilities[:, int(label == plan.classes[1])]
    if value is None:
        if np.mean(plan.y != label) < _UNBALANCED or not rare.any():
            return None
        value = _best_cut(rare, evidence)
    flagged = evidence >= value
    hits = np.sum(flagged & rare)
    precision, recall = float(hits / max(flagged.sum(), 1)), float(hits / max(rare.sum(), 1))
    return Threshold(label, "probability", value, precision, recall)


def _default_label(y: Array, classes: Array) -> Any:
    """Return the rarer class if the two are unbalanced, and otherwise the second."""
    return classes.tolist()[int(np.mean(y == classes[1]) < _UNBALANCED)]


def parse_threshold(given: Any, classes: Array | None, label: Any) -> tuple[Any, float]:
    """Return the class and the probability of a threshold, which may name a class of its own."""
    name = option("threshold").strip("=")
    if classes is None or len(classes) != 2:
        has = "is a number" if classes is None else f"has {len(classes):,}"
        raise InputError(f"{name} is for two classes, and the target {has}")
    if isinstance(given, Mapping) and len(given) == 1:
        ((wanted, given),) = given.items()
        label = class_called(wanted, classes)
    if isinstance(given, bool) or not (isinstance(given, Real) and 0 <= float(given) <= 1):
        raise InputError(f"{name} must be a probability from 0 to 1, not {given!r}")
    return label, float(given)


def class_called(name: Any, classes: Array) -> Any:
    """Return a class, given itself or its text in any letter case."""
    known = {str(label): label for label in classes.tolist()}
    if (found := Names(known).find(str(name))) is None:
        raise unknown_name("class", str(name), known)
    return known[found]


def flagged_class(model: Any) -> Any:
    """Return the one of a model's two classes that its threshold is for, or else the second."""
    cut, classes = getattr(model, "_threshold", None), np.asarray(model.classes_).tolist()
    return cut.label if cut and cut.label in classes else classes[1]


def probabilities_of(model: Any, found: Predictions) -> Array | None:
    """Return a classifier's own probabilities, or else its calibrated scores, if it has either."""
    if found.probabilities is None and (calibration := getattr(model, "_calibration", None)):
        return calibration.probabilities(found.margins)
    return found.probabilities


def decisions(classes: Array, evidence: Array, label: Any, value: float) -> Array:
    """Return ``label`` where the evidence for it reaches ``value``, and else the other class."""
    return classes[((evidence >= value) == (label == classes[1])).astype(int)]


def optimism_of(actual: Array, probabilities: Array, plan: FoldPlan, cut: Threshold) -> float:
    """Return how far the F1 of the best cut falls if each fold is cut where the others would be."""
    assert plan.classes is not None
    rare, evidence = actual == cut.label, probabilities[:, int(cut.label == plan.classes[1])]
    folds = plan.fold_numbers()
    cuts = np.array([_best_cut(rare[folds != k], evidence[folds != k]) for k in np.unique(folds)])
    chosen, fair = (
        2 * np.sum(flagged & rare) / (flagged.sum() + rare.sum())
        for flagged in (evidence >= cut.value, evidence >= cuts[folds])
    )
    return float(chosen - fair)


def _best_cut(rare: Array, values: Array) -> float:
    """Return the cut with the best F1: a short number between two rows' values."""
    if not rare.any():
        return np.inf
    precision, recall, cuts = precision_recall_curve(rare, values)
    at = int(np.argmax((precision * recall / (precision + recall).clip(1e-300))[:-1]))
    low, high = float(cuts[max(at - 1, 0)]), float(cuts[at])
    shortest = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(2, 18))
    return next((cut for cut in shortest if low < cut <= high), high)


def calibration_for(
    best: Trial, plan: FoldPlan, model: Any
) -> tuple[Calibration | None, Array | None]:
    """Return what turns the final ``model``'s scores into probabilities, and the tested rows' own.

    The first is None for a model that gives probabilities itself.
    The level and the scale of the scores differ from one fit to the next, as each fold may choose
    another penalty. So each fit's are first standardised.
    """
    if plan.classes is None or (margins := best._predictions.margins) is None:
        return None, best._predictions.probabilities
    folds, standardised = plan.fold_numbers(), np.empty(margins.shape)
    for fold in np.unique(folds):
        level, spread = _level_and_spread(margins[folds == fold])
        standardised[folds == fold] = (margins[folds == fold] - level) / spread
    codes = np.searchsorted(plan.classes, plan.y[best._rows])
    found = Calibration.fit(standardised, codes, np.ones(len(codes)), offsets=True)
    with silenced():  # The fit has given its warnings.
        final = Predictions.of(model, plan.X[:: len(plan.y) // _SPREAD_ROWS + 1]).margins
    level, spread = _level_and_spread(final)
    slope = found.slope / spread
    return Calibration(slope, found.offsets - slope * level), found.probabilities(standardised)


def _level_and_spread(margins: Any) -> tuple[Array, float]:
    """Return each class's mean score, and how far the classes' scores vary about those means."""
    level = margins.mean(axis=0)
    return level, float(np.sqrt((margins - level).var(axis=1).mean())) or 1.0
