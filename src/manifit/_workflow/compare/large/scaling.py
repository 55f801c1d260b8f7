"""Fit the models that scale to all of a large table, and score them on its held-out rows."""

import math
from collections.abc import Sequence
from copy import deepcopy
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
from manifit._neural.mlp.supervised import SupervisedNetwork
from manifit._rows.cluster import current_client
from manifit._runtime.clock import working_time
from manifit._runtime.errors import is_interrupt, listing
from manifit._runtime.memory import memory_left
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
from manifit._table.encode.categories import CategoryEncoder
from manifit._trees.batched.pieces import row_bytes
from manifit._trees.boosting import KEPT_TIME
from manifit._trees.encoder import TreeEncoder
from manifit._workflow.compare.large.networks import trained_further
from manifit._workflow.compare.large.sampling import Sample
from manifit._workflow.compare.large.training_rows import (
    batches_for_trees,
    parts_for_a_line,
    with_common_levels,
)

_FITTING_SHARE = 0.9  # of the time that is left. The rest is for the intervals and the report.
_READING_BYTES = 100e6  # that the parts take while they are read and binned


class Scaled(NamedTuple):
    """The ``models`` that were fitted to all the rows, and what the others saw."""

    models: dict[str, Pipeline]
    fitted_to: dict[str, str]  # the rows that each of those had, in words
    sample_scores: dict[str, float]  # of those models, when they too had only the sample
    unscaled: dict[str, str]  # why a model that could have had all the rows did not
    rows: int
    sampled: int
    scored: int
    scored_rows: str  # what they are
    unseen_classes: list[str]  # that only held-out rows have

    def in_words(self, trials: Sequence[Trial]) -> list[str]:
        """Say what saw a sample."""
        lines = [
            f"The table has {self.rows:,} rows. The columns' kinds were chosen, and the models "
            f"raced, on a sample of {self.sampled:,}. Every score is for {self.scored:,} held-out "
            f"rows, which are {self.scored_rows}."
        ]
        if self.unseen_classes:
            lines.append(
                f"Only held-out rows have the classes {listing(self.unseen_classes)}. The model "
                "never predicts them, and the scores leave those rows out."
            )
        for name, rows in self.fitted_to.items():
            before = f"With the sample it scored {self.sample_scores[name]:.4f}."
            lines.append(f"Fitted to {rows}: {name}. {before}")
        if others := [own.name for own in trials if own.name not in (*self.models, BLEND)]:
            lines.append(f"Fitted only to the sample: {', '.join(others)}.")
        return lines + [
            f"{name} has only the sample, {why}." for name, why in self.unscaled.items()
        ]

    def note_on(self, name: str, estimator: Any) -> str:
        """Return what a saved model says of the rows that it was fitted to."""
        members = [*getattr(estimator, "estimators_", [name])]
        parts = (f"{own} to {self.fitted_to.get(own, 'a sample')}" for own in members)
        return (
            f"of the table's {self.rows:,} rows, some were held out; fitted {'; '.join(parts)}; "
            "the other notes count only the sampled rows"
        )

    def categories(self) -> list[CategoryEncoder]:
        """Return the categories whose levels are those that enough of all the rows share."""
        encoders = (own[0] for own in self.models.values() if isinstance(own[0], TreeEncoder))
        columns = (own for encoder in encoders for own in encoder._encoders)
        return [own for own in columns if isinstance(own, CategoryEncoder) and not own.is_code]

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
    scaled = Scaled({}, {}, {}, {}, rows, sampled, scored, kind, sample.unseen_classes)
    names = _worth_all_rows(outcome.trials, entrants, plan)
    for at, name in enumerate(names):
        seconds = _FITTING_SHARE * budget.left() / (len(names) - at)
        if outcome.interrupted:
            scaled.unscaled[name] = "after Ctrl-C"
            continue
        try:
            whole, fitted_to = _trial_on_all_rows(
                entrants.recipes[name], trials[name], sample, seconds
            )
        except OutOfTimeError:
            scaled.unscaled[name] = f"since there was no time for more; raise {option('budget')}"
        except MemoryError:
            scaled.unscaled[name] = "since there was no memory for more"
        except (KeyboardInterrupt, SystemError) as error:
            if not is_interrupt(error):
                raise
            outcome, scaled.unscaled[name] = outcome._replace(interrupted=True), "after Ctrl-C"
        else:
            announce(whole)
            # The budget may have cut it short, and sorted files can mislead a network.
            if whole.score < trials[name].score and not isinstance(
                inner_of(whole._models[0][1]), LinearModel
            ):
                fault = f"since with more rows it reached only {whole.score:.4f}"
                scaled.unscaled[name] = fault
                continue
            scaled.models[name], scaled.sample_scores[name] = whole._models[0], trials[name].score
            trials[name], scaled.fitted_to[name] = whole, fitted_to
    return outcome._replace(trials=[*trials.values()]), scaled


def _worth_all_rows(trials: list[Trial], entrants: Entrants, plan: FoldPlan) -> list[str]:
    """Return the trees, after any lines and networks that were named, or else that may win.

    Each pass of those reads the whole table, and a line gains little from more rows.
    """
    own = [trial for trial in ranked(trials) if trial.name in entrants.recipes]
    lines = [trial for trial in own if _is_a_line_that_scales(entrants.recipes[trial.name], plan)]
    networks = [
        trial for trial in own if isinstance(inner_of(trial._models[0][1]), SupervisedNetwork)
    ]
    networks = [trial for trial in networks if trial.name not in entrants.given]
    if entrants.were_named:
        others = [trial for trial in (*lines, *networks) if trial.name not in entrants.unlisted]
    else:
        others = [t for t in (*lines[:1], *networks) if t is own[0] or is_level(own[0], t)]
    trees = [trial for trial in own if entrants.recipes[trial.name].encoding == FOR_TREES]
    return [trial.name for trial in (*others, *trees)]


def _is_a_line_that_scales(recipe: Recipe, plan: FoldPlan) -> bool:
    """Monotone signs, and p-values that allow for groups or weights, need the rows in memory."""
    model = inner_of(recipe.estimator)
    has_design = plan.grouping is not None or plan.truth.weight is not None
    if plan.directions or (recipe.always_reported and has_design):
        return False
    is_tuned = isinstance(model, RidgeCV | LassoCV | ElasticNetCV)
    return is_tuned or (isinstance(model, LinearModel) and model._fits_by_block)


def _trial_on_all_rows(
    recipe: Recipe, on_sample: Trial, sample: Sample, seconds: float
) -> tuple[Trial, str]:
    """Return the trial, and the rows that it was fitted to, in words."""
    listener().progress(f"{recipe.name}, on all rows")
    began, plan, (encoder, fitted) = working_time(), sample.problem.plan, on_sample._models[0]
    are_trees, share = recipe.encoding == FOR_TREES, 1.0
    # The trees keep a share of their limit for predicting, which here takes next to none.
    with about(recipe.name), time_limit(seconds / (1 - KEPT_TIME) if are_trees else seconds):
        if are_trees:
            encoder = with_common_levels(deepcopy(encoder), sample)
            share = _share_that_fits(inner_of(fitted), sample)
            model = clone(inner_of(recipe.estimator))
            model.fit(batches_for_trees(sample, fitted, encoder, share), None)
        elif isinstance(inner_of(fitted), SupervisedNetwork):
            model, share = trained_further(inner_of(fitted), fitted, encoder, sample)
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
    return trial_of(recipe.name, [result], plan), _rows_in_words(sample, share, are_trees)


def _rows_in_words(sample: Sample, share: float, are_trees: bool) -> str:
    """Say which rows a model had, if it saw this share of those that it may learn from."""
    rows = "all the other rows"
    if share < 1:
        limit = "the memory holds" if are_trees else f"{option('budget')} allows"
        rows = f"{math.floor(100 * share)}% of the other rows, which is what {limit}"
    if sample.unused_share:
        rows += (
            f", except about {sample.unused_share:.0%} of the table that shares a group or a time "
            "with held-out rows"
        )
    return rows


def _share_that_fits(sampled: Any, sample: Sample) -> float:
    """Return the share of the rows that there is room for, in trees like the ``sampled`` ones."""
    if current_client():
        return 1.0
    size = row_bytes(sampled._binning.blocks, len(sampled._start))
    if (rows := (memory_left() - _READING_BYTES) / size) < 2 * sample.large.sample_rows:
        raise MemoryError
    return min(rows / sample.large.rows, 1.0)


def _with_chosen_penalty(fitted: Any, sampled_share: float) -> Any:
    """Return an unfitted model with the penalty that the sample chose, made to suit more rows."""
    if isinstance(fitted, RidgeCV):  # Its penalty is beside a sum over the rows, and so fades.
        return Ridge(float(fitted.alpha_))
    if isinstance(fitted, LassoCV | ElasticNetCV):  # The best one falls as the root of the rows.
        alpha = float(fitted.alpha_) * math.sqrt(sampled_share)
        return ElasticNet(alpha, l1_ratio=float(getattr(fitted, "l1_ratio_", 1)))
    return clone(fitted)
