"""What ``TableEncoder`` asks of the encoder for one kind of column."""

import sys
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, NamedTuple, Self

import polars as pl

from manifit._core.stored import stored
from manifit._runtime.arrays import Matrix
from manifit._table.kinds import NUMBER


class Scaled(Enum):
    """How an encoder's features are scaled. The features come in this order too."""

    WITH_THE_TABLE = 0  # as the table's other numbers are
    ON_THEIR_OWN = 1  # by default all by one factor, apart from the other columns
    NEVER = 2  # They are 0 or 1, and have no missing values.
    BY_ROW = 3  # They come from a text, have no missing values, and have a length of 1 in each row.


class EncoderSettings(NamedTuple):
    """The parameters of ``TableEncoder`` that concern single columns."""

    dates: str | None
    drop_first: bool
    max_categories: int
    min_frequency: int | None = None
    text_model: str | None = None
    text_components: int = 0  # If there are none, a text's features are sparse.
    every_term: bool = False  # whether common words and pairs of words are features too

    @classmethod
    def unpooled(cls, dates: str | None) -> "EncoderSettings":
        """Return the settings for a model that takes every level of a category as it is."""
        return cls(dates, False, sys.maxsize, min_frequency=1)


@dataclass(frozen=True)
class ColumnEncoder:
    """The fitted encoding of the column called ``name``. A subclass adds what it learns."""

    name: str

    _stored = stored("name")
    scaled: ClassVar[Scaled] = Scaled.WITH_THE_TABLE
    kind: ClassVar[str] = NUMBER
    # Introduces these columns in the notes: the kind, a comma, and how it is encoded.
    heading: ClassVar[str] = ""

    @classmethod
    def fit(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        """Learn what the encoding needs from the training rows."""
        return cls(column.name)

    def feature_names(self) -> list[str]:
        """Return a name for each of the column's features."""
        return [self.name]

    def written_names(self) -> list[str]:
        """Return those names for people to read, with any levels as the table spelt them."""
        return self.feature_names()

    def encode(self, column: pl.Series) -> Matrix:
        """Return a matrix with a row of features for each cell, and NaN for a missing value.

        Only the words of a text give a sparse one.
        """
        raise NotImplementedError

    def assumptions(self, column: pl.Series) -> list[str]:
        """Return a note on each thing that was assumed or merged in the training rows."""
        return []
