"""Tune and cross-validate every model that suits a table on the same folds, and fit the best."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from manifit._core.candidate import Recipe, Settings
from manifit._core.registry import BLEND
from manifit._linear.tweedie.base import TweedieModel, out_of_range
from manifit._model.decision import Decision, rare_class
from manifit._model.table_model import HeldOutRows, TableModel
from manifit._rows.cluster import current_client
from manifit._runtime.errors import CellError
from manifit._runtime.progress import listener
from manifit._runtime.warning import about, silenced
from manifit._selection.blend.trial import blend_trial, final_blend
from manifit._selection.distributed_trials import run_on_cluster
from manifit._selection.entrants import Entrants, entrants_for, task_of
from manifit._selection.external import ExternalEstimator
from manifit._selection.problem import Problem, problem_of
from manifit._selection.ranking import ranked
from manifit._selection.trials import (
    Entrant,
    Outcome,
    Trial,
    baseline_trial,
    cross_validate,
    run_trials,
)
from manifit._table.frames import frame_of
from manifit._table.leaks import warn_of_leaks
from manifit._table.table import Table, naming_places
from manifit._workflow.compare.diagnosis import ReportInputs
from manifit._workflow.compare.result import Comparison
from manifit._workflow.compare.settings import CompareSettings
from manifit._workflow.compare.test_rows import TestTable, rows_to_test
from manifit._workflow.description import describe


def compare_models(
    table: Table,
    as_given: Any,
    settings: CompareSettings,
    test: TestTable | None,
    hover: list[str],
    warnings: Mapping[str, Any],
) -> Comparison:
    """Do the work of ``compare``. The caller's own data is for any external estimators."""
    problem = _problem(table, settings)
    plan, seed = problem.plan, settings.random_state
    test_rows = test and rows_to_test(test, problem)
    # Each fold encodes its own rows, so these features would only take up memory.
    problem = problem._replace(survey=problem.survey._replace(features=None))
    choices = Settings(plan.scorer, seed, settings.penalty, plan.size())
    entrants = entrants_for(settings.models, problem.target, problem.metric, choices)
    _require_in_range(problem, entrants)
    outcome, members = _cross_validate(entrants, problem, as_given, settings.budget)
    trials = ranked(outcome.trials)
    best = next(trial for trial in trials if trial.name not in entrants.external)

    @cache
    def refit(name: str) -> Pipeline:
        if name == BLEND:
            return final_blend(members, plan, refit)
        return plan.fit_to_all_rows(entrants.recipes[name])

    listener().progress(f"{best.name}, on all rows")
    model, held_out = _winner(refit(best.name), best, table, problem, settings)
    reported = [name for name, recipe in entrants.recipes.items() if recipe.always_reported]
    descriptions = {}
    for name in [best.name, *(trial.name for trial in trials if trial.name in reported)]:
        fitted = model if name == best.name else refit(name)
        with about(name):
            descriptions[name] = describe(fitted)
    test_score = None
    if test_rows:
        test_score = plan.scorer(test_rows[1], model._predictions(model._features(test_rows[0])))
    notes = [*table.notes, *problem.target.notes, *model.notes_, problem.folds_note]
    spare_seconds = 0 if outcome.interrupted else max(settings.budget / 10, 30)
    return Comparison(
        metric=problem.metric,
        trials=trials,
        baseline=baseline_trial(plan),
        skipped=entrants.skipped | outcome.unfinished,
        model=model,
        test_score=test_score,
        notes=notes + [f"{trial.name} {trial._note}" for trial in trials if trial._note],
        warnings=[*warnings],
        code=_for_winner(settings, best, members, entrants).code(table._origin),
        _inputs=ReportInputs(problem, settings, best, held_out, descriptions, hover, spare_seconds),
    )


def _problem(table: Table, settings: CompareSettings) -> Problem:
    """Return the problem, and warn of any column that gives its target away."""
    if settings.text_model is not None:
        listener().progress("embedding the texts")
    problem = problem_of(
        table,
        settings.y,
        groups=settings.groups,
        time=settings.time,
        ignore=settings.ignore,
        types=settings.types,
        task=settings.task or task_of(settings.models),
        metric=settings.metric,
        shuffle=settings.shuffle,
        seed=settings.random_state,
        degree=settings.degree,
        text_model=settings.text_model,
    )
    plan = problem.plan
    if settings.threshold is not None:  # A fault in it should not wait for the long work.
        Decision.of(settings.threshold, plan.classes, rare_class(plan.y, plan.classes))
    if plan.kinds:
        warn_of_leaks(plan.X, plan.kinds, plan.y, plan.classes is not None)
    return problem


def _require_in_range(problem: Problem, entrants: Entrants) -> None:
    """Name the cell of the target that a model of counts or amounts, if named, cannot fit."""
    target = problem.target
    for model in (recipe.estimator for recipe in entrants.recipes.values()):
        if isinstance(model, TweedieModel) and (
            found := out_of_range(model._loss().power, target.values)
        ):
            at, rule = found
            with naming_places(problem.table):
                fault = f"the value is {target.values[at]:g}, but {rule}"
                raise CellError(target.name, int(target.rows[at]), fault)


def _cross_validate(
    entrants: Entrants, problem: Problem, as_given: Any, budget: float
) -> tuple[Outcome, list[Trial]]:
    """Return the trials of the leaderboard, and those of the blend's members."""
    models: dict[str, Entrant] = {**entrants.recipes}
    if entrants.external:
        X = _safe_indexing(_features_as_given(problem, as_given), problem.target.rows)
        models |= {name: ExternalEstimator(own, X) for name, own in entrants.external.items()}
    if client := current_client():
        outcome = run_on_cluster(client, models, problem.plan, budget)
    else:
        outcome = run_trials(models, problem.plan, budget, race=not entrants.were_named)
    members = [trial for trial in outcome.trials if trial.name in entrants.members]
    if len(members) < 2:
        why = {BLEND: "not tried: it needs two models that finished"} if entrants.members else {}
        return outcome._replace(unfinished=outcome.unfinished | why), []
    listed = [trial for trial in outcome.trials if trial.name not in entrants.unlisted]
    return outcome._replace(trials=[*listed, blend_trial(members, problem.plan)]), members


def _features_as_given(problem: Problem, data: Any) -> Any:
    """Return the matrix, or else the columns that may be features, in pandas if they came so."""
    if not (kinds := problem.survey.schema.kinds):
        return problem.survey.columns
    if hasattr(data, "iloc"):
        return data.iloc[:, [at for at, name in enumerate(data.columns) if str(name) in kinds]]
    return frame_of([*map(problem.table.frame.get_column, kinds)])


def _winner(
    fitted: Pipeline, best: Trial, table: Table, problem: Problem, settings: CompareSettings
) -> tuple[TableModel, HeldOutRows]:
    """Return the refitted winner as a table model, whose parameters would fit it again."""
    # Values that were given apart from the table will not be among a clone's columns, and a
    # column with empty cells cannot be named. A clone then looks for such a column by itself.
    given = {column.name for column in table.frame if not column.has_nulls()}
    model = TableModel._of_winner(
        fitted,
        problem,
        shuffle=not (problem.groups or problem.time),
        groups=problem.groups if problem.groups in given else None,
        time=problem.time if problem.time in given else None,
        threshold=settings.threshold,
        random_state=settings.random_state,
    )
    predictions = best._predictions
    if predictions.margins is not None:
        # Each fold tuned its own model. A clone can calibrate only on folds of the final one.
        with silenced():
            predictions = cross_validate(
                Recipe(model.estimator, model.encoder, name="calibrating"), problem.plan
            )
    held_out = model._finish(fitted, predictions, problem)
    if model.decision_ and model.decision_.threshold is not None:
        model.threshold = {model.decision_.label: model.decision_.threshold}
    return model, held_out


def _for_winner(
    settings: CompareSettings, best: Trial, members: list[Trial], entrants: Entrants
) -> CompareSettings:
    """Return the settings that fit the same winner, with no time spent on the other models."""
    models, budget = [best.name], settings._field_defaults["budget"]
    if best.name == BLEND:
        listed = [member.name for member in members if member.name not in entrants.unlisted]
        models, budget = [*listed, BLEND], np.inf  # A member that was cut short would change it.
    penalty = settings.penalty if {"logistic", BLEND} & {*models} else None
    return settings._replace(models=models, budget=budget, penalty=penalty)
