"""Fit the models that scale to all of a large table, and score them on its held-out rows."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from manifit._core.candidate import FOR_TREES, Recipe
from manifit._core.linear_model import LinearModel
from manifit._core.registry import BLEND
from manifit._linear.elastic_net import ElasticNet
from manifit._linear.elastic_net_cv import ElasticNetCV, LassoCV
from manifit._linear.ridge import Ridge
from manifit._linear.ridge_cv import RidgeCV
from manifit._runtime.clock import working_time
from manifit._runtime.errors import is_interrupt
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.threads import OutOfTimeError, time_limit
from manifit._runtime.warning import about, silenced
from manifit._selection.budget import Budget
from manifit._selection.entrants import Entrants
from manifit._selection.fitting import FoldResult
from manifit._selection.log_target import inner_of
from manifit._selection.plan import FoldPlan, pipeline_of
from manifit._selection.ranking import is_level, ranked
from manifit._selection.trials import Outcome, Trial, announce, trial_of
from manifit._trees.boosting import KEPT_TIME
from manifit._workflow.compare.large.sampling import Sample
from manifit._workflow.compare.large.training_rows import (
    batches_for_trees,
    parts_for_a_line,
    with_common_levels,
)

_FITTING_SHARE = 0.9  # of the time that is left. The rest is for the intervals and the report.


class Scaled(NamedTuple):
    """The ``models`` that were fitted to all the rows, and what the others saw."""

    models: dict[str, Pipeline]
    sample_scores: dict[str, float]  # of those models, when they too had only the sample
    unscaled: dict[str, str]  # why a model that could have had all the rows did not
    rows: int
    sampled: int
    scored: int
    scored_rows: str  # what they are

    def in_words(self, trials: Sequence[Trial]) -> list[str]:
        """Say what saw a sample."""
        lines = [
            f"The table has {self.rows:,} rows. The columns' kinds were chosen, and the models "
            f"raced, on a sample of {self.sampled:,}. Every score is for {self.scored:,} held-out "
            f"rows, which are {self.scored_rows}."
        ]
        for name, score in self.sample_scores.items():
            lines.append(
                f"Fitted to all the other rows: {name}, which scored {score:.4f} with the sample."
            )
        if others := [own.name for own in trials if own.name not in (*self.models, BLEND)]:
            lines.append(f"Fitted only to the sample: {', '.join(others)}.")
        return lines + [
            f"{name} has only the sample, {why}." for name, why in self.unscaled.items()
        ]

    def note_on(self, name: str, estimator: Any) -> str:
        """Return what a saved model says of the rows that it was fitted to."""
        members = [*getattr(estimator, "estimators_", [name])]
        if not (whole := [own for own in members if own in self.models]):
            return f"fitted to a sample of the table's {self.rows:,} rows"
        fitted = f"fitted to the table's {self.rows:,} rows, less those held out"
        return fitted if whole == members else f"{', '.join(whole)}: {fitted}; the rest to a sample"

    def as_json(self) -> dict[str, Any]:
        """Return the same facts for a program."""
        return {"rows": self.sampled, "held_out": self.scored, "fitted_to_all": [*self.models]}


def with_all_rows(
    outcome: Outcome, entrants: Entrants, sample: Sample, budget: Budget
) -> tuple[Outcome, Scaled]:
    """Return the trials, in which each model that scales and may win has had all the rows."""
    plan, trials = sample.problem.plan, {trial.name: trial for trial in outcome.trials}
    plan.forget_features()
    sampled, scored = map(len, plan.splits[0])
    rows, kind = sample.large.rows, sample.rule.in_words()
    scaled = Scaled({}, {}, {}, rows, sampled, scored, kind)
    names = _worth_all_rows(outcome.trials, entrants, plan)
    for at, name in enumerate(names):
        seconds = _FITTING_SHARE * budget.left() / (len(names) - at)
        if outcome.interrupted:
            scaled.unscaled[name] = "after Ctrl-C"
            continue
        try:
            whole = _trial_on_all_rows(entrants.recipes[name], trials[name], sample, seconds)
        except OutOfTimeError:
            scaled.unscaled[name] = f"since there was no time for more; raise {option('budget')}"
        except (KeyboardInterrupt, SystemError) as error:
            if not is_interrupt(error):
                raise
            outcome, scaled.unscaled[name] = outcome._replace(interrupted=True), "after Ctrl-C"
        else:
            announce(whole)
            # Trees that the budget has cut short may be worse than the sample's.
            was_cut = entrants.recipes[name].encoding == FOR_TREES and whole.seconds > 0.9 * seconds
            if was_cut and whole.score < trials[name].score:
                fault = f"since with all the rows it had time to reach only {whole.score:.4f}"
                scaled.unscaled[name] = f"{fault}; raise {option('budget')}"
                continue
            scaled.models[name], scaled.sample_scores[name] = whole._models[0], trials[name].score
            trials[name] = whole
    return outcome._replace(trials=[*trials.values()]), scaled


def _worth_all_rows(trials: list[Trial], entrants: Entrants, plan: FoldPlan) -> list[str]:
    """Return the trees, after any linear models that were named, or else one that may win.

    A line gains little from more rows, and each of its passes reads the whole table.
    """
    own = [trial for trial in ranked(trials) if trial.name in entrants.recipes]
    lines = [trial for trial in own if _is_a_line_that_scales(entrants.recipes[trial.name], plan)]
    if entrants.were_named:
        lines = [trial for trial in lines if trial.name not in entrants.unlisted]
    else:
        lines = [trial for trial in lines[:1] if trial is own[0] or is_level(own[0], trial)]
    trees = [trial for trial in own if entrants.recipes[trial.name].encoding == FOR_TREES]
    return [trial.name for trial in (*lines, *trees)]


def _is_a_line_that_scales(recipe: Recipe, plan: FoldPlan) -> bool:
    """Monotone signs, and p-values that allow for groups or weights, need the rows in memory."""
    model = inner_of(recipe.estimator)
    has_design = plan.grouping is not None or plan.truth.weight is not None
    if plan.directions or (recipe.always_reported and has_design):
        return False
    is_tuned = isinstance(model, RidgeCV | LassoCV | ElasticNetCV)
    return is_tuned or (isinstance(model, LinearModel) and model._fits_by_block)


def _trial_on_all_rows(recipe: Recipe, on_sample: Trial, sample: Sample, seconds: float) -> Trial:
    listener().progress(f"{recipe.name}, on all rows")
    began, plan, (encoder, fitted) = working_time(), sample.problem.plan, on_sample._models[0]
    are_trees = recipe.encoding == FOR_TREES
    # The trees keep a share of their limit for predicting, which here takes next to none.
    with about(recipe.name), time_limit(seconds / (1 - KEPT_TIME) if are_trees else seconds):
        if are_trees:
            encoder = copy(encoder)
            encoder._encoders = [*encoder._encoders]
            encoder = with_common_levels(encoder, sample)
            model = clone(inner_of(recipe.estimator))
            model.fit(batches_for_trees(sample, fitted, encoder), None)
        else:
            X, y, weight = parts_for_a_line(sample, fitted, encoder)
            model = _with_chosen_penalty(inner_of(fitted), len(plan.splits[0][0]) / X.shape[0])
            model.fit(X, y, weight)
    if inner_of(fitted) is not fitted:
        outer = clone(fitted)
        outer.estimator, outer.estimator_ = clone(model), model
        model = outer
    with silenced():  # The sample's model has warned of the same rows.
        found = plan.predictions(model, encoder.transform(plan.X[plan.splits[0][1]]))
    result = FoldResult(found, working_time() - began, pipeline_of(encoder, model))
    return trial_of(recipe.name, [result], plan)


def _with_chosen_penalty(fitted: Any, sampled_share: float) -> Any:
    """Return an unfitted model with the penalty that the sample chose, made to suit more rows."""
    if isinstance(fitted, RidgeCV):  # Its penalty is beside a sum over the rows, and so fades.
        return Ridge(float(fitted.alpha_))
    if isinstance(fitted, LassoCV | ElasticNetCV):  # The best one falls as the root of the rows.
        alpha = float(fitted.alpha_) * math.sqrt(sampled_share)
        return ElasticNet(alpha, l1_ratio=float(getattr(fitted, "l1_ratio_", 1)))
    return clone(fitted)
