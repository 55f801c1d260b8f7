"""Test cheaply whether shuffled folds flatter the score.

Small trees and a linear model are fitted to a sample, in shuffled folds and in folds that follow a
suspect column. Each set of folds gets the better of the two models, so that a trend which a line
can follow, such as that in a date of birth, does not count against the shuffled folds.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from manifit._core.predictions import Predictions, concatenated
from manifit._core.validation import check_matrix
from manifit._linear.logistic_regression import LogisticRegression
from manifit._linear.ridge import Ridge
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, in_words
from manifit._runtime.spelling import option
from manifit._runtime.threads import parallel_map
from manifit._runtime.warning import silenced
from manifit._selection.folds import Split, splits_of
from manifit._selection.plan import FoldPlan
from manifit._selection.structure import Suspect
from manifit._table.frames import frame_of
from manifit._table.kinds import TEXT, VECTOR
from manifit._trees.encoder import TreeEncoder
from manifit._trees.estimators import BoostedTreesClassifier, BoostedTreesRegressor

_FEWEST_ROWS, _MOST_ROWS, _FOLDS = 40, 3000, 3
# Flattery is clear if it is this share of the target's variance or doubles the squared error, and
# is this many standard errors.
_CLEAR_SHARE, _CLEAR_RATIO, _CLEAR_ERRORS = 0.06, 2.0, 3.0


class Flattery(NamedTuple):
    """A quick model's scores in folds that follow a column, and in shuffled ones."""

    suspect: Suspect
    honest: float
    shuffled: float

    def in_words(self) -> str:
        """Return the sentences that tell the user of it, and of how to overrule it."""
        name = self.suspect.name
        digits = 4 if in_words(self.honest, 2) == in_words(self.shuffled, 2) else 2
        honest, shuffled = in_words(self.honest, digits), in_words(self.shuffled, digits)
        if self.suspect.is_time:
            scores = f"{honest} for later rows, and {shuffled} for known times"
            return (
                f'The folds go forward in "{name}": a quick model scores {scores}. If you will '
                f"predict only for known times, pass {option('shuffle', True)}."
            )
        return (
            f'The folds keep each "{name}" together: a quick model scores {honest} for new ones, '
            f"and {shuffled} for known ones. If you will predict only for known ones, pass "
            f"{option('shuffle', True)}."
        )


class _Result(NamedTuple):
    losses: Array  # each row's squared error, or NaN if no fold tested it
    score: float


def flattery_of(
    suspects: list[Suspect], plan: FoldPlan, features: Any, seed: int
) -> Flattery | None:
    """Return the flattery by the first suspect for which it is clear, given the ``features``."""
    sample = None
    for suspect in suspects if len(plan.y) >= _FEWEST_ROWS else ():
        # A sample that is too thin for these models shows nothing.
        with silenced(), np.errstate(all="ignore"), suppress(InputError):
            if sample is None or len(plan.y) > _MOST_ROWS:
                sample = _Sample(plan, features, suspect, np.random.default_rng(seed))
            if found := sample.flattery_by(suspect):
                return found
    return None


class _Sample:
    """Some rows, encoded once for both models, and their result in shuffled folds."""

    def __init__(
        self, plan: FoldPlan, features: Any, by: Suspect, rng: np.random.Generator
    ) -> None:
        # Whole entities are taken, since a lone row would have no others to give it away.
        units = np.arange(len(plan.y)) if by.is_time else by.keys
        order = np.argsort(rng.permutation(units.max() + 1)[units], kind="stable")
        self._rows = rows = np.sort(order[:_MOST_ROWS])
        self._plan, self._rng, self._y = plan, rng, plan.y[rows]
        self._actual = plan.truth.at(rows)._replace(exposure=None)  # These models ignore it.
        self._features, self._inputs = check_matrix(features[rows]), None
        if kinds := {n: kind for n, kind in plan.kinds.items() if kind not in (TEXT, VECTOR)}:
            encoder = TreeEncoder(types=kinds, dates=plan.encoder.dates)
            self._inputs = encoder.fit_transform(frame_of([*map(plan.X.get_column, kinds)])[rows])
        self._truth = self._y[:, None] if plan.classes is None else self._y[:, None] == plan.classes
        self._shuffled = self._result(splits_of(rng.permutation(len(rows)) % _FOLDS, _FOLDS))

    def flattery_by(self, suspect: Suspect) -> Flattery | None:
        """Return the flattery of shuffling, beside folds that follow the suspect, if clear."""
        variance = self._truth.var(axis=0).sum()
        is_plain_entity = suspect.is_plain and not suspect.is_time
        if (
            np.nanmean(self._shuffled.losses) > (1 - _CLEAR_SHARE) * variance
            and not is_plain_entity
        ):
            return None  # There is no score to flatter.
        keys = np.unique(suspect.keys[self._rows], return_inverse=True)[1]
        if suspect.is_time:
            # These folds train on two thirds of the rows on average, as the shuffled ones do.
            stretch = np.searchsorted(np.quantile(keys, [1 / 2, 2 / 3, 5 / 6]), keys)
            splits = [
                (np.flatnonzero(stretch < k), np.flatnonzero(stretch == k)) for k in (1, 2, 3)
            ]
        else:
            splits = splits_of(self._rng.permutation(keys.max() + 1)[keys] % _FOLDS, _FOLDS)
        honest = self._result(splits := [split for split in splits if len(split[1])])
        tested = ~np.isnan(honest.losses)
        ours, theirs = honest.losses[tested], self._shuffled.losses[tested]
        rises, share = np.sqrt(ours) - np.sqrt(theirs), (ours.mean() - theirs.mean()) / variance
        # A date that does not order the table may be one of birth, whose trend the trees miss.
        least = _CLEAR_SHARE * (3 if suspect.is_time and not suspect.is_plain else 1)
        is_large = share > least or ours.mean() > _CLEAR_RATIO * theirs.mean()
        is_sure = rises.mean() > _CLEAR_ERRORS * rises.std() / np.sqrt(len(rises))
        is_clear = is_large and is_sure
        if is_plain_entity:
            # If its rows share their target, any model that tells entities apart has the answer.
            is_clear = is_sure or suspect.fixes_the_target
        elif suspect.is_plain and not is_clear:
            # A trend that is easy to follow still earns a score which no later stretch will give.
            within = np.mean([self._truth[test].var(axis=0).sum() for _, test in splits])
            unexplained = np.nanmean(self._shuffled.losses) / variance
            noise = _CLEAR_ERRORS * unexplained * np.sqrt(2 / len(ours))
            is_clear = ours.mean() / within - unexplained > 2 * _CLEAR_SHARE + noise
        return Flattery(suspect, honest.score, self._shuffled.score) if is_clear else None

    def _result(self, splits: list[Split]) -> _Result:
        """Return the result of whichever model errs less in these folds."""
        if not splits:
            raise InputError("there are no folds")
        results, tested = [], np.concatenate([test for _, test in splits])
        for predict in [self._by_a_line, *([self._by_trees] if self._inputs else [])]:
            folds, losses = parallel_map(predict, splits), np.full(len(self._y), np.nan)
            found = concatenated(folds)
            outputs = (
                found.predicted[:, None] if found.probabilities is None else found.probabilities
            )
            losses[tested] = ((outputs - self._truth[tested]) ** 2).sum(axis=1)
            scores = [
                self._plan.score_alone(self._actual.at(test), own)
                for (_, test), own in zip(splits, folds, strict=True)
            ]
            results.append(_Result(losses, float(np.mean(scores))))
        return min(results, key=lambda result: np.nanmean(result.losses))

    def _by_a_line(self, split: Split) -> Predictions:
        (train, test), X = split, self._features
        model = Ridge(tol=1e-2) if self._plan.classes is None else LogisticRegression(tol=1e-2)
        return self._plan.predictions(model.fit(X[train], self._y[train]), X[test])

    def _by_trees(self, split: Split) -> Predictions:
        inputs: Any = self._inputs
        train, test = map(inputs.at, split)
        kind = BoostedTreesRegressor if self._plan.classes is None else BoostedTreesClassifier
        model = kind(
            max_iter=60, learning_rate=0.2, max_depth=6, max_bins=255, n_bags=1, random_state=0
        )
        model.set_params(early_stopping=False).fit(train, self._y[split[0]])
        return self._plan.predictions(model, test)
