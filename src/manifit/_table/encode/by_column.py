"""Fit an encoder to each column of a table."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from manifit._core.validation import check_choice
from manifit._runtime.arrays import Array
from manifit._runtime.errors import InputError, listing, unknown_name
from manifit._runtime.spelling import by_caller, option
from manifit._runtime.threads import parallel_spans, spans
from manifit._table import kinds
from manifit._table.columns import numbers
from manifit._table.dates import ORDERS
from manifit._table.encode.base import ColumnEncoder, EncoderSettings, Scaled
from manifit._table.encode.calendar import DateEncoder
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.encode.indexing import indexed, indexed_if_few_words
from manifit._table.encode.numeric import BooleanEncoder, NumberEncoder, VectorEncoder
from manifit._table.encode.prose import fit_text
from manifit._table.encode.words import TopicEncoder, WordEncoder
from manifit._table.frames import by_column

# What fits an encoder to each kind of column.
ENCODERS: dict[str, Callable[[pl.Series, EncoderSettings], ColumnEncoder]] = {
    kinds.NUMBER: NumberEncoder.fit,
    kinds.BOOLEAN: BooleanEncoder.fit,
    kinds.DATE: DateEncoder.fit,
    kinds.VECTOR: VectorEncoder.fit,
    kinds.CATEGORY: CategoryEncoder.fit,
    kinds.CODE: CategoryEncoder.fit_exactly,
    kinds.TEXT: fit_text,
}
Columns = Mapping[str, pl.Series]


def fit_encoders(
    columns: Columns, types: Mapping[str, str] | None, settings: EncoderSettings
) -> tuple[dict[str, str], list[ColumnEncoder]]:
    """Return each column's kind, from ``types`` or else guessed, and the encoders of those used."""
    return fit_indexed(columns, types, settings)[:2]


def fit_indexed(
    columns: Columns, types: Mapping[str, str] | None, settings: EncoderSettings
) -> tuple[dict[str, str], list[ColumnEncoder], Columns]:
    """Return what ``fit_encoders`` does, and the columns with those of few words ``indexed``."""
    if settings.dates is not None:
        check_choice("order of dates", settings.dates, ORDERS)
    if columns and not len(next(iter(columns.values()))):
        raise InputError("X has no rows")
    types = named_types(types)
    for name, kind in types.items():
        check_choice("column type", kind, (*ENCODERS, kinds.IGNORED))
        if name not in columns:
            raise unknown_name("column", name, columns)

    def with_kind(name: str) -> tuple[pl.Series, str]:
        if name in types:
            return columns[name], types[name]
        column = indexed_if_few_words(columns[name])
        return column, kinds.kind_of(column)

    pairs = by_column(with_kind, columns)
    prepared = {name: column for name, (column, _) in pairs.items()}
    found = {name: kind for name, (_, kind) in pairs.items()}
    usable = {name for name, kind in found.items() if kind in ENCODERS}
    if all(found[name] == kinds.CATEGORY and name not in types for name in usable):
        texts = kinds.free_texts(found, columns)
        found |= dict.fromkeys(texts if usable <= {*texts} else (), kinds.TEXT)
    used = {name: kind for name, kind in found.items() if kind in ENCODERS}
    if not used:
        reasons = kinds.set_aside(found, columns)
        raise InputError("; ".join(["no column is left to use as a feature", *reasons]))
    if settings.text_model is not None and kinds.TEXT not in used.values():
        raise no_text_error()
    encoders = [ENCODERS[kind](prepared[name], settings) for name, kind in used.items()]
    if all(map(_has_no_words, encoders)):
        fewest = settings.min_frequency or 1
        words = f"words that {fewest} rows share" if fewest > 1 else "words"
        raise InputError(f"there are no {words} in {listing([*used])}, and no other column to use")
    return found, encoders, prepared


def indexed_columns(columns: Columns, found: Mapping[str, str]) -> dict[str, pl.Series]:
    """Return the categories and truths in a form whose cells are compared as text only once."""
    with_levels = (kinds.CATEGORY, kinds.CODE, kinds.BOOLEAN)
    chosen = {name: own for name, own in columns.items() if found[name] in with_levels}
    return by_column(lambda name: indexed(chosen[name]), chosen)


def named_types(types: Mapping[str, str] | None) -> dict[str, str]:
    """Return the ``types`` by names that are text, as those of a table's columns are."""
    if not isinstance(types, Mapping | None):
        raise InputError(f'types must be a dict such as {{"zip": "category"}}, not {types!r}')
    return {str(name): kind for name, kind in (types or {}).items()}


def refuse_types_for_matrix(types: Mapping[str, str] | None) -> None:
    """Refuse any kinds, since each column of a matrix is taken for a number."""
    if names := [*named_types(types)]:
        raise InputError(
            f"{by_caller('types=', '--type')} gives a kind to {listing(names)}, but X is a matrix, "
            "which is all numbers; leave that out, or give a table with named columns"
        )


def scaled_encoders(encoders: Sequence[ColumnEncoder]) -> list[ColumnEncoder]:
    """Return the encoders whose features are scaled, in the order of those features."""
    scaled = (own for own in encoders if own.scaled not in (Scaled.NEVER, Scaled.BY_ROW))
    return sorted(scaled, key=lambda encoder: encoder.scaled is Scaled.ON_THEIR_OWN)


def no_text_error() -> InputError:
    """Return the error for a text model that has nothing to embed."""
    remedy = by_caller('types={"COLUMN": "text"}', "--type COLUMN=text")
    return InputError(f"{option('text_model')} needs a column of text; name one with {remedy}")


def _has_no_words(encoder: ColumnEncoder) -> bool:
    words = encoder.words if isinstance(encoder, TopicEncoder) else encoder
    return isinstance(words, WordEncoder) and not words.terms


def side_by_side(parts: Sequence[Array | pl.Series]) -> Array:
    """Return ``numpy.hstack(parts)``, copied by blocks of rows that stay in the cache.

    A part may be a numeric column. It is converted a span at a time, and never copied whole.
    """
    float_column = np.empty((0, 1))
    heads = [float_column if isinstance(part, pl.Series) else part for part in parts]
    dtype = np.result_type(*{head.dtype for head in heads})
    whole = np.empty((len(parts[0]), sum(head.shape[1] for head in heads)), dtype)
    block_rows = max((1 << 17) // max(whole.shape[1], 1), 512)

    def copy_span(first: int, last: int) -> None:
        arrays, out = [_span_of(part, first, last) for part in parts], whole[first:last]
        for start, stop in spans(last - first, block_rows):
            np.concatenate([array[start:stop] for array in arrays], axis=1, out=out[start:stop])

    parallel_spans(copy_span, len(whole), 16 * block_rows)
    return whole


def _span_of(part: Array | pl.Series, first: int, last: int) -> Array:
    """Return some rows of a part. A whole column is not sliced, as a wide table has many."""
    if not isinstance(part, pl.Series):
        return part[first:last]
    cells = part if last - first == len(part) else part[first:last]
    return numbers(cells).to_numpy()[:, None]
