"""Prediction from ``coef_`` and ``intercept_``, which every linear model shares."""

from typing import Any

import numpy as np

from manifit._core.charts import Figure
from manifit._core.docstrings import shared_docs
from manifit._core.estimator import Estimator
from manifit._core.lazy import row_by_row
from manifit._core.model_charts import coefficients_chart
from manifit._core.supervised import Classifier, Regressor
from manifit._core.validation import check_new_rows
from manifit._rows.products import scores as block_scores
from manifit._rows.rows import HeldRows
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.threads import use_threads

# What the docstrings of the linear models share.
LINEAR_DOCS = """
Parameters
----------
positive : bool, default=False
    Whether to forbid negative coefficients.
warm_start : bool, default=False
    Whether to start from the last fit's coefficients.
copy_X : bool, default=True
    Accepted from scikit-learn code, with no effect: X is never changed.
solver : str, default="auto"
    Accepted from scikit-learn code, with no effect: the solver follows from the data.
selection : str, default="cyclic"
    Accepted from scikit-learn code, with no effect.
random_state : int, RandomState or Generator, default=None
    Accepted from scikit-learn code, with no effect.
verbose : int or bool, default=0
    Accepted from scikit-learn code, with no effect.
precompute : bool, str or array-like, default="auto"
    Accepted from scikit-learn code, with no effect.
eps : float, default=1e-3
    The smallest alpha of an automatic grid, as a share of the largest.
intercept_scaling : float, default=1.0
    Accepted from scikit-learn code, with no effect.

Attributes
----------
coef_ : ndarray of shape (n_features,)
    The coefficients w.
intercept_ : float
    The intercept b.
"""


class LinearModel(Estimator):
    """A model whose scores are ``X @ coef_.T + intercept_``."""

    coef_: Array
    intercept_: Any
    n_jobs: int | None

    def _scores(self, X: MatrixLike) -> Array:
        """Return the scores in float64, with a column for each output."""
        with use_threads(self.n_jobs):
            rows = HeldRows(check_new_rows(X, self))
            coef = np.atleast_2d(self.coef_)
            return rows.stack(lambda block: block_scores(block.X, coef).T + self.intercept_)

    def _figure(self) -> Figure:
        return coefficients_chart(self)


@shared_docs()
class ScoreRegressor(Regressor, LinearModel):
    """A linear model that predicts its scores."""

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Return the predicted targets, ``X @ coef_.T + intercept_``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, with a column for each target if ``coef_`` has a row for each.
        """
        scores = self._scores(X)
        return scores[:, 0] if self.coef_.ndim == 1 else scores

    def _set_coefficients(self, coef: Array, intercept: Array, flat: bool) -> None:
        """Store a row for each output, without that dimension if the target was ``flat``."""
        self.coef_ = coef[0] if flat else coef
        self.intercept_ = intercept[0] if flat else intercept


@shared_docs()
class ScoreClassifier(Classifier, LinearModel):
    """A linear model that predicts the class with the highest score."""

    classes_: Array

    @row_by_row
    def decision_function(self, X: MatrixLike) -> Array:
        """Return the scores, ``X @ coef_.T + intercept_``."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Return the class with the highest score."""
        scores = self.decision_function(X)
        positions = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[positions]
