"""The lasso and the elastic net, with their penalties chosen by cross-validation."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.certificate import certify
from manifit._core.charts import Figure
from manifit._core.docstrings import shared_docs
from manifit._core.folds import Fold, make_folds
from manifit._core.linear_model import LINEAR_DOCS
from manifit._core.model_charts import penalty_choice_chart
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import check_matrix, check_one_target, check_weights
from manifit._graph.copies import originals_of
from manifit._linear.base import CROSS_VALIDATION_DOCS
from manifit._linear.elastic_net import ElasticNet, SparseRegressor
from manifit._linear.parameters import check_factors, check_numbers, check_stopping
from manifit._linear.paths import alpha_grid
from manifit._optim.design import Design
from manifit._optim.elastic_net import ElasticNetProblem
from manifit._optim.objective import block_scores
from manifit._optim.penalties import Penalty
from manifit._rows.rows import Block, HeldRows
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.threads import parallel_map, use_threads


@shared_docs(CROSS_VALIDATION_DOCS, LINEAR_DOCS, ElasticNet)
class ElasticNetCV(SparseRegressor):
    """:class:`ElasticNet`, with the alpha and ``l1_ratio`` of least cross-validated squared error.

    Each fold is solved along a path of falling alphas. The best penalty is then fitted to all the
    rows, and the coefficients and the certificate are those of that final fit.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
        The L1 part's share of the penalty, from 0 to 1, or several shares to choose among. A share
        of 0 needs a list of ``alphas``.
    alphas : int or array-like, default=100
        The alphas to try, or their number. A number gives an even grid on a log scale, from the
        least alpha that leaves no coefficient down to ``eps`` times that.
    cv : int, splitter or list of (train, test), default=None
        The folds, or their number. None means 5 folds, which are not shuffled. Where many rows
        are copies, each shares a fold with its original, unless you give the folds.

    Attributes
    ----------
    alpha_ : float
        The chosen alpha.
    l1_ratio_ : float
        The chosen share of L1.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
        The alphas that were tried, in descending order. An automatic grid differs for each share.
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
        The mean squared error of each penalty on each fold's test rows.
    coef_, intercept_
    dual_gap_ : float
        The final fit's duality gap, in the objective's units.
    n_iter_ : int
        The number of iterations in the final fit.
    certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Zou, H. and Hastie, T. (2005). Regularization and variable selection via the elastic net.
    Journal of the Royal Statistical Society B, 67(2), 301-320.

    Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for generalized linear
    models via coordinate descent. Journal of Statistical Software, 33(1), 1-22.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from manifit import ElasticNetCV
    >>> model = ElasticNetCV(l1_ratio=[0.5, 0.99], alphas=20).fit(*load_diabetes(return_X_y=True))
    >>> model.l1_ratio_, model.mse_path_.shape
    (0.99, (2, 20, 5))
    """

    _stored = SparseRegressor._stored | stored("alpha_", "l1_ratio_", "alphas_", "mse_path_")
    _reported = ("alpha_", "l1_ratio_")

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_factor = penalty_factor

    @all_or_nothing
    def fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Choose the penalty by cross-validation, and fit all the rows with it.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
            The target.
        """
        check_stopping(self)
        ratios = check_numbers("l1_ratio", self.l1_ratio, 1)
        alphas = 100 if self.alphas is None else self.alphas
        with use_threads(self.n_jobs):
            X = check_matrix(X, self)
            y = check_one_target(y, X.shape[0], self)
            weight = check_weights(sample_weight, len(y))
            factors = check_factors(self.penalty_factor, X.shape[1], self)
            folds = make_folds(self.cv, X, y, weight, params, find_originals=originals_of)
            rows = HeldRows(X, y[:, None], weight)
            whole = ElasticNetProblem(Design(rows, self.fit_intercept))
            grids = np.array(
                [alpha_grid(alphas, self.eps, whole, r, factors, self.positive) for r in ratios]
            )
            paths = [
                [Penalty.mixed(alpha, ratio, factors, self.positive) for alpha in grid]
                for ratio, grid in zip(ratios, grids, strict=True)
            ]
            results = parallel_map(lambda fold: self._try_fold(rows, y, fold, paths), folds)
            errors, gaps = np.stack(results, axis=-1)
            owner, remedy = f"a fold of {type(self).__name__}", "raise max_iter or eps"
            certify(owner, "duality gap", gaps.max(), self.tol, self.max_iter, remedy)
            best_ratio, best_alpha = np.unravel_index(errors.mean(axis=-1).argmin(), grids.shape)
            self._solve(whole.design, True, paths[best_ratio][best_alpha])
        self.alpha_ = float(grids[best_ratio, best_alpha])
        self.l1_ratio_ = float(ratios[best_ratio])
        self.alphas_ = grids if len(ratios) > 1 and isinstance(alphas, Integral) else grids[0]
        self.mse_path_ = np.squeeze(errors)
        return self

    def _try_fold(self, rows: HeldRows, y: Array, fold: Fold, paths: list[list[Penalty]]) -> Array:
        """Return the test rows' mean squared errors, and the gaps, as (2, ratios, alphas)."""
        problem = ElasticNetProblem(Design(rows.weighted(fold.weight), self.fit_intercept))
        held_out = HeldRows(rows.whole[fold.test], y[fold.test], rows.weight[fold.test])
        errors, gaps = [], []
        for penalties in paths:
            coefs, path_gaps, _ = problem.path(penalties, None, self.tol, self.max_iter)
            squares = held_out.reduce(_squared_errors, coefs, problem.intercepts(coefs))
            errors.append(squares / held_out.total_weight)
            gaps.append(path_gaps)
        return np.array([errors, gaps])

    def _figure(self) -> Figure:
        return penalty_choice_chart(self)


def _squared_errors(block: Block, coefs: Array, intercepts: Array) -> Array:
    """Return a block's weighted sum of squared errors, for each row of ``coefs``."""
    return (block_scores(block, coefs, intercepts) - block.y) ** 2 @ block.weight


@shared_docs(ElasticNetCV)
class LassoCV(ElasticNetCV):
    """:class:`Lasso`, with the alpha of least cross-validated squared error.

    It is :class:`ElasticNetCV` with ``l1_ratio=1``. The coefficients and the certificate are those
    of the final fit, to all the rows.

    Parameters
    ----------
    verbose : int or bool, default=False
        Accepted from scikit-learn code, with no effect.

    Attributes
    ----------
    alpha_
    l1_ratio_ : float
        Always 1.
    alphas_ : ndarray of shape (n_alphas,)
        The alphas that were tried, in descending order.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
        The mean squared error of each alpha on each fold's test rows.
    coef_, intercept_, dual_gap_, n_iter_, certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Tibshirani, R. (1996). Regression shrinkage and selection via the lasso. Journal of the Royal
    Statistical Society B, 58(1), 267-288.

    Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for generalized linear
    models via coordinate descent. Journal of Statistical Software, 33(1), 1-22.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from manifit import LassoCV
    >>> round(LassoCV().fit(*load_diabetes(return_X_y=True)).alpha_, 4)
    0.0038
    """

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
    ) -> None:
        super().__init__(
            l1_ratio=1.0,
            eps=eps,
            alphas=alphas,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            tol=tol,
            cv=cv,
            copy_X=copy_X,
            verbose=verbose,
            n_jobs=n_jobs,
            positive=positive,
            random_state=random_state,
            selection=selection,
            penalty_factor=penalty_factor,
        )
