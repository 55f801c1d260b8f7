"""Choose the loss that the models are fitted with, where the metric leaves more than one.

A mean may be learnt by the squared error or through a log link, and a quantile from the target or
from its logarithm. Which does better depends on the table. So quick trees try each on a sample of
the rows, and the metric itself decides.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from manifit._core.candidate import FOR_TREES, IN_TABLE_UNITS, SCALED, Recipe, has_long_tail
from manifit._core.predictions import Predictions, concatenated
from manifit._core.tuning import inner_folds
from manifit._linear.ridge import Ridge
from manifit._losses.base import Loss
from manifit._losses.names import parameters_for
from manifit._losses.regression import Quantile, Squared
from manifit._losses.tweedie import Tweedie
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.threads import parallel_map
from manifit._runtime.warning import silenced
from manifit._selection.log_target import LogTargetRegressor
from manifit._selection.plan import FoldPlan, features_at
from manifit._trees.estimators import BoostedTreesRegressor

_FEWEST_ROWS, _MOST_ROWS, _FOLDS = 100, 6000, 3
_MOST_COLUMNS = 2000  # for trees
_LEVELS = (0.01, 0.02, *np.arange(0.05, 0.96, 0.05).round(2).tolist(), 0.98, 0.99)


class TrainingLoss(NamedTuple):
    """A ``loss`` of the target or, if there is a ``log_shift``, of log(y + that)."""

    loss: Loss
    log_shift: float | None = None

    def applied_to(self, recipe: Recipe) -> Recipe:
        """Return the recipe with as much of this as its model can take."""
        estimator = clone(recipe.estimator)
        if recipe.takes_any_loss:
            estimator.set_params(**parameters_for(self.loss))
        if self.log_shift is not None and recipe.takes_logarithms:
            estimator = LogTargetRegressor(estimator, self.log_shift)
        return recipe._replace(estimator=estimator)

    def in_words(self) -> str:
        """Return a note on it."""
        name = parameters_for(self.loss)["loss"]
        if self.loss.log_link:
            return f"the loss is the {name} deviance with a log link, where a model can take it"
        loss = name.replace("_", " ")
        if name == "quantile" and isinstance(self.loss, Quantile):
            loss = f"pinball loss at {self.loss.level:g}"
        scale = "" if self.log_shift is None else " of the target's logarithm"
        return f"the loss is the {loss}{scale}, where a model can take it"


def with_training_loss(
    recipes: dict[str, Recipe], plan: FoldPlan, seed: int
) -> tuple[dict[str, Recipe], TrainingLoss | None]:
    """Return the recipes as the metric would have them fitted, and the loss if any has changed."""
    metric = plan.metric
    is_plain = metric.loss == Squared() and metric.log_shift is None and not metric.is_callable
    if plan.classes is not None or (
        is_plain and not any(r.takes_any_loss for r in recipes.values())
    ):
        return recipes, None
    if (chosen := _best_loss(plan, seed)) == TrainingLoss(Squared()):
        return recipes, None
    changed = {
        name: chosen.applied_to(own)
        for name, own in recipes.items()
        # Coefficients that are to be read stay in the target's units, unless the metric is in logs.
        if metric.log_shift is not None or own.encoding != IN_TABLE_UNITS
    }
    is_used = any(
        r.takes_any_loss or isinstance(r.estimator, LogTargetRegressor) for r in changed.values()
    )
    return recipes | changed, chosen if is_used else None


def _best_loss(plan: FoldPlan, seed: int) -> TrainingLoss:
    """Return the loss with which quick models score best. A tie goes to the metric's own."""
    options = _options(plan)
    if len(plan.y) < _FEWEST_ROWS or (len(options) == 1 and not plan.metric.is_callable):
        return options[0]
    try:
        with silenced():  # Any warning would be about the sample.
            return _Pilot(plan, seed).best_of(options)
    except InputError:  # A sample may lack what a model needs.
        return options[0]


def _options(plan: FoldPlan) -> list[TrainingLoss]:
    metric, y = plan.metric, plan.truth.rates()[0]
    options = [TrainingLoss(metric.loss, metric.log_shift)]
    if metric.is_callable:
        options.append(TrainingLoss(Quantile()))
    if metric.log_shift is not None or metric.loss.log_link or not has_long_tail(y):
        return options
    if y.min() > 0 and options[-1].loss.is_robust:
        options += [TrainingLoss(own.loss, 0.0) for own in options]
    if y.min() >= 0 and metric.loss == Squared():
        options.append(TrainingLoss(Tweedie(1.0)))
    return options


class _Pilot:
    """A few folds of a sample of the rows."""

    def __init__(self, plan: FoldPlan, seed: int) -> None:
        folds = inner_folds(plan.y, False, seed, _MOST_ROWS, plan.grouping, _FOLDS)
        self._splits = [(folds.rows[train], folds.rows[test]) for train, test in folds.splits()]
        if not self._splits:
            raise InputError("there are no folds")
        self._plan = plan
        self._truth = plan.truth.at(np.concatenate([test for _, test in self._splits]))
        self._recipe = Recipe(Ridge(), SCALED)
        if plan.X.shape[1] <= _MOST_COLUMNS:
            trees = BoostedTreesRegressor(max_iter=150, learning_rate=0.15, max_depth=4, n_bags=1)
            trees.set_params(max_bins=64, n_iter_no_change=20, random_state=seed)
            self._recipe = Recipe(trees, FOR_TREES, takes_any_loss=True)

    def best_of(self, options: list[TrainingLoss]) -> TrainingLoss:
        """Return the best option, or for a caller's own metric a quantile that does better."""
        found = {option: self._predictions(option) for option in options}

        def best() -> TrainingLoss:
            return max(found, key=lambda option: self._score(found[option]))

        if self._plan.metric.is_callable:
            leader = best()
            level = self._best_level(found[leader].predicted, leader.log_shift is not None)
            if (option := leader._replace(loss=Quantile(level=level))) not in found:
                found[option] = self._predictions(option)
        return best()

    def _predictions(self, option: TrainingLoss) -> Predictions:
        recipe = option.applied_to(self._recipe)
        encoder, features = self._plan.all_encoded(recipe.encoding)

        def on_split(split: Any) -> Predictions:
            model = self._plan.tuned_fit(recipe, encoder, features_at(features, split[0]), split[0])
            return Predictions.of(model, features_at(features, split[1]))

        return concatenated(parallel_map(on_split, self._splits))

    def _best_level(self, predicted: Array, in_proportion: bool) -> float:
        """Return the quantile of the errors by which the metric would have predictions moved."""
        y = self._truth.rates()[0]
        moves = np.quantile(y / predicted if in_proportion else y - predicted, _LEVELS)
        moved = (predicted * move if in_proportion else predicted + move for move in moves)
        return _LEVELS[int(np.argmax([self._score(Predictions(own)) for own in moved]))]

    def _score(self, found: Predictions) -> float:
        try:
            return self._plan.score_alone(self._truth, found)
        except InputError:  # A caller's metric may refuse some predictions, such as negative ones.
            return -np.inf
