"""What the two blends share: their parameters, their folds and their mean."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from manifit._core.candidate import Grouping
from manifit._core.charts import Figure, bar_chart
from manifit._core.docstrings import shared_docs
from manifit._core.estimator import Estimator
from manifit._core.folds import make_folds
from manifit._core.refit import all_or_nothing
from manifit._core.stored import stored
from manifit._core.tuning import groups_for, inner_folds, on_some_rows
from manifit._core.validation import (
    as_matrix,
    check_number,
    check_seed,
    in_memory,
    require_finite,
    require_length,
    require_rows,
)
from manifit._runtime.arrays import Array, MatrixLike, Seed
from manifit._runtime.draws import new_key
from manifit._runtime.errors import InputError, listing
from manifit._runtime.threads import use_threads
from manifit._runtime.warning import recording
from manifit._selection.blend.encoder import MemberFeatures, features_of
from manifit._selection.blend.weights import blend_weights, held_out_errors
from manifit._table.frames import as_frame, is_frame


@shared_docs()
class Blend(Estimator):
    """A subclass checks the target, names the default members, and says what is averaged."""

    _stored = stored("weights_", "estimators_")
    _takes_groups = True

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]] | None = None,
        *,
        weights: ArrayLike | None = None,
        cv: Any = 5,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def _of_fitted(cls, members: Mapping[str, Any], weights: Sequence[float]) -> Self:
        """Join fitted members into the blend that follows a ``BlendEncoder``."""
        blend = cls([(name, clone(model)) for name, model in members.items()], weights=[*weights])
        blend.estimators_, blend.weights_ = dict(members), dict(zip(members, weights, strict=True))
        if hasattr(first := next(iter(members.values())), "classes_"):
            blend.classes_ = first.classes_
        return blend

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the weights, unless they are given, and fit the members to all the rows.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, in any form that all the members take.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. Every member's last step must then take it.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay in one fold.
        """
        # The members would each repeat a warning about the table.
        with use_threads(self.n_jobs), recording(passed_on=True):
            X, rows = self._read(X)
            y, weight = self._target(y, sample_weight, rows)
            if not weight.all():
                kept = np.flatnonzero(weight)
                X, y, weight = _safe_indexing(X, kept), y[kept], weight[kept]
                groups = None if groups is None else np.asarray(groups)[kept]
            seed = new_key(check_seed(self.random_state)) % 2**32
            members, given = self._members(seed), None if sample_weight is None else weight
            shares = (
                np.ones(len(members)) if self.weights is None else self._given_weights(len(members))
            )
            # These fits come before the folds', so that an error names a bad row by its own number.
            used = (name for name, share in zip(members, shares, strict=True) if share)
            fitted = {
                name: _fitted(members[name], features_of(X, name), y, given, groups)
                for name in used
            }
            if self.weights is None:
                splits = self._splits(X, y, groups, seed)
                shares = self._held_out_weights([*members.values()], (X, y, given), splits)
        self.weights_ = dict(zip(members, shares.tolist(), strict=True))
        self.estimators_ = {name: model for name, model in fitted.items() if self.weights_[name]}
        return self

    def _read(self, X: MatrixLike) -> tuple[Any, int]:
        """Record the columns, and return the rows and their number. The members check the rest."""
        if isinstance(X, MemberFeatures):
            return X, X.rows
        if not is_frame(X):
            X = as_matrix(X, self)
            require_rows(X.shape[0])
            require_finite(X, "X", allow_missing=True)
            return X, X.shape[0]
        frame = as_frame(X)
        require_rows(frame.height)
        self.n_features_in_, self.feature_names_in_ = frame.width, np.array(frame.columns, object)
        return X if hasattr(X, "iloc") else frame, frame.height

    def _members(self, seed: int) -> dict[str, Any]:
        given = self._default_members(seed) if self.estimators is None else self.estimators
        if not given or not all(
            isinstance(pair, tuple | list) and len(pair) == 2 and hasattr(pair[1], "fit")
            for pair in given
        ):
            raise InputError(f"estimators must be a list of (name, estimator), not {given!r}")
        if len(members := dict(given)) < len(given):
            raise InputError(f"the members' names must differ: {listing([n for n, _ in given])}")
        return members

    def _given_weights(self, members: int) -> Array:
        weights = np.asarray(self.weights, float)
        if weights.shape != (members,) or weights.min() < 0 or not 0 < weights.sum() < np.inf:
            raise InputError(f"weights must be {members} numbers of 0 or more, and not all 0")
        return weights / weights.sum()

    def _splits(self, X: Any, y: Array, groups: Any, seed: int) -> list[tuple[Array, Array]]:
        """Return the training rows and the test rows of each fold."""
        if not isinstance(self.cv, Integral):
            folds = make_folds(self.cv, X, y, np.ones(len(y)), {"groups": groups})
            return [(np.flatnonzero(fold.weight), fold.test) for fold in folds]
        check_number("cv", self.cv, 2, integer=True)
        grouping = None
        if groups is not None:
            require_length(keys := np.asarray(in_memory(groups, "groups")), len(y), "groups")
            grouping = Grouping(keys, is_time=False)
        inner = inner_folds(y, hasattr(self, "classes_"), seed, len(y), grouping, int(self.cv))
        return [(inner.rows[train], inner.rows[test]) for train, test in inner.splits()]

    def _held_out_weights(
        self, members: list[Any], data: tuple[Any, Array, Any], splits: list[tuple[Array, Array]]
    ) -> Array:
        (X, y, weight), outputs = data, []
        if not splits:
            return blend_weights(np.empty((0, len(members), 1)))
        for train, test in splits:
            own = _safe_indexing(X, train), y[train], None if weight is None else weight[train]
            with on_some_rows():
                fold = [self._output(_fitted(m, *own), _safe_indexing(X, test)) for m in members]
            outputs.append(fold)
        rows = np.concatenate([test for _, test in splits])
        weight = np.ones(len(rows)) if weight is None else weight[rows]
        return blend_weights(self._errors(members, np.concatenate(outputs, 1), y[rows], weight))

    def _errors(self, members: list[Any], outputs: Array, y: Array, weight: Array) -> Array:
        """Return the held-out errors whose squares the weights are to make least."""
        errors = held_out_errors([*outputs], y, getattr(self, "classes_", None))
        return errors * np.sqrt(weight)[:, None, None]

    def _mean(self, X: MatrixLike) -> Array:
        check_is_fitted(self)
        with use_threads(self.n_jobs), recording(passed_on=True):
            if hasattr(self, "n_features_in_") and not hasattr(self, "feature_names_in_"):
                X = as_matrix(X, self, reset=False)
            outputs = (
                self.weights_[name] * self._output(member, features_of(X, name))
                for name, member in self.estimators_.items()
            )
            return np.sum([*outputs], axis=0)

    def _target(self, y: Any, sample_weight: Any, rows: int) -> tuple[Array, Array]:
        raise NotImplementedError

    def _default_members(self, seed: int) -> list[tuple[str, Any]]:
        raise NotImplementedError

    def _output(self, member: Any, X: Any) -> Array:
        raise NotImplementedError

    def _findings(self) -> list[str]:
        return [f"weights: {weights_in_words(self.weights_)}"]

    def _figure(self) -> Figure:
        return bar_chart([*self.weights_], np.array([*self.weights_.values()]), "weight")


def weights_in_words(weights: Mapping[str, float]) -> str:
    """Return the members that count, with the heaviest first, such as "trees 70%, ridge 30%"."""
    ranked = sorted(weights.items(), key=lambda pair: -pair[1])
    return ", ".join(f"{name} {weight:.0%}" for name, weight in ranked if weight)


def _fitted(member: Any, X: Any, y: Array, weight: Array | None, groups: Any = None) -> Any:
    if weight is None:
        return clone(member).fit(X, y, **groups_for(member, groups))
    step = f"{member.steps[-1][0]}__" if isinstance(member, Pipeline) else ""
    return clone(member).fit(X, y, **{f"{step}sample_weight": weight})
