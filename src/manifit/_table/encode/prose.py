"""Choose how to encode a column of text, and encode it with a sentence model if one is named."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from manifit._core.stored import stored
from manifit._runtime.arrays import Array
from manifit._table.encode.base import ColumnEncoder, EncoderSettings, Scaled
from manifit._table.encode.sentence_files import Pooling, find_files
from manifit._table.encode.sentence_model import SentenceModel, fitted_model, load_model
from manifit._table.encode.terms import MARKUP, plain_text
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
    commit: str | None  # on the hub
    most_tokens: int | None  # that are read of a text; with none, the tokenizer's own limit
    pooling: str
    markup: list[str]  # the patterns of what is removed from a text

    _stored = stored(
        "name", "model", "checksum", "width", "commit", "most_tokens", "pooling", "markup"
    )
    kind = TEXT
    scaled = Scaled.BY_ROW
    heading = "text, as vectors from a sentence model"

    @classmethod
    def fit(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        files = find_files(source := str(settings.text_model), download=True)
        checksum, rule = files.checksums()[-1], files.pooling()
        if not (model := load_model(source, files, checksum)).is_complete:
            files.require_no_later_layers(source)
        return cls(column.name, source, checksum, model.width, files.commit, *rule, MARKUP)

    def load(self, source: str, download: bool = False) -> SentenceModel:
        """Return the model that was fitted with, from that folder or by that name."""
        return fitted_model(source, download, self.checksum, self.commit)

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{element}]" for element in range(self.width)]

    def encode(self, column: pl.Series) -> Array:
        texts = plain_text(column, self.markup).to_list()
        return self.load(self.model).embed(texts, Pooling(self.most_tokens, self.pooling))

    def assumptions(self, column: pl.Series) -> list[str]:
        source = f'"{self.name}" is embedded by {self.model}, checksum {self.checksum[:12]}'
        return [source, *empty_text_notes(column)]
