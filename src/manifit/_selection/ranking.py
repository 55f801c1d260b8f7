"""Which models' scores differ by more than the folds' noise."""

from collections.abc import Sequence

import numpy as np

from manifit._core import registry
from manifit._selection.trials import Trial


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials with the best first, and among equals the simplest."""
    return sorted(trials, key=lambda trial: (-trial.score, _complexity(trial)))


def _complexity(trial: Trial) -> int:
    """Return a trial's place in the registry. A caller's own estimator comes last."""
    return (*registry.MODEL_NAMES, trial.name).index(trial.name)


def is_level(best: Trial, other: Trial) -> bool:
    """Return whether the lead is within a standard error.

    Folds share their training rows, which Nadeau and Bengio's (2003) correction allows for.
    """
    leads, count = best.scores - other.scores, len(best.scores)
    if leads.min() > 0 and leads.mean() > 2 * best.std:
        return False  # One disastrous fold must not pass for noise.
    return bool(leads.mean() <= leads.std(ddof=1) * np.sqrt(1 / count + 1 / (count - 1)))


def simplest_of(trials: Sequence[Trial]) -> Trial:
    """Return the simplest model that is level with the first."""
    level = (trial for trial in trials if is_level(trials[0], trial))
    return min(level, key=_complexity)
