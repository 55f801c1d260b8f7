"""The blend's row of the leaderboard, from its members' predictions on the same folds."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from manifit._core.predictions import Predictions
from manifit._core.registry import BLEND
from manifit._runtime.arrays import Array
from manifit._runtime.clock import working_time
from manifit._runtime.threads import parallel_map
from manifit._selection.blend.encoder import BlendEncoder
from manifit._selection.blend.estimators import BlendClassifier, BlendRegressor
from manifit._selection.blend.weights import blend_weights, held_out_errors
from manifit._selection.plan import FoldPlan, pipeline_of
from manifit._selection.trials import Trial


def blend_trial(members: Sequence[Trial], plan: FoldPlan) -> Trial:
    """Score each fold with weights from the other folds, or with time from the earlier ones."""
    began, folds, rows = working_time(), plan.fold_numbers(), members[0]._rows
    outputs, errors = _outputs_and_errors(members, plan)
    blended, forward = (
        np.empty(outputs.shape[1:]),
        plan.grouping is not None and plan.grouping.is_time,
    )
    for fold in range(len(plan.splits)):
        weights = blend_weights(errors[folds < fold if forward else folds != fold])
        blended[folds == fold] = np.tensordot(weights, outputs[:, folds == fold], 1)
    if plan.classes is None:
        found = Predictions(blended)
    else:
        found = Predictions.of_probabilities(blended, plan.classes)
    own = (folds == fold for fold in range(len(plan.splits)))
    scores = np.array([plan.scorer(plan.y[rows[tested]], found.at(tested)) for tested in own])
    last = _pipeline(members, weights, lambda member: member._last, plan)
    seconds = sum(member.seconds for member in members) + working_time() - began
    return Trial(BLEND, scores, seconds, rows, found, last)


def final_blend(members: Sequence[Trial], plan: FoldPlan, refit: Callable[[str], Any]) -> Pipeline:
    """Weigh the members on all the folds, and ``refit`` to all the rows those that count."""
    weights = blend_weights(_outputs_and_errors(members, plan)[1])
    used = [member.name for member, weight in zip(members, weights, strict=True) if weight][::-1]
    models = parallel_map(refit, used) if plan.is_small() else map(refit, used)
    fitted = dict(zip(used, models, strict=True))
    return _pipeline(members, weights, lambda member: fitted[member.name], plan)


def _outputs_and_errors(members: Sequence[Trial], plan: FoldPlan) -> tuple[Array, Array]:
    field = "predicted" if plan.classes is None else "probabilities"
    outputs = [getattr(member._predictions, field) for member in members]
    return np.array(outputs), held_out_errors(outputs, plan.y[members[0]._rows], plan.classes)


def _pipeline(
    members: Sequence[Trial], weights: Array, fitted: Callable[[Trial], Pipeline], plan: FoldPlan
) -> Pipeline:
    """Return a blend in the two steps that every model of a comparison has."""
    models = {m.name: fitted(m) for m, weight in zip(members, weights, strict=True) if weight}
    kind = BlendRegressor if plan.classes is None else BlendClassifier
    encoder = BlendEncoder.of_fitted({name: model[0] for name, model in models.items()})
    estimators = {name: model[1] for name, model in models.items()}
    return pipeline_of(encoder, kind._of_fitted(estimators, weights[weights > 0].tolist()))
