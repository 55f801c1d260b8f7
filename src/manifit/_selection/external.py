"""A caller's own estimator, which is judged on the same folds as manifit's."""

from copy import deepcopy
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from manifit._core.candidate import SCALED
from manifit._core.predictions import Predictions
from manifit._core.validation import check_matrix
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._selection.plan import FoldPlan


class ExternalEstimator(NamedTuple):
    """``X`` has the rows with a target, in the caller's own kind of frame or matrix."""

    estimator: Any
    X: Any

    def on_fold(self, plan: FoldPlan, fold: int) -> tuple[Predictions, str]:
        """Return a fold's predictions, and a note if the estimator needed encoded features.

        Some estimators want a frame's categories and missing values, and others refuse them. Only
        trying tells which.
        """
        train, test = plan.splits[fold]
        y, weight = plan.truth.at(train).rates()
        weights = weights_for(self.estimator, None if weight is None else weight / weight.mean())
        note = (
            "" if weights or weight is None else "was fitted without weights, since it takes none"
        )

        def predictions(X_train: Any, X_test: Any) -> Predictions:
            return plan.predictions(_fresh(self.estimator).fit(X_train, y, **weights), X_test)

        try:
            return predictions(_safe_indexing(self.X, train), _safe_indexing(self.X, test)), note
        except Exception as error:
            refusal = _in_one_line(error)
        encoded = plan.encoded(fold, SCALED)
        try:
            found = predictions(check_matrix(encoded.train), check_matrix(encoded.test))
        except Exception as error:
            raise InputError(refusal) from error
        given = f"was given encoded features, since it refused the table ({refusal})"
        return found, "; it ".join(filter(None, [given, note]))


def weights_for(estimator: Any, weight: Array | None) -> dict[str, Any]:
    """Return the argument of ``fit`` that gives weights to a last step, if it takes any."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    if weight is None or not has_fit_parameter(estimator, "sample_weight"):
        return {}
    return {f"{prefix}sample_weight": weight}


def _fresh(estimator: Any) -> Any:
    try:
        return clone(estimator)
    except RuntimeError:  # scikit-learn cannot clone a CatBoost model that has `cat_features`.
        return deepcopy(estimator)


def _in_one_line(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"
