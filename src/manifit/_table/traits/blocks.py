"""A table as blocks of features that can name a group of its rows.

The elements of an embedding mean nothing to a reader. Rows that have one are described by their
text, and by any other columns that the caller offers, even if those were no features.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manifit._core.validation import check_matrix
from manifit._runtime.arrays import Matrix, MatrixLike
from manifit._runtime.errors import InputError
from manifit._table import kinds
from manifit._table.encode.base import ColumnEncoder, EncoderSettings
from manifit._table.encode.by_column import Columns, fit_encoders, named_types, side_by_side
from manifit._table.encode.categories import OTHER
from manifit._table.encode.terms import plain_text
from manifit._table.frames import as_frame, is_frame
from manifit._table.traits.trait import DATE, MARKER, NUMBER, SHARE, WORD
from manifit._table.traits.wording import term_matrix

# A block's traits come first, or after those, or only for a group that has no others.
FIRST, SECOND, LAST_RESORT = range(3)
_SETTINGS = EncoderSettings(None, False, max_categories=200)
_WIDE = 100  # So many numbered columns are an embedding, and so many columns of counts are genes.
_WIDE_BESIDE_TEXT = 8  # So many are an embedding if they hold fractions, and there is a text.
_SAMPLE = 2000
_YEAR = re.compile(r"(?<!\d)(18|19|20)\d\d(?!\d)")  # Columns of years are never an embedding.


class Block(NamedTuple):
    """Features of one kind of trait, with NaN for a missing value."""

    kind: str
    names: Sequence[str]
    values: Matrix
    rank: int = FIRST


def blocks_of(
    X: Any,
    names: Sequence[str] | None = None,
    types: Mapping[str, str] | None = None,
    annotations: Columns | None = None,
) -> list[Block]:
    """Return the blocks of a frame or a matrix. ``annotations`` are columns that are not in it."""
    if is_frame(X):
        columns = as_frame(X).to_dict()
        found, encoders = fit_encoders(columns, types, _SETTINGS)
        given = named_types(types)
        unused = {n: columns[n] for n in found if found[n] not in kinds.USED and n not in given}
        return _blocks_of_frame(columns, found, encoders, unused | dict(annotations or {}))
    names = getattr(X, "var_names", None) if names is None else names
    block, others = _matrix_block(X, names), annotations or {}
    # Genes may be numbered too, but their counts are never negative.
    is_numbered = names is None or (len(_families(block.names)) == 1 and block.values.min() < 0)
    if is_numbered and _is_embedding(block.values, others):
        return _in_place_of([block], others)
    return [block]


def _blocks_of_frame(
    columns: Columns, found: Mapping[str, str], encoders: Sequence[ColumnEncoder], others: Columns
) -> list[Block]:
    by_name = {encoder.name: encoder for encoder in encoders}
    elements = [name for name in by_name if found[name] == kinds.VECTOR]
    for family in _families([name for name in by_name if found[name] == kinds.NUMBER]):
        if len(family) >= _WIDE_BESIDE_TEXT and not all(map(_YEAR.search, family)):
            sample = side_by_side([by_name[n].encode(columns[n][:_SAMPLE]) for n in family])
            rest = {n: columns[n] for n in by_name if found[n] != kinds.NUMBER} | dict(others)
            elements += family if _is_embedding(sample, rest) else []
    if not elements:
        return [*_encoded(columns, encoders)]
    embedding = [*_encoded(columns, [by_name.pop(name) for name in elements])]
    types = {name: found[name] for name in by_name}
    return _in_place_of(embedding, {name: columns[name] for name in types} | dict(others), types)


def _families(names: Sequence[str]) -> list[list[str]]:
    """Return the groups of names that differ only in their digits."""
    families = defaultdict(list)
    for name in names:
        families[re.sub(r"\d+", "0", str(name))].append(name)
    return [*families.values()]


def _is_embedding(values: Matrix, others: Columns) -> bool:
    """Return whether numbered columns are one thing, unlike the answers to numbered questions."""
    if values.shape[1] >= _WIDE:
        return True
    if values.shape[1] < _WIDE_BESIDE_TEXT or not isinstance(values, np.ndarray):
        return False
    return bool((values[:_SAMPLE] % 1 > 0).any() and _texts(others))


def _texts(columns: Columns) -> list[str]:
    """Return the columns whose cells vary and hold several words, unlike labels and file names."""

    def is_text(column: pl.Series) -> bool:
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return False
        if kinds.kind_of(column) not in (kinds.IDENTIFIER, kinds.CATEGORY):
            return False
        cells = column.drop_nulls().cast(pl.String).unique(maintain_order=True).head(_SAMPLE)
        words = cells.str.count_matches(rf"{kinds.UNSPACED}{{1,2}}|[\S--{kinds.UNSPACED}]+")
        # A few different cells are labels, unless they are whole sentences.
        return words.to_numpy().mean() >= (1.5 if len(cells) > 20 else 4)

    return [name for name, column in columns.items() if is_text(column)]


def _in_place_of(
    embedding: list[Block], columns: Columns, types: Mapping[str, str] | None = None
) -> list[Block]:
    """Return the blocks of the ``columns`` that stand beside an embedding, with any text first."""
    types = dict(types or {}) | dict.fromkeys(_texts(columns), kinds.TEXT)
    texts = [name for name, kind in types.items() if kind == kinds.TEXT]
    blocks = [block for name in texts for block in _text_blocks(columns[name])]
    others = {n: c for n, c in columns.items() if n not in texts and not c.dtype.is_nested()}
    for name, column in others.items():
        with suppress(InputError):  # A column that cannot be used names nothing.
            own = {name: types[name]} if name in types else None
            encoders = fit_encoders({name: column}, own, _SETTINGS)[1]
            blocks += [block._replace(rank=SECOND) for block in _encoded(others, encoders)]
    return blocks if texts else blocks + [block._replace(rank=LAST_RESORT) for block in embedding]


def _matrix_block(X: MatrixLike, names: Sequence[str] | None) -> Block:
    X = check_matrix(X)
    names = [f"x{j}" for j in range(X.shape[1])] if names is None else [*names]
    if len(names) != X.shape[1]:
        raise InputError(f"X has {X.shape[1]:,} columns, but there are {len(names):,} names")
    return Block(MARKER if _is_mostly_zeros(X) else NUMBER, names, X)


def _is_mostly_zeros(X: Matrix) -> bool:
    sample = X[:: X.shape[0] // _SAMPLE + 1]
    return bool(sample.min() >= 0 and 2 * (sample > 0).sum() < sample.shape[0] * sample.shape[1])


def _text_blocks(column: pl.Series) -> Iterator[Block]:
    terms, has_term = term_matrix(column)
    yield Block(WORD, terms, has_term)
    is_empty = (plain_text(column) == "").to_numpy()
    is_unusual = (np.diff(has_term.indptr) == 0) & ~is_empty
    names = [f"no {column.name}", f"no shared keyword in {column.name}"]
    yield Block(SHARE, names, np.column_stack([is_empty, is_unusual]))


def _encoded(columns: Columns, encoders: Sequence[ColumnEncoder]) -> Iterator[Block]:
    """Yield the blocks of each column, and last one block that has all the numbers."""
    number_names, numbers = [], []
    for encoder in encoders:
        name, names = encoder.name, encoder.written_names()
        if encoder.kind == kinds.TEXT:
            yield from _text_blocks(columns[name])
            continue
        values = encoder.encode(columns[name])
        if encoder.kind == kinds.DATE:
            yield Block(DATE, [name], values[:, :1])
        elif encoder.kind == kinds.BOOLEAN:
            yield Block(SHARE, [name, f"not {name}"], np.hstack([values, 1 - values]))
        elif values.dtype == bool:
            kept = [j for j, level in enumerate(names) if level != f"{name}={OTHER}"]
            yield Block(SHARE, [names[j] for j in kept], values[:, kept])
        else:
            number_names += names
            numbers.append(values)
            if (missing := np.isnan(values[:, :1])).any():
                yield Block(SHARE, [f"no {name}"], missing)
    if numbers:
        values = side_by_side(numbers)
        are_genes = len(numbers) >= _WIDE and _is_mostly_zeros(values)
        yield Block(MARKER if are_genes else NUMBER, number_names, values)
