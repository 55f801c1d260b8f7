"""The family's base classes. Every linear model either gives p-values, or says why it cannot."""

from typing import Any

from sklearn.base import is_regressor

from manifit._core.linear_model import ScoreClassifier, ScoreRegressor
from manifit._core.validation import column_names
from manifit._linear.sandwich import RobustErrors
from manifit._linear.summary import Summary
from manifit._optim.factor import Factor
from manifit._runtime.errors import InputError, listing
from manifit._runtime.spelling import by_caller
from manifit._runtime.warning import warn


class Summarised:
    """A model with a ``summary`` method. Those that can give one override it."""

    # ``compare`` sets this when the rows come in groups. They are then the default errors.
    _clustered: RobustErrors | None = None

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

    def _robust_errors(
        self, kind: str, cluster: Any, X: Any, y: Any, sample_weight: Any = None
    ) -> RobustErrors | None:
        """Return the robust or clustered errors of the fitted rows, if the estimates exist."""
        raise self._no_summary()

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
