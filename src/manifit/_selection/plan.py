"""The rows, folds and metric that every model is judged on, and fitting one recipe to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from manifit._core.candidate import Encoding, Recipe, TableSize, Ties
from manifit._core.predictions import Predictions, Scorer
from manifit._core.validation import check_matrix
from manifit._runtime.arrays import Array
from manifit._runtime.warning import about, silenced
from manifit._selection.folds import Split
from manifit._table.encode.encoder import TableEncoder
from manifit._table.kinds import CATEGORY, CODE, IGNORED, TEXT, USED

_MOST_KEPT_VALUES = 2_000_000  # in one fold's features, if they are to be kept for the next model
_SMALL_ROWS, _SMALL_COLUMNS = 10_000, 200


class EncodedFold(NamedTuple):
    """An encoder that was fitted to a fold's training rows, and the features that it gives."""

    encoder: TableEncoder
    train: Any
    test: Any


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """``encoder`` was fitted to all the rows. ``classes`` is None for regression."""

    X: Any
    y: Array
    classes: Array | None
    splits: list[Split]
    scorer: Scorer
    encoder: TableEncoder
    ties: Ties | None
    _encoded: dict[tuple[int, Encoding], EncodedFold] = field(default_factory=dict)

    def size(self) -> TableSize:
        """Return the counts by which a model chooses its encoding."""
        kinds = self.encoder.kinds_.values()
        numbers = 0 if sparse.issparse(self.X) else len(self.encoder._scaling.scale)
        categories = sum(kind in (CATEGORY, CODE) for kind in kinds)
        return TableSize(len(self.y), self.X.shape[1], numbers, categories, [*kinds].count(TEXT))

    def is_small(self) -> bool:
        """Return whether one fit is too short to keep several threads busy."""
        return len(self.y) <= _SMALL_ROWS and self.X.shape[1] <= _SMALL_COLUMNS

    def used_kinds(self) -> dict[str, str] | None:
        """Return the kind of each column that an encoder passes through, or None for a matrix."""
        return {name: kind for name, kind in self.encoder.kinds_.items() if kind in USED} or None

    def new_encoder(self, encoding: Encoding) -> TableEncoder:
        """Return an encoder that keeps the columns' kinds, but learns its own scales and levels."""
        types = {name: k if k in USED else IGNORED for name, k in self.encoder.kinds_.items()}
        given = self.encoder.get_params() | encoding._asdict()
        if TEXT not in types.values() or self.encoder.text_model is not None:
            given["text_components"] = 0  # It would do nothing but clutter the model's code.
        return TableEncoder(**given | {"types": types or None, "keep_names": True})

    def encoded(self, fold: int, encoding: Encoding) -> EncodedFold:
        """Encode a fold by what its training rows show. Small folds are encoded only once."""
        if (kept := self._encoded.get((fold, encoding))) is not None:
            return kept
        (train, test), encoder = self.splits[fold], self.new_encoder(encoding)
        features = encoder.fit_transform(self.X[train])
        encoded = EncodedFold(encoder, features, encoder.transform(self.X[test]))
        is_words = sparse.issparse(features) and self.encoder.kinds_
        if (features.nnz if is_words else features.shape[1] * len(self.y)) <= _MOST_KEPT_VALUES:
            self._encoded[fold, encoding] = encoded
        return encoded

    def predictions(self, model: Any, X: Any) -> Predictions:
        """Predict rows, with a probability for every class, even one that the model never saw."""
        found = Predictions.of(model, X)
        if self.classes is None or len(model.classes_) == len(self.classes):
            return found
        seen = np.searchsorted(self.classes, model.classes_)
        full = np.zeros((len(found.predicted), len(self.classes)))
        if found.probabilities is not None:
            full[:, seen] = found.probabilities
            return Predictions(found.predicted, None, full)
        if found.margins is None:
            return found
        full[:], full[:, seen] = found.margins.min(), found.margins
        return Predictions(found.predicted, margins=full)

    def fold_numbers(self) -> Array:
        """Return the fold of each tested row, in the order of a trial's predictions."""
        return np.repeat(np.arange(len(self.splits)), [len(test) for _, test in self.splits])

    def score(self, model: Any, X: Any, y: Array) -> float:
        """Return a fitted model's score on some rows."""
        return self.scorer(y, self.predictions(model, X))

    def fit_to_all_rows(self, recipe: Recipe) -> Pipeline:
        """Encode, tune and fit with no rows held out."""
        encoder = self.new_encoder(recipe.encoding)
        features = encoder.fit_transform(self.X)
        return pipeline_of(encoder, self.tuned_fit(recipe, features, np.arange(len(self.y))))

    def tuned_fit(self, recipe: Recipe, features: Any, rows: Array) -> Any:
        """Choose a recipe's parameters on these rows alone, and fit its estimator to them."""
        model, y = clone(recipe.estimator), self.y[rows]
        if recipe.encoding.passthrough:
            model.set_params(types=self.used_kinds(), dates=self.encoder.dates)
        if recipe.tune:
            X = features if recipe.encoding.passthrough else check_matrix(features)
            with silenced(category=ConvergenceWarning):
                model.set_params(
                    **recipe.tune(clone(model), X, y, self.ties and self.ties.at(rows))
                )
        with about(recipe.name):
            return model.fit(features, y)


def pipeline_of(encoder: TableEncoder, model: Any) -> Pipeline:
    """Return the two fitted steps as one model that takes the raw table."""
    return Pipeline([("encode", encoder), ("model", model)])


@contextmanager
def on_some_rows() -> Iterator[None]:
    """Silence warnings that any part of a table may draw. The fit to all rows still gives them."""
    with silenced("X is rank deficient|there is separation|column .* has levels|new data|y has"):
        yield
