"""Binary and multinomial logistic regression."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from manifit._core.docstrings import shared_docs
from manifit._core.lazy import row_by_row
from manifit._core.linear_model import LINEAR_DOCS
from manifit._core.refit import all_or_nothing
from manifit._core.sources import classified_rows
from manifit._core.stored import stored
from manifit._core.validation import check_choice, check_new_rows, check_number
from manifit._linear.base import INFERENCE_DOCS
from manifit._linear.inference.models import LogisticEvidence
from manifit._linear.inference.statistics import quantile
from manifit._linear.likelihood import maximum_likelihood
from manifit._linear.logistic_inference import firth_fit
from manifit._linear.logistic_model import PENALTIES, LogisticModel
from manifit._linear.logistic_problem import LogisticProblem
from manifit._linear.parameters import check_factors, check_stopping
from manifit._linear.problem import as_solution
from manifit._linear.summary import Summary
from manifit._optim.information import MAX_PARAMETERS
from manifit._optim.penalties import Penalty
from manifit._optim.proximal_newton import Solution
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.errors import InputError
from manifit._runtime.threads import use_threads


@shared_docs(LINEAR_DOCS, INFERENCE_DOCS)
class LogisticRegression(LogisticModel):
    """Binary or multinomial logistic regression, with any penalty or none.

        minimise  C Σ log loss  +  Σ factor (l1_ratio |w| + (1 - l1_ratio) w² / 2)

    With no penalty it gives a :meth:`summary` with p-values, names collinear columns, and warns if
    the classes are separated. Convergence does not depend on the columns' units.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        The kind of penalty. ``"auto"`` and ``"elasticnet"`` follow ``l1_ratio``.
    C : float, default=1.0
        The weight of the loss, so a smaller C penalises more. ``numpy.inf`` means no penalty.
    l1_ratio : float, default=0.0
        The L1 part's share of the penalty, from 0 to 1.
    dual : bool, default=False
        Accepted from scikit-learn code, with no effect.
    tol : float, default=1e-6
        The objective's largest relative excess over the optimum. With an L1 penalty or
        ``positive``, the duality gap bounds it. Otherwise the squared gradient norm estimates it.
    class_weight : dict or "balanced", default=None
        A factor for the weights of each class's rows. ``"balanced"`` gives every class the same
        total weight.
    max_iter : int, default=1000
        The most steps that the solver takes.
    firth : bool, default=False
        Whether to use Firth's correction in place of any penalty. It removes most of the bias of a
        small sample, and keeps the estimates finite when the classes are separated.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have any weight, in sorted order.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients. With two classes there is one row, for the log odds of the second.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts. With more than two classes they sum to zero.
    separating_columns_ : list
        The names or positions of unpenalised columns that separate the classes. If there are any,
        the coefficients have no finite optimum.
    n_iter_ : ndarray of shape (1,)
        The number of steps that the solver took.
    certificate_, n_features_in_, feature_names_in_

    References
    ----------
    Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for generalized linear
    models via coordinate descent. Journal of Statistical Software, 33(1), 1-22.

    Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika, 80(1), 27-38.

    Heinze, G. and Schemper, M. (2002). A solution to the problem of separation in logistic
    regression. Statistics in Medicine, 21(16), 2409-2419.

    Examples
    --------
    >>> from manifit import LogisticRegression
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 0, 1, 1, 1]
    >>> LogisticRegression(firth=True).fit(X, y).summary().coef.round(4)
    array([-3.9512,  1.1289])
    """

    _stored = stored(
        "classes_",
        "coef_",
        "intercept_",
        "separating_columns_",
        "n_iter_",
        "certificate_",
        evidence="_evidence",
        clustered_errors="_clustered",
    )
    _reported = ("C",)
    _fits_by_block = True

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Seed = None,
        solver: str = "auto",
        max_iter: int = 1000,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        firth: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.firth = firth
        self.penalty_factor = penalty_factor
        self.positive = positive

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the coefficients."""
        check_stopping(self)
        C, l1_ratio = self._strength()
        with use_threads(self.n_jobs):
            rows, self.classes_ = classified_rows(X, y, sample_weight, self)
            factors = check_factors(self.penalty_factor, rows.n_columns, self)
            problem = LogisticProblem(rows, len(self.classes_), self.fit_intercept)
            penalty = problem.penalty(C, l1_ratio, factors, self.positive)
            start = problem.zero
            if self.warm_start and getattr(self, "coef_", np.empty(0)).shape == start.coef.shape:
                last_fit = problem.start_at(self.coef_, self.intercept_)
                start = problem.best_start(penalty, last_fit, start)
            if start is problem.zero and not self.firth:
                start = problem.first_guess(penalty)
            self.separating_columns_: list[Any] = []
            self._evidence = None
            if np.inf == C and not self.positive:
                found = self._unpenalised(problem, penalty, start)
            else:
                found = problem.solve(penalty, start, self.tol, self.max_iter)
                self.separating_columns_ = self._separating(problem, penalty, found)
        self.coef_, self.intercept_ = problem.unpack(found)
        self.n_iter_ = np.array([found.n_iter])
        self.certificate_ = self._final_certificate(found, penalty, self.separating_columns_)
        return self

    def _strength(self) -> tuple[float, float]:
        """Return the C and the L1 ratio that the parameters amount to."""
        if self.penalty is not None:
            check_choice("penalty", self.penalty, PENALTIES)
        unpenalised = self.penalty is None or np.inf == self.C
        if self.firth:
            named = self.penalty in ("l2", "l1", "elasticnet")
            asked_for_penalty = named or self.C != 1 or self.l1_ratio
            if self.positive or (asked_for_penalty and not unpenalised):
                raise InputError(
                    "firth=True replaces the penalty; leave penalty, C, l1_ratio and positive unset"
                )
        if unpenalised or self.firth:
            return np.inf, 0.0
        check_number("C", self.C, above=True)
        ratios = {"l2": 0.0, "l1": 1.0, "elasticnet": self.l1_ratio}
        ratio = ratios.get(str(self.penalty), self.l1_ratio or 0.0)
        check_number("l1_ratio", ratio, 0, 1)
        return self.C, ratio or 0.0

    def _unpenalised(self, problem: LogisticProblem, penalty: Penalty, start: Solution) -> Solution:
        """Return the maximum-likelihood fit, and store what a summary needs."""
        objective, parameters = problem.objective(penalty), problem.parameters(start)
        fit = maximum_likelihood(self, objective, parameters, firth_fit if self.firth else None)
        self.separating_columns_ = fit.separating_columns
        self._evidence = LogisticEvidence.of(fit, problem.totals)
        return as_solution(fit.minimum)

    def summary(
        self,
        X: MatrixLike = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        robust: bool | str | None = None,
        level: float = 0.95,
        cluster: Any = None,
    ) -> Summary:
        """Return the coefficients' standard errors, Wald tests and confidence intervals.

        The fit must have no penalty, though it may have Firth's correction. Each class is compared
        with the first, and sample weights count as repeated rows.

        Parameters
        ----------
        robust : bool or {"HC0", "HC1"}, default=None
            The kind of standard error that stays valid when the model's form is wrong. True means
            ``"HC0"``, and None gives the classical errors.
        """
        return self._summary(self._checked_evidence(), robust, cluster, level, X, y, sample_weight)

    @row_by_row
    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> Array:
        """Return a confidence interval for the probability of the second of two classes.

        As for :meth:`summary`, the fit must have no penalty. Where the data does not determine a
        row's probability, its interval runs from 0 to 1.
        """
        evidence = self._checked_evidence()
        if len(self.classes_) > 2:
            raise InputError(
                f"predict_interval is for two classes, and there are {len(self.classes_)}"
            )
        scores = self._scores(X)
        X = check_new_rows(X, self)
        errors = np.full(len(scores), np.inf)
        if evidence.covariance_root is not None:
            errors = evidence.sample.standard_errors(X, evidence.covariance_root)
        return expit(scores + np.outer(errors * quantile(level), [-1, 1]))

    def _why_no_summary(self) -> str:
        if self._strength()[0] == np.inf and not self.positive:
            return f"it has more than {MAX_PARAMETERS:,} coefficients"
        return super()._why_no_summary()

    def _findings(self) -> list[str]:
        unpenalised = self.penalty is None or self.firth
        return [str(self.certificate_)] if unpenalised else super()._findings()
