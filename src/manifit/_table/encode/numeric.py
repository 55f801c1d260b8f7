"""The encoders for columns that already hold numbers: single ones, truths and vectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from manifit._core.stored import stored
from manifit._runtime.arrays import Array
from manifit._table import columns, kinds
from manifit._table.encode.base import ColumnEncoder, EncoderSettings, Scaled
from manifit._table.encode.categories import EMPTY, distinct_levels
from manifit._table.text import MISSING_SPELLINGS


class NumberEncoder(ColumnEncoder):
    """One feature. A time of day or a duration counts in seconds."""

    def encode(self, column: pl.Series) -> Array:
        return columns.numbers(column).to_numpy()[:, None]


class BooleanEncoder(ColumnEncoder):
    """One feature, which is 1 or 0."""

    kind = kinds.BOOLEAN
    heading = "true or false, as 1 or 0"

    def encode(self, column: pl.Series) -> Array:
        if column.dtype != pl.Boolean:
            levels, places = distinct_levels(column, MISSING_SPELLINGS)
            meanings = columns.TRUTH_VALUES | {EMPTY: np.nan}
            if all(level in meanings for level in levels):  # Otherwise the error is raised below.
                return np.array([meanings[level] for level in levels])[places, None]
        return columns.truths(column).to_numpy()[:, None]


@dataclass(frozen=True)
class VectorEncoder(ColumnEncoder):
    """A feature for each element of the cells."""

    width: int

    _stored = stored("name", "width")
    kind = kinds.VECTOR
    scaled = Scaled.ON_THEIR_OWN

    @classmethod
    def fit(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        return cls(column.name, columns.usual_width(column))

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{element}]" for element in range(self.width)]

    def encode(self, column: pl.Series) -> Array:
        return columns.vectors(column, self.width)
