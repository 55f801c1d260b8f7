"""Linear support vector classification and regression."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from manifit._core.docstrings import shared_docs
from manifit._core.labels import class_factors, present_classes
from manifit._core.linear_model import LINEAR_DOCS, ScoreClassifier, ScoreRegressor
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.validation import (
    check_choice,
    check_matrix,
    check_number,
    check_one_target,
    check_weights,
)
from manifit._losses.classification import SquaredHinge
from manifit._optim.design import Design
from manifit._optim.penalties import Penalty
from manifit._optim.proximal_newton import PenalisedLoss
from manifit._rows.rows import HeldRows
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.threads import parallel_map, serial_blas, use_threads
from manifit._svm.linear.crammer_singer import crammer_singer
from manifit._svm.linear.descent import coordinate_descent
from manifit._svm.linear.newton import newton
from manifit._svm.linear.problem import Loss, Solution
from manifit._svm.linear.rows import row_data_of
from manifit._svm.problems import clipped_deviations, weighted_median

_FEW_COLUMNS = 300  # Up to this many, Newton steps are cheap even beside a pass over sparse rows.
_MANY_COLUMNS = 2000  # Past this many, the Hessian is never worth forming.


def _choose_solver(design: Design, tol: float, max_iter: int) -> Callable[[Loss], Solution]:
    """Return the solver that suits this design, as a function of the loss."""
    rows = design.rows
    is_dense = not rows.is_sparse or 8 * rows.n_values > rows.n_rows * rows.n_columns
    if rows.n_columns <= (_MANY_COLUMNS if is_dense else _FEW_COLUMNS):
        _ = design.covariance  # It is cached now, while all the threads are free to compute it.
        return partial(newton, design, tol=tol, max_iter=max_iter)
    return partial(coordinate_descent, design, row_data_of(design), tol=tol, max_iter=max_iter)


def _inlier_share(y: Array, weight: Array) -> float:
    """Return the share of the targets' total deviation that is left when outliers are clipped.

    A far outlier adds a large constant to the objective, which would loosen a relative gap.
    Multiplying the tolerance by this share undoes that.
    """
    y, weight = y[weight > 0], weight[weight > 0]
    total = (weight * abs(y - weighted_median(y, weight))).sum()
    clipped = (weight * abs(clipped_deviations(y, weight))).sum()
    return float(clipped / total) if total else 1.0


def _check_settings(model: Any) -> None:
    """Check the parameters that the two linear machines share."""
    check_number("C", model.C, above=True)
    check_number("tol", model.tol, above=True)
    check_number("max_iter", model.max_iter, integer=True)


def _store_solutions(model: Any, design: Design, solutions: list[Solution], tol: float) -> None:
    """Set the fitted attributes, and warn if any problem has not converged."""
    model.coef_ = np.vstack([solution.coef for solution in solutions])
    offsets = np.hstack([solution.offset for solution in solutions])
    model.intercept_ = offsets - model.coef_ @ design.mean
    model.n_iter_ = max(solution.n_iter for solution in solutions)
    remedy = "scale the columns or lower C"
    if model.n_iter_ == model.max_iter:
        remedy += ", or raise max_iter"
    gap = max(solution.gap for solution in solutions)
    model._set_certificate("duality gap", gap, tol, model.n_iter_, remedy)


@shared_docs(LINEAR_DOCS)
class LinearSVC(ScoreClassifier):
    """Linear support vector classification, for many rows or columns, dense or sparse.

    It minimises ``‖w‖² / 2 + C Σ loss``, where a row's loss grows with how far it falls short of
    its margin.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        The penalty on the coefficients. ``"l1"`` sets many of them to zero, and needs the squared
        hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        Whether a row's shortfall from its margin is squared.
    dual : bool or "auto", default="auto"
        Accepted from scikit-learn code, with no effect.
    tol : float, default=1e-5
        The fit stops when the duality gap is at most this share of the objective.
    C : float, default=1.0
        The factor of the summed loss. A smaller value shrinks the coefficients more.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        ``"ovr"`` fits each class against the rest. ``"crammer_singer"`` fits all the classes in one
        problem, and ignores ``penalty`` and ``loss``.
    class_weight : dict or "balanced", default=None
        A factor for the weight of each class's rows, by label. ``"balanced"`` makes it inversely
        proportional to the class's total ``sample_weight``. When one of several classes is fitted
        against the rest, only its own rows take their factor, as in LIBLINEAR.
    max_iter : int, default=10_000
        The most Newton steps or, with many columns, passes over the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that have any weight, in sorted order.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The weights of the features. Two classes share one row, whose score is positive for the
        second.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant in each score.
    certificate_ : Certificate
        The largest relative duality gap of any problem, and whether it is within ``tol``.
    n_iter_ : int
        The most iterations that any problem took.
    n_features_in_, feature_names_in_

    References
    ----------
    C.-J. Hsieh, K.-W. Chang, C.-J. Lin, S. S. Keerthi and S. Sundararajan (2008). "A dual
    coordinate descent method for large-scale linear SVM". International Conference on Machine
    Learning.

    K. Crammer and Y. Singer (2001). "On the algorithmic implementation of multiclass kernel-based
    vector machines". Journal of Machine Learning Research 2, 265–292.

    Examples
    --------
    >>> from manifit import LinearSVC
    >>> model = LinearSVC().fit([[900], [901], [902], [903]], [0, 0, 1, 1])
    >>> model.predict([[901.4], [901.6]])
    array([0, 1])
    """

    _stored = stored("classes_", "coef_", "intercept_", "n_iter_", "certificate_")
    _reported = ("C",)

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-5,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the classifier."""
        _check_settings(self)
        check_choice("penalty", self.penalty, ("l2", "l1"))
        check_choice("loss", self.loss, ("squared_hinge", "hinge"))
        check_choice("multi_class", self.multi_class, ("ovr", "crammer_singer"))
        if (self.penalty, self.loss, self.multi_class) == ("l1", "hinge", "ovr"):
            raise InputError('penalty="l1" needs loss="squared_hinge"')
        with use_threads(self.n_jobs):
            X = check_matrix(X, self)
            row_weight = check_weights(sample_weight, X.shape[0])
            classes, codes, factors = class_factors(y, row_weight, self)
            cost = self.C * row_weight * factors[codes]
            self.classes_, codes, _ = present_classes(classes, codes, cost)
            cost_among_rest = cost
            if len(self.classes_) > 2 and self.multi_class == "ovr":
                # As in LIBLINEAR, a row takes its class's weight only in that class's own problem.
                cost_among_rest = np.where(cost > 0, self.C * row_weight, 0.0)
            design = Design(HeldRows(X, None, cost_among_rest), self.fit_intercept)
            with serial_blas():
                _store_solutions(self, design, self._solve(design, codes, cost), self.tol)
        return self

    def _solve(self, design: Design, codes: Array, own_cost: Array) -> list[Solution]:
        """Return the solution of each problem.

        A row costs ``own_cost`` in its own class's problem, and its design weight in the others.
        """
        n_classes = len(self.classes_)
        if self.multi_class == "crammer_singer":
            joint = crammer_singer(design, codes, own_cost, self.tol, self.max_iter)
            if n_classes > 2:
                return [joint]
            # Two classes have one score, which is the second's less the first's.
            return [joint._replace(coef=np.diff(joint.coef, axis=0), offset=np.diff(joint.offset))]
        solve = None if self.penalty == "l1" else _choose_solver(design, self.tol, self.max_iter)

        def against_rest(code: int) -> Solution:
            positive = codes == code
            cost = np.where(positive, own_cost, design.rows.weight)
            if solve is None:
                return self._solve_l1(design, positive, cost)
            return solve(Loss.hinge(positive, cost, squared=self.loss == "squared_hinge"))

        work = design.rows.n_values * design.rows.n_columns
        positive_codes = [1] if n_classes == 2 else range(n_classes)
        return parallel_map(against_rest, positive_codes, step_work=work)

    def _solve_l1(self, shared: Design, positive: Array, cost: Array) -> Solution:
        """Return the solution under the L1 penalty, with its offset at the ``shared`` mean."""
        assert isinstance(shared.rows, HeldRows)
        design = Design(shared.rows.weighted(cost), self.fit_intercept)
        null_offset = np.array([2 * (design.shares @ positive) - 1])
        problem = PenalisedLoss(design, SquaredHinge(positive), positive, null_offset)
        penalty = Penalty(1 / design.rows.total_weight, 0.0, np.ones(design.rows.n_columns))
        found = problem.minimise(penalty, problem.zero, self.tol, self.max_iter)
        offset = found.offset + found.coef @ (shared.mean - design.mean)
        return Solution(found.coef, offset, found.gap, found.n_iter)


@shared_docs(LinearSVC, LINEAR_DOCS)
class LinearSVR(ScoreRegressor):
    """Linear support vector regression, for many rows or columns, dense or sparse.

    It minimises ``‖w‖² / 2 + C Σ loss``, where a row's loss grows with how far its error passes
    ``epsilon``.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size cost nothing. It is in the target's unit.
    tol : float, default=1e-5
        The fit stops when the duality gap is at most this share of the objective. Far outliers
        among the targets inflate the unsquared objective, so they tighten this to match.
    loss : str, default="epsilon_insensitive"
        With ``"epsilon_insensitive"``, the loss is the error beyond ``epsilon``. With
        ``"squared_epsilon_insensitive"``, it is the square of that.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights of the features.
    intercept_ : ndarray of shape (1,)
        The constant in the prediction.
    certificate_ : Certificate
        The relative duality gap, and whether it is within the tolerance.
    n_iter_ : int
        The iterations that the solver took.
    n_features_in_, feature_names_in_

    References
    ----------
    C.-H. Ho and C.-J. Lin (2012). "Large-scale linear support vector regression". Journal of
    Machine Learning Research 13, 3323–3348.

    Examples
    --------
    >>> from manifit import LinearSVR
    >>> model = LinearSVR(C=10).fit([[0], [1], [2], [3], [4]], [1, 3, 50, 7, 9])
    >>> model.coef_.round(2), model.intercept_.round(2)
    (array([2.]), array([1.]))
    """

    _stored = stored("coef_", "intercept_", "n_iter_", "certificate_")
    _reported = ("C",)

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-5,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the regression."""
        _check_settings(self)
        check_number("epsilon", self.epsilon)
        check_choice("loss", self.loss, ("epsilon_insensitive", "squared_epsilon_insensitive"))
        with use_threads(self.n_jobs):
            X = check_matrix(X, self)
            targets = check_one_target(y, X.shape[0], self)
            weight = check_weights(sample_weight, len(targets))
            cost = self.C * weight
            design = Design(HeldRows(X, targets[:, None], cost), self.fit_intercept)
            centre = float(design.levels[0])
            squared = self.loss.startswith("squared")
            loss = Loss(targets - centre, cost, cost, float(self.epsilon), squared)
            tol = self.tol if squared else self.tol * _inlier_share(targets, weight)
            with serial_blas():
                solve = _choose_solver(design, tol, self.max_iter)
                _store_solutions(self, design, [solve(loss)], tol)
        self.coef_ = self.coef_[0]
        self.intercept_ += centre
        return self
