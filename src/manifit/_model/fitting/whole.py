"""Fit a ``TableModel``: its estimator to all the rows, and its other parts to held-out ones."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from manifit._core.candidate import CLASSIFICATION, REGRESSION, Recipe
from manifit._core.predictions import Predictions, Truth
from manifit._model.background import background_of, thinned_by_weight
from manifit._model.fitting.calibration import fit_calibration, fit_correction
from manifit._model.fitting.intervals import fit_intervals
from manifit._model.fitting.summaries import summaries_of
from manifit._model.fitting.thresholds import choose_decision, given_decision
from manifit._model.table_model import TableModel
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.warning import silenced, warn
from manifit._selection.aims import Aims
from manifit._selection.given import usual_encoding
from manifit._selection.loss_choice import TrainingLoss
from manifit._selection.monotone import constrained
from manifit._selection.plan import FoldPlan
from manifit._selection.problem import Problem, problem_of
from manifit._selection.trials import cross_validate
from manifit._table.table import Table, has_column, reading_of
from manifit._trees.estimators import BoostedTreesClassifier, BoostedTreesRegressor


class HeldOutRows(NamedTuple):
    """What a model answered for the rows that it had not seen, and their intervals' widths."""

    truth: Truth
    predictions: Predictions
    widths: Array


def fit_model(model: TableModel, X: Any, y: Any, groups: Any, time: Any, **amounts: Any) -> None:
    """Do the work of ``TableModel.fit``. The ``amounts`` are any weights and exposures."""
    aims = Aims(*(getattr(model, name) for name in Aims._fields))
    aims = aims._replace(**{name: own for name, own in amounts.items() if own is not None})
    problem = _problem(model, X, y, groups, time, aims)
    recipe = _recipe(model, problem.plan)
    fitted = problem.plan.fit_to_all_rows(recipe)
    finish(model, fitted, cross_validate(recipe, problem.plan)._predictions, problem)
    model.notes_ += [problem.flattery.in_words()] if problem.flattery else []


def _problem(model: TableModel, X: Any, y: Any, groups: Any, time: Any, aims: Aims) -> Problem:
    table = model._training_table(X)
    is_named = bool(table.frame.width or table._matrix_columns)
    named, task = y if isinstance(y, str) else None, None
    if model.estimator is not None:
        task = CLASSIFICATION if is_classifier(model.estimator) else REGRESSION
    if groups is None and time is None:
        groups, time = (_if_present(table, name) for name in (model.groups, model.time))
    return problem_of(
        table,
        model.target if y is None else y,
        groups=groups,
        time=time,
        types={n: kind for n, kind in (model.types or {}).items() if is_named and n != named},
        task=task,
        aims=aims,
        shuffle=model.shuffle and groups is None and time is None,
        seed=model.random_state,
    )


def _recipe(model: TableModel, plan: FoldPlan) -> Recipe:
    estimator = (
        _default_trees(plan, model.random_state) if model.estimator is None else model.estimator
    )
    encoding = usual_encoding(estimator, plan) if model.encoder is None else model.encoder
    recipe = constrained(Recipe(estimator, encoding), plan.directions, plan.encoder.degree)
    if recipe is None:
        raise InputError(f"this {type(estimator).__name__} cannot keep a monotone constraint")
    return recipe


def _default_trees(plan: FoldPlan, seed: int) -> Any:
    if plan.classes is not None:
        return BoostedTreesClassifier(random_state=seed)
    recipe = Recipe(BoostedTreesRegressor(random_state=seed), takes_any_loss=True)
    return TrainingLoss(plan.metric.loss, plan.metric.log_shift).applied_to(recipe).estimator


def _if_present(table: Table, name: str | None) -> str | None:
    """Return the name of the column that the folds should follow, if the table has it."""
    if name is None or has_column(table, name):
        return name
    warn(f'{table.source} has no column "{name}" for the folds to follow, so they are shuffled')
    return None


def finish(
    model: TableModel, fitted: Pipeline, held_out: Predictions, problem: Problem
) -> HeldOutRows:
    """Keep the fitted steps, and fit the other parts to their out-of-fold predictions."""
    plan, schema = problem.plan, problem.survey.schema
    reading = reading_of(problem.table)
    model._keep(reading, schema, fitted[0], fitted[1])
    model.notes_ += problem.survey.set_aside
    model.notes_ += [problem.monotone.in_words] if problem.monotone else []
    model.calibration_ = model.correction_ = model.decision_ = None
    model.exposure_ = problem.exposure
    if plan.classes is not None:
        if held_out.margins is not None:
            model.calibration_, probabilities = fit_calibration(fitted, held_out.margins, plan)
            held_out = Predictions.of_probabilities(probabilities, plan.classes)
        model.decision_ = choose_decision(plan, held_out, model.threshold)
        held_out = model.decision_.apply(held_out, plan.classes)
    else:
        given_decision(plan, model.threshold)  # It says that a number has no threshold.
        model.correction_ = fit_correction(fitted, held_out, plan)
        held_out = plan.corrected(held_out)
        if model.correction_ is not None:
            held_out = Predictions(held_out.predicted.clip(model.correction_.floor))
    order = np.argsort(
        held_out.predicted if held_out.scores is None else held_out.scores, kind="stable"
    )
    order = order[thinned_by_weight(plan.tested.weight, len(order))[order]]
    held_out = held_out._replace(predicted=plan.tested.totals(held_out.predicted))
    with silenced():  # The fit has given its warnings.
        model.intervals_, widths = fit_intervals(model, held_out, problem)
        model.background_ = background_of(
            plan.X, schema.columns, reading.dates, plan.tested_rows()[order]
        )
        model.summaries_ = summaries_of(model, problem, held_out)
    return HeldOutRows(plan.tested, held_out, widths)


def unfitted_like(fitted: Pipeline, problem: Problem, **parameters: Any) -> TableModel:
    """Return the unfitted model that would fit these steps to the same table again."""
    table, columns = problem.table, problem.survey.schema.columns
    picked = table._origin and "features" in table._origin.arguments and table._matrix_columns
    return TableModel(
        clone(fitted[1]),
        clone(fitted[0]),
        target=problem.target.name,
        features=[*columns] or picked or None,
        types=columns or None,
        reading=reading_of(table),
        **parameters,
    )
