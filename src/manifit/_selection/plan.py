"""The rows, folds and metric that every model is judged on, and fitting one recipe to them."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from manifit._core.candidate import FEWEST_SHARING, FOR_TREES, Encoding, Grouping, Recipe, TableSize
from manifit._core.correction import Correction
from manifit._core.linear_model import LinearModel
from manifit._core.predictions import Predictions, Truth, weighted
from manifit._core.tuning import groups_for
from manifit._core.validation import check_matrix
from manifit._linear.base import Summarised
from manifit._linear.tweedie.base import TweedieModel
from manifit._runtime.arrays import Array
from manifit._runtime.caching import cached_property
from manifit._runtime.warning import about, silenced
from manifit._selection.blend.encoder import MemberFeatures
from manifit._selection.correction import (
    corrected_alone,
    correction_for,
    floor_of,
    needs_correction,
)
from manifit._selection.folds import FOLDS, Split
from manifit._selection.log_target import inner_of
from manifit._selection.metrics import Metric
from manifit._selection.monotone import Directions, fit_with_signs
from manifit._table.encode.encoder import TableEncoder
from manifit._table.kinds import CATEGORY, CODE, TEXT
from manifit._table.schema import Schema
from manifit._trees.encoder import TreeEncoder
from manifit._trees.features import Inputs

_MOST_KEPT_VALUES = 40_000_000  # in all the features that are kept for the next model
_SMALL_ROWS, _SMALL_COLUMNS = 10_000, 200


class EncodedFold(NamedTuple):
    """A fitted encoder, and the features that it gives to a fold's rows."""

    encoder: Any
    train: Any
    test: Any


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """``encoder`` was fitted to all the rows. ``classes`` is None for regression.

    The models are judged on ``splits``. A large table has ``spare_splits`` too, that go unused.
    """

    X: Any
    truth: Truth
    classes: Array | None
    splits: list[Split]
    metric: Metric
    encoder: TableEncoder
    grouping: Grouping | None
    spare_splits: list[Split] = field(default_factory=list)
    directions: Directions = field(default_factory=dict)  # of the monotone columns
    _encoded: dict[Any, tuple[Any, Any]] = field(default_factory=dict, init=False)

    @property
    def y(self) -> Array:
        """Each row's target."""
        return self.truth.y

    @property
    def goes_forward(self) -> bool:
        """Whether each fold is tested on later rows than it is fitted to."""
        return self.grouping is not None and self.grouping.is_time

    def size(self) -> TableSize:
        """Return the counts by which a model chooses its encoding."""
        kinds = self.kinds.values()
        numbers = 0 if sparse.issparse(self.X) else len(self.encoder._scaling.scale)
        categories = sum(kind in (CATEGORY, CODE) for kind in kinds)
        texts, classes = [*kinds].count(TEXT), 0 if self.classes is None else len(self.classes)
        return TableSize(len(self.y), self.X.shape[1], numbers, categories, texts, classes)

    def is_small(self) -> bool:
        """Return whether one fit is too short to keep several threads busy."""
        return len(self.y) <= _SMALL_ROWS and self.X.shape[1] <= _SMALL_COLUMNS

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The kind of each column of ``X``. A matrix has none."""
        return Schema(self.encoder.kinds_).columns

    def new_encoder(self, encoding: Any) -> Any:
        """Return an encoder that keeps the columns' kinds, but learns its own scales and levels."""
        given = self.encoder.get_params()
        given |= {"types": self.kinds or None, "min_frequency": FEWEST_SHARING}
        if isinstance(encoding, Encoding):
            given |= encoding._asdict()
            if TEXT not in self.kinds.values() or self.encoder.text_model is not None:
                given["text_components"] = 0  # It would only keep equal encoders apart.
            return TableEncoder(**given)
        if encoding == FOR_TREES:
            return TreeEncoder(**{name: given[name] for name in TreeEncoder().get_params()})
        return clone(encoding)

    def all_encoded(self, encoding: Any) -> tuple[Any, Any]:
        """Return an encoder that was fitted to all the rows, and their features."""
        if (kept := self._encoded.get(encoding)) is None:
            if sum(_count_values(own) for _, own in [*self._encoded.values()]) > _MOST_KEPT_VALUES:
                self.forget_features()
            encoder = self.new_encoder(encoding)
            kept = self._encoded[encoding] = encoder, encoder.fit_transform(self.X)
        return kept

    def forget_features(self) -> None:
        """Free the features that were kept for the next model."""
        self._encoded.clear()

    def shares(self, encoding: Any) -> bool:
        """Return whether all the folds use the features of ``all_encoded``.

        Our encoders never see the target, so sharing them gives none away. But a fold in time must
        not know the range of later rows, and nothing is known of a caller's own encoder.
        """
        return (isinstance(encoding, Encoding) or encoding == FOR_TREES) and not self.goes_forward

    def encoded(self, fold: int, encoding: Any) -> EncodedFold:
        """Return the features of a fold's rows."""
        train, test = self.splits[fold]
        if not self.shares(encoding):
            encoder = self.new_encoder(encoding)
            features = encoder.fit_transform(self.X[train])
            return EncodedFold(encoder, features, encoder.transform(self.X[test]))
        encoder, features = self.all_encoded(encoding)
        return EncodedFold(encoder, features_at(features, train), features_at(features, test))

    def of_sample(self, train: Array, test: Array) -> "FoldPlan":
        """Return the plan of a table that has only these rows, as its one fold."""
        rows = np.concatenate([train, test])
        return replace(
            self,
            X=self.X[rows],
            truth=self.truth.at(rows),
            splits=[(np.arange(len(train)), np.arange(len(train), len(rows)))],
            grouping=self.grouping and self.grouping.at(rows),
        )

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

    def tested_rows(self) -> Array:
        """Return the rows that some fold tests, in the order of a trial's predictions."""
        return np.concatenate([test for _, test in self.splits])

    def fold_numbers(self) -> Array:
        """Return the fold of each of those rows."""
        return np.repeat(np.arange(len(self.splits)), [len(test) for _, test in self.splits])

    @cached_property
    def parts(self) -> Array:
        """The part that each tested row is scored in. That is its fold, unless there are few.

        One or two large folds are dealt into several parts, whose scores show their noise.
        """
        folds, rows = self.fold_numbers(), self.tested_rows()
        is_lone = len(self.splits) == 1
        are_few = is_lone or (bool(self.spare_splits) and len(self.splits) < 3)
        each = -(-FOLDS // len(self.splits)) if are_few else 1
        if self.grouping is not None:
            keys = np.unique(self.grouping.keys[rows], return_inverse=True)[1]
            if keys.max() or not is_lone:
                return folds * each + keys % each
        order = np.random.default_rng(0).permutation(len(rows))
        if self.classes is not None:  # Each part gets its share of each class.
            order = order[np.argsort(self.y[rows[order]], kind="stable")]
        return folds * each + np.argsort(order[np.argsort(folds[order], kind="stable")]) % each

    @cached_property
    def tested(self) -> Truth:
        """The truth of the tested rows."""
        return self.truth.at(self.tested_rows())

    def corrections(self, found: Predictions) -> list[Correction]:
        """Return each fold's correction, from the other folds, or with time from the earlier ones.

        There are none if the metric needs none. A lone fold gives its own, since one number from
        thousands of rows hardly flatters them.
        """
        if not needs_correction(self.metric):
            return []
        return [
            correction_for(self.metric, self.tested.at(rows), found.predicted[rows])
            if rows.any()
            else Correction(floor=floor_of(self.truth))
            for rows in map(self.rows_beside, range(len(self.splits)))
        ]

    def rows_beside(self, fold: int) -> Array:
        """Return a mask of the tested rows from which a fold's last few numbers may be chosen."""
        folds = self.fold_numbers()
        return (folds < fold if self.goes_forward else folds != fold) | (len(self.splits) == 1)

    def corrected(self, found: Predictions) -> Predictions:
        """Return an estimator's predictions of the tested rows, with any corrections."""
        if not (corrections := self.corrections(found)):
            return found
        parts = np.split(
            found.predicted, np.cumsum([len(test) for _, test in self.splits[:-1]], dtype=int)
        )
        return Predictions(np.concatenate([*map(Correction.apply, corrections, parts)]))

    def scores(self, found: Predictions) -> Array:
        """Return the score in each part, given an estimator's predictions of the tested rows."""
        found, masks = self.corrected(found), (self.parts == k for k in np.unique(self.parts))
        return np.array([self.metric(self.tested.at(own), found.at(own)) for own in masks])

    def score_alone(self, truth: Truth, found: Predictions) -> float:
        """Return the score of any rows, which also give any correction that they need."""
        return self.metric(truth, corrected_alone(self.metric, truth, found))

    def fit_to_all_rows(self, recipe: Recipe) -> Pipeline:
        """Encode, tune and fit with no rows held out."""
        encoder, features = self.all_encoded(recipe.encoding)
        return pipeline_of(encoder, self.tuned_fit(recipe, encoder, features, None))

    def tuned_fit(self, recipe: Recipe, encoder: Any, features: Any, rows: Array | None) -> Any:
        """Choose a recipe's parameters on these rows alone, or on all, and fit its estimator."""
        if self.directions and isinstance(features, MemberFeatures):  # Each must keep them.
            members = {
                name: self.tuned_fit(
                    Recipe(own), encoder.encoder_of(name), features.by_member[name], rows
                )
                for name, own in recipe.estimator.estimators
            }
            return recipe.estimator._of_fitted(members, recipe.estimator.weights)
        picked = np.arange(len(self.y)) if rows is None else rows
        outer, (y, weight) = clone(recipe.estimator), self.truth.at(picked).rates()
        model, grouping = inner_of(outer), self.grouping and self.grouping.at(picked)
        y = y if model is outer else outer.logs(y)
        if weight is not None and not isinstance(model, TweedieModel):  # That needs true exposures.
            weight = weight / weight.mean()
        if recipe.tune:
            X = features if recipe.encoding == FOR_TREES else check_matrix(features)
            with silenced(category=ConvergenceWarning):
                model.set_params(**recipe.tune(clone(model), X, Truth(y, weight), grouping))
        groups = None if grouping is None or grouping.is_time else grouping

        def fit(X: Any) -> Any:
            return model.fit(X, y, **weighted(weight), **groups_for(model, groups and groups.keys))

        with about(recipe.name):
            if self.directions and isinstance(model, LinearModel):
                features = fit_with_signs(fit, features, encoder, self.directions)
            else:
                fit(features)
            has_design = groups or self.truth.weight is not None
            if rows is None and has_design and isinstance(model, Summarised):
                clusters = groups and pl.Series(groups.name, groups.keys)
                model._allow_for_design(clusters, features, y, weight)
        if model is not outer:
            outer.estimator, outer.estimator_ = clone(model), model
        return outer


def features_at(features: Any, rows: Array) -> Any:
    """Return some rows of what an encoder gave."""
    return features.at(rows) if isinstance(features, Inputs) else features[rows]


def _count_values(features: Any) -> int:
    if not hasattr(features, "shape"):
        return 0
    return features.nnz if sparse.issparse(features) else math.prod(features.shape)


def pipeline_of(encoder: Any, model: Any) -> Pipeline:
    """Return the two fitted steps as one model that takes the table's columns."""
    return Pipeline([("encode", encoder), ("model", model)])
