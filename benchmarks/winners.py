"""The default winner and CatBoost's default model, for each table of the small panel."""

from typing import Any, NamedTuple

from catboost import CatBoostClassifier, CatBoostRegressor

import manifit
from benchmarks.panel import split_of


class Winner(NamedTuple):
    """The frames ``train`` and ``test`` include the ``target``."""

    target: str
    train: Any
    test: Any
    model: manifit.TableModel

    def for_catboost(self, rows: Any) -> Any:
        """Return the features as CatBoost takes them, since it refuses an empty category."""
        X = rows.drop(columns=self.target)
        return X.fillna(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "(empty)"))

    def catboost(self) -> Any:
        """Fit CatBoost with its defaults."""
        X, y = self.for_catboost(self.train), self.train[self.target]
        categories = [*X.select_dtypes(exclude=["number", "bool"])]
        kind = CatBoostClassifier if y.nunique() == 2 else CatBoostRegressor
        return kind(cat_features=categories, verbose=0, allow_writing_files=False).fit(X, y)


def winner(name: str, seed: int = 0) -> Winner:
    """Split a table as the panel does, and compare models on its training rows."""
    X, y, rows = split_of(name, seed)
    table = X.assign(**{y.name: y})
    metric = "roc_auc" if y.nunique() == 2 else "r2"
    model = manifit.compare(table[:rows], y.name, metric=metric, shuffle=True).model
    return Winner(y.name, table[:rows], table[rows:], model)
