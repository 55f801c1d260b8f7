"""How good the winner was on the rows that it had not seen, in plain terms."""

import numpy as np
from sklearn.base import clone

from manifit._core.candidate import Recipe
from manifit._model.decision import Threshold, optimism_of
from manifit._model.intervals import Intervals, calibrated_rows
from manifit._model.table_model import HeldOutRows, TableModel
from manifit._report.contents import Coverage
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted, in_words
from manifit._runtime.warning import silenced
from manifit._selection.plan import FoldPlan

_LEVELS = (0.8, 0.9, 0.95)
_NOTABLE_OPTIMISM = 0.02


def of_every_fold(model: TableModel, held_out: HeldOutRows, plan: FoldPlan) -> tuple[Array, Array]:
    """Return the rows that any fold tests and their decisions, by running the spare folds too."""
    rows, decided = [plan.tested_rows()], [held_out.predictions.predicted]
    for train, test in plan.spare_splits:
        encoder = clone(model.encoder)
        with silenced():  # The comparison has given its warnings.
            features = encoder.fit_transform(plan.X[train])
            estimator = plan.tuned_fit(Recipe(model.estimator), features, train)
            found = plan.predictions(estimator, encoder.transform(plan.X[test]))
        rows.append(test)
        decided.append(model._decided(found).predicted)
    return np.concatenate(rows), np.concatenate(decided)


def answer_of(held_out: HeldOutRows, cut: Threshold | None, guessed: Array, target: str) -> str:
    """Return how good the answers are in the target's own units, beside those ``guessed`` blind."""
    actual, decided = held_out.actual, held_out.predictions.predicted
    if held_out.predictions.probabilities is None:
        error, blind = (in_words(np.abs(actual - found).mean()) for found in (decided, guessed))
        return (
            f"Predictions of {target} are typically off by {error}, against {blind} for guessing "
            "the mean."
        )
    if cut:
        rare, flagged = actual == cut.label, decided == cut.label
        alarms = counted(int(np.sum(flagged & ~rare)), "false alarm")
        return (
            f"It catches {np.sum(flagged & rare):,} of the {rare.sum():,} rows whose {target} is "
            f'"{cut.label}", with {alarms} among the other {np.sum(~rare):,}.'
        )
    right = int(np.sum(actual == decided))
    return (
        f"It gets {target} right in {right:,} of {counted(len(actual), 'row')} "
        f"({right / len(actual):.1%}), "
        f"against {np.mean(actual == guessed):.1%} for guessing the commonest class."
    )


def threshold_in_words(held_out: HeldOutRows, cut: Threshold, plan: FoldPlan, given: bool) -> str:
    """Return the sentences that state the threshold, and what it finds."""
    origin = "that was asked for" if given else "with the best F1"
    words = (
        f'The decision threshold {origin} calls a row "{cut.label}" at a probability of '
        f"{cut.value:g}. That finds {cut.recall:.0%} of them, and is right {cut.precision:.0%} of "
        "the time."
    )
    if given or plan.classes is None:
        return words
    evidence = held_out.predictions.evidence_for(cut.label == plan.classes[1])
    optimism = optimism_of(held_out.actual == cut.label, evidence, plan.parts, cut.value)
    if optimism > _NOTABLE_OPTIMISM:
        words += f" It was chosen on these rows, so expect an F1 about {optimism:.2f} lower."
    return words


def coverage_of(held_out: HeldOutRows, intervals: Intervals, plan: FoldPlan) -> list[Coverage]:
    """Return how the intervals did on the tested rows, at each level that those are enough for."""
    picks, found = calibrated_rows(len(held_out.actual)), []
    actual, (decided, _, probabilities, _) = held_out.actual[picks], held_out.predictions.at(picks)
    for level in _LEVELS:
        try:
            if plan.classes is None or probabilities is None:
                lower, upper = intervals.bounds_at(held_out.widths, decided, level)
                held, sizes = (lower <= actual) & (actual <= upper), upper - lower
            else:
                sets = intervals.sets(probabilities, np.searchsorted(plan.classes, decided), level)
                held = sets[np.arange(len(sets)), np.searchsorted(plan.classes, actual)]
                sizes = sets.sum(axis=1)
        except InputError:
            continue
        order = np.argsort(sizes, kind="stable")
        narrow, wide = (float(held[half].mean()) for half in np.array_split(order, 2))
        found.append(Coverage(level, float(held.mean()), float(sizes.mean()), narrow, wide))
    return found
