"""Standard errors, tests and intervals, for any fit whose estimates are about normal.

Here a fit's parameters are the coefficients of a basis of its centred columns, followed by the
score at the columns' mean. Their covariance is held as a *root*, a matrix S with ``S Sᵀ`` the
covariance, so that an ill-conditioned problem loses only half as many digits.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from manifit._core.stored import stored
from manifit._core.validation import check_number, column_names
from manifit._linear.sandwich import Clusters, RobustErrors, check_robust, with_leverage
from manifit._linear.summary import Summary
from manifit._optim.factor import Factor
from manifit._rows.moments import Columns
from manifit._rows.rows import Rows, dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, listing
from manifit._runtime.memory import require_memory
from manifit._runtime.threads import parallel_map, parallel_reduce, spans

EXACT_NOTE = "The fit is exact, so the errors and tests measure only rounding."
ODDS_NOTE = "A coefficient is a change in log odds; its exponential is an odds ratio."
RATIO_NOTE = "A coefficient is a change in the log of the mean; its exponential is a ratio."
_SPAN_VALUES = 1 << 19  # in the rows that are made dense at one time


@dataclass(frozen=True)
class Sample:
    """What a fit keeps of its rows, for inference."""

    factor: Factor
    mean: Array
    column_sizes: Array  # each column's root mean square
    fit_intercept: bool
    n_rows: int  # that have any weight
    total_weight: float

    _stored = stored("factor", "mean", "fit_intercept", "n_rows", "total_weight", "column_sizes")

    @classmethod
    def of(cls, rows: Rows, columns: Columns, factor: Factor, fit_intercept: bool) -> "Sample":
        """Return the sample that a solver worked with."""
        n_rows = rows.reduce(lambda block: int(np.count_nonzero(block.weight)))
        fit_intercept = bool(fit_intercept)
        return cls(factor, columns.mean, columns.size, fit_intercept, n_rows, rows.total_weight)

    @property
    def n_parameters(self) -> int:
        """The number of parameters of one output."""
        return self.factor.rank + self.fit_intercept

    def design_matrix(self, X: Matrix) -> Array:
        """Return the rows with a column for each parameter: the centred basis, and then ones."""
        basis, rows = self.factor.basis, np.ones((X.shape[0], self.n_parameters))
        rows[:, : len(basis)] = dense(X[:, basis]) - self.mean[basis]
        return rows

    def is_estimable(self, X: Matrix) -> Array:
        """Return whether each row keeps the exact relations that held among the fitted columns."""
        factor = self.factor
        others = np.setdiff1d(np.arange(factor.n_columns), factor.basis)
        relation = np.zeros((factor.rank, len(others)))
        relation[:, np.searchsorted(others, factor.dependent)] = factor.relation
        on_basis = self.design_matrix(X)[:, : factor.rank]
        errors = dense(X[:, others]) - self.mean[others] - on_basis @ relation
        tolerance = 1e-6 * (self.column_sizes[others] + abs(on_basis) @ abs(relation))
        return (abs(errors) <= tolerance).all(axis=1)

    def standard_errors(self, X: Matrix, root: Array) -> Array:
        """Return the standard error of each row's score, or infinity if it is not estimable."""

        def part(span: tuple[int, int]) -> Array:
            rows = X[slice(*span)]
            errors = np.linalg.norm(self.design_matrix(rows) @ root, axis=1)
            return np.where(self.is_estimable(rows), errors, np.inf)

        return np.concatenate(parallel_map(part, _spans(X.shape[0], max(X.shape[1], len(root)))))

    def meat(
        self,
        X: Matrix,
        residuals: Array,
        root: Array,
        clusters: Clusters | None,
        leverage_power: float = 0,
        weight: Any = 1.0,
        pooled_deviation: float = 0,
    ) -> Array:
        """Return the meat of the robust covariance, given the classical ``root``.

        ``residuals`` are weighted, and have a row for each output. The last three arguments are
        those of ``with_leverage``.
        """
        if not self.n_parameters:  # Every column is zero, and there is no intercept.
            return root
        weight = np.broadcast_to(weight, X.shape[0])
        root_by_output = root.reshape(len(residuals), self.n_parameters, -1)

        def gradients_of(span: tuple[int, int]) -> Array:
            rows = slice(*span)
            whitened = self.design_matrix(X[rows]) @ root_by_output
            gradients = np.einsum("ki,kij->ij", residuals[:, rows], whitened)
            if leverage_power:
                return with_leverage(
                    gradients, whitened[0], weight[rows], leverage_power, pooled_deviation
                )
            return gradients

        def outer_products(span: tuple[int, int]) -> Array:
            gradients = gradients_of(span)
            return gradients.T @ gradients

        parts = _spans(X.shape[0], len(root))
        if clusters is None:
            return parallel_reduce(outer_products, parts)
        require_memory(16 * X.shape[0] * len(root), "clustering the errors")
        return clusters.meat(np.concatenate(parallel_map(gradients_of, parts)))


def _spans(n_rows: int, width: int) -> list[tuple[int, int]]:
    return spans(n_rows, max(64, _SPAN_VALUES // max(width, 1)))


class FitStatistics(NamedTuple):
    """The fields of a ``Summary`` that describe the fit as a whole."""

    title: str
    r_squared: float
    adjusted_r_squared: float
    log_likelihood: float
    n_rows: float
    distribution: str
    measure: str = "R²"  # what ``r_squared`` is called


def check_errors(robust: Any, cluster: Any, kinds: tuple[str, ...], X: object) -> str | None:
    """Return the kind of error that a ``summary`` is asked for, or None for its default."""
    if np.isscalar(X):
        raise InputError(f"summary takes the fitted rows first, not {X!r}; name level= or robust=")
    clustered = cluster is not None
    kind = check_robust(robust, ("HC0", "HC1") if clustered else kinds, clustered)
    if kind and X is None:
        what, how = ("clustered", "cluster=...") if clustered else ("robust", f"robust={robust!r}")
        raise InputError(f"{what} errors need the fitted rows again: summary(X, y, {how})")
    return kind


def require_fitted_rows(same: bool) -> None:
    """Refuse rows other than the fitted ones, whose robust errors would be plausible but wrong."""
    if not same:
        raise InputError("these are not the X, y and sample_weight that the model was fitted to")


def quantile(level: float, df: float = np.inf) -> float:
    """Return half the width of an interval, in standard errors."""
    check_number("level", level, 0, 1, above=True)
    return float(stats.t.isf((1 - level) / 2, df)) if df > 0 else np.nan


def summarise(
    model: Any,
    sample: Sample,
    terms: Array,
    root: Array | RobustErrors | None,
    statistics: FitStatistics,
    level: float,
    notes: list[str],
    contrasts: list[str],
) -> Summary:
    """Return the summary of a fit. With no covariance ``root``, every standard error is NaN.

    ``terms`` has a row for each contrast, which holds the intercept and then the coefficients.
    """
    names = [
        name if isinstance(name, str) else f"x{name}"
        for name in column_names(model, range(sample.factor.n_columns))
    ]
    robust = root if isinstance(root, RobustErrors) else None
    if isinstance(root, RobustErrors):
        notes, root = [*notes, root.note], root.root
    if len(undetermined := sample.factor.undetermined):
        note = "These columns are constant or collinear, so their coefficients are not determined"
        notes = [*notes, f"{note}: {listing([names[j] for j in undetermined], 30)}."]
    coef, errors = terms, _term_errors(sample, root, len(terms))
    if sample.fit_intercept:
        names = ["intercept", *names]
    else:
        coef, errors = coef[:, 1:], errors[:, 1:]
    if len(terms) == 1:
        coef, errors = coef[0], errors[0]
    fit = fit_fields(statistics, len(terms) * sample.n_parameters, robust)
    tests = wald_tests(coef, errors, fit["_df"], level)
    return Summary(names=names, contrasts=contrasts, notes=notes, **fit, **tests)


def fit_fields(
    statistics: FitStatistics, n_parameters: int, robust: RobustErrors | None
) -> dict[str, Any]:
    """Return the fields of a ``Summary`` that describe the whole fit, and its kind of test."""
    fields = statistics._asdict()
    df_residual = statistics.n_rows - n_parameters
    df = df_residual if statistics.distribution == "t" else np.inf
    if robust and robust.df is not None:
        df, fields["distribution"] = robust.df, "t"
    measure = fields.pop("measure")
    return fields | {
        "aic": 2 * n_parameters - 2 * statistics.log_likelihood,
        "bic": float(np.log(statistics.n_rows) * n_parameters - 2 * statistics.log_likelihood),
        "df_residual": df_residual,
        "_df": df,
        "_measure": measure,
        "_errors": robust.label if robust else "classical",
    }


def wald_tests(coef: Array, errors: Array, df: float, level: float) -> dict[str, Any]:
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


def _term_errors(sample: Sample, root: Array | None, n_contrasts: int) -> Array:
    """Return each contrast's standard errors, the intercept's first. Undetermined ones are NaN."""
    factor = sample.factor
    errors = np.full((n_contrasts, 1 + factor.n_columns), np.nan)
    if root is None:
        return errors
    origin = np.zeros((1, factor.n_columns))  # The intercept is the score there.
    for row, own_root in zip(errors, np.split(root, n_contrasts), strict=True):
        row[0] = sample.standard_errors(origin, own_root)[0]
        row[1 + factor.basis] = np.linalg.norm(own_root[: factor.rank], axis=1)
    errors[:, 1 + factor.undetermined] = np.nan
    return np.where(np.isfinite(errors), errors, np.nan)
