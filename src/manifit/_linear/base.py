"""The family's base classes. Every linear model either gives p-values, or says why it cannot."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from manifit._core.linear_model import ScoreClassifier, ScoreRegressor
from manifit._core.validation import check_new_rows, column_names
from manifit._linear.inference.sandwich import BY_CLUSTERS, RobustErrors, kind_of_errors
from manifit._linear.summary import Summary
from manifit._optim.factor import Factor
from manifit._rows.cluster import collected_together
from manifit._runtime.errors import InputError, listing
from manifit._runtime.spelling import by_caller
from manifit._runtime.warning import warn

if TYPE_CHECKING:
    import polars as pl

# What the docstrings of ``summary`` and ``predict_interval`` share.
INFERENCE_DOCS = """
Parameters
----------
level : float, default=0.95
    The probability that an interval holds the true value.
cluster : array-like of shape (n_samples,) or (n_samples, 2), default=None
    Each row's cluster, such as its person, or two of them. The errors then allow for any
    correlation within a cluster. They are CR1, with t on one less than the number of clusters.
    If there are under 40, or a coefficient rests on only a few, they are CR2, with t on each
    estimate's own degrees of freedom. ``robust="HC1"`` insists on CR1, and ``"HC2"`` on CR2.
output : int, default=None
    The position of the target in question, if the model has several.

Parameters of summary
---------------------
X : array-like or sparse matrix of shape (n_samples, n_features), default=None
    The rows that the model was fitted to. Only robust and clustered errors need them.
y : array-like, default=None
    The targets that it was fitted to, for robust errors.
sample_weight : array-like of shape (n_samples,), default=None
    The weights that it was fitted with, for robust errors.
offset : array-like of shape (n_samples,), default=None
    The offsets that it was fitted with, for robust errors.

Returns of summary
------------------
Summary
    The table, which can be printed, or indexed by a term's name.

Returns of predict_interval
---------------------------
ndarray of shape (n_samples, 2)
    The low and the high end of each interval.
"""
MULTI_OUTPUT_DOCS = """
Parameters of fit
-----------------
y : array-like of shape (n_samples,) or (n_samples, n_outputs)
    The target, or a column for each of several targets.

Attributes
----------
coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
    The coefficients w.
intercept_ : float or ndarray of shape (n_outputs,)
    The intercept b.
"""
CROSS_VALIDATION_DOCS = """
Parameters of fit
-----------------
sample_weight : array-like of shape (n_samples,), default=None
    Each row's weight, both in the fits and in the folds' scores.
**params : dict
    Only ``groups`` is accepted. It goes to a splitter that needs it, such as ``GroupKFold``.
"""


class Summarised:
    """A model with a ``summary`` method. Those that can give one override it."""

    _evidence: Any = None  # the sums that a summary needs, from ``inference/models.py``
    # If the fitted rows came in groups or with weights, these are the default errors.
    _clustered: RobustErrors | None = None
    _is_least_squares = False

    def summary(self, *args: Any, **options: Any) -> Summary:
        """Raise an error that says why this model has no p-values.

        Only least squares and the unpenalised generalised linear models have them.

        Parameters
        ----------
        *args, **options
            Ignored.

        Raises
        ------
        InputError
            Always. The message names what to fit instead.
        """
        raise self._no_summary()

    def _summary(
        self, evidence: Any, robust: Any, cluster: Any, level: float, X: Any, *targets: Any
    ) -> Summary:
        """Return the summary with the errors that are asked for. ``targets`` follow X in a fit."""
        if np.isscalar(X):
            raise InputError(
                f"summary takes the fitted rows first, not {X!r}; name level= or robust="
            )
        clustered = cluster is not None
        kind = kind_of_errors(robust, clustered, self._is_least_squares)
        if kind and X is None:
            what, how = ("clustered", "cluster=...") if clustered else ("robust", f"{robust=}")
            raise InputError(f"{what} errors need the fitted rows again: summary(X, y, {how})")
        errors = self._clustered if robust is None else None
        if kind:
            errors = self._robust_errors(kind, cluster, X, *targets, evidence=evidence)
        fit = evidence.describe(self, robust=bool(kind or errors))
        names = column_names(self, range(fit.sample.factor.n_columns))
        return fit.summary(names, errors, level, usual=robust is not None)

    def _allow_for_design(self, groups: "pl.Series | None", X: Any, y: Any, weight: Any) -> None:
        """If this fit gives p-values, make them allow for its groups, or else for its weights.

        Classical errors would take a survey's weights for inverse variances.
        """
        if self._gives_p_values():
            kind = "HC1" if groups is None else BY_CLUSTERS
            self._clustered = self._robust_errors(kind, groups, X, y, weight)

    def _robust_errors(
        self, kind: str, cluster: Any, X: Any, *targets: Any, evidence: Any = None
    ) -> RobustErrors | None:
        evidence = evidence or self._checked_evidence()
        cluster, X, *rest = collected_together(cluster, X, *targets)
        derivatives = evidence.residuals(self, X, *rest)
        fit = evidence.describe(self, robust=True)
        return fit.robust_errors(kind, cluster, check_new_rows(X, self), *derivatives)

    def _gives_p_values(self) -> bool:
        return self._evidence is not None

    def _checked_evidence(self) -> Any:
        check_is_fitted(self)
        if not self._gives_p_values():
            raise self._no_summary()
        return self._evidence

    def _no_summary(self) -> InputError:
        return InputError(f"this {type(self).__name__} gives no p-values: {self._why_no_summary()}")

    def _why_no_summary(self) -> str:
        if is_regressor(self):
            unpenalised = by_caller("LinearRegression", "--model linear")
        else:
            unpenalised = by_caller("penalty=None", "--penalty none")
        return (
            "a penalty or a constraint biases the coefficients, so the usual tests do not hold;"
            f" fit with {unpenalised} for inference"
        )


class LinearRegressor(Summarised, ScoreRegressor):
    """A regressor of this family."""


class LinearClassifier(Summarised, ScoreClassifier):
    """A classifier of this family."""


def warn_of_rank(estimator: Any, factor: Factor | None, *, least_norm: bool) -> None:
    """Warn that X is rank deficient, and name the columns whose coefficients are not determined."""
    cause = "some columns are constant or combinations of others"
    if factor is not None:
        names = listing(column_names(estimator, factor.undetermined))
        cause = (
            f"its rank is {factor.rank} of {factor.n_columns}, and these columns are constant or "
            f"combinations of each other: {names}"
        )
    choice = "the one of least norm" if least_norm else "one of them"
    warn(
        f"X is rank deficient: {cause}. Many solutions fit equally well and this is {choice}; "
        "drop such columns or add a penalty"
    )
