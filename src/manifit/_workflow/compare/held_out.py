"""What the winner said of the rows that it had not seen, and how good that was in plain terms."""

from typing import Any, NamedTuple

import numpy as np

from manifit._core.supervised import DecisionThreshold
from manifit._report.contents import Coverage
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted, in_words
from manifit._runtime.warning import silenced
from manifit._selection.conformal import calibrated_rows, conformal_for
from manifit._selection.decisions import (
    Threshold,
    calibration_for,
    decisions,
    optimism_of,
    threshold_for,
)
from manifit._selection.plan import FoldPlan
from manifit._selection.record import TrainingRecord, background_of
from manifit._selection.trials import Trial

_LEVELS = (0.8, 0.9, 0.95)
_NOTABLE_OPTIMISM = 0.02


class HeldOutAnswers(NamedTuple):
    """One value for each tested row. ``decided`` follows the ``threshold``, if there is one."""

    actual: Array
    decided: Array
    probabilities: Array | None
    threshold: Threshold | None
    optimism: float  # of that threshold's F1, from having been chosen on these rows
    widths: Array  # of the intervals of the rows that calibrate them


def finish_winner(
    model: Any, best: Trial, plan: FoldPlan, target: str, given_threshold: Any
) -> HeldOutAnswers:
    """Give the refitted winner what its held-out rows teach, and return its answers for those."""
    last, actual, decided = model[-1], plan.y[best._rows], best._predictions.predicted
    calibration, probabilities = calibration_for(best, plan, model)
    if calibration:
        assert plan.classes is not None
        assert probabilities is not None
        last._calibration, decided = calibration, plan.classes[probabilities.argmax(axis=1)]
    optimism = 0.0
    if cut := threshold_for(actual, probabilities, plan, given_threshold):
        assert plan.classes is not None
        assert probabilities is not None
        last._threshold = DecisionThreshold(cut.label, cut.value)
        evidence = probabilities[:, int(cut.label == plan.classes[1])]
        decided = decisions(plan.classes, evidence, cut.label, cut.value)
        if given_threshold is None:
            optimism = optimism_of(actual, probabilities, plan, cut)
    with silenced():
        conformal, widths = conformal_for(best, plan, probabilities)
    ties = plan.ties and ("time" if plan.ties.is_time else "groups")
    last._training_record = TrainingRecord(target, background_of(best, plan), conformal, ties)
    return HeldOutAnswers(actual, decided, probabilities, cut, optimism, widths)


def answer_of(answers: HeldOutAnswers, guessed: Array, classes: Array | None, target: str) -> str:
    """Return how good the answers are in the target's own units, beside those ``guessed`` blind."""
    actual, decided = answers.actual, answers.decided
    if classes is None:
        error, blind = (in_words(np.abs(actual - found).mean()) for found in (decided, guessed))
        return (
            f"Predictions of {target} are typically off by {error}, against {blind} for guessing "
            "the mean."
        )
    if cut := answers.threshold:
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


def threshold_in_words(answers: HeldOutAnswers, was_given: bool) -> str:
    """Return the sentences that state the threshold, and what it finds."""
    cut = answers.threshold
    assert cut
    origin = "that was asked for" if was_given else "with the best F1"
    words = (
        f'The decision threshold {origin} calls a row "{cut.label}" at a probability of '
        f"{cut.value:g}. That finds {cut.recall:.0%} of them, and is right {cut.precision:.0%} of "
        "the time."
    )
    if answers.optimism > _NOTABLE_OPTIMISM:
        words += (
            f" It was chosen on these rows, so expect an F1 about {answers.optimism:.2f} lower."
        )
    return words


def coverage_of(
    answers: HeldOutAnswers, record: TrainingRecord, classes: Array | None
) -> list[Coverage]:
    """Return how the intervals did on the tested rows, at each level that those are enough for."""
    picks, found = calibrated_rows(len(answers.actual)), []
    actual, decided = answers.actual[picks], answers.decided[picks]
    for level in _LEVELS:
        try:
            if classes is None or answers.probabilities is None:
                lower, upper = record.conformal.bounds_at(answers.widths, decided, level)
                held, sizes = (lower <= actual) & (actual <= upper), upper - lower
            else:
                sets = record.conformal.sets(
                    answers.probabilities[picks], np.searchsorted(classes, decided), level
                )
                held, sizes = (
                    sets[np.arange(len(sets)), np.searchsorted(classes, actual)],
                    sets.sum(axis=1),
                )
        except InputError:
            continue
        order = np.argsort(sizes, kind="stable")
        narrow, wide = (float(held[half].mean()) for half in np.array_split(order, 2))
        found.append(Coverage(level, float(held.mean()), float(sizes.mean()), narrow, wide))
    return found
