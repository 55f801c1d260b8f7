"""A model of a target's logarithm, for a metric that counts errors in proportion."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from manifit._core.charts import Figure
from manifit._core.estimator import Estimator
from manifit._core.predictions import weighted
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.supervised import Regressor
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.errors import InputError

_LARGEST_LOG = 700.0  # Its exponential is still finite.


class LogTargetRegressor(Regressor, Estimator):
    """Fit ``estimator`` to ``log(y + shift)``, and predict y. The fitted one is ``estimator_``.

    A quantile of the logarithm is the logarithm of that quantile. That is not so of a mean, for
    which a model takes a loss with a log link.
    """

    _stored = stored("estimator_")

    def __init__(self, estimator: Any = None, shift: float = 0.0) -> None:
        self.estimator = estimator
        self.shift = shift

    def logs(self, y: ArrayLike) -> Array:
        """Return the target that the inner estimator takes."""
        values = np.asarray(y, float)
        if not (shifted := values + self.shift).min() > 0:
            fault = f"the target goes down to {values.min():g}"
            raise InputError(
                f"{fault}, and this model takes its logarithm; compare the models anew"
            )
        return np.log(shifted)

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: Any = None) -> Self:
        """Fit a copy of the estimator."""
        self.estimator_ = clone(self.estimator).fit(X, self.logs(y), **weighted(sample_weight))
        return self

    def from_logs(self, logs: Array) -> Array:
        """Return the predictions that the inner estimator's stand for. None is negative."""
        return (np.exp(np.minimum(logs, _LARGEST_LOG, dtype=float)) - self.shift).clip(0)

    def predict(self, X: MatrixLike) -> Array:
        """Predict the target."""
        check_is_fitted(self)
        return self.from_logs(self.estimator_.predict(X))

    def _findings(self) -> list[str]:
        return self.estimator_._findings()

    def _figure(self) -> Figure | None:
        return self.estimator_._figure()


def inner_of(model: Any) -> Any:
    """Return the estimator that does the work of a model, which is usually the model itself."""
    if not isinstance(model, LogTargetRegressor):
        return model
    return getattr(model, "estimator_", model.estimator)
