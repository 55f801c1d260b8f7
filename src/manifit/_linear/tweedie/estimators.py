"""The three estimators, which differ in how a target's variance grows with its mean."""

import numpy as np

from manifit._core.docstrings import shared_docs
from manifit._core.linear_model import LINEAR_DOCS
from manifit._core.validation import check_choice, check_number
from manifit._linear.tweedie.base import TweedieModel
from manifit._losses.tweedie import Tweedie
from manifit._runtime.errors import InputError


@shared_docs(LINEAR_DOCS)
class PoissonRegressor(TweedieModel):
    """Regression for counts and rates, whose mean is ``exp(Xw + b + offset)``.

        minimise  mean deviance / 2  +  alpha Σ (l1_ratio |w| + (1 - l1_ratio) w² / 2)

    The target may be any number from zero up. Convergence does not depend on the columns' units.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. With 0, the model gives a :meth:`summary` with p-values.
    max_iter : int, default=1000
        The most steps that the solver takes.
    tol : float, default=1e-6
        The objective's largest relative excess over the optimum. With an L1 penalty the duality
        gap bounds it. Otherwise the squared gradient norm estimates it.
    l1_ratio : float, default=0.0
        The L1 part's share of the penalty, from 0 to 1.

    Attributes
    ----------
    coef_, intercept_
    separating_columns_ : list
        With no penalty, the columns that single out rows whose target is always zero. If there are
        any, the coefficients have no finite optimum.
    n_iter_ : int
        The number of steps that the solver took.
    certificate_, n_features_in_, feature_names_in_

    References
    ----------
    McCullagh, P. and Nelder, J. A. (1989). Generalized Linear Models, 2nd edition. Chapman & Hall.

    Examples
    --------
    >>> from manifit import PoissonRegressor
    >>> model = PoissonRegressor(alpha=0).fit([[0], [0], [1], [1]], [1, 3, 5, 7])
    >>> model.predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    def _loss(self) -> Tweedie:
        return Tweedie(1.0)


@shared_docs(PoissonRegressor)
class GammaRegressor(TweedieModel):
    """Regression for positive amounts whose spread grows with their mean, ``exp(Xw + b + offset)``.

        minimise  mean deviance / 2  +  alpha Σ (l1_ratio |w| + (1 - l1_ratio) w² / 2)

    Unlike least squares on the logarithm, it predicts the mean of the amount itself.

    Examples
    --------
    >>> from manifit import GammaRegressor
    >>> model = GammaRegressor(alpha=0).fit([[0], [0], [1], [1]], [10, 30, 100, 300])
    >>> model.predict([[0], [1]]).round(6)
    array([ 20., 200.])
    """

    def _loss(self) -> Tweedie:
        return Tweedie(2.0)


@shared_docs(PoissonRegressor)
class TweedieRegressor(TweedieModel):
    """Regression for a target whose variance is proportional to a power of its mean.

        minimise  mean deviance / 2  +  alpha Σ (l1_ratio |w| + (1 - l1_ratio) w² / 2)

    A power between 1 and 2 suits amounts that are often exactly zero, such as insurance claims.
    The problem is convex for least squares, and for powers from 1 to 2 with the log link. For the
    others, the certificate is of a local minimum.

    Parameters
    ----------
    power : float, default=0.0
        0 is least squares, 1 is Poisson, 2 is gamma and 3 is the inverse Gaussian. No distribution
        has a power between 0 and 1.
    link : {"auto", "identity", "log"}, default="auto"
        The function of the mean that is linear. ``"auto"`` is the log if ``power`` is above 0.

    Examples
    --------
    >>> from manifit import TweedieRegressor
    >>> model = TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 4, 0, 12])
    >>> model.predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        verbose: int = 0,
        l1_ratio: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            fit_intercept=fit_intercept,
            solver=solver,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            verbose=verbose,
            l1_ratio=l1_ratio,
            n_jobs=n_jobs,
        )
        self.power = power
        self.link = link

    def _loss(self) -> Tweedie:
        check_number("power", self.power, -np.inf)
        if 0 < self.power < 1:
            raise InputError(f"power is {self.power}, but it must be at most 0 or at least 1")
        check_choice("link", self.link, ("auto", "identity", "log"))
        log_link = self.link == "log" or (self.link == "auto" and self.power > 0)
        return Tweedie(float(self.power), bool(log_link))
