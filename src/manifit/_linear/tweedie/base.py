"""The fit, the predictions and the summary that the three Tweedie estimators share."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from manifit._core.certificate import Certificate, certify
from manifit._core.docstrings import shared_docs
from manifit._core.lazy import row_by_row
from manifit._core.linear_model import LinearModel
from manifit._core.refit import all_or_nothing
from manifit._core.sources import offset_rows
from manifit._core.stored import stored
from manifit._core.supervised import Regressor
from manifit._core.validation import (
    check_number,
    check_one_target,
    check_weights,
    offset_vector,
    require_in_range,
)
from manifit._linear.base import INFERENCE_DOCS, Summarised
from manifit._linear.inference.models import TweedieEvidence, zeros_separation_message
from manifit._linear.likelihood import maximum_likelihood
from manifit._linear.parameters import check_stopping
from manifit._linear.problem import Problem, as_solution, is_smooth
from manifit._linear.summary import Summary
from manifit._losses.tweedie import Tweedie, exposure_of
from manifit._optim.information import MAX_PARAMETERS
from manifit._optim.penalties import Penalty
from manifit._optim.proximal_newton import Solution
from manifit._rows.cluster import collected_together
from manifit._rows.rows import Block, Rows
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.errors import InputError
from manifit._runtime.threads import use_threads
from manifit._runtime.warning import warn


@shared_docs(INFERENCE_DOCS)
class TweedieModel(Summarised, Regressor, LinearModel):
    """A subclass gives the loss."""

    _stored = stored(
        "coef_",
        "intercept_",
        "separating_columns_",
        "n_iter_",
        "certificate_",
        evidence="_evidence",
        clustered_errors="_clustered",
    )
    _fits_by_block = True

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        verbose: int = 0,
        l1_ratio: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.l1_ratio = l1_ratio
        self.n_jobs = n_jobs

    def _loss(self) -> Tweedie:
        raise NotImplementedError

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit the coefficients.

        Parameters
        ----------
        offset : array-like of shape (n_samples,), default=None
            A known part of each row's score, such as the logarithm of its time at risk.
        """
        check_stopping(self)
        check_number("alpha", self.alpha)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        loss = self._loss()
        with use_threads(self.n_jobs):
            check = partial(require_in_range, loss)
            rows = offset_rows(X, y, sample_weight, offset, self, check)
            problem, scale = _problem_of(rows, loss, self.fit_intercept)
            factors = np.ones(rows.n_columns)
            penalty = Penalty.mixed(self.alpha * scale, self.l1_ratio, factors, positive=False)
            start = problem.first_guess(penalty)
            if self.warm_start and len(getattr(self, "coef_", ())) == rows.n_columns:
                last_fit = problem.start_at(self.coef_[None], np.array([self.intercept_]))
                start = problem.best_start(penalty, last_fit, start)
            self.separating_columns_: list[Any] = []
            self._evidence = None
            if self.alpha == 0:
                found = self._unpenalised(problem, penalty, start)
            else:
                found = problem.solve(penalty, start, self.tol, self.max_iter)
        coef, intercept = problem.unpack(found)
        self.coef_, self.intercept_, self.n_iter_ = coef[0], intercept[0], found.n_iter
        self.certificate_ = self._certify(found, penalty)
        return self

    def _unpenalised(self, problem: Problem, penalty: Penalty, start: Solution) -> Solution:
        """Return the maximum-likelihood fit, and store what a summary needs."""
        fit = maximum_likelihood(self, problem.objective(penalty), problem.parameters(start))
        self.separating_columns_ = fit.separating_columns
        self._evidence = TweedieEvidence.of(fit, self._loss(), problem.zero.offset[0])
        return as_solution(fit.minimum)

    def _certify(self, found: Solution, penalty: Penalty) -> Certificate:
        if self.separating_columns_:
            warn(zeros_separation_message(self.separating_columns_), ConvergenceWarning)
            return Certificate("gradient norm", np.inf, self.tol, found.n_iter)
        kind = "gradient norm" if is_smooth(penalty) else "duality gap"
        remedy = "raise max_iter" if found.n_iter == self.max_iter else "raise alpha or tol"
        return certify(self, kind, found.gap, self.tol, found.n_iter, remedy)

    @row_by_row
    def _linear_scores(self, X: MatrixLike) -> Array:
        return self._scores(X)[:, 0]

    def predict(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """Return each row's expected target, which is its mean.

        Parameters
        ----------
        offset : array-like of shape (n_samples,), default=None
            As in :meth:`fit`. The default is zero, which gives the rate for one unit of exposure.
            With an offset, the answer for a Dask collection is computed at once.
        """
        scores = self._linear_scores(X)
        if offset is not None:
            scores, offset = collected_together(scores, offset)
            scores = scores + offset_vector(offset, len(scores))
        return self._loss().means(scores)

    def score(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return D², the share of the deviance that the predictions explain.

        It is 1 for perfect predictions, 0 for ignoring the columns, and negative for worse.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for :meth:`fit`.
        """
        scores, y, sample_weight, offset = collected_together(
            self._linear_scores(X), y, sample_weight, offset
        )
        loss = self._loss()
        means = loss.means(scores + offset_vector(offset, len(scores)))
        targets, weight = self._checked_targets(len(means), y, sample_weight, offset)
        sums = _null_sums(Block(means, targets, weight), loss)
        null = loss.means(_null_score(sums, loss) + targets[:, 1])
        fitted, worst = (weight @ loss.values(targets[:, 0], m) for m in (means, null))
        return float(1 - fitted / worst) if worst > 0 else float(fitted == 0)

    def _checked_targets(self, count: int, y: Any, weight: Any, offset: Any) -> tuple[Array, Array]:
        require_in_range(self._loss(), target := check_one_target(y, count, self))
        return np.column_stack([target, offset_vector(offset, count)]), check_weights(weight, count)

    def summary(
        self,
        X: MatrixLike = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        robust: bool | str | None = None,
        level: float = 0.95,
        cluster: Any = None,
    ) -> Summary:
        """Return the coefficients' standard errors, Wald tests and confidence intervals.

        The fit must have ``alpha=0``. Sample weights count as inverse variances.

        Parameters
        ----------
        robust : bool or {"HC0", "HC1"}, default=None
            The kind of standard error that stays valid whatever the targets' variance. True means
            ``"HC0"``. None gives the classical errors, widened if Poisson counts are overdispersed
            (quasi-Poisson), and False never widens them.
        """
        evidence = self._checked_evidence()
        return self._summary(evidence, robust, cluster, level, X, y, sample_weight, offset)

    def _why_no_summary(self) -> str:
        if self.alpha == 0:
            return f"it has more than {MAX_PARAMETERS:,} coefficients"
        return "a penalty biases the coefficients, so the usual tests do not hold; fit with alpha=0"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        power = getattr(self, "power", 1)
        tags.target_tags.positive_only = isinstance(power, int | float) and power >= 1
        return tags


def _problem_of(rows: Rows, loss: Tweedie, fit_intercept: bool) -> tuple[Problem, float]:
    """Return the problem, and the factor on its loss that frees the solver from y's units."""
    sums = rows.reduce(_null_sums, loss)
    needs_positive_mean = loss.log_link or loss.power != 0
    if needs_positive_mean and not sums[0] > 0:
        raise InputError("the mean of y is not above zero, so this model has no best fit")
    if not loss.log_link and needs_positive_mean and not fit_intercept:
        raise InputError('link="identity" needs an intercept, to keep the first means positive')
    scale = float(sums[2] / rows.total_weight or 1.0) ** (loss.power - 2)
    null_scores = np.array([_null_score(sums, loss)])
    return Problem(rows, replace(loss, scale=scale), fit_intercept, null_scores), scale


def _null_sums(block: Block, loss: Tweedie) -> Array:
    """Return two sums whose ratio is the best mean that ignores the columns, and the sum of |y|."""
    (y, offset), weight = block.y.T, block.weight
    if not loss.log_link:
        return np.array([weight @ (y - offset), weight.sum(), weight @ np.abs(y)])
    exposure = exposure_of(offset)
    shares = weight * exposure ** (1 - loss.power)
    return np.array([shares @ y, shares @ exposure, weight @ np.abs(y)])


def _null_score(sums: Array, loss: Tweedie) -> float:
    mean = float(sums[0] / sums[1])
    return float(np.log(max(mean, 1e-300))) if loss.log_link else mean
