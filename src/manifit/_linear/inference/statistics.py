"""From a fit's sums to its dispersion, its measures of fit and its tests."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import gammaln, xlogy

from manifit._core.validation import check_number
from manifit._linear.inference.sandwich import RobustErrors
from manifit._runtime.arrays import Array

EXACT_NOTE = "The fit is exact, so the errors and tests measure only rounding."
_OVERDISPERSED = 1.15  # At this dispersion, classical 95% intervals cover 93%.
_ODDS_NOTE = "A coefficient is a change in log odds; its exponential is an odds ratio."
_RATIO_NOTE = "A coefficient is a change in the log of the mean; its exponential is a ratio."


class FamilyTraits(NamedTuple):
    """What the inference needs to know of the outcome's distribution."""

    title: str
    note: str  # on how to read a coefficient
    estimates_dispersion: bool = False  # Otherwise the dispersion is 1.
    measure: str = "Share of the deviance explained"  # what R² is called
    is_least_squares: bool = False


GAUSSIAN = FamilyTraits("Least squares", "", True, "R²", is_least_squares=True)
BINOMIAL = FamilyTraits("Logistic regression", _ODDS_NOTE)
POISSON = FamilyTraits("Poisson regression", _RATIO_NOTE)
GAMMA = FamilyTraits("Gamma regression", _RATIO_NOTE, estimates_dispersion=True)


class FitStatistics(NamedTuple):
    """The sums that describe a fit as a whole."""

    family: FamilyTraits
    n_rows: float
    n_parameters: int  # of the mean
    has_constant: bool
    log_likelihood: float
    unexplained: float  # the deviance, as a share of that of a model that ignores the columns
    pearson: float = np.nan  # the sum of the squared residuals, each over its variance
    n_shapes: int = 0  # further parameters of the likelihood, as the negative binomial's alpha is
    adjusted: float | None = None  # the adjusted R², if it does not follow the usual rule

    @property
    def df(self) -> float:
        """The residual degrees of freedom."""
        return self.n_rows - self.n_parameters

    @property
    def pearson_dispersion(self) -> float:
        """How many times as much the outcomes vary as they would with a dispersion of 1."""
        return self.pearson / self.df if self.df > 0 else np.nan

    @property
    def dispersion(self) -> float:
        """The factor on the classical covariance."""
        return self.pearson_dispersion if self.family.estimates_dispersion else 1.0

    def dispersion_notes(self, as_text: Callable[[float], str] = "{:.5g}".format) -> list[str]:
        """Return the note on an estimated dispersion. ``as_text`` prints a residual deviation."""
        if self.family.is_least_squares:
            deviation = as_text(np.sqrt(self.dispersion))
            return [f"Residual standard error {deviation}, on {self.df:,} degrees of freedom."]
        note = f"The dispersion is {self.dispersion:.4g}, from Pearson's residuals."
        return [note] if self.family.estimates_dispersion else []

    def overdispersion(self) -> str | None:
        """Return what is wrong if counts vary clearly more than their law allows, or else None."""
        if self.family.estimates_dispersion or self.df <= 0 or np.isnan(self.pearson):
            return None
        if self.pearson < _OVERDISPERSED * self.df or stats.chi2.sf(self.pearson, self.df) > 0.05:
            return None
        return (
            f"the counts are overdispersed: they vary {self.pearson_dispersion:,.2f} times as much "
            "as the model allows"
        )

    def summary_fields(
        self,
        coef: Array,
        errors: Array,
        robust: RobustErrors | None,
        level: float,
        df: Array | None = None,
    ) -> dict[str, Any]:
        """Return the fields of a ``Summary``, apart from its names, contrasts and notes.

        ``df`` has each estimate's degrees of freedom, if they differ.
        """
        distribution, test_df = ("t", self.df) if self.family.is_least_squares else ("z", np.inf)
        if robust and robust.df is not None:
            distribution, test_df = "t", robust.df if isinstance(robust.df, int) else self.df
        if (adjusted := self.adjusted) is None:
            total_df = self.n_rows - self.has_constant
            adjusted = 1 - self.unexplained * total_df / self.df if self.df > 0 else np.nan
        n_parameters = self.n_parameters + self.n_shapes
        return wald_tests(coef, errors, test_df if df is None else df, level) | {
            "title": self.family.title,
            "distribution": distribution,
            "r_squared": 1 - self.unexplained,
            "adjusted_r_squared": adjusted,
            "log_likelihood": self.log_likelihood,
            "aic": 2 * n_parameters - 2 * self.log_likelihood,
            "bic": float(np.log(self.n_rows) * n_parameters - 2 * self.log_likelihood),
            "n_rows": self.n_rows,
            "df_residual": self.n_rows - n_parameters,
            "_df": test_df,
            "_measure": self.family.measure,
            "_errors": robust.label if robust else "classical",
        }


def quantile(level: float, df: Array | float = np.inf) -> Any:
    """Return half the width of an interval, in standard errors."""
    check_number("level", level, 0, 1, above=True)
    return stats.t.isf((1 - level) / 2, df)


def wald_tests(coef: Array, errors: Array, df: Array | float, level: float) -> dict[str, Any]:
    """Return the fields of a ``Summary`` that test each estimate, by t on ``df`` degrees."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = coef / errors
    half_width = quantile(level, df) * errors
    return {
        "coef": coef,
        "std_err": errors,
        "statistic": statistic,
        "p_value": 2 * stats.t.sf(np.abs(statistic), df),
        "ci_low": coef - half_width,
        "ci_high": coef + half_width,
        "level": level,
    }


def gaussian_log_likelihood(squares: float, n_rows: int, log_weights: float) -> float:
    """Return the log-likelihood, from the sums of squared residuals and of the weights' logs."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(log_weights - n_rows * (np.log(2 * np.pi * squares / n_rows) + 1)) / 2


def tweedie_log_likelihood(
    power: float, y: Array, means: Array, weight: Array, dispersion: float = 1.0
) -> float:
    """Return the Poisson or the gamma log-likelihood. Other powers have no closed form."""
    if power == 1:
        return float(weight @ (xlogy(y, means) - means - gammaln(y + 1)))
    if power != 2 or not dispersion > 0:
        return np.nan
    shape, ratio = weight / dispersion, y / means
    return float((shape * (np.log(shape * ratio) - ratio) - gammaln(shape) - np.log(y)).sum())
