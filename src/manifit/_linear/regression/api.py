"""``manifit.regress``: check the arguments, choose the rows, and fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manifit._core.validation import check_number
from manifit._linear.inference.sandwich import kind_of_errors
from manifit._linear.regression.assessment import BY_DISPERSION, regression_of
from manifit._linear.regression.families import family_called
from manifit._linear.regression.formula import parse
from manifit._linear.regression.model import offset_expression
from manifit._linear.regression.result import Regression
from manifit._linear.regression.sample import Roles, sample_of
from manifit._linear.regression.solver import estimate
from manifit._linear.regression.variables import Source
from manifit._rows.cluster import collected_together
from manifit._runtime.errors import InputError
from manifit._runtime.threads import serial_blas
from manifit._table.frames import as_frame, is_frame
from manifit._table.read.options import Options
from manifit._table.read.sources import as_table, is_path


def regress(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    cluster: Any = None,
    robust: bool | str | None = None,
    weights: Any = None,
    offset: Any = None,
    reference: Mapping[str, Any] | None = None,
    level: float = 0.95,
    **reading: Any,
) -> Regression:
    """Fit a regression from a formula, for its coefficients and their errors.

    Rows with a missing value are left out and counted, and no level of a factor is pooled. It warns
    of separation and of absorbed terms. It needs ``manifit[formula]``.

    Parameters
    ----------
    formula : str
        Such as ``"lwage ~ union + educ * black + log(hours) | nr + year"``. Text is a factor, and
        ``C(year)`` makes a number or a date one. The fixed effects after ``|`` are absorbed, for
        least squares and Poisson. A formula is run as Python, so never take one from a stranger.
    data : path, Table, data frame or dict of columns
        The columns that the formula names.
    family : {"gaussian", "binomial", "poisson", "negative-binomial", "gamma"}, default="gaussian"
        The outcome's distribution. The second has the logit link, and the last three the log.
    cluster : str, array-like or a pair of them, default=None
        One or two columns within whose values the errors may be correlated in any way.
    robust : bool or {"HC0", "HC1", "HC2", "HC3"}, default=None
        By default the errors are the usual ones, unless few clusters or overdispersion make those
        too small. False insists on them. True allows unequal variances: by HC3 for least squares,
        HC1 with fixed effects, and otherwise HC0. With ``cluster``, HC1 is the usual rule, HC2 is
        Bell and McCaffrey's, and HC3 is the jackknife.
    weights : str or array-like, default=None
        Each row's inverse variance or, for a binomial share, its number of trials.
    offset : str or array-like, default=None
        A term whose coefficient is 1, such as ``"log(years)"``.
    reference : dict, default=None
        The level that each of some factors is measured from. The default is the first in order.
    level : float, default=0.95
        The probability that an interval holds the true value.
    **reading
        Any arguments of :func:`read_table`.

    Returns
    -------
    Regression
        A :class:`Summary`, which also gives ratios, marginal effects, joint tests and predictions.

    References
    ----------
    Pustejovsky, J. E. and Tipton, E. (2016). Small-sample methods for cluster-robust variance
    estimation and hypothesis testing in fixed effects models. arXiv:1601.01981.

    Cameron, A. C. and Miller, D. L. (2015). A practitioner's guide to cluster-robust inference.
    Journal of Human Resources, 50(2), 317-372.

    Correia, S., Guimarães, P. and Zylkin, T. (2020). Fast Poisson estimation with high-dimensional
    fixed effects. The Stata Journal, 20(1), 95-115.

    Examples
    --------
    >>> from manifit import regress
    >>> data = {"y": [1, 3, 4, 11, 12, 15], "x": [0, 1, 2, 0, 1, 2], "firm": [*"aaabbb"]}
    >>> fit = regress("y ~ x | firm", data)
    >>> fit.names, fit.coef.round(2), fit.std_err.round(2)
    (['x'], array([1.75]), array([0.3]))
    """
    check_number("level", level, 0, 1, above=True)
    if not isinstance(formula, str):
        raise InputError('the formula comes first, as text, such as regress("y ~ a + b", data)')
    data, cluster, weights, offset = collected_together(data, cluster, weights, offset)
    if is_path(data) or reading:
        data = as_table(data, Options.of(**reading))
    source, distribution = Source(data), family_called(family)
    parsed = parse(formula, source.names)
    if parsed.effects and not distribution.absorbs:
        raise InputError(
            f"fixed effects are absorbed only for the families gaussian and poisson; for {family}, "
            f"write them as terms, such as C({parsed.effects[0][0]})"
        )
    if not isinstance(reference or {}, Mapping):
        raise InputError(f'reference is a dict, such as {{"town": "Rye"}}, and not {reference!r}')
    roles = Roles(
        clusters=[*dict.fromkeys(source.with_column(way, "cluster") for way in _ways(cluster))],
        weights=None if weights is None else source.with_column(weights, "weights"),
        offset=offset_expression(source, offset),
        references=reference or {},
    )
    kind = kind_of_errors(
        robust,
        clustered=bool(roles.clusters),
        least_squares=distribution.is_least_squares,
        jackknife=len(roles.clusters) == 1,
        effects=bool(parsed.effects),
    )
    if robust is None and not roles.clusters:
        kind = BY_DISPERSION
    with serial_blas():
        sample = sample_of(source, parsed, distribution, roles)
        fit = estimate(sample, distribution)
        return regression_of(parsed, roles.offset, sample, fit, kind, level, source.n_rows)


def _ways(cluster: Any) -> list[Any]:
    """Return each way to cluster, as a column's name or its values."""
    if cluster is None:
        return []
    if is_frame(cluster):
        return as_frame(cluster).get_columns()
    if isinstance(cluster, list | tuple) and len(cluster) <= 3:
        return [*cluster]
    return [*np.transpose(cluster)] if np.ndim(cluster) == 2 else [cluster]
