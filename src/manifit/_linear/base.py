"""Prediction from ``coef_`` and ``intercept_``, which every linear model shares."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor

from manifit._core.arrays import Array, MatrixLike
from manifit._core.errors import InputError
from manifit._core.rows import Rows
from manifit._core.threads import use_threads
from manifit._core.validation import check_new_rows
from manifit._linear.summary import Summary
from manifit._optim.objective import block_scores


class LinearModel(BaseEstimator):
    """A model whose scores are ``X @ coef_.T + intercept_``."""

    coef_: Array
    intercept_: Any
    n_jobs: int | None

    def _scores(self, X: MatrixLike) -> Array:
        """In float64, with a column for each output."""
        with use_threads(self.n_jobs):
            rows = Rows(check_new_rows(X, self))
            model = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
            return rows.stack(lambda block: block_scores(block, *model).T)

    def summary(self, *args: Any, **options: Any) -> Summary:
        """Only a fit with no penalty has p-values. Any other raises an error that says why."""
        raise self._no_summary()

    def _no_summary(self) -> InputError:
        return InputError(f"this {type(self).__name__} gives no p-values: {self._why_no_summary()}")

    def _why_no_summary(self) -> str:
        plain = (
            "LinearRegression (--model linear)"
            if is_regressor(self)
            else "penalty=None (--penalty none)"
        )
        return (
            "a penalty or a constraint biases the coefficients, so the usual tests do not hold;"
            f" fit with {plain} for inference"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(RegressorMixin, LinearModel):
    """Predicts its scores."""

    def predict(self, X: MatrixLike) -> Array:
        """The predicted targets."""
        scores = self._scores(X)
        return scores[:, 0] if self.coef_.ndim == 1 else scores

    def _set_coefficients(self, coef: Array, intercept: Array, y: Array) -> None:
        """Store a row for each output, without that dimension if ``y`` has none."""
        self.coef_, self.intercept_ = (coef[0], intercept[0]) if y.ndim == 1 else (coef, intercept)


class LinearClassifier(ClassifierMixin, LinearModel):
    """Predicts the class with the highest score; of two classes, the second if it is positive."""

    classes_: Array

    def decision_function(self, X: MatrixLike) -> Array:
        """A score for each class, or for two classes that of the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: MatrixLike) -> Array:
        """The predicted classes."""
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]
