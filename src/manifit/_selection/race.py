"""Stop a model as soon as it can neither win nor improve the blend.

A model is judged beside those that have finished, on the same test rows. On a large table it is
first fitted to growing samples, for as long as its learning curve may still reach their score. On a
small one it is judged after two folds. Each decision rests on predictions alone, and never on the
clock, so one seed gives one winner.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import count, takewhile

import numpy as np

from manifit._core.candidate import MANY_CLASSES, Recipe
from manifit._core.predictions import Predictions, Truth
from manifit._runtime.errors import InputError, counted
from manifit._runtime.warning import silenced
from manifit._selection.blend.errors import BlendErrors
from manifit._selection.fitting import on_fold
from manifit._selection.plan import FoldPlan

DROPPED = "dropped "  # Every verdict starts with this word.
FEWEST_ROWS = 1000  # A smaller table is quick anyway, and its folds are too noisy to drop a model.
_FIRST_SAMPLE, _SAMPLE_RATIO, _MOST_TESTED = 1000, 4, 10_000
_BLOCKS = 8  # The scores of so many blocks of rows show the noise in a lead.
_LEAD_ERRORS = 1.5  # A model that trails by more standard errors cannot win.
_LEAST_GAIN = 0.002  # the share of the blend's loss that a member must be able to remove
_SAMPLE_GAIN = 0.005  # the same, if it has still to be fitted to a large table
# For each model, its predictions of the same rows.
Field = Mapping[str, Predictions]


class Race:
    """Judges the ``recipes``. The blend may have any of the ``members``."""

    def __init__(
        self, plan: FoldPlan, recipes: Mapping[str, Recipe], members: Sequence[str]
    ) -> None:
        self._plan, self._recipes, self._members = plan, recipes, members
        self._actual = plan.tested
        rng, (train, test) = np.random.default_rng(0), plan.splits[-1]
        self._train = rng.permutation(train)
        # These are places among the tested rows, of which the last fold's come last.
        self._tested = np.sort(rng.permutation(len(test))[:_MOST_TESTED]) - len(test)
        self._samples: dict[int, FoldPlan] = {}
        # With many classes each fold is costly, so a model gets one, and no benefit of the doubt.
        is_costly = plan.size().classes > MANY_CLASSES
        self.first_folds, self._doubt = (1, 0) if is_costly else (2, 1)

    def judges(self, name: str) -> bool:
        """Return whether a model is in the race. The caller's own estimators are not."""
        return name in self._recipes

    def verdict_before_folds(self, name: str, finished: Field) -> str | None:
        """Return why a model should not go on to the folds, or None if it should."""
        recipe = self._recipes[name]
        like = recipe.resembles or ""
        is_close = like in finished and self._can_win(like, finished, self._actual)
        if like in self._recipes and not is_close:
            return f"dropped untried: it is much like {like}, which is not among the best"
        sizes = _sample_sizes(len(self._train))
        if recipe.growth is None or len(sizes) < 2:
            return None
        return self._verdict_on_samples(name, recipe.growth, sizes, finished)

    def verdict_after_folds(self, name: str, found: Predictions, finished: Field) -> str | None:
        """Return why a model should stop, given what it ``found`` in the last few folds."""
        rows = slice(-len(found.predicted), None)
        field = {own: predictions.at(rows) for own, predictions in finished.items()}
        field, actual = field | {name: found}, self._actual.at(rows)
        if self._can_win(name, field, actual) or self._helps(name, field, actual):
            return None
        scores = self._scores(field, actual)
        leader = max(scores, key=scores.__getitem__)
        scored = f"it scored {scores[name]:.4f} there, and {leader} {scores[leader]:.4f}"
        return f"dropped after {counted(self.first_folds, 'fold')}: {scored}"

    def useful_members(self, finished: Field) -> list[str]:
        """Return the members that the blend would miss. The least promising are judged first."""
        field = {name: finished[name] for name in finished if name in self._members}
        for name in sorted(field, key=lambda name: self._recipes[name].promise):
            if not self._helps(name, field, self._actual):
                del field[name]
        return [*field]

    def _verdict_on_samples(
        self, name: str, growth: float, sizes: list[int], finished: Field
    ) -> str | None:
        """Drop a model once its learning curve falls short of the best score so far."""
        actual, scores = self._actual.at(self._tested), []
        field = {own: found.at(self._tested) for own, found in finished.items()}
        best = max(self._scores(field, actual).values())
        for size in sizes:
            try:
                with silenced():  # Any warning would be about the sample.
                    found = on_fold(self._recipes[name], self._sample(size), 0).predictions
            except InputError:  # A sample may lack what a model needs, such as a second class.
                continue
            scores.append(self._plan.score_alone(actual, found))
            if len(scores) < 2:
                continue
            steps = math.log(len(self._train) / size, _SAMPLE_RATIO)
            repeats = growth * (1 - growth**steps) / (1 - growth)
            hoped = scores[-1] + repeats * max(scores[-1] - scores[-2], 0)
            if hoped < best and not self._helps(name, field | {name: found}, actual, _SAMPLE_GAIN):
                return (
                    f"dropped after a sample of {size:,} rows: it scored {scores[-1]:.4f}, "
                    f"and was not gaining fast enough to reach {best:.4f}"
                )
        return None

    def forget_samples(self) -> None:
        """Free the samples and their features."""
        self._samples.clear()

    def _sample(self, size: int) -> FoldPlan:
        if size not in self._samples:
            test = self._plan.tested_rows()[self._tested]
            self._samples[size] = self._plan.of_sample(np.sort(self._train[:size]), test)
        return self._samples[size]

    def _scores(self, field: Field, actual: Truth) -> dict[str, float]:
        return {name: self._plan.score_alone(actual, found) for name, found in field.items()}

    def _can_win(self, name: str, field: Field, actual: Truth) -> bool:
        """Return whether a model's score is within the noise of the best."""
        scores = self._scores(field, actual)
        return self._is_level(field[name], field[max(scores, key=scores.__getitem__)], actual)

    def _is_level(self, own: Predictions, other: Predictions, actual: Truth) -> bool:
        """Return whether some predictions score no worse than others, within the noise."""

        def deficit(rows: slice) -> float:
            scores = [
                self._plan.score_alone(actual.at(rows), found.at(rows)) for found in (other, own)
            ]
            return scores[0] - scores[1]

        noise = np.std([deficit(slice(first, None, _BLOCKS)) for first in range(_BLOCKS)])
        return bool(deficit(slice(None)) <= self._doubt * _LEAD_ERRORS * noise / np.sqrt(_BLOCKS))

    def _helps(
        self, name: str, field: Field, actual: Truth, least_gain: float = _LEAST_GAIN
    ) -> bool:
        """Return whether a member may cut the blend's error by that share, within the noise."""
        others = [own for own in field if own in self._members and own != name]
        if name not in self._members or not others:
            return name in self._members
        members, classes = [field[own] for own in [*others, name]], self._plan.classes
        outputs = [own.blended_output() for own in members]
        blend = BlendErrors.of(self._plan.metric, actual, members)
        weights = np.array([np.append(blend.weights(members=slice(-1)), 0), blend.weights()])
        without, within = np.tensordot(weights, outputs, 1)
        losses = np.square(np.einsum("bm,rmo->rbo", weights, blend.errors)).sum(axis=2)
        gains = losses[:, 0] - losses[:, 1]
        noise = gains.std() / np.sqrt(len(gains))
        if gains.mean() + self._doubt * noise <= least_gain * losses[:, 0].mean():
            return False
        # Better probabilities need not give a better score by the metric that ranks the models.
        new, old = (Predictions.of_blended_output(own, classes) for own in (within, without))
        return self._is_level(new, old, actual)


def _sample_sizes(rows: int) -> list[int]:
    """Return the sizes of growing samples, up to a third of so many training rows."""
    sizes = (_FIRST_SAMPLE * _SAMPLE_RATIO**step for step in count())
    return [*takewhile(lambda size: 3 * size <= rows, sizes)]
