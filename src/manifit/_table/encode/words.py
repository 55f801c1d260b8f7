"""Encode a column of text by its words: as TF-IDF, or as the main components of that.

A term that occurs c times in a text, and in d of the n training texts, gets the value

    (1 + log c) (1 + log((1 + n) / (1 + d)))

and each text's values are then scaled to a length of 1. The components are those of latent
semantic analysis (Deerwester and others, 1990).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.preprocessing import normalize

from manifit._core.stored import stored
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import counted
from manifit._runtime.threads import serial_blas
from manifit._table.encode.base import ColumnEncoder, EncoderSettings, Scaled
from manifit._table.encode.terms import MARKUP, WORD, is_keyword, plain_text, terms_of
from manifit._table.kinds import TEXT

_MOST_TERMS, _MOST_KEYWORDS = 200_000, 10_000
_ROWS_PER_COMPONENT = 5  # More components than this allows would only tell the rows apart.
_MOST_ANALYSED_ROWS, _POWER_STEPS = 50_000, 4
_LEAST_LENGTH = 1e-6
_BLOCK_ROWS = 20_000  # whose terms are in memory at once


@dataclass(frozen=True)
class WordEncoder(ColumnEncoder):
    """A sparse feature for each of ``terms``. ``weights`` are their inverse frequencies."""

    terms: list[str]
    weights: Array
    keywords: bool
    markup: list[str]  # the patterns of what is removed from a text
    word: str  # the pattern of a word

    _stored = stored("name", "terms", "weights", "keywords", "markup", "word")
    kind = TEXT
    scaled = Scaled.BY_ROW
    heading = "text, as TF-IDF of its words"

    @classmethod
    def fit(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        keywords = not settings.every_term
        counts = frequent_terms(column, keywords, settings.min_frequency or 1)
        weights = 1 + np.log((1 + len(column)) / (1 + counts["rows"].to_numpy()))
        return cls(column.name, counts["term"].to_list(), weights, keywords, MARKUP, WORD)

    def feature_names(self) -> list[str]:
        return [f"{self.name}:{term}" for term in self.terms]

    def encode(self, column: pl.Series) -> Matrix:
        if not self.terms:
            return sparse.csr_array((len(column), 0))
        places = pl.DataFrame({"term": self.terms}).with_row_index("place")
        blocks = []
        for block in _blocks(column):
            found = terms_of(block, self.keywords, self.markup, self.word).join(places, on="term")
            cells = tuple(found[name].to_numpy().astype(np.int32) for name in ("row", "place"))
            shape = len(block), len(self.terms)
            blocks.append(sparse.csr_array((np.ones(found.height), cells), shape))
        counts = sparse.vstack(blocks, format="csr")
        counts.data = (1 + np.log(counts.data)) * self.weights[counts.indices]
        return sparse.csr_array(normalize(counts, copy=False))

    def assumptions(self, column: pl.Series) -> list[str]:
        return empty_text_notes(column)


@dataclass(frozen=True)
class TopicEncoder(ColumnEncoder):
    """A feature for each of ``axes``, and one more that marks a text with none of the ``words``.

    Without that mark such a text would lie at the origin, and so be near to every other. If no
    training text needs the mark, it is left out, since a constant column would upset a regression.
    """

    words: WordEncoder
    axes: Array  # with a row for each term
    marks_unknown: bool

    _stored = stored("name", "words", "axes", "marks_unknown")
    kind = TEXT
    scaled = Scaled.BY_ROW
    heading = "text, as the main components of its words"

    @classmethod
    def fit(cls, column: pl.Series, settings: EncoderSettings) -> Self:
        words = WordEncoder.fit(column, settings._replace(every_term=False))
        sample = words.encode(column.gather_every(len(column) // _MOST_ANALYSED_ROWS + 1))
        count = min(settings.text_components, max(len(column) // _ROWS_PER_COMPONENT, 2))
        axes = _main_axes(sample, count).astype(np.float32)
        has_unknown = bool((np.linalg.norm(sample @ axes, axis=1) < _LEAST_LENGTH).any())
        return cls(column.name, words, axes, has_unknown or len(column) > _MOST_ANALYSED_ROWS)

    def feature_names(self) -> list[str]:
        numbered = [f"{self.name}[{axis}]" for axis in range(self.axes.shape[1])]
        return numbered + [f"{self.name}:(no known word)"] * self.marks_unknown

    def encode(self, column: pl.Series) -> Array:
        points = self.words.encode(column) @ self.axes
        lengths = np.linalg.norm(points, axis=1, keepdims=True)
        unknown = lengths < _LEAST_LENGTH
        points /= np.where(unknown, np.inf, lengths)
        return np.hstack([points, unknown]) if self.marks_unknown else points

    def assumptions(self, column: pl.Series) -> list[str]:
        return empty_text_notes(column)


def empty_text_notes(column: pl.Series) -> list[str]:
    """Return a note that counts the empty texts, if there are any."""
    empty = int((plain_text(column) == "").sum())
    return [f'{counted(empty, "empty text")} in "{column.name}"'] if empty else []


def _blocks(column: pl.Series) -> list[pl.Series]:
    return [column.slice(start, _BLOCK_ROWS) for start in range(0, len(column), _BLOCK_ROWS)]


def frequent_terms(column: pl.Series, keywords: bool, fewest_rows: int) -> pl.DataFrame:
    """Return each ``term`` that is worth a feature, and the number of ``rows`` that have it."""
    parts = [
        terms_of(block, keywords).unique().group_by("term").len("rows") for block in _blocks(column)
    ]
    counts = pl.concat(parts).group_by("term").sum().filter(pl.col("rows") >= fewest_rows)
    recurs = counts["rows"] > 1
    if keywords:
        wanted = recurs & is_keyword(counts["term"])
    else:  # Most pairs occur once, and would only slow a fit.
        wanted = recurs | ~counts["term"].str.contains(" ", literal=True)
    counts = counts.filter(wanted) if wanted.any() else counts
    ranked = counts.sort(["rows", "term"], descending=[True, False])
    return ranked.head(_MOST_KEYWORDS if keywords else _MOST_TERMS)


def _main_axes(X: Matrix, count: int) -> Array:
    """Return about the leading right singular vectors, by a few steps of subspace iteration."""
    if not X.nnz:
        return np.empty((X.shape[1], 0))
    axes = np.random.default_rng(0).standard_normal((X.shape[1], min(count + 10, *X.shape)))
    with serial_blas():
        for _ in range(_POWER_STEPS):
            axes = np.linalg.qr(X.T @ (X @ axes))[0]
        points = X @ axes
        squares, rotation = np.linalg.eigh(points.T @ points)
        return axes @ rotation[:, squares > 1e-10 * squares[-1]][:, ::-1][:, :count]
