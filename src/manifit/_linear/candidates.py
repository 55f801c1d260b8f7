"""The linear models of ``manifit fit``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from manifit._core.candidate import (
    CLASSIFICATION,
    IN_TABLE_UNITS,
    REGRESSION,
    Candidate,
    Grouping,
    Recipe,
    Settings,
    TableSize,
    has_long_tail,
)
from manifit._core.folds import ShuffledFolds
from manifit._core.predictions import Predictions, Truth
from manifit._core.tuning import inner_folds
from manifit._core.validation import check_choice
from manifit._linear.elastic_net_cv import ElasticNetCV, LassoCV
from manifit._linear.linear_regression import LinearRegression
from manifit._linear.logistic_regression import LogisticRegression
from manifit._linear.ridge_cv import RidgeCV
from manifit._linear.robust import HuberRegressor, QuantileRegressor
from manifit._linear.tweedie.estimators import GammaRegressor, PoissonRegressor, TweedieRegressor
from manifit._losses.regression import Quantile, Squared
from manifit._losses.tweedie import Tweedie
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
_DEVIANCE_ALPHAS, _SEARCH_ROWS = np.logspace(0, -5, 11), 20_000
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

    def tune(model: Any, X: Matrix, truth: Truth, groups: Grouping | None) -> dict[str, Any]:
        if groups is None:
            return {}
        folds = inner_folds(truth.y, False, settings.seed, len(truth.y), groups, count=5)
        splits = [(folds.rows[train], folds.rows[test]) for train, test in folds.splits()]
        if not splits:
            return {}
        scoring = {"scoring": "neg_mean_squared_error"} if isinstance(model, RidgeCV) else {}
        chosen = model.set_params(cv=splits, **scoring).fit(X, truth.y, truth.weight)
        mix = {"l1_ratio": float(chosen.l1_ratio_)} if "l1_ratio" in model.get_params() else {}
        return {"alphas": [float(chosen.alpha_)], **mix}

    return Recipe(estimator, tune=tune, blended=blended)


def _penalised_deviance(loss: Tweedie, l1_ratio: float, settings: Settings) -> Recipe:
    """Return the recipe of a penalised model with a log link, for a metric that is a deviance."""

    def tune(model: Any, X: Matrix, truth: Truth, groups: Grouping | None) -> dict[str, Any]:
        """Lower the penalty, each fit starting from the last, while the held-out deviance falls."""
        folds = inner_folds(truth.y, False, settings.seed, _SEARCH_ROWS, groups)
        splits = [[folds.rows[mask] for mask in split] for split in folds.splits()]
        parts = [[(X[rows], truth.at(rows)) for rows in split] for split in splits]
        fits = [clone(model).set_params(tol=1e-4, warm_start=True) for _ in parts]
        alphas = _DEVIANCE_ALPHAS * truth.mean(truth.y) ** loss.degree  # in the deviance's unit
        scores: list[float] = []
        for alpha in alphas if parts else ():
            scores.append(0.0)
            for fit, ((X_train, train), (X_test, test)) in zip(fits, parts, strict=True):
                fit.set_params(alpha=alpha).fit(X_train, train.y, train.weight)
                scores[-1] += settings.scorer(test, Predictions(fit.predict(X_test)))
            if len(scores) > 2 and scores[-1] < scores[-2] < scores[-3]:
                break
        best = alphas[np.argmax(scores) if parts else len(alphas) // 2]
        return {"alpha": float(f"{best:.3g}")}

    model = TweedieRegressor(power=loss.power, l1_ratio=l1_ratio)
    return Recipe(model, tune=tune, blended=True, side_by_side=True)


def _least_squares(settings: Settings) -> Recipe:
    # Its p-values are not of a quantile, and it may predict below zero, where there is no deviance.
    recipe = _with_p_values(LinearRegression())
    return recipe._replace(suits=lambda _: settings.loss in (Squared(), Quantile()))


def _huber(settings: Settings) -> Recipe:
    is_suited = settings.loss == Quantile() and _is_tall(settings.size)
    return Recipe(HuberRegressor(alpha=0), IN_TABLE_UNITS, suits=lambda _: is_suited)


def _quantile(settings: Settings) -> Recipe:
    level = settings.loss.level if isinstance(settings.loss, Quantile) else 0.5
    is_suited = settings.loss.is_robust and _is_tall(settings.size)
    model = QuantileRegressor(quantile=level, alpha=0)
    return Recipe(model, IN_TABLE_UNITS, suits=lambda _: is_suited, blended=True)


def _ridge(settings: Settings) -> Recipe:
    if isinstance(settings.loss, Tweedie):
        return _penalised_deviance(settings.loss, 0.0, settings)
    return _penalised(RidgeCV(_RIDGE_ALPHAS), settings, blended=True)


def _lasso(settings: Settings) -> Recipe:
    if isinstance(settings.loss, Tweedie):
        return _penalised_deviance(settings.loss, 1.0, settings)
    return _penalised(LassoCV(cv=ShuffledFolds(5, settings.seed), eps=1e-4), settings, blended=True)


def _elastic_net(settings: Settings) -> Recipe:
    if isinstance(settings.loss, Tweedie):
        recipe = _penalised_deviance(settings.loss, 0.5, settings)
        return recipe._replace(blended=False, resembles="lasso")
    folds = ShuffledFolds(5, settings.seed)
    # On a target in large units, any share of L2 shrinks far too much, so one choice has none.
    model = ElasticNetCV(cv=folds, eps=1e-4, l1_ratio=[0.3, 0.8, 1.0], alphas=40)
    return _penalised(model, settings, blended=False)._replace(resembles="lasso")


def _is_count(y: Array) -> bool:
    """Return whether a target is whole numbers that reach down to few, unlike a price."""
    return bool(0 <= y.min() <= _FEW and (y == y.round()).all())


def _is_amount(y: Array) -> bool:
    """Return whether a target is positive, with a long tail of large values."""
    return bool(y.min() > 0 and not _is_count(y) and has_long_tail(y))


def _is_tall(size: TableSize) -> bool:
    """Return whether there are the many rows for each column that an unpenalised model needs."""
    return size.rows >= 10 * size.columns and not size.texts


def _with_log_link(model: Any, suits: Callable[[Array], bool], settings: Settings) -> Recipe:
    """Return the recipe of a model that is tried on its own kind of target, or for its deviance."""
    is_asked, is_tall = settings.loss == model._loss(), _is_tall(settings.size)
    recipe = Recipe(model, IN_TABLE_UNITS, takes_logarithms=False, always_reported=is_asked)
    return recipe._replace(
        suits=lambda y: is_tall and (is_asked or (settings.loss == Squared() and suits(y)))
    )


CANDIDATES: dict[str, Candidate] = {
    "linear": {REGRESSION: _least_squares},
    "ridge": {REGRESSION: _ridge},
    "lasso": {REGRESSION: _lasso},
    "elastic-net": {REGRESSION: _elastic_net},
    "huber": {REGRESSION: _huber},
    "quantile": {REGRESSION: _quantile},
    "poisson": {REGRESSION: partial(_with_log_link, PoissonRegressor(alpha=0), _is_count)},
    "gamma": {REGRESSION: partial(_with_log_link, GammaRegressor(alpha=0), _is_amount)},
    "logistic": {CLASSIFICATION: _logistic},
}
