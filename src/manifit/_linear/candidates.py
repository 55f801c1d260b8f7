"""The linear models of ``manifit fit``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from manifit._core.candidate import (
    CLASSIFICATION,
    IN_TABLE_UNITS,
    REGRESSION,
    Candidate,
    Grouping,
    Recipe,
    Settings,
)
from manifit._core.folds import ShuffledFolds
from manifit._core.tuning import inner_folds
from manifit._core.validation import check_choice
from manifit._linear.elastic_net_cv import ElasticNetCV, LassoCV
from manifit._linear.linear_regression import LinearRegression
from manifit._linear.logistic_regression import LogisticRegression
from manifit._linear.ridge_cv import RidgeCV
from manifit._linear.tweedie.estimators import GammaRegressor, PoissonRegressor
from manifit._runtime.arrays import Array, Matrix

_PENALTIES: dict[str, dict[str, Any]] = {
    "l2": {},
    "l1": {"penalty": "l1"},
    "none": {"penalty": None},
    "firth": {"firth": True},
}
# The columns have unit variance, so this range goes from almost no shrinkage on a small table to
# strong shrinkage on a large one.
_RIDGE_ALPHAS = np.logspace(-5, 6.5, 47).tolist()
_FEW = 5  # A target whose least value is above this is not taken for a count.


def _with_p_values(model: Any) -> Recipe:
    """Return the recipe of a model whose summary is shown, in the table's own units."""
    return Recipe(model, IN_TABLE_UNITS, always_reported=True)


def _logistic(settings: Settings) -> Recipe:
    """Return the recipe of a logistic regression with the penalty that was asked for."""
    penalty = settings.penalty or "l2"
    check_choice("penalty", penalty, _PENALTIES)
    model = LogisticRegression(**_PENALTIES[penalty])
    recipe = Recipe(model) if penalty in ("l1", "l2") else _with_p_values(model)
    return recipe._replace(blended=True)


def _penalised(estimator: Any, settings: Settings, blended: bool) -> Recipe:
    """Return the recipe of a model that cross-validates its own penalty.

    It would take the rows as independent. If they are not, it is left just one penalty to choose.
    """

    def tune(model: Any, X: Matrix, y: Array, groups: Grouping | None) -> dict[str, Any]:
        if groups is None:
            return {}
        folds = inner_folds(y, False, settings.seed, len(y), groups, count=5)
        splits = [(folds.rows[train], folds.rows[test]) for train, test in folds.splits()]
        if not splits:
            return {}
        scoring = {"scoring": "neg_mean_squared_error"} if isinstance(model, RidgeCV) else {}
        chosen = model.set_params(cv=splits, **scoring).fit(X, y)
        mix = {"l1_ratio": float(chosen.l1_ratio_)} if "l1_ratio" in model.get_params() else {}
        return {"alphas": [float(chosen.alpha_)], **mix}

    return Recipe(estimator, tune=tune, blended=blended)


def _ridge(settings: Settings) -> Recipe:
    return _penalised(RidgeCV(_RIDGE_ALPHAS), settings, blended=True)


def _lasso(settings: Settings) -> Recipe:
    return _penalised(LassoCV(cv=ShuffledFolds(5, settings.seed), eps=1e-4), settings, blended=True)


def _elastic_net(settings: Settings) -> Recipe:
    folds = ShuffledFolds(5, settings.seed)
    # On a target in large units, any share of L2 shrinks far too much, so one choice has none.
    model = ElasticNetCV(cv=folds, eps=1e-4, l1_ratio=[0.3, 0.8, 1.0], alphas=40)
    return _penalised(model, settings, blended=False)._replace(resembles="lasso")


def _is_count(y: Array) -> bool:
    """Return whether a target is whole numbers that reach down to few, unlike a price."""
    return bool(0 <= y.min() <= _FEW and (y == y.round()).all())


def _is_amount(y: Array) -> bool:
    """Return whether a target is positive, with a long tail of large values."""
    return bool(
        y.min() > 0 and not _is_count(y) and np.mean((y - y.mean()) ** 3) > y.std() ** 3 / 2
    )


def _with_log_link(model: Any, suits: Callable[[Array], bool], settings: Settings) -> Recipe:
    """Return the recipe of an unpenalised model, which needs many rows for each column."""
    is_tall = settings.size.rows >= 10 * settings.size.columns and not settings.size.texts
    return Recipe(model, IN_TABLE_UNITS, suits=lambda y: is_tall and suits(y))


CANDIDATES: dict[str, Candidate] = {
    "linear": {REGRESSION: lambda _: _with_p_values(LinearRegression())},
    "ridge": {REGRESSION: _ridge},
    "lasso": {REGRESSION: _lasso},
    "elastic-net": {REGRESSION: _elastic_net},
    "poisson": {REGRESSION: partial(_with_log_link, PoissonRegressor(alpha=0), _is_count)},
    "gamma": {REGRESSION: partial(_with_log_link, GammaRegressor(alpha=0), _is_amount)},
    "logistic": {CLASSIFICATION: _logistic},
}
