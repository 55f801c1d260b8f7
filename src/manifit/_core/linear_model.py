"""Prediction from ``coef_`` and ``intercept_``, which every linear model shares."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from manifit._core.arrays import Array, MatrixLike
from manifit._core.products import scores as block_scores
from manifit._core.rows import Rows
from manifit._core.threads import use_threads
from manifit._core.validation import check_new_rows


class LinearModel(BaseEstimator):
    """A model whose scores are ``X @ coef_.T + intercept_``."""

    coef_: Array
    intercept_: Any
    n_jobs: int | None

    def _scores(self, X: MatrixLike) -> Array:
        """In float64, with a column for each output."""
        with use_threads(self.n_jobs):
            rows = Rows(check_new_rows(X, self))
            coef = np.atleast_2d(self.coef_)
            return rows.stack(lambda block: block_scores(block.X, coef).T + self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class ScoreRegressor(RegressorMixin, LinearModel):
    """Predicts its scores."""

    def predict(self, X: MatrixLike) -> Array:
        """The predicted targets."""
        scores = self._scores(X)
        return scores[:, 0] if self.coef_.ndim == 1 else scores

    def _set_coefficients(self, coef: Array, intercept: Array, y: Array) -> None:
        """Store a row for each output, without that dimension if ``y`` has none."""
        self.coef_, self.intercept_ = (coef[0], intercept[0]) if y.ndim == 1 else (coef, intercept)


class ScoreClassifier(ClassifierMixin, LinearModel):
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
