"""The boosted trees of ``manifit fit``."""

import math
from functools import partial
from typing import Any

from manifit._core.candidate import (
    CLASSIFICATION,
    FOR_TREES,
    REGRESSION,
    Candidate,
    Grouping,
    Recipe,
    Settings,
)
from manifit._core.predictions import Truth
from manifit._core.tuning import inner_folds
from manifit._trees.estimators import BoostedTreesClassifier, BoostedTreesRegressor

_MOST_SPARSE_COLUMNS = 5000  # Trees take a byte for every cell, even one that is empty.
_MOST_ROWS_FOR_TWO_BAGS, _MOST_BAGGED_COLUMNS = 10_000, 200


def _trees(kind: type, settings: Settings) -> Recipe:
    def tune(model: Any, X: Any, truth: Truth, grouping: Grouping | None) -> dict[str, Any]:
        """Where random rows would mislead, count the trees on whole groups or the latest rows."""
        if grouping is None:
            return {}
        y = truth.y
        folds = inner_folds(
            y, kind is BoostedTreesClassifier, settings.seed, len(y), grouping, count=5
        )
        held_out = [folds.rows[test] for _, test in folds.splits()]
        if not held_out:
            return {}
        trial = model._fit(
            X, y, truth.weight, held_out=held_out[-1:] if grouping.is_time else held_out
        )
        return {"early_stopping": False, "max_iter": trial.n_iter_}

    is_wide_and_sparse = settings.size.columns > _MOST_SPARSE_COLUMNS and not settings.size.numbers
    most_rows = 0 if is_wide_and_sparse else math.inf
    # The folds only have to judge the trees, and more bags would hardly change that.
    size = settings.size
    is_small = size.rows * max(size.classes / 10, 1) <= _MOST_ROWS_FOR_TWO_BAGS
    bags = 2 if is_small and size.columns <= _MOST_BAGGED_COLUMNS else 1
    recipe = Recipe(
        kind(random_state=settings.seed),
        FOR_TREES,
        tune,
        most_rows,
        blended=True,
        takes_any_loss=kind is BoostedTreesRegressor,
    )
    return recipe._replace(for_folds={"n_bags": bags}, promise=4, growth=None)


CANDIDATES: dict[str, Candidate] = {
    "trees": {
        CLASSIFICATION: partial(_trees, BoostedTreesClassifier),
        REGRESSION: partial(_trees, BoostedTreesRegressor),
    }
}
