"""Agree on the classes, or on the target's unit, so that each batch can code its rows alone."""

from typing import Any, NamedTuple

import numpy as np

from manifit._core.labels import check_labels, class_weights, present_classes
from manifit._core.targets import in_units, scaled_target, without_wild_values
from manifit._losses.base import Loss
from manifit._losses.classification import logistic_loss
from manifit._runtime.arrays import Array
from manifit._runtime.warning import silenced
from manifit._trees.batched.survey import Checked, Survey


class NumberCoding(NamedTuple):
    """A target becomes ``(y - origin) / unit``, once any wild value has been clipped."""

    loss: Loss  # in that unit
    start: Array
    mean_weight: float
    origin: float
    unit: float
    clipped: dict[int, float]  # by the row's number

    @property
    def n_classes(self) -> int:
        """There are none."""
        return 0

    def coded(self, rows: Checked) -> tuple[Array, Array]:
        """Return the rows' targets, and their weights, whose mean over all the rows is 1."""
        return self.scaled(rows.y, rows.numbers), rows.weight / self.mean_weight

    def scaled(self, y: Array, numbers: Array) -> Array:
        """Return the targets of the rows with these numbers."""
        for number, value in self.clipped.items():
            y = np.where(numbers == number, value, y)
        return in_units(y - self.origin, self.unit)

    def may_be_held_out(self, target: Array, parts: int) -> Array:
        """Mark the rows that training can spare, which is all of them."""
        return np.ones(len(target), bool)


class ClassCoding(NamedTuple):
    """A label becomes its place among the classes that have any weight."""

    loss: Loss
    start: Array
    labels: Array
    codes: Array  # of each label
    factors: Array  # on the weights of each label's rows
    counts: Array  # of each class's rows

    @property
    def n_classes(self) -> int:
        """The number of classes that have any weight."""
        return len(self.counts)

    def coded(self, rows: Checked) -> tuple[Array, Array]:
        """Return the rows' codes, and their weights, whose mean over all the rows is 1."""
        at = np.searchsorted(self.labels, rows.y)
        return self.codes[at], rows.weight * self.factors[at]

    def may_be_held_out(self, target: Array, parts: int) -> Array:
        """Mark the rows that training can spare. Chance could take all those of a rare class."""
        return self.counts[target] >= parts


Coding = NumberCoding | ClassCoding


def number_coding(survey: Survey, loss: Loss) -> NumberCoding:
    """Take the unit from the sample, and the mean and the wild values from all the rows."""
    sample, (y, weight, numbers) = survey.sample, survey.points
    extreme = (numbers >= 0) & ~np.isin(numbers, sample.numbers)
    seen, seen_weight = np.r_[sample.y, y[extreme]], np.r_[sample.weight, weight[extreme]]
    tame = seen if loss.is_robust else without_wild_values(seen, seen_weight)
    wild = np.r_[sample.numbers, numbers[extreme]][tame != seen]
    clipped = dict(zip(wild.tolist(), tame[tame != seen].tolist(), strict=True))
    origin, unit = scaled_target(loss, seen, seen_weight)[1:]
    loss, mean_weight = loss.in_units_of(unit), weight.sum() / survey.rows
    coding = NumberCoding(loss, np.empty(0), mean_weight, origin, unit, clipped)
    typical = coding.coded(sample) if loss.is_robust else (coding.scaled(y, numbers), weight)
    return coding._replace(start=loss.best_constant(*typical))


def class_coding(survey: Survey, model: Any) -> tuple[Array, ClassCoding]:
    """Return the classes that have any weight, and the coding."""
    found, weight, counts = survey.points
    with silenced():  # These are each batch's classes, which look too many for so few rows.
        labels, at = check_labels(found, len(found), model)
    totals, counts = np.bincount(at, weight), np.bincount(at, counts)
    factors = class_weights(model.class_weight, labels, totals)
    classes, codes, present = present_classes(labels, np.arange(len(labels)), totals * factors)
    totals, counts, loss = (totals * factors)[present], counts[present], logistic_loss(len(classes))
    start, factors = loss.scores_for(totals), factors * (counts.sum() / totals.sum())
    return classes, ClassCoding(loss, start, labels, codes, factors, counts)
