"""Intervals and sets of classes that hold the truth at a stated rate, from the held-out errors.

For a number, each error is divided by a *width* that small trees predict from the row. Those trees
are cross-fitted, so no error has a say in its own width. The bounds are the quantiles of the
ratios, times a new row's width (Papadopoulos and others, 2008). For classes, the set has each class
that is as probable as the true one usually was (Sadinle, Lei and Wasserman, 2019).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from manifit._core.stored import stored
from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import by_caller, option
from manifit._runtime.warning import silenced
from manifit._table.frames import frame_of
from manifit._table.names import unused_name

_CAVEATS = {
    "time": "The rows are in time order, so it weakens as the future drifts from the past.",
    "groups": "The rows come in groups, so it may be far off within any one group.",
}


@dataclass(frozen=True)
class Intervals:
    """``scores`` are the sorted ratios or, for classes, the true classes' probabilities."""

    scores: Array
    widths: Any  # a model of the root of an error's size, or None if all widths are equal
    floor: float
    columns: list[str] | None  # that those trees read, beside the prediction; None for a matrix
    is_never_negative: bool
    dependence: str | None  # "time" or "groups", if the rows were not independent
    # An exposure may take a prediction far past the held-out ones. Past this, widths grow with it.
    reach: float = np.inf

    _stored = stored(
        "scores", "widths", "floor", "columns", "is_never_negative", "dependence", "reach"
    )

    def __repr__(self) -> str:
        return f"Intervals({len(self.scores):,} held-out errors)"

    def caveat(self) -> str:
        """Return what the rate of an interval does not promise."""
        usual = "That rate holds on average over rows like the training ones, and not for each row."
        return " ".join(filter(None, [usual, _CAVEATS.get(self.dependence or "")]))

    def _rank(self, level: float, tails: int) -> int:
        """Return how many of the scores lie beyond each bound."""
        check_level(level)
        if (rank := math.floor((len(self.scores) + 1) * (1 - level) / tails * (1 + 1e-9))) < 1:
            needed = math.ceil(tails / (1 - level) * (1 - 1e-9)) - 1
            raise InputError(
                f"{by_caller('interval=', '--interval ')}{level:g} needs {needed:,} held-out rows, "
                f"and this model has {len(self.scores):,}; ask for less, or fit to more rows"
            )
        return rank - 1

    def bounds(self, X: Any, predicted: Array, level: float) -> tuple[Array, Array]:
        """Return each row's lower and upper bound."""
        widths = widths_of(self.widths, self.floor, width_inputs(X, self.columns, predicted))
        return self.bounds_at(widths * np.maximum(predicted / self.reach, 1), predicted, level)

    def bounds_at(self, widths: Array, predicted: Array, level: float) -> tuple[Array, Array]:
        """Return the bounds of rows that have these widths."""
        rank = self._rank(level, tails=2)
        lower = predicted + min(self.scores[rank], 0) * widths
        upper = predicted + max(self.scores[-1 - rank], 0) * widths
        return (lower.clip(0), upper.clip(0)) if self.is_never_negative else (lower, upper)

    def sets(self, probabilities: Array, decided: Array, level: float) -> Array:
        """Return which classes are in each row's set. The ``decided`` one always is."""
        members = probabilities >= self.scores[self._rank(level, tails=1)]
        members[np.arange(len(members)), decided] = True
        return members


def check_level(level: float) -> None:
    """Refuse a level that is not a probability."""
    if isinstance(level, bool) or not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise InputError(
            f"{option('interval').strip('=')} must be between 0 and 1, such as 0.9, not {level!r}"
        )


def width_inputs(X: Any, columns: list[str] | None, predicted: Array) -> Any:
    """Return what the model of the widths takes: some columns, and the prediction."""
    if columns is None:
        return np.column_stack([dense(X), predicted])
    if not columns:
        return predicted[:, None]
    own = pl.Series(unused_name("prediction", columns), predicted)
    return frame_of([*(X.get_column(name) for name in columns), own])


def widths_of(trees: Any, floor: float, inputs: Any) -> Array:
    """Return each row's width."""
    if trees is None:
        return np.ones(inputs.shape[0])
    with silenced():  # The model itself warns of unusual rows.
        return np.maximum(trees.predict(inputs), floor) ** 2
