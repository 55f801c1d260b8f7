"""The blend's row of the leaderboard, from its members' predictions on the same folds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from manifit._core.predictions import Predictions
from manifit._core.registry import BLEND
from manifit._runtime.arrays import Array
from manifit._runtime.clock import working_time
from manifit._runtime.threads import parallel_map
from manifit._selection.blend.encoder import BlendEncoder
from manifit._selection.blend.errors import BlendErrors
from manifit._selection.blend.estimators import BlendClassifier, BlendRegressor
from manifit._selection.plan import FoldPlan, pipeline_of
from manifit._selection.trials import Trial


def blend_trial(members: Sequence[Trial], plan: FoldPlan) -> Trial:
    """Score each fold with weights from the other folds, or with time from the earlier ones.

    A lone fold takes its weights from its own rows. A few weights on thousands of rows flatter its
    error by under a thousandth.
    """
    began, folds, rows = working_time(), plan.fold_numbers(), members[0]._rows
    outputs, errors = _outputs_and_errors(members, plan)
    blended, models = np.empty(outputs.shape[1:]), []
    for fold in range(len(plan.splits)):
        weights = errors.weights(plan.rows_beside(fold))
        blended[folds == fold] = np.tensordot(weights, outputs[:, folds == fold], 1)
        models.append(_pipeline({m.name: m._models[fold] for m in members}, weights, plan))
    found = Predictions.of_blended_output(blended, plan.classes)
    seconds = sum(member.seconds for member in members) + working_time() - began
    return Trial(BLEND, plan.scores(found), seconds, rows, found, models)


def final_blend(members: Sequence[Trial], plan: FoldPlan, refit: Callable[[str], Any]) -> Pipeline:
    """Weigh the members on all the folds, and ``refit`` to all the rows those that count."""
    weights = _outputs_and_errors(members, plan)[1].weights()
    used = [member.name for member, weight in zip(members, weights, strict=True) if weight]
    models = parallel_map(refit, used) if plan.is_small() else map(refit, used)
    fitted = dict(zip(used, models, strict=True))
    return _pipeline(fitted, weights[weights > 0], plan)


def _outputs_and_errors(members: Sequence[Trial], plan: FoldPlan) -> tuple[Array, BlendErrors]:
    found = [member._predictions for member in members]
    outputs = np.array([own.blended_output() for own in found])
    return outputs, BlendErrors.of(plan.metric, plan.tested, found)


def _pipeline(members: Mapping[str, Pipeline], weights: Array, plan: FoldPlan) -> Pipeline:
    """Return a blend in the two steps that every model of a comparison has."""
    models = {name: members[name] for name, weight in zip(members, weights, strict=True) if weight}
    kind = BlendRegressor if plan.classes is None else BlendClassifier
    encoder = BlendEncoder.of_fitted({name: model[0] for name, model in models.items()})
    estimators = {name: model[1] for name, model in models.items()}
    return pipeline_of(encoder, kind._of_fitted(estimators, weights[weights > 0].tolist()))
