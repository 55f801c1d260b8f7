"""What a family tells ``manifit fit`` about one of its models."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from manifit._core.predictions import Scorer, Truth
from manifit._losses.base import Loss
from manifit._losses.regression import Squared
from manifit._runtime.arrays import Array

CLASSIFICATION, REGRESSION = "classification", "regression"
# A model that a comparison chooses stores no mean, level or word that comes from fewer rows.
FEWEST_SHARING = 5
MANY_CLASSES = 30  # Past this, most of a fit's cost is for its classes.


class TableSize(NamedTuple):
    """What decides how many features a table can be given."""

    rows: int = 0
    columns: int = 0
    numbers: int = 0  # the numeric features, or 0 if they are sparse
    categories: int = 0
    texts: int = 0
    classes: int = 0


class Settings(NamedTuple):
    """The choices of the command that a model may follow, and the size of its table."""

    scorer: Scorer  # for tuning
    seed: int = 0
    penalty: str | None = None
    size: TableSize = TableSize()
    loss: Loss = Squared()  # that serves the metric best, for a number


class Grouping(NamedTuple):
    """What keeps rows from being independent: each row's group, or else its rank in time."""

    keys: Array
    is_time: bool
    name: str = "groups"  # of the column

    def at(self, rows: Array) -> "Grouping":
        """Return that of some of the rows."""
        return self._replace(keys=self.keys[rows])


class Encoding(NamedTuple):
    """The parameters of ``TableEncoder`` that a model wants its features made with."""

    scale: str = "auto"
    drop_first: bool = False
    flag_gaps: bool = True
    max_categories: int = 50
    pieces: int = 0
    clip: bool = False
    float32: bool = False
    text_components: int = 0
    keep_names: bool = True


# Only a penalised linear model can use every word of a text. The others get this many components.
TEXT_COMPONENTS = 100
# A penalty treats all the coefficients alike, so the columns must be on one scale.
SCALED = Encoding()
# Coefficients that are to be read keep the table's units. They are determined only if each category
# leaves out one level.
IN_TABLE_UNITS = Encoding(scale="none", drop_first=True, text_components=TEXT_COMPONENTS)
# Trees have an encoder of their own, which keeps the missing values and gives each level a code.
FOR_TREES = "for trees"

_MOST_PIECES, _MOST_VALUES = 640, 100_000_000  # in a row, and in a whole table


def expanded(size: TableSize) -> Encoding:
    """Return the encoding for a network or a kernel: all the pieces and levels that fit."""
    room = min(_MOST_PIECES, _MOST_VALUES // max(size.rows, 1))
    pieces = min(16, size.rows // 20, room // size.numbers) if size.numbers else 0
    levels = int(np.clip(room // max(size.categories, 1), 50, 200))
    encoding = Encoding(max_categories=levels, pieces=pieces if pieces >= 4 else 0, float32=True)
    return encoding._replace(text_components=TEXT_COMPONENTS, clip=True, keep_names=False)


class Recipe(NamedTuple):
    """An estimator, the features that it wants, and how to choose its parameters."""

    estimator: Any
    encoding: Any = SCALED  # an ``Encoding``, ``FOR_TREES``, or an encoder to copy
    # It takes an unfitted copy of the estimator, the features, their truth and any grouping.
    tune: Callable[[Any, Any, Truth, Grouping | None], dict[str, Any]] | None = None
    most_rows: float = np.inf  # past which it is tried only when named
    always_reported: bool = False  # Whether a report shows its coefficients even if it loses.
    side_by_side: bool = False  # Whether its fits to a small table each take a thread.
    blended: bool = False  # Whether it stands for its family in the blend.
    suits: Callable[[Array], bool] | None = None  # Whether it is tried on a target, unless named.
    for_folds: Mapping[str, Any] | None = None  # parameters that make the folds' fits cheaper
    takes_any_loss: bool = False  # Whether it has the parameter ``loss`` of ``_losses/names.py``.
    takes_logarithms: bool = True  # Whether it may be fitted to the target's logarithm.
    # The last three are for the race, in ``_selection/race.py``.
    promise: int = 0  # Models that are likelier to improve the answer have more, and go first.
    # The share of its last gain from a larger sample that it may gain again from the next one. With
    # None it gains so much from more rows that no sample can judge it.
    growth: float | None = 0.8
    resembles: str | None = None  # a model that it can hardly beat by much
    name: str = ""  # It is filled in from the registry, for warnings.


def has_long_tail(y: Array) -> bool:
    """Return whether a target's large values stretch far beyond the rest."""
    scaled = (y - y.mean()) / (np.ptp(y) or 1)
    return bool(np.mean(scaled**3) > scaled.std() ** 3 / 2)


# For each task that the model suits, how to build it.
Candidate = Mapping[str, Callable[[Settings], Recipe]]
