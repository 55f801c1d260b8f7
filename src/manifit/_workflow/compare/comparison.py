"""Tune and cross-validate every model that suits a table, on the same folds."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from manifit._core.candidate import CLASSIFICATION, Settings
from manifit._core.registry import BLEND
from manifit._core.validation import check_number
from manifit._linear.base import Summarised
from manifit._linear.tweedie.base import TweedieModel, out_of_range
from manifit._rows.cluster import current_client
from manifit._runtime.arrays import Array
from manifit._runtime.errors import CellError, InputError, counted
from manifit._runtime.progress import Progress, silent
from manifit._runtime.spelling import by_caller, option
from manifit._runtime.warning import about, recording, silenced, warn
from manifit._selection.blend.trial import blend_trial, final_blend
from manifit._selection.decisions import parse_threshold
from manifit._selection.distributed_trials import run_on_cluster
from manifit._selection.entrants import Entrants, Model, entrants_for, task_of
from manifit._selection.folds import check_folds, folds_for
from manifit._selection.metrics import RANKING, metric_for
from manifit._selection.overlap import fingerprints, warn_of_copies, warn_of_overlap
from manifit._selection.plan import FoldPlan, on_some_rows
from manifit._selection.ranking import ranked
from manifit._selection.rivals import Rival
from manifit._selection.target import (
    Target,
    read_target,
    target_column,
    truth_like,
    without_lone_classes,
)
from manifit._selection.trials import Entrant, Outcome, Trial, baseline_trial, run_trials
from manifit._table.kinds import set_aside
from manifit._table.leaks import warn_of_leaks
from manifit._table.table import Table, naming_places, reading_of
from manifit._workflow.compare.diagnosis import Workings
from manifit._workflow.compare.held_out import finish_winner
from manifit._workflow.compare.result import Comparison
from manifit._workflow.compare.snippet import ReadCall, rebuilding_code
from manifit._workflow.description import describe
from manifit._workflow.new_rows import features_for
from manifit._workflow.points import fitted_encoder

BUDGET = 300.0


class CompareSettings(NamedTuple):
    """The options of ``manifit fit`` of the same names. ``group`` and ``time`` name columns."""

    models: Sequence[Model] = ()
    ignore: Sequence[str] = ()
    types: Mapping[str, str] | None = None
    task: str | None = None
    metric: str | None = None
    group: str | None = None
    time: str | None = None
    budget: float = BUDGET
    degree: int = 1
    penalty: str | None = None
    seed: int = 0
    as_given: Any = None  # the caller's own X, for rivals
    text_model: str | None = None
    threshold: Any = None


class _Problem(NamedTuple):
    """What is to be predicted from what, and how that is judged."""

    target: Target
    metric: str
    plan: FoldPlan
    fingerprints: Array  # of the rows with a target
    folds_note: str


def compare_models(
    table: Table,
    target_name: str | None,
    settings: CompareSettings,
    test: Table | None = None,
    *,
    read_by: ReadCall | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Compare the models. ``read_by`` is how the table was read, for the code that rebuilds one."""
    check_number("budget", 1 if settings.budget == np.inf else settings.budget, above=True)
    with recording(passed_on=True) as warnings:
        if settings.text_model is not None:
            progress("embedding the texts", 0, None)
        problem = _problem(table, target_name, settings)
        target, plan = problem.target, problem.plan
        if settings.threshold is not None:
            parse_threshold(settings.threshold, plan.classes, None)  # before the long work
        test_rows = None if test is None else _test_rows(test, table, problem, settings)
        choices = Settings(plan.scorer, settings.seed, settings.penalty, plan.size())
        entrants = entrants_for(settings.models, target, problem.metric, choices)
        _require_in_range(table, target, entrants)
        outcome, members = _cross_validate(entrants, problem, settings, progress)
        trials = ranked(outcome.trials)
        best = next(trial for trial in trials if trial.name not in entrants.rivals)

        @cache
        def refit(name: str) -> Pipeline:
            if name == BLEND:
                return final_blend(members, plan, refit)
            fitted = plan.fit_to_all_rows(entrants.recipes[name])
            if plan.ties and not plan.ties.is_time:
                with about(name):
                    _cluster_errors(fitted, plan, str(settings.group))
            return fitted

        progress(f"{best.name}, on all rows", 0, None)
        model = refit(best.name)
        reported = [name for name, recipe in entrants.recipes.items() if recipe.always_reported]
        shown = [best.name, *(trial.name for trial in trials if trial.name in reported)]
        descriptions = {}
        for name in shown:
            fitted = refit(name)
            with about(name):
                descriptions[name] = describe(fitted)
        test_score = plan.score(model, *test_rows) if test_rows else None
    model[0]._reading = reading_of(table)
    answers = finish_winner(model, best, plan, target.name, settings.threshold)
    rivals_notes = [f"{trial.name} {trial._note}" for trial in trials if trial._note]
    columns = plan.X.to_dict() if plan.encoder.kinds_ else {}
    encoding_notes = [*model[0].notes_, *set_aside(plan.encoder.kinds_, columns)]
    spare_seconds = 0 if outcome.interrupted else max(settings.budget / 10, 30)
    return Comparison(
        metric=problem.metric,
        trials=trials,
        baseline=baseline_trial(plan),
        skipped=entrants.skipped | outcome.unfinished,
        model=model,
        test_score=test_score,
        threshold=answers.threshold,
        notes=[*table.notes, *target.notes, *encoding_notes, problem.folds_note, *rivals_notes],
        warnings=[*warnings],
        code=rebuilding_code(model, table, plan.X, target, read_by),
        _workings=Workings(
            table,
            target,
            plan,
            best,
            answers,
            settings.threshold is not None,
            descriptions,
            settings.seed,
            spare_seconds,
        ),
    )


def _cluster_errors(model: Pipeline, plan: FoldPlan, name: str) -> None:
    """If the model gives p-values, make them allow for the groups of rows."""
    last = model[-1]
    if isinstance(last, Summarised) and getattr(last, "_evidence", None) and plan.ties:
        with on_some_rows():
            features = model[0].transform(plan.X)
        groups = pl.Series("groups" if name == "(groups)" else name, plan.ties.keys)
        last._clustered = last._robust_errors("HC1", groups, features, plan.y)


def _cross_validate(
    entrants: Entrants, problem: _Problem, settings: CompareSettings, progress: Progress
) -> tuple[Outcome, list[Trial]]:
    """Return the trials of the leaderboard, and those of the blend's members."""
    models: dict[str, Entrant] = {**entrants.recipes}
    if entrants.rivals:
        X = _safe_indexing(settings.as_given, problem.target.rows)
        models |= {name: Rival(estimator, X) for name, estimator in entrants.rivals.items()}
    job = models, problem.plan, settings.budget, progress
    if client := current_client():
        outcome = run_on_cluster(client, *job)
    else:
        outcome = run_trials(*job, race=not entrants.were_named)
    members = [trial for trial in outcome.trials if trial.name in entrants.members]
    if len(members) < 2:
        why = {BLEND: "not tried: it needs two models that finished"} if entrants.members else {}
        return outcome._replace(unfinished=outcome.unfinished | why), []
    listed = [trial for trial in outcome.trials if trial.name not in entrants.unlisted]
    return outcome._replace(trials=[*listed, blend_trial(members, problem.plan)]), members


def _problem(table: Table, target_name: str | None, settings: CompareSettings) -> _Problem:
    """Read the target, check every cell, cut the folds, and warn of what would flatter a score."""
    column = target_column(table, target_name)
    keys = filter(None, (settings.group, settings.time))
    X = table.features(without=[column.name, *settings.ignore, *keys])
    with naming_places(table):
        target = without_lone_classes(
            read_target(column, settings.task or task_of(settings.models))
        )
    encoder, encoded = fitted_encoder(
        table, X, settings.types, degree=settings.degree, text_model=settings.text_model
    )
    with naming_places(table):
        splits, note, ties = folds_for(target, *_groups_and_times(table, settings), settings.seed)
    X, y = X if len(target.rows) == len(table) else X[target.rows], target.values
    classes = np.unique(y) if target.task == CLASSIFICATION else None
    metric, scorer = metric_for(target, settings.metric)
    if metric in RANKING:
        mixed = [split for split in splits if len(np.unique(y[split[1]])) > 1]
        check_folds(len(mixed), len(splits), "only one class to test")
        splits = mixed
    prints = fingerprints(encoded[target.rows], y)
    grouping = "" if settings.group else f" or pass {by_caller('groups=', '--group')}"
    warn_of_copies(prints, splits, f"drop the copies{grouping}")
    if encoder.kinds_:
        warn_of_leaks(X, encoder.kinds_, y, classes is not None)
    plan = FoldPlan(X, y, classes, splits, scorer, encoder, ties)
    return _Problem(target, metric, plan, prints, note)


def _require_in_range(table: Table, target: Target, entrants: Entrants) -> None:
    """Name the cell of the target that a model of counts or amounts, if named, cannot fit."""
    for recipe in entrants.recipes.values():
        model = recipe.estimator
        if isinstance(model, TweedieModel) and (
            found := out_of_range(model._loss().power, target.values)
        ):
            at, rule = found
            with naming_places(table):
                fault = f"the value is {target.values[at]:g}, but {rule}"
                raise CellError(target.name, int(target.rows[at]), fault)


def _groups_and_times(table: Table, settings: CompareSettings) -> tuple[Any, Any]:
    group, time = (table.column(name) if name else None for name in (settings.group, settings.time))
    return group, time


def _test_rows(
    test: Table, table: Table, problem: _Problem, settings: CompareSettings
) -> tuple[Any, Array]:
    """Return the features and the target of the test rows, checked before the long work."""
    target, encoder = problem.target, problem.plan.encoder
    with naming_places(test):
        X, (rows, y) = features_for(encoder, test), truth_like(test.column(target.name), target)
        with silenced():  # The winner will give the same warnings.
            prints = fingerprints(encoder.transform(X)[rows], y)
        warn_of_overlap(test, *_groups_and_times(table, settings), encoder.dates)
    if len(rows) < len(test):
        warn(f"{test.source}: {counted(len(test) - len(rows), 'row')} with no target, left out")
    if len(np.unique(y)) < 2:
        fault = f'every row of {test.source} has the same "{target.name}"'
        if problem.metric in (*RANKING, "r2"):
            remedy = f"pick another with {option('metric')}"
            raise InputError(f"{fault}, so {problem.metric} has no meaning; {remedy}")
        warn(f"{fault}, so the test score says little")
    both = np.concatenate([problem.fingerprints, prints])
    seen, new = np.split(np.arange(len(both)), [len(problem.fingerprints)])
    warn_of_copies(both, [(seen, new)], f"drop them from {test.source}")
    return X[rows], y
