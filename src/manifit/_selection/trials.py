"""Cross-validate models in turn, within a budget of time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manifit._core.candidate import Recipe
from manifit._core.predictions import Predictions, concatenated
from manifit._runtime.arrays import Array
from manifit._runtime.clock import working_time
from manifit._runtime.errors import InputError, is_interrupt
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.threads import OutOfTimeError, time_limit
from manifit._selection.budget import Budget
from manifit._selection.fitting import Entrant, FoldResult, on_folds
from manifit._selection.plan import FoldPlan
from manifit._selection.race import Race

FOLDS_SHARE = 0.6  # of the time that is left; the rest is for the refit and the report
_MODEL_SHARE = 0.6  # of the folds' time that is left, so that one slow model cannot starve the rest


@dataclass(frozen=True, eq=False)
class Trial:
    """One model's ``scores`` on the held-out folds, and the ``seconds`` that they took."""

    name: str
    scores: Array
    seconds: float
    _rows: Array  # those that were tested, among the rows with a target
    _predictions: Predictions
    _models: Sequence[Any]  # each fold's model, or None for an external estimator
    _note: str = ""

    @property
    def score(self) -> float:
        """The mean over the folds."""
        return float(self.scores.mean())

    @property
    def std(self) -> float:
        """The standard deviation over the folds."""
        return float(self.scores.std(ddof=1))

    def __repr__(self) -> str:
        return f"Trial({self.name}: {self.score:.4f} ± {self.std:.4f})"


class Outcome(NamedTuple):
    """The trials that finished, and the reason for each that did not."""

    trials: list[Trial]
    unfinished: dict[str, str]
    interrupted: bool


def trial_of(name: str, folds: Sequence[FoldResult], plan: FoldPlan) -> Trial:
    """Join the results of all the folds."""
    predictions, seconds, models, notes = zip(*folds, strict=True)
    rows, joined = plan.tested_rows(), concatenated(predictions)
    return Trial(name, plan.scores(joined), sum(seconds), rows, joined, models, max(notes))


def cross_validate(recipe: Recipe, plan: FoldPlan) -> Trial:
    """Return one recipe's trial on all the folds."""
    folds = on_folds(recipe.name, recipe, plan, range(len(plan.splits)))
    return trial_of(recipe.name, folds, plan)


def baseline_trial(plan: FoldPlan) -> Trial:
    """Return the trial of a guess that ignores the features."""
    guesses = (
        _best_constant(plan, train).at(np.zeros(len(test), int)) for train, test in plan.splits
    )
    return trial_of("baseline", [FoldResult(own, 0.0, None) for own in guesses], plan)


def _best_constant(plan: FoldPlan, rows: Array) -> Predictions:
    """Return, as one row, the classes' shares or the number that suits the metric best."""
    (y, weight), metric = plan.truth.at(rows).rates(), plan.metric
    weight = np.ones(len(y)) if weight is None else weight
    if plan.classes is not None:
        totals = np.bincount(np.searchsorted(plan.classes, y), weight, len(plan.classes))
        return Predictions.of_probabilities(totals[None] / totals.sum(), plan.classes)
    if metric.log_shift is not None and not metric.is_callable:
        logs = np.log(y + metric.log_shift)
        return Predictions(np.exp(metric.loss.best_constant(logs, weight)) - metric.log_shift)
    if not metric.is_callable:
        return Predictions(metric.loss.means(metric.loss.best_constant(y, weight)))
    # Nothing is known of the caller's metric, so several numbers are tried.
    scores = {np.average(y, weights=weight): -np.inf}
    for guess in (*scores, *np.quantile(y, np.arange(0.02, 1, 0.02))):
        with suppress(InputError):
            scores[guess] = metric(plan.truth.at(rows), Predictions(np.full(len(y), guess)))
    return Predictions(np.array([max(scores, key=scores.__getitem__)]))


def run_trials(
    entrants: Mapping[str, Entrant], plan: FoldPlan, budget: Budget, race: Race | None
) -> Outcome:
    """Try the models in turn, on this machine. The first to succeed has no limit of time."""
    end, names = working_time() + FOLDS_SHARE * budget.left(), [*entrants]
    finished: dict[str, Predictions] = {}  # manifit's own

    def run(name: str, is_first: bool, interrupted: bool) -> Trial | str:
        share = 1 if name == names[-1] else _MODEL_SHARE
        allowed = np.inf if is_first or end == np.inf else (end - working_time()) * share
        if interrupted:
            return "not tried, after Ctrl-C"
        if allowed <= 0:
            return f"not tried: the budget of {budget.seconds:g} s was spent"
        is_own = isinstance(entrants[name], Recipe)
        step = f"the first model, {name}" if is_first else f"your estimator {name}"
        try:
            with (
                budget.uncut(step) if is_first or not is_own else nullcontext(),
                time_limit(allowed),
            ):
                found = _raced(
                    name,
                    entrants[name],
                    plan,
                    race if race and race.judges(name) else None,
                    finished,
                )
        except OutOfTimeError:
            need = f"it needs more than its {allowed:.3g} s of the budget"
            return f"cut short: {need}; raise {option('budget')}"
        if is_own and isinstance(found, Trial):
            finished[name] = found._predictions
        return found

    return collect_trials(names, run)


def _raced(
    name: str, entrant: Entrant, plan: FoldPlan, race: Race | None, finished: dict[str, Predictions]
) -> Trial | str:
    """Return a model's trial, or the reason why the race dropped it.

    The last folds go first, since in time order they are the most like the final fit.
    """
    folds = range(len(plan.splits))
    if race is None or not finished:
        return trial_of(name, on_folds(name, entrant, plan, folds), plan)
    listener().progress(name, 0, len(folds))
    if verdict := race.verdict_before_folds(name, finished):
        return verdict
    results = on_folds(name, entrant, plan, folds[-race.first_folds :])
    if rest := folds[: -race.first_folds]:
        found = concatenated([result.predictions for result in results])
        if verdict := race.verdict_after_folds(name, found, finished):
            return verdict
        results = on_folds(name, entrant, plan, rest) + results
    return trial_of(name, results, plan)


def announce(trial: Trial) -> None:
    """Tell whoever is waiting of a model's score."""
    listener().say(f"{trial.name} scores {trial.score:.4f}, in {trial.seconds:.1f} s")


def collect_trials(names: Iterable[str], run: Callable[[str, bool, bool], Trial | str]) -> Outcome:
    """Call ``run(name, is_first, interrupted)``, which returns a trial or the reason for none.

    Bad input or a lack of memory fails only that model, unless it fails all. Ctrl-C keeps the
    trials that have finished.
    """
    trials: list[Trial] = []
    failure: Exception | None = None
    unfinished, interrupted = {}, False
    for name in names:
        try:
            found = run(name, not trials, interrupted)
        except InputError as error:
            found, failure = f"failed: {error}", failure or error
        except MemoryError as error:
            found, failure = f"failed: out of memory: {error}", failure or error
        except (KeyboardInterrupt, SystemError) as error:
            if not trials or not is_interrupt(error):
                raise
            found, interrupted = "cut short by Ctrl-C", True
        if isinstance(found, Trial):
            trials.append(found)
            announce(found)
        else:
            listener().say(f"{name}: {found}")
            unfinished[name] = found
    if failure and not any(trial._models[0] for trial in trials):  # An external one is no model.
        raise failure
    return Outcome(trials, unfinished, interrupted)
