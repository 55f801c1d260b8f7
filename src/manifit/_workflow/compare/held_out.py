"""How good the winner was on the rows that it had not seen, in plain terms."""

import numpy as np
from sklearn.base import clone

from manifit._core.candidate import Recipe
from manifit._model.fitting.intervals import calibrated_rows
from manifit._model.fitting.thresholds import Threshold, optimism_of
from manifit._model.fitting.whole import HeldOutRows
from manifit._model.intervals import Intervals
from manifit._model.table_model import TableModel
from manifit._report.contents import Coverage
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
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
            estimator = plan.tuned_fit(Recipe(model.estimator), encoder, features, train)
            found = plan.predictions(estimator, encoder.transform(plan.X[test]))
        rows.append(test)
        decided.append(plan.truth.at(test).totals(model._decided(found).predicted))
    return np.concatenate(rows), np.concatenate(decided)


def threshold_in_words(held_out: HeldOutRows, cut: Threshold, plan: FoldPlan, given: bool) -> str:
    """Return the sentences that state the threshold, and what it finds."""
    origin = "that was asked for" if given else "with the best F1"
    if plan.metric.costs is not None:
        origin, given = "that follows from the costs", True
    words = (
        f'The decision threshold {origin} calls a row "{cut.label}" at a probability of '
        f"{cut.value:g}. That finds {cut.recall:.0%} of them, and is right {cut.precision:.0%} of "
        "the time."
    )
    if given or plan.classes is None:
        return words
    evidence = held_out.predictions.evidence_for(cut.label == plan.classes[1])
    positive = held_out.truth._replace(y=held_out.truth.y == cut.label)
    optimism = optimism_of(positive, evidence, plan.parts, cut.value)
    if optimism > _NOTABLE_OPTIMISM:
        words += f" It was chosen on these rows, so expect an F1 about {optimism:.2f} lower."
    return words


def coverage_of(held_out: HeldOutRows, intervals: Intervals, plan: FoldPlan) -> list[Coverage]:
    """Return how the intervals did on the tested rows, at each level that those are enough for."""
    picks, found = calibrated_rows(len(held_out.truth.y)), []
    truth, (decided, _, probabilities, _) = held_out.truth.at(picks), held_out.predictions.at(picks)
    actual = truth.y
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
        narrow, wide = (truth.at(half).mean(held[half]) for half in np.array_split(order, 2))
        found.append(Coverage(level, truth.mean(held), truth.mean(sizes), narrow, wide))
    return found
