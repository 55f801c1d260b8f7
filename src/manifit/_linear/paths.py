"""The coefficients of the lasso and the elastic net for a whole range of penalties."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.certificate import certify
from manifit._core.docstrings import shared_docs
from manifit._core.linear_model import LINEAR_DOCS
from manifit._core.sources import regression_rows
from manifit._core.validation import check_matrix, check_number
from manifit._linear.elastic_net import REMEDY, ElasticNet
from manifit._linear.parameters import check_factors, check_numbers
from manifit._optim.design import Design
from manifit._optim.elastic_net import ElasticNetProblem
from manifit._optim.penalties import Penalty
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.threads import use_threads


def alpha_grid(
    alphas: Any,
    eps: float,
    problem: ElasticNetProblem,
    l1_ratio: float,
    factors: Array,
    positive: bool,
) -> Array:
    """Return the alphas in descending order.

    If ``alphas`` is a number, that many fall evenly on a log scale, from the least alpha that
    leaves no coefficient down to ``eps`` times that.
    """
    if not isinstance(alphas, Integral):
        return np.sort(check_numbers("alphas", alphas))[::-1]
    check_number("alphas", alphas, 1, integer=True)
    check_number("eps", eps, 0, above=True)
    if l1_ratio == 0:
        raise InputError("with l1_ratio=0 no alpha is the largest; list the alphas, or use RidgeCV")
    if (largest := problem.largest_l1(factors, positive) / l1_ratio) == 0:
        # No column is correlated with y, so every alpha gives the same fit.
        return np.full(int(alphas), 1e-15)
    return np.geomspace(largest, largest * eps, int(alphas))


@shared_docs(LINEAR_DOCS, ElasticNet, ElasticNet.fit)
def enet_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: ArrayLike | None = None,
    verbose: bool = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    tol: float = 1e-6,
    max_iter: int = 1000,
    sample_weight: ArrayLike | None = None,
    penalty_factor: Any = None,
    selection: str = "cyclic",
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> tuple[Any, ...]:
    """Solve :class:`ElasticNet` for many alphas, each starting from the last one's answer.

    As in scikit-learn there is no intercept, so centre X and y first if you want one.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The target.
    l1_ratio : float, default=0.5
        The L1 part's share of the penalty, from 0 to 1. A share of 0 needs a list of ``alphas``.
    n_alphas : int, default=100
        The number of alphas, if ``alphas`` is None.
    alphas : array-like or int, default=None
        The alphas, or their number. A number gives an even grid on a log scale, from the least
        alpha that leaves no coefficient down to ``eps`` times that.
    Xy : array-like, default=None
        Accepted from scikit-learn code, with no effect.
    coef_init : array-like of shape (n_features,), default=None
        The coefficients to start from. None means zeros.
    verbose : int or bool, default=False
        Accepted from scikit-learn code, with no effect.
    return_n_iter : bool, default=False
        Whether to return the numbers of iterations too.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        The alphas, in descending order.
    coefs : ndarray of shape (n_features, n_alphas)
        The coefficients at each alpha.
    dual_gaps : ndarray of shape (n_alphas,)
        The duality gap at each alpha, in the objective's units.
    n_iters : list of int
        The iterations at each alpha. They are returned only with ``return_n_iter=True``.

    References
    ----------
    Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for generalized linear
    models via coordinate descent. Journal of Statistical Software, 33(1), 1-22.

    Examples
    --------
    >>> from manifit import enet_path
    >>> alphas, coefs, gaps = enet_path([[-1], [1]], [-2, 2], alphas=[1, 2, 4])
    >>> alphas, coefs.round(9)
    (array([4., 2., 1.]), array([[0. , 0.5, 1. ]]))
    """
    check_number("l1_ratio", l1_ratio, 0, 1)
    check_number("tol", tol)
    check_number("max_iter", max_iter, integer=True)
    with use_threads(n_jobs):
        rows, flat = regression_rows(X, y, sample_weight, None)
        if rows.n_outputs > 1:
            raise InputError(f"a path is for one target, not {rows.n_outputs}; pass each in turn")
        start = None if coef_init is None else check_matrix([coef_init], name="coef_init")[0]
        if start is not None and len(start) != rows.n_columns:
            raise InputError(
                f"coef_init has {len(start)} values, but X has {rows.n_columns} columns"
            )
        problem = ElasticNetProblem(Design(rows, False))
        factors = check_factors(penalty_factor, rows.n_columns, X)
        alphas = n_alphas if alphas is None else alphas
        grid = alpha_grid(alphas, eps, problem, l1_ratio, factors, positive)
        penalties = [Penalty.mixed(alpha, l1_ratio, factors, positive) for alpha in grid]
        coefs, gaps, n_iter = problem.path(penalties, start, tol, max_iter)
    certify("the path", "duality gap", gaps.max(), tol, n_iter[gaps.argmax()], REMEDY)
    found = grid, coefs.T if flat else coefs.T[None], gaps * problem.baseline
    return (*found, n_iter) if return_n_iter else found


@shared_docs(enet_path)
def lasso_path(X: MatrixLike, y: ArrayLike, **options: Any) -> tuple[Any, ...]:
    """Solve :class:`Lasso` for many alphas. It is :func:`enet_path` with ``l1_ratio=1``.

    As in scikit-learn there is no intercept, so centre X and y first if you want one.

    Parameters
    ----------
    **options : dict
        Any keyword of :func:`enet_path` but ``l1_ratio``, such as ``alphas`` or ``positive``.

    References
    ----------
    Tibshirani, R. (1996). Regression shrinkage and selection via the lasso. Journal of the Royal
    Statistical Society B, 58(1), 267-288.

    Osborne, M. R., Presnell, B. and Turlach, B. A. (2000). A new approach to variable selection in
    least squares problems. IMA Journal of Numerical Analysis, 20(3), 389-403.

    Examples
    --------
    >>> from manifit import lasso_path
    >>> alphas, coefs, gaps = lasso_path([[-1], [1]], [-2, 2], alphas=[0.5, 1, 2])
    >>> alphas, coefs.round(9)
    (array([2. , 1. , 0.5]), array([[0. , 1. , 1.5]]))
    """
    return enet_path(X, y, l1_ratio=1.0, **options)
