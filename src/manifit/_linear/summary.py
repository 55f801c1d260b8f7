"""The table of a fit's coefficients, and how it prints."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from manifit._core.charts import (
    LONG_NAME,
    OTHER,
    PALETTE,
    Chart,
    Intervals,
    Line,
    Mark,
    Points,
    Rule,
    short_name,
)
from manifit._linear.publishing import Publishable
from manifit._runtime.arrays import Array
from manifit._runtime.errors import unknown_name

if TYPE_CHECKING:
    import polars as pl

_MOST_DRAWN = 25
_FIELDS = ("coef", "std_err", "statistic", "p_value", "ci_low", "ci_high")


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Publishable):
    """A fit's coefficients with their uncertainty, from ``summary()``. Print it for the table.

    ``summary["age"]`` gives one term's values by name, and ``to_frame()`` gives them all.
    :meth:`write` saves the table as CSV, HTML, Markdown or LaTeX.

    Attributes
    ----------
    title : str
        The kind of fit.
    names : list of str
        The terms: ``"intercept"`` if there is one, and then the columns.
    contrasts : list of str
        For logistic regression, the class that each row of ``coef`` compares with the first.
    coef : ndarray of shape (n_terms,) or (n_classes - 1, n_terms)
        The estimates. There is a row for each contrast if there are more than two classes.
    std_err : ndarray of the same shape
        Their standard errors. This and the next four are NaN for a term that the data does not
        determine.
    statistic : ndarray of the same shape
        Each estimate divided by its standard error.
    p_value : ndarray of the same shape
        The two-sided p-value of the hypothesis that the term is zero.
    ci_low, ci_high : ndarray of the same shape
        The ends of the confidence intervals.
    level : float
        The probability that such an interval holds the true value.
    distribution : str
        The statistic's distribution, ``"t"`` or ``"z"``.
    r_squared, adjusted_r_squared : float
        R², before and after a charge for each parameter. For logistic regression it is McFadden's,
        and for counts and amounts the share of the deviance that is explained.
    log_likelihood : float
        The log-likelihood at the estimates.
    aic, bic : float
        Akaike's and the Bayesian information criteria. Lower is better.
    n_rows : float
        The number of rows that have any weight or, for logistic regression, the sum of the weights.
    df_residual : float
        ``n_rows`` less the number of independent parameters.
    notes : list of str
        Sentences on how to read the table, and on anything that is missing from it.

    Examples
    --------
    >>> from manifit import LinearRegression
    >>> summary = LinearRegression().fit([[1], [2], [3], [4], [5]], [2, 1, 4, 3, 7]).summary()
    >>> summary.names
    ['intercept', 'x0']
    >>> round(float(summary["x0"]["p_value"]), 3)
    0.086
    """

    title: str
    names: list[str]
    contrasts: list[str]
    coef: Array
    std_err: Array
    statistic: Array
    p_value: Array
    ci_low: Array
    ci_high: Array
    level: float
    distribution: str
    r_squared: float
    adjusted_r_squared: float
    log_likelihood: float
    aic: float
    bic: float
    n_rows: float
    df_residual: float
    notes: list[str]
    _df: float = np.inf  # of the t distribution of the tests
    _measure: str = "R²"  # what ``r_squared`` is called
    _errors: str = "classical"
    _estimate: str = "coef"  # what ``coef`` is called
    _is_ratio: bool = False
    _formula: str = ""
    _more_facts: Mapping[str, str] | None = None

    def __getitem__(self, name: str) -> dict[str, float | Array]:
        if name not in self.names:
            raise KeyError(str(unknown_name("term", name, self.names)))
        return {field: getattr(self, field).T[self.names.index(name)] for field in _FIELDS}

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def to_frame(self) -> "pl.DataFrame":
        """Return a Polars frame with a row for each term, or for each contrast and term.

        The columns are ``contrast`` if there are several, ``term``, and the six fields from
        ``coef`` to ``ci_high``. For ratios or marginal effects, a last column ``estimate`` says
        which they are.
        """
        import polars as pl  # It is slow to import, and a fit does not need it.

        labels = {"term": self.names * len(np.atleast_2d(self.coef))}
        if self.coef.ndim == 2:
            labels = {"contrast": [c for c in self.contrasts for _ in self.names]} | labels
        values = {field: getattr(self, field).ravel() for field in _FIELDS}
        frame = pl.DataFrame(labels | values)
        return (
            frame
            if self._estimate == "coef"
            else frame.with_columns(estimate=pl.lit(self._estimate))
        )

    def _labels(self) -> list[str]:
        """Return a name for each estimate, in the order of ``coef.ravel()``."""
        if self.coef.ndim == 1:
            return self.names
        return [f"{name} ({contrast})" for contrast in self.contrasts for name in self.names]

    def _facts(self) -> dict[str, str]:
        """Return what a table of several fits says of this one, under its column."""
        estimates = {} if self._estimate == "coef" else {"Estimates": self._estimate}
        return {
            **(self._more_facts or {}),
            "Model": self.title,
            **estimates,
            "Errors": self._errors,
            "Rows": f"{self.n_rows:,.10g}",
            self._measure: cell_text(self.r_squared, ".3f"),
        }

    def _figure(self) -> Chart:
        return estimates_chart({"": self})

    def _heading(self) -> list[str]:
        """Return the lines above the table."""
        fit = f"{self._measure} {self.r_squared:.4f} (adjusted {self.adjusted_r_squared:.4f})"
        if not np.isnan(self.log_likelihood):
            fit += f", log-likelihood {self.log_likelihood:,.2f}"
            fit += f", AIC {self.aic:,.2f}, BIC {self.bic:,.2f}"
        return [f"{self.title}, on {self.n_rows:,.10g} rows", *filter(None, [self._formula]), fit]

    def _tables(self) -> Iterator[list[list[str]]]:
        """Yield the cells of each contrast's table, with its headings as the first row."""
        tail = 50 * (1 - self.level)
        headings = [
            self._estimate,
            "std err",
            self.distribution,
            "p",
            f"{tail:g}%",
            f"{100 - tail:g}%",
        ]
        formats = ("#.5g", "#.4g", ".2f", ".4f", "#.5g", "#.5g")
        values = np.stack([np.atleast_2d(getattr(self, field)) for field in _FIELDS], axis=-1)
        for contrast, block in zip(self.contrasts or [""], values, strict=True):
            table = [[contrast, *headings]]
            for name, row in zip(self.names, block, strict=True):
                table.append([name, *map(cell_text, row, formats)])
            yield table


def estimates_chart(summaries: Mapping[str, Summary]) -> Chart:
    """Show each estimate with its interval, in a colour for each named summary.

    The intercept is left out, since its size would squeeze the rest. Of many terms, those that are
    furthest from zero in standard errors are shown.
    """
    strengths: dict[str, float] = {}
    for summary in summaries.values():
        for label, size in zip(summary._labels(), np.abs(summary.statistic).ravel(), strict=True):
            strengths[label] = max(strengths.get(label, 0), float(np.nan_to_num(size)))
    terms = [label for label in strengths if label.partition(" (")[0] != "intercept"]
    strongest = sorted(terms or strengths, key=lambda label: -strengths[label])[:_MOST_DRAWN]
    shown = [label for label in strengths if label in strongest]
    first = next(iter(summaries.values()))
    marks: list[Mark] = [Rule("x", int(first._is_ratio), OTHER)]
    for number, (name, summary) in enumerate(summaries.items()):
        labels, color = summary._labels(), PALETTE[number % len(PALETTE)]
        own = [at for at, label in enumerate(labels) if label in shown]
        shift = 0.7 * ((number + 0.5) / len(summaries) - 0.5)
        places = np.array([shown.index(labels[at]) + shift for at in own])
        low, coef, high = (v.ravel()[own] for v in (summary.ci_low, summary.coef, summary.ci_high))
        marks += [Intervals("x", places, low, high, color), Points(coef, places, color)]
        if name:
            marks.append(Line(np.empty(0), np.empty(0), color, short_name(name), "with dots"))
    label = f"{'coefficient' if first._estimate == 'coef' else first._estimate}, with its interval"
    if len(terms) > len(shown):
        label += f"; the clearest {len(shown)} of {len(terms):,}"
    return Chart(
        marks, label, rows=[short_name(n, LONG_NAME) for n in shown], log_x=first._is_ratio
    )


def cell_text(value: float, style: str) -> str:
    """Return a number as text. Tiny p-values and large numbers get forms that read better."""
    if np.isnan(value):
        return "-"
    if style == ".4f" and value < 1e-4:
        return "<0.0001"
    if "g" in style and 1e4 <= abs(value) < 1e10:
        return f"{value:,.0f}"
    if style == ".2f" and abs(value) >= 1e6:
        return format(value, ".3g")
    return format(value, style).rstrip(".")
