"""Fit one model to some of the folds."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from sklearn.base import clone

from manifit._core.candidate import Recipe
from manifit._core.predictions import Predictions
from manifit._core.tuning import on_some_rows
from manifit._runtime.clock import working_time
from manifit._runtime.progress import listener
from manifit._runtime.threads import OutOfTimeError, parallel_map, time_left, time_limit
from manifit._selection.external import ExternalEstimator
from manifit._selection.log_target import inner_of
from manifit._selection.plan import FoldPlan, pipeline_of

Entrant = Recipe | ExternalEstimator


class FoldResult(NamedTuple):
    """One model on one fold. An external estimator has None for its ``model``."""

    predictions: Predictions
    seconds: float
    model: Any
    note: str = ""


def on_fold(entrant: Entrant, plan: FoldPlan, fold: int) -> FoldResult:
    """Fit to the fold's training rows, and predict its test rows."""
    began, kept, note = working_time(), None, ""
    with on_some_rows():
        if isinstance(entrant, ExternalEstimator):
            predictions, note = entrant.on_fold(plan, fold)
        else:
            if entrant.for_folds:
                inner_of(cheaper := clone(entrant.estimator)).set_params(**entrant.for_folds)
                entrant = entrant._replace(estimator=cheaper)
            encoded = plan.encoded(fold, entrant.encoding)
            model = plan.tuned_fit(entrant, encoded.encoder, encoded.train, plan.splits[fold][0])
            predictions = plan.predictions(model, encoded.test)
            kept = pipeline_of(encoded.encoder, model)
    return FoldResult(predictions, working_time() - began, kept, note)


def on_folds(name: str, entrant: Entrant, plan: FoldPlan, folds: Sequence[int]) -> list[FoldResult]:
    """Return the results of a run of folds, once all the later ones are done.

    Each fold, of these and of the earlier ones, gets an equal share of any time limit.
    """
    began, count = working_time(), len(plan.splits)
    listener().progress(name, count - 1 - folds[-1], count)
    if isinstance(entrant, Recipe) and plan.shares(entrant.encoding):
        plan.all_encoded(entrant.encoding)
    if isinstance(entrant, Recipe) and entrant.side_by_side and plan.is_small():
        results = parallel_map(partial(on_fold, entrant, plan), folds)
    else:
        results = []
        for fold in reversed(folds):
            # An external estimator cannot be stopped within a fold. Its first pays for imports too.
            pace = results[0].seconds if len(results) > 1 else 0
            if time_left() < (0 if isinstance(entrant, Recipe) else pace * (fold + 1)):
                raise OutOfTimeError
            with time_limit(time_left() / (fold + 1)):
                results.insert(0, on_fold(entrant, plan, fold))
            listener().progress(name, count - fold, count)
    seconds = (working_time() - began) / len(folds)
    return [result._replace(seconds=seconds) for result in results]
