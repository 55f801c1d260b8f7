"""Fit a model's ``Intervals`` to its held-out errors."""

from typing import Any

import numpy as np
from scipy import sparse

from manifit._core.candidate import FEWEST_SHARING
from manifit._core.predictions import Predictions
from manifit._model.intervals import Intervals, width_inputs, widths_of
from manifit._model.table_model import TableModel
from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_map
from manifit._selection.amounts import effective_rows
from manifit._selection.plan import FoldPlan, pipeline_of
from manifit._selection.problem import Problem
from manifit._table.kinds import BOOLEAN, CATEGORY, CODE, NUMBER
from manifit._trees.encoder import TreeEncoder
from manifit._trees.estimators import BoostedTreesRegressor
from manifit._trees.features import Inputs

_MOST_ROWS = 20_000
_FEWEST_FOR_WIDTHS, _MOST_COLUMNS = 100, 300
_FLOOR = 0.2  # of the mean root of the errors, below which the trees are not believed
_COMPARED_ROWS, _FAR_MORE = 1000, 1.2
_REACH = 0.99  # a quantile of the held-out predictions


def calibrated_rows(count: int) -> Array:
    """Return the places, among the tested rows, of those whose errors are kept."""
    return np.sort(np.random.default_rng(0).permutation(count)[:_MOST_ROWS])


def fit_intervals(
    model: TableModel, held_out: Predictions, problem: Problem
) -> tuple[Intervals | None, Array]:
    """Return the intervals of these out-of-fold answers, and the widths of the kept rows."""
    plan, picks = problem.plan, calibrated_rows(len(held_out.predicted))
    rows, widths = plan.tested_rows()[picks], np.ones(len(picks))
    weight = plan.truth.at(rows).weight
    dependence = "groups" if problem.groups else "time" if problem.time else None
    if plan.classes is not None:
        if held_out.probabilities is None:
            return None, widths
        own = held_out.probabilities[picks, np.searchsorted(plan.classes, plan.y[rows])]
        own = _for_final_model(own, held_out.probabilities[picks], model, plan)
        return Intervals(_sorted(own, weight), None, 0.0, [], False, dependence), widths
    predicted = held_out.predicted[picks].astype(float)
    errors, columns = plan.y[rows] - predicted, _readable_columns(plan)
    roots, trees = np.sqrt(np.abs(errors)), None
    floor = _FLOOR * float(roots.mean())
    if len(rows) >= _FEWEST_FOR_WIDTHS and floor:
        inputs, parts = width_inputs(plan.X[rows], columns, predicted), plan.parts[picks]
        kinds = {name: plan.kinds[name] for name in columns or ()}
        encoder = TreeEncoder(types=kinds, min_frequency=FEWEST_SHARING)
        features = encoder.fit_transform(inputs) if kinds else Inputs(inputs, [])

        def fit(left_out: int) -> Any:
            used = np.flatnonzero(parts != left_out)
            return _width_trees().fit(features.at(used) if kinds else inputs[used], roots[used])

        trees, *others = parallel_map(fit, [-1, *np.unique(parts)])
        trees = pipeline_of(encoder, trees) if kinds else trees
        for part, model in zip(np.unique(parts), others, strict=True):
            own = np.flatnonzero(parts == part)
            widths[own] = widths_of(model, floor, features.at(own))
    scores, is_never_negative = _sorted(errors / widths, weight), bool(plan.y.min() >= 0)
    reach = (
        np.inf if plan.truth.exposure is None else float(f"{np.quantile(predicted, _REACH):.2g}")
    )
    intervals = Intervals(
        scores, trees, floor, columns, is_never_negative, dependence, reach if reach > 0 else np.inf
    )
    return intervals, widths


def _for_final_model(scores: Array, held_out: Array, model: TableModel, plan: FoldPlan) -> Array:
    """Lower the true classes' probabilities, if the final model would leave out far more classes.

    With little signal, one fit may stay near a constant while the next strays from it, and a cut
    that suits the first leaves out too many of the second's classes. So each score moves to where
    it leaves out the same share of the final model's.
    """
    rows = plan.X[:: len(plan.y) // _COMPARED_ROWS + 1]
    final = np.asarray(model._predictions(model.encoder_.transform(rows)).probabilities)
    usual_cut = np.quantile(scores, 0.1)
    if np.mean(final < usual_cut) <= _FAR_MORE * np.mean(held_out < usual_cut):
        return scores
    shares = np.searchsorted(np.sort(held_out, axis=None), scores) / held_out.size
    return np.minimum(scores, np.quantile(final, shares))


def _sorted(scores: Array, weight: Array | None) -> Array:
    """Sort the scores. Weighted ones give as many evenly spaced quantiles as they are worth."""
    if weight is None:
        return np.sort(scores)
    count = round(effective_rows(weight))
    levels = (np.arange(count) + 0.5) / count
    return np.quantile(scores, levels, weights=weight, method="inverted_cdf")


def _width_trees() -> BoostedTreesRegressor:
    return BoostedTreesRegressor(
        max_iter=150,
        learning_rate=0.06,
        max_depth=4,
        l2_regularization=30,
        max_bins=32,
        n_bags=1,
        validation_fraction=0.2,
        n_iter_no_change=30,
        random_state=0,
    )


def _readable_columns(plan: FoldPlan) -> list[str] | None:
    """Return the plain columns of a frame, or None for a narrow matrix. Wide rows have none."""
    if plan.X.shape[1] > _MOST_COLUMNS:
        return []
    if not plan.kinds:
        return [] if sparse.issparse(plan.X) else None
    return [n for n, kind in plan.kinds.items() if kind in (NUMBER, BOOLEAN, CATEGORY, CODE)]
