"""The blends, as estimators."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline

from manifit._core.docstrings import shared_docs
from manifit._core.labels import check_classes
from manifit._core.lazy import row_by_row
from manifit._core.registry import resolve
from manifit._core.stored import stored
from manifit._core.supervised import Classifier, Regressor
from manifit._core.validation import (
    check_one_target,
    check_weights,
)
from manifit._losses.regression import Quantile, robust_spread
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.errors import InputError, listing
from manifit._selection.blend.base import Blend
from manifit._selection.blend.weights import errors_under
from manifit._table.encode.encoder import TableEncoder

# The pinball loss is rounded off within so many spreads of the errors. The usual width of about
# one would move its minimum, and no correction follows this blend.
_KINK_SPREADS = 0.2


@shared_docs()
class BlendRegressor(Regressor, Blend):
    """Predict a number by a weighted mean of several models.

    Models of different families err on different rows, so their mean is usually better than the
    best of them. The weights come from each member's errors on rows that it was not fitted to.
    They minimise the squared error or, if all the members predict one quantile, its pinball loss.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        The members, each with a name. They get X just as it is given, so a member that needs
        numbers should be a pipeline that starts with a :class:`TableEncoder`. The default is
        ridge regression on encoded features, and boosted trees.
    weights : array-like of shape (n_members,), default=None
        Each member's share. By default they are fitted by cross-validation.
    cv : int or splitter, default=5
        The folds for that. A number means so many folds of shuffled rows.
    random_state : int, RandomState or None, default=None
        Seeds those folds, and the default members.

    Attributes
    ----------
    weights_ : dict
        Each member's weight, by name. They sum to 1.
    estimators_ : dict
        The fitted members, by name. A member whose weight is zero is left out.

    References
    ----------
    Breiman (1996), "Stacked regressions", Machine Learning 24.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from manifit import BlendRegressor
    >>> blend = BlendRegressor(random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> blend.weights_["ridge"] > 0.3
    True
    """

    def _target(self, y: Any, sample_weight: Any, rows: int) -> tuple[Array, Array]:
        return check_one_target(y, rows, self), check_weights(sample_weight, rows)

    def _default_members(self, seed: int) -> list[tuple[str, Any]]:
        # They are found by name, so that a saved blend imports only the families that it holds.
        ridge = make_pipeline(
            TableEncoder(scale="columns", flag_gaps=True),
            resolve("RidgeCV")(np.logspace(-3, 5, 17)),
        )
        return [("ridge", ridge), ("trees", resolve("BoostedTreesRegressor")(random_state=seed))]

    def _errors(self, members: list[Any], outputs: Array, y: Array, weight: Array) -> Array:
        # The squared error would favour whichever member misses its quantile toward the mean.
        level, *others = {_quantile_of(member) for member in members}
        if level is None or others:
            return super()._errors(members, outputs, y, weight)
        width = _KINK_SPREADS * robust_spread(y - outputs.mean(axis=0))
        return errors_under(Quantile(width, level), outputs, y, weight)

    def _output(self, member: Any, X: Any) -> Array:
        return np.ravel(member.predict(X)).astype(np.float64)

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """Return the weighted mean of the members' predictions."""
        return self._mean(X)


def _quantile_of(member: Any) -> float | None:
    """Return the level of the quantile that a member predicts, or None if it predicts no quantile.

    It is read from the parameters that manifit and scikit-learn have in common.
    """
    while (inner := _wrapped(member)) is not None:
        member = inner
    loss = getattr(member, "loss", "quantile")  # A ``QuantileRegressor`` has only that one.
    if loss == "absolute_error":
        return 0.5
    if loss != "quantile":
        return None
    if hasattr(member, "loss") and not hasattr(member, "quantile"):
        return getattr(member, "alpha", None)  # as in ``GradientBoostingRegressor``
    return getattr(member, "quantile", None)


def _wrapped(model: Any) -> Any:
    """Return the last step of a pipeline, the estimator within a search or the like, or None."""
    return model[-1] if isinstance(model, Pipeline) else getattr(model, "estimator", None)


@shared_docs(BlendRegressor)
class BlendClassifier(Classifier, Blend):
    """Predict a class by a weighted mean of several models' probabilities.

    Models of different families err on different rows, so their mean is usually better than the
    best of them. The weights come from each member's errors on rows that it was not fitted to.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        The members, each with a name. They get X just as it is given, so a member that needs
        numbers should be a pipeline that starts with a :class:`TableEncoder`. The default is
        logistic regression on encoded features, and boosted trees.

    Attributes
    ----------
    classes_, weights_, estimators_

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from manifit import BlendClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> BlendClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93
    True
    """

    _stored = Blend._stored | stored("classes_")

    def _target(self, y: Any, sample_weight: Any, rows: int) -> tuple[Array, Array]:
        self.classes_, codes, weight = check_classes(y, sample_weight, rows, self)
        return self.classes_[codes], weight

    def _default_members(self, seed: int) -> list[tuple[str, Any]]:
        logistic = make_pipeline(
            TableEncoder(scale="columns", flag_gaps=True), resolve("LogisticRegression")()
        )
        return [
            ("logistic", logistic),
            ("trees", resolve("BoostedTreesClassifier")(random_state=seed)),
        ]

    def _members(self, seed: int) -> dict[str, Any]:
        members = super()._members(seed)
        if mute := [name for name, model in members.items() if not hasattr(model, "predict_proba")]:
            raise InputError(f"a blend averages probabilities, and {listing(mute)} gives none")
        return members

    def _output(self, member: Any, X: Any) -> Array:
        """Return a probability for each class, even one that the member's fold lacked."""
        own = member.predict_proba(X)
        probabilities = np.zeros((len(own), len(self.classes_)))
        probabilities[:, np.searchsorted(self.classes_, member.classes_)] = own
        return probabilities

    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Array:
        """Return the weighted mean of the members' probabilities."""
        return self._mean(X)
