"""The support vector machines that ``manifit fit`` offers, and how it tunes them."""

from functools import partial
from typing import Any

import numpy as np

from manifit._core.candidate import (
    CLASSIFICATION,
    MANY_CLASSES,
    REGRESSION,
    Candidate,
    Grouping,
    Recipe,
    Settings,
    expanded,
)
from manifit._core.predictions import Truth
from manifit._core.tuning import best_of
from manifit._runtime.arrays import Matrix
from manifit._svm.centres.estimators import KernelClassifier, KernelRegressor
from manifit._svm.classifiers import SVC
from manifit._svm.linear.estimators import LinearSVC, LinearSVR
from manifit._svm.regressors import SVR
from manifit._svm.search import search

LINEAR_C_GRID = (0.001, 0.01, 0.1, 1.0, 10.0)
_AHEAD_OF_NETWORKS = 10_000  # Up to so many rows, a kernel usually adds more than a network does.
_MOST_SCORES = 100_000  # The scores are the rows times the classes.
_KERNEL_TOL = 0.01  # of the margin or the target's spread; less changes no score


def _most_rows(settings: Settings) -> float:
    """Return the limit for a machine whose every step costs something for each class."""
    return _MOST_SCORES / settings.size.classes if settings.size.classes > MANY_CLASSES else np.inf


def _linear_recipe(kind: type, settings: Settings) -> Recipe:
    """Return a recipe that cross-validates C. For regression, C is in the target's unit."""

    def tune(model: Any, X: Matrix, truth: Truth, grouping: Grouping | None) -> dict[str, Any]:
        unit = 1.0 if kind is LinearSVC else float(truth.y.std()) or 1.0
        grid = [{"C": C * unit} for C in LINEAR_C_GRID]
        return best_of(model.set_params(tol=1e-3), grid, X, truth, settings, grouping)

    like = "logistic" if kind is LinearSVC else "quantile" if settings.loss.is_robust else "ridge"
    recipe = Recipe(kind(), tune=tune, most_rows=_most_rows(settings), resembles=like)
    return recipe._replace(suits=lambda _: not settings.loss.log_link)


def _centres_recipe(kind: type, settings: Settings) -> Recipe:
    """Return the recipe of a machine on centres, which tunes itself if the rows are independent."""

    def tune(model: Any, X: Matrix, truth: Truth, grouping: Grouping | None) -> dict[str, Any]:
        if grouping is None:
            return {}
        return {"alpha": model.fit_grouped(X, truth.y, truth.weight, grouping).alpha_}

    model = kind(random_state=settings.seed)
    encoding = expanded(settings.size)._replace(pieces=0)  # It cuts its own, where they help.
    promise = 3 if settings.size.rows <= _AHEAD_OF_NETWORKS else 1
    recipe = Recipe(model, encoding, tune, _most_rows(settings), side_by_side=True, blended=True)
    recipe = recipe._replace(takes_any_loss=kind is KernelRegressor)
    return recipe._replace(promise=promise, growth=0.3)  # Its centres stop at a thousand.


def _exact_recipe(classify: bool, settings: Settings) -> Recipe:
    """Return a recipe that cross-validates C and gamma for the RBF kernel.

    It is tried only when named, since its model holds training rows and its time is quadratic.
    """

    def tune(_: Any, X: Matrix, truth: Truth, grouping: Grouping | None) -> dict[str, Any]:
        # SVR counts tol in a unit of its own, which is 1 unless the spread is far from that.
        spread = 1.0 if classify else float(truth.y.std()) or 1.0
        tol = _KERNEL_TOL * spread / np.clip(1, spread / 1000, spread)
        return search(X, truth, settings, classify, grouping) | {"tol": float(f"{tol:.2g}")}

    calibrated = SVC(probability=True, temperature="auto", random_state=settings.seed)
    model = calibrated if classify else SVR()
    encoding = expanded(settings.size)
    return Recipe(model, encoding, tune, side_by_side=True, suits=lambda _: False)


CANDIDATES: dict[str, Candidate] = {
    "linear-svm": {
        CLASSIFICATION: partial(_linear_recipe, LinearSVC),
        REGRESSION: partial(_linear_recipe, LinearSVR),
    },
    "kernel": {
        CLASSIFICATION: partial(_centres_recipe, KernelClassifier),
        REGRESSION: partial(_centres_recipe, KernelRegressor),
    },
    "svm": {
        CLASSIFICATION: partial(_exact_recipe, True),
        REGRESSION: partial(_exact_recipe, False),
    },
}
