"""Intervals and sets of classes that hold the truth at a stated rate, from the held-out errors.

For a number, each error is divided by a *width* that small trees predict from the row. Those trees
are cross-fitted, so no error has a say in its own width. The bounds are the quantiles of the
ratios, times a new row's width (Papadopoulos and others, 2008). For classes, the set has each class
that is as probable as the true one usually was (Sadinle, Lei and Wasserman, 2019).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._core.candidate import FEWEST_SHARING
from manifit._core.predictions import Predictions
from manifit._core.stored import stored
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import by_caller, option
from manifit._runtime.threads import parallel_map
from manifit._runtime.warning import silenced
from manifit._selection.amounts import effective_rows
from manifit._selection.plan import FoldPlan, pipeline_of
from manifit._table.frames import frame_of
from manifit._table.kinds import BOOLEAN, CATEGORY, CODE, NUMBER
from manifit._table.names import unused_name
from manifit._trees.encoder import TreeEncoder
from manifit._trees.estimators import BoostedTreesRegressor
from manifit._trees.features import Inputs

_MOST_ROWS = 20_000
_FEWEST_FOR_WIDTHS, _MOST_COLUMNS = 100, 300
_FLOOR = 0.2  # of the mean root of the errors, below which the trees are not believed
_REACH = 0.99  # a quantile of the held-out predictions
_CAVEATS = {
    "time": "The rows are in time order, so it weakens as the future drifts from the past.",
    "groups": "The rows come in groups, so it may be far off within any one group.",
}


@dataclass(frozen=True)
class Intervals:
    """``scores`` are the sorted ratios or, for classes, the true classes' probabilities."""

    scores: Array
    widths: Any  # a model of the root of an error's size, or None if all widths are equal
    floor: float
    columns: list[str] | None  # that those trees read, beside the prediction; None for a matrix
    is_never_negative: bool
    dependence: str | None  # "time" or "groups", if the rows were not independent
    # An exposure may take a prediction far past the held-out ones. Past this, widths grow with it.
    reach: float = np.inf

    _stored = stored(
        "scores", "widths", "floor", "columns", "is_never_negative", "dependence", "reach"
    )

    def __repr__(self) -> str:
        return f"Intervals({len(self.scores):,} held-out errors)"

    def caveat(self) -> str:
        """Return what the rate of an interval does not promise."""
        usual = "That rate holds on average over rows like the training ones, and not for each row."
        return " ".join(filter(None, [usual, _CAVEATS.get(self.dependence or "")]))

    def _rank(self, level: float, tails: int) -> int:
        """Return how many of the scores lie beyond each bound."""
        check_level(level)
        if (rank := math.floor((len(self.scores) + 1) * (1 - level) / tails * (1 + 1e-9))) < 1:
            needed = math.ceil(tails / (1 - level) * (1 - 1e-9)) - 1
            raise InputError(
                f"{by_caller('interval=', '--interval ')}{level:g} needs {needed:,} held-out rows, "
                f"and this model has {len(self.scores):,}; ask for less, or fit to more rows"
            )
        return rank - 1

    def bounds(self, X: Any, predicted: Array, level: float) -> tuple[Array, Array]:
        """Return each row's lower and upper bound."""
        widths = _widths(self.widths, self.floor, _inputs(X, self.columns, predicted))
        return self.bounds_at(widths * np.maximum(predicted / self.reach, 1), predicted, level)

    def bounds_at(self, widths: Array, predicted: Array, level: float) -> tuple[Array, Array]:
        """Return the bounds of rows that have these widths."""
        rank = self._rank(level, tails=2)
        lower = predicted + min(self.scores[rank], 0) * widths
        upper = predicted + max(self.scores[-1 - rank], 0) * widths
        return (lower.clip(0), upper.clip(0)) if self.is_never_negative else (lower, upper)

    def sets(self, probabilities: Array, decided: Array, level: float) -> Array:
        """Return which classes are in each row's set. The ``decided`` one always is."""
        members = probabilities >= self.scores[self._rank(level, tails=1)]
        members[np.arange(len(members)), decided] = True
        return members


def check_level(level: float) -> None:
    """Refuse a level that is not a probability."""
    if isinstance(level, bool) or not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise InputError(
            f"{option('interval').strip('=')} must be between 0 and 1, such as 0.9, not {level!r}"
        )


def calibrated_rows(count: int) -> Array:
    """Return the places, among the tested rows, of those whose errors are kept."""
    return np.sort(np.random.default_rng(0).permutation(count)[:_MOST_ROWS])


def fit_intervals(held_out: Predictions, plan: FoldPlan) -> tuple[Intervals | None, Array]:
    """Return the intervals of these out-of-fold answers, and the widths of the kept rows."""
    picks = calibrated_rows(len(held_out.predicted))
    rows, widths = plan.tested_rows()[picks], np.ones(len(picks))
    weight = plan.truth.at(rows).weight
    dependence = plan.grouping and ("time" if plan.grouping.is_time else "groups")
    if plan.classes is not None:
        if held_out.probabilities is None:
            return None, widths
        own = held_out.probabilities[picks, np.searchsorted(plan.classes, plan.y[rows])]
        return Intervals(_sorted(own, weight), None, 0.0, [], False, dependence), widths
    predicted = held_out.predicted[picks].astype(float)
    errors, columns = plan.y[rows] - predicted, _readable_columns(plan)
    roots, trees = np.sqrt(np.abs(errors)), None
    floor = _FLOOR * float(roots.mean())
    if len(rows) >= _FEWEST_FOR_WIDTHS and floor:
        inputs, parts = _inputs(plan.X[rows], columns, predicted), plan.parts[picks]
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
            widths[own] = _widths(model, floor, features.at(own))
    scores, is_never_negative = _sorted(errors / widths, weight), bool(plan.y.min() >= 0)
    reach = (
        np.inf if plan.truth.exposure is None else float(f"{np.quantile(predicted, _REACH):.2g}")
    )
    intervals = Intervals(
        scores, trees, floor, columns, is_never_negative, dependence, reach if reach > 0 else np.inf
    )
    return intervals, widths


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


def _inputs(X: Any, columns: list[str] | None, predicted: Array) -> Any:
    if columns is None:
        return np.column_stack([dense(X), predicted])
    if not columns:
        return predicted[:, None]
    own = pl.Series(unused_name("prediction", columns), predicted)
    return frame_of([*(X.get_column(name) for name in columns), own])


def _widths(trees: Any, floor: float, inputs: Any) -> Array:
    if trees is None:
        return np.ones(inputs.shape[0])
    with silenced():  # The model itself warns of unusual rows.
        return np.maximum(trees.predict(inputs), floor) ** 2
