"""Stop a model as soon as it can neither win nor improve the blend.

A model meets those that have finished, on the same test rows. On a large table it meets them first
on growing samples of the training rows. On any table it meets them again after two folds. Each
decision rests on predictions alone, and never on the clock, so one seed gives one winner.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from manifit._core.candidate import Recipe
from manifit._core.predictions import Predictions
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, counted
from manifit._runtime.warning import silenced
from manifit._selection.blend.weights import blend_weights, held_out_errors
from manifit._selection.fitting import on_fold
from manifit._selection.plan import FoldPlan

FEWEST_ROWS = 1000  # A smaller table is quick anyway, and its folds are too noisy to drop a model.
_FIRST_SAMPLE, _GROWTH, _MOST_TESTED = 4000, 4, 10_000  # rows
_BLOCKS = 8  # The scores of so many blocks of rows show the noise in a lead.
_LEAD_ERRORS = 1.5  # A model that trails by more standard errors cannot win.
# The least share of the blend's squared error that a member must be able to remove. A sample asks
# for more, since the whole table will cost more, and will favour the models that need rows.
_LEAST_GAIN, _LEAST_GAIN_ON_A_SAMPLE = 0.002, 0.01
# For each model, its predictions of the same rows.
Field = Mapping[str, Predictions]


class Race:
    """Judges the ``recipes``. The blend may have any of the ``members``."""

    def __init__(
        self, plan: FoldPlan, recipes: Mapping[str, Recipe], members: Sequence[str]
    ) -> None:
        self._plan, self._recipes, self._members = plan, recipes, members
        self._actual = plan.y[plan.tested_rows()]
        self._samples = [*_samples_of(plan)]
        self._on_samples: dict[tuple[int, str], Predictions] = {}

    def verdict_before_folds(self, name: str, finished: Field) -> str | None:
        """Return why a model should not go on to the folds, or None if it should."""
        recipe = self._recipes[name]
        like = recipe.resembles or ""
        is_close = like in finished and self._can_win(like, finished, self._actual)
        if like in self._recipes and not is_close:
            return f"not tried: it is much like {like}, which is behind"
        if recipe.needs_rows or not self._samples:
            return None
        leader = max(finished, key=lambda own: self._plan.scorer(self._actual, finished[own]))
        rivals = dict.fromkeys([leader, *self.useful_members(finished), name])
        for at, sample in enumerate(self._samples):
            try:
                field = {own: self._on_sample(at, own) for own in rivals}
            except InputError:  # A sample may lack what a model needs, such as a second class.
                continue
            (train, test), least = sample.splits[0], _LEAST_GAIN_ON_A_SAMPLE
            if verdict := self._verdict(name, field, sample.y[test], least):
                return f"dropped after a sample of {counted(len(train), 'row')}: {verdict}"
        return None

    def verdict_after_folds(self, name: str, found: Predictions, finished: Field) -> str | None:
        """Return why a model should stop, given what it ``found`` in the last few folds."""
        rows = slice(-len(found.predicted), None)
        field = {own: predictions.at(rows) for own, predictions in finished.items()}
        return self._verdict(name, field | {name: found}, self._actual[rows], _LEAST_GAIN)

    def useful_members(self, finished: Field) -> list[str]:
        """Return the members that the blend would miss. The least promising are judged first."""
        field = {name: finished[name] for name in finished if name in self._members}
        for name in sorted(field, key=lambda name: self._recipes[name].promise):
            if not self._helps(name, field, self._actual, _LEAST_GAIN):
                del field[name]
        return [*field]

    def _on_sample(self, at: int, name: str) -> Predictions:
        if (at, name) not in self._on_samples:
            with silenced():  # Any warning would be about the sample.
                fitted = on_fold(self._recipes[name], self._samples[at], 0)
            self._on_samples[at, name] = fitted.predictions
        return self._on_samples[at, name]

    def _verdict(self, name: str, field: Field, actual: Array, least_gain: float) -> str | None:
        if self._can_win(name, field, actual) or self._helps(name, field, actual, least_gain):
            return None
        scores = {own: self._plan.scorer(actual, found) for own, found in field.items()}
        leader = max(scores, key=scores.__getitem__)
        return f"it scored {scores[name]:.4f} there, and {leader} {scores[leader]:.4f}"

    def _can_win(self, name: str, field: Field, actual: Array) -> bool:
        """Return whether a model's score is within the noise of the best."""
        scorer = self._plan.scorer
        scores = {own: scorer(actual, found) for own, found in field.items()}
        leader = max(scores, key=scores.__getitem__)
        blocks = [slice(first, None, _BLOCKS) for first in range(min(_BLOCKS, len(actual)))]
        leads = [
            scorer(actual[own], field[leader].at(own)) - scorer(actual[own], field[name].at(own))
            for own in blocks
        ]
        noise = np.std(leads) / np.sqrt(len(blocks))
        return bool(scores[leader] - scores[name] <= _LEAD_ERRORS * noise)

    def _helps(self, name: str, field: Field, actual: Array, least_gain: float) -> bool:
        """Return whether a member may cut the blend's error by that share, within the noise."""
        others = [own for own in field if own in self._members and own != name]
        if name not in self._members or not others:
            return name in self._members
        outputs = [field[own].blended_output() for own in [*others, name]]
        errors = held_out_errors(outputs, actual, self._plan.classes)
        without, within = _blend_losses(errors[:, :-1]), _blend_losses(errors)
        gains = without - within
        return bool(gains.mean() + gains.std() / np.sqrt(len(gains)) > least_gain * without.mean())


def _blend_losses(errors: Array) -> Array:
    """Return each row's squared error in the blend of these members."""
    return np.square(np.tensordot(errors, blend_weights(errors), (1, 0))).sum(axis=1)


def _samples_of(plan: FoldPlan) -> Iterator[FoldPlan]:
    """Yield plans for growing samples of the last fold, up to a third of its training rows."""
    rng = np.random.default_rng(0)
    train, test = map(rng.permutation, plan.splits[-1])
    size = _FIRST_SAMPLE
    while 3 * size <= len(train):
        yield plan.of_sample(np.sort(train[:size]), np.sort(test[:_MOST_TESTED]))
        size *= _GROWTH
