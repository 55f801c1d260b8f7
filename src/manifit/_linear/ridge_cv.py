"""Ridge regression, with its penalty chosen by cross-validation."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from manifit._core.docstrings import shared_docs
from manifit._core.folds import Fold, make_folds, score_fold
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_matrix, check_targets, check_weights
from manifit._graph.copies import originals_of
from manifit._linear.base import CROSS_VALIDATION_DOCS
from manifit._linear.parameters import check_factors, check_numbers, check_scoring
from manifit._linear.ridge import Ridge, RidgeRegressor
from manifit._optim.design import Design
from manifit._optim.ridge import RidgeSolver, ridge_solver
from manifit._rows.rows import HeldRows
from manifit._runtime.arrays import Array, Matrix, MatrixLike
from manifit._runtime.errors import InputError
from manifit._runtime.threads import use_threads

_MAX_LEFT_OUT = 15_000  # the side of the largest matrix that leave-one-out will decompose


@shared_docs(CROSS_VALIDATION_DOCS, Ridge)
class RidgeCV(RidgeRegressor):
    """:class:`Ridge`, with the best of several alphas, by default by exact leave-one-out error.

    One decomposition gives every row's left-out error at every alpha. That limits the smaller side
    of X to 15,000; beyond that, pass ``cv``. The best alpha is then fitted to all the rows.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The alphas to try. For leave-one-out they must be above zero.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. None means minus the squared error or, with ``cv``, R².
    cv : int, splitter or list of (train, test), default=None
        The folds, or their number. None leaves out each row in turn. Where many rows are copies,
        each is left out with its original, unless you give the folds.
    gcv_mode : str, default=None
        Accepted from scikit-learn code, with no effect.
    store_cv_results : bool, default=False
        Whether to keep ``cv_results_``. It needs ``cv=None``.
    alpha_per_target : bool, default=False
        Whether each of several targets gets its own alpha.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_outputs,)
        The chosen alpha, or with ``alpha_per_target`` each target's.
    best_score_ : float or ndarray of shape (n_outputs,)
        The score at that alpha.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_outputs, n_alphas)
        Each row's weighted left-out squared error or, with ``scoring``, its left-out prediction.
        It is set only with ``store_cv_results=True``.
    coef_, intercept_
    certificate_ : Certificate
        How far the final fit is from the optimum, against a tolerance of 1e-6.
    n_features_in_, feature_names_in_

    References
    ----------
    Rifkin, R. M. and Lippert, R. A. (2007). Notes on regularized least squares. Technical report
    MIT-CSAIL-TR-2007-025.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from manifit import RidgeCV
    >>> RidgeCV([0.001, 0.01, 0.1, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    _stored = stored("coef_", "intercept_", "alpha_", "best_score_", "cv_results_", "certificate_")
    _reported = ("alpha_",)

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        penalty_factor: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.penalty_factor = penalty_factor
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Choose alpha by cross-validation, and fit all the rows with it."""
        leave_one_out = self.cv is None
        alphas = check_numbers("alphas", self.alphas, above=leave_one_out)
        if self.store_cv_results and not leave_one_out:
            raise InputError("store_cv_results is for leave-one-out; leave cv as None")
        if params and leave_one_out:
            raise InputError(f"{min(params)}= needs folds to go to; pass a splitter as cv")
        with use_threads(self.n_jobs):
            X = check_matrix(X, self, min_rows=2)
            y = check_targets(y, X.shape[0], self)
            rows = HeldRows(X, y.reshape(len(y), -1), check_weights(sample_weight, len(y)))
            factors = check_factors(self.penalty_factor, X.shape[1], self)
            if leave_one_out and min(X.shape) > _MAX_LEFT_OUT:
                raise InputError(
                    f"leaving each row out needs a matrix with {min(X.shape):,} rows and columns, "
                    "which is too large; pass cv=5"
                )
            solver = ridge_solver(Design(rows, self.fit_intercept), factors, factored=leave_one_out)
            if leave_one_out:
                residuals = self._left_out_residuals(solver, rows, y, factors, alphas)
                scores = self._left_out_scores(residuals, y, rows.weight)
            else:
                folds = make_folds(self.cv, X, y, rows.weight, params, find_originals=originals_of)
                by_fold = [self._fold_scores(rows, y, factors, alphas, fold) for fold in folds]
                scores = np.mean(by_fold, axis=0)
            best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=1)
            self._record(self._solve(solver, alphas[best]), y.ndim == 1)
        best_scores = scores[np.arange(len(scores)), best]
        self.alpha_ = alphas[best] if len(best) > 1 else float(alphas[best[0]])
        self.best_score_ = best_scores if len(best) > 1 else float(best_scores[0])
        return self

    def _left_out_residuals(
        self, solver: RidgeSolver, rows: HeldRows, y: Array, factors: Array, alphas: Array
    ) -> Array:
        """Return each row's residuals from the fits without it, and without its copies."""
        if (originals := originals_of(rows.whole, y, rows.weight)) is None:
            return solver.left_out_residuals(alphas)
        first, inverse = np.unique(originals, return_inverse=True)
        targets, weight = y[first].reshape(len(first), -1), np.bincount(inverse, rows.weight)
        design = Design(HeldRows(rows.whole[first], targets, weight), self.fit_intercept)
        return ridge_solver(design, factors, factored=True).left_out_residuals(alphas)[inverse]

    def _left_out_scores(self, residuals: Array, y: Array, weight: Array) -> Array:
        """Return each alpha's score, in one row for all the targets or in a row for each."""
        if self.scoring is None:
            results = np.square(residuals, out=residuals)
            results *= weight[:, None, None]
            scores = -results.mean(axis=0)
            if not self.alpha_per_target:
                scores = scores.mean(axis=0, keepdims=True)
        else:
            results = y.reshape(len(y), -1, 1) - residuals
            scores = self._score_predictions(results, y, weight, self.scoring)
        if self.store_cv_results:
            self.cv_results_ = results[:, 0] if y.ndim == 1 else results
        return scores

    def _fold_scores(
        self, rows: HeldRows, y: Array, factors: Array, alphas: Array, fold: Fold
    ) -> Array:
        """Return each alpha's score on one fold, laid out as by ``_left_out_scores``."""
        solver = ridge_solver(Design(rows.weighted(fold.weight), self.fit_intercept), factors)
        fits = [self._solve(solver, np.array([alpha])) for alpha in alphas]
        X: Matrix = rows.whole[fold.test]
        predicted = np.stack([X @ fit.coef.T + fit.intercept for fit in fits], axis=-1)
        scoring = self.scoring or "r2"
        return self._score_predictions(predicted, y[fold.test], rows.weight[fold.test], scoring)

    def _score_predictions(self, predicted: Array, y: Array, weight: Array, scoring: Any) -> Array:
        """Return the scores of predictions whose shape is (rows, outputs, alphas)."""
        scorer = check_scoring(scoring)
        by_alpha = np.moveaxis(predicted, -1, 0).reshape(-1, *y.shape)

        def scores(predictions: Array, truth: Array) -> list[float]:
            return [score_fold(scorer, _Identity(), p, truth, weight) for p in predictions]

        if self.alpha_per_target and y.ndim > 1:
            return np.array([scores(by_alpha[:, :, k], y[:, k]) for k in range(y.shape[1])])
        return np.array([scores(by_alpha, y)])


class _Identity(RegressorMixin, BaseEstimator):
    """A model that predicts its input, so that a scorer can judge predictions already made."""

    def predict(self, X: Array) -> Array:
        return X
