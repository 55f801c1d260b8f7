"""What a family tells ``manifit fit`` about one of its models, and how settings are searched."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from manifit._core.arrays import Array, Matrix
from manifit._core.threads import parallel_map, spans

CLASSIFICATION, REGRESSION = "classification", "regression"
_INNER_FOLDS, _SEARCH_ROWS = 3, 20_000


class Answers(NamedTuple):
    """A model's view of some rows. ``scores`` rank them for the second of two classes."""

    predicted: Array
    scores: Array | None = None
    probabilities: Array | None = None

    @classmethod
    def of(cls, model: Any, X: Any) -> "Answers":
        """All that a fitted model can say."""
        if hasattr(model, "predict_proba"):
            p = model.predict_proba(X)
            scores = p[:, 1] if p.shape[1] == 2 else None
            return cls(model.classes_[p.argmax(axis=1)], scores, p)
        binary = len(getattr(model, "classes_", ())) == 2
        return cls(model.predict(X), model.decision_function(X) if binary else None)


Merit = Callable[[Array, Answers], float]  # of answers, given the truth; higher is better


class Settings(NamedTuple):
    """The choices of the command that a model may follow."""

    merit: Merit
    seed: int = 0
    penalty: str | None = None


class Recipe(NamedTuple):
    """An estimator, what it needs of the table's encoding, and how to choose its parameters."""

    estimator: Any
    # A penalised model needs its columns on one scale. Any other keeps the table's units, and
    # leaves out one level of each category so that its coefficients are determined.
    penalised: bool = True
    tune: Callable[[Matrix, Array], dict[str, Any]] | None = None
    most_rows: float = np.inf  # past which it is tried only when named


# For each task that the model suits, how to build it.
Candidate = Mapping[str, Callable[[Settings], Recipe]]


def inner_folds(y: Array, stratified: bool, seed: int, most: int) -> tuple[Array, Array]:
    """A sample of about ``most`` rows to search on, and the fold that tests each.

    Every fold is fitted with every class: a class's only row has the fold -1, and is never tested.
    """
    order = np.random.default_rng(seed).permutation(len(y))
    parts = [order[y[order] == label] for label in np.unique(y)] if stratified else [order]
    # A rare class keeps enough rows to be judged on.
    parts = [part[: max(len(part) * most // len(y), 30)] for part in parts]
    alone = np.concatenate([np.full(len(part), len(part) == 1) for part in parts])
    return np.concatenate(parts), np.where(alone, -1, np.arange(len(alone)) % _INNER_FOLDS)


def best_of(
    estimator: Any,
    grid: Sequence[dict[str, Any]],
    X: Matrix,
    y: Array,
    settings: Settings,
    side_by_side: bool = False,
) -> dict[str, Any]:
    """The parameters with the best cross-validated answers; the earliest, if several are level.

    ``side_by_side`` suits fits that spend their time in kernels, but each on one thread.
    """
    rows, fold = inner_folds(y, is_classifier(estimator), settings.seed, _SEARCH_ROWS)
    X, y = X[rows], y[rows]
    tests = [np.flatnonzero(fold == number) for number in np.unique(fold[fold >= 0])]
    if not tests:
        return grid[len(grid) // 2]

    def answers(job: tuple[dict[str, Any], Array]) -> Answers:
        parameters, test = job
        model, train = clone(estimator).set_params(**parameters), fold != fold[test[0]]
        return Answers.of(model.fit(X[train], y[train]), X[test])

    jobs, truth = [*product(grid, tests)], y[np.concatenate(tests)]
    found = parallel_map(answers, jobs) if side_by_side else [*map(answers, jobs)]
    merits = [settings.merit(truth, joined(found[a:b])) for a, b in spans(len(jobs), len(tests))]
    return grid[int(np.argmax(merits))]


def joined(parts: Sequence[Answers]) -> Answers:
    """The answers for several sets of rows, one after another."""
    fields = zip(*parts, strict=True)
    return Answers._make(
        None if any(one is None for one in each) else np.concatenate(each) for each in fields
    )
