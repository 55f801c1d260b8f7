"""Choosing a model's parameters by cross-validation within its training rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from manifit._core.candidate import Grouping, Settings
from manifit._core.predictions import Predictions, Truth, concatenated, weighted
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.warning import silenced

# A larger table is sampled: a quarter of its rows, but within these bounds.
_FEWEST_ROWS, _MOST_ROWS = 1500, 20_000


class InnerFolds(NamedTuple):
    """Some ``rows`` to search on, and the ``fold`` that tests each, or -1 if none does."""

    rows: Array
    fold: Array
    forward: bool  # whether a fold is trained only on those before it

    def splits(self) -> list[tuple[Array, Array]]:
        """Return each fold's masks, over ``rows``, of its training rows and of its test rows."""
        return [
            (self.fold < number if self.forward else self.fold != number, self.fold == number)
            for number in range(self.fold.max() + 1)
        ]


def inner_folds(
    y: Array,
    stratified: bool,
    seed: int,
    most: int,
    grouping: Grouping | None = None,
    count: int = 3,
) -> InnerFolds:
    """Sample up to about ``most`` rows, and cut them into folds that respect the ``grouping``.

    Every fold must be trained on every class. So a class that some fold would lack, such as one of
    a single row, is never tested. If that leaves nothing to judge by, there are no folds.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(y))
    parts = [order[y[order] == label] for label in np.unique(y)] if stratified else [order]
    # A rare class keeps enough rows to be judged on.
    parts = [part[: max(len(part) * most // len(y), 30)] for part in parts]
    rows, forward = np.concatenate(parts), grouping is not None and grouping.is_time
    if grouping is None:
        fold = np.arange(len(rows)) % count
    elif forward:
        starts = np.sort(grouping.keys[rows])[np.arange(1, count + 1) * len(rows) // (count + 1)]
        starts = starts[starts > grouping.keys[rows].min()]
        fold = np.searchsorted(starts, grouping.keys[rows], side="right") - 1
    else:
        groups = np.unique(grouping.keys[rows], return_inverse=True)[1]
        fold = rng.permutation(groups.max() + 1)[groups] % count
    for own in np.split(fold, np.cumsum([len(part) for part in parts])[:-1]):
        if own.min() >= 0 and (forward or own.min() == own.max()):
            own[own == own.min() if forward else slice(None)] = -1
    if len(np.unique(y[rows[fold >= 0]])) < 2:
        fold[:] = -1
    return InnerFolds(
        rows, np.unique(np.append(fold, -1), return_inverse=True)[1][:-1] - 1, forward
    )


def best_of(
    estimator: Any,
    grid: Sequence[dict[str, Any]],
    X: Matrix,
    truth: Truth,
    settings: Settings,
    grouping: Grouping | None = None,
) -> dict[str, Any]:
    """Return the entry of ``grid`` with the best cross-validated score, or the first of a tie."""
    most = int(np.clip(len(truth.y) // 4, _FEWEST_ROWS, _MOST_ROWS))
    folds = inner_folds(truth.y, is_classifier(estimator), settings.seed, most, grouping)
    X, (y, weight, _), splits = X[folds.rows], truth.at(folds.rows), folds.splits()
    if not splits:
        return grid[len(grid) // 2]
    tested, scores = np.concatenate([folds.rows[test] for _, test in splits]), []
    for parameters in grid:
        model = clone(estimator).set_params(**parameters)
        found = [
            Predictions.of(model.fit(X[train], y[train], **weighted(weight, train)), X[test])
            for train, test in splits
        ]
        # Each setting gets one score, from the predictions of all its folds together.
        scores.append(settings.scorer(truth.at(tested), concatenated(found)))
    return grid[int(np.argmax(scores))]


def groups_for(model: Any, groups: Any) -> dict[str, Any]:
    """Return the argument that tells a model of the rows' groups, if its ``fit`` takes one."""
    return (
        {} if groups is None or not getattr(model, "_takes_groups", False) else {"groups": groups}
    )


@contextmanager
def on_some_rows() -> Iterator[None]:
    """Silence warnings that any part of a table may draw. The fit to all rows still gives them."""
    with silenced("X is rank deficient|there is separation|column .* has levels|new data|y has"):
        yield
