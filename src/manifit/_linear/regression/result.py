"""What ``regress`` returns."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from manifit._core.validation import check_choice, check_number
from manifit._linear.inference.statistics import wald_tests
from manifit._linear.regression.aliases import label
from manifit._linear.regression.families import Binomial
from manifit._linear.regression.marginal import marginal_effects
from manifit._linear.regression.model import Model, predictions
from manifit._linear.summary import Summary
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, listing
from manifit._runtime.threads import serial_blas


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Regression(Summary):
    """The :class:`Summary` that :func:`regress` returns, with what follows from its estimates.

    It keeps the fitted rows. A model file cannot hold it, since a formula is code.

    Attributes
    ----------
    covariance : ndarray of shape (n_terms, n_terms)
        The covariance of the estimates, with NaN for a term that has none.
    dispersion : float
        The residual variance for least squares, alpha for the negative binomial, and otherwise
        Pearson's statistic over its degrees of freedom.
    within_r_squared : float
        For least squares with fixed effects, the R² of what they leave. Otherwise it is NaN.
    n_left_out : int
        The number of the table's rows that were not fitted. The notes say why.
    """

    covariance: Array
    dispersion: float
    within_r_squared: float
    n_left_out: int
    _model: Model
    _term_df: Array | None  # each estimate's degrees of freedom, if they differ

    @property
    def formula(self) -> str:
        """The formula that was fitted."""
        return self._formula

    def ratios(self) -> Summary:
        """Return the exponentials of the coefficients: odds ratios, or ratios of rates or means.

        The tests are of a ratio of 1, and the intervals are the exponentials of the old ones.
        """
        family = self._model.fit.family
        if family.is_least_squares:
            raise InputError("least squares has no ratios: its coefficients are differences")
        with np.errstate(over="ignore"):
            ratios, low, high = np.exp([self.coef, self.ci_low, self.ci_high])
        notes = [note for note in self.notes if note != family.traits.note]
        ends = {"coef": ratios, "std_err": ratios * self.std_err, "ci_low": low, "ci_high": high}
        return replace(self._derived_summary(family.ratio, notes, ends), _is_ratio=True)

    def marginal_effects(self) -> Summary:
        """Return how the outcome's mean changes with each column, averaged over the fitted rows.

        A number's effect is a slope, through every term that it takes part in. That of a column of
        0 and 1, or of a factor's level, is the change from 0 or from the reference. The summary has
        a row for each column or level, with standard errors by the delta method.
        """
        family = self._model.fit.family
        if self._model.sample.effects and not family.is_least_squares:
            raise InputError(
                "a Poisson model with fixed effects has no marginal effects; use ratios"
            )
        with serial_blas():
            names, effects, gradients, skipped = marginal_effects(self._model)
            errors, df = self._model.covariance.errors(gradients)
        notes = ["These are average marginal effects: changes in the outcome's own mean."]
        notes += [note for note in self.notes if note != family.traits.note]
        if skipped:
            notes.append(f"No effect is determined for {listing(skipped, 30)}.")
        tests = wald_tests(effects, errors, self._df if df is None else df, self.level)
        return self._derived_summary("effect", notes, {"names": names, **tests})

    def _derived_summary(self, estimate: str, notes: list[str], changes: dict[str, Any]) -> Summary:
        kept = {field.name: getattr(self, field.name) for field in fields(Summary)}
        return replace(Summary(**kept | changes), notes=notes, _estimate=estimate)

    def joint_tests(self) -> pl.DataFrame:
        """Test each term as a whole, such as all of a factor's levels, by Wald's test.

        The Polars frame has each ``term``, its ``df``, the ``statistic`` and the ``p_value``. The
        statistic is F if ``distribution`` is t, and otherwise chi-squared. It is NaN if the
        clusters are too few.
        """
        rows = []
        for term, places in self._model.sample.terms.places().items():
            if not len(own := places[np.isfinite(self.std_err[places])]):
                continue
            with np.errstate(invalid="ignore", divide="ignore"):
                correlation = self.covariance[np.ix_(own, own)] / np.outer(*[self.std_err[own]] * 2)
            statistic: Any = np.nan
            if np.isfinite(correlation).all() and np.linalg.eigvalsh(correlation)[0] > 1e-12:
                statistic = self.statistic[own] @ np.linalg.solve(correlation, self.statistic[own])
            count, df = len(own), self._df
            if self._term_df is not None:  # Hotelling's T², on the estimates' mean degrees.
                df = self._term_df[own].mean() - count + 1
                statistic *= df / (df + count - 1) if df > 0 else np.nan
            if self.distribution == "t":
                statistic /= count
            law = stats.f(count, df) if self.distribution == "t" else stats.chi2(count)
            rows.append((label(term), count, float(statistic), float(law.sf(statistic))))
        schema = {"term": str, "df": int, "statistic": float, "p_value": float}
        return pl.DataFrame(rows, schema, orient="row")

    def predict(
        self, data: Any, *, level: float | None = None, kind: str | None = None, offset: Any = None
    ) -> pl.DataFrame:
        """Predict the outcome of some rows, with intervals.

        Parameters
        ----------
        data : data frame, dict of columns or Table
            The rows. One with a missing value, or with a level that was not fitted, gets nulls.
        level : float, default=None
            The probability that an interval holds the truth. The default is the summary's.
        kind : {"prediction", "confidence"}, default=None
            A prediction interval holds a new outcome of weight 1, and a confidence interval its
            mean. The default is the first, except for the binomial family, and for a Poisson
            model of outcomes that are not whole numbers.
        offset : str or array-like, default=None
            The rows' offset, if it is not the fitted column or expression.

        Returns
        -------
        polars.DataFrame
            The columns ``prediction``, which is the mean, ``lower`` and ``upper``.
        """
        family, y = self._model.fit.family, self._model.sample.y
        has_distribution = not (
            isinstance(family, Binomial) or (family.power == 1 and (y % 1).any())
        )
        kind = kind or ("prediction" if has_distribution else "confidence")
        if kind == "prediction" and not has_distribution:
            raise InputError('these outcomes have no prediction interval; use kind="confidence"')
        check_choice("kind", kind, ("prediction", "confidence"))
        level = self.level if level is None else level
        check_number("level", level, 0, 1, above=True)
        return predictions(self._model, data, level, kind, offset, self._df)
