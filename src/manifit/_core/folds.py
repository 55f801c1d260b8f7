"""Cross-validation folds as weights, so that no fold needs its own copy of X."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

from manifit._core.stored import stored
from manifit._core.validation import check_number
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError, listing
from manifit._runtime.warning import warn


class Fold(NamedTuple):
    """Every row's weight in the fit, which is zero outside the fold, and the rows that test it."""

    weight: Array
    test: Array


@dataclass(frozen=True)
class ShuffledFolds:
    """A splitter that a model file can hold, and that makes do with fewer folds on few rows."""

    n_splits: int
    seed: int

    _stored = stored("n_splits", "seed")

    def split(self, X: Matrix, y: Array, groups: None = None) -> Any:
        """Return an iterator over pairs of training rows and test rows."""
        return KFold(min(self.n_splits, len(y)), shuffle=True, random_state=self.seed).split(y)


def make_folds(
    cv: Any,
    X: Matrix,
    y: Array,
    weight: Array,
    params: Mapping[str, Any],
    classes: Array | None = None,
    find_originals: Callable[[Matrix, Array, Array], Array | None] | None = None,
) -> list[Fold]:
    """Return the folds of scikit-learn's ``cv``, except any whose test rows have no weight.

    For a classifier, y holds positions among ``classes``. ``params`` are the extra arguments of
    ``fit``, and may hold the splitter's ``groups``. If ``cv`` is only a number of folds, a row
    shares a fold with the original that ``find_originals`` gives it, from X, y and the weights.
    """
    if unknown := sorted(params.keys() - {"groups"}):
        raise TypeError(f"fit got unexpected arguments: {listing(unknown)}")
    try:
        splitter = check_cv(cv, y, classifier=classes is not None)
        is_count = cv is None or isinstance(cv, Integral)
        originals = find_originals(X, y, weight) if is_count and find_originals else None
        if originals is not None or (is_count and not weight.all()):
            splits = _split_weighted_rows(splitter, y, weight, originals)
        else:
            splits = list(splitter.split(X, y, **params))
    except ValueError as error:
        raise InputError(f"cv cannot split these rows: {error}") from error
    positions, folds = np.arange(len(y)), []
    for number, (train, test) in enumerate(splits):
        # A splitter may give masks, or name a row several times.
        repeats = np.bincount(positions[train], minlength=len(y))
        fold = Fold(weight * repeats, positions[test])
        if not fold.weight.any():
            raise InputError(
                f"fold {number} has no row with any weight to fit to; shuffle the folds"
            )
        if weight[fold.test].any():
            folds.append(fold)
    if not folds:
        raise InputError("cv gives no fold with a row to test on")
    # Stratified folds lack a class only if it is very rare, and their splitter warns of that.
    if classes is not None and not isinstance(splitter, StratifiedKFold):
        _warn_of_missing_classes(folds, y, classes)
    return folds


def _split_weighted_rows(
    splitter: Any, y: Array, weight: Array, originals: Array | None
) -> list[tuple[Array, Array]]:
    """Return the default folds as if without the rows of weight zero. Copies follow originals."""
    positions = np.arange(len(y))
    originals = positions if originals is None else originals
    rows = np.flatnonzero((weight > 0) & (originals == positions))
    stratified = isinstance(splitter, StratifiedKFold)
    most_folds = np.bincount(y[rows]).max() if stratified else len(rows)
    if most_folds < splitter.n_splits:  # Too few rows have weight, so all of them fill the folds.
        rows = originals = positions

    def with_copies(chosen: Array) -> Array:
        return np.flatnonzero(np.bincount(rows[chosen], minlength=len(y))[originals])

    splits = splitter.split(rows, y[rows])
    return [(with_copies(train), with_copies(test)) for train, test in splits]


def _warn_of_missing_classes(folds: list[Fold], y: Array, classes: Array) -> None:
    """Name the classes that some fold has no row of to fit to."""
    missing = np.any([np.bincount(y, fold.weight) == 0 for fold in folds], axis=0)
    if missing.any():
        warn(
            f"a fold has no row of the class {listing(classes[missing].tolist())} to fit to, so "
            "its scores say little about that class; use stratified folds"
        )


def score_fold(scorer: Any, model: Any, X: Matrix, y: Array, weight: Array) -> float:
    """Return a model's score. Weights of 1 are not passed on, as a scorer may not take any."""
    if (weight == 1).all():
        return float(scorer(model, X, y))
    return float(scorer(model, X, y, sample_weight=weight))


def hold_out(
    rows: Array, strata: Array | None, share: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the rows to train on, and a random ``share`` that is held out for early stopping.

    Each stratum gives its share of the held-out rows, but keeps at least one row for training.
    """
    check_number("validation_fraction", share, 0, 0.99, above=True)
    rows = rng.permutation(rows)
    strata = np.zeros(len(rows)) if strata is None else strata[rows]
    rows, strata = rows[np.argsort(strata, kind="stable")], np.sort(strata)
    # Evenly spaced picks from the sorted rows take the same share of every stratum.
    held = np.diff(np.floor(np.arange(len(rows) + 1) * share + 0.5)) > 0
    held[np.unique(strata, return_index=True)[1]] = False
    if held.sum() < 2:
        raise InputError(
            f"validation_fraction={share:g} of {len(rows):,} rows holds out too few to judge by; "
            "raise it, or pass early_stopping=False"
        )
    return np.sort(rows[~held]), np.sort(rows[held])
