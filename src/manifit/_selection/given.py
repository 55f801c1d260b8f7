"""An estimator that the caller gives. One of manifit's becomes a recipe, and so can win."""

from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline, make_pipeline

from manifit._core import registry
from manifit._core.candidate import FOR_TREES, SCALED, Recipe
from manifit._runtime.errors import InputError
from manifit._selection.blend.base import Blend
from manifit._selection.log_target import inner_of
from manifit._selection.plan import FoldPlan
from manifit._store.values import to_json
from manifit._table.encode.encoder import TableEncoder
from manifit._trees.base import BoostedTrees


def recipe_of(estimator: Any, plan: FoldPlan) -> Recipe | None:
    """Return the recipe of an estimator that could be a table model's, or else None."""
    try:
        to_json(clone(estimator), [])  # A model file holds only manifit's own estimators.
    except (InputError, RuntimeError, TypeError):  # scikit-learn cannot clone every estimator.
        return None
    *steps, last = estimator if isinstance(estimator, Pipeline) else [estimator]
    if registry.name_of(type(last)) == "TableModel" or is_classifier(last) == (
        plan.classes is None
    ):
        return None
    if not steps:
        return Recipe(last, usual_encoding(last, plan))
    if not isinstance(steps[0], TableEncoder):
        steps.insert(0, plan.new_encoder(SCALED))
    return Recipe(last, steps[0] if len(steps) == 1 else make_pipeline(*steps))


def usual_encoding(estimator: Any, plan: FoldPlan) -> Any:
    """Return the encoding for an estimator that has none. A blend's members have their own."""
    if not isinstance(model := inner_of(estimator), BoostedTrees):
        return Pipeline([("step_1", "passthrough")]) if isinstance(model, Blend) else SCALED
    if not model.types:
        return FOR_TREES
    return plan.new_encoder(FOR_TREES).set_params(types=plan.kinds | model.types)
