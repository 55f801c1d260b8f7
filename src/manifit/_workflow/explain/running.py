"""A model's raw scores along some walks, where they can be updated from step to step.

Those of a linear model and of a kernel machine come before any link, and those of a network are the
sums of its first layer. The model's own methods then turn them into its outputs.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from manifit._core.linear_model import LinearModel
from manifit._neural.mlp.supervised import SupervisedNetwork
from manifit._neural.outputs import outputs_from_sums
from manifit._runtime.arrays import Array
from manifit._svm.centres.basis import Basis
from manifit._svm.centres.estimators import CentreMachine
from manifit._workflow.explain.moves import ColumnFeatures, Moves, RunningKernel, RunningSums

RawScores = Callable[[Array, Moves], Array]


def running_scores(
    model: Any, background: Array, owners: Array, width: int
) -> tuple[Any, RawScores] | None:
    """Return a copy of the model that takes raw scores in place of rows, and what gives those.

    Any other kind of model gets None, and must be evaluated on the mixed rows.
    """
    head, features = copy(model), ColumnFeatures.of(owners, width)
    if isinstance(model, LinearModel):
        head._scores = lambda sums: sums + model.intercept_
        return head, RunningSums(background, features, np.atleast_2d(model.coef_).T).after
    if isinstance(model, SupervisedNetwork):
        head._outputs = lambda sums: outputs_from_sums(sums, model._weights, model._activations)
        return head, RunningSums(background, features, model.coefs_[0]).after
    if isinstance(model, CentreMachine) and (
        scores := _kernel_scores(model, background, owners, width)
    ):
        head._scores = lambda sums: sums + model.intercept_
        return head, scores
    return None


def _kernel_scores(
    model: CentreMachine, background: Array, owners: Array, width: int
) -> RawScores | None:
    if sparse.issparse(model.centres_) or not len(model.centres_):
        return None
    basis = Basis(model.centres_, model.scales_, model.pieces_)
    reference, centres = basis._scaled(background), basis._points
    if not RunningKernel.suits(reference, width, centres):
        return None
    owners = np.append(owners, owners[model.pieces_.columns]) if model.pieces_ else owners
    of_centres, of_features = np.split(model.feature_coef_, [basis.count])
    curved = RunningKernel(reference, owners, width, centres, of_centres)
    if not len(of_features):
        return lambda rows, moves: curved.after(basis._scaled(rows), moves)
    linear = RunningSums(reference, ColumnFeatures.of(owners, width), of_features)

    def scores(rows: Array, moves: Moves) -> Array:
        scaled = basis._scaled(rows)
        return curved.after(scaled, moves) + linear.after(scaled, moves)

    return scores
