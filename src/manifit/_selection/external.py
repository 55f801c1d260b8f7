"""A caller's own estimator, which is judged on the same folds as manifit's."""

from copy import deepcopy
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.utils import _safe_indexing

from manifit._core.candidate import SCALED
from manifit._core.predictions import Predictions
from manifit._core.validation import check_matrix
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

        def predictions(X_train: Any, X_test: Any) -> Predictions:
            return plan.predictions(_fresh(self.estimator).fit(X_train, plan.y[train]), X_test)

        try:
            return predictions(_safe_indexing(self.X, train), _safe_indexing(self.X, test)), ""
        except Exception as error:
            refusal = _in_one_line(error)
        encoded = plan.encoded(fold, SCALED)
        try:
            found = predictions(check_matrix(encoded.train), check_matrix(encoded.test))
        except Exception as error:
            raise InputError(refusal) from error
        return found, f"was given encoded features, since it refused the table ({refusal})"


def _fresh(estimator: Any) -> Any:
    try:
        return clone(estimator)
    except RuntimeError:  # scikit-learn cannot clone a CatBoost model that has `cat_features`.
        return deepcopy(estimator)


def _in_one_line(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"
