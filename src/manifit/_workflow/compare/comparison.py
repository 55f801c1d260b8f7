"""Race the models that suit a table on the same folds, and fit the best to all the rows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from manifit._core.candidate import Recipe
from manifit._core.registry import BLEND
from manifit._linear.tweedie.base import TweedieModel
from manifit._model.fitting.thresholds import given_decision
from manifit._model.fitting.whole import HeldOutRows, finish, unfitted_like
from manifit._model.table_model import TableModel
from manifit._rows.cluster import current_client
from manifit._runtime.errors import CellError, InputError
from manifit._runtime.progress import listener
from manifit._runtime.spelling import option
from manifit._runtime.threads import OutOfTimeError, time_limit
from manifit._runtime.warning import about, silenced, warn
from manifit._selection.blend.trial import blend_trial, final_blend
from manifit._selection.budget import Budget
from manifit._selection.distributed_trials import run_on_cluster
from manifit._selection.entrants import Entrants, Model, entrants_for
from manifit._selection.external import ExternalEstimator
from manifit._selection.fitting import Entrant
from manifit._selection.plan import FoldPlan
from manifit._selection.problem import Problem
from manifit._selection.race import FEWEST_ROWS, Race
from manifit._selection.ranking import ranked
from manifit._selection.trials import (
    Outcome,
    Trial,
    announce,
    baseline_trial,
    cross_validate,
    run_trials,
)
from manifit._table.frames import frame_of
from manifit._table.leaks import warn_of_leaks
from manifit._table.table import Table, has_column, naming_places
from manifit._workflow.compare.diagnosis import ReportInputs
from manifit._workflow.compare.large.sampling import Sample
from manifit._workflow.compare.large.scaling import with_all_rows
from manifit._workflow.compare.result import Comparison
from manifit._workflow.compare.settings import CompareSettings
from manifit._workflow.compare.test_rows import TestTable, rows_to_test
from manifit._workflow.description import describe

_REFIT_SHARE = 0.7  # of the time that the folds have left
_SAMPLE_SHARE = 0.35  # of the time, with which the models race on a sample of a large table
_REFIT_FOLDS = 1.5  # A fit to all the rows takes at least as long as so many folds.


def compare_models(
    table: Table,
    as_given: Any,
    settings: CompareSettings,
    test: TestTable | None,
    hover: list[str],
    warnings: Mapping[str, Any],
    budget: Budget,
    sample: Sample | None = None,
) -> Comparison:
    """Do the work of ``compare``. The caller's own data is for any external estimators.

    The table may be that of a ``sample`` of a large one.
    """
    with budget.uncut("checking the columns"):
        problem = sample.problem if sample else settings.problem(table)
        _check_problem(problem, settings)
        test_rows = test and rows_to_test(test, problem)
    plan = problem.plan
    # Each family has its own encoding, so these features would only take up memory.
    problem = problem._replace(survey=problem.survey._replace(features=None))
    with budget.uncut("choosing the loss"):
        entrants = entrants_for(settings.models, plan, settings.random_state, settings.penalty)
    if plan.metric.is_callable and (chosen := entrants.loss) and not chosen.loss.log_link:
        # That is the nearest loss to the caller's metric, so the blend is weighed by it too.
        plan = replace(plan, metric=replace(plan.metric, **chosen._asdict()))
        problem = problem._replace(plan=plan)
    _require_in_range(problem, entrants)
    race, scaled = _race_of(entrants, plan, sample), None
    if sample is None:
        outcome = _cross_validate(entrants, problem, as_given, budget, race, current_client())
    else:
        outcome = _cross_validate(entrants, problem, None, budget.part(_SAMPLE_SHARE), race, None)
        if race:
            race.forget_samples()
        outcome, scaled = with_all_rows(outcome, entrants, sample._replace(problem=problem), budget)
        problem = problem._replace(categories_of_all_rows=scaled.categories())
    outcome, members = _with_blend(outcome, entrants, plan, race)
    trials = ranked(outcome.trials)
    best = next(trial for trial in trials if trial.name not in entrants.external)

    listener().progress(f"{best.name}, on all rows")
    fitted = _refitted(best, members, entrants, plan, budget, scaled.models if scaled else {})
    with budget.uncut("fitting the intervals and the decision"):
        model, held_out, fold_models = _winner(fitted, best, table, problem, settings)
    with about(best.name):
        descriptions = {best.name: describe(model)}
    for name in (trial.name for trial in trials if trial is not best):
        if name in entrants.recipes and entrants.recipes[name].always_reported:
            with budget.uncut(f"the p-values of {name}"), about(name):
                descriptions[name] = describe(plan.fit_to_all_rows(entrants.recipes[name]))
    plan.forget_features()
    test_score = None
    if test_rows:
        test_score = plan.metric(test_rows[1], model._predictions(model._features(test_rows[0])))
    notes = [*table.notes, *problem.target.notes, *model.notes_]
    notes = [note for note in notes if not problem.monotone or note != problem.monotone.in_words]
    notes += filter(None, [entrants.loss and entrants.loss.in_words(), problem.folds_note])
    if scaled:
        notes.append("these notes count only the sampled rows")
        model.notes_.append(scaled.note_on(best.name, fitted[1]))
    numbers = sample.numbers if sample else np.arange(len(table))
    inputs = ReportInputs(
        problem,
        settings,
        best,
        held_out,
        fold_models,
        descriptions,
        hover,
        numbers,
        outcome.interrupted,
    )
    return Comparison(
        metric=plan.metric.name,
        trials=trials,
        baseline=baseline_trial(plan),
        skipped=entrants.skipped | outcome.unfinished,
        model=model,
        test_score=test_score,
        notes=notes + [f"{trial.name} {trial._note}" for trial in trials if trial._note],
        warnings=[*warnings],
        code=_for_winner(settings, best, members, entrants).code(table._origin),
        _inputs=inputs,
        _scaled=scaled,
    )


def _check_problem(problem: Problem, settings: CompareSettings) -> None:
    """Check any threshold, and warn of any column that gives the target away."""
    plan = problem.plan
    given_decision(plan, settings.threshold)  # A fault in it should not wait for the long work.
    # A smooth series follows its time, but folds that go forward in time gain nothing from that.
    if kinds := {name: kind for name, kind in plan.kinds.items() if name != problem.time}:
        warn_of_leaks(plan.X, kinds, plan.y, plan.classes is not None)


def _require_in_range(problem: Problem, entrants: Entrants) -> None:
    """Name the cell of the target that a model of counts or amounts, if named, cannot fit."""
    target = problem.target
    for model in (recipe.estimator for recipe in entrants.recipes.values()):
        if isinstance(model, TweedieModel) and (found := model._loss().out_of_range(target.values)):
            at, rule = found
            with naming_places(problem.table):
                fault = f"the value is {target.values[at]:g}, but {rule}"
                raise CellError(target.name, int(target.rows[at]), fault)


def _race_of(entrants: Entrants, plan: FoldPlan, sample: Sample | None) -> Race | None:
    """Return the race, unless the models were named, the rows are few, or a cluster runs them."""
    if entrants.were_named or len(plan.y) < FEWEST_ROWS or (current_client() and not sample):
        return None
    raced = {name: own for name, own in entrants.recipes.items() if name not in entrants.given}
    return Race(plan, raced, entrants.members)


def _cross_validate(
    entrants: Entrants,
    problem: Problem,
    as_given: Any,
    budget: Budget,
    race: Race | None,
    client: Any,
) -> Outcome:
    """Try each model, on the cluster of any ``client``."""
    models: dict[str, Entrant] = {**entrants.recipes}
    if entrants.external:
        X = _safe_indexing(_features_as_given(problem, as_given), problem.target.rows)
        models |= {name: ExternalEstimator(own, X) for name, own in entrants.external.items()}
    if client:
        return run_on_cluster(client, models, problem.plan, budget)
    return run_trials(models, problem.plan, budget, race)


def _with_blend(
    outcome: Outcome, entrants: Entrants, plan: FoldPlan, race: Race | None
) -> tuple[Outcome, list[Trial]]:
    """Return the trials of the leaderboard, and those of the blend's members."""
    members = [trial for trial in outcome.trials if trial.name in entrants.members]
    why = "it needs two models that finished"
    if race and members and not (plan.is_small() or outcome.interrupted):  # Refits are costly.
        useful = race.useful_members({member.name: member._predictions for member in members})
        members = [member for member in members if member.name in useful]
        why = f"no other model that finished adds to {useful[0]}"
    if len(members) < 2:
        unfinished = {BLEND: f"not tried: {why}"} if entrants.members else {}
        return outcome._replace(unfinished=outcome.unfinished | unfinished), []
    listed = [trial for trial in outcome.trials if trial.name not in entrants.unlisted]
    try:
        announce(blend := blend_trial(members, plan))
    except InputError as error:  # A caller's metric may refuse it.
        return outcome._replace(unfinished=outcome.unfinished | {BLEND: f"failed: {error}"}), []
    return outcome._replace(trials=[*listed, blend]), members


def _refitted(
    best: Trial,
    members: list[Trial],
    entrants: Entrants,
    plan: FoldPlan,
    budget: Budget,
    scaled: Mapping[str, Pipeline],
) -> Pipeline:
    """Return the winner fitted to all the rows or, with no time for that, the last fold's.

    The ``scaled`` models have been fitted to a large table, of which the plan has a sample.
    """

    def refit(name: str) -> Pipeline:
        return plan.fit_to_all_rows(entrants.recipes[name])

    if scaled and best.name in (*scaled, BLEND):  # A few more rows would add nothing to these.
        return best._models[-1]
    if best.name == next(iter(entrants.recipes)):
        with budget.uncut(f"the first model, {best.name}"):
            return refit(best.name)
    allowed = _REFIT_SHARE * budget.left()
    if _REFIT_FOLDS * best.seconds / len(plan.splits) < allowed:
        with suppress(OutOfTimeError), time_limit(allowed):
            return final_blend(members, plan, refit) if best.name == BLEND else refit(best.name)
    share = len(plan.splits[-1][0]) / len(plan.y)
    warn(
        f"there was no time to fit {best.name} to all the rows, so the model is that of one fold, "
        f"which has {share:.0%} of them; raise {option('budget')}"
    )
    return best._models[-1]


def _features_as_given(problem: Problem, data: Any) -> Any:
    """Return the matrix, or else the columns that may be features, in pandas if they came so."""
    if not (kinds := problem.survey.schema.kinds):
        return problem.survey.columns
    if hasattr(data, "iloc"):
        return data.iloc[:, [at for at, name in enumerate(data.columns) if str(name) in kinds]]
    return frame_of([*map(problem.table.frame.get_column, kinds)])


def _winner(
    fitted: Pipeline, best: Trial, table: Table, problem: Problem, settings: CompareSettings
) -> tuple[TableModel, HeldOutRows, Sequence[Pipeline]]:
    """Return the winner as a table model whose parameters would fit it again, with its folds."""
    # Values that were given apart from the table will not be among a clone's columns, and a
    # column with empty cells cannot be named. A clone then looks for such a column by itself.
    given = {column.name for column in table.frame if not column.has_nulls()}
    model = unfitted_like(
        fitted,
        problem,
        shuffle=not (problem.groups or problem.time),
        groups=problem.groups if problem.groups in given else None,
        time=problem.time if problem.time in given else None,
        threshold=settings.threshold,
        sample_weight=problem.weight if has_column(table, problem.weight or "") else None,
        exposure=problem.exposure,
        quantile=settings.quantile,
        costs=settings.costs and dict(settings.costs),
        monotonic=settings.monotonic and dict(settings.monotonic),
        monotonic_class=problem.monotone and problem.monotone.label,
        metric=settings.metric if isinstance(settings.metric, str) else None,
        random_state=settings.random_state,
    )
    if best._predictions.margins is not None:
        # Each fold tuned its own model. A clone can calibrate only on folds of the final one.
        with silenced():
            recipe = Recipe(model.estimator, model.encoder, name="calibrating")
            best = cross_validate(recipe, problem.plan)
    held_out = finish(model, fitted, best._predictions, problem)
    if model.decision_ and model.decision_.threshold is not None and settings.costs is None:
        model.threshold = {model.decision_.label: model.decision_.threshold}
    return model, held_out, best._models


def _for_winner(
    settings: CompareSettings, best: Trial, members: list[Trial], entrants: Entrants
) -> CompareSettings:
    """Return the settings that fit the same winner, with no time spent on the other models."""
    models: list[Model] = [best.name]
    budget = settings._field_defaults["budget"]
    if best.name in entrants.given:
        models = [(best.name, entrants.given[best.name])]
    if best.name == BLEND:
        listed = [member.name for member in members if member.name not in entrants.unlisted]
        models, budget = [*listed, BLEND], np.inf  # A member that was cut short would change it.
    penalty = settings.penalty if best.name in ("logistic", BLEND) else None
    return settings._replace(models=models, budget=budget, penalty=penalty)
