"""Choose how to encode a column of text, and encode it with a sentence model if one is named."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from manifit._core.stored import stored
from manifit._runtime.arrays import Array
from manifit._table.encode.base import ColumnEncoder, EncoderSettings, Scaled
from manifit._table.encode.sentence_model import fitted_model, load_model
from manifit._table.encode.terms import plain_text
from manifit._table.encode.words import TopicEncoder, WordEncoder, empty_text_notes
from manifit._table.kinds import TEXT


def fit_text(column: pl.Series, settings: EncoderSettings) -> ColumnEncoder:
    """Return the encoder that the settings ask for."""
    if settings.text_model is not None:
        return SentenceEncoder.fit(column, settings)
    return (TopicEncoder if settings.text_components else WordEncoder).fit(column, settings)


@dataclass(frozen=True)
class SentenceEncoder(ColumnEncoder):
    """A feature for each element of the vector that the pretrained ``model`` gives a text."""

    model: str
    checksum: str
    width: int

    _stored = stored("name", "model", "checksum", "width")
    kind = TEXT
    scaled = Scaled.BY_ROW
    heading = "text, as vectors from a sentence model"

    @classmethod
    def fit(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        model = load_model(source := str(settings.text_model), download=True)
        return cls(column.name, source, model.checksum, model.width)

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{element}]" for element in range(self.width)]

    def encode(self, column: pl.Series) -> Array:
        return fitted_model(self.model, self.checksum).embed(plain_text(column).to_list())

    def assumptions(self, column: pl.Series) -> list[str]:
        source = f'"{self.name}" is embedded by {self.model}, checksum {self.checksum[:12]}'
        return [source, *empty_text_notes(column)]
