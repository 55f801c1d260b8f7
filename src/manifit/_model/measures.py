"""The numbers that are measured alike on the training rows and on new ones.

A model file holds counts of these, so what each of them means belongs to the file's format.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from manifit._core.candidate import FEWEST_SHARING
from manifit._core.predictions import Predictions, Truth
from manifit._model.parts import column_encoders
from manifit._runtime.arrays import Array
from manifit._table import columns, kinds
from manifit._table.encode.calendar import DateEncoder
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.text import as_text

if TYPE_CHECKING:
    from manifit._model.table_model import TableModel

LENGTH, WORD, ELEMENT = "length", "word ", "element "  # The last two are followed by which one.
_WORDS, _ELEMENTS = 10, 8  # that are measured in a text, and in a vector
_TEXTS = 500  # among which the commonest words are sought
_OPENING = 500  # The characters of a text in which words count.


def measures_for(column: pl.Series, kind: str) -> list[str]:
    """Choose what to measure in a text or a vector. Any other cell is one number."""
    if kind == kinds.VECTOR:
        count = min(columns.usual_width(column), _ELEMENTS)
        return [LENGTH, *(f"{ELEMENT}{at}" for at in range(count))]
    if kind != kinds.TEXT:
        return []
    texts = _texts(column).gather_every(len(column) // _TEXTS + 1)
    words = _words(texts).list.unique().explode(empty_as_null=False).drop_nulls()
    found = words.alias("word").value_counts().filter(pl.col("count") >= FEWEST_SHARING)
    commonest = found.sort("count", "word", descending=[True, False])["word"][:_WORDS]
    return [LENGTH, *(f"{WORD}{word}" for word in commonest)]


def measured(
    model: "TableModel", column: pl.Series, kind: str, measures: Sequence[str]
) -> list[Array]:
    """Return each measure of a column's cells, or else their one number. A missing one is NaN."""
    if kind == kinds.NUMBER:
        return [columns.numbers(column).to_numpy()]
    if kind == kinds.BOOLEAN:
        return [columns.truths(column).to_numpy()]
    if kind == kinds.DATE:
        return [(moments_of(model, column).dt.epoch("s") / 86_400).to_numpy()]
    if kind == kinds.VECTOR:
        values = columns.vectors(column).astype(float)
        elements = (values[:, int(own.removeprefix(ELEMENT))] for own in measures[1:])
        return [np.linalg.norm(values, axis=1), *elements]
    texts = _texts(column)
    if kind != kinds.TEXT:  # A caller's own encoder does not tell its levels.
        return [np.where(texts.is_null().to_numpy(), np.nan, 0)]
    words = _words(texts)
    uses = (words.list.contains(own.removeprefix(WORD)) for own in measures[1:])
    return [own.cast(pl.Float64).to_numpy() for own in (texts.str.len_chars(), *uses)]


def bin_codes(values: Array, edges: Array) -> Array:
    """Return each value's bin. Missing values have the one after the last."""
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))


def fractional(values: Array) -> Array:
    """Return which values are known, and are not whole numbers."""
    return values > np.floor(values) if values.dtype.kind == "f" else np.zeros(values.shape, bool)


def _texts(column: pl.Series) -> pl.Series:
    return as_text(columns.flat(column)).str.strip_chars().replace("", None)


def _words(texts: pl.Series) -> pl.Series:
    opening = texts.str.slice(0, _OPENING).str.to_lowercase()
    return opening.str.extract_all(rf"{kinds.UNSPACED}|[\w--{kinds.UNSPACED}]+")


def date_rules(model: "TableModel", name: str) -> tuple[str | None, int | None]:
    """Return the order of a column's days and months, and the last year of its century."""
    for own in column_encoders(model):
        if isinstance(own, DateEncoder) and own.name == name:
            return own.order, own.last_year
    return model.reading_.dates, None


def moments_of(model: "TableModel", column: pl.Series) -> pl.Series:
    """Return a column's dates, as each row's own clock showed them."""
    return columns.moments(column, *date_rules(model, column.name))[1]


def categories_of(model: "TableModel") -> dict[str, CategoryEncoder]:
    """Return the table's categories by name. A later step may have categories of its own."""
    used = model.schema_.columns
    return {own.name: own for own in model.schema_.categories if own.name in used}


def level_codes(category: CategoryEncoder, column: pl.Series, single: int) -> Array:
    """Return each cell's place among the ``single`` first levels, or else one of three more.

    Those are for the other known levels, for the unknown ones, and for a missing value.
    """
    codes, named = category.codes(column), len(category.levels) - category.has_pool
    codes = np.where((codes < 0) | (codes >= named), single + 1, np.minimum(codes, single))
    return np.where(_texts(column).is_null().to_numpy(), single + 2, codes)


def outputs_of(model: "TableModel", found: Predictions) -> Array:
    """Return a column of the predicted numbers, or one for each class's probability."""
    if model.decision_ is None:
        return found.predicted.astype(float)[:, None]
    if found.probabilities is None:
        return (found.predicted[:, None] == model.classes_).astype(float)
    return found.probabilities.astype(float)


def outputs_for(model: "TableModel", X: Any) -> Array:
    """Return the outputs for aligned rows, with no warning of empty columns."""
    return outputs_of(model, model._predictions(model.encoder_.transform(X)))


def main_output(model: "TableModel", outputs: Array) -> Array:
    """Return the number, the positive class's probability, or of more classes the largest."""
    if model.decision_ is None or len(classes := model.classes_) > 2:
        return outputs.max(axis=1)
    return outputs[:, model.decision_.positive_place(classes)]


def decision_counts(model: "TableModel", found: Predictions) -> Array:
    """Return the number of rows that are decided for each class."""
    decided = np.searchsorted(model.classes_, found.predicted)
    return np.bincount(decided, minlength=len(model.classes_))


class Gaps(NamedTuple):
    """For each row, what the model ``expected`` and what was ``observed``."""

    expected: Array
    observed: Array

    @property
    def values(self) -> Array:
        """The differences, whose mean is zero if the model is calibrated."""
        return self.observed - self.expected


def calibration_gaps(model: "TableModel", truth: Truth, found: Predictions) -> Gaps:
    """Pair each prediction with its number, or each probability with whether it came true."""
    if model.decision_ is None:
        predicted = truth.totals(found.predicted).astype(float)
        if model.quantile is None:
            return Gaps(predicted, truth.y)
        return Gaps(np.full(len(predicted), model.quantile), 1.0 * (truth.y <= predicted))
    outputs, classes = outputs_of(model, found), model.classes_
    label = classes[outputs.argmax(axis=1)]
    label = model.decision_.positive_class(classes) if len(classes) == 2 else label
    return Gaps(main_output(model, outputs), 1.0 * (truth.y == label))
