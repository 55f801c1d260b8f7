"""Write a table's dense features a block of rows at a time, while that block is in the cache."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from manifit._rows.rows import dense
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel
from manifit._runtime.threads import parallel_spans
from manifit._table.encode.by_column import side_by_side
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.encode.extras import Extras
from manifit._table.encode.filling import Numbers
from manifit._table.encode.scaling import Scaling

_BLOCK_VALUES, _FEWEST_ROWS = 1 << 17, 128
# The length of a text's features. It then weighs as much as nine standardised columns, and the
# default penalty of a linear model suits it.
_TEXT_LENGTH = 3


def dense_features(
    numbers: Numbers,
    limits: Array | None,
    scaling: Scaling,
    categories: Sequence[tuple[CategoryEncoder, pl.Series]],
    extras: Extras | None,
    dtype: Any,
) -> Array:
    """Return the scaled numbers and their products, each category's levels, and any extras.

    Numbers that have a ``home`` are overwritten.
    """
    first_level = after_levels = len(scaling.scale) + len(scaling.products)
    marks = []  # For each category, each distinct cell's feature or -1, and each row's cell.
    for encoder, column in categories:
        codes, cells = encoder.distinct_codes(column)
        codes = codes - encoder.drop_first
        marks.append((np.where(codes < 0, -1, codes + after_levels), cells))
        after_levels += len(encoder.levels) - encoder.drop_first
    width = after_levels + (len(extras.sources()) if extras else 0)
    rows, home = numbers.matrix.shape[0], numbers.home
    features = np.empty((rows, width), dtype) if home is None else home
    marks_every_row = all(places.min() >= 0 for places, _ in marks)

    def write_numbers(start: int, stop: int) -> None:
        values, out = dense(numbers.matrix[start:stop]), features[start:stop]
        if limits is not None:
            values = values.clip(*limits.astype(values.dtype))
        if extras:
            missing_cells = {
                j: own[start:stop]
                for j, own in numbers.missing_cells.items()
                if j in extras.flagged
            }
            extras.write(values, missing_cells, out)
        out[:, :first_level] = scaling.apply(values, in_place=limits is not None)
        out[:, first_level:after_levels] = 0

    def block(start: int, stop: int) -> None:
        out = features[start:stop]
        if home is None:
            write_numbers(start, stop)
        else:
            _scale_in_place(out, scaling.shift, scaling.scale)
        if marks:
            places = np.array([own.take(cells[start:stop]) for own, cells in marks])
            ones = places + np.arange(len(out)) * width
            out.reshape(-1)[ones.ravel() if marks_every_row else ones[places >= 0]] = 1

    parallel_spans(block, len(features), max(_BLOCK_VALUES // max(width, 1), _FEWEST_ROWS))
    return features


def with_texts(features: Array, texts: Iterable[Matrix], is_scaled: bool) -> Matrix:
    """Add the texts' features. Scaling each one would give rare words all the weight."""
    length = _TEXT_LENGTH if is_scaled else 1
    parts = [features, *(text.astype(features.dtype) * length for text in texts)]
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([*map(sparse.csr_array, parts)], format="csr")
    return side_by_side(parts)


@kernel(strict=True)
def _scale_in_place(rows: Array, shift: Array, scale: Array) -> None:
    """Scale the first columns just as ``Scaling.apply`` does, and set the others to zero."""
    for i in range(len(rows)):
        values, rest = rows[i, : len(scale)], rows[i, len(scale) :]
        for j in range(len(values)):
            values[j] = (values[j] - shift[j]) / scale[j]
        for j in range(len(rest)):
            rest[j] = 0
