"""Cross-validate recipes within a budget of time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from manifit._core.candidate import Recipe
from manifit._core.predictions import Predictions, concatenated
from manifit._runtime.arrays import Array
from manifit._runtime.clock import working_time
from manifit._runtime.errors import InputError, is_interrupt
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.threads import OutOfTimeError, parallel_map, time_limit
from manifit._selection.external import ExternalEstimator
from manifit._selection.plan import FoldPlan, on_some_rows, pipeline_of

Entrant = Recipe | ExternalEstimator
# A model that cannot win is dropped if its other folds would take this share of the budget.
_WASTED_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Trial:
    """One model's ``scores`` on the held-out folds, and the ``seconds`` that they took."""

    name: str
    scores: Array
    seconds: float
    _rows: Array  # those that were tested, among the rows with a target
    _predictions: Predictions
    _last: Any  # the last fold's model, or None for an external estimator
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


class FoldResult(NamedTuple):
    """One model on one fold. Only the last fold's keeps its ``model``."""

    predictions: Predictions
    score: float
    seconds: float
    model: Any
    note: str = ""


def on_fold(entrant: Entrant, plan: FoldPlan, fold: int) -> FoldResult:
    """Fit to the fold's training rows, and predict its test rows."""
    (train, test), began = plan.splits[fold], working_time()
    kept, note = None, ""
    with on_some_rows():
        if isinstance(entrant, ExternalEstimator):
            predictions, note = entrant.on_fold(plan, fold)
        else:
            encoded = plan.encoded(fold, entrant.encoding)
            model = plan.tuned_fit(entrant, encoded.train, train)
            predictions = plan.predictions(model, encoded.test)
            kept = pipeline_of(encoded.encoder, model) if fold == len(plan.splits) - 1 else None
    score = plan.scorer(plan.y[test], predictions)
    return FoldResult(predictions, score, working_time() - began, kept, note)


def trial_of(name: str, folds: Sequence[FoldResult], plan: FoldPlan) -> Trial:
    """Join the results of all the folds."""
    predictions, scores, seconds, models, notes = zip(*folds, strict=True)
    rows, joined = plan.tested_rows(), concatenated(predictions)
    return Trial(name, np.array(scores), sum(seconds), rows, joined, models[-1], max(notes))


def cross_validate(recipe: Recipe, plan: FoldPlan) -> Predictions:
    """Return one recipe's predictions of the tested rows, with no limit of time."""
    return concatenated([fold.predictions for fold in _folds(recipe.name, recipe, plan)])


def baseline_trial(plan: FoldPlan) -> Trial:
    """Return the trial of a guess that ignores the features."""
    folds = []
    for train, test in plan.splits:
        guess = DummyRegressor() if plan.classes is None else DummyClassifier()
        predictions = plan.predictions(guess.fit(train[:, None], plan.y[train]), test[:, None])
        folds.append(FoldResult(predictions, plan.scorer(plan.y[test], predictions), 0.0, None))
    return trial_of("baseline", folds, plan)


def run_trials(
    entrants: Mapping[str, Entrant],
    plan: FoldPlan,
    budget: float,
    race: bool = False,
) -> Outcome:
    """Try the models in turn, on this machine. The first to succeed has no limit of time.

    In a ``race``, a slow model is dropped once it is clear that it cannot win.
    """
    end, names = working_time() + budget, [*entrants]
    finished: list[Trial] = []

    def run(name: str, is_first: bool, interrupted: bool) -> Trial | str:
        # One slow model must not starve those after it.
        share = 1 if name == names[-1] else 1 / 2
        allowed = np.inf if is_first else (end - working_time()) * share
        if interrupted:
            return "not tried, after Ctrl-C"
        if allowed <= 0:
            return f"not tried: the budget of {budget:g} s was spent"
        leader = max(finished, key=lambda trial: trial.score, default=None)
        racing = leader if race and isinstance(entrants[name], Recipe) else None
        folds: list[FoldResult] = []
        try:
            with time_limit(allowed):
                for fold in _folds(name, entrants[name], plan):
                    folds.append(fold)
                    # The first fold pays for imports, and so says little of the rest.
                    needed = (len(plan.splits) - len(folds)) * fold.seconds * (len(folds) > 1)
                    if racing and needed > _WASTED_SHARE * budget and _trails(folds, racing):
                        return f"dropped after {len(folds)} folds: it is far behind {racing.name}"
                    if needed and sum(each.seconds for each in folds) + needed > allowed:
                        raise OutOfTimeError
        except OutOfTimeError:
            need = f"it needs more than its {allowed:.3g} s of the budget"
            return f"cut short: {need}; raise {option('budget')}"
        finished.append(trial_of(name, folds, plan))
        return finished[-1]

    return collect_trials(names, run)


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
        else:
            unfinished[name] = found
    if failure and not any(trial._last for trial in trials):  # An external one is no model.
        raise failure
    return Outcome(trials, unfinished, interrupted)


def _folds(name: str, entrant: Entrant, plan: FoldPlan) -> Iterator[FoldResult]:
    """Yield each fold's result in turn. Folds that ran side by side share their time."""
    count, began = len(plan.splits), working_time()
    if isinstance(entrant, Recipe) and entrant.side_by_side and plan.is_small():
        listener().progress(name, 0, count)
        folds = parallel_map(partial(on_fold, entrant, plan), range(count))
        seconds = (working_time() - began) / count
        yield from (fold._replace(seconds=seconds) for fold in folds)
    else:
        for done in range(count):
            listener().progress(name, done, count)
            yield on_fold(entrant, plan, done)
    listener().progress(name, count, count)


def _trails(folds: Sequence[FoldResult], leader: Trial) -> bool:
    """Return whether every fold so far is behind by more than noise, and than a tenth of the error.

    A score is either at most 1, or else minus an error.
    """
    error = -leader.score if leader.score < 0 else 1 - leader.score
    leads = leader.scores[: len(folds)] - [fold.score for fold in folds]
    return bool(leads.min() > max(2 * leader.std, error / 10))
